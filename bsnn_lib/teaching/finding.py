"""Finding the symbol on a page. Ink has sharp edges, whereas light and shade change slowly."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

SEARCH_SIDES = (640, 320, 160, 80)  # Fine pens show at the first; faint or blurred symbols outdo the grain later.
CUT_OUT = 200  # A picture of up to this size is taken to show neither desk nor shadow.
STRONG = 0.2  # A mark's edges have at least this share of the strongest edge's strength.

Box = tuple[int, int, int, int]


def reduced(picture: Image.Image, side: int) -> Image.Image:
    """The picture, shrunk by a whole factor until neither side exceeds `side`."""
    return picture.reduce(math.ceil(max(picture.size) / side))


def channels(picture: Image.Image) -> np.ndarray:
    """(3, h, w) floats in 0..1."""
    return np.ascontiguousarray(np.asarray(picture).transpose(2, 0, 1), dtype=np.float32) / 255


def detail(colours: np.ndarray) -> np.ndarray:
    """Each channel, band-passed: without slow changes, and with less of the noise from pixel to pixel."""
    fine = ndimage.uniform_filter(colours, (0, 3, 3))
    return fine - ndimage.uniform_filter(fine, (0, 5, 5))


def symbol_box(picture: Image.Image) -> Box:
    """The part of an RGB picture that holds the symbol, with a margin. A blank picture raises a ValueError."""
    copy, clearness = picture, 0.0
    for side in SEARCH_SIDES:
        copy = reduced(copy, side)
        colours = channels(copy)
        edges = np.linalg.norm(detail(colours), axis=0)
        if side < SEARCH_SIDES[0]:  # At the frame, the filter turns a slope of light into an edge.
            edges[:2] = edges[-2:] = edges[:, :2] = edges[:, -2:] = 0
        grain = float(np.median(edges))
        # In a picture full of ink the median is no measure of the grain, hence the upper bound.
        floor = np.clip(7 * grain, 0.001, 0.045)
        if grain > 1e-5 and max(picture.size) > CUT_OUT:
            inner = _on_paper(edges, colours.mean(0), floor)
            # A sharp line across the picture may be the symbol itself. A soft one is a shadow.
            edges = inner if inner.max() > 2 * floor or side < SEARCH_SIDES[0] else edges
        if edges.max() / floor > clearness:
            clearness, best = edges.max() / floor, (edges, floor)
        elif clearness > 3:  # A symbol was in sight, and is fading.
            break
        if STRONG * clearness > 1:
            break
    if clearness < 1.5:
        raise ValueError("the image is blank")
    edges, floor = best
    start, stop = _extent(edges, floor)
    margin, scale = 0.2 * (stop - start).max(), np.divide(picture.size, edges.shape[::-1])
    left, top = ((start - margin) * scale).clip(0).astype(int)
    right, bottom = ((stop + margin) * scale).clip(0, picture.size).round().astype(int)
    return left, top, right, bottom


def _marks(edges: np.ndarray, floor: float) -> np.ndarray:
    """Number the connected patches of strong edges from 1."""
    # The filter answers on both sides of an edge, and widening joins the two.
    return ndimage.label(ndimage.maximum_filter(edges > max(floor, STRONG * edges.max()), 5))[0]


def _extent(edges: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The corners (x, y) of the heaviest mark together with those that belong to it."""
    marks = _marks(edges, floor)
    weights = np.bincount(marks.ravel(), edges.ravel())[1:]
    corners = np.array([[x.start, y.start, x.stop, y.stop] for y, x in ndimage.find_objects(marks)])
    starts, stops, main = corners[:, :2], corners[:, 2:], weights.argmax()
    # A dot or an accent lies close to the main mark. Farther off, only a mark of some weight is no speck of dirt.
    gaps = np.maximum(starts - stops[main], starts[main] - stops).max(1)
    kept = (gaps < 0.75 * (stops - starts)[main].max()) | (weights > 0.25 * weights[main])
    return starts[kept].min(0), stops[kept].max(0)


def _on_paper(edges: np.ndarray, brightness: np.ndarray, floor: float) -> np.ndarray:
    """A photo's edges, less those of the desk and of shadows."""
    on_sheet = edges * _sheet(brightness)
    # With nothing on it, a light quadrilateral is the symbol.
    if on_sheet.max() > max(floor, 0.1 * edges.max()):
        return on_sheet
    marks = _marks(edges, floor)
    for _ in range(4):  # Each removal lowers the threshold, and may show a fainter one.
        sides = [np.setdiff1d(side, 0) for side in _sides(marks)]
        touches = np.bincount(np.concatenate(sides), minlength=marks.max() + 1)[marks]
        # A mark that leaves by one side only may be the symbol, unless another stands clear of the frame.
        leaving = touches > (0 if (edges * (touches == 0)).max() > 0.5 * edges.max() else 1)
        # Marks that reach all four sides are a symbol, tightly cropped.
        if not leaving.any() or all(map(len, sides)):
            break
        edges = edges * ~ndimage.maximum_filter(leaving, 7)
        marks = _marks(edges, floor)
    return edges


def _sides(image: np.ndarray) -> list[np.ndarray]:
    return [image[0], image[-1], image[:, 0], image[:, -1]]


def _sheet(brightness: np.ndarray) -> np.ndarray | bool:
    """The inside of a whole sheet on a darker desk: a large, light quadrilateral. False if there is none."""
    smooth = ndimage.uniform_filter(brightness, 3)
    desk = np.median(np.concatenate(_sides(smooth)))
    for step in (0.05, 0.1, 0.2, 0.35):  # Shaded paper is barely lighter than a desk, and a desk may be unevenly lit.
        areas = ndimage.label(smooth > desk + step)[0]
        sizes = np.bincount(areas.ravel())
        sizes[0] = sizes[np.concatenate(_sides(areas))] = 0
        if sizes.max() < 0.1 * areas.size:
            continue
        sheet = ndimage.binary_fill_holes(areas == sizes.argmax())
        y, x = sheet.nonzero()
        a, b, c, d = (x[i] + 1j * y[i] for i in map(np.argmax, (x + y, x - y, -x - y, y - x)))
        quadrilateral = abs(((a - c).conjugate() * (b - d)).imag) / 2  # its area, from its diagonals
        # A box drawn in chalk is a quadrilateral too, but a hollow one.
        if abs(quadrilateral / len(x) - 1) < 0.08 and sizes.max() > 0.8 * len(x):
            return ndimage.minimum_filter(sheet, 13)
    return False
