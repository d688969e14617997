"""`bsnn verify` and `bsnn publish`: a run against the published results, and the one way to replace those."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from bsnn_lib.study.running.manifest import notebook_key
from bsnn_lib.study.running.parameters import read_manifest
from bsnn_lib.study.running.shipped import NOTEBOOKS, PUBLISHED_RESULTS, ROOT
from bsnn_lib.study.statistics import interval

NEGLIGIBLE = 0.3  # points of error
CELL = ["dataset", "model", "per_class", "n_test"]
_HOW = "Run, for example, `bsnn run 07 --profile full` first."


def outdated(folder: Path) -> dict[str, list[str]]:
    """The notebooks whose code has changed since they wrote tables to this folder, each with those tables."""
    entries = read_manifest(folder).get("notebooks", {})
    now = {path.stem: notebook_key(path) for path in NOTEBOOKS.glob("*.ipynb")}
    return {
        name: made["tables"] for name, made in entries.items() if made.get("tables") and made["code"] != now.get(name)
    }


def differences(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """For each cell that two tables of runs share: our mean error less theirs, and how much chance can explain."""
    ours_by_cell, theirs_by_cell = (dict(list(runs.set_index("seed").groupby(CELL).error)) for runs in (ours, theirs))
    cells, rows = sorted(ours_by_cell.keys() & theirs_by_cell.keys()), []
    for cell in cells:
        mine, other = ours_by_cell[cell], theirs_by_cell[cell]
        spread, paired = stats.t.isf(0.025 / len(cells), len(other) - 1) * other.std(), (mine - other).dropna()
        if len(paired):
            # Another processor can move a run as far as another seed would, but not all the seeds one way.
            mean, _, high = interval(paired, len(cells))
            chance = np.fmin(high - mean, spread / len(paired) ** 0.5)
        else:
            mean, chance = mine.mean() - other.mean(), spread * (1 / len(mine) + 1 / len(other)) ** 0.5
        rows.append((*cell, len(paired), int((paired.abs() < 1e-9).sum()), mean, np.fmax(chance, NEGLIGIBLE)))
    return pd.DataFrame(rows, columns=[*CELL, "paired", "identical", "difference", "allowed"])


def _other_disagreements(folder: Path) -> Iterator[str]:
    """Rows of any table of means whose interval misses the published one."""
    for path in sorted(folder.glob("*.csv")):
        if not (PUBLISHED_RESULTS / path.name).exists():
            continue
        ours, theirs = pd.read_csv(path), pd.read_csv(PUBLISHED_RESULTS / path.name)
        if {"ci_low", "ci_high"} <= set(ours) and list(ours) == list(theirs):
            keys = list(
                ours.columns[
                    : min(list(ours).index(c) for c in ("paper", "verdict", "difference", "mean") if c in ours)
                ]
            )
            both = ours.astype(dict.fromkeys(keys, str)).merge(theirs.astype(dict.fromkeys(keys, str)), on=keys)
            gap = np.maximum(both.ci_low_x - both.ci_high_y, both.ci_low_y - both.ci_high_x)
            for row in both.loc[gap > NEGLIGIBLE, keys].to_numpy():
                yield f"  {path.name}, {', '.join(row)}: the two intervals do not meet"


def verify(folder: Path) -> tuple[bool, list[str]]:
    """Whether the run in this folder agrees with the published one, and the reasons in words."""
    folder, manifest = folder.expanduser().absolute(), read_manifest(folder.expanduser())
    stale = [f"  {name}: {', '.join(tables)}" for name, tables in outdated(PUBLISHED_RESULTS).items()]
    lines = (
        ["The present code has outdated these published tables:", *stale]
        if stale
        else ["No published table is outdated."]
    )
    if not (folder / "runs.csv").exists():
        return False, [*lines, f"{folder / 'runs.csv'} is missing, so there is nothing to compare. {_HOW}"]
    cells = differences(pd.read_csv(folder / "runs.csv"), pd.read_csv(PUBLISHED_RESULTS / "runs.csv"))
    if cells.empty:
        return False, [*lines, f"{folder} shares no model, size and test set with the published runs. {_HOW}"]
    lines.append(
        f"Compared {len(cells)} cells: {(cells.paired > 0).sum()} seed by seed ({cells.paired.sum()} runs, of which "
        f"{cells.identical.sum()} have the very same error), and {(cells.paired == 0).sum()} by their means."
    )
    faults = [
        f"  {row.model}, {row.dataset}, {row.per_class} per class: {row.difference:+.2f} points, "
        f"where chance explains {row.allowed:.2f}"
        for row in cells[~(cells.difference.abs() <= cells.allowed)].itertuples()
    ]
    faults += _other_disagreements(folder)
    if faults and manifest.get("parameters"):
        lines.append(f"This run had other parameters: {manifest['parameters']}")
    return not faults, [
        *lines,
        f"{folder} {'does NOT agree' if faults else 'agrees'} with the published results.",
        *faults,
    ]


def publish(folder: Path) -> str:
    """Replace the published results by a standard full run of the present code. Its benchmarks go with it, if any."""
    folder = folder.expanduser().absolute()
    manifest = read_manifest(folder)
    standard = {name for name, made in manifest.get("notebooks", {}).items() if not made["parameters"]}
    if not (ROOT / ".git").exists() or folder.resolve() == PUBLISHED_RESULTS.resolve():
        raise ValueError("publishing copies a run's folder into a checkout of the project")
    lacking = {path.stem for path in NOTEBOOKS.glob("*.ipynb")} - (standard - outdated(folder).keys())
    if manifest.get("profile") != "full" or lacking:
        raise ValueError(
            f"{folder}: is no standard full run of the present code; it lacks {sorted(lacking) or 'the profile'}"
        )
    for path in PUBLISHED_RESULTS.iterdir():
        if not path.name.startswith("bench"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    left_out = shutil.ignore_patterns("notebooks", "report.html", "own*", ".*")  # "own": a user's images or experiment
    shutil.copytree(folder, PUBLISHED_RESULTS, ignore=left_out, dirs_exist_ok=True)
    return f"Copied {folder} to {PUBLISHED_RESULTS}"
