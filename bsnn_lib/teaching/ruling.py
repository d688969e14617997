"""Erasing the lines of ruled or squared paper, which have edges as sharp as the ink's."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageStat
from scipy import ndimage

from bsnn_lib.teaching.finding import CUT_OUT, reduced

SEARCH_SIDE = 640
# In pixels of the copy that is searched: a line is at most this wide, and strays at most this far from straight.
WIDEST, REACH = 5, 5
SLOPES = np.linspace(-0.3, 0.3, 121)
FAINT = 0.6  # of the ink's darkness


class Line(NamedTuple):
    """A straight line from left to right."""

    middle: float  # its height at the middle of the picture, as a share of the picture's
    slope: float
    length: float  # as a share of the picture's width
    darkness: float  # the share of the paper's brightness that it takes away


def unruled(picture: Image.Image) -> Image.Image:
    """An RGB picture without the thin, dark, straight lines that run across it or down it."""
    if max(picture.size) <= CUT_OUT:
        return picture
    grey = reduced(picture, SEARCH_SIDE).convert("L")
    tones = ImageStat.Stat(grey)
    ink = 1 - tones.extrema[0][0] / max(1, tones.median[0])
    across, down = (_rulings(_lines(view), ink) for view in (grey, grey.transpose(Image.Transpose.TRANSPOSE)))
    if not (across or down):
        return picture
    colours = np.array(picture)
    for view, lines in (colours, across), (colours.swapaxes(0, 1), down):
        for line in lines:
            _erase(view, line, round(REACH * picture.width / grey.width))
    return Image.fromarray(colours)


def _lines(grey: Image.Image) -> list[Line]:
    """The thin, dark lines that run most of their way through the picture, by a Hough transform."""
    # Cells 4 pixels wide quieten the grain, and overlapping ones 3 pixels high take in a line that bends a little.
    tone = np.asarray(grey.reduce((4, 1)), np.float32) + 1
    darkness = 1 - tone / ndimage.grey_closing(tone, (WIDEST + 2, 1))
    darkness = ndimage.maximum_filter1d(darkness, 3, axis=0)[1::2]
    height, width = darkness.shape
    if min(height, width) < 20:
        return []
    y, x = np.nonzero(darkness > max(0.03, 3 * np.median(darkness)))
    if len(x) < 0.9 * width:
        return []

    # A cell votes for every line through it. A line that cuts a corner has its middle above or below the picture.
    rise = np.rint(2 * SLOPES[:, None] * (np.arange(width) - width / 2)).astype(int)
    middles = np.arange(-width // 3, height + width // 3)
    votes = np.stack([np.bincount(y - row[x] - middles[0], minlength=len(middles)) for row in rise])
    entering = np.stack([np.bincount(-row - middles[0], minlength=len(middles)) for row in rise])
    possible = (entering - np.pad(entering, ((0, 0), (height, 0)))[:, :-height]).cumsum(1)
    votes[votes < np.maximum(possible / 2, 4)] = 0
    lines = []
    while votes.any():
        tilt, at = np.unravel_index(votes.argmax(), votes.shape)
        on_line = y - rise[tilt, x] == middles[at]
        middle = (2 * middles[at] + 1.5) / grey.height
        lines.append(Line(middle, SLOPES[tilt], votes[tilt, at] / width, np.median(darkness[y, x][on_line])))
        votes[:, max(0, at - 3) : at + 4] = 0
    return lines


def _rulings(lines: list[Line], ink: float) -> list[Line]:
    """Those of the lines that are no strokes of a symbol."""
    long = [line for line in lines if line.length > 0.5]
    # Lines along the edge would be the outermost strokes of a tightly cropped symbol.
    whole = [line for line in lines if line.length > 0.9 and 0.05 < line.middle < 0.95]
    # No symbol has that many long lines, nor runs from edge to edge with three, or with a faint one.
    faint = [line for line in whole if line.darkness < FAINT * ink]
    sure = long if len(long) >= 8 else whole if len(whole) >= 3 else faint
    if not sure:
        return []
    _, slope, _, darkness = np.median(sure, axis=0)
    return [line for line in lines if abs(line.slope - slope) < 0.08 and line.darkness < 1.6 * darkness]


def _erase(colours: np.ndarray, line: Line, reach: int) -> None:
    """Lighten a strip of (h, w, 3) colours by as much as its line darkens the paper. Darker ink stays."""
    x = np.arange(colours.shape[1])
    y = np.rint(line.middle * len(colours) + line.slope * (x - len(x) / 2)).astype(int)
    inside = (y > -reach) & (y < len(colours) + reach)
    x, y = x[inside], (y[inside] + np.arange(-reach, reach + 1)[:, None]).clip(0, len(colours) - 1)
    strip = colours[y, x].astype(np.float32)
    paper = np.quantile(strip, 0.6, axis=0)
    left = np.quantile(strip.min(0) / (paper + 1), 0.15, axis=0).clip(0.05)
    colours[y, x] = np.minimum(strip / left, np.maximum(strip, paper))
