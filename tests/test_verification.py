"""`bsnn verify` and `bsnn publish`, on small made-up results."""

import json
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from typer.testing import CliRunner

from bsnn_lib.cli import app
from bsnn_lib.study.running import fingerprint, verification
from bsnn_lib.study.running.manifest import notebook_key

ERRORS = 10 + np.random.default_rng(0).normal(0, 1, 10)


def write_run(folder, errors=ERRORS, seeds=range(10), n_test=10_000):
    folder.mkdir(exist_ok=True)
    cell = {"dataset": "mnist", "model": "BSNN", "per_class": 10, "n_test": n_test}
    pd.DataFrame({"seed": seeds, "error": errors} | cell).to_csv(folder / "runs.csv", index=False)


def write_notebook(root, text="Words.", code="from bsnn_lib import HMAX"):
    nbformat.write(new_notebook(cells=[new_markdown_cell(text), new_code_cell(code)]), root / "07.ipynb")


@pytest.fixture
def root(tmp_path, monkeypatch):
    write_notebook(tmp_path)
    write_run(tmp_path / "published")
    entry = {"parameters": {}, "code": notebook_key(tmp_path / "07.ipynb"), "tables": ["table1"]}
    (tmp_path / "published/manifest.json").write_text(json.dumps({"profile": "full", "notebooks": {"07": entry}}))
    (tmp_path / ".git").mkdir()
    for name, path in {"ROOT": tmp_path, "NOTEBOOKS": tmp_path, "PUBLISHED_RESULTS": tmp_path / "published"}.items():
        monkeypatch.setattr(verification, name, path)
    return tmp_path


def bsnn(command, root):
    result = CliRunner().invoke(app, [command, str(root / "run")], catch_exceptions=False)
    return result.exit_code, result.output


@pytest.mark.parametrize(
    ("run", "status", "words"),
    [
        ({}, 0, "10 have the very same error"),
        ({"errors": ERRORS + np.tile([0.9, -0.7], 5)}, 0, "agrees"),
        ({"errors": ERRORS + 0.5}, 1, "BSNN, mnist, 10 per class: +0.50 points"),
        ({"errors": ERRORS[:1] + 0.5, "seeds": [0]}, 0, "1 seed by seed"),
        ({"errors": ERRORS[:1] + 5, "seeds": [0]}, 1, "does NOT agree"),
        ({"errors": ERRORS + 0.5, "seeds": range(20, 30)}, 0, "1 by their means"),
        ({"errors": ERRORS + 2, "seeds": range(20, 30)}, 1, "does NOT agree"),
        ({"n_test": 1000}, 1, "--profile full"),
    ],
)
def test_a_run_is_judged_seed_by_seed_where_it_can_be(root, run, status, words):
    write_run(root / "run", **run)
    code, output = bsnn("verify", root)
    assert code == status and words in output


def test_other_tables_must_meet_the_published_intervals(root):
    write_run(root / "run")
    for folder, mean in ("published", 3), ("run", 6):
        (root / folder / "omniglot.csv").write_text(f"model,mean,ci_low,ci_high\nours,{mean},{mean - 1},{mean + 1}")
    code, output = bsnn("verify", root)
    assert code == 1 and "omniglot.csv, ours" in output


def test_tables_are_outdated_by_the_code_behind_them_alone(root, monkeypatch):
    write_run(root / "run")
    write_notebook(root, text="Other words.")
    monkeypatch.setitem(fingerprint.SOURCES, "bsnn_lib.models.bsnn.model", "x = 1")
    assert "No published table is outdated" in bsnn("verify", root)[1]
    monkeypatch.setitem(fingerprint.SOURCES, "bsnn_lib.models.softmax", "x = 1")
    assert "07: table1" in bsnn("verify", root)[1]


def test_only_a_standard_full_run_of_the_present_code_is_published(root):
    manifest = shutil.copytree(root / "published", root / "run") / "manifest.json"
    write_run(root / "run", ERRORS + 1)
    (root / "run/own_experiment.csv").write_text("private")
    standard = manifest.read_text()
    for spoilt in (
        standard.replace("full", "quick"),
        standard.replace("{}", '{"seeds": [1]}'),
        standard.replace('code": "', 'code": "0'),
    ):
        manifest.write_text(spoilt)
        assert bsnn("publish", root)[0] == bsnn("verify", root)[0] == 1
    manifest.write_text(standard)
    assert bsnn("publish", root)[0] == bsnn("verify", root)[0] == 0
    assert not (root / "published/own_experiment.csv").exists()
