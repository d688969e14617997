"""Runs: a grid of models, training sizes and seeds, and the files that record it."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock

from bsnn_lib.atomic import replacing, write
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.study.answers import answers
from bsnn_lib.study.protocol import Study

COLUMNS = ["dataset", "model", "per_class", "seed", "error", "n_test"]


class Task(NamedTuple):
    """One fit, and the test sets for it by name."""

    name: str
    model: ImageClassifier
    seed: int
    train: Labelled
    tests: Mapping[str, Labelled]


def run_tasks(study: Study, tasks: Sequence[Task]) -> pd.DataFrame:
    """One row a run: the COLUMNS, with the error in percent, and the arrays `answers` and `truth`.

    A model with several rows keeps their names, with its own name, unless that is empty, after " | ".
    """
    jobs = [
        (study.seeded(model, seed), train, {dataset: test.X for dataset, test in tests.items()})
        for _, model, seed, train, tests in tasks
    ]
    runs = []
    for (name, _, seed, train, tests), result in zip(tasks, study.map(answers, jobs), strict=True):
        size = len(train.y) // len(np.unique(train.y))
        for dataset, (_, truth) in tests.items():
            for row, said in result[dataset].items():
                model = " | ".join(filter(None, [row, name]))
                runs.append((dataset, model, size, seed, 100 * np.mean(said != truth), len(truth), said, truth))
    return pd.DataFrame(runs, columns=[*COLUMNS, "answers", "truth"])


def run_grid(
    study: Study,
    models: Mapping[str, ImageClassifier],
    pool: Labelled,
    tests: Mapping[str, Labelled],
    sizes: Sequence[int],
    seeds: Sequence[int],
) -> pd.DataFrame:
    """Fit every model to the same draws from `pool`, and test it on each of `tests`, as `run_tasks` does."""
    grid = product(models, sizes, seeds)
    return run_tasks(study, [Task(name, models[name], seed, pool.draw(size, seed), tests) for name, size, seed in grid])


def record(study: Study, runs: pd.DataFrame) -> None:
    """Add to runs.csv and predictions.npz, in place of any earlier runs of the same dataset, model and size."""
    path = study.folder / "predictions.npz"
    new = {f"{run.dataset}/{run.model}/{run.per_class}/{run.seed}": run.answers for run in runs.itertuples()}
    replaced = {key.rpartition("/")[0] for key in new}
    new |= {f"{run.dataset}/truth": run.truth for run in runs.itertuples()}
    with FileLock(study.out / "cache" / "runs.lock"):
        old = dict(np.load(path)) if path.exists() else {}
        arrays = {key: said for key, said in old.items() if key.rpartition("/")[0] not in replaced} | new
        rows = []
        for key, said in arrays.items():
            dataset, model, *numbers = key.split("/")
            if numbers:
                error = 100 * np.mean(said != arrays[f"{dataset}/truth"])
                rows.append((dataset, model, *map(int, numbers), round(error, 4), len(said)))
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)
        write(study.folder / "runs.csv", pd.DataFrame(sorted(rows), columns=COLUMNS).to_csv(index=False).encode())
