"""The CRBM against enumeration, autograd and naive loops."""

import math
from itertools import product

import pytest
import torch
import torch.nn.functional as F

from bsnn_lib.models.bsnn.crbm import CRBM, ContrastiveDivergence, DivergenceError, pools, sample_hidden


def random_crbm(seed, k=2, channels=2, width=2, side=(3, 5)):
    generator = torch.Generator().manual_seed(seed)
    shapes = (k, channels, width, width), (k,), (), (3, channels, *side)
    *parameters, visible = (torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes)
    return CRBM(*parameters), visible


def energy(crbm, v, h):
    """Equation 1, term by term."""
    width, total = crbm.weight.shape[-1], (v**2).sum() / 2 - crbm.visible_bias * v.sum()
    for k, i, j in h.nonzero().tolist():
        total = total - (crbm.weight[k] * v[:, i : i + width, j : j + width]).sum() - crbm.hidden_bias[k]
    return total


def allowed_states():
    """All 625 states of two 2×4 maps in which no pool has two units on."""
    for choices in product(range(5), repeat=4):
        h = torch.zeros(2, 2, 4, dtype=torch.float64)
        for (k, pool), unit in zip(product(range(2), range(2)), choices, strict=True):
            if unit < 4:
                h[k, unit // 2, 2 * pool + unit % 2] = 1
        yield h


@pytest.mark.parametrize("seed", range(3))
def test_probabilities_and_free_energy_match_enumeration(seed):
    crbm, visible = random_crbm(seed)
    states = torch.stack(list(allowed_states()))
    energies = torch.stack([energy(crbm, visible[0], h) for h in states])
    posterior = (-energies).softmax(0)
    torch.testing.assert_close(crbm.hidden(visible)[0], torch.tensordot(posterior, states, 1))
    torch.testing.assert_close(crbm.pooled(visible)[0], torch.tensordot(posterior, F.max_pool2d(states, 2), 1))
    torch.testing.assert_close(crbm.free_energy(visible)[0], -(-energies).logsumexp(0))


def test_huge_inputs_give_finite_probabilities():
    crbm = CRBM(torch.ones(1, 1, 1, 1), torch.zeros(1), torch.tensor(0.0))
    hidden = crbm.hidden(torch.tensor([[[[1e4, -1e4], [0.0, 0.0]]]]))
    torch.testing.assert_close(hidden.flatten(), torch.tensor([1.0, 0, 0, 0]))
    assert crbm.free_energy(torch.full((1, 1, 2, 2), 100.0)).item() == pytest.approx(19_900 - math.log(4), abs=0.01)


def test_the_edge_of_an_odd_map_forms_smaller_pools():
    crbm, visible = CRBM(torch.ones(1, 1, 1, 1), torch.zeros(1), torch.tensor(0.0)), torch.zeros(1, 1, 3, 3)
    # Every unit has odds of 1, and the pools have 4, 2, 2 and 1 of them.
    torch.testing.assert_close(crbm.pooled(visible)[0, 0], torch.tensor([[4 / 5, 2 / 3], [2 / 3, 1 / 2]]))
    expected = 1 / torch.tensor([[5, 5, 3], [5, 5, 3], [3, 3, 2]])
    torch.testing.assert_close(crbm.hidden(visible)[0, 0], expected)
    assert crbm.free_energy(visible).item() == pytest.approx(-math.log(5 * 3 * 3 * 2))
    states = sample_hidden(crbm.hidden(visible).repeat(20_000, 1, 1, 1), torch.Generator().manual_seed(0))
    torch.testing.assert_close(states.mean(0)[0], expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_training_step_follows_the_autograd_gradient(channels):
    crbm, data = random_crbm(0, k=4, channels=channels, width=3, side=(8, 8))
    crbm.weight *= 0.1
    learning = ContrastiveDivergence(steps=1, batch=2, rate=0.5, largest_step=1e9, bfloat16=False)
    replay = torch.Generator().manual_seed(7)
    visible = data[torch.randint(3, (2,), generator=replay)]
    recalled = crbm.reconstruct(sample_hidden(crbm.hidden(visible), replay))
    start = CRBM(crbm.weight.clone().requires_grad_(), crbm.hidden_bias.clone(), crbm.visible_bias.clone())
    (start.free_energy(recalled) - start.free_energy(visible)).sum().backward()

    learning.train(crbm, data, torch.Generator().manual_seed(7))
    expected = learning.rate * start.weight.grad / (2 * 6 * 6 * learning.activity)
    torch.testing.assert_close(crbm.weight - start.weight.detach(), expected)


@pytest.mark.parametrize(("channels", "width"), [(1, 7), (1, 2), (3, 2), (4, 5)])
def test_reconstruction_is_the_adjoint_of_convolution(channels, width):
    crbm, visible = random_crbm(1, k=3, channels=channels, width=width, side=(10, 12))
    convolved = F.conv2d(visible, crbm.weight)
    hidden, s = convolved.sin(), torch.tensor([1.0, 0.0, 0.3], dtype=torch.float64)
    reconstructed = crbm.reconstruct(hidden, s) - crbm.visible_bias
    torch.testing.assert_close((reconstructed * visible).sum(), (s[:, None, None] * hidden * convolved).sum())


def test_samples_obey_the_pool_constraint_and_their_probabilities():
    crbm, visible = random_crbm(2)
    probabilities = crbm.hidden(visible[:1])
    states = sample_hidden(probabilities.repeat(20_000, 1, 1, 1), torch.Generator().manual_seed(0))
    assert set(states.unique().tolist()) == {0, 1}
    assert pools(states).sum((0, 1)).max() == 1
    torch.testing.assert_close(states.mean(0), probabilities[0], atol=0.015, rtol=0)


def test_divergence_stops_training_and_names_the_cause():
    crbm, data = random_crbm(0, k=4, width=3, side=(8, 8))
    crbm.weight *= 0.1
    with pytest.raises(DivergenceError, match=r"diverged.*learning rate \(50\)"):
        ContrastiveDivergence(rate=50).train(crbm, data, torch.Generator().manual_seed(0))
