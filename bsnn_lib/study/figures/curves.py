"""Plots of errors with their intervals: curves over a setting, and the paper's tables."""

from collections.abc import Sequence
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from bsnn_lib.study.figures.plots import BLUE, BROWN, GREEN, GREY, INDIGO, ORANGE, PAGE, SKY, STYLES, WINE, wrapped
from bsnn_lib.study.running.shipped import published

OTHER_STYLES = list(zip([GREEN, ORANGE, INDIGO, WINE, SKY, BROWN, GREY], "sP<X>*h", cycle(["-", "--"])))


def with_enough_seeds(summary: pd.DataFrame) -> pd.DataFrame:
    """The rows whose intervals are worth drawing. That of two seeds reaches 13 standard errors each way."""
    return summary[summary.seeds > 2] if "seeds" in summary else summary


def curves(axes: Axes, summary: pd.DataFrame, x: str, xlabel: str, ylabel: str = "error (%)") -> None:
    """One line for each model in a table from `summarise`, with its 95% intervals unless the seeds are too few.

    Each model is moved sideways by a point or two, so that the intervals do not hide one another.
    """
    others, models = cycle(OTHER_STYLES), summary.sort_values(x, kind="stable").groupby("model", sort=False)
    for place, (model, points) in enumerate(models):
        colour, marker, line = STYLES.get(str(model)) or next(others)
        # The space keeps a name that starts with an underscore in the legend.
        (curve,) = axes.plot(
            points[x], points["mean"], color=colour, marker=marker, ls=line, ms=4, lw=1, label=f" {model}"
        )
        sure = with_enough_seeds(points)
        bars = axes.vlines(sure[x], sure.ci_low, sure.ci_high, color=colour, linewidth=1)
        aside = ScaledTranslation((place - (len(models) - 1) / 2) / 40, 0, axes.figure.dpi_scale_trans)
        plt.setp([curve, bars], transform=axes.transData + aside)
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, 1.15 * summary["mean"].max() + 0.1))


def log_sizes(axes: Axes, sizes: Sequence[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()


def legend(figure: Figure, place: str = "outside right center", columns: int = 1) -> None:
    """One legend for all the panels."""
    lines = {name: line for axes in figure.axes for line, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    box = figure.legend(lines.values(), [wrapped(name, 1.8) for name in lines], loc=place, ncols=columns, frameon=False)  # type: ignore[call-overload]
    plt.setp(box.get_texts(), parse_math=False)


def learning_curves(summary: pd.DataFrame, size: tuple[float, float] = (5.5, 3)) -> Figure:
    """Error against examples per class. A narrow figure has its legend below."""
    figure, axes = plt.subplots(figsize=size)
    curves(axes, summary, "per_class", "examples per class")
    log_sizes(axes, sorted(set(summary.per_class)))
    legend(figure) if size[0] > 4.5 else legend(figure, "outside lower center", 2)
    return figure


def plot_table(table: pd.DataFrame, size: tuple[float, float] = (PAGE, 3.8)) -> Figure:
    """One of Tables 1–3, with a line for each row and a panel for each size: our errors beside the paper's."""
    models, sizes = list(table.model.unique()), sorted(set(table.per_class))
    figure, axes = plt.subplots(1, len(sizes), figsize=size, sharex=True, sharey=True, squeeze=False)
    ticks = [0, 1, 5, 10, 20, 40, 70, 100] if size[0] / len(sizes) > 1.8 else [0, 10, 50]
    for panel, (per_class, rows) in zip(axes[0], table.groupby("per_class"), strict=True):
        place, sure = rows.model.map(models.index), with_enough_seeds(rows)
        panel.hlines(place[sure.index], sure.ci_low, sure.ci_high, color=BLUE)
        panel.plot(
            rows["mean"], place, "o", ms=3, color=BLUE, label="ours" + ", with its 95% interval" * (len(sure) > 0)
        )
        if table.paper.notna().any():
            panel.plot(rows.paper, place, "D", ms=4.5, color="black", fillstyle="none", mew=0.7, label="the paper")
        panel.set_xscale("function", functions=(lambda x: np.sign(x) * abs(x) ** 0.5, lambda x: x * abs(x)))
        panel.set(title=f"{per_class} per class", xlim=(-0.15, 100), xticks=ticks)
    axes[0, 0].set(yticks=range(len(models)), yticklabels=models, ylim=(len(models) - 0.5, -0.5))
    axes[0, len(sizes) // 2].set_xlabel("error (%), square-root scale")
    legend(figure, "outside lower center", 2)
    return figure


def redraw(name: str, size: tuple[float, float] = (PAGE, 3.8)) -> Figure:
    """The plot of a published table, `size` inches wide and high: "table1" to "table3", or "learning_curves"."""
    return (plot_table if name.startswith("table") else learning_curves)(published(name), size)
