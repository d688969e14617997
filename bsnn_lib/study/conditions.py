"""Poor viewing conditions, applied to test digits only."""

import numpy as np
from scipy import ndimage

from bsnn_lib.datasets.arrays import Labelled, unit_range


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
