"""`bsnn verify`: every table of a run against the published one of the same profile."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from bsnn_lib.study.paper.printed import PAPER
from bsnn_lib.study.running.manifest import holds_experiment, read_manifest
from bsnn_lib.study.running.shipped import reference_of
from bsnn_lib.study.running.tables import RUN, TableError, read_table
from bsnn_lib.study.statistics import FAILS, HOLDS, interval

AGREES, DISAGREES, CANNOT_COMPARE = 0, 1, 3  # exit statuses; 2 is that of a mistyped command
NEGLIGIBLE = 0.3  # points of error
STANDARD_ERRORS = 4  # Chance goes this far about once in 15,000 comparisons.
# A number without an interval may move by a share of itself, plus some points: the quick profile tests few images.
OF_VALUE, POINTS = 0.25, {"quick": 4, "full": 2}
SHARES = "^(?:share|weight)"  # columns in 0..1, which get an eighth of those points
SETTINGS = ("per_class", "size", "n_test")  # These columns help to name a row, wherever they stand.
UNSTABLE = ("choice", "choice_p")  # Which of many weak effects is the strongest can change with any rounding.
LISTED = 5  # faults of each table
TOLERANCES = f"""Tolerances:
  a cell of runs.csv, or the paired difference between two models: {STANDARD_ERRORS} standard errors of the published
    seeds or, with three seeds in common, its own 95% interval if that is smaller; at least {NEGLIGIBLE} points
  a mean of three or more seeds: its published interval, or the table's median one, times 1.5
  any other number: {OF_VALUE:.0%} of it, plus {POINTS["full"]} points, or {POINTS["quick"]} in the quick profile
  in those other tables, one number in twenty may go three times as far, and one verdict in five may change, but none
    to its opposite"""


@dataclass
class Outcome:
    """What became of one table. `compared` is empty if it was skipped."""

    compared: str
    faults: list[str]
    skipped: str = ""


def drift(ours: pd.Series, theirs: pd.Series, least_spread: float, comparisons: int) -> tuple[float, float]:
    """How far our values, one a seed, lie from theirs on average, and how far chance can take them."""
    spread = np.fmax(theirs.std(), least_spread * (len(theirs) < 3))
    shared = ours.index.intersection(theirs.index)
    if shared.empty:
        mean, chance = ours.mean() - theirs.mean(), STANDARD_ERRORS * spread * (1 / len(ours) + 1 / len(theirs)) ** 0.5
    else:
        # Another processor can move a run as far as another seed would, but not all the seeds one way.
        mean, _, high = interval(ours[shared] - theirs[shared], comparisons)
        chance = np.fmin(high - mean if len(shared) >= 3 else np.inf, STANDARD_ERRORS * spread / len(shared) ** 0.5)
    return mean, np.fmax(chance, NEGLIGIBLE)


def _least_spread(errors: pd.DataFrame, n_test: int) -> float:
    """Two seeds can agree by chance. The standard error of counting mistakes then stands for their spread."""
    share = max(errors.mean(axis=None) / 100, 0.03)
    return 100 * (share * (1 - share) / n_test) ** 0.5


def compare_runs(ours: pd.DataFrame, theirs: pd.DataFrame) -> Outcome:
    """Each model's error at each size; and each two models' difference, over the sizes that both have."""
    cells = ours[RUN[:4]].drop_duplicates().merge(theirs[RUN[:4]].drop_duplicates())
    if cells.empty:
        return Outcome("", [], "it shares no model, size and test set with the published runs")
    cases: list[tuple] = []
    for (dataset, n_test), some in cells.groupby(["dataset", "n_test"]):
        mine, other = (
            runs.merge(some).pivot(index="seed", columns=RUN[1:3], values="error") for runs in (ours, theirs)
        )
        for model, size in zip(some.model, some.per_class, strict=True):
            least = _least_spread(other[[(model, size)]], n_test)
            cases.append((f"{model}, {dataset}, {size} per class", mine[model, size], other[model, size], least))
        for first, second in combinations(some.model.unique(), 2):
            if sizes := list(other[first].columns.intersection(other[second].columns)):
                gaps = ((e[first][sizes] - e[second][sizes]).mean(axis=1, skipna=False) for e in (mine, other))
                least = _least_spread(other[[first, second]], n_test * len(sizes)) * 2**0.5
                cases.append((f"{first} less {second}, {dataset}", *gaps, least))
    faults = [f"{run.model}, {run.dataset}: no error" for run in ours[ours.error.isna()].itertuples()]
    for name, mine, other, least in cases:
        if mine.notna().any() and other.notna().any():
            moved, allowed = drift(mine.dropna(), other.dropna(), least, len(cases))
            if not abs(moved) <= allowed:
                faults.append(f"{name}: {moved:+.2f} points, where chance explains {allowed:.2f}")
    both = ours.merge(theirs, on=RUN)
    same = ((both.error_x - both.error_y).abs() < 1e-3).sum()
    return Outcome(
        f"{len(cells)} cells and {len(cases) - len(cells)} paired differences; "
        f"{same} of the {len(both)} runs in common have the very same error",
        faults,
    )


def _keys(table: pd.DataFrame) -> list[str]:
    """The columns that name a row: as many of the first ones as tell the rows apart."""
    columns = list(table.columns)
    count = next((n for n in range(1, len(columns)) if not table.duplicated(columns[:n]).any()), len(columns))
    return [column for place, column in enumerate(columns) if place < count or column in SETTINGS]


def _tolerances(ours: pd.DataFrame, theirs: pd.DataFrame, experiment: bool, points: float) -> pd.DataFrame:
    numeric = theirs.select_dtypes("number").columns.intersection(ours.select_dtypes("number").columns)
    numbers = theirs[numeric].drop(columns="seeds", errors="ignore")
    allowed = OF_VALUE * numbers.abs() + np.where(numbers.columns.str.contains(SHARES), points / 8, points)
    value = next((column for column in ("mean", "difference") if column in theirs), None)
    if value and "ci_high" in theirs:
        half = np.maximum(theirs.ci_high - theirs[value], theirs[value] - theirs.ci_low)
        seeds, our_seeds = (table.get("seeds", pd.Series(1, table.index)) for table in (theirs, ours))
        # An experiment may have other seeds, and fewer.
        by_interval = np.fmax(1.5 * np.fmax(half, half.median()), NEGLIGIBLE)
        by_interval *= np.sqrt(1 + seeds / our_seeds) if experiment else 1
        # Two seeds' interval is so wide that it would let anything through. Few seeds also leave its ends to chance.
        trusted = (seeds >= 3) & half.notna()
        allowed[value] = by_interval.where(trusted, np.inf if experiment else allowed[value])
        for end in "ci_low", "ci_high":
            allowed[end] = (2 * by_interval).where(trusted & (seeds == our_seeds), np.inf)
    return allowed


def _opposite(one: object, other: object) -> bool:
    return {str(verdict).partition(" than ")[0] for verdict in (one, other)} in ({HOLDS, FAILS}, {"better", "worse"})


def compare_tables(ours: pd.DataFrame, theirs: pd.DataFrame, experiment: bool, profile: str = "full") -> Outcome:
    """Row by row. A standard run must have every published row, whereas an experiment may have any."""
    if experiment and "seeds" not in theirs:
        return Outcome("", [], "its numbers depend on the parameters, which this run changed")
    keys, unstable = _keys(theirs), list(theirs.columns.intersection(UNSTABLE))
    ours, theirs = (t.set_axis(t[keys].map(_as_text).agg(", ".join, axis=1)) for t in (ours[list(theirs)], theirs))
    if ours.index.has_duplicates:
        return Outcome("its rows", [f"{ours.index[ours.index.duplicated()][0]}: this row is there twice"])
    faults = [] if experiment else [f"{row}: this row is missing" for row in theirs.index.difference(ours.index)]
    rows = theirs.index.intersection(ours.index)
    ours, theirs = (table.loc[rows].drop(columns=keys + unstable) for table in (ours, theirs))
    allowed = _tolerances(ours, theirs, experiment, POINTS[profile])
    judged = allowed < np.inf
    if not (judged.any(axis=None) or faults):
        return Outcome("", [], "it shares no row of three or more seeds with the published table")
    mine, other = ours[allowed.columns], theirs[allowed.columns]
    distance = ((mine - other).abs() / (allowed + 1e-9)).mask(mine.notna() != other.notna(), np.inf)
    distance = distance.where(allowed != np.inf, 0).stack()
    few = (distance > 1).sum() <= judged.sum(axis=None) // 20
    faults += [
        f"{row}: {column} is {mine[column][row]:g}, not {other[column][row]:g} ± {allowed[column][row]:.2g}"
        for row, column in distance.index[distance > (3 if few else 1)]
    ]
    for column in theirs.select_dtypes(exclude="number"):
        said, published = ours[column].map(_as_text), theirs[column].map(_as_text)
        changed = rows[said != published]
        faults += [
            f"{row}: {column} is {said[row]!r}, not {published[row]!r}"
            for row in changed
            if len(changed) > max(1, len(rows) // 5) or _opposite(said[row], published[row])
        ]
    left_out = f", but for {' and '.join(unstable)}" if unstable else ""
    return Outcome(f"{len(rows)} rows{left_out}", faults)


def _as_text(value: object) -> str:
    """The same for 5, 5.0 and 5.0000, as a spreadsheet may write any of them."""
    return f"{value:g}" if isinstance(value, float | int) and not isinstance(value, bool) else str(value)


def _against_own_runs(table: pd.DataFrame, runs: pd.DataFrame) -> list[str]:
    """The paper's tables are means of runs.csv, whose paired differences are the sharper check."""
    means = runs.groupby(["model", "per_class"], as_index=False).error.mean()
    return [
        f"{row.model}, {row.per_class}: mean is {row.mean:g}, but its runs in runs.csv have {row.error:g}"
        for row in table.merge(means).itertuples()
        if abs(row.mean - row.error) > 0.01
    ]


