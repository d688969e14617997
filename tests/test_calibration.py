import numpy as np
import pytest
import torch

from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron
from bsnn_lib.datasets.faces import make_faces
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.calibration import Calibration, assign_folds
from bsnn_lib.models.plus import readout


def test_the_sharpness_that_drew_the_labels_is_recovered():
    generator = torch.Generator().manual_seed(100)
    scores = torch.randn(5000, 3, generator=generator)
    labels = torch.multinomial((3 * scores).softmax(1), 1, generator=generator)[:, 0]
    assert Calibration.fit(scores, labels, 10).sharpness == pytest.approx(3, rel=0.1)
    assert Calibration.fit(scores[:0], labels[:0], 10).sharpness == pytest.approx(10)


def test_the_ceiling_lowers_only_the_surer_answers():
    proba = Calibration(1.0, ceiling=0.8).proba(torch.tensor([[0.99, 0.01], [0.3, 0.7]]).log())
    np.testing.assert_allclose(proba, [[0.8, 0.2], [0.3, 0.7]], atol=1e-6)


@pytest.mark.parametrize("kind", [HMAX, Neocognitron])
def test_sure_answers_are_right_and_known_images_are_familiar(kind):
    pool, (X, y) = quick_digits().pool, quick_digits().validation.take(slice(500))
    models = [kind(random_state=seed).fit(*pool.draw(20, seed)) for seed in (100, 101, 102)]
    proba, familiar = (np.stack(part) for part in zip(*(model.assess(X) for model in models), strict=True))
    sure = proba.max(2) > 0.9
    assert sure.mean() > 0.4 and np.mean((proba.argmax(2) != y)[sure]) < 0.07
    assert 0.01 < np.mean(~familiar) < 0.1


@pytest.mark.parametrize("kind", [BSNN, BSNNPlus, HMAX, Neocognitron])
def test_one_pass_gives_the_probabilities_and_the_familiar_images(kind):
    train = quick_digits().pool.draw(3, 100)
    X = np.concatenate([quick_digits().validation.X[:30], 255 * np.eye(28, dtype=np.uint8)[None] ^ train.X[:10]])
    model = kind(random_state=100).fit(train.X, 9 - train.y)
    proba, familiar = model.assess(X)
    np.testing.assert_allclose(proba, model.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(familiar, model.familiar(X))


def test_every_fold_gets_its_share_of_a_class_and_an_only_example_gets_none():
    labels = torch.tensor([0] * 6 + [1] + [2] * 3)
    folds = assign_folds(labels, 3, torch.Generator().manual_seed(100))
    assert [sorted(folds[labels == label].tolist()) for label in range(3)] == [[0, 0, 1, 1, 2, 2], [-1], [0, 1, 2]]


def test_faces_are_unfamiliar_to_a_neocognitron_of_digits():
    model = Neocognitron(random_state=100).fit(*quick_digits().pool.draw(10, 100))
    assert np.mean(model.familiar(make_faces(50, seed=100).X)) < 0.5


@pytest.mark.parametrize("kind", [HMAX, Neocognitron])
def test_one_example_a_class_gives_no_sure_answer(kind):
    train = quick_digits().pool.draw(1, 100)
    assert kind(random_state=100).fit(*train).predict_proba(train.X).max() < 0.9


def test_the_held_out_read_outs_of_bsnnplus_have_its_own_metric(monkeypatch):
    used, metric = set(), readout.metric
    monkeypatch.setattr(readout, "metric", lambda rows, y, shrinking: used.add(shrinking) or metric(rows, y, shrinking))
    BSNNPlus(replayed=60, shrinking=7, random_state=100).fit(*quick_digits().pool.draw(2, 100))
    assert used == {7}
