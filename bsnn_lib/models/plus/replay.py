"""Replay: remembered examples come back deformed, as another hand might have drawn them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import gaussian
from bsnn_lib.imaging.warps import resample, thicken

# Standard deviations.
ROTATION, SCALE, SHEAR = math.radians(8), 0.08, 0.1
ELASTIC, ELASTIC_REACH = 1.1, 4.0  # in pixels
THICKENING = 0.5  # at most, in pixels a side


def replay_order(labels: Tensor, replayed: int) -> Tensor:
    """Each example's index once, then those of the examples to deform, with as many for every class.

    Up to 100 examples give about `replayed` images in all. The more examples there are, the fewer copies each needs.
    """
    count, sizes = len(labels), labels.unique(return_counts=True)[1][:, None]
    copies = max(2, round(replayed / count * max(1, count / 100) ** 0.6) - 1) if replayed else 0
    turns = torch.arange(copies * count // len(sizes), device=labels.device)
    again = labels.argsort(stable=True)[sizes.cumsum(0) - sizes + turns % sizes]
    return torch.cat([torch.arange(count, device=labels.device), again.flatten()])


def _elastic(images: Tensor, generator: torch.Generator) -> Tensor:
    """Smooth random displacements (n, 2, side, side)."""
    count, side = images.shape[:2]
    nodes = torch.arange(-ELASTIC_REACH, side + ELASTIC_REACH, 0.8 * ELASTIC_REACH)
    spread = F.normalize(gaussian(torch.arange(side)[:, None] - nodes, ELASTIC_REACH)).to(images)
    return spread @ (ELASTIC * torch.randn(count, 2, len(nodes), len(nodes), generator=generator)).to(images) @ spread.T


def deform(images: Tensor, generator: torch.Generator, poses: Tensor | None = None) -> Tensor:
    """Turn, scale, shear, bend and thicken (n, s, s) images of ink on black, each at random. Suits s near 32.

    `poses` (n, 2, 2) are larger turns or reflections, made in the same resampling.
    """
    count = len(images)
    turn, wider, taller, shear = torch.randn(4, count, generator=generator)
    cos, sin = (ROTATION * turn).cos(), (ROTATION * turn).sin()
    rotation = torch.stack([cos, -sin, sin, cos], dim=1)
    stretch = torch.stack([(SCALE * wider).exp(), SHEAR * shear, torch.zeros(count), (SCALE * taller).exp()], dim=1)
    matrix = (rotation.view(-1, 2, 2) @ stretch.view(-1, 2, 2)).to(images)
    bent = resample(images, matrix if poses is None else poses @ matrix, _elastic(images, generator))
    return thicken(bent, THICKENING * (2 * torch.rand(count, generator=generator) - 1).to(images))
