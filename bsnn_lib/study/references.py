"""Measure the references of `checks.check` again: `python -m bsnn_lib.study.references [NOTEBOOK...]`.

Another processor rounds differently, and sampling amplifies that into what another model seed would give. So a
reference is the mean of standard quick runs with the models' seeds shifted, and its tolerance comes from their spread.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats

from bsnn_lib.atomic import write
from bsnn_lib.study.checks import REFERENCES
from bsnn_lib.study.runner import run_study

SHIFTS = range(0, 6000, 1000)
FALSE_ALARM = 2e-4  # for one number; the notebooks check about 400
WIDEST = 30  # points. A wider tolerance would check nothing.

Recorded = dict[str, dict[int, dict[str, float]]]  # table → shift → cell → value


def tolerances(values: pd.DataFrame) -> pd.Series:
    """Half of Student's prediction interval for one more run, for each row of a table's (cells, runs) values."""
    runs, own = values.shape[1], values.var(axis=1)
    # So few runs estimate one cell's variance poorly, so it is averaged with that of its column, which has its unit.
    column = values.index.str.rpartition(" / ").get_level_values(2)
    share = own / own.groupby(column).transform("size")
    variance = (own + share.groupby(column).transform("sum")) / 2
    # Satterthwaite's degrees of freedom for that weighted sum.
    squares = ((own + share) ** 2 - share**2 + (share**2).groupby(column).transform("sum")) / 4
    half = stats.t.isf(FALSE_ALARM / 2, (runs - 1) * variance**2 / squares) * np.sqrt(variance * (1 + 1 / runs))
    # A number that no seed moves can still differ by rounding.
    return np.fmax(half, 0.01 + 0.01 * values.mean(axis=1).abs()).clip(upper=WIDEST)


def measure(notebooks: list[str]) -> Recorded:
    recorded: Recorded = defaultdict(dict)
    for shift in SHIFTS:
        with TemporaryDirectory() as scratch:
            places = {"profile": "quick", "data_dir": "", "out": f"results/references/{shift}"}
            run_study(notebooks, places, {"BSNN_SEED_SHIFT": str(shift), "BSNN_RECORD": scratch})
            for path in Path(scratch).iterdir():
                recorded[path.stem][shift] = json.loads(path.read_bytes())
    return recorded


def store(recorded: Recorded) -> None:
    references = json.loads(REFERENCES.read_bytes())
    for name, runs in recorded.items():
        values = pd.DataFrame(runs)
        table = pd.concat([values.mean(axis=1), tolerances(values)], axis=1).round(3)
        references[name] = {cell: row.tolist() for cell, row in table.iterrows()}
    lines = (
        json.dumps(dict(sorted(references.items())), ensure_ascii=False).replace("], ", "],\n  ").replace("}, ", "},\n")
    )
    write(REFERENCES, f"{lines}\n".encode())


if __name__ == "__main__":
    store(measure(sys.argv[1:]))
