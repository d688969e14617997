"""Learning from an unlabelled pile, and choosing what to label."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import cdist

from bsnn_lib import BSNNPlus, load, suggest
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.datasets.symbols import typeset
from bsnn_lib.models.plus.unlabelled.graph import diffuse, distinct, neighbour_graph, poisson
from bsnn_lib.models.plus.unlabelled.labelling import partition, parts_found, with_stray_stroke


def brief():
    return BSNNPlus(replayed=200, random_state=100)


def digits(classes, per_class, split="pool"):
    images = getattr(quick_digits(), split)
    return images.take(np.isin(images.y, classes)).draw(per_class, seed=100)


def blobs(sizes):
    """The graph of well separated clouds of points, led by one point of each, and each point's cloud."""
    clouds = np.concatenate([np.arange(len(sizes)), np.repeat(np.arange(len(sizes)), sizes)])
    points = 12 * np.eye(8)[clouds] + np.random.default_rng(0).normal(size=(len(clouds), 8))
    return neighbour_graph(points, 8), clouds


@pytest.fixture(scope="module")
def taught():
    """One example each of 3, 5 and 8, a pile of 150 more, and the model of both."""
    examples, pile = digits([3, 5, 8], 1, "validation"), digits([3, 5, 8], 50)
    return examples, pile, brief().fit(*examples, unlabelled=pile.X)


def test_the_graph_matches_all_pairs_of_distances():
    points = np.random.default_rng(0).normal(size=(30, 5))
    distances = cdist(points, points) + np.diag(np.full(30, np.inf))
    reach = np.sort(distances)[:, [3]]
    weights = np.exp(-4 * (distances / reach) ** 2) * (distances <= reach)
    np.testing.assert_allclose(neighbour_graph(points, 4).toarray(), weights + weights.T, atol=1e-5)


def test_a_large_piles_graph_is_nearly_the_exact_one_and_the_same_each_time(monkeypatch):
    points = np.random.default_rng(0).normal(size=(2000, 8)).astype(np.float32)
    exact = neighbour_graph(points, 6)
    monkeypatch.setattr("bsnn_lib.models.plus.unlabelled.graph.MOST_EXACT", 1000)
    first, second = neighbour_graph(points, 6), neighbour_graph(points, 6)
    assert abs(first - exact).sum() < 0.03 * exact.sum()
    assert (first != second).nnz == 0


def test_potentials_and_diffusion_solve_their_equations():
    weights = np.random.default_rng(0).random((12, 12))
    weights += weights.T
    graph, degree, sources = sparse.csr_array(weights), weights.sum(1), np.eye(12, 3)
    laplacian = np.diag(degree) - weights
    np.testing.assert_allclose(laplacian @ poisson(graph, sources), sources - sources.mean(1, keepdims=True), atol=1e-6)
    settled = np.linalg.solve(np.eye(12) - 0.7 * weights / degree[:, None], 0.3 * sources)
    np.testing.assert_allclose(diffuse(graph, sources, steps=80, keep=0.3), settled, atol=1e-6)


@pytest.mark.parametrize("sizes", [(100, 100, 100), (400, 20, 100)])
def test_a_class_that_the_model_takes_for_another_is_not_lost(sizes):
    graph, clouds = blobs(sizes)
    proba = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.6, 0.1, 0.3]], np.float32)[clouds]
    proba[:3] = np.eye(3)
    assert (partition(graph, np.arange(3), proba).argmax(1) == clouds).all()


def test_a_class_whose_example_lies_among_another_is_not_lost():
    graph, clouds = blobs((100, 100, 100))
    order = np.arange(len(clouds))
    order[[2, 3]] = 3, 2  # The third class's example is now a point of the first cloud.
    graph, clouds = graph[order][:, order], clouds[order]
    proba = np.array([[0.6, 0.1, 0.3], [0.1, 0.8, 0.1], [0.2, 0.3, 0.5]], np.float32)[clouds]
    proba[:3] = np.eye(3)
    assert (poisson(graph, np.eye(len(clouds), 3)).argmax(1) == clouds).mean() < 0.9
    assert (partition(graph, np.arange(3), proba).argmax(1) == clouds).mean() > 0.99


