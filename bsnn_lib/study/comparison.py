"""`compare`: any classifiers on the same draws of any images, with intervals and paired verdicts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bsnn_lib.datasets.arrays import Labelled, checked_labels
from bsnn_lib.study.layout import latex, wide, with_interval
from bsnn_lib.study.running.parameters import checked
from bsnn_lib.study.running.tasks import grid_of, run_tasks
from bsnn_lib.study.statistics import FAILS, FEWEST_SEEDS, HOLDS, INCONCLUSIVE, summarise, verdict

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

    def against(self, name: str, pooled: bool = False) -> pd.DataFrame:
        """Each other model's error less this one's, paired by seed. The intervals hold together with 95% confidence.

        With `pooled`, each seed's differences are averaged over the sizes, so that a model has one contrast and no
        confidence is spent on the others. `note` says where more seeds are needed.
        """
        error = self.runs.pivot(index=["per_class", "seed"], columns="model", values="error")
        if name not in error:
            raise ValueError(f"no model is named {name!r}: choose from {list(error)}")
        contrasts = {}
        for other in self.runs.model[self.runs.model != name].unique():
            gaps = (error[other] - error[name]).dropna()
            for size, by_seed in [("all", gaps.groupby("seed").mean())] if pooled else gaps.groupby("per_class"):
                contrasts[other, size] = by_seed.to_numpy()
        rows = [
            {"model": other, "per_class": size, "note": _note(gaps, len(contrasts))} | verdict(gaps, len(contrasts))
            for (other, size), gaps in contrasts.items()
        ]
        table = pd.DataFrame(rows, columns=["model", "per_class", "difference", "ci_low", "ci_high", "verdict", "note"])
        return table.replace({"verdict": {HOLDS: f"better than {name}", FAILS: f"worse than {name}"}})

    def plot(self, size: tuple[float, float] = (5.5, 3)) -> "Figure":
        """Error against examples per class, `size` inches wide and high."""
        from bsnn_lib.study.figures.curves import learning_curves  # Only a plot needs Matplotlib and its theme.

        return learning_curves(self.table, size)

    def to_latex(self, caption: str | None = None, label: str = "tab:comparison") -> str:
        """A table of means and intervals. It needs the booktabs package."""
        seeds = self.runs.seed.nunique()
        spread = (
            f"Mean over {seeds} seeds, each a new draw of the training images, ± half of Student's 95% interval; an "
            "interval that stops at zero is in square brackets."
        )
        usual = f"Error in percent, by examples per class. {spread if seeds > 1 else 'One seed, so no intervals.'}"
        table = wide(self.table, with_interval(self.table), "model", "per_class")
        return latex(table, usual if caption is None else caption, label)


def _note(gaps: np.ndarray, comparisons: int) -> str:
    """Why a contrast is inconclusive, where the number of seeds is to blame."""
    agree = len(gaps) > 1 and ((gaps > 0).all() or (gaps < 0).all())
    if verdict(gaps, comparisons)["verdict"] != INCONCLUSIVE or not (agree or len(gaps) < FEWEST_SEEDS):
        return ""
    return f"too few seeds, though all {len(gaps)} agree" if agree else "too few seeds to show anything"


def compare(
    models: Mapping[str, Any],
    X: ArrayLike,
    y: ArrayLike,
    sizes: Iterable[int] | int = (1, 5),
    seeds: Iterable[int] | int = 10,
    *,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    cache: str | Path | None = "results/cache",
) -> Comparison:
    """Fit each model to `sizes` images a class, drawn anew for each seed, which also becomes its `random_state`.

    `seeds=10` means seeds 0 to 9. Without `test`, the same 30% of each class are held out for every run. A model
    without image support gets each image as one flat row of the pixels as they were given, unscaled; of the records of
    `read_images`, it gets the ink, 0..255. With `cache=None` nothing is written.
    """
    sizes, seeds = _numbers("sizes", sizes), _numbers("seeds", range(seeds) if isinstance(seeds, Integral) else seeds)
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


def _numbers(name: str, given: Any) -> list[int]:
    return checked(name, np.array(list(given) if isinstance(given, Iterable) else [given]).tolist(), [])


def _labelled(X: ArrayLike, y: ArrayLike) -> Labelled:
    images, labels = np.asarray(X), checked_labels(y)
    if len(images) != len(labels):
        raise ValueError(f"got {len(images)} images but {len(labels)} labels")
    return Labelled(images, labels)
