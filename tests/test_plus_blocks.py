"""The features, read-out and matching of BSNNPlus, against independent calculations."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.signal import correlate2d
from sklearn.kernel_ridge import KernelRidge

from bsnn_lib.models.plus import features, matching, readout
from bsnn_lib.models.plus.readout import Readout


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def test_filters_compete_at_each_place(generator):
    image, filters = torch.rand(12, 12, generator=generator), features.edges_and_bars()
    drive = np.stack([correlate2d(image, kernel[0], mode="same") for kernel in filters], axis=2)
    expected = (drive - features.RIVALRY * drive.max(2, keepdims=True)).clip(0)
    np.testing.assert_allclose(features.respond(image[None, :, :, None], filters)[0], expected, atol=1e-5)


def test_a_stroke_excites_the_bar_of_its_orientation():
    image = torch.zeros(15, 15)
    image[:, 7] = 1
    responses = features.respond(torch.stack([image, image.T])[..., None], features.edges_and_bars())
    assert responses[:, 7, 7].argmax(1).tolist() == [8, 12]


def test_a_pneuron_is_a_gaussian_mean_about_its_place(generator):
    maps = torch.rand(2, 8, 8, 3, generator=generator)
    pooled, (rows, columns) = features.pool(maps, 2), np.indices((8, 8))
    for i, j in itertools.product(range(2), repeat=2):
        squared = (rows - 4 * i - 1.5) ** 2 + (columns - 4 * j - 1.5) ** 2
        weights = np.exp(-squared / (2 * (4 * features.TUNING_WIDTH) ** 2))
        np.testing.assert_allclose(pooled[:, i, j], np.average(maps.numpy(), (1, 2), weights), atol=1e-5)


def test_the_regression_is_scikit_learns(generator):
    codes, labels = F.normalize(torch.randn(40, 6, generator=generator)), torch.arange(40) % 4
    oracle = KernelRidge(alpha=readout.RIDGE, kernel="rbf", gamma=readout.GAMMA / 2)
    oracle.fit(codes.double(), np.eye(4)[labels] - 1 / 4)
    np.testing.assert_allclose(readout.ridge_weights(codes, labels, 4), oracle.dual_coef_, atol=2e-3)


def test_the_metric_whitens_the_regularised_scatter(generator):
    rows, labels = torch.randn(60, 4, generator=generator) * torch.tensor([5, 2, 1, 0.1]), torch.arange(60) % 3
    scatter = sum(rows[labels == label].T.cov() for label in range(3))
    metric = Readout.metric(rows + 10 * labels[:, None], labels, 3)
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
    assert torch.equal(fitted.scores(features).argmax(1), labels)


def test_mismatch_is_the_distance_to_the_nearest_piece(generator):
    images, examples = torch.randn(6, 16, 16, 5, generator=generator).split([2, 4])
    chosen = torch.tensor([[[0, 1], [2, 3]], [[3, 0], [1, 1]]])
    (own, share, index), theirs = matching.pieces_of(images), matching.pieces_of(examples)[0]
    maps = matching.mismatch(images, examples, chosen).flatten(2)
    for image, candidate in itertools.product(range(2), repeat=2):
        distance = torch.cdist(own[image], theirs[chosen[image, candidate]].flatten(0, 1)).amin(1)
        torch.testing.assert_close(maps[image, candidate, index[image]], share[image] * distance**4)


def test_two_examples_account_for_an_image_between_them(generator):
    image = torch.zeros(1, 16, 16, 5)
    image[:, 4:12, 1:15] = F.normalize(torch.randn(1, 8, 14, 5, generator=generator), dim=3)
    left = (torch.arange(16) < 8)[:, None]
    halves = torch.cat([image * left, image * ~left])
    both, one = matching.mismatch(image, halves, torch.tensor([[[0, 1], [0, 0]]]))[0]
    assert both.sum() < 1e-3 * one.sum()
    assert one[:, :8].sum() < 1e-3 * one[:, 8:].sum()
