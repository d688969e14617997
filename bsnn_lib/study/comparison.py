"""`compare`: any classifiers on the same draws of any images, with intervals and paired verdicts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bsnn_lib.datasets.arrays import Labelled, checked_labels
from bsnn_lib.study.layout import latex, wide, with_interval
from bsnn_lib.study.running.parameters import checked
from bsnn_lib.study.running.tasks import grid_of, run_tasks
from bsnn_lib.study.statistics import FAILS, HOLDS, summarise, verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HELD_OUT = 0.3  # of each class, where no test set is given


@dataclass
class Comparison:
    runs: pd.DataFrame  # model, per_class, seed, and error in percent

    @property
    def table(self) -> pd.DataFrame:
        """For each model and size: the mean error over the seeds, and its 95% interval."""
        return summarise(self.runs)

    def against(self, name: str) -> pd.DataFrame:
        """Each other model's error less this one's, paired by seed. The intervals hold together with 95% confidence."""
        error = self.runs.pivot(index=["per_class", "seed"], columns="model", values="error")
        if name not in error:
            raise ValueError(f"no model is named {name!r}: choose from {list(error)}")
        others = self.runs.loc[self.runs.model != name, ["model", "per_class"]].drop_duplicates().to_numpy()
        rows = [
            {"model": other, "per_class": size} | verdict((error[other] - error[name])[size].dropna(), len(others))
            for other, size in others
        ]
        table = pd.DataFrame(rows, columns=["model", "per_class", "difference", "ci_low", "ci_high", "verdict"])
        return table.replace({"verdict": {HOLDS: f"better than {name}", FAILS: f"worse than {name}"}})

    def plot(self, size: tuple[float, float] = (5.5, 3)) -> "Figure":
        """Error against examples per class, `size` inches wide and high."""
        from bsnn_lib.study.figures.curves import learning_curves  # Only a plot needs Matplotlib and its theme.

        return learning_curves(self.table, size)

    def to_latex(self, caption: str = "Error in percent, by examples per class.", label: str = "tab:comparison") -> str:
        """A table of means and intervals. It needs the booktabs package."""
        return latex(wide(self.table, with_interval(self.table), "model", "per_class"), caption, label)


def compare(
    models: Mapping[str, Any],
    X: ArrayLike,
    y: ArrayLike,
    sizes: Iterable[int] = (1, 5),
    seeds: Iterable[int] = range(10),
    *,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    cache: str | Path | None = "results/cache",
) -> Comparison:
    """Fit each model to `sizes` images a class, drawn anew for each seed, which also becomes its `random_state`.

    Without `test`, the same 30% of each class are held out for every run. A model without image support gets
    flattened rows. With `cache=None` nothing is written.
    """
    sizes, seeds = (checked(name, np.array(list(n)).tolist(), []) for name, n in [("sizes", sizes), ("seeds", seeds)])
    if not (models and sizes and seeds):
        raise ValueError("compare needs at least one model, one size and one seed")
    for name, model in models.items():
        if isinstance(model, type) or not all(hasattr(model, method) for method in ("get_params", "fit", "predict")):
            raise ValueError(f"model {name!r} must be a scikit-learn classifier or pipeline, not {model!r}")
    pool, held_out = hold_out(_labelled(X, y)) if test is None else (_labelled(X, y), _labelled(*test))
    if unknown := set(held_out.y.tolist()) - set(pool.y.tolist()):
        raise ValueError(f"the test set has labels that y lacks: {sorted(unknown)[:5]}")
    tasks = grid_of(models, pool, {"test": held_out}, sorted(sizes), seeds)
    runs = run_tasks(tasks, Path(cache).expanduser().absolute() if cache else None)
    return Comparison(runs[["model", "per_class", "seed", "error"]])


def hold_out(images: Labelled) -> tuple[Labelled, Labelled]:
    """A training pool, and a fixed share of each class to test on."""
    rng, held = np.random.default_rng(0), np.zeros(len(images.y), bool)
    for label in np.unique(images.y):
        members = rng.permutation(np.flatnonzero(images.y == label))
        if len(members) < 2:
            raise ValueError(f"class {label} has one image, so none can be held out: add another, or pass a test set")
        held[members[: max(1, round(HELD_OUT * len(members)))]] = True
    return images.take(~held), images.take(held)


def _labelled(X: ArrayLike, y: ArrayLike) -> Labelled:
    images, labels = np.asarray(X), checked_labels(y)
    if len(images) != len(labels):
        raise ValueError(f"got {len(images)} images but {len(labels)} labels")
    return Labelled(images, labels)
