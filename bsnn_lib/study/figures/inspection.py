"""Pictures of what goes on inside a model: its maps, its relationship matrices, and what excites its features."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from numpy.lib.stride_tricks import sliding_window_view

from bsnn_lib.study.figures.plots import BLUE, GREY, SKY, picture

# The eight direction RNeurons of a 3×3 square, going round it.
ROWS, COLUMNS = np.array([0, 0, 0, 1, 2, 2, 2, 1]), np.array([0, 1, 2, 2, 2, 1, 0, 0])
SHADES = LinearSegmentedColormap.from_list("distance", ["aliceblue", SKY, BLUE])


def feature_names(count: int) -> list[str]:
    return [f"S{j + 1}" for j in range(count)]


def scale(image: AxesImage, label: str, axes: Any = None) -> None:
    """A colour bar beside the image, or beside several `axes` that share its scale."""
    image.axes.figure.colorbar(image, ax=axes or image.axes, label=label, shrink=0.85, aspect=15, pad=0.03)


def _rule(axes: Axes, rows: int, columns: int, side: int, kept: np.ndarray | None) -> None:
    """Lines between the tiles, and hatching over those that are not `kept`."""
    axes.grid(False)
    axes.hlines(np.arange(1, rows) * side - 0.5, -0.5, columns * side - 0.5, color=GREY, linewidth=0.4)
    axes.vlines(np.arange(1, columns) * side - 0.5, -0.5, rows * side - 0.5, color=GREY, linewidth=0.4)
    for tile in () if kept is None else np.flatnonzero(~kept):
        corner = tile % columns * side - 0.5, tile // columns * side - 0.5
        axes.add_patch(Rectangle(corner, side, side, fc="white", ec="silver", hatch="////", linewidth=0, zorder=1.5))


def mosaic(
    axes: Axes, maps: Any, title: str = "", columns: int = 8, limit: float | None = None, kept: np.ndarray | None = None
) -> AxesImage:
    """(k, side, side) maps in reading order, on one scale. Those that are not `kept` are hatched out."""
    columns, side = min(columns, len(maps)), maps.shape[-1]
    tiles = np.pad(np.asarray(maps), ((0, -len(maps) % columns), (0, 0), (0, 0))).reshape(-1, columns, side, side)
    image = picture(axes, tiles.swapaxes(1, 2).reshape(-1, columns * side), title, limit)
    _rule(axes, len(tiles), columns, side, kept)
    return image


def relationship_matrix(
    axes: Axes, matrix: np.ndarray, title: str, among: Any = None, kept: np.ndarray | None = None
) -> AxesImage:
    """(k, k, 3, 3) RNeuron responses, on scales that suit all the matrices `among`. Returns the distances' image.

    Each pair's square is shaded by its distance. Its shape reaches out in each direction as far as that RNeuron
    responds, and its arrow is the population vector: the sum of those directions, weighted by the responses.
    """
    among, k = np.asarray(matrix if among is None else among), len(matrix)
    spokes = np.stack([COLUMNS - 1, ROWS - 1], axis=1) / np.hypot(COLUMNS - 1, ROWS - 1)[:, None]
    distances, directions = among[..., 1, 1], among[..., ROWS, COLUMNS]
    nearest, longest = distances.min() if np.ptp(distances) else 0, directions.max()
    image = axes.imshow(matrix[..., 1, 1], SHADES, vmin=nearest, vmax=distances.max(), interpolation="none")
    centres = np.stack(np.meshgrid(range(k), range(k)), axis=2).reshape(-1, 2)
    responses = matrix[..., ROWS, COLUMNS].reshape(-1, 8)
    corners = centres[:, None] + responses[..., None] * spokes / (2 * longest)
    axes.add_collection(PolyCollection(list(corners), fc="white", ec=GREY, linewidth=0.3), autolim=False)
    arrows = responses @ spokes / max(np.linalg.norm(directions @ spokes, axis=-1).max(), 1e-3)
    # An arrow's length grows as the root of the vector's, so that a weak one still shows its direction.
    arrows *= 0.9 / np.sqrt(np.linalg.norm(arrows, axis=1, keepdims=True).clip(min=1e-6))
    shape: dict[str, Any] = {"width": min(k / 40, 0.08), "headwidth": 3.5, "headlength": 3.5, "headaxislength": 3}
    axes.quiver(*centres.T, *arrows.T, angles="xy", scale_units="xy", scale=1, units="xy", pivot="middle", **shape)
    _rule(axes, k, k, 1, kept)
    ticks, names = range(0, k, math.ceil(k / 8)), feature_names(k)[:: math.ceil(k / 8)]
    axes.set(xticks=ticks, xticklabels=names, yticks=ticks, yticklabels=names, title=title, ylabel="seen from")
    axes.set_xlabel(f"where this feature lies\n(a shape touches its square at a response of {longest:.2f})")
    return image


def strongest_inputs(visible: np.ndarray, maps: Any, stride: int, top: int = 100) -> np.ndarray:
    """For each feature, the mean of the input patches that excite it most, taking one patch from an image at most.

    (n, 1, v, v) inputs gave the (n, k, side, side) maps, whose neighbouring units look `stride` pixels apart.
    """
    n, k, side, _ = maps.shape
    responses, width = np.asarray(maps).reshape(n, k, -1), visible.shape[-1] - stride * (side - 1)
    images = np.argsort(-responses.max(2), axis=0)[:top]
    rows, columns = np.divmod(np.take_along_axis(responses.argmax(2), images, axis=0), side)
    patches = sliding_window_view(visible[:, 0], (width, width), axis=(1, 2))
    return patches[images, stride * rows, stride * columns].mean(0)
