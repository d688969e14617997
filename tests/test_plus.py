"""BSNNPlus as a whole, on the quick profile's validation digits."""

import copy
from pathlib import Path

import numpy as np
import pytest

from bsnn_lib import BSNNPlus, load
from bsnn_lib.datasets.distortions import under_conditions
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.datasets.symbols import typeset
from bsnn_lib.models.plus.settings import MOST_CLASSES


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
    assert accuracy > 0.95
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


def test_exemplars_are_bounded(train):
    grown = (
        BSNNPlus(replayed=60, most_exemplars=3, random_state=100)
        .fit(*train)
        .partial_fit(*typeset("k", 2, seed=100)._replace(y=[10, 10]))
    )
    assert grown.recogniser_.exemplars.labels.bincount().tolist() == [3] * 10 + [2]


def test_known_symbols_are_familiar_and_foreign_letters_are_not(model, validation):
    assert model.familiar(validation.X).mean() > 0.9
    assert model.familiar(typeset("kmwxHKMNWX", per_class=6, seed=100).X).mean() < 0.2


def test_it_holds_its_examples_and_no_others(model, train, validation):
    assert model.holds(train.X).all() and model.holds(255 - train.X).all()
    assert not model.holds(validation.X).any()


def test_a_format_1_file_knows_what_is_unfamiliar_and_learns_more(train):
    old = load(Path(__file__).parent / "fixtures" / "format1" / "BSNNPlus.bsnn")
    examples, letters = old.recogniser_.exemplars.symbols.plain.numpy(), typeset("kmwx", per_class=3, seed=100).X
    assert old.familiar(examples).all()
    assert old.familiar(letters).mean() < 0.5
    answers = old.predict(examples)
    assert old.set_params(replayed=60).partial_fit(letters, answers[:1].repeat(12)).score(examples, answers) == 1


def test_each_setting_gives_another_working_model(train, validation):
    few, (X, y) = train.take(train.y < 2).draw(3, seed=100), validation.take(validation.y < 2).take(slice(20))
    changes = [{}, {"retina": False}, {"refixate": False}, {"filters": "edges"}, {"filters": "k-means"}]
    changes += [{"whiten": False}, {"shrinking": 0}, {"looks": "one"}, {"looks": "all"}, {"replayed": 0}]
    changes += [{"reselect": False}, {"turns": "flips"}, {"turns": "any"}]
    answers = set()
    for change in changes:
        fitted = BSNNPlus(**{"replayed": 100, "random_state": 100} | change).fit(*few)
        assert fitted.score(X, y) > 0.7, change
        answers.add(fitted.predict_proba(validation.X[:150]).tobytes())
    assert len(answers) == len(changes)


@pytest.mark.parametrize(
    "change", [{"turns": "half"}, {"replayed": -1}, {"replayed": 2.5}, {"shrinking": np.nan}, {"most_exemplars": 0}]
)
def test_a_bad_setting_is_named(train, change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be"):
        BSNNPlus(**change).fit(*train)


def test_too_many_classes_are_refused(train):
    with pytest.raises(ValueError, match="at most 4,000 classes"):
        BSNNPlus().fit(train.X[:1].repeat(MOST_CLASSES + 1, axis=0), np.arange(MOST_CLASSES + 1))
