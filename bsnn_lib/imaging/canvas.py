"""Plain operations on the image plane that several models share."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

SMALLEST, LARGEST = 28, 48  # The sides that digit-sized filters suit.


def centres_of(cells: int, device: torch.device) -> Tensor:
    """The centres of `cells` equal parts of -½..½."""
    return (torch.arange(cells, device=device) + 0.5) / cells - 0.5


def gaussian(offsets: Tensor, sigma: float | Tensor) -> Tensor:
    return torch.exp(-0.5 * (offsets / sigma) ** 2)


def blur(maps: Tensor, sigma: float | Tensor) -> Tensor:
    """Gaussian blur of the last two axes, with zeros beyond the edge. An (n, 1, 1) sigma gives each map its own."""

    def matrix(side: int) -> Tensor:
        at = torch.arange(side, dtype=maps.dtype, device=maps.device)
        # Farther out the weights would be subnormal numbers, which are slow to multiply.
        return gaussian(((at[:, None] - at) / sigma).clamp(-8, 8), 1.0) / (sigma * math.sqrt(2 * math.pi))

    return matrix(maps.shape[-2]) @ maps @ matrix(maps.shape[-1])


def on_canvas(images: Tensor, side: int) -> Tensor:
    """(n, h, w) images as (n, side, side), light on black, keeping their proportions. MNIST passes unchanged."""
    border = torch.cat([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], dim=1)
    ground = border.median(dim=1).values[:, None, None]
    darkest, lightest = images.amin((1, 2), keepdim=True), images.amax((1, 2), keepdim=True)
    images = torch.where(ground > (darkest + lightest) / 2, lightest - images, images - darkest)
    height, width = images.shape[1:]
    if max(height, width) != side:
        height, width = (max(1, round(length * side / max(height, width))) for length in (height, width))
        images = F.interpolate(images[:, None], (height, width), mode="bilinear", antialias=True)[:, 0]
    top, left = (side - height) // 2, (side - width) // 2
    return F.pad(images, (left, side - width - left, top, side - height - top))


def at_training_size(images: Tensor, training_shape: list[int]) -> Tensor:
    """The images on a square as large as the training images, within limits, and fit to be halved twice."""
    side = min(max(*training_shape, SMALLEST), LARGEST)
    return on_canvas(images, side + -side % 4)
