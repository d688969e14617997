"""From pictures to their symbols: the reader looks at the whole, then closer, and the ink is framed for the models."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from bsnn_lib.imaging.moments import moments
from bsnn_lib.teaching.reader import network
from bsnn_lib.teaching.reader.recording import colours_of, framed_records

GROUP = 32  # The network always gets this many pictures, so that its rounding does not depend on their company.
CLOSER_LOOKS = 3
MANY = "the image holds many symbols: crop it to one, or read it as a page with `bsnn read`"
MARGIN = 0.3  # of a close-up, as a share of the symbol's size
WITHIN_A_PICTURE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
WORD = 2.2  # Many marks in a row that is this many times as long as high are one symbol: a word.


@torch.no_grad()
def symbols_in(pictures: Sequence[Image.Image]) -> list[np.void | str]:
    """For each of up to GROUP pictures: its record, which may be of a blank, or why it has none."""
    sizes = np.array([picture.size for picture in pictures])
    boxes = np.hstack([0 * sizes, sizes])  # left, top, right, bottom
    close_ups, unsettled = list(pictures), list(range(len(pictures)))
    inks, greys, colours, contents = _look(close_ups)
    wholes = greys.copy()
    for _ in range(CLOSER_LOOKS):
        # From afar, one symbol may look like many. But a closer look at a blank would only make a symbol of a speck.
        hopeful = (contents[:, network.BLANK] < 0.5) & (contents[:, network.MANY] < 0.95)
        hopeful &= sizes.max(1) > network.SIDE  # Smaller pictures have no more detail to show.
        better = {i: box for i in unsettled if hopeful[i] and (box := _better_box(inks[i], boxes[i], sizes[i]))}
        if not (unsettled := list(better)):
            break
        for i, box in better.items():
            boxes[i], close_ups[i] = box, pictures[i].crop((box[0], box[1], box[2], box[3]))
        closer = _look([close_ups[i] for i in unsettled])
        inks[unsettled], greys[unsettled], colours[unsettled], contents[unsettled] = closer
    inks[(contents[:, network.BLANK] > 0.4) | (inks.max((1, 2)) < 0.45)] = 0
    # Where the reader is unsure it hedges with grey, which would close the holes of a blurred 6 or 8.
    inks = (inks + 1.5 * (inks - ndimage.gaussian_filter(inks, (0, 2, 2), truncate=2))).clip(0, 1)
    padded = (np.resize(array, (GROUP, *array.shape[1:])) for array in (inks, greys, wholes, boxes, sizes))
    records = framed_records(*(torch.from_numpy(array).float() for array in padded))[: len(pictures)]
    records["colour"] = colours * ~records["blank"][:, None]
    many = (contents[:, network.MANY] > 0.6) & ~records["blank"]
    return [
        MANY if many[i] and not (_in_a_row(close_ups[i]) or _dotted(close_ups[i])) else record
        for i, record in enumerate(records)
    ]


def _marks(picture: Image.Image) -> np.ndarray:
    grey = np.asarray(picture.convert("L"), np.float32)
    depth = abs(grey - np.median(grey))
    return depth > 0.4 * np.quantile(depth, 0.995)


def _in_a_row(picture: Image.Image) -> bool:
    """Whether the picture's marks make one short line."""
    marks = _marks(picture)
    found, inked = moments(torch.from_numpy(marks[None]).float()), marks.sum(1)
    lines = ndimage.label(inked > 0.08 * inked.max())[1]
    areas = np.bincount(ndimage.label(marks)[0].ravel())[1:]  # One long mark is the edge of a sheet.
    return bool(WORD**2 < found.xx / found.yy < 15**2 and lines == 1 and areas.max() < areas.sum() / 2)


def _dotted(picture: Image.Image) -> bool:
    """Whether nearly all the picture's marks are round and solid, as in a dot matrix, and none is a whole sheet."""
    marks = ndimage.label(_marks(picture))[0]
    areas, widths = np.bincount(marks.ravel())[1:], [max(marks[at].shape) for at in ndimage.find_objects(marks)]
    return bool(areas[areas > 0.5 * np.square(widths)].sum() > 0.8 * areas.sum() > 3 * areas.max(initial=0))


def _look(pictures: list[Image.Image]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each picture's ink, its greys less their ground, the ink's colour, and the chances of BLANK, ONE and MANY."""
    planes, facts, greys, colours = zip(*map(network.network_input, pictures), strict=True)
    padded = (torch.from_numpy(np.stack(part + part[:1] * (GROUP - len(part)))) for part in (planes, facts))
    ink, contents = (logits[: len(pictures)] for logits in network.pretrained()(*padded))
    inks = _sure_marks(np.stack(list(map(_completed, ink.sigmoid().numpy(), planes))))
    ground, tones = inks <= inks.min((1, 2), keepdims=True).clip(0.05), np.stack(greys)
    ranked = np.sort(np.where(ground, tones, np.inf).reshape(len(inks), -1))
    tones -= ranked[range(len(inks)), ground.sum((1, 2)) // 2, None, None]
    return inks, tones, colours_of(inks, ground, colours), contents.softmax(1).numpy()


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
