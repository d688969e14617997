"""From pictures to their symbols: the reader looks at the whole, then closer, and the ink is framed for the models."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor

from bsnn_lib.imaging.canvas import as_bytes
from bsnn_lib.imaging.moments import moments
from bsnn_lib.imaging.records import SIDE, SPREAD, SYMBOL
from bsnn_lib.imaging.warps import thicken
from bsnn_lib.models.plus.retina import sampled, stroke_width
from bsnn_lib.teaching.reader import network

GROUP = 32  # The network always gets this many pictures, so that its rounding does not depend on their company.
LOOKS = 4
MARGIN = 0.3  # of a close-up, as a share of the symbol's size
WITHIN_A_PICTURE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
THINNEST = 0.36  # The least stroke width, as a share of the ink's standard deviation.


@torch.no_grad()
def symbols_in(pictures: Sequence[Image.Image]) -> list[np.void | str]:
    """For each of up to GROUP pictures: the record of its symbol, or why there is none."""
    sizes = np.array([picture.size for picture in pictures])
    boxes = np.hstack([0 * sizes, sizes])  # left, top, right, bottom
    inks, contents = np.zeros((GROUP, network.SIDE, network.SIDE), np.float32), np.zeros((len(pictures), 3))
    unsettled = list(range(len(pictures)))
    for remaining in reversed(range(LOOKS)):
        inks[unsettled], contents[unsettled] = _look([pictures[i].crop(boxes[i].tolist()) for i in unsettled])
        # From afar, one symbol may look like many. But a closer look at a blank would only make a symbol of a speck.
        hopeful = (contents[:, network.BLANK] < 0.5) & (contents[:, network.MANY] < 0.95) & (remaining > 0)
        hopeful &= sizes.max(1) > network.SIDE  # Smaller pictures have no more detail to show.
        better = {i: box for i in unsettled if hopeful[i] and (box := _better_box(inks[i], boxes[i], sizes[i]))}
        if not better:
            break
        unsettled = list(better)
        boxes[unsettled] = list(better.values())
    padded = [torch.from_numpy(np.resize(array, (GROUP, array.shape[1]))).float() for array in (boxes, sizes)]
    # Where the reader is unsure it hedges with grey, which would close the holes of a blurred 6 or 8.
    sharp = (inks + 1.5 * (inks - ndimage.gaussian_filter(inks, (0, 2, 2), truncate=2))).clip(0, 1)
    symbols = _records(torch.from_numpy(sharp), *padded)
    return [_refusal(picture, boxes[i], inks[i], contents[i]) or symbols[i] for i, picture in enumerate(pictures)]


def _refusal(picture: Image.Image, box: np.ndarray, ink: np.ndarray, contents: np.ndarray) -> str | None:
    if contents[network.BLANK] > 0.4 or ink.max() < 0.45:
        return "the image is blank"
    # At the reader's few pixels, a dot matrix looks like many symbols.
    if contents[network.MANY] > 0.6 and not _dotted(picture.crop(box.tolist())):
        return "the image holds many symbols: crop it to one"
    return None


def _dotted(picture: Image.Image) -> bool:
    """Whether nearly all the picture's marks are round and solid, as letters are not, and none is a whole sheet."""
    grey = np.asarray(picture.convert("L"), np.float32)
    depth = abs(grey - np.median(grey))
    marks = ndimage.label(depth > 0.4 * np.quantile(depth, 0.995))[0]
    areas, widths = np.bincount(marks.ravel())[1:], [max(marks[at].shape) for at in ndimage.find_objects(marks)]
    return bool(areas[areas > 0.5 * np.square(widths)].sum() > 0.8 * areas.sum() > 3 * areas.max(initial=0))


def _look(pictures: list[Image.Image]) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's ink, and the probabilities of BLANK, ONE and MANY."""
    inputs = [network.network_input(picture) for picture in pictures]
    inputs += inputs[:1] * (GROUP - len(inputs))
    ink, contents = network.pretrained()(*(torch.from_numpy(np.stack(part)) for part in zip(*inputs, strict=True)))
    ink, contents = ink[: len(pictures)].sigmoid(), contents[: len(pictures)].softmax(1)
    whole = (_completed(seen, planes) for seen, (planes, _) in zip(ink.numpy(), inputs, strict=False))
    return _sure_marks(np.stack(list(whole))), contents.numpy()


def _completed(ink: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Take a stroke that the reader half sees, such as the bar of ±, if it has the very tone of the surest ink."""
    if not planes[1].any():  # In a picture of few pixels, blur gives holes the tone of ink.
        return ink
    tones, surest, ground = np.sinh(planes[0]), ink > 0.9 * ink.max(), ink < 0.02
    if not (surest.any() and ground.any()):
        return ink
    paper = tones[ground].mean()
    depth = (tones - paper) / (tones[surest].mean() - paper or 1)
    return np.maximum(ink, ink.max() * (4 * depth - 2.6).clip(0, 1) * (10 * ink - 0.5).clip(0, 1))


def _sure_marks(inks: np.ndarray) -> np.ndarray:
    """(n, SIDE, SIDE) inks, less their haze and the marks that are faint throughout."""
    peaks = inks.max((1, 2), keepdims=True)
    marks, count = ndimage.label(inks > 0.15 * peaks, WITHIN_A_PICTURE)
    sure = np.bincount(marks[inks > 0.6 * peaks], minlength=count + 1) > 0
    return (inks - 0.1 * peaks) * sure[marks]


def _better_box(ink: np.ndarray, box: np.ndarray, size: np.ndarray) -> list[int] | None:
    """A box with a margin around the ink, if it shows much more detail than `box`, or more of a symbol that it cut."""
    if not ink.any():
        return None
    cell = (box[2:] - box[:2]) / network.SIDE
    columns, rows = np.flatnonzero(ink.any(0)), np.flatnonzero(ink.any(1))
    start, stop = box[:2] + cell * (columns[0], rows[0]), box[:2] + cell * (columns[-1] + 1, rows[-1] + 1)
    margin = max(MARGIN * (stop - start).max(), 8)
    new = np.concatenate([(start - margin).clip(0), (stop + margin).clip(0, size)]).round().astype(int)
    closer = cell.max() > 1 and (new[2:] - new[:2]).max() < 0.65 * network.SIDE * cell.max()
    wider = max((box - new)[:2].max(), (new - box)[2:].max()) > 0.75 * margin
    return new.tolist() if closer or wider else None


def _records(ink: Tensor, boxes: Tensor, sizes: Tensor) -> np.ndarray:
    """From the ink that fills `boxes` of pictures of these `sizes`."""
    cell, found = (boxes[:, 2:] - boxes[:, :2]) / network.SIDE, moments(ink)
    spread = (torch.stack([found.xx, found.yy], 1).sqrt() * cell).amax(1, keepdim=True)
    records = np.zeros(len(ink), SYMBOL)
    records["place"] = ((boxes[:, :2] + boxes[:, 2:]) / 2 + found.centre * cell) / sizes - 0.5
    records["size"] = spread[:, 0] / sizes.amax(1)

    roomy = 1.5 * SPREAD  # At this spread, on twice the retina's side, strokes are thickened and nothing is cut off.
    ink = sampled(ink, 2 * SIDE, found.centre, spread / roomy / cell)
    growth = ((THINNEST * roomy - stroke_width(ink)) / 4).clamp(0, 1)
    ink = thicken(thicken(ink, growth), growth)
    found = moments(ink)
    records["ink"] = as_bytes(sampled(ink, SIDE, found.centre, (found.spread / SPREAD)[:, None].expand(-1, 2)))
    return records
