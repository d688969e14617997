"""From what the reader saw in a picture to its record: the ink, the greys about it, and its place, size and colour."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bsnn_lib.imaging.canvas import as_bytes
from bsnn_lib.imaging.moments import moments
from bsnn_lib.imaging.records import SIDE, SPREAD, SYMBOL
from bsnn_lib.imaging.warps import thicken
from bsnn_lib.models.plus.ground import to_unit_peak
from bsnn_lib.models.plus.retina import sampled, stroke_width

THINNEST = 0.36  # The least stroke width, as a share of the ink's standard deviation.
ASPECT = 0.6  # The share of the difference between width and height that the greys lose, to keep more detail.


def records_of(ink: Tensor, close: Tensor, whole: Tensor, boxes: Tensor, sizes: Tensor) -> np.ndarray:
    """`ink` and the greys `close` fill `boxes` of pictures of these `sizes`, and the greys `whole` fill the pictures.

    All three are (n, s, s), and 0 on the ground.
    """
    found, blank = moments(ink), ink.amax((1, 2)) == 0
    cell = (boxes[:, 2:] - boxes[:, :2]) / ink.shape[-1]
    spread = (torch.stack([found.xx, found.yy], 1).sqrt() * cell).amax(1, keepdim=True)
    records = np.zeros(len(ink), SYMBOL)
    records["blank"], records["size"] = blank, spread[:, 0] / sizes.amax(1) * ~blank
    records["place"] = ((boxes[:, :2] + boxes[:, 2:]) / 2 + found.centre * cell) / sizes - 0.5
    records["ink"] = as_bytes(_fixated(ink, found.centre, spread / cell))

    sign = torch.where((close * ink).sum((1, 2), keepdim=True) > 0, 1.0, -1.0)
    close, whole = sign * close, sign * whole
    # The whole is centred and scaled by all its marks, so that neither picture gives away a size or a place.
    whole = _greys_at((whole.abs() - 0.3 * _strong(whole)).relu(), whole, sizes, zoom=1.1)
    records["whole"], records["picture"] = whole, whole.where(blank[:, None, None], _greys_at(ink, close, cell, 1.05))
    return records


def _fixated(ink: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    roomy = 1.5 * SPREAD  # At this spread, on twice the retina's side, strokes are thickened and nothing is cut off.
    ink = to_unit_peak(sampled(ink, 2 * SIDE, centre, spread / roomy))
    growth = ((THINNEST * roomy - stroke_width(ink)) / 4).clamp(0, 1)
    found = moments(ink := thicken(thicken(ink, growth), growth))
    return to_unit_peak(sampled(ink, SIDE, found.centre, (found.spread / SPREAD)[:, None].expand(-1, 2)))


def _strong(greys: Tensor) -> Tensor:
    """What the strongest fiftieth of each picture reaches."""
    return greys.abs().flatten(1).topk(greys[0].numel() // 50).values[:, -1, None, None]


def _greys_at(marks: Tensor, greys: Tensor, cell: Tensor, zoom: float) -> Tensor:
    """The greys about the marks, in signed bytes. A pixel of both has the proportions of `cell`, (n, 2)."""
    found = moments(marks + 1e-9)
    extent = torch.stack([found.xx, found.yy], 1).sqrt() * cell
    longer = extent.amax(1, keepdim=True)
    greys = sampled(greys, SIDE, found.centre, longer * (extent / longer) ** ASPECT / (zoom * SPREAD * cell))
    return (127 * greys / (_strong(greys) + 1 / 255)).round().clamp(-127, 127).to(torch.int8)


def colour_of(picture: Image.Image, ink: np.ndarray) -> np.ndarray:
    """The surest ink's red, green and blue, less the ground's. The ink fills the picture."""
    tones = np.atleast_3d(np.asarray(picture.resize(ink.shape, Image.Resampling.BOX), np.float32)) / 255
    weights, ground = ink.ravel() ** 2, (ink < 0.05).ravel().astype(np.float32)
    means = np.stack([weights / (weights.sum() + 1e-9), ground / (ground.sum() + 1e-9)]) @ tones.reshape(ink.size, -1)
    return (means[0] - means[1]) * ink.any()
