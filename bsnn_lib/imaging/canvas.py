"""Plain operations on the image plane that several models share."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.moments import moments

SMALLEST, LARGEST = 28, 48  # The sides that digit-sized filters suit.
FAINT = 0.6  # An image whose range of greys is narrower than this is stretched to the full range.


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


def as_bytes(images: Tensor) -> Tensor:
    return (255 * images).round().clamp(0, 255).byte()


def stretched(images: Tensor, faint: float = FAINT) -> Tensor:
    """(n, h, w) images, with the faint ones spread over 0..1."""
    darkest = images.amin((1, 2), keepdim=True)
    contrast = images.amax((1, 2), keepdim=True) - darkest
    return torch.where(contrast < faint, (images - darkest) / contrast.clamp(min=1e-12), images)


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


def canvas_side(training_side: int) -> int:
    """As large as the training images, within limits, and fit to be halved twice."""
    side = min(max(training_side, SMALLEST), LARGEST)
    return side + -side % 4


def ink_frames(canvases: Tensor) -> Tensor:
    """The ink's mean x and y and its spread along the longer axis, (n, 3), where a canvas runs from -1 to 1."""
    ink = moments(F.threshold(canvases / canvases.amax((1, 2), keepdim=True).clamp(min=1e-12), 0.3, 0))
    # Pixels count as points here, so that a frame does not depend on the canvas's side.
    spread, unit = (ink.spread**2 - 1 / 12).relu().sqrt(), 2 / canvases.shape[-1]
    return torch.column_stack([ink.centre * unit, (spread * unit).clamp(min=1e-3**0.5)])


def in_frame(images: Tensor, frame: Tensor) -> Tensor:
    """The images on a large canvas, moved and scaled so that their ink has this row of `ink_frames`."""
    canvases = on_canvas(images, 96)
    own = ink_frames(canvases)
    scale = own[:, 2:] / frame[2]
    linear = scale[..., None] * torch.eye(2, device=images.device)
    affine = torch.cat([linear, (own[:, :2] - scale * frame[:2])[..., None]], dim=2)
    grid = F.affine_grid(affine, list(canvases[:, None].shape), align_corners=False)
    return F.grid_sample(canvases[:, None], grid, align_corners=False)[:, 0]
