import numpy as np
import pytest
import torch

from bsnn_lib import HMAX, Neocognitron
from bsnn_lib.datasets.faces import make_faces
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.calibration import Calibration
from bsnn_lib.models.softmax import fit_sharpness


def test_the_sharpness_that_drew_the_labels_is_recovered():
    generator = torch.Generator().manual_seed(100)
    scores = torch.randn(5000, 6, generator=generator)
    labels = torch.multinomial((3 * scores).softmax(1), 1, generator=generator)[:, 0]
    assert fit_sharpness(scores, labels, prior=10) == pytest.approx(3, rel=0.06)
    assert fit_sharpness(scores[:0], labels[:0], prior=10) == pytest.approx(10)


def test_the_ceiling_lowers_only_the_surer_answers():
    proba = Calibration(1.0, 0.0, ceiling=0.8).proba(torch.tensor([[0.99, 0.01], [0.3, 0.7]]).log())
    np.testing.assert_allclose(proba, [[0.8, 0.2], [0.3, 0.7]], atol=1e-6)


@pytest.mark.parametrize("kind", [HMAX, Neocognitron])
def test_sure_answers_are_right_and_known_images_are_familiar(kind):
    pool, (X, y) = quick_digits().pool, quick_digits().validation.take(slice(500))
    model = kind(random_state=100).fit(*pool.draw(20, 100))
    proba = model.predict_proba(X)
    sure = proba.max(1) > 0.9
    assert sure.mean() > 0.4 and np.mean(proba.argmax(1)[sure] != y[sure]) < 0.07
    assert 0.01 < np.mean(~model.familiar(X)) < 0.1


def test_faces_are_unfamiliar_to_a_neocognitron_of_digits():
    model = Neocognitron(random_state=100).fit(*quick_digits().pool.draw(10, 100))
    assert np.mean(model.familiar(make_faces(50, seed=100).X)) < 0.5


@pytest.mark.parametrize("kind", [HMAX, Neocognitron])
def test_one_example_a_class_gives_no_sure_answer(kind):
    train = quick_digits().pool.draw(1, 100)
    assert kind(random_state=100).fit(*train).predict_proba(train.X).max() < 0.9
