"""Fitting any scikit-learn classifier to draws of images and testing it, in steps that are cached one by one."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.bsnn.episodic import CDBN
from bsnn_lib.study.running import jobs
from bsnn_lib.study.running.cache import Job, run_cached

COLUMNS = ["dataset", "model", "per_class", "seed", "error", "n_test"]


class Task(NamedTuple):
    """One fit, and the test sets for it by name."""

    name: str
    model: Any
    seed: int
    train: Labelled
    tests: Mapping[str, Labelled]
    unlabelled: np.ndarray | None = None  # a pile for BSNNPlus, or what a BSNN's block 1 learns from


def grid_of(
    models: Mapping[str, Any], pool: Labelled, tests: Mapping[str, Labelled], sizes: Sequence[int], seeds: Sequence[int]
) -> list[Task]:
    """Every model on the same draws from `pool`."""
    draws = {(size, seed): pool.draw(size, seed) for size, seed in product(sizes, seeds)}
    return [Task(name, models[name], seed, draws[size, seed], tests) for name, (size, seed) in product(models, draws)]


def seeded(model: Any, seed: int) -> Any:
    """An unfitted copy with this seed for every `random_state` in it."""
    return clone(model).set_params(**{name: seed for name in model.get_params() if name.endswith("random_state")})


def fit_job(model: Any, X: Any, y: np.ndarray, unlabelled: np.ndarray | None = None) -> Job:
    """A BSNN's block 1 is a job of its own, so that a change to a later block does not train it again."""
    if hasattr(model, "episodic_recipe"):
        block1 = Job(CDBN.fit, *model.episodic_recipe(X if unlabelled is None else unlabelled))
        return Job(jobs.fit, model, X, y, block1)
    return Job(jobs.fit, model, X, y, None, unlabelled)


def _makes_features(step: Any, images: np.ndarray) -> bool:
    """Whether a pipeline's step is a function from images to features: one of ours, or one that returns rows."""
    if not isinstance(step, FunctionTransformer):
        return False
    try:
        return getattr(step.func, "__module__", "").startswith("bsnn_lib.") or np.ndim(step.transform(images[:2])) == 2
    except (ValueError, TypeError, IndexError):  # It is a function of rows.
        return False


def _takes_images(model: Any) -> bool:
    if isinstance(model, Pipeline):
        return _takes_images(next((step for step in model if not isinstance(step, FunctionTransformer | str)), None))
    if hasattr(model, "refit"):  # a search over parameters
        return _takes_images(model.estimator)
    return hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.three_d_array


def _job(task: Task, by_stage: bool) -> Job:
    model, inputs = seeded(task.model, task.seed), [task.train.X, *(test.X for test in task.tests.values())]
    if isinstance(model, Pipeline) and _makes_features(model[0], task.train.X):
        # Such a step learns nothing, so all the draws can share its result for a test set.
        model, inputs = model[1:], [Job(FunctionTransformer.transform, model[0], X) for X in inputs]  # type: ignore[misc]
    elif not _takes_images(model):
        inputs = [X.reshape(len(X), -1) for X in inputs]
    fitted = fit_job(model, inputs[0], task.train.y, task.unlabelled)
    return Job(
        jobs.fit_and_test, *(Job(jobs.answers_by_stage if by_stage else jobs.answers, fitted, X) for X in inputs[1:])
    )


def run_tasks(
    tasks: Sequence[Task], cache: Path | None, stages: Mapping[str, str] | None = None, tolerated: tuple = ()
) -> pd.DataFrame:
    """One row a run: the COLUMNS, with the error in percent, and the arrays `answers` and `truth`.

    Given the rows' names for a BSNN's `stages`, a task whose name is empty gives a row for each. One that raises a
    `tolerated` error gives none.
    """
    results, runs = run_cached(cache, [_job(task, bool(stages) and not task.name) for task in tasks], tolerated), []
    for (name, _, seed, train, tests, _), result in zip(tasks, results, strict=True):
        size = len(train.y) // len(np.unique(train.y))
        for (dataset, (_, truth)), by_stage in zip(tests.items(), result or [], strict=False):
            for stage, said in by_stage.items():
                row = (stages or {}).get(stage, name)
                runs.append((dataset, row, size, seed, 100 * np.mean(said != truth), len(truth), said, truth))
    return pd.DataFrame(runs, columns=[*COLUMNS, "answers", "truth"])
