"""Test images made harder: moved and bent, or seen under poor conditions."""

import numpy as np
from scipy import ndimage

from bsnn_lib.datasets.arrays import Labelled, unit_range

DIRECTIONS = np.array([(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right])


def changed(
    digits: Labelled, shift: float = 0, scale: float = 1, rotation: float = 0, distortion: float = 0
) -> Labelled:
    """Changed copies of uint8 images.

    They take turns to shift along one or both axes, and to rotate either way. A distortion is a smooth random
    displacement of this root mean square along each axis, the same on every call.
    """
    count, side = digits.X.shape[:2]
    y, x = (np.indices((side, side)) - (side - 1) / 2) / scale
    angle = np.radians(np.resize([rotation, -rotation], (count, 1, 1)))
    source = np.stack([y * np.cos(angle) - x * np.sin(angle), y * np.sin(angle) + x * np.cos(angle)], axis=1)
    source += (side - 1) / 2 - shift * np.resize(DIRECTIONS, (count, 2))[:, :, None, None]
    if distortion:
        bends = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=source.shape), 4, mode="wrap", axes=(2, 3))
        bends -= bends.mean((2, 3), keepdims=True)
        source += distortion * bends / bends.std((2, 3), keepdims=True)
    images = [ndimage.map_coordinates(*pair, order=1) for pair in zip(digits.X, source, strict=True)]
    return Labelled(np.stack(images), digits.y)


def under_conditions(digits: Labelled) -> dict[str, Labelled]:
    """The digits as they are, and under each condition."""
    rng, clean = np.random.default_rng(0), unit_range(digits.X)
    count, side, _ = clean.shape
    towards = rng.uniform(0, 2 * np.pi, (count, 1, 1))
    rows, columns = np.indices((side, side)) / side - 0.5
    light = 0.7 + 0.4 * (rows * np.sin(towards) + columns * np.cos(towards))
    corners = rng.integers(side + 1, size=(count, 2))
    conditions = {
        "clean": clean,
        "noise of sd 0.1": clean + rng.normal(0, 0.1, clean.shape),
        "ink at a third": clean / 3,
        "grey background": 0.4 + 0.6 * clean,
        "unevenly lit paper": light * (1 - 0.9 * clean),
        "1% specks": np.maximum(clean, rng.random(clean.shape) < 0.01),
        "a pixel thicker": ndimage.grey_dilation(clean, (1, 2, 2)),
        "shifted on a larger canvas": np.stack(
            [np.pad(image, [(at, side - at) for at in corner]) for image, corner in zip(clean, corners, strict=True)]
        ),
        "twice the size": ndimage.zoom(clean, (1, 2, 2), order=1),
    }
    return {name: Labelled(images.clip(0, 1).astype(np.float32), digits.y) for name, images in conditions.items()}
