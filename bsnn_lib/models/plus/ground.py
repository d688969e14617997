"""Telling figure from ground: any picture of one symbol becomes its ink, from 0 to 1, on black."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from bsnn_lib.imaging.canvas import blur
from bsnn_lib.imaging.warps import dilate

WORKING_SIDE = 512
STRONG = 0.45  # The share of the usual strong ink above which a pixel is surely no noise.


def _rim(images: Tensor) -> Tensor:
    return torch.cat([images[:, 0], images[:, -1], images[:, 1:-1, 0], images[:, 1:-1, -1]], dim=1)


def _surfaces(height: int, width: int, degree: int) -> Tensor:
    """The monomials y^i x^j with i + j <= degree, as (terms, height, width)."""
    y, x = torch.linspace(-1, 1, height)[:, None], torch.linspace(-1, 1, width)
    return torch.stack([y**i * x**j for i in range(degree + 1) for j in range(degree + 1 - i)])


def _weighted_fit(values: Tensor, weights: Tensor, basis: Tensor) -> Tensor:
    """Least-squares coefficients (n, terms) of the basis (terms, pixels), for values and weights (n, pixels)."""
    terms = len(basis)
    normal = (weights @ (basis[:, None] * basis).flatten(0, 1).T).view(-1, terms, terms)
    normal += 1e-4 * torch.eye(terms, device=basis.device)
    return torch.linalg.solve(normal, (weights * values) @ basis.T)


def _inliers(residuals: Tensor, sample: Tensor) -> Tensor:
    """1 where a residual is within the noise that the sample of residuals shows, and 0 elsewhere."""
    return (residuals.abs() <= 4 * sample.abs().median(1, keepdim=True).values + 0.01).float()


def contrast(images: Tensor) -> Tensor:
    """Images less their ground: a smooth surface, fitted to the rim first and then to all that lies near it."""
    height, width = images.shape[1:]
    images = images - _rim(images).median(1).values[:, None, None]
    # Most scans have a flat ground, which is now gone.
    uneven = (_rim(images) != 0).float().mean(1) > 0.4
    if not uneven.any():
        return images
    step = math.ceil(max(height, width) / 64)
    # A small image is mostly symbol, which a supple surface would follow.
    surfaces = _surfaces(height, width, 2 if step == 1 else 4).to(images)
    values, basis = images[uneven, ::step, ::step], surfaces[:, ::step, ::step]
    plane = _surfaces(values.shape[1], values.shape[2], 1).to(images)
    residuals = values
    for _ in range(3):
        fit = _weighted_fit(_rim(values), _inliers(_rim(residuals), _rim(residuals)), _rim(plane))
        residuals = values - torch.tensordot(fit, plane, 1)
    for _ in range(4):
        weights = _inliers(residuals.flatten(1), _rim(residuals))
        fit = _weighted_fit(values.flatten(1), weights, basis.flatten(1))
        residuals = values - torch.tensordot(fit, basis, 1)
    images[uneven] -= torch.tensordot(fit, surfaces, 1)
    return images


def to_unit_peak(images: Tensor) -> Tensor:
    return images / images.amax((1, 2), keepdim=True).clamp_min(1e-12)


def _specks(ink: Tensor) -> Tensor:
    """The ink of each connected patch of a few pixels, unless the image holds nothing much larger."""
    within_image = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
    inked = ink.bool().cpu().numpy()
    pixels = np.flatnonzero(inked)
    patches = torch.from_numpy(ndimage.label(inked, within_image)[0].ravel()[pixels]).to(ink.device)
    at = torch.from_numpy(pixels).to(ink.device)
    size = torch.bincount(patches, ink.take(at)).to(ink).index_select(0, patches)
    sizes = ink.new_zeros(ink.shape).put_(at, size)
    least = (sizes.amax((1, 2), keepdim=True) / 4).clamp_max(max(3.0, max(ink.shape[1:]) / 30))
    return sizes.le_(least).mul_(ink)


def _support(ink: Tensor, strong: float) -> Tensor:
    """Where faint ink counts: beside strong ink, and in broad unbroken areas, as on a shaded object."""
    broad = 1 - dilate(dilate((ink < 0.05).view(torch.uint8)))
    broad *= broad.float().mean((1, 2), keepdim=True) > 0.15
    return dilate(dilate(dilate(broad)).maximum((ink > strong).view(torch.uint8))).to(ink)


def ink_and_marks(images: Tensor, strong: float = STRONG, working_side: int = WORKING_SIDE) -> tuple[Tensor, Tensor]:
    """(n, h, w) grey images of either polarity as ink on black, shrunk if a side exceeds `working_side`.

    The small marks, which may be specks or the dots of a letter, are returned apart from the rest.
    """
    shrink = math.ceil(max(images.shape[1:]) / working_side)
    if shrink > 1:
        images = F.avg_pool2d(images, [min(shrink, side) for side in images.shape[1:]], ceil_mode=True)
    signed = contrast(images)
    # The third power lets the ink outvote noise and what is left of the ground.
    ink = to_unit_peak(signed.mul_(torch.where((signed**3).sum((1, 2), keepdim=True) < 0, -1.0, 1.0)).relu_())
    # Specks may be stronger than faint ink, so the scale comes from pixels with inked neighbours.
    # The constant keeps the fourth power clear of subnormal numbers, which are slow.
    smooth = blur(ink, 1.0).add_(1e-7).square_().square_()
    level = (ink * smooth).sum((1, 2), keepdim=True) / smooth.sum((1, 2), keepdim=True).clamp_min(1e-12)
    ink = ink.div_(level.clamp_min(1e-12)).clamp_max_(1)
    support = _support(ink, strong)
    outside = 1 - support  # What lies there shows the noise.
    noise = (ink * outside).square_().sum((1, 2), keepdim=True) / outside.sum((1, 2), keepdim=True).clamp_min(1)
    ink = ink.sub_((3 * noise.sqrt()).clamp_max(strong)).relu_().mul_(support)
    marks = _specks(ink)
    peak = ink.sub_(marks).amax((1, 2), keepdim=True).clamp_min(1e-12)
    return ink.div_(peak), marks.div_(peak)


def ink_of(images: Tensor, strong: float = STRONG) -> Tensor:
    """The ink, without its small marks."""
    return ink_and_marks(images, strong)[0]
