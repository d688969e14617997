from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.neocognitron import model as neocognitron
from bsnn_lib.models.neocognitron.cells import interpolate
from bsnn_lib.models.neocognitron.model import Neocognitron

NETWORKS = list(Neocognitron.networks)


@cache
def fitted(variant, learning="unsupervised"):
    return Neocognitron(variant, learning=learning, random_state=100).fit(*quick_digits().pool.draw(10, 100))


def sizes(model):
    return {name: layer.shape[1:] for name, layer in model.responses(quick_digits().validation.X[:2]).items()}


@pytest.mark.parametrize("learning", ["unsupervised", "supervised"])
def test_classic_layer_sizes(learning):
    model = fitted("classic", learning)
    top = len(model.network_.labels)
    assert 10 <= top <= 100
    assert sizes(model) == {
        "retina": (1, 19, 19),
        "S1": (12, 19, 19),
        "C1": (8, 11, 11),
        "S2": (38, 11, 11),
        "C2": (22, 7, 7),
        "S3": (32, 7, 7),
        "C3": (30, 7, 7),
        "S4": (top, 3, 3),
        "C4": (10, 1, 1),
    }


def test_modern_layer_sizes():
    second, third = (len(planes.a) for planes in fitted("modern").network_.planes)
    expected = [(1, 28), (8, 28), (8, 14), (second, 14), (second, 7), (third, 7), (third, 4), (100, 1), (10, 1)]
    assert [shape[:2] for shape in sizes(fitted("modern")).values()] == expected


@pytest.mark.parametrize("learning", ["unsupervised", "supervised"])
def test_no_s1_plane_is_dead_or_a_copy(learning):
    model = fitted("classic", learning)
    s1 = model.network_.planes[0]
    wins = model.responses(quick_digits().validation.X[:20])["S1"]
    assert (s1.b > 1).all()
    assert set(wins.argmax(1)[wins.max(1) > 0]) == set(range(12))
    assert np.triu(np.corrcoef((s1.a / s1.c).flatten(1)), 1).max() < 0.95


@pytest.mark.parametrize(
    ("network", "most_error", "most_shifted"),
    [(("modern",), 0.14, 0.18), (("classic",), 0.3, 0.45), (("classic", "supervised"), 0.3, 0.4)],
)
def test_learns_digits_and_tolerates_a_shift(network, most_error, most_shifted):
    X, y = quick_digits().validation.take(slice(400))
    assert 1 - fitted(*network).score(X, y) < most_error
    assert 1 - fitted(*network).score(np.roll(X, (2, -2), (1, 2)), y) < most_shifted


@pytest.mark.parametrize(("variant", "learning"), NETWORKS)
@pytest.mark.parametrize("shape", [(8, 8), (48, 48), (70, 105)])
def test_learns_one_example_of_many_classes_at_any_size(variant, learning, shape):
    images = F.interpolate(torch.tensor(quick_digits().pool.X[:45, None] / 255), shape, mode="area")[:, 0].numpy()
    assert Neocognitron(variant, learning=learning, random_state=0).fit(images, range(45)).score(images, range(45)) == 1


def test_a_class_with_few_examples_scores_only_by_its_own():
    X = quick_digits().pool.X[:6]
    layers = Neocognitron(random_state=0).fit(X[:5], list("abbbb")).responses(X)
    alone = layers["S4"][0].argmax()
    np.testing.assert_allclose(layers["C4"][:, 0], layers["S4"][:, alone], atol=1e-4)


@pytest.mark.parametrize("settings", [{"variant": "1980"}, {"learning": "supervised"}, {"merge": False}])
def test_unknown_settings_are_refused(settings):
    with pytest.raises(ValueError, match="must be"):
        Neocognitron(**settings).fit(*quick_digits().pool.draw(1, 0))


def test_too_many_images_are_refused(monkeypatch):
    monkeypatch.setattr(neocognitron, "MOST_IMAGES", 9)
    with pytest.raises(ValueError, match="at most 9 images"):
        Neocognitron().fit(*quick_digits().pool.draw(1, 0))


def test_too_large_a_class_among_many_is_refused():
    with pytest.raises(ValueError, match="with 1,001 classes, each may have 999 images"):
        Neocognitron().fit(np.tile(np.eye(4), (2000, 1, 1)), np.arange(2000).clip(max=1000))


def test_without_merging_every_s_plane_has_its_own_c_plane():
    layers = sizes(Neocognitron("classic", merge=False, random_state=100).fit(*quick_digits().pool.draw(1, 100)))
    assert [layers[name][0] for name in ("C1", "C2", "C3")] == [12, 38, 32]


def test_a_class_with_few_examples_is_still_recognised():
    many, (X, y) = quick_digits().pool.draw(40, 100), quick_digits().validation.take(slice(300))
    few = np.arange(400) % 40 < 3
    even, uneven = (Neocognitron(random_state=100).fit(*many.take(rows)) for rows in (few, few | (many.y % 2 == 0)))
    assert not even.class_bias_.any()
    assert uneven.score(X[y % 2 == 1], y[y % 2 == 1]) > even.score(X[y % 2 == 1], y[y % 2 == 1]) - 0.08
    assert uneven.score(X, y) > even.score(X, y)


def test_the_modern_c4_interpolates_between_the_examples_of_one_class():
    X, y = quick_digits().pool.take(np.r_[0:20, 20:60:10])  # Class 0 has more examples than the others.
    model = Neocognitron(random_state=100).fit(X, y)
    layers, network = model.responses(quick_digits().validation.X[:5]), model.network_
    for label, members in enumerate(network.members):
        rows = members[members >= 0]
        expected = interpolate(torch.from_numpy(layers["S4"][:, rows, 0, 0]), network.top[rows] @ network.top[rows].T)
        np.testing.assert_allclose(layers["C4"][:, label, 0, 0], expected, atol=1e-4)
