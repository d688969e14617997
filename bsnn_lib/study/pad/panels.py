"""What a pad takes and gives: strokes, and panels of pictures and bars."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from bsnn_lib.study.figures.plots import BLUE, GREY, PAGE, wrapped

Strokes = Sequence[Sequence[Sequence[float]]]  # Each is a list of (x, y), from 0 to 1, with y downwards.
PEN = 0.05  # its width, as a share of the pad's
COLUMNS = 5


@dataclass
class Panel:
    title: str
    note: str = ""
    picture: np.ndarray | None = None  # (height, width) bytes, dark on white
    bars: Sequence[tuple[str, float]] = ()  # each a name and a probability
    label: str | None = None  # of a class that the reader may have the model forget


def inked(strokes: Strokes, side: int, pen: float = PEN) -> np.ndarray:
    """The strokes on (side, side) pixels, from 0 for paper to 1 for ink."""
    fine = 4 * side  # Pillow's lines have hard edges, which shrinking softens.
    image, radius = Image.new("L", (fine, fine)), pen * fine / 2
    draw = ImageDraw.Draw(image)
    for stroke in strokes:
        points = [(fine * x, fine * y) for x, y in stroke]
        draw.line(points, 255, round(2 * radius))
        for point in points:
            draw.circle(point, radius, 255)
    return np.asarray(image.reduce(4), np.float32) / 255


def tiled(maps: np.ndarray, columns: int, kept: np.ndarray | None = None) -> np.ndarray:
    """(k, side, side) activities as one picture, on one scale. Those that are not `kept` are greyed out."""
    tones = 255 - 255 * maps.clip(0) / max(maps.max(), 1e-12)
    if kept is not None:
        tones[~kept] = 225
    columns = min(columns, len(maps))
    zoom = math.ceil(240 / (columns * maps.shape[-1]))  # so that the lines between the tiles are fine
    tones = np.pad(tones.repeat(zoom, 1).repeat(zoom, 2), ((0, 0), (1, 1), (1, 1)), constant_values=190)
    tones = np.pad(tones, ((0, -len(maps) % columns), (0, 0), (0, 0)), constant_values=255)
    return np.vstack([np.hstack(list(tones[at : at + columns])) for at in range(0, len(tones), columns)]).astype("u1")


def leading(classes: np.ndarray, proba: np.ndarray, most: int = 3) -> list[tuple[str, float]]:
    """Bars for the likeliest classes."""
    return [(str(classes[k]), float(proba[k])) for k in np.argsort(-proba, kind="stable")[:most]]


def panels_figure(panels: Sequence[Panel]) -> Figure:
    """The panels as a figure, for a page on which no one can draw."""
    rows = math.ceil(len(panels) / COLUMNS)
    height = 2.0 * rows  # inches
    figure = Figure((PAGE, height))
    figure.set_layout_engine("none")
    grid = figure.add_gridspec(
        rows, COLUMNS, left=0, right=1, top=1 - 0.2 / height, bottom=0.55 / height, wspace=0.1, hspace=0.55
    )
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(grid[place], xticks=[], yticks=[], frame_on=False, anchor="N")
        axes.set_title(wrapped(panel.title, 1.3), size=7, weight="bold", parse_math=False)
        axes.set_xlabel(wrapped(panel.note, 1.6), size=6, parse_math=False)
        if panel.picture is not None:
            axes.imshow(panel.picture, "gray", vmin=0, vmax=255)
            continue
        for row, (name, probability) in enumerate(panel.bars):
            axes.barh([row, row], [1, probability], color=[(*GREY, 0.12), (*BLUE, 0.4)], linewidth=0)
            axes.text(0.03, row, name, va="center", size=6, parse_math=False, clip_on=True)
            axes.text(0.97, row, f"{probability:.0%}", va="center", ha="right", size=6)
        axes.set(xlim=(0, 1), ylim=(max(len(panel.bars), 6) - 0.5, -0.5))
    return figure
