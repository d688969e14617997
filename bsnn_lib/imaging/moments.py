"""Where an image's ink lies, and how far it spreads."""

from typing import NamedTuple

import torch
from torch import Tensor

from bsnn_lib.imaging.warps import offsets


class Moments(NamedTuple):
    """Each is (n,), in pixels: the mean from the image's centre, then the variances and the covariance."""

    x: Tensor
    y: Tensor
    xx: Tensor
    yy: Tensor
    xy: Tensor

    @property
    def centre(self) -> Tensor:
        """(n, 2): x and y."""
        return torch.stack([self.x, self.y], dim=1)

    @property
    def spread(self) -> Tensor:
        """(n,): the larger of the standard deviations across and down."""
        return self.xx.maximum(self.yy).sqrt()


def moments(ink: Tensor, near: tuple[Tensor, Tensor] | None = None) -> Moments:
    """Of (n, h, w) ink. `near` marks the rows (n, h) and the columns (n, w) that count."""
    powers = torch.arange(3, device=ink.device)[:, None]
    rows, columns = (offsets(side, ink) ** powers for side in ink.shape[1:])
    if near:
        rows, columns = rows * near[0][:, None], columns * near[1][:, None]
    raw = rows @ (ink @ columns.mT)
    raw = raw / raw[:, :1, :1].clamp_min(1e-12)
    x, y = raw[:, 0, 1], raw[:, 1, 0]
    # A pixel is a square, so even a single one has some spread.
    xx, yy = (raw[:, 0, 2] - x * x).relu() + 1 / 12, (raw[:, 2, 0] - y * y).relu() + 1 / 12
    return Moments(x, y, xx, yy, raw[:, 1, 1] - x * y)
