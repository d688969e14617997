"""scikit-learn's estimator checks, and its tools, on all four models.

The checks make tables of a few real-valued columns, which are no images and which the models rightly refuse. So here
each row is drawn as a picture just before the models' own input check. All else is the models' unchanged code.
"""

import random

import numpy as np
import pytest
import torch
from brief import shorten_training
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron
from bsnn_lib.datasets.arrays import checked_images
from bsnn_lib.datasets.mnist import quick_digits

MODELS = [BSNN, BSNNPlus, HMAX, Neocognitron]
CANNOT_APPLY = {
    "check_n_features_in": "n_features_in_ counts pixels, not the table's columns",
    "check_n_features_in_after_fitting": "n_features_in_ counts pixels, not the table's columns",
    "check_methods_subset_invariance": "it allows 1e-7, but float32 sums round differently in batches of other sizes",
}


def drawn(X):
    """A table's rows as clocks: the first two columns each turn a hand. Anything else is left to be refused."""
    table = np.asarray(X)
    if table.ndim != 2 or table.size == 0 or table.dtype.kind == "c":
        return X
    values = table.astype(float)
    turn = np.arcsinh(values[:, [0, 1 % values.shape[1]], None, None]) * 0.7 + np.array([0, np.pi])[:, None, None]
    side = 13 + table.shape[1] % 4  # Tables of other widths give pictures of other sizes.
    y, x = np.mgrid[:side, :side] - (side - 1) / 2
    along = (x * np.cos(turn) + y * np.sin(turn)).clip(0, np.array([6, 4])[:, None, None])
    hands = np.exp(-((x - along * np.cos(turn)) ** 2 + (y - along * np.sin(turn)) ** 2)).max(1)
    return (hands + 0 * values.sum(1)[:, None, None]).reshape(len(table), -1)  # A NaN in any column shows.


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    shorten_training(monkeypatch)


@parametrize_with_checks([model(random_state=100) for model in MODELS], expected_failed_checks=lambda _: CANNOT_APPLY)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_scikit_learn_check(estimator, check, monkeypatch):
    monkeypatch.setattr("bsnn_lib.models.base.checked_images", lambda X: checked_images(drawn(X)))
    check(estimator)


@pytest.fixture(scope="module")
def digits():
    pool = quick_digits().pool
    return pool.take(pool.y < 2).draw(4, seed=100)


@pytest.mark.parametrize("kind", MODELS)
def test_what_the_checks_that_cannot_apply_are_after(kind, digits):
    flat = digits.X.reshape(8, -1)
    model = kind(random_state=100).fit(flat, digits.y)
    assert model.n_features_in_ == 784
    with pytest.raises(ValueError, match=r"X has 400 features, but \w+ is expecting 784"):
        model.predict(digits.X[:, 4:24, 4:24].reshape(8, -1))
    others = quick_digits().validation.X[:10]
    one_by_one = np.concatenate([model.predict_proba(image[None]) for image in others])
    np.testing.assert_allclose(one_by_one, model.predict_proba(others), atol=1e-4)


@pytest.mark.parametrize("kind", MODELS)
def test_works_in_a_pipeline_with_cross_validation_and_grid_search(kind, digits):
    pipeline = make_pipeline(FunctionTransformer(lambda X: X / 255), kind(random_state=100))
    assert cross_val_score(pipeline, *digits, cv=2, error_score="raise").mean() > 0.8
    seed = f"{pipeline.steps[1][0]}__random_state"
    search = GridSearchCV(pipeline, {seed: [101]}, cv=2, error_score="raise").fit(*digits)
    assert search.best_estimator_[1].random_state == 101
    assert search.score(*digits) == 1


@pytest.mark.parametrize("kind", MODELS)
def test_an_unseeded_fit_leaves_arrays_and_global_random_state_alone(kind, digits):
    def states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return random.getstate(), numpy_state[1].tobytes(), numpy_state[2], torch.get_rng_state().numpy().tobytes()

    X, y, before = digits.X.astype(np.float32) / 255, digits.y.copy(), states()
    kind().fit(X, y).predict(X)
    assert states() == before
    assert np.array_equal(X, digits.X.astype(np.float32) / 255) and np.array_equal(y, digits.y)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: np.where(np.arange(8)[:, None, None] == 3, np.nan, X / 255), "image 3 holds NaN"),
        (lambda X: X.astype(float), "image 0 has values out of range"),
        (lambda X: X.astype(np.uint16) * 257, "image 0 has values out of range"),
        (lambda X: X * (np.arange(8) != 5)[:, None, None], "image 5 is blank"),
        (lambda X: np.stack([X] * 3, axis=-1), r"expected grey images .* got shape \(8, 28, 28, 3\)"),
        (lambda X: X[:7], "7 images but 8 labels"),
    ],
)
def test_a_bad_array_is_refused_and_the_model_stays_as_it_was(spoil, message, digits):
    model = HMAX(random_state=100).fit(*digits)
    before = model.predict_proba(digits.X)
    with pytest.raises(ValueError, match=message):
        model.fit(spoil(digits.X), digits.y)
    assert np.array_equal(model.predict_proba(digits.X), before)
