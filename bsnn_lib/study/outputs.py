"""What a notebook writes and shows: tables beside the published ones, recorded runs, and sentences."""

import warnings
from io import StringIO

import numpy as np
import pandas as pd
from filelock import FileLock
from IPython import get_ipython
from IPython.display import Markdown, display

from bsnn_lib.atomic import replacing, write
from bsnn_lib.study.layout import wide, with_interval
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.shipped import PUBLISHED_RESULTS
from bsnn_lib.study.running.tasks import COLUMNS

# nbval compares tables as they are rendered, so nothing may be cut.
for option in "max_rows", "max_columns", "max_colwidth":
    pd.set_option(f"display.{option}", None)
pd.set_option("display.expand_frame_repr", False)
# joblib replaces a worker whose memory has grown, between two jobs. Nothing is lost, so a reader need not hear of it.
warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")


def say(study: Study, sentence: str) -> None:
    """Show a sentence of Markdown about this run's results."""
    display(Markdown(f"In this run ({study.label}), {' '.join(sentence.split())}"))


def write_table(study: Study, table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Write NAME.csv among this run's results, and return the table as it will be read."""
    text = table.to_csv(index=False, float_format="%.4f")
    write(study.folder / f"{name}.csv", text.encode())
    if get_ipython():  # An output that shows nothing, from which the manifest and the report learn of the table.
        display({}, raw=True, metadata={"table": name})
    return pd.read_csv(StringIO(text))


def side_by_side(study: Study, this_run: pd.DataFrame, published: pd.DataFrame | None) -> pd.DataFrame:
    """This run's numbers, marked ≈ as they depend on sampling, then the published table."""
    # A fixed width keeps a table's layout the same whatever its numbers.
    marked = this_run.map(lambda x: f"≈{x:.2f}".rjust(8) if isinstance(x, float | int) else x, na_action="ignore")
    parts = {f"this run ({study.label.replace(' profile', '')})": marked}
    if published is not None:
        parts["published (full)" if study.standard else "published (full, standard parameters)"] = published.map(
            lambda x: f"{x:.2f}" if isinstance(x, float) else x, na_action="ignore"
        )
    return pd.concat(parts, axis=1).astype(object).fillna("")


def _published_like(name: str, keys: list) -> pd.DataFrame | None:
    """The published table of this name, unless there is none with such keys, as for a reader's own experiment."""
    path = PUBLISHED_RESULTS / f"{name}.csv"
    table = pd.read_csv(path) if path.exists() else None
    return table if table is not None and set(keys) <= set(table) else None


def beside_published(study: Study, table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Write a table with its index as NAME.csv, and lay it out beside the published one."""
    ours = write_table(study, table.reset_index(), name)
    keys = list(ours.columns[: table.index.nlevels])
    published = _published_like(name, keys)
    ours, theirs = (t if t is None else t.set_index(keys).rename_axis(table.index.names) for t in (ours, published))
    return side_by_side(study, ours, theirs)


def summary_beside_published(study: Study, summary: pd.DataFrame, name: str, rows: str, columns: str) -> pd.DataFrame:
    """Write a table from `summarise` as NAME.csv, and lay its means out beside the published ones."""
    ours = write_table(study, summary, name)
    published = _published_like(name, [rows, columns, "mean"])
    theirs = None if published is None else wide(published, with_interval(published), rows, columns)
    return side_by_side(study, wide(ours, ours["mean"], rows, columns), theirs)


def record(study: Study, runs: pd.DataFrame) -> None:
    """Add to runs.csv and predictions.npz, in place of any earlier runs of the same dataset, model and size."""
    path = study.folder / "predictions.npz"
    new = {f"{run.dataset}/{run.model}/{run.per_class}/{run.seed}": run.answers for run in runs.itertuples()}
    replaced = {key.rpartition("/")[0] for key in new}
    new |= {f"{run.dataset}/truth": run.truth for run in runs.itertuples()}
    with FileLock(study.out / "cache" / "runs.lock"):
        old = dict(np.load(path)) if path.exists() else {}
        arrays = {key: said for key, said in old.items() if key.rpartition("/")[0] not in replaced}
        arrays |= {key: said.astype(np.min_scalar_type(said.max())) for key, said in new.items()}
        rows = []
        for key, said in arrays.items():
            dataset, name = key.split("/", 1)
            if name != "truth":
                model, size, seed = name.rsplit("/", 2)
                error = 100 * np.mean(said != arrays[f"{dataset}/truth"])
                rows.append((dataset, model, int(size), int(seed), error, len(said)))
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)
        write_table(study, pd.DataFrame(sorted(rows), columns=COLUMNS), "runs")
