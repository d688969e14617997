"""Numbers that depend on sampling: printed as ≈12.34, which nbval masks, and asserted against a stored reference.

`python -m bsnn_lib.study.references` measures the references and their tolerances again.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd

from bsnn_lib.atomic import write
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.shipped import NOTEBOOKS

REFERENCES = NOTEBOOKS / "references.json"


def check(study: Study, name: str, values: pd.DataFrame) -> pd.DataFrame:
    """The values as marked text. In a standard quick run, each must be within the tolerance of its reference."""
    cells = {f"{row} / {column}": float(value) for row, line in values.iterrows() for column, value in line.items()}
    cells = {cell: value for cell, value in cells.items() if not np.isnan(value)}
    if recording := os.environ.get("BSNN_RECORD"):
        write(Path(recording) / f"{name}.json", json.dumps(cells).encode())
    elif study.profile == "quick" and study.standard:
        references = json.loads(REFERENCES.read_bytes())[name]
        faults = [f"{cell} has no reference" for cell in cells.keys() - references.keys()]
        for cell, (reference, tolerance) in references.items():
            if not abs((value := cells.get(cell, np.nan)) - reference) <= tolerance:
                faults.append(f"{cell} is {value:.3f}, not {reference} ± {tolerance}")
        if faults:
            raise AssertionError(f"{name}: " + "; ".join(faults))
    # A fixed width keeps a table's layout the same whatever its numbers.
    return values.map(lambda value: "" if np.isnan(value) else f"≈{value:.2f}".rjust(7))
