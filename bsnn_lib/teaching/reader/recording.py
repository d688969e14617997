"""From what the reader saw in a picture to its record: the ink, the greys about it, and its place, size and colour."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bsnn_lib.imaging.canvas import as_bytes
from bsnn_lib.imaging.moments import moments
from bsnn_lib.imaging.records import SIDE, SPREAD, SYMBOL
from bsnn_lib.imaging.warps import thicken
from bsnn_lib.models.plus.ground import to_unit_peak
from bsnn_lib.models.plus.retina import sampled, stroke_width

THINNEST = 0.36  # The least stroke width, as a share of the ink's standard deviation.
ASPECT = 0.6  # The share of the difference between width and height that the greys lose, to keep more detail.


def records_of(ink: Tensor, greys: Tensor, cell: Tensor) -> np.ndarray:
    """The records of symbols that stand alone, from their (n, s, s) ink and greys, which are 0 on the ground.

    A pixel of both has the proportions of `cell`, (n, 2). `size_on_page` is the spread in the units of that.
    """
    found, records = moments(ink), np.zeros(len(ink), SYMBOL)
    spread = (torch.stack([found.xx, found.yy], 1).sqrt() * cell).amax(1, keepdim=True)
    records["blank"], records["size_on_page"] = ink.amax((1, 2)) == 0, spread[:, 0]
    records["ink"] = as_bytes(_fixated(ink, found.centre, spread / cell))
    records["whole"] = records["picture"] = _greys_at(ink, greys, cell, zoom=1.05)
    return records


def framed_records(ink: Tensor, close: Tensor, whole: Tensor, boxes: Tensor, sizes: Tensor) -> np.ndarray:
    """`ink` and the greys `close` fill `boxes` of pictures of these `sizes`, and those of `whole` the pictures."""
    # A minus sign with no margin fills its picture, whose greys then show nothing.
    solid = whole.abs().amax((1, 2), keepdim=True) < 1 / 255
    close, whole = ink.where(solid, close), ink.where(solid, whole)
    sign = torch.where((close * ink).sum((1, 2), keepdim=True) > 0, 1.0, -1.0)
    cell, whole = (boxes[:, 2:] - boxes[:, :2]) / ink.shape[-1], sign * whole
    records = records_of(ink, sign * close, cell)
    blank = records["blank"]
    records["size"], records["size_on_page"] = records["size_on_page"] / sizes.amax(1).numpy() * ~blank, 0
    records["place"] = ((boxes[:, :2] + boxes[:, 2:]) / 2 + moments(ink).centre * cell) / sizes - 0.5
    # The whole is centred and scaled by all its marks, so that neither picture gives away a size or a place.
    records["whole"] = _greys_at((whole.abs() - 0.3 * _strong(whole)).relu(), whole, sizes, zoom=1.1)
    records["picture"][blank] = records["whole"][blank]
    return records


def _fixated(ink: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    roomy = 1.5 * SPREAD  # At this spread, on twice the retina's side, strokes are thickened and nothing is cut off.
    ink = to_unit_peak(sampled(ink, 2 * SIDE, centre, spread / roomy))
    growth = ((THINNEST * roomy - stroke_width(ink)) / 4).clamp(0, 1)
    found = moments(ink := thicken(thicken(ink, growth), growth))
    return to_unit_peak(sampled(ink, SIDE, found.centre, (found.spread / SPREAD)[:, None].expand(-1, 2)))


def _strong(greys: Tensor) -> Tensor:
    """What the strongest fiftieth of each picture reaches."""
    return greys.abs().flatten(1).topk(greys[0].numel() // 50, sorted=False).values.amin(1)[:, None, None]


def _greys_at(marks: Tensor, greys: Tensor, cell: Tensor, zoom: float) -> Tensor:
    """The greys about the marks, in signed bytes. A pixel of both has the proportions of `cell`, (n, 2)."""
    found = moments(marks + 1e-9)
    extent = torch.stack([found.xx, found.yy], 1).sqrt() * cell
    longer = extent.amax(1, keepdim=True)
    greys = sampled(greys, SIDE, found.centre, longer * (extent / longer) ** ASPECT / (zoom * SPREAD * cell))
    return (127 * greys / (_strong(greys) + 1 / 255)).round().clamp(-127, 127).to(torch.int8)


def colours_of(inks: np.ndarray, ground: np.ndarray, pictures: Sequence[np.ndarray]) -> np.ndarray:
    """(n, 3): the surest ink's red, green and blue, less the ground's. Each picture is (s, s) or (s, s, 3)."""
    weights, ground = np.square(inks.clip(0)).reshape(len(inks), -1), ground.reshape(len(inks), -1).astype(np.float32)
    weights = weights / (weights.sum(1, keepdims=True) + 1e-9) - ground / ground.sum(1, keepdims=True)
    colours = np.empty((len(inks), 3), np.float32)
    for colour, own, picture in zip(colours, weights, pictures, strict=True):
        colour[:] = own @ picture.reshape(len(own), -1)
    return colours