def _outcome(path: Path, profile: str, experiment: bool) -> Outcome:
    reference = reference_of(profile) / path.name
    if path.name.startswith("bench"):
        return Outcome("", [], "timings depend on the machine")
    if not (path.exists() and reference.exists()):
        return Outcome("", [], "it is not published" if path.exists() else "this run has not made it")
    theirs = read_table(reference)
    ours = read_table(path, like=theirs)
    if path.name == "runs.csv":
        return compare_runs(ours, theirs)
    outcome = compare_tables(ours, theirs, experiment, profile)
    for dataset in (name for name, paper in PAPER.items() if path.stem == f"table{paper.number}"):
        if path.with_name("runs.csv").exists():
            runs = read_table(path.with_name("runs.csv"))
            outcome.faults[:0] = _against_own_runs(ours, runs[runs.dataset == dataset])
    return outcome


def verify(folder: Path) -> tuple[int, list[str]]:
    """The exit status for the run in this folder, and the reasons in words."""
    folder = folder.expanduser().absolute()
    manifest, made = read_manifest(folder), {path.name for path in folder.glob("[!.]*.csv")}
    profile = "quick" if str(manifest.get("profile", folder.name)).startswith("quick") else "full"
    if not made:
        return CANNOT_COMPARE, [f"Cannot compare: {folder} holds no tables. Run `bsnn run` first."]
    skipped: dict[str, list[str]] = {}
    reference, lines, damaged, faulty = reference_of(profile), [], set[str](), False
    notebooks = manifest.get("notebooks", {})
    recorded = {f"{table}.csv" for entry in notebooks.values() for table in entry.get("tables", [])}
    damaged |= {f"  {name} is missing, though the run wrote it" for name in recorded - made}
    for name in sorted(made | {path.name for path in reference.glob("*.csv")}):
        try:
            outcome = _outcome(folder / name, profile, holds_experiment(manifest))
        except TableError as error:
            damaged.add(f"  {error}")
            continue
        if outcome.faults or outcome.compared:
            lines.append(f"  {name} {'DIFFERS' if outcome.faults else 'agrees'}: {outcome.compared}")
        else:
            skipped.setdefault(outcome.skipped, []).append(name)
        lines += [f"    {fault}" for fault in outcome.faults[:LISTED]]
        lines += [f"    and {len(outcome.faults) - LISTED} more"] * (len(outcome.faults) > LISTED)
        faulty |= bool(outcome.faults)
    entries = read_manifest(reference).get("notebooks", {}).values()
    commits = ", ".join(sorted({str(entry.get("commit"))[:7] for entry in entries})) or "unknown"
    status = DISAGREES if faulty else CANNOT_COMPARE if damaged or not lines else AGREES
    changed = {name: entry["parameters"] for name, entry in notebooks.items() if entry.get("parameters")}
    return status, [
        *([TOLERANCES, f"Compared with the published {profile} profile (commit {commits}):", *lines] if lines else []),
        *(f"Skipped, as {reason}: {', '.join(names)}" for reason, names in skipped.items()),
        *(["Damaged:", *sorted(damaged)] if damaged else []),
        *([f"This run had other parameters: {changed}"] if changed else []),
        {
            AGREES: f"{folder} agrees with the published results.",
            DISAGREES: f"{folder} does NOT agree with the published results.",
            CANNOT_COMPARE: f"Cannot compare {folder} with the published results.",
        }[status],
    ]
