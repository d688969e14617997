"""Reading a table of results, which someone may have damaged or saved again from a spreadsheet."""

from pathlib import Path

import numpy as np
import pandas as pd

RUN = ["dataset", "model", "per_class", "n_test", "seed"]  # These columns of runs.csv name one run.
RESULTS = ("error", "mean")  # No row may lack these.


class TableError(ValueError):
    """A file is not the table that it should be."""


def read_table(path: Path, like: pd.DataFrame | None = None) -> pd.DataFrame:
    """The table in a CSV file. It must have the columns of `like`, with numbers where that has them."""
    try:
        table = pd.read_csv(path, encoding="utf-8-sig")
    except (ValueError, OSError) as error:
        raise TableError(f"{path.name} cannot be read as a UTF-8 CSV file: {str(error).strip()}") from error
    needed = [*RUN, "error"] if path.name == "runs.csv" else [] if like is None else list(like)
    if lacking := [column for column in needed if column not in table]:
        hint = "; its columns must be separated by commas" if len(table.columns) == 1 else ""
        raise TableError(f"{path.name} lacks the column {lacking[0]!r}{hint}")
    if table.empty:
        raise TableError(f"{path.name} has no rows")
    numeric = [*([] if like is None else like.dropna(axis=1, how="all").select_dtypes("number")), *RESULTS]
    numeric += RUN[2:] * (path.name == "runs.csv")
    for column in table.columns.intersection(numeric).difference(table.select_dtypes("number").columns):
        raise TableError(f"{path.name} has text in the column {column!r}, where numbers belong")
    if path.name == "runs.csv" and table.duplicated(RUN).any():
        raise TableError(f"{path.name} has one run twice")
    return table


def check_results(name: str, table: pd.DataFrame) -> None:
    for column in table.columns.intersection(RESULTS):
        if not np.isfinite(table[column]).all():
            raise TableError(f"{name} has rows without a number for {column!r}")
