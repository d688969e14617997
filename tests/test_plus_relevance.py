"""BSNNPlus works out what matters, on symbols drawn here."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from scipy import ndimage

from bsnn_lib import BSNNPlus, load, read_images
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.collections import shaded_shapes
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.datasets.symbols import typeset
from bsnn_lib.imaging.moments import moments
from bsnn_lib.models.plus.relevance import turns_and_power
from bsnn_lib.models.plus.retina import SPREAD, retina, rounded


def fitted(images, count):
    """A model of the first `count` images, and its accuracy on the rest."""
    model = BSNNPlus(replayed=600, random_state=100).fit(*images.take(slice(count)))
    return model, model.score(*images.take(slice(count, None)))


def turned(characters, angles):
    X, y = typeset(characters, per_class=15, seed=100)
    pairs = zip(X, np.random.default_rng(100).choice(angles, len(X)), strict=True)
    return Labelled(np.stack([ndimage.rotate(image, angle, reshape=False, order=1) for image, angle in pairs]), y)


def drawn(kinds, per_class=15):
    """Each kind is (shape, radius, height in the picture, height of a dot from its centre or None)."""
    rng, images, labels = np.random.default_rng(100), [], np.tile(np.arange(len(kinds)), per_class)
    for shape, radius, height, dot in (kinds[label] for label in labels):
        page = Image.new("L", (192, 192))
        x, y = np.array([96, 4 * height]) + rng.normal(0, 3, 2)
        across, down = 4 * radius * rng.uniform(0.9, 1.1, 2)
        getattr(ImageDraw.Draw(page), shape)((x - across, y - down, x + across, y + down), None, 255, round(radius))
        images.append(np.array(page.reduce(4)))
        if dot is not None:
            images[-1][round(y / 4 + dot), round(x / 4) + np.arange(2)] = 255
    return Labelled(np.stack(images), labels)


def test_rounding_widens_a_symbol_whichever_way_it_lies():
    oval = ndimage.zoom(drawn([("ellipse", 12, 24, None)], 1).X[0] / 255, (1, 0.5), order=1)
    seen = retina(torch.from_numpy(ndimage.rotate(oval, 30, order=1)).float()[None])
    _, _, xx, yy, xy = moments(rounded(seen, 1.0))
    np.testing.assert_allclose(torch.cat([xx, yy, xy]) / SPREAD**2, [1, 1, 0], atol=0.08)


@pytest.mark.parametrize(("angles", "per_class", "turns"), [(range(360), 5, "any"), ([0, 180], 3, "flips")])
def test_symbols_that_lie_any_way_round_are_learnt(angles, per_class, turns):
    model, accuracy = fitted(turned("AEkR4", angles), 5 * per_class)
    assert model.vision_.turns == turns
    assert accuracy > 0.85


@pytest.mark.parametrize(("characters", "tilt", "harmless"), [("69nu", 50, ["none"]), ("+×÷/", 12, ["none", "flips"])])
def test_classes_that_a_turn_would_merge_stay_upright(characters, tilt, harmless):
    model, accuracy = fitted(turned(characters, range(-tilt, tilt)), 20)
    assert model.vision_.turns in harmless
    assert accuracy > 0.8


def test_size_and_place_count_where_shape_is_not_enough(tmp_path):
    symbols = drawn([("ellipse", radius, height, None) for radius, height in [(14, 24), (8, 24), (8, 12), (8, 36)]])
    model, accuracy = fitted(symbols, 20)
    assert accuracy > 0.95
    model.save(tmp_path / "model.bsnn")
    assert load(tmp_path / "model.bsnn").score(read_images(list(255 - symbols.X)).X, symbols.y) > 0.9


def test_size_and_place_are_ignored_where_shape_is_enough():
    model, _ = fitted(drawn([("ellipse", 14, 24, None), ("rectangle", 8, 12, None)]), 10)
    assert model.score(*drawn([("ellipse", 8, 12, None), ("rectangle", 14, 24, None)])) > 0.95


def test_dots_count_once_a_new_class_needs_them():
    symbols = drawn([("ellipse", 9, 24, None), ("rectangle", 9, 24, None), ("ellipse", 9, 24, 0)])
    train, test = symbols.take(slice(15)), symbols.take(slice(15, None))
    model = BSNNPlus(replayed=600, random_state=100).fit(*train.take(train.y < 2))
    assert not model.keeps_marks_
    assert model.partial_fit(*train.take(train.y == 2)).score(*test) > 0.9


def test_specked_digits_keep_the_plain_choices():
    X, y = quick_digits().pool.draw(10, seed=100)
    model = BSNNPlus(replayed=300, random_state=100)
    model.fit(np.where(np.random.default_rng(100).random(X.shape) < 0.01, 255, X), y)
    assert (model.keeps_marks_, model.vision_.turns, model.placement_) == (False, "none", None)


@pytest.mark.parametrize("side", [32, 48])
def test_size_counts_alike_in_arrays_of_any_side(side):
    X, y = drawn([("ellipse", 14, 24, None), ("ellipse", 8, 24, None)])
    small, large = (np.stack([Image.fromarray(image).resize((n, n)) for image in X]) for n in (side, 80 - side))
    assert BSNNPlus(replayed=200, random_state=100).fit(small[:10], y[:10]).score(large[10:], y[10:]) == 1


def test_digits_that_are_steeply_tilted_are_not_taken_for_turned():
    rng, found = np.random.default_rng(100), []
    for seed in range(100, 106):
        X, y = quick_digits().pool.draw(5, seed)
        tilted = np.stack([ndimage.rotate(np.pad(x, 4), rng.normal(0, 30), reshape=False, order=1) for x in X])
        found.append(turns_and_power(retina(torch.from_numpy(tilted) / 255), torch.from_numpy(y).long())[0])
    assert found == ["none"] * 6


@pytest.mark.parametrize("seed", range(100, 104))
def test_objects_that_are_lit_from_any_side_are_not_taken_for_turned(seed):
    X, y = shaded_shapes(5, seed)
    assert turns_and_power(retina(torch.from_numpy(X).float()), torch.from_numpy(y))[0] == "none"
