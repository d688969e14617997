"""Blocks 2 to 6 against naive loops, sampling and sums done by hand."""

import math
from itertools import combinations, product

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from bsnn_lib.models.bsnn.fusion import fuse, pathway_weights
from bsnn_lib.models.bsnn.position import object_centre, position_matrices
from bsnn_lib.models.bsnn.relation import relationship_matrices
from bsnn_lib.models.bsnn.reselection import attend, candidates_of, selected_blocks, share_out, significance
from bsnn_lib.models.bsnn.semantic import centred
from bsnn_lib.models.softmax import Softmax


def uniform(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def test_one_stroke_at_two_offsets_is_centred_alike():
    stroke = torch.nn.functional.pad(torch.eye(4), (4,) * 4)
    moved = torch.stack([stroke.roll((3, -2), (0, 1)), -stroke.roll((-4, 1), (0, 1))])
    assert centred(moved).equal(torch.stack([stroke, -stroke]))


def test_position_matrices_match_a_loop_over_gaussians():
    maps, centre = uniform(1, 2, 6, 6), torch.tensor([[0.1, -0.2]])
    expected = torch.zeros(1, 2, 4, 4)
    for i, j, row, column in product(range(4), range(4), range(6), range(6)):
        down = (row + 0.5) / 6 - (i + 0.5) / 4 - 0.1
        across = (column + 0.5) / 6 - (j + 0.5) / 4 + 0.2
        expected[..., i, j] += maps[..., row, column] * math.exp(-(down**2 + across**2) / (2 * 0.15**2))
    torch.testing.assert_close(position_matrices(maps, centre, 4, 0.6), expected)


def test_positions_are_relative_to_the_object():
    image = torch.nn.functional.pad(uniform(1, 6, 6), (5, 5, 5, 5))
    here, there = (
        position_matrices(x[:, None], object_centre(x), 8, 0.6) for x in (image, image.roll((3, -4), (1, 2)))
    )
    torch.testing.assert_close(here, there)


def test_the_expected_rneuron_response_matches_sampling():
    positions, rng = uniform(1, 2, 4, 4) ** 6, np.random.default_rng(0)
    first, second = (rng.choice(16, 200_000, p=p / p.sum()) for p in positions[0].flatten(1).double().numpy())
    offset = ((second % 4 - first % 4) + 1j * (second // 4 - first // 4)) / 4
    expected = np.full((3, 3), np.abs(offset).mean())
    for row, column in set(product(range(3), repeat=2)) - {(1, 1)}:
        turn = np.angle(offset / complex(column - 1, row - 1))
        expected[row, column] = np.mean((offset != 0) * np.exp(-0.5 * (turn / (0.15 * np.pi)) ** 2))
    relations = relationship_matrices(positions, 0.6)[0]
    np.testing.assert_allclose(relations[0, 1], expected, atol=0.004)
    torch.testing.assert_close(relations[1, 0], relations[0, 1].flip(0, 1))


def test_fusion_is_bayes_rule():
    likelihoods, prior = torch.tensor([[[0.6, 0.2], [0.1, 0.4]]]), torch.tensor([0.25, 0.75])
    # 0.25 × 0.6 × 0.1 = 0.015 and 0.75 × 0.2 × 0.4 = 0.06.
    torch.testing.assert_close(fuse(likelihoods.log(), torch.ones(2), prior.log()).exp(), torch.tensor([[0.2, 0.8]]))
    # With weights 2 and 0: 0.25 × 0.36 = 0.09 and 0.75 × 0.04 = 0.03.
    weighted = fuse(likelihoods.log(), torch.tensor([2.0, 0.0]), prior.log())
    torch.testing.assert_close(weighted.exp(), torch.tensor([[0.75, 0.25]]))


def test_fusion_survives_probabilities_that_would_underflow():
    answers = torch.tensor([[[0.0, -500.0], [-501.0, 0.0]]])
    assert fuse(answers, torch.ones(2), torch.zeros(2)).exp()[0, 1] == pytest.approx(1 / (1 + math.exp(-1)), abs=1e-4)


def test_weights_trust_a_calibrated_pathway_and_ignore_noise():
    honest, noise = ((6 * uniform(5000, 4, seed=seed)).log_softmax(1) for seed in (1, 2))
    labels = torch.multinomial(honest.exp(), 1, generator=torch.Generator().manual_seed(3))[:, 0]
    weights = pathway_weights(torch.stack([honest, noise], dim=1), labels, torch.zeros(4))
    torch.testing.assert_close(weights, torch.tensor([1.0, 0.0]), atol=0.06, rtol=0)


def test_a_product_of_four_copies_of_a_calibrated_pathway_counts_it_once():
    honest = (6 * uniform(5000, 4)).log_softmax(1)
    labels = torch.multinomial(honest.exp(), 1, generator=torch.Generator().manual_seed(3))[:, 0]
    weights = pathway_weights(torch.stack([honest] * 4, dim=1), labels, torch.zeros(4), "product")
    torch.testing.assert_close(weights, torch.full((4,), 0.25), atol=0.02, rtol=0)


@pytest.mark.parametrize(("features", "classes"), [(5, 2), (5, 3), (200, 2), (200, 3)])
def test_softmax_matches_logistic_regression_on_all_the_features(features, classes):
    rows, labels = uniform(40, features), (torch.arange(40) % 5).clamp(max=classes - 1)
    softmax = Softmax.fit(rows, labels)
    # For two classes scikit-learn has one weight vector, the difference of our two, which doubles the penalty.
    direct = LogisticRegression(C=200 if classes == 2 else 100, class_weight="balanced", tol=1e-8, max_iter=5000)
    direct.fit(((rows - softmax.mean) / softmax.scale).double().numpy(), labels.numpy())
    new = uniform(20, features, seed=1)
    expected = direct.predict_proba(((new - softmax.mean) / softmax.scale).numpy())
    np.testing.assert_allclose(softmax.log_proba(new).exp(), expected, atol=0.02)


@pytest.mark.parametrize("count", [2, 3, 6])
def test_significance_is_the_mean_over_pairs_of_candidates(count):
    weight = uniform(12, count) - 0.5
    pairs = [(weight[:, a] - weight[:, b]).abs().view(4, 3).sum(1) for a, b in combinations(range(count), 2)]
    expected = torch.stack(pairs).mean(0)
    torch.testing.assert_close(significance(weight, 4), expected)
    assert selected_blocks(weight, 4).equal(expected > expected.mean())


def test_dropped_blocks_take_the_candidates_mean_concept():
    concepts = torch.tensor([[0.0, 0, 2, 4], [0, 0, 4, 8]])
    assert attend(torch.ones(1, 4), torch.tensor([True, False]), concepts).tolist() == [[1, 1, 3, 6]]


def test_the_second_look_only_reorders_the_candidates():
    first = torch.tensor([[0.45, 0.1, 0.4, 0.05], [0.05, 0.8, 0.1, 0.05]]).log()
    candidates = candidates_of(first, 0.5)
    assert candidates.tolist() == [[True, False, True, False], [False, True, False, False]]
    second = torch.tensor([[-9.0, 0, -8, -1], [0, -9, -1, -2]])
    expected = torch.tensor([[0.4, 0.1, 0.45, 0.05], [0.05, 0.8, 0.1, 0.05]])
    torch.testing.assert_close(share_out(first, candidates, second).exp(), expected)
