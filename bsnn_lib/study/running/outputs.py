"""What a notebook shows and writes: figures, tables beside the committed full run, and sentences."""

from io import BytesIO

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, display
from matplotlib.figure import Figure

from bsnn_lib.atomic import write
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.checks import check
from bsnn_lib.study.running.shipped import PUBLISHED_RESULTS

# nbval compares tables as they are rendered, so nothing may be cut.
for option in "max_rows", "max_columns", "max_colwidth":
    pd.set_option(f"display.{option}", None)
pd.set_option("display.expand_frame_repr", False)


def show(study: Study, figure: Figure, name: str, profile: str = "") -> None:
    """Name the profile on a figure, this run's unless given; write it to figures/NAME.png, and display it."""
    figure.text(1, 0, f"{profile or study.profile} profile", ha="right", va="top", size=8, color="dimgrey")
    png = BytesIO()
    figure.savefig(png, format="png", dpi=100, bbox_inches="tight")
    plt.close(figure)
    write(study.folder / "figures" / f"{name}.png", png.getvalue())
    display(Image(png.getvalue()))


def save_table(study: Study, table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Write NAME.csv, and return the table of that name to draw conclusions from.

    That is the committed full run's, unless this is itself a standard full run.
    """
    write(study.folder / f"{name}.csv", table.to_csv(index=False, float_format="%.4f").encode())
    is_reference = study.profile == "full" and study.standard
    return pd.read_csv((study.folder if is_reference else PUBLISHED_RESULTS) / f"{name}.csv")


def with_interval(table: pd.DataFrame, value: str = "mean") -> pd.Series:
    """Each row as "mean ± half its interval"."""
    halves = (table.ci_high - table.ci_low) / 2
    texts = [
        f"{x:.2f}" + (f" ± {half:.2f}" if pd.notna(half) else "") for x, half in zip(table[value], halves, strict=True)
    ]
    return pd.Series(texts, index=table.index)


def grid(table: pd.DataFrame, values: pd.Series, rows: str, columns: str) -> pd.DataFrame:
    """One value for each row of a long table, laid out by two of its columns in their order of appearance."""
    wide = table.assign(value=values).pivot(index=rows, columns=columns, values="value")
    return wide.loc[table[rows].unique(), table[columns].unique()]


def beside_full(study: Study, name: str, full: pd.DataFrame, this_run: pd.DataFrame) -> pd.DataFrame:
    """The full run's table first, then this run's numbers, marked and checked under `name`."""
    shown = full.map(lambda value: f"{value:.2f}" if isinstance(value, float) else value, na_action="ignore")
    parts = {"full profile": shown, f"this run ({study.profile})": check(study, name, this_run)}
    return pd.concat(parts, axis=1).astype(object).fillna("")


def compare(study: Study, summary: pd.DataFrame, name: str, rows: str, columns: str) -> pd.DataFrame:
    """Write a table from `summarise`, and lay it out beside the full run's."""
    full = save_table(study, summary, name)
    ours = grid(summary, summary["mean"], rows, columns)
    return beside_full(study, name, grid(full, with_interval(full), rows, columns), ours)
