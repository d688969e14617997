"""Bending and thickening images of ink on black."""

import torch
import torch.nn.functional as F
from torch import Tensor


def offsets(side: int, like: Tensor) -> Tensor:
    """Each pixel's distance from the centre of an axis."""
    return torch.arange(side, dtype=like.dtype, device=like.device) - (side - 1) / 2


def dilate(images: Tensor) -> Tensor:
    """The maximum over each pixel's 3×3 neighbourhood; on a CPU, far faster than `max_pool2d`."""
    wide = F.pad(images, (1, 1, 1, 1))
    rows = wide[:, :-2].maximum(wide[:, 1:-1]).maximum(wide[:, 2:])
    return rows[:, :, :-2].maximum(rows[:, :, 1:-1]).maximum(rows[:, :, 2:])


def thicken(images: Tensor, pixels: Tensor) -> Tensor:
    """Grow each image's strokes by (n,) pixels a side, from -1 to 1."""
    pixels = pixels[:, None, None]
    sign = torch.where(pixels < 0, -1.0, 1.0)
    return images.lerp(sign * dilate(sign * images), pixels.abs())


def resample(images: Tensor, matrix: Tensor, shift: Tensor) -> Tensor:
    """The images at `matrix @ (x, y) + shift`, in pixels from the centre: matrix (n, 2, 2), shift (n, 2, h, w)."""
    at = offsets(images.shape[-1], images)
    mesh, unit = torch.stack(torch.meshgrid(at, at, indexing="xy")).flatten(1), 2 / len(at)
    grid = torch.addmm(shift.flatten(2).flatten(0, 1), matrix.flatten(0, 1), mesh, beta=unit, alpha=unit)
    grid = grid.view(-1, 2, len(at), len(at)).permute(0, 2, 3, 1)
    return F.grid_sample(images[:, None], grid, align_corners=False)[:, 0]
