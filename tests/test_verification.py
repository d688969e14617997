"""`bsnn verify`, on copies of the published results that are spoilt in one way each."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bsnn_lib.cli import app
from bsnn_lib.study.running.shipped import reference_of
from bsnn_lib.study.running.verification import compare_runs, compare_tables

ERRORS = 10 + np.random.default_rng(0).normal(0, 1, 10)
SWAP = {"BSNN Integrated": "Two Layer CDBN", "Two Layer CDBN": "BSNN Integrated"}
FLIP = {"holds": "does not hold", "does not hold": "holds"}
TABLES = [path for profile in ("full", "quick") for path in sorted(reference_of(profile).glob("*.csv"))]


@pytest.fixture
def run(tmp_path):
    for name in "runs", "table1", "claims", "fusion":
        shutil.copy(reference_of("full") / f"{name}.csv", tmp_path)
    edit(tmp_path / "runs.csv", lambda runs: runs[runs.model.isin(list(SWAP)) & (runs.dataset == "mnist")])
    return tmp_path


def verify(folder):
    result = CliRunner().invoke(app, ["verify", str(folder)], catch_exceptions=False)
    return result.exit_code, result.output


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


def runs_of(errors=ERRORS, seeds=range(10), model="BSNN"):
    cell = {"dataset": "mnist", "model": model, "per_class": 10, "n_test": 10_000}
    return pd.DataFrame({"seed": seeds, "error": errors} | cell)


def test_every_table_is_compared_or_named_as_skipped(run):
    (run / "mine.csv").write_text("a\n1")
    status, output = verify(run)
    assert status == 0 and "Tolerances" in output and "not published: mine.csv" in output
    assert all(path.name in output for path in reference_of("full").glob("*.csv"))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("runs", lambda t: t.replace({"model": SWAP}), "runs.csv DIFFERS"),
        ("runs", lambda t: t.assign(error=np.nan), "no error"),
        ("table1", lambda t: t.replace({"model": SWAP}), "but its runs"),
        ("table1", lambda t: t.assign(mean=np.nan, ci_low=np.nan, ci_high=np.nan), "mean is nan"),
        ("table1", lambda t: t[1:], "this row is missing"),
        ("table1", lambda t: pd.concat([t, t[:1]]), "twice"),
        ("claims", lambda t: t.replace({"verdict": FLIP}), "verdict is 'does not hold', not 'holds'"),
        ("claims", lambda t: t.assign(verdict="inconclusive"), "claims.csv DIFFERS"),
    ],
)
def test_a_spoilt_table_does_not_agree(run, name, change, words):
    edit(run / f"{name}.csv", change)
    status, output = verify(run)
    assert status == 1 and words in output


@pytest.mark.parametrize("path", [p for p in TABLES if not p.name.startswith(("bench", "runs"))], ids=str)
def test_each_table_agrees_with_itself_but_not_when_filled_with_90(path):
    table = pd.read_csv(path)
    assert (same := compare_tables(table[::-1], table, experiment=False)).compared and not same.faults
    measured = list(table.select_dtypes(float)) or list(table.select_dtypes(int))[1:]
    assert compare_tables(table.assign(**dict.fromkeys(measured, 90.0)), table, False).faults


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda text: b"", "cannot be read"),
        (lambda text: text.encode("utf-16"), "cannot be read"),
        (lambda text: text.replace(",", ";").encode(), "separated by commas"),
        (lambda text: text.replace("error", "Error").replace("mean", "Mean").encode(), "lacks the column"),
        (lambda text: text.replace("0,", "O,").encode(), "has text in the column"),
    ],
)
@pytest.mark.parametrize("name", ["runs.csv", "table1.csv"])
def test_a_damaged_table_cannot_be_compared(run, name, content, words):
    (run / name).write_bytes(content((run / name).read_text()))
    status, output = verify(run)
    assert status == 3 and words in output


def test_tables_that_a_spreadsheet_saved_again_agree(run):
    for path in run.glob("*.csv"):
        table = pd.read_csv(path)
        table.iloc[::-1, ::-1].to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n", float_format="%g")
    assert verify(run)[0] == 0


def test_nothing_to_compare_has_its_own_status(tmp_path):
    assert verify(tmp_path / "nowhere")[0] == 3
    runs_of().to_csv(tmp_path / "runs.csv")
    assert verify(tmp_path)[0] == 3


def test_an_experiment_may_hold_part_of_a_table(run):
    (run / "manifest.json").write_text(json.dumps({"profile": "full", "experiment": True}))
    edit(run / "table1.csv", lambda table: table[table.per_class == 10])
    status, output = verify(run)
    assert status == 0 and "which this run changed: claims.csv" in output


@pytest.mark.parametrize(
    ("ours", "agrees"),
    [
        (runs_of(ERRORS + np.tile([0.9, -0.7], 5)), True),
        (runs_of(ERRORS + 0.5), False),
        (runs_of(ERRORS[:1] + 0.5, [0]), True),
        (runs_of(ERRORS[:1] + 5, [0]), False),
        (runs_of(ERRORS + 0.5, range(20, 30)), True),
        (runs_of(ERRORS + 2, range(20, 30)), False),
    ],
)
def test_a_run_is_judged_seed_by_seed_where_it_can_be(ours, agrees):
    assert (not compare_runs(ours, runs_of()).faults) == agrees


def test_a_reversed_gap_is_found_though_each_model_stays_within_chance():
    def pair(gap, noise):
        return pd.concat([runs_of(ERRORS + noise, model="a"), runs_of(ERRORS + noise + gap, model="b")])

    (fault,) = compare_runs(pair(-0.3, np.tile([1.3, -0.7], 5)), pair(0.3, 0)).faults
    assert fault.startswith("a less b, mnist: +0.60")
