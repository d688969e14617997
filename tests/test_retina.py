"""The retina and replay, on shapes whose answers are known."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from skimage.measure import moments_central

from bsnn_lib.imaging.moments import moments
from bsnn_lib.imaging.warps import dilate, resample, thicken
from bsnn_lib.models.plus.ground import ink_of
from bsnn_lib.models.plus.replay import deform
from bsnn_lib.models.plus.retina import SPREAD, are_filled, even_pen, fixate, retina, stroke_width, view


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def letter():
    """An F, which has no symmetry."""
    image = torch.zeros(1, 40, 40)
    image[:, 8:32, 12:15] = image[:, 8:11, 12:28] = image[:, 18:21, 12:24] = 1
    return image


def likeness(a, b):
    return float(F.cosine_similarity(a.flatten(1), b.flatten(1)))


def test_moments_agree_with_scikit_image():
    ink = noise(1, 9, 14) ** 4
    central = moments_central(ink[0].numpy()) / float(ink.sum())
    expected = central[0, 2] + 1 / 12, central[2, 0] + 1 / 12, central[1, 1]
    np.testing.assert_allclose(torch.cat(moments(ink)[2:]), expected, atol=1e-4)


def test_dilation_is_max_pooling():
    assert torch.equal(dilate(noise(3, 7, 9)), F.max_pool2d(noise(3, 7, 9), 3, 1, 1))


def test_resampling_by_a_quarter_turn_and_a_shift():
    images, turn = noise(2, 8, 8), torch.tensor([[[0.0, -1], [1, 0]]] * 2)
    torch.testing.assert_close(resample(images, turn, torch.zeros(2, 2, 1, 1)), images.rot90(1, (1, 2)))
    shifted = resample(images, torch.eye(2).expand(2, 2, 2), torch.tensor([[1.0, 0]] * 2).view(2, 2, 1, 1))
    torch.testing.assert_close(shifted[:, :, :-1], images[:, :, 1:])


@pytest.mark.parametrize("growth", [-1.0, 0.0, 1.0])
def test_thickening_changes_the_measured_width_on_both_sides(growth):
    bar = torch.zeros(1, 20, 400)
    bar[:, 8:12, 2:-2] = 1
    assert float(stroke_width(thicken(bar, torch.tensor([growth])))) == pytest.approx(4 + 2 * growth, rel=0.03)


def test_fixation_centres_and_scales():
    x, y, xx, yy, _ = moments(fixate(F.pad(letter(), (50, 0, 3, 20))))
    assert abs(x) < 0.1 and abs(y) < 0.1
    assert float(xx.maximum(yy).sqrt()) == pytest.approx(SPREAD, rel=0.03)


def test_a_flat_area_stays_flat():
    square = F.pad(torch.ones(1, 34, 34), (9, 9, 9, 9))
    assert fixate(square)[:, 8:24, 8:24].min() > 0.999


def specked(image):
    image = image.clone()
    image[:, 2, 35] = image[:, 37, 3] = image[:, 30, 33] = 1
    return image


def photographed(image):
    page = F.pad(F.interpolate(image[None], scale_factor=4)[0], (700, 140, 100, 540))
    y, x = torch.linspace(-1, 1, 800)[:, None], torch.linspace(-1, 1, 1000)
    return (0.8 - 0.2 * x**2 - 0.15 * y) * (1 - 0.6 * page) + 0.04 * noise(1, 800, 1000)


CONDITIONS = {
    "dark on light": lambda image: 1 - image,
    "faint on grey": lambda image: 0.5 + 0.1 * image,
    "noisy": lambda image: 0.7 * image + 0.2 * noise(1, 40, 40),
    "unevenly lit": lambda image: torch.linspace(0.4, 1, 40) * (1 - 0.8 * image),
    "specks brighter than the ink": lambda image: specked(image / 3),
    "a far stray mark": lambda image: F.pad(image, (0, 100)) + F.pad(torch.ones(1, 2, 3), (134, 3, 3, 35)),
    "small in a photo": photographed,
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_the_retina_sees_through(condition):
    assert likeness(retina(CONDITIONS[condition](letter())), retina(letter())) > 0.97


def test_the_retina_keeps_a_mirror_image_distinct():
    assert likeness(retina(letter().flip(2)), retina(letter())) < 0.7


def test_the_dark_side_of_an_object_is_figure():
    shaded = F.pad(torch.linspace(0.15, 1, 20).expand(1, 20, 20), (4, 4, 4, 4))
    assert torch.equal(ink_of(shaded) > 0, shaded > 0)
    assert are_filled(fixate(shaded))
    assert not are_filled(fixate(letter()))


def test_a_view_takes_away_slant_and_aspect():
    slanted = resample(retina(letter()), torch.tensor([[[1.0, 0.4], [0, 1]]]), torch.zeros(1, 2, 1, 1))
    _, _, xx, yy, xy = moments(view(slanted, deskew=1, aspect=1))
    assert abs(xy / yy) < 0.05
    assert float(xx / yy) == pytest.approx(1, abs=0.1)
    _, _, _, yy, xy = moments(view(slanted, deskew=0, aspect=0))
    assert xy / yy < -0.4


def test_only_an_unusual_pen_is_changed():
    bars = torch.zeros(3, 32, 32)
    for bar, width in zip(bars, (1, 3, 7), strict=True):
        bar[12 : 12 + width, 2:30] = 1
    thin, usual, thick = stroke_width(even_pen(bars)) - stroke_width(bars)
    assert thin > 0.5 and usual == 0 and thick < -0.5


def test_replay_is_seeded_and_varied_and_keeps_the_shape():
    images = retina(letter()).expand(200, -1, -1)
    first, second = (deform(images, torch.Generator().manual_seed(1)) for _ in range(2))
    assert torch.equal(first, second)
    assert 0.4 < F.cosine_similarity(first.flatten(1), images.flatten(1)).mean() < 0.9
    assert likeness(first.mean(0, keepdim=True), images[:1]) > 0.8
