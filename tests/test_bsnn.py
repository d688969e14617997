"""The paper's model as a whole, on validation digits."""

import copy

import numpy as np
import pytest
import torch
from sklearn.base import clone

from bsnn_lib import BSNN
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.bsnn import model as bsnn
from bsnn_lib.models.bsnn.crbm import NATIVE_BFLOAT16, ContrastiveDivergence
from bsnn_lib.models.bsnn.reselection import candidates_of
from bsnn_lib.study.beyond.concepts import learn_in_turn
from bsnn_lib.study.figures.inspection import layer_report, visible_of
from bsnn_lib.study.paper.readings import INTEGRATED, RESELECTED, ROWS, PooledBSNNWithoutRecall, TabledBSNN

TRAIN, HELD_OUT = quick_digits().pool.draw(10, 100), quick_digits().validation.take(slice(500))


@pytest.fixture(scope="module")
def fitted():
    return TabledBSNN(random_state=100).fit(*TRAIN)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def test_the_sizes_are_the_papers(model):
    shapes = {name: model.features(HELD_OUT.X[:1], name).shape[1:] for name in model.pathways}
    assert shapes == {
        "layer1": (40, 18, 18),
        "layer2": (40, 7, 7),
        "semantic": (8, 7, 7),
        "position16": (8, 4, 4),
        "position64": (8, 8, 8),
        "relation": (8, 8, 3, 3),
    }


def test_both_layers_reconstruct_held_out_digits_with_distinct_filters(model):
    report = layer_report(model, HELD_OUT.X[:200])
    assert (report["reconstruction error"] < 0.25).all()
    assert (report["largest cosine between filters"] < 0.95).all()


@pytest.mark.skipif(not NATIVE_BFLOAT16, reason="this processor trains in float32")
def test_bfloat16_changes_a_step_of_layer_2_far_less_than_another_seed_does(model):
    middle = model.cdbn_.middle(visible_of(model, TRAIN.X))

    def step(seed, bfloat16):
        layer = copy.deepcopy(model.cdbn_.layer2)
        ContrastiveDivergence(steps=1, bfloat16=bfloat16).train(layer, middle, torch.Generator().manual_seed(seed))
        return layer.weight

    rounding, sampling = ((step(*other) - step(0, False)).norm() for other in [(0, True), (1, False)])
    assert 0 < rounding < sampling / 3


def test_semantic_features_are_a_fixed_point_of_equations_5_and_6(model):
    patches, semantics = model.cdbn_.deconvolve(model.cdbn_.layer2.weight), model.semantics_
    assert torch.cdist(patches.flatten(1), semantics.centres.flatten(1)).argmin(1).equal(semantics.cluster)
    torch.testing.assert_close(
        semantics.centres, torch.stack([patches[semantics.cluster == j].mean(0) for j in range(8)])
    )
    drawn = model.cdbn_.deconvolve(semantics.detector.weight)
    assert torch.cosine_similarity(drawn.flatten(1), semantics.centres.flatten(1)).min() > 0.999


def test_concepts_are_class_averages(model):
    expected = model.features(TRAIN.X[TRAIN.y == 3], "relation").mean(0).ravel()
    np.testing.assert_allclose(model.concepts_["relation"][3], expected, atol=1e-5)


def test_the_tables_rows_are_the_models_public_answers(model):
    rows = model.row_answers(HELD_OUT.X)
    for name, proba in model.pathway_proba(HELD_OUT.X).items():
        np.testing.assert_array_equal(rows[ROWS[name]], proba.argmax(1))
    np.testing.assert_array_equal(rows[RESELECTED], model.predict(HELD_OUT.X))
    np.testing.assert_array_equal(rows[INTEGRATED], model.set_params(reselect=False).predict(HELD_OUT.X))
    assert np.mean(rows[INTEGRATED] != HELD_OUT.y) < 0.2


def test_reselection_changes_some_answers_and_only_among_candidates(model):
    second = model.predict(HELD_OUT.X)
    first = model.set_params(reselect=False).predict_proba(HELD_OUT.X)
    assert (second != first.argmax(1)).any()
    assert candidates_of(torch.from_numpy(first).log())[np.arange(len(second)), second].all()


def test_the_selection_feeds_back_into_reconstruction(model):
    s, digits = model.selection([5, 6])["s"], HELD_OUT.X[:10]
    assert 0 < s.sum() < 40
    np.testing.assert_allclose(model.reconstruct(digits, np.ones(40)), model.reconstruct(digits), atol=1e-5)
    assert np.square(model.reconstruct(digits, s)).sum() < np.square(model.reconstruct(digits)).sum()
    with pytest.raises(ValueError, match="two or more"):
        model.selection([5, 11])


def test_on_the_same_features_learning_in_turn_gives_the_classifiers_of_learning_at_once():
    # Two runs of contrastive divergence differ by about 2 points of error, which would hide a fault. So both models
    # get the same blocks 1 and 2 and no sampled copies. test_results.py has the plain comparison, over ten seeds.
    in_turn = PooledBSNNWithoutRecall(TRAIN.X[TRAIN.y < 6], random_state=100)
    at_once = clone(in_turn).fit(*TRAIN)
    steps = learn_in_turn(in_turn, TRAIN, HELD_OUT)
    for ours, expected in zip(*(model.pathway_proba(HELD_OUT.X).values() for model in (in_turn, at_once)), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-3)
    assert steps.known.tolist() == [6, 7, 8, 9, 10]
    assert steps.error.iloc[-1] == pytest.approx(100 * (1 - at_once.score(*HELD_OUT)), abs=3)
    assert steps.AUROC.iloc[0] > 70


def test_a_new_class_takes_its_sorted_place_and_exemplars_stay_bounded(model, monkeypatch):
    monkeypatch.setattr(bsnn, "EXEMPLARS", 4)
    upside_down = quick_digits().pool.X[4::10, ::-1]
    model.partial_fit(upside_down[:6], [-1] * 6)
    assert model.classes_.tolist() == list(range(-1, 10))
    assert np.mean(model.predict(upside_down[6:56]) == -1) > 0.6
    assert model.exemplar_labels_.bincount().tolist() == [4] * 11


def test_one_example_a_class_keeps_the_prior_weights():
    model = BSNN(random_state=100).fit(*quick_digits().pool.draw(1, 100))
    torch.testing.assert_close(model.weights_, torch.full((5,), 0.2))
    assert model.score(*HELD_OUT) > 0.3