@pytest.mark.parametrize("clouds", [3, 2])
def test_a_class_that_the_model_doubts_is_found_only_if_it_has_a_cloud_of_its_own(clouds):
    classes = np.concatenate([np.arange(3), np.repeat(np.arange(clouds), 300 // clouds)])
    points = 12 * np.eye(8)[classes] + np.random.default_rng(0).normal(size=(len(classes), 8))
    proba = np.array([[0.7, 0.1, 0.2], [0.1, 0.8, 0.1], [0.7, 0.1, 0.2]], np.float32)[classes]
    proba[:3] = np.eye(3)
    assert (parts_found(points, np.arange(3), proba)[1].argmax(1) == classes)[3:].mean() > 0.99


def test_a_stray_stroke_only_adds_ink_and_touches_the_old():
    dots = torch.zeros(50, 32, 32)
    dots[:, 15:17, 15:17] = 0.5
    marked = with_stray_stroke(dots, torch.Generator().manual_seed(0))
    assert (marked >= dots).all()
    assert (marked.sum((1, 2)) > 15).all()
    assert (marked[:, 13:19, 13:19].amax((1, 2)) == 1).all()


def test_repeats_are_found():
    assert distinct(torch.rand(3, 32, 32)[[0, 1, 0, 2, 1]]).tolist() == [0, 1, 3]


def test_a_pile_lowers_the_error(taught):
    examples, _, model = taught
    fresh = digits([3, 5, 8], 100, "validation")
    assert 1 - model.score(*fresh) < 0.7 * (1 - brief().fit(*examples).score(*fresh))


def test_the_users_labels_stay_apart_in_the_file(taught, tmp_path):
    examples, pile, model = taught
    model.save(tmp_path / "model.bsnn")
    loaded = load(tmp_path / "model.bsnn")
    assert (~loaded.self_labelled_).sum() == 3 < loaded.self_labelled_.sum()
    assert loaded.holds(examples.X).all()
    assert not loaded.holds(pile.X).any()
    np.testing.assert_allclose(loaded.predict_proba(pile.X[:20]), model.predict_proba(pile.X[:20]), atol=1e-5)


def test_the_pile_cannot_overrule_a_label():
    examples, pile = digits([0, 1, 7], 3, "validation"), digits([0, 1, 7], 50)
    labels = examples.y.copy()
    labels[0] = 7
    model = brief().fit(examples.X, labels, unlabelled=np.concatenate([pile.X, examples.X[[0] * 20]]))
    assert model.self_labelled_.any()
    assert (model.predict(examples.X) == labels).all()


def test_a_class_taught_later_takes_back_its_images():
    model = brief().set_params(turns="none").fit(*digits([0, 1], 3, "validation"), unlabelled=digits([0, 1, 7], 30).X)
    model.partial_fit(*digits([7], 5, "validation"))
    assert model.self_labelled_.any()
    assert model.score(*digits([7], 100, "validation")) > 0.7


def test_blanks_and_repeats_change_nothing(taught):
    examples, pile, model = taught
    cluttered = np.concatenate([np.zeros_like(pile.X[:40]), pile.X, pile.X[[0] * 40], examples.X])
    again = brief().fit(*examples, unlabelled=cluttered)
    assert (again.predict(pile.X) == model.predict(pile.X)).mean() > 0.95
    assert abs(len(again.self_labelled_) - len(model.self_labelled_)) < 10


@pytest.mark.parametrize("rows", [[], [0], [0] * 30, list(range(10))])
def test_a_tiny_pile_is_not_used(taught, rows):
    examples, pile, _ = taught
    assert not brief().fit(*examples, unlabelled=pile.X[rows]).self_labelled_.any()


def test_a_faulty_pile_is_refused(taught):
    with pytest.raises(ValueError, match="NaN"):
        brief().fit(*taught[0], unlabelled=np.full((5, 28, 28), np.nan))


def test_suggestions_cover_the_classes_and_pass_over_blanks_and_repeats():
    pile = digits([0, 1, 3, 4], 40)
    images = np.concatenate([np.zeros_like(pile.X[:50]), pile.X, pile.X[[0] * 50]])
    chosen = suggest(images, 8) - 50
    assert len(set(chosen)) == 8
    assert ((chosen >= 0) & (chosen < 160)).all()
    assert set(pile.y[chosen]) == {0, 1, 3, 4}


def test_suggestions_go_to_what_a_model_does_not_know():
    pile = digits([0, 1, 4], 50)
    model = brief().fit(*digits([0, 1], 15))
    chosen = suggest(pile.X, 6, model)
    assert (pile.y[chosen] == 4).sum() >= 3
    assert not model.holds(pile.X[chosen]).any()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_whole_small_pile_can_be_suggested(count):
    assert sorted(suggest(digits([2], count).X, count)) == list(range(count))


@pytest.mark.parametrize(("n", "message"), [(0, "at least 1"), (2.5, "whole number"), (4, "only 3")])
def test_an_impossible_count_is_refused(n, message):
    with pytest.raises(ValueError, match=message):
        suggest(digits([2], 3).X[[0, 1, 2, 2]], n)


def test_suggestions_need_no_seed():
    assert len(set(suggest(digits([2], 6).X, 3, random_state=None))) == 3


@pytest.fixture(scope="module")
def five():
    """Two examples each of five digits, new images of them, and the model of the examples alone."""
    examples = digits([0, 1, 3, 4, 7], 2, "validation")
    return examples, digits([0, 1, 3, 4, 7], 60, "validation"), brief().fit(*examples)


def test_a_pile_of_one_class_is_not_used_and_the_model_says_so(five):
    examples, new, alone = five
    model = brief().fit(*examples, unlabelled=digits([3], 150).X)
    assert "none of its 150 images was learnt or stored, since most of the classes" in model.summary()
    np.testing.assert_array_equal(model.predict_proba(new.X), alone.predict_proba(new.X))


def test_a_small_pile_has_half_the_say_and_learns_only_what_the_examples_allow():
    examples, pile, new = digits([0, 1, 3], 1, "validation"), digits([0, 1, 3], 20), digits([0, 1, 3], 60, "validation")
    alone = brief().fit(*examples)
    model = brief().fit(*examples, unlabelled=pile.X)
    assert "only half the say" in model.summary()
    learnt = model.pile_
    assert (alone._proba(learnt.symbols.in_floats()).argmax(1) == learnt.labels).float().mean() > 0.98
    assert model.score(*new) > alone.score(*new) - 0.02


def test_a_small_pile_is_not_used_where_the_examples_contradict_one_another():
    X, y = digits([0, 1, 4], 2, "validation")
    model = brief().fit(X, np.roll(np.sort(y), 1)[np.argsort(np.argsort(y))], unlabelled=digits([0, 1, 4], 20).X)
    assert "too unlike one another" in model.summary() and not model.self_labelled_.any()


def test_a_pile_has_no_say_on_a_class_that_it_lacks(five):
    examples, new, alone = five
    model = brief().fit(*examples, unlabelled=digits([0, 1, 3, 7], 50).X)
    assert "It has no say on 4," in model.summary()
    assert ((model.predict(new.X) == 4) == (alone.predict(new.X) == 4)).all()
    assert model.score(*new) > alone.score(*new) - 0.01


def test_an_untaught_class_in_the_pile_stays_unfamiliar(five):
    (examples, _, alone), letters = (
        five,
        np.stack([Image.fromarray(np.uint8(255 * x)).resize((28, 28)) for x in typeset("K", 60, 100).X]),
    )
    model = brief().fit(*examples, unlabelled=np.concatenate([digits([0, 1, 3, 4, 7], 40).X, letters[:30]]))
    assert model.self_labelled_.any() and alone.familiar(letters[30:]).mean() < 0.7
    assert model.familiar(letters[30:]).tolist() == alone.familiar(letters[30:]).tolist()
