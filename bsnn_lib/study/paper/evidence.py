"""The runs that the claims need besides the tables'."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sklearn.base import clone

from bsnn_lib.datasets.distortions import changed
from bsnn_lib.models.neocognitron.model import Neocognitron
from bsnn_lib.study.paper.measures import feature_measures
from bsnn_lib.study.paper.printed import BEST_CLOSENESS, INTEGRATED, LITERAL, PAPER, POSITION64, RESELECTED, SEMANTIC
from bsnn_lib.study.paper.tables import paper_models, table_models, table_runs, table_tasks
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.tasks import Task, fit_job

RANDOM, NO_RECALL, CLASSIC = "Random episodic features", "BSNN without recall", "Neocognitron (classic)"
CUMULATIVE = {row: f"{row}, cumulative" for row in (SEMANTIC, POSITION64)}
CHANGES: dict[str, dict[str, float]] = {
    "unchanged": {},
    "shifted": {"shift": 4},
    "shrunk": {"scale": 0.8},
    "enlarged": {"scale": 1.2},
}


def varied(study: Study, tasks: Sequence[Task], rows: Mapping[str, str], **changes: Any) -> pd.DataFrame:
    """Some `rows` of the BSNN tasks with other settings, under new names."""
    runs = study.runs([task._replace(model=clone(task.model).set_params(**changes)) for task in tasks])
    return runs.assign(model=runs.model.map(rows)).dropna(subset="model")


def side_evidence(study: Study, tasks: Sequence[Task]) -> pd.DataFrame:
    """For BSNN tasks with one test set: block 2's control and, on digits, recall's and the measures of the features."""
    frames = [varied(study, tasks, {SEMANTIC: RANDOM}, grouping="random")]
    digits = [(task, name) for task in tasks for name in task.tests if name.endswith("mnist")]
    recalling = [task for task, _ in digits if len(task.train.y) <= 10 * task.model.recall_up_to]
    frames += [varied(study, recalling, {INTEGRATED: NO_RECALL}, recall_up_to=0)] if recalling else []
    jobs = [
        (fit_job(study.seeded(t.model, t.seed), *t.train, t.unlabelled), t.tests[name].X[:200]) for t, name in digits
    ]
    for (task, name), measured in zip(digits, study.map(feature_measures, jobs), strict=True):
        where = {"dataset": name.replace("mnist", "features"), "per_class": len(task.train.y) // 10, "seed": task.seed}
        frames.append(pd.DataFrame({"model": list(measured), "error": list(measured.values())} | where))
    return pd.concat(frames)


def tolerance_runs(study: Study) -> pd.DataFrame:
    """The tutorial's network on moved and resized digits."""
    digits = study.digits.test.take(slice(study.choose(quick=200, full=2000)))
    tests = {name: changed(digits, **change) for name, change in CHANGES.items()}
    return study.grid({CLASSIC: Neocognitron("classic")}, study.digits.pool, tests, [100], study.seeds)


def evidence(study: Study) -> pd.DataFrame:
    """Every run that a claim or a control needs, under the run's own settings.

    What is no row of a table runs at the smallest size alone.
    """
    smallest, unclaimed = slice(1), ("BSNNPlus", CLASSIC, LITERAL)
    frames = [study.runs(table_tasks(study, "borrowed", paper_models(study), smallest)), tolerance_runs(study)]
    for dataset in PAPER:
        models = {name: model for name, model in table_models(study, dataset).items() if name not in unclaimed}
        runs = table_runs(study, dataset, models)
        # Block 6 is judged at its best.
        frames.append(runs[runs.model != RESELECTED].replace({"model": {BEST_CLOSENESS: RESELECTED}}))
    clean = [task for name in ("mnist", "faces") for task in table_tasks(study, name, {"": study.bsnn()}, smallest)]
    frames += [side_evidence(study, clean), varied(study, clean, CUMULATIVE, cumulative=True)]
    return pd.concat(frames, ignore_index=True)
