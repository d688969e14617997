"""The features, read-out and matching of BSNNPlus, against independent calculations."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.signal import correlate2d
from sklearn.kernel_ridge import KernelRidge

from bsnn_lib.models.calibration import Calibration, rank_in_class
from bsnn_lib.models.plus import features, matching, readout
from bsnn_lib.models.plus.readout import Readout
from bsnn_lib.models.plus.replay import replay_order

NEURONS, pieces_of = features.Neurons(), partial(matching.pieces_of, pieces=112, stiffness=2.2)


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def test_filters_compete_at_each_place(generator):
    image, filters = torch.rand(12, 12, generator=generator), features.edges_and_bars()
    drive = np.stack([correlate2d(image, kernel[0], mode="same") for kernel in filters], axis=2)
    expected = (drive - NEURONS.rivalry * drive.max(2, keepdims=True)).clip(0)
    np.testing.assert_allclose(
        NEURONS.compete(features.correlate(image[None, :, :, None], filters), 3)[0], expected, atol=1e-5
    )


def test_a_stroke_excites_the_bar_of_its_orientation():
    image = torch.zeros(15, 15)
    image[:, 7] = 1
    responses = features.correlate(torch.stack([image, image.T])[..., None], features.edges_and_bars())
    assert responses[:, 7, 7].argmax(1).tolist() == [8, 12]


def test_a_pneuron_is_a_gaussian_mean_about_its_place(generator):
    maps = torch.rand(2, 8, 8, 3, generator=generator)
    pooled, (rows, columns) = NEURONS.pool(maps, 2), np.indices((8, 8))
    for i, j in itertools.product(range(2), repeat=2):
        squared = (rows - 4 * i - 1.5) ** 2 + (columns - 4 * j - 1.5) ** 2
        weights = np.exp(-squared / (2 * (4 * NEURONS.tuning_width) ** 2))
        np.testing.assert_allclose(pooled[:, i, j], np.average(maps.numpy(), (1, 2), weights), atol=1e-5)


def test_the_episodic_layer_agrees_with_the_general_steps(generator):
    images, filters = torch.rand(2, 12, 12, generator=generator), features.edges_and_bars()
    maps = NEURONS.compete(features.correlate(images[..., None], filters), 3)[:, ::2, ::2].contiguous()
    expected = NEURONS.pool(maps, 3) ** NEURONS.compression
    torch.testing.assert_close(NEURONS.episodic_maps(images, filters, 3, stride=2), expected, atol=2e-3, rtol=0)


def test_the_regression_is_scikit_learns(generator):
    codes, labels = F.normalize(torch.randn(40, 6, generator=generator)), torch.arange(40) % 4
    oracle = KernelRidge(alpha=readout.RIDGE, kernel="rbf", gamma=readout.GAMMA / 2)
    oracle.fit(codes.double(), np.eye(4)[labels] - 1 / 4)
    np.testing.assert_allclose(readout.ridge_weights(codes, labels, 4), oracle.dual_coef_, atol=2e-3)


def test_the_metric_whitens_the_regularised_scatter(generator):
    rows, labels = torch.randn(60, 4, generator=generator) * torch.tensor([5, 2, 1, 0.1]), torch.arange(60) % 3
    scatter = sum(rows[labels == label].T.cov() for label in range(3))
    metric = readout.metric(rows + 10 * labels[:, None], labels, readout.SHRINKING)
    whitened = metric.T @ (readout.SHRINKING * scatter / scatter.trace() + torch.eye(4)) @ metric
    torch.testing.assert_close(whitened, torch.eye(4), atol=1e-4, rtol=0)


def test_landmarks_are_bounded_and_find_a_rare_class(generator, monkeypatch):
    monkeypatch.setattr(readout, "FIRST_LANDMARKS", 20)
    monkeypatch.setattr(readout, "MORE_LANDMARKS", 5)
    labels = torch.arange(1000) % 2
    labels[:3] = 2
    features = 5 * F.one_hot(labels, 8) + 0.5 * torch.randn(1000, 8, generator=generator)
    fitted = Readout.fit(features, labels, 3, generator)
    assert 20 < len(fitted.rows) <= 20 + 5 * readout.ROUNDS
    assert torch.equal(fitted(features).argmax(1), labels)


def test_every_class_has_landmarks_however_many_there_are(generator, monkeypatch):
    monkeypatch.setattr(readout, "FIRST_LANDMARKS", 20)
    monkeypatch.setattr(readout, "MORE_LANDMARKS", 5)
    labels = torch.arange(2000) % 400
    features = torch.randn(400, 30, generator=generator)[labels] + 0.1 * torch.randn(2000, 30, generator=generator)
    fitted = Readout.fit(features, labels, 400, generator)
    assert labels[fitted.rows].bincount().tolist() == [2] * 400
    assert torch.equal(fitted(features).argmax(1), labels)


def test_a_class_with_few_examples_is_replayed_as_often():
    assert replay_order(torch.tensor([0, 1, 0, 0]), replayed=12).tolist() == [0, 1, 2, 3, 0, 2, 3, 0, 1, 1, 1, 1]
    assert rank_in_class(torch.tensor([2, 0, 2, 2, 0])).tolist() == [0, 0, 1, 2, 1]


def test_mismatch_is_the_distance_to_the_nearest_piece(generator):
    own, theirs = pieces_of(torch.randn(6, 16, 16, 5, generator=generator)).split([2, 4])
    theirs = theirs[torch.tensor([[[0, 1], [2, 3]], [[3, 0], [1, 1]]])]
    costs = matching.unexplained(own, theirs)
    for image, candidate in itertools.product(range(2), repeat=2):
        distance = torch.cdist(own[image, :, :-2], theirs[image, candidate].flatten(0, 1)[:, :-2]).amin(1)
        torch.testing.assert_close(costs[image, candidate], own[image, :, -2] * distance**4)


def test_two_examples_account_for_an_image_between_them(generator):
    image = torch.zeros(1, 16, 16, 5)
    image[:, 4:12, 1:15] = F.normalize(torch.randn(1, 8, 14, 5, generator=generator), dim=3)
    left = (torch.arange(16) < 8)[:, None]
    whole, halves = pieces_of(image), pieces_of(torch.cat([image * left, image * ~left]))
    both, one = matching.unexplained(whole, halves[torch.tensor([[[0, 1], [0, 0]]])])[0]
    on_left = whole[0, :, -1] % 16 < 8
    assert both.sum() < 1e-3 * one.sum()
    assert one[on_left].sum() < 1e-3 * one[~on_left].sum()
    # Half of an example is all explained, but does not pass for the whole of it.
    part, entire = matching.mutual_mismatch(torch.cat([halves[:1], whole]), whole.expand(2, 1, 1, -1, -1))
    assert part > entire + 3


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_confidence_matches_accuracy_for_any_number_of_classes(generator, classes):
    labels = torch.randint(classes, (4000,), generator=generator)
    # Each class has one rival, and a lead of d over it is right with probability sigmoid(6 d).
    lead = torch.rand(4000, generator=generator) / 2
    answers = labels.where(torch.rand(4000, generator=generator) < (6 * lead).sigmoid(), labels ^ 1)
    scores = (0.7 + lead[:, None]) * F.one_hot(answers, classes) + 0.7 * F.one_hot(answers ^ 1, classes)
    scores += 1e-3 * torch.rand(scores.shape, generator=generator)
    proba = Calibration.fit(scores[:2000], labels[:2000], 8.0).proba(scores[2000:])
    assert float(proba.amax(1).mean()) == pytest.approx(float((6 * lead).sigmoid().mean()), abs=0.03)


def test_confidence_is_right_where_the_true_class_is_often_far_down_a_long_list(generator):
    labels = torch.randint(1000, (4000,), generator=generator)
    scores = 0.05 * torch.randn(4000, 1000, generator=generator) + 0.14 * F.one_hot(labels, 1000)
    sureness, answers = Calibration.fit(scores[:500], labels[:500], 8.0).proba(scores[500:]).max(1)
    accuracy = float((answers == labels[500:]).float().mean())
    assert 0.2 < accuracy < 0.5
    assert float(sureness.mean()) == pytest.approx(accuracy, abs=0.08)
