"""Fitting any scikit-learn classifier to draws of images and testing it, in steps that are cached one by one."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.imaging.records import pixels_of
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.bsnn.episodic import CDBN
from bsnn_lib.models.peers.features import ImageFeatures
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


def fit(model: Any, X: np.ndarray, y: np.ndarray, cdbn: CDBN | None = None, pile: np.ndarray | None = None) -> Any:
    extras = {name: value for name, value in [("cdbn", cdbn), ("unlabelled", pile)] if value is not None}
    return clone(model).fit(X, y, **extras)


def fit_job(model: Any, X: Any, y: np.ndarray, unlabelled: np.ndarray | None = None) -> Job:
    """A BSNN's block 1 is a job of its own, so that models that differ only in later blocks share it."""
    if hasattr(model, "episodic_recipe"):
        return Job(fit, model, X, y, Job(CDBN.fit, *model.episodic_recipe(X if unlabelled is None else unlabelled)))
    return Job(fit, model, X, y, None, unlabelled)


def fit_and_test(model: Any, by_stage: bool, *test_sets: np.ndarray) -> list[dict[str, np.ndarray]]:
    """The answers on each test set. By stage, a BSNN's from each pathway, after fusion, and after re-selection."""
    if not by_stage:
        return [{"": model.predict(X)} for X in test_sets]
    return [{stage: model.classes_[p.argmax(1)] for stage, p in model.stage_proba(X).items()} for X in test_sets]


def _takes_images(model: Any) -> bool:
    """As scikit-learn's tags declare, for the first estimator in the model that says what input it takes."""
    parts = [part for part in [model, *model.get_params().values()] if isinstance(part, BaseEstimator)]
    for inner in (get_tags(part) for part in parts if not isinstance(part, Pipeline | BaseSearchCV)):
        if inner.input_tags.three_d_array or not inner.no_validation:
            return inner.input_tags.three_d_array
    return False


def _input_for(model: Any, X: np.ndarray) -> np.ndarray:
    """Our models get what they were given, records too. Any other gets the ink, as images or as rows."""
    if isinstance(model.estimator if isinstance(model, BaseSearchCV) else model, ImageClassifier):
        return X
    ink = pixels_of(X)
    return ink if _takes_images(model) else ink.reshape(len(ink), -1)


def _job(task: Task, by_stage: bool) -> Job:
    model = seeded(task.model, task.seed)
    train, *tests = list[Any](_input_for(model, images.X) for images in (task.train, *task.tests.values()))
    if isinstance(model, Pipeline) and isinstance(model[0], ImageFeatures):
        train, *tests = (Job(ImageFeatures.transform, model[0], X) for X in (train, *tests))
        model = model[1:]
    return Job(fit_and_test, fit_job(model, train, task.train.y, task.unlabelled), by_stage, *tests)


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
