"""One theme, one colour for each model, and the two kinds of plot that recur: rows of images, and curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

sns.set_theme("notebook", "whitegrid", "colorblind", font_scale=0.85, rc={"figure.constrained_layout.use": True})
BLUE, ORANGE, GREEN, RED, PURPLE, BROWN, PINK, GREY, YELLOW, SKY = sns.color_palette("colorblind")
# Ten colours are all that stay apart for every reader, so relatives share one and differ in their marker.
STYLES = {
    "BSNN": (BLUE, "o"),
    "BSNN Integrated": (BLUE, "o"),
    "BSNN after Re-selection": (BLUE, "x"),
    "BSNNPlus": (RED, "D"),
    "One Layer CDBN": (BROWN, "v"),
    "Two Layer CDBN": (BROWN, "^"),
    "Semantic Features": (ORANGE, "s"),
    "BSNN (16 PNeurons)": (SKY, "v"),
    "BSNN (64 PNeurons)": (SKY, "^"),
    "BSNN (RNeurons)": (PINK, "P"),
    "HMAX 1999": (PURPLE, "v"),
    "HMAX 2007": (PURPLE, "^"),
    "Neocognitron (classic)": (GREEN, "v"),
    "Neocognitron (modern)": (GREEN, "^"),
    "Pixel nearest neighbour": (GREY, "x"),
    "Pixel SVM": (GREY, "v"),
    "HOG SVM": (GREY, "^"),
    "Scattering SVM": (YELLOW, "v"),
    "Scattering, our pipeline": (YELLOW, "^"),
    "CNN": ("black", "s"),
}


def picture(axes: Axes, image: Any, title: str = "", limit: float | None = None) -> None:
    """One image. Activity is dark on white; signed values are red above zero and blue below."""
    pixels = np.asarray(image, dtype=float)
    limit = limit or np.abs(pixels).max() or 1
    signed = pixels.min() < 0
    axes.imshow(pixels, cmap="RdBu_r" if signed else "gray_r", vmin=-limit if signed else 0, vmax=limit)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, size=8, parse_math=False)


def gallery(
    rows: Mapping[str, Any], title: str, columns: Sequence[object] = (), size: float = 0.9, limit: float | None = None
) -> Figure:
    """Labelled rows of images, each on its own scale unless given a `limit`. `columns` head the first row."""
    width = max(map(len, rows.values()))
    figure, axes = plt.subplots(len(rows), width, figsize=(size * width + 1.5, size * len(rows) + 0.6), squeeze=False)
    for (label, images), line in zip(rows.items(), axes, strict=True):
        for cell, image in zip(line, images, strict=False):
            picture(cell, image, limit=limit)
        for cell in line[len(images) :]:
            cell.set_axis_off()
        line[0].set_ylabel(label, rotation=0, ha="right", va="center", size=9, parse_math=False)
    for cell, heading in zip(axes[0], columns, strict=False):
        cell.set_title(str(heading), size=8, parse_math=False)
    figure.suptitle(title, parse_math=False)
    return figure


def curves(axes: Axes, summary: pd.DataFrame, x: str, xlabel: str, ylabel: str = "error (%)") -> None:
    """One line for each model in a table from `summarise`, with its 95% band."""
    for model, points in summary.sort_values(x, kind="stable").groupby("model", sort=False):
        colour, marker = STYLES[model]
        axes.plot(points[x], points["mean"], color=colour, marker=marker, markersize=5, linewidth=1.2, label=model)
        axes.fill_between(points[x], points.ci_low, points.ci_high, color=colour, alpha=0.12, linewidth=0)
    # With two seeds the bands are very wide, so the means set the range.
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, 1.15 * summary["mean"].max() + 0.1))


def log_sizes(axes: Axes, sizes: Sequence[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()


def legend(figure: Figure) -> None:
    """One legend for all the panels, to their right."""
    entries = {
        label: line for axes in figure.axes for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside right center", frameon=False)
