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

from bsnn_lib.atomic import write
from bsnn_lib.study.checks import REFERENCES
from bsnn_lib.study.runner import run_study

SHIFTS = range(0, 6000, 1000)


def tolerances(values: pd.DataFrame) -> pd.Series:
    """Five standard deviations, for each row of (cells, runs) values: a check has hundreds of chances to fail."""
    variance = values.var(axis=1)
    # So few runs estimate one cell's variance poorly, so it is averaged with that of its whole table. The mean's own
    # variance is added to it.
    spread = np.sqrt((variance + variance.mean()) / 2 * (1 + 1 / values.shape[1]))
    # A number that no seed moves can still differ by rounding.
    return np.maximum(5 * spread, 0.01 + 0.01 * values.mean(axis=1).abs())


def measure(notebooks: list[str]) -> None:
    references = json.loads(REFERENCES.read_bytes())
    recorded: dict[str, dict[int, dict[str, float]]] = defaultdict(dict)
    for shift in SHIFTS:
        with TemporaryDirectory() as scratch:
            places = {"profile": "quick", "data_dir": "", "out": f"results/references/{shift}"}
            run_study(notebooks, places, {"BSNN_SEED_SHIFT": str(shift), "BSNN_RECORD": scratch})
            for path in Path(scratch).iterdir():
                recorded[path.stem][shift] = json.loads(path.read_bytes())
    for name, runs in recorded.items():
        values = pd.DataFrame(runs)
        table = pd.concat([values.mean(axis=1), tolerances(values)], axis=1).round(3)
        references[name] = {cell: row.tolist() for cell, row in table.iterrows()}
    lines = (
        json.dumps(dict(sorted(references.items())), ensure_ascii=False).replace("], ", "],\n  ").replace("}, ", "},\n")
    )
    write(REFERENCES, f"{lines}\n".encode())


if __name__ == "__main__":
    measure(sys.argv[1:])
