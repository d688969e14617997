"""How well models tolerate digits that are shifted, scaled, turned or distorted, which none has seen in training."""

from collections.abc import Mapping, Sequence
from time import process_time
from typing import ClassVar

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.distortions import changed
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.neocognitron.model import Classic, Neocognitron
from bsnn_lib.study.comparison import run_grid
from bsnn_lib.study.figures.plots import curves, legend
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.statistics import summarise

AMOUNTS: dict[str, Sequence[float]] = {
    "shift": (0, 1, 2, 3, 4),
    "scale": (0.6, 0.8, 1, 1.2, 1.4),
    "rotation": (0, 15, 30, 45),
    "distortion": (0, 0.5, 1, 1.5, 2),
}
UNITS = {"shift": "pixels", "scale": "factor", "rotation": "degrees", "distortion": "pixels, RMS"}


class Unmerged(Classic):
    levels = tuple(level._replace(c_planes=level.s_planes) for level in Classic.levels)


class UnmergedNeocognitron(Neocognitron):
    """The classic network with one C plane for every S plane."""

    networks: ClassVar = {("classic", "unsupervised"): Unmerged}


def shift_runs(study: Study, models: Mapping[str, ImageClassifier], digits: Labelled, per_class: int) -> pd.DataFrame:
    """Runs as from `run_grid`, on the digits as they are and shifted."""
    tests = {"as written": digits, "shifted 2 pixels": changed(digits, shift=2)}
    return run_grid(study, models, study.digits.pool, tests, [per_class], study.seeds)


def sweep(
    study: Study, models: Mapping[str, ImageClassifier], digits: Labelled, per_class: int, seeds: Sequence[int]
) -> pd.DataFrame:
    """Each model's error at each of AMOUNTS, summarised over the seeds."""
    tests = {f"{kind} {amount}": changed(digits, **{kind: amount}) for kind in AMOUNTS for amount in AMOUNTS[kind]}
    runs = run_grid(study, models, study.digits.pool, tests, [per_class], seeds)
    runs[["change", "amount"]] = runs.dataset.str.split(expand=True)
    return summarise(runs.astype({"amount": float}), ["model", "change", "amount", "per_class", "n_test"])


def plot_sweep(summaries: Mapping[str, pd.DataFrame]) -> Figure:
    """A row of panels for each named result of `sweep`."""
    figure = plt.figure(figsize=(12, 2.9 * len(summaries)))
    axes = figure.subplots(len(summaries), len(AMOUNTS), sharey=True, squeeze=False)
    for (name, summary), row in zip(summaries.items(), axes, strict=True):
        for kind, panel in zip(AMOUNTS, row, strict=True):
            curves(panel, summary[summary.change == kind], "amount", f"{kind} ({UNITS[kind]})", "")
            panel.set(xticks=AMOUNTS[kind], ylim=(0, 100))
        first = summary.iloc[0]
        row[0].set_ylabel(
            f"{name}: {first.per_class} per class\n{first.n_test} digits, seeds: {first.seeds}\nerror (%)"
        )
    figure.suptitle("Error on changed test digits")
    legend(figure)
    return figure


def cpu_seconds(model: ImageClassifier, train: Labelled, images: np.ndarray) -> float:
    start = process_time()
    model.fit(*train).predict(images)
    return process_time() - start
