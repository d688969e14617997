"""The retina: it fixates a symbol, so that place, size and pen no longer matter, and offers views of it."""

import torch
from torch import Tensor

from bsnn_lib.imaging.warps import offsets, resample, thicken
from bsnn_lib.models.plus.ground import ink_of, to_unit_peak

SIDE = 32
SPREAD = 6.5  # The ink's standard deviation along its longer axis, in pixels of the retina.
THINNEST, THICKEST, FILLED = 2.1, 4.2, 6.0  # stroke widths, in the same pixels


def moments(ink: Tensor, near: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The ink's mean x and y, from the image's centre, then its variances in x and y and their covariance: (n,).

    `near` marks the rows (n, h) and the columns (n, w) that count.
    """
    powers = torch.arange(3, device=ink.device)[:, None]
    rows, columns = (offsets(side, ink) ** powers for side in ink.shape[1:])
    if near:
        rows, columns = rows * near[0][:, None], columns * near[1][:, None]
    raw = rows @ (ink @ columns.mT)
    raw = raw / raw[:, :1, :1].clamp_min(1e-12)
    x, y = raw[:, 0, 1], raw[:, 1, 0]
    # A pixel is a square, so even a single one has some spread.
    return x, y, (raw[:, 0, 2] - x * x).relu() + 1 / 12, (raw[:, 2, 0] - y * y).relu() + 1 / 12, raw[:, 1, 1] - x * y


def locate(ink: Tensor) -> Tensor:
    """(n, 3), in pixels: the symbol's x and y from the image's centre, and its spread along its longer axis."""
    down, across = offsets(ink.shape[1], ink), offsets(ink.shape[2], ink)
    x, y, xx, yy, _ = moments(ink)
    for _pass in range(2):  # Stray marks far from the symbol would otherwise set the scale.
        reach = 3.5 * xx.maximum(yy).sqrt()[:, None]
        x, y, xx, yy, _ = moments(ink, ((down - y[:, None]).abs() < reach, (across - x[:, None]).abs() < reach))
    return torch.stack([x, y, xx.maximum(yy).sqrt()], dim=1)


def sampled(ink: Tensor, side: int, centre: Tensor, step: Tensor) -> Tensor:
    """(n, side, side) samples of (n, h, w) ink about `centre`, `step` pixels apart, at a peak of 1. Both are (n, 2)."""

    def fields(axis: int) -> Tensor:
        middle, gap = centre[:, axis, None, None], step[:, axis, None, None]
        # Triangular receptive fields widen with the step, so that no thin stroke falls between two of them.
        width = gap.clamp_min(1)
        distance = middle + gap * offsets(side, ink)[:, None] - offsets(ink.shape[2 - axis], ink)
        weights = (width - distance.abs()).relu_()
        # Equal sums keep a flat area flat. Only a field that reaches past the image's edge sums to less than this.
        return weights / weights.sum(2, keepdim=True).maximum(0.85 * width**2)

    return to_unit_peak(fields(1) @ ink @ fields(0).mT)


def fixate(ink: Tensor, location: Tensor | None = None) -> Tensor:
    """Centre and scale (n, h, w) ink to (n, SIDE, SIDE), keeping its proportions. `location` is `locate(ink)`."""
    location = locate(ink) if location is None else location
    return sampled(ink, SIDE, location[:, :2], location[:, 2:].expand(-1, 2) / SPREAD)


def stroke_width(seen: Tensor) -> Tensor:
    """Twice the area over the outline's length, (n,)."""
    down, across = seen[:, 1:, 1:] - seen[:, :-1, 1:], seen[:, 1:, 1:] - seen[:, 1:, :-1]
    # On a CPU, `hypot` is slower than this, and so is the root of zero.
    outline = down.square_().addcmul_(across, across).add_(1e-20).sqrt_().sum((1, 2))
    return 2 * seen.sum((1, 2)) / outline


def even_pen(seen: Tensor, thinnest: float = THINNEST) -> Tensor:
    """Move only unusual stroke widths, by up to a pixel a side. Giving all strokes one width loses detail."""
    width = stroke_width(seen.detach())
    return to_unit_peak(thicken(seen, ((width.clamp(thinnest, THICKEST) - width) / 2).clamp(-1, 1)))


def are_filled(seen: Tensor) -> bool:
    """Whether most of the images show filled objects, and not strokes. Their silhouettes tell, whatever the shading."""
    return bool(stroke_width((4 * seen).clamp_max(1)).median() > FILLED)


def view(seen: Tensor, deskew: float, aspect: float) -> Tensor:
    """Take away a share of the slant, and a share of the difference between width and height: each from 0 to 1."""
    x, y, xx, yy, xy = moments(seen)
    slant = deskew * (xy / yy).clamp(-1, 1)
    width, height = (xx - 2 * slant * xy + slant**2 * yy).clamp_min(0.1).sqrt(), yy.sqrt()
    longer = width.maximum(height)
    across, down = (longer * (extent / longer) ** aspect / SPREAD for extent in (width, height))
    matrix = torch.stack([across, slant * down, torch.zeros_like(down), down], dim=1).view(-1, 2, 2)
    return resample(seen, matrix, torch.stack([x, y], dim=1)[:, :, None, None])


def retina(images: Tensor) -> Tensor:
    """Grey images (n, h, w) in 0..1, of any size and either polarity, as upright ink (n, SIDE, SIDE)."""
    return even_pen(fixate(ink_of(images)))
