"""What release 0.1 showed its models of a file, as nearly as a record allows. They learnt that, and not today's ink."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bsnn_lib.imaging.moments import moments
from bsnn_lib.imaging.warps import dilate, thicken
from bsnn_lib.models.plus.ground import ink_of
from bsnn_lib.models.plus.retina import fixate, sampled, stroke_width


def as_first_read(records: np.ndarray, sureness: Callable[[np.ndarray], Tensor]) -> np.ndarray:
    """(n, 32, 32) images. That reader kept some borders, so the model takes the view that it is surer of."""
    ink, picture, whole = (torch.from_numpy(records[name] / np.float32(127)) for name in ("ink", "picture", "whole"))
    # The pictures have lost 0.6 of their slenderness, which these steps give back.
    without = _ink(picture, 0.525 / _proportions(ink) ** 0.6)
    kept = _ink(whole, 0.55 / _proportions((whole.abs() - 0.3).relu()) ** 1.5)
    return np.where((sureness(without) >= sureness(kept)).cpu().numpy()[:, None, None], without, kept)


def _proportions(marks: Tensor) -> Tensor:
    found = moments(marks + 1e-9)
    return torch.stack([found.xx, found.yy], 1).sqrt() / found.spread[:, None]


def _ink(greys: Tensor, step: Tensor) -> np.ndarray:
    greys = greys / dilate(greys).clamp_min(0.5)  # On a record's few pixels, fine strokes have paled.
    ink = ink_of(sampled(greys, 64, 0 * step, step).relu(), strong=0.45)
    thinnest = 0.4 * moments(ink).spread
    for _ in range(3):
        ink = thicken(ink, ((thinnest - stroke_width(ink)) / 2).clamp(0, 1))
    return fixate(ink).clamp(0, 1).numpy()
