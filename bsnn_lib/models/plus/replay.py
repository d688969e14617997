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


def _elastic(count: int, side: int, generator: torch.Generator) -> Tensor:
    """Smooth random displacements (count, 2, side, side)."""
    nodes = torch.arange(-ELASTIC_REACH, side + ELASTIC_REACH, 0.8 * ELASTIC_REACH)
    spread = F.normalize(gaussian(torch.arange(side)[:, None] - nodes, ELASTIC_REACH))
    return spread @ (ELASTIC * torch.randn(count, 2, len(nodes), len(nodes), generator=generator)) @ spread.T


def deform(images: Tensor, generator: torch.Generator) -> Tensor:
    """Turn, scale, shear, bend and thicken (n, s, s) images of ink on black, each at random. Suits s near 32."""
    count, side = images.shape[:2]
    turn, wider, taller, shear = torch.randn(4, count, generator=generator)
    cos, sin = (ROTATION * turn).cos(), (ROTATION * turn).sin()
    rotation = torch.stack([cos, -sin, sin, cos], dim=1)
    stretch = torch.stack([(SCALE * wider).exp(), SHEAR * shear, torch.zeros(count), (SCALE * taller).exp()], dim=1)
    matrix = rotation.view(-1, 2, 2) @ stretch.view(-1, 2, 2)
    bent = resample(images, matrix.to(images), _elastic(count, side, generator).to(images))
    return thicken(bent, THICKENING * (2 * torch.rand(count, generator=generator) - 1).to(images))
