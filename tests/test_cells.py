"""The Neocognitron's cells and learning rules, against naive loops over their equations."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from bsnn_lib.models.neocognitron import cells, plasticity

INPUTS, PLANES, SIDE = 2, 4, 6
C = cells.mask(3, 0.5) / INPUTS


def rand(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def field(u, y, x, window=3):
    reach = window // 2
    return np.pad(u.numpy(), [(0, 0), (reach, reach), (reach, reach)])[:, y : y + window, x : x + window]


def naive_vc(u, y, x):
    return np.sqrt(sum(C[v, w].item() * field(u, y, x)[k, v, w] ** 2 for k, v, w in np.ndindex(INPUTS, 3, 3)))


def naive_s(u, planes, r):
    s = np.zeros((len(planes.a), SIDE, SIDE))
    for j, y, x in np.ndindex(s.shape):
        e = (planes.a[j].numpy() * field(u, y, x)).sum()
        s[j, y, x] = r * max((1 + e) / (1 + r / (1 + r) * planes.b[j].item() * naive_vc(u, y, x)) - 1, 0)
    return s


@pytest.fixture
def u():
    return rand(INPUTS, SIDE, SIDE)


@pytest.fixture
def planes():
    return cells.Planes(rand(PLANES, INPUTS, 3, 3, seed=1), torch.tensor([8.0, 9, 10, 30]), C)


def test_masks_sum_to_one_and_fall_to_their_edge():
    mask = cells.mask(5, 0.3)
    assert mask.sum() == pytest.approx(1) == cells.bell(5, 1).sum()
    assert mask[2, 0] / mask[2, 2] == pytest.approx(0.3)
    assert mask[0, 0] < mask[2, 0] < mask[2, 1]


def test_vc_cells_match_a_loop(u):
    expected = [[naive_vc(u, y, x) for x in range(SIDE)] for y in range(SIDE)]
    np.testing.assert_allclose(cells.vc_cells(u[None], C, 1)[0, 0], expected, atol=1e-6)


def test_s_cells_match_a_loop(u, planes):
    expected = naive_s(u, planes, 2)
    assert 0.2 < (expected > 0).mean() < 0.8
    np.testing.assert_allclose(cells.s_cells(u[None], planes, 2, 1)[0], expected, atol=1e-5)


def test_subtractive_s_cells_match_a_loop(u):
    planes = cells.Planes(rand(PLANES, INPUTS, 3, 3) * C, torch.ones(PLANES), C)
    expected = np.zeros((PLANES, SIDE, SIDE))
    for j, y, x in np.ndindex(expected.shape):
        expected[j, y, x] = max((planes.a[j].numpy() * field(u, y, x)).sum() - 0.4 * naive_vc(u, y, x), 0) / 0.6
    assert 0.2 < (expected > 0).mean() < 0.8
    np.testing.assert_allclose(cells.subtractive_s_cells(u[None], planes, 0.4)[0], expected, atol=1e-5)


def test_c_and_vs_cells_match_a_loop():
    s, d = rand(PLANES, SIDE, SIDE), cells.mask(5, 0.3)
    classic, modern = np.zeros((2, PLANES, 3, 3))
    for j, y, x in np.ndindex(classic.shape):
        excitation = (d.numpy() * field(s, 2 * y, 2 * x, 5)).sum((1, 2))
        excess = max((1 + excitation[j]) / (1 + excitation.mean()) - 1, 0)
        classic[j, y, x] = excess / (0.5 + excess)
        modern[j, y, x] = np.sqrt(max(excitation[j] - excitation.mean(), 0))
    pooled = cells.pool(s[None], d, stride=2, pad=2)
    np.testing.assert_allclose(cells.c_cells(pooled, 0.5)[0], classic, atol=1e-5)
    np.testing.assert_allclose(cells.root_c_cells(pooled)[0], modern, atol=1e-5)


@pytest.mark.parametrize("direction", range(8))
def test_an_edge_cell_prefers_its_own_direction(direction):
    at, angle = torch.arange(9.0), direction * np.pi / 4
    ramp = at * np.cos(angle) + at[:, None] * np.sin(angle)
    response = cells.edge_cells(ramp[None, None])[0, :, 4, 4].roll(-direction)
    beside = (np.cos(np.pi / 4) - 0.4) / 0.6
    np.testing.assert_allclose(response / response[0], [1, beside, 0, 0, 0, 0, 0, beside], atol=1e-5)


def test_a_taught_cell_fires_when_the_weighted_cosine_passes_its_threshold():
    pattern, inputs, r = rand(1, 1, INPUTS, 3, 3), rand(200, INPUTS, 3, 3, seed=1), 3
    cosine = F.cosine_similarity((C.sqrt() * inputs).flatten(1), (C.sqrt() * pattern).flatten()[None])
    fires = cells.s_cells(inputs, plasticity.teach(pattern, C), r, 0).flatten() > 0
    assert 0 < fires.sum() < 200
    assert torch.equal(fires, cosine > r / (1 + r))


def test_one_learning_step_matches_a_loop(u, planes):
    s, expected = naive_s(u, planes, 2), copy.deepcopy(planes)
    for j in range(PLANES):
        won = [(s[j, y, x], y, x) for y, x in np.ndindex(SIDE, SIDE) if s[:, y, x].argmax() == j and s[j, y, x] > 0]
        if won:
            _, y, x = max(won)
            expected.a[j] += 0.7 * C * torch.from_numpy(field(u, y, x))
            expected.b[j] += 0.7 * naive_vc(u, y, x)
    assert 1 < (expected.b != planes.b).sum() < PLANES
    plasticity.self_organise(planes, u[None], r=2, q=0.7)
    torch.testing.assert_close((planes.a, planes.b), (expected.a, expected.b))


def test_weights_never_decrease():
    planes = plasticity.untrained(PLANES, INPUTS, C, torch.Generator().manual_seed(0))
    for u in rand(30, 1, INPUTS, SIDE, SIDE) ** 4:
        before = copy.deepcopy(planes)
        plasticity.self_organise(planes, u, r=4, q=1)
        assert (planes.a >= before.a).all() and (planes.b >= before.b).all()
    assert (planes.b > 0).all()


def test_add_if_silent_covers_every_strong_input_with_distinct_planes_that_never_change():
    u = rand(5, INPUTS, SIDE, SIDE) ** 4
    planes = plasticity.add_if_silent(u, C, 0.7, most=1000)
    vc = cells.vc_cells(u, C, 1)
    strong = vc > vc.amax((2, 3), keepdim=True) / 2
    assert (cells.subtractive_s_cells(u, planes, 0.7).amax(1, keepdim=True)[strong] > 0).all()
    unit = (planes.a / C.sqrt()).flatten(1)
    torch.testing.assert_close(unit.norm(dim=1), torch.ones(len(unit)))
    assert (unit @ unit.T).triu(1).max() <= 0.7
    early = plasticity.add_if_silent(u[:2], C, 0.7, most=1000).a
    assert len(early) < len(planes.a) and torch.equal(early, planes.a[: len(early)])
    assert torch.equal(plasticity.add_if_silent(u, C, 0.7, most=3).a, planes.a[:3])


@pytest.mark.parametrize("seed", range(4))
def test_interpolation_matches_a_search_along_every_line(seed):
    vectors = F.normalize(rand(5, 4, seed=seed) ** 2)
    x, references = vectors[0], vectors[[1, 2, 3, 4, 4]]
    t = torch.linspace(0, 1, 501)[:, None, None, None]
    expected = (F.normalize(t * references + (1 - t) * references[:, None], dim=-1) @ x).max().item()
    assert cells.interpolate(references @ x, references @ references.T).item() == pytest.approx(expected, abs=1e-5)


def test_similar_planes_share_a_c_plane():
    excitation = rand(5, 3, 4, 4)[:, [0, 1, 0, 2]] + rand(5, 4, 4, 4, seed=1) / 20
    assert sorted(plasticity.joins(excitation, 3).tolist()) == [[0, 0, 0, 1], [0, 1, 0, 0], [0.5, 0, 0.5, 0]]


def test_an_example_gets_a_top_plane_only_if_it_needs_one():
    angles = torch.tensor([0, 0.05, 1.5, 1.45, 0.74])
    unit = torch.stack([angles.cos(), angles.sin()], dim=1)
    needed = plasticity.needed_examples(unit, torch.tensor([0, 0, 1, 1, 0]), margin=0.05)
    assert needed.tolist() == [True, False, True, False, True]


def test_the_teacher_gives_the_classes_planes_in_turn():
    u = rand(2, INPUTS, SIDE, SIDE) * torch.eye(2)[:, :, None, None]  # Class i is active in input plane i alone.
    patterns = plasticity.chosen_patterns(u, torch.tensor([0, 1]), 4, C)
    assert (patterns.sum((1, 3, 4)) > 0).tolist() == [[True, False], [False, True]] * 2
    assert not torch.equal(patterns[0, 0], patterns[2, 0])
