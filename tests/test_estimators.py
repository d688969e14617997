"""scikit-learn's estimator checks, and its tools, on all four models.

The checks make tables of a few real-valued columns, which are no images and which the models rightly refuse. So here
each row is drawn as a picture just before the models' own input check. All else is the models' unchanged code.
"""

import random
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import GridSearchCV, cross_val_score, learning_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron, read_images
from bsnn_lib.datasets.arrays import checked_images
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.imaging.canvas import on_canvas, stretched

LEARNERS = [partial(BSNN, cd_steps=1, n_maps=8, n_semantic=4), partial(BSNNPlus, replayed=60)]
MODELS = [*LEARNERS, HMAX, Neocognitron]
CANNOT_APPLY = {
    "check_n_features_in": "n_features_in_ counts pixels, not the table's columns",
    "check_n_features_in_after_fitting": "n_features_in_ counts pixels, not the table's columns",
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


@parametrize_with_checks([model(random_state=100) for model in MODELS], expected_failed_checks=lambda _: CANNOT_APPLY)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_scikit_learn_check(estimator, check, monkeypatch):
    monkeypatch.setattr("bsnn_lib.models.base.checked_images", lambda X, **how: checked_images(drawn(X), **how))
    if check.func.__name__.endswith("_invariance"):
        # These allow 1e-7, but float32 sums round differently at each place in a batch. Batches are tested below.
        monkeypatch.setattr(type(estimator), "batch_size", 1)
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
        (lambda X: np.stack([X[0]] * 4, axis=-1), "one colour picture"),
        (lambda X: np.stack([X[0]] * 3, axis=-1), "one colour picture"),
        (lambda X: X[:7], "7 images but 8 labels"),
    ],
)
def test_a_bad_array_is_refused_and_the_model_stays_as_it_was(spoil, message, digits):
    model = HMAX(random_state=100).fit(*digits)
    before = model.predict_proba(digits.X)
    with pytest.raises(ValueError, match=message):
        model.fit(spoil(digits.X), digits.y)
    assert np.array_equal(model.predict_proba(digits.X), before)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b", np.nan, "a"], "label 2 is missing"),
        (["a", None, "b", "a"], "label 1 is missing"),
        (pd.Series([1, 2, 1, None], dtype="Int64"), "label 3 is missing"),
        (pd.Series(["a", None, "b", "a"], dtype="category"), "label 1 is missing"),
        (["1", 1, "2", 2], "mix numbers and text"),
    ],
)
def test_missing_and_mixed_labels_are_refused(labels, message, digits):
    with pytest.raises(ValueError, match=message):
        HMAX().fit(digits.X[:4], labels)


def test_a_data_frame_may_be_nullable_but_not_reordered(digits):
    frame = pd.DataFrame(digits.X.reshape(8, -1))
    model = HMAX(random_state=100).fit(frame.astype("UInt8"), pd.Series(digits.y, dtype="Int64"))
    assert model.classes_.dtype.kind == "i"
    assert np.array_equal(model.predict_proba(frame), HMAX(random_state=100).fit(*digits).predict_proba(digits.X))
    with pytest.raises(ValueError, match="order that they had in training"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="image 0 holds NaN"):
        model.predict(frame.astype("Int64").mask(frame == 0))


def test_blank_images_can_be_allowed():
    assert checked_images(np.zeros((2, 64)), allow_blank=True).shape == (2, 8, 8)


@pytest.mark.parametrize("kind", MODELS)
def test_a_float64_default_changes_nothing(kind, digits):
    torch.set_default_dtype(torch.float64)
    try:
        proba = kind(random_state=100).fit(*digits).predict_proba(digits.X)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(proba, kind(random_state=100).fit(*digits).predict_proba(digits.X), atol=1e-5)


@pytest.mark.parametrize("kind", LEARNERS)
def test_partial_fit_honours_classes_and_starts_from_one(kind, digits):
    model = kind(random_state=100).partial_fit(*digits.take(digits.y == 1), classes=[0, 1, 7])
    assert model.predict_proba(digits.X[:1]).tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match=r"not in `classes`: \[0\]"):
        model.partial_fit(*digits, classes=[1, 7])
    model.partial_fit(*digits.take(digits.y == 0))
    assert model.classes_.tolist() == [0, 1, 7] and model.score(*digits) == 1
    assert np.array_equal(model.predict_proba(digits.X).argmax(1), digits.y)
    assert model.fit(*digits).classes_.tolist() == [0, 1]
    _, _, scores = learning_curve(model, *digits, train_sizes=[2, 4], cv=2, exploit_incremental_learning=True)
    assert scores[0].tolist() == [0.5, 0.5] and scores[1].mean() > 0.7


@pytest.mark.parametrize("kind", [partial(BSNN, cd_steps=5, n_maps=16), HMAX, Neocognitron])
def test_a_model_of_arrays_answers_for_faint_images_and_for_files(kind):
    pool, validation = (split.take(split.y < 3) for split in quick_digits()[:2])
    train, (X, y) = pool.draw(5, seed=100), validation.take(slice(60))
    corner = [(0, 0), (0, 12), (12, 0)]  # Files arrive centred and large, unlike these.
    model = kind(random_state=100).fit(np.pad(train.X, corner), train.y)
    answers = model.predict(np.pad(X, corner))
    assert np.mean(model.predict(np.pad(X, corner) // 16) == answers) > 0.9
    assert model.score(read_images(X).X, y) > np.mean(answers == y) - 0.15


def test_ordinary_images_pass_onto_the_canvas_unchanged(digits):
    images = torch.tensor(digits.X / 255)
    assert torch.equal(on_canvas(stretched(images), 28), images)


def test_the_memory_of_prediction_does_not_grow_with_images_times_classes():
    images = np.random.default_rng(100).integers(256, size=(2000, 8, 8), dtype=np.uint8)
    model = Neocognitron(random_state=100).fit(images[:200], range(200))
    tracemalloc.start()
    model.predict(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 200 * 4 / 2


@pytest.mark.parametrize("kind", MODELS)
def test_records_go_wherever_arrays_go_and_mix_with_them(kind, digits):
    X, y = read_images(digits.X).X, digits.y
    assert (
        cross_val_score(kind(random_state=100), np.concatenate([X[:3], X[3:]]), y, cv=2, error_score="raise").mean()
        > 0.8
    )
    model = kind(random_state=100).fit(X, y)
    assert model.score(digits.X, y) == model.score(X["ink"], y) == model.score(list(X), y) == 1
    with pytest.raises(ValueError, match="expected the records"):
        model.predict(X[["ink", "size"]])


def test_bsnnplus_refuses_the_device_that_lacks_its_operations(digits):
    with pytest.raises(ValueError, match="MPS lacks"):
        BSNNPlus(device="mps").fit(*digits)
