"""BSNNPlus as a whole, on the quick profile's validation digits."""

import copy

import numpy as np
import pytest
import torch
from brief import shorten_training
from sklearn.base import clone

from bsnn_lib import BSNNPlus
from bsnn_lib.datasets.distortions import under_conditions
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.datasets.symbols import typeset
from bsnn_lib.models.plus.model import _replay_order
from bsnn_lib.study.beyond.ablation import LADDER, WITHOUT


@pytest.fixture(scope="module")
def train():
    return quick_digits().pool.draw(10, seed=100)


@pytest.fixture(scope="module")
def validation():
    return quick_digits().validation.take(slice(500))


@pytest.fixture(scope="module")
def model(train):
    return BSNNPlus(random_state=100).fit(*train)


def test_it_is_accurate_and_as_sure_as_it_is_right(model, validation):
    accuracy = model.score(*validation)
    assert accuracy > 0.96
    assert model.predict_proba(validation.X).max(1).mean() == pytest.approx(accuracy, abs=0.03)


def test_poor_conditions_cost_at_most_two_points(model, validation):
    accuracy = {name: model.score(*digits) for name, digits in under_conditions(validation).items()}
    assert min(accuracy.values()) >= accuracy["clean"] - 0.02, accuracy


def test_an_answer_does_not_depend_on_the_rest_of_the_batch(model, validation):
    X = np.concatenate([digits.X[:10] for digits in under_conditions(validation).values() if digits.X.shape[1] == 28])
    alone = np.concatenate([model.predict_proba(image[None]) for image in X])
    np.testing.assert_allclose(model.predict_proba(X), alone, atol=2e-3)


def test_reselection_changes_only_close_calls(model, validation):
    before = copy.copy(model).set_params(reselect=False).predict_proba(validation.X)
    changed = np.abs(model.predict_proba(validation.X) - before).max(1) > 1e-5
    assert changed.any()
    assert before[changed].max() < 0.8


def test_the_explanation_is_of_the_answer_given(model, validation):
    proba = model.predict_proba(validation.X)
    for index, close in (proba.max(1).argmin(), True), (proba.max(1).argmax(), False):
        story = model.explain(validation.X[index])
        assert story.reselected == close
        assert story.candidates[0] == proba[index].argmax()
        np.testing.assert_allclose(story.probabilities, proba[index, story.candidates], atol=2e-3)
        assert model.predict(story.nearest).tolist() == story.candidates.tolist()


def test_mirrored_turned_and_slanted_symbols_stay_distinct():
    symbols = typeset("bdpq/\\<>", per_class=15, seed=100)
    assert BSNNPlus(random_state=100).fit(*symbols.take(slice(24))).score(*symbols.take(slice(24, None))) > 0.95


def test_partial_fit_learns_new_classes_and_keeps_the_old(model, train, validation):
    grown = BSNNPlus(random_state=100).fit(*train.take(train.y >= 4)).partial_fit(*train.take(train.y < 4))
    assert grown.score(*validation) >= model.score(*validation) - 0.01


def test_exemplars_are_bounded(train, monkeypatch):
    shorten_training(monkeypatch)
    monkeypatch.setattr(BSNNPlus, "most_exemplars", 3)
    grown = BSNNPlus(random_state=100).fit(*train).partial_fit(train.X[:2], [10, 10])
    assert grown.labels_.bincount().tolist() == [3] * 10 + [2]


def test_a_class_with_few_examples_is_replayed_as_often():
    assert _replay_order(torch.tensor([0, 1, 0, 0]), copies=2).tolist() == [0, 1, 2, 3, 0, 2, 3, 0, 1, 1, 1, 1]


def test_each_variant_of_the_ablation_is_another_working_model(train, validation, monkeypatch):
    shorten_training(monkeypatch)
    few, answers = train.take(train.y < 2).draw(3, seed=100), {}
    X, y = validation.take(validation.y < 2).take(slice(20))
    for name, variant in (LADDER | WITHOUT).items():
        fitted = clone(variant).set_params(random_state=100).fit(*few)
        assert fitted.score(X, y) > 0.7, name
        answers[name] = fitted.predict_proba(validation.X[:60]).tobytes()
    for table in LADDER, [*WITHOUT, list(LADDER)[-1]]:
        assert len({answers[name] for name in table}) == len(table)
