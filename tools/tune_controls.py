"""Choose the control rows' readings on validation data: `python -m tools.tune_controls [--data-dir DIR]`.

It takes about 15 minutes, and writes every reading that it tries to tune_controls.csv. The best of each search stands
in bsnn_lib/study/paper/tuned.py, and a test holds the two together.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from bsnn_lib.models.bsnn.crbm import DivergenceError
from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.study.paper.controls import CDBNClassifier
from bsnn_lib.study.paper.printed import CDBN_ROWS, LITERAL, PAPER, TUNED
from bsnn_lib.study.paper.tuned import AS_WRITTEN, SEEDS, Reading, validation_sets
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.tasks import Task

RECORD = Path(__file__).with_suffix(".csv")
_LAYER1 = {
    "activity": (0.02, 0.065, 0.12, 0.18),
    "input_gain": (4, 9, 18),
    "width1": (7, 9, 13),
    "local_mean_width": (0, 2, 3, 5),
    "start_norm": (0.6, 1.7),
    "learning_rate": (0.03, 0.1),
}
_LAYER2 = {"activity2": (0.008, 0.02, 0.065), "pooled_gain": (0.7, 1.2, 2), "width2": (4, 6)}
_READ_OUT = {"C": (10, 100, 1000), "variance_floor": (0.1, 1, 10), "recall_up_to": (0, 10)}
SEARCHED: dict[str, Mapping[str, Sequence]] = {
    "layer1": _LAYER1 | _READ_OUT,
    "layer2": _LAYER1 | _LAYER2 | _READ_OUT,
    "smoothed": {"tuning_width": (0.4, 0.6, 0.9, 1.3)} | _LAYER1 | _LAYER2 | _READ_OUT,
    # The text gives none of these, and no model can be trained without them.
    "literal": {"cd_steps": (50, 150, 400), "input_gain": (1, 3, 9), "pooled_gain": (1, 3), "start_norm": (0.1, 1.7)},
}


def descend(error: Callable[[Reading], float], start: Reading, space: Mapping[str, Sequence]) -> pd.DataFrame:
    """Try each value of each choice in turn, keeping whatever lowers the error. Return every step, with its error."""
    best, least = start, error(start)
    steps = [(json.dumps(start), least)]
    for name, values in space.items():
        for reading in [best | {name: value} for value in values]:
            steps.append((json.dumps(reading), found := error(reading)))
            if found < least:
                best, least = reading, found
    return pd.DataFrame(steps, columns=["reading", "error"])


def search(study: Study, row: str, datasets: Sequence[str]) -> pd.DataFrame:
    """Every reading that is tried for one row, with its mean error on these data at their table's smallest size."""
    pool = study.faces.pool if "faces" in datasets else study.digits.pool
    draws = {seed: pool.draw(PAPER[datasets[0]].sizes[0], seed) for seed in SEEDS}
    tests = {seed: {name: validation_sets(study, seed)[name] for name in datasets} for seed in SEEDS}

    def error(reading: Reading) -> float:
        model = BSNN(**reading) if row == LITERAL else CDBNClassifier(BSNN(**reading), CDBN_ROWS[row])
        runs = study.runs([Task(row, model, seed, draws[seed], tests[seed]) for seed in SEEDS], (DivergenceError,))
        return runs.error.mean() if len(runs) == len(SEEDS) * len(datasets) else np.inf

    start = AS_WRITTEN | {"input_gain": 3, "pooled_gain": 3} if row == LITERAL else {}
    steps = descend(error, start, SEARCHED[CDBN_ROWS.get(row, "literal")])
    return steps.assign(model=TUNED.get(row, row), dataset=datasets[0])[["model", "dataset", "error", "reading"]]


def main(data_dir: str = "", out: str = "results") -> None:
    study = Study("full", data_dir, out)
    # Tables 1 and 2 test the same fits, so they share a search.
    wanted = [*product(CDBN_ROWS, [["mnist", "ambiguous"], ["faces"]]), (LITERAL, ["mnist"])]
    steps = pd.concat([search(study, row, datasets) for row, datasets in wanted], ignore_index=True)
    steps.to_csv(RECORD, index=False, float_format="%.4f")
    print(steps.loc[steps.groupby(["model", "dataset"]).error.idxmin()].to_string(index=False))


if __name__ == "__main__":
    typer.run(main)
