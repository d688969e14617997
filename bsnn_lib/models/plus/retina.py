"""The retina: it fixates a symbol, so that place, size and pen no longer matter, and offers views of it."""

import torch
from torch import Tensor

from bsnn_lib.imaging.moments import moments
from bsnn_lib.imaging.records import SIDE, SPREAD
from bsnn_lib.imaging.warps import offsets, resample, thicken
from bsnn_lib.models.plus.ground import ink_of, to_unit_peak

THINNEST, THICKEST, FILLED = 2.1, 4.2, 6.0  # stroke widths, in pixels of the retina


def locate(ink: Tensor) -> Tensor:
    """(n, 3), in pixels: the symbol's x and y from the image's centre, and its spread along its longer axis."""
    down, across = offsets(ink.shape[1], ink), offsets(ink.shape[2], ink)
    found = moments(ink)
    for _ in range(2):  # Stray marks far from the symbol would otherwise set the scale.
        reach = 3.5 * found.spread[:, None]
        found = moments(ink, ((down - found.y[:, None]).abs() < reach, (across - found.x[:, None]).abs() < reach))
    return torch.column_stack([found.centre, found.spread])


def sampled(ink: Tensor, side: int, centre: Tensor, step: Tensor) -> Tensor:
    """(n, side, side) samples of (n, h, w) ink about `centre`, `step` pixels apart. Both are (n, 2)."""

    def fields(axis: int) -> Tensor:
        middle, gap = centre[:, axis, None, None], step[:, axis, None, None]
        # Triangular receptive fields widen with the step, so that no thin stroke falls between two of them.
        width = gap.clamp_min(1)
        distance = middle + gap * offsets(side, ink)[:, None] - offsets(ink.shape[2 - axis], ink)
        weights = (width - distance.abs()).relu_()
        # Equal sums keep a flat area flat. Only a field that reaches past the image's edge sums to less than this.
        return weights / weights.sum(2, keepdim=True).maximum(0.85 * width**2)

    return fields(1) @ ink @ fields(0).mT


def fixate(ink: Tensor, location: Tensor | None = None) -> Tensor:
    """Centre and scale (n, h, w) ink to (n, SIDE, SIDE), keeping its proportions. `location` is `locate(ink)`."""
    location = locate(ink) if location is None else location
    return to_unit_peak(sampled(ink, SIDE, location[:, :2], location[:, 2:].expand(-1, 2) / SPREAD))


def stroke_width(seen: Tensor) -> Tensor:
    """Twice the area over the outline's length, (n,)."""
    down, across = seen[:, 1:, 1:] - seen[:, :-1, 1:], seen[:, 1:, 1:] - seen[:, 1:, :-1]
    # On a CPU, `hypot` is slower than this, and so is the root of zero.
    outline = down.square_().addcmul_(across, across).add_(1e-20).sqrt_().sum((1, 2))
    return 2 * seen.sum((1, 2)) / outline


def even_pen(seen: Tensor, thinnest: float = THINNEST, thickest: float = THICKEST) -> Tensor:
    """Move only unusual stroke widths, by up to a pixel a side. Giving all strokes one width loses detail."""
    width = stroke_width(seen.detach())
    return to_unit_peak(thicken(seen, ((width.clamp(thinnest, thickest) - width) / 2).clamp(-1, 1)))


def silhouettes(seen: Tensor) -> Tensor:
    return (4 * seen).clamp_max(1)


def are_filled(seen: Tensor) -> bool:
    """Whether most of the images show filled objects, and not strokes. Their silhouettes tell, whatever the shading."""
    return bool(stroke_width(silhouettes(seen)).median() > FILLED)


def view(seen: Tensor, deskew: float, aspect: float) -> Tensor:
    """Take away a share of the slant, and a share of the difference between width and height: each from 0 to 1."""
    x, y, xx, yy, xy = moments(seen)
    slant = deskew * (xy / yy).clamp(-1, 1)
    width, height = (xx - 2 * slant * xy + slant**2 * yy).clamp_min(0.1).sqrt(), yy.sqrt()
    longer = width.maximum(height)
    across, down = (longer * (extent / longer) ** aspect / SPREAD for extent in (width, height))
    matrix = torch.stack([across, slant * down, torch.zeros_like(down), down], dim=1).view(-1, 2, 2)
    return resample(seen, matrix, torch.stack([x, y], dim=1)[:, :, None, None])


def rounded(seen: Tensor, share: float) -> Tensor:
    """Take away a share of the difference between the ink's length and breadth, whichever way they lie."""
    x, y, xx, yy, xy = moments(seen)
    mean, gap = (xx + yy) / 2, (((xx - yy) / 2) ** 2 + xy**2 + 1e-6).sqrt()
    length = (mean + gap).sqrt()
    breadth = length * ((mean - gap).clamp_min(0.1).sqrt() / length) ** share
    # This matrix projects on to the longer axis.
    along = torch.stack([xx - mean + gap, xy, xy, yy - mean + gap], dim=1) / (2 * gap[:, None])
    matrix = (length - breadth)[:, None] * along + breadth[:, None] * torch.eye(2).flatten().to(seen)
    return resample(seen, matrix.view(-1, 2, 2) / SPREAD, torch.stack([x, y], dim=1)[:, :, None, None])


def retina(images: Tensor) -> Tensor:
    """Grey images (n, h, w) in 0..1, of any size and either polarity, as upright ink (n, SIDE, SIDE)."""
    return even_pen(fixate(ink_of(images)))
