"""The paper's model as a whole, on validation digits."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from bsnn_lib import BSNN, load
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.imaging.chunks import NATIVE_BFLOAT16
from bsnn_lib.models.bsnn.crbm import ContrastiveDivergence, DivergenceError
from bsnn_lib.models.bsnn.episodic import CDBN
from bsnn_lib.models.bsnn.semantic import patches_of
from bsnn_lib.models.bsnn.settings import OPTIONS
from bsnn_lib.models.calibration import Calibration

POOL = quick_digits().pool
TRAIN, HELD_OUT = POOL.draw(10, 100), quick_digits().validation.take(slice(400))
FEW, SOME = POOL.take(POOL.y < 3).draw(4, 100), HELD_OUT.X[:20]
BRIEF = {"n_maps": 10, "n_semantic": 4, "cd_steps": 2, "random_state": 100}
CHANGES = {
    "n_maps": 12,
    "width1": 3,
    "width2": 2,
    "local_mean_width": 0,
    "input_gain": 2.5,
    "pooled_gain": 1,
    "filter_start": "random",
    "start_norm": 0.3,
    "cd_steps": 0,
    "learning_rate": 0,
    "activity": 0.1,
    "activity2": 0.1,
    "recall_up_to": 0,
    "n_semantic": 1,
    "grouping": "random",
    "patches": "raw",
    "semantic_map": "max",
    "tuning_width": 2,
    "direction_width": 2,
    "C": 1,
    "variance_floor": 100,
    "fused": "layer1+relation",
    "fusion": "product" if BSNN().fusion == "learnt" else "learnt",
    "prior": "counts",
}


@pytest.fixture(scope="module")
def fitted():
    return BSNN(random_state=100).fit(*TRAIN)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def refitted(model, X, y, **changes):
    """Blocks 2 to 6 afresh, on the same block 1."""
    return clone(model).set_params(**changes).fit(X, y, cdbn=model.cdbn_)


def test_the_sizes_are_the_papers(model):
    shapes = {name: model.features(SOME, name).shape[1:] for name in model.pathways[1:]}
    assert model.features(SOME, "layer1").shape[1] == 40
    assert shapes == {
        "layer2": (40, 7, 7),
        "semantic": (8, 7, 7),
        "position16": (8, 4, 4),
        "position64": (8, 8, 8),
        "relation": (8, 8, 3, 3),
    }


def test_contrastive_divergence_gives_distinct_filters_that_reconstruct_held_out_digits(model):
    cdbn, visible = model.cdbn_, torch.from_numpy(model.visible(HELD_OUT.X[:100]))
    start = CDBN.fit(*clone(model).set_params(learning_rate=0).episodic_recipe(TRAIN.X))
    for layer, untrained, data in (
        (cdbn.layer1, start.layer1, visible),
        (cdbn.layer2, start.layer2, cdbn.middle(visible)),
    ):
        assert layer.reconstruction_error(data) < min(0.3, untrained.reconstruction_error(data))
        assert torch.pdist(torch.nn.functional.normalize(layer.weight.flatten(1))).min() > 0.1


def test_too_high_a_learning_rate_is_an_error():
    with pytest.raises(DivergenceError, match=r"learning rate \(1\)"):
        BSNN(learning_rate=1, random_state=100).fit(*FEW)


@pytest.mark.skipif(not NATIVE_BFLOAT16, reason="this processor trains in float32")
def test_bfloat16_changes_a_step_of_layer_2_far_less_than_another_seed_does(model):
    middle = torch.from_numpy(model.features(TRAIN.X, "layer1"))

    def step(seed, bfloat16):
        layer = copy.deepcopy(model.cdbn_.layer2)
        ContrastiveDivergence(steps=1, bfloat16=bfloat16).train(layer, middle, torch.Generator().manual_seed(seed))
        return layer.weight

    rounding, sampling = ((step(*other) - step(0, False)).norm() for other in [(0, True), (1, False)])
    assert 0 < rounding < sampling / 3


@pytest.mark.parametrize("name", CHANGES)
def test_each_setting_changes_the_model_and_is_saved(name, tmp_path):
    unequal = FEW.take(slice(1, None))
    usual, changed = (BSNN(**BRIEF | change).fit(*unequal) for change in ({}, {name: CHANGES[name]}))
    assert np.abs(usual.predict_proba(SOME) - changed.predict_proba(SOME)).max() > 1e-5
    changed.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == json.loads(json.dumps(changed.get_params()))
    np.testing.assert_allclose(loaded.predict_proba(SOME), changed.predict_proba(SOME), atol=1e-4)


def test_settings_of_blocks_1_to_5_wait_for_the_next_fit(model):
    before = model.predict_proba(SOME)
    np.testing.assert_array_equal(model.set_params(**CHANGES).predict_proba(SOME), before)


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("value", ["other", -1, float("nan"), None, True, [1]])
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        BSNN(**{name: value}).check_settings()


@pytest.mark.parametrize(
    "wrong",
    [
        {"width1": 6},
        {"n_semantic": 41},
        {"n_maps": 40.0},
        {"fused": "layer2+layer2"},
        {"closeness": 0},
        {"reselect": "no"},
    ],
)
def test_fit_refuses_a_wrong_setting(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))} must be"):
        BSNN(**wrong).fit(*FEW)


def test_a_grid_search_over_settings():
    search = GridSearchCV(BSNN(**BRIEF), {"n_semantic": np.array([2, 10])}, cv=2, error_score="raise").fit(*FEW)
    assert search.best_estimator_.features(SOME, "semantic").shape[1] == search.best_params_["n_semantic"]


def test_block_1_can_be_trained_apart_and_depends_on_no_later_setting():
    cdbn = CDBN.fit(*BSNN(**BRIEF, C=1, patches="raw").episodic_recipe(FEW.X))
    apart, whole = BSNN(**BRIEF).fit(*FEW, cdbn=cdbn), BSNN(**BRIEF).fit(*FEW)
    np.testing.assert_array_equal(apart.predict_proba(SOME), whole.predict_proba(SOME))
    with pytest.raises(ValueError, match="cdbn was trained with"):
        BSNN().fit(*FEW, cdbn=cdbn)


def test_format_1_keeps_the_settings_of_its_time():
    old = load(Path(__file__).parent / "fixtures/format1/BSNN.bsnn")
    assert (old.activity, old.pooled_gain, old.patches, old.semantic_map, old.reselect) == (
        0.02,
        3,
        "raw",
        "filter",
        True,
    )
    assert old.holds(old.examples("zéro")).all()
    assert old.familiar(old.examples("zéro")).all()


def test_semantic_features_are_a_fixed_point_of_equations_5_and_6(model):
    patches, semantics = patches_of(model.cdbn_, model.patches), model.semantics_
    assert torch.cdist(patches.flatten(1), semantics.centres.flatten(1)).argmin(1).equal(semantics.cluster)
    means = torch.stack([patches[semantics.cluster == j].mean(0) for j in range(8)])
    torch.testing.assert_close(semantics.centres, means)
    assert semantics.cluster.bincount().max() <= 13


@pytest.mark.parametrize(("semantic_map", "combine"), [("mean", np.mean), ("max", np.max)])
@pytest.mark.parametrize("grouping", OPTIONS["grouping"])
def test_a_semantic_map_combines_its_members_maps(model, grouping, semantic_map, combine):
    model = refitted(model, *FEW, grouping=grouping, semantic_map=semantic_map)
    episodic, cluster = model.features(SOME, "layer2"), model.semantics_.cluster.numpy()
    expected = np.stack([combine(episodic[:, cluster == j], axis=1) for j in range(8)], axis=1)
    np.testing.assert_allclose(model.features(SOME, "semantic"), expected, atol=1e-6)
    assert (cluster >= 0).sum() == (40 if grouping == "kmeans" else 8)


def test_concepts_are_class_averages(model):
    expected = model.features(TRAIN.X[TRAIN.y == 3], "relation").mean(0)
    np.testing.assert_allclose(model.concept("relation", 3), expected, atol=1e-4)
    with pytest.raises(ValueError, match="not one of the classes"):
        model.concept("relation", "3")


def test_the_stages_are_the_models_other_answers(model):
    X = HELD_OUT.X[:100]
    stages = model.stage_proba(X)
    uncapped = copy.copy(model)
    uncapped.calibration_ = Calibration(sharpness=1.0)
    expected = model.pathway_proba(X) | {
        "integrated": uncapped.set_params(reselect=False).predict_proba(X),
        "reselected": uncapped.set_params(reselect=True).predict_proba(X),
    }
    assert list(stages) == list(expected)
    np.testing.assert_allclose(list(stages.values()), list(expected.values()), atol=1e-5)
    product = stages["layer2"] * stages["semantic"] * stages["position64"]
    cumulative = model.set_params(cumulative=True).stage_proba(X)["position64"]
    np.testing.assert_allclose(cumulative, product / product.sum(1, keepdims=True), atol=1e-4)


@pytest.mark.parametrize("second_look", OPTIONS["second_look"])
def test_reselection_changes_some_answers_and_only_among_candidates(model, second_look):
    stages = model.set_params(second_look=second_look, closeness=0.2).stage_proba(HELD_OUT.X)
    first, second = stages["integrated"], stages["reselected"].argmax(1)
    assert (second != first.argmax(1)).any()
    assert (first[np.arange(len(second)), second] >= 0.199 * first.max(1)).all()


def test_the_new_classifier_is_a_logistic_regression_on_the_selected_blocks(model):
    pair = TRAIN.take(np.isin(TRAIN.y, (5, 6)))
    model = refitted(model, *pair, reselect=True, closeness=1e-9, second_look="classifier_alone")
    X, evidence = HELD_OUT.X[:200], 0
    for name in "position16", "position64", "relation":
        selected = model.selection([5, 6])[name]
        learnt, new = (
            model.features(x, name).reshape(len(x), len(selected), -1)[:, selected].reshape(len(x), -1)
            for x in (pair.X, X)
        )
        mean, scale = (
            learnt.mean(0),
            np.sqrt((learnt.var(0) + model.variance_floor * learnt.var(0).mean()) * new.shape[1]),
        )
        regression = LogisticRegression(C=2 * model.C, tol=1e-6).fit((learnt - mean) / scale, pair.y)
        evidence += regression.decision_function((new - mean) / scale)
    clear = np.abs(evidence) > 0.3
    np.testing.assert_array_equal(model.predict(X)[clear], np.where(evidence > 0, 6, 5)[clear])


def test_the_selection_feeds_back_into_reconstruction(model):
    s = model.selection([5, 6])["s"]
    assert 0 < s.sum() < 40
    np.testing.assert_allclose(model.reconstruct(SOME, np.ones(40)), model.reconstruct(SOME), atol=1e-4)
    assert np.square(model.reconstruct(SOME, s)).sum() < np.square(model.reconstruct(SOME)).sum()
    with pytest.raises(ValueError, match="two or more"):
        model.selection([5, 11])


def test_sure_answers_are_right(model):
    proba = model.predict_proba(HELD_OUT.X)
    sure = proba.max(1) > 0.9
    assert sure.sum() > 100
    assert np.mean(proba.argmax(1)[sure] != HELD_OUT.y[sure]) < 0.07


def test_faint_digits_get_the_same_answers(model):
    assert np.mean(model.predict(HELD_OUT.X[:100] // 16) == model.predict(HELD_OUT.X[:100])) > 0.95


def test_one_example_a_class_gives_no_sure_answer():
    train = POOL.draw(1, 100)
    model = BSNN(**BRIEF).fit(*train)
    assert model.predict_proba(train.X).max() < 0.76 < model.stage_proba(train.X)["integrated"].max()


def test_known_digits_are_familiar_and_noise_is_not(model):
    noise = np.random.default_rng(0).random((50, 28, 28)) ** 8
    assert model.familiar(HELD_OUT.X).mean() > 0.85
    assert model.familiar(noise).mean() < 0.1


def test_it_holds_what_it_was_taught_and_nothing_else(model):
    assert model.holds(np.concatenate([TRAIN.X[:3], SOME[:2]])).tolist() == [True] * 3 + [False] * 2
    assert model.partial_fit(SOME[:1], HELD_OUT.y[:1]).holds(SOME[:2]).tolist() == [True, False]


def test_on_the_same_features_learning_in_turn_gives_the_classifiers_of_learning_at_once():
    many, settings = POOL.take(POOL.y < 3).draw(210, 100), BRIEF | {"recall_up_to": 0}
    at_once = BSNN(**settings).fit(*many)
    # The rows come in the same order both ways, so the optimiser stops at the same point.
    in_turn = refitted(at_once, *many.take(many.y < 2)).partial_fit(*many.take(many.y == 2))
    assert in_turn.classes_.tolist() == [0, 1, 2]
    for ours, expected in zip(*(model.pathway_proba(SOME).values() for model in (in_turn, at_once)), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_a_class_of_three_examples_holds_its_own_among_classes_of_thirty(model):
    many, recognised = POOL.draw(30, 100), []
    for rare in 2, 5, 8:
        kept = (many.y != rare) | (np.arange(300) % 30 < 3)
        recognised.append(refitted(model, *many.take(kept)).score(*HELD_OUT.take(HELD_OUT.y == rare)))
    assert np.mean(recognised) > 0.5


def test_too_many_classes_are_refused_before_any_training(monkeypatch):
    monkeypatch.delattr(CDBN, "fit")
    with pytest.raises(ValueError, match="1,000 classes need too much memory"):
        BSNN().fit(np.broadcast_to(np.eye(64, dtype=np.uint8), (3000, 64, 64)), np.arange(3000) // 3)


def test_one_example_a_class_keeps_the_prior_weights(model):
    model = refitted(model, *POOL.draw(1, 100))
    torch.testing.assert_close(model.integration_.weights, torch.full((4,), 1 / 4))
    assert model.familiar(HELD_OUT.X[:100]).mean() > 0.8
