"""`bsnn publish`, on small made-up runs, and the answers that it writes into the notebooks."""

from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from typer.testing import CliRunner

from bsnn_lib.atomic import write
from bsnn_lib.cli import app
from bsnn_lib.study.outputs import record
from bsnn_lib.study.running import answers, manifest, publishing, shipped
from bsnn_lib.study.running.manifest import read_manifest, recorded, results_folder


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.setattr(publishing, "ROOT", tmp_path)
    monkeypatch.setattr(answers, "NOTEBOOKS", tmp_path)
    for module in shipped, answers:
        monkeypatch.setattr(module, "PUBLISHED_RESULTS", tmp_path / "published")
    monkeypatch.setattr(manifest, "commit", lambda: "abc1234")
    return tmp_path


def run(out, name, tables, wrong=1, profile="full", experiment=False):
    """What a notebook leaves behind: tables and figures, and the runs of a model of its name."""
    folder = results_folder(out, profile, experiment)
    with recorded(folder, name, {}, "cpu") as written:
        written.tables, written.figures = [*tables, "runs"], tables
        for table in tables:
            write(folder / f"{table}.csv", f"model,mean\nours,{wrong}\n".encode())
            write(folder / "figures" / f"{table}.png", b"picture")
        one = {"dataset": "mnist", "model": name, "per_class": 1, "seed": 0}
        one |= {"answers": np.arange(10) < wrong, "truth": np.zeros(10, int)}
        record(SimpleNamespace(folder=folder, out=out), pd.DataFrame([one | {"answers": 1 * one["answers"]}]))
    return folder


def publish(*arguments):
    result = CliRunner().invoke(app, ["publish", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_one_notebook_replaces_its_own_results_and_records_its_commit(root, monkeypatch):
    run(root / "old", "07_a", ["first"])
    assert publish(run(root / "old", "08_b", ["second"]))[0] == 0
    monkeypatch.setattr(manifest, "commit", lambda: "def5678")
    run(root / "new", "09_c", ["third"]).joinpath("runs.csv").unlink()
    (root / "new/full/predictions.npz").unlink()
    assert publish(run(root / "new", "07_a", ["first"], wrong=3), 7)[0] == 0
    assert [shipped.published(name)["mean"][0] for name in ("first", "second")] == [3, 1]
    assert shipped.published("runs").error.tolist() == [30, 10]
    assert np.load(root / "published/predictions.npz")["mnist/08_b/1/0"].sum() == 1
    entries = read_manifest(root / "published")["notebooks"]
    assert {name: entry["commit"] for name, entry in entries.items()} == {"07_a": "def5678", "08_b": "abc1234"}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / "first.csv").unlink(), "first.csv is missing"),
        (lambda folder: (folder / "first.csv").write_text("model,mean\nours,0\n"), "first.csv has changed"),
        (lambda folder: (folder / "runs.csv").write_text("model\nours"), "runs.csv lacks"),
        (lambda folder: (folder / "predictions.npz").write_text("no"), "damaged"),
        (lambda folder: pd.read_csv(folder / "runs.csv").assign(error=0).to_csv(folder / "runs.csv"), "does not match"),
        (lambda folder: run(folder.parent, "07_a", ["first"], wrong=np.nan), "without a number"),
        (lambda folder: run(folder.parent, "07_a", []), "--drop first"),
        (lambda folder: results_folder(folder.parent, "full", experiment=True, overwrite=True), "no standard run"),
        (lambda folder: (folder / "manifest.json").unlink(), "no standard run"),
    ],
)
def test_a_broken_run_is_refused_and_changes_nothing(root, spoil, words):
    publish(run(root / "old", "07_a", ["first"]))
    before = contents(root / "published")
    spoil(folder := run(root / "new", "07_a", ["first"], wrong=2))
    status, output = publish(folder)
    assert status == 1 and words in output and contents(root / "published") == before


def test_edited_code_is_refused(root, monkeypatch):
    monkeypatch.setattr(manifest, "commit", lambda: "abc1234-edited")
    assert "clean commit" in publish(run(root, "07_a", ["first"]))[1]


def test_a_dropped_table_goes_with_its_figure(root):
    publish(run(root / "old", "07_a", ["first", "second"]))
    assert publish(run(root / "new", "07_a", ["first"]), "--drop", "second")[0] == 0
    assert not list(root.glob("published/**/second*")) and (root / "published/figures/first.png").exists()


def test_the_quick_profile_becomes_the_reference_for_its_runs(root):
    folder = run(root, "07_a", ["first"], profile="quick")
    assert CliRunner().invoke(app, ["verify", str(folder)]).exit_code == 3
    assert publish(folder)[0] == 0
    assert {path.name for path in contents(root / "published")} == {"first.csv", "runs.csv", "manifest.json"}
    assert CliRunner().invoke(app, ["verify", str(folder)]).exit_code == 0
    run(root, "07_a", ["first"], wrong=9, profile="quick")
    assert CliRunner().invoke(app, ["verify", str(folder)]).exit_code == 1


def test_publishing_writes_the_answer_and_objects_when_its_words_turn_false(root):
    nbformat.write(new_notebook(cells=[new_markdown_cell("# Title"), new_code_cell("1")]), root / "07_a.ipynb")
    template = '{% set error = row("first", "ours").mean %}{{ given(error < 5, "Low") }}: {{ error | f }}%'
    write(root / "answers/07.md", template.encode())
    for wrong, status, text in (1, 0, "Low: 1.0%"), (2, 0, "Low: 2.0%"), (6, 1, "Low: 2.0%"):
        assert publish(run(root, "07_a", ["first"], wrong))[0] == status
        _, answer, _ = nbformat.read(root / "07_a.ipynb", 4).cells
        assert answer.source.startswith(text) and "abc1234" in answer.source


@pytest.mark.parametrize("path", sorted(shipped.NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_each_notebook_opens_with_the_published_answer(path):
    assert nbformat.read(path, 4).cells[1].source == answers.answer_of(path), "run `bsnn publish --answers`"


def test_the_published_manifest_accounts_for_every_file():
    folder = shipped.PUBLISHED_RESULTS
    listed = {name for entry in read_manifest(folder)["notebooks"].values() for name in entry["files"]}
    found = {path.relative_to(folder).as_posix() for path in [*folder.glob("*.*"), *folder.glob("figures/*")]}
    assert found == listed | {"manifest.json"}
