"""`bsnn run`, and the check of the notebooks' outputs, as users meet them."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook, new_output
from typer.testing import CliRunner

from bsnn_lib.cli import app
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.notebooks import defaults_of
from bsnn_lib.study.running.parameters import departures
from bsnn_lib.study.running.shipped import NOTEBOOKS

WRITE_A_TABLE = """
from bsnn_lib.study.outputs import Study, pd, write_table
write_table(Study(), pd.DataFrame({"a": [1]}), "mine");
"""


@pytest.fixture
def bsnn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, ["run", *arguments])


def write_notebook(path, *cells):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(new_notebook(cells=list(cells), metadata={"kernelspec": kernel}), path)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["07", "-p", "sedes", "[1]"], "sedes"),
        (["07", "-p", "seed", "1"], "'seed'"),
        (["07", "-p", "sizes", "ten"], "sizes"),
        (["07", "-p", "sizes", "[0]"], "sizes"),
        (["07", "-p", "seeds", "[1, 1]"], "seeds"),
        (["01", "-p", "per_class", "2.5"], "per_class"),
        (["01", "-p", "seed", "true"], "seed"),
        (["01", "-p", "seed"], "-p"),
        (["07", "-p", "settings", '{"n_semantik": 4}'], "n_semantik"),
        (["07", "-p", "settings", '{"n_semantic": 0}'], "n_semantic"),
        (["07", "-p", "settings", "[4]"], "settings"),
        (["07", "--data-dir", "nowhere"], "/nowhere"),
        (["--profile", "fast"], "profile"),
        (["--device", "abacus"], "abacus"),
        (["--profle", "full"], "--profle"),
        (["99"], "99"),
        (["--profile", "full", "--data-dir", "nowhere"], "train-images"),
    ],
)
def test_a_bad_request_is_named_before_any_work(bsnn, tmp_path, arguments, named):
    result = bsnn(*arguments)
    assert result.exit_code == 1
    assert named in result.stderr
    assert not list(tmp_path.iterdir())


def test_parameters_arrive_typed_on_this_environments_kernel(bsnn, tmp_path, monkeypatch):
    (users_kernel := tmp_path / "jupyter" / "kernels" / "python3").mkdir(parents=True)
    (users_kernel / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "x", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    parameters = new_code_cell("sizes = []", metadata={"tags": ["parameters"]})
    write_notebook("mine.ipynb", parameters, new_code_cell("import sys; print('total', sum(sizes), sys.prefix)"))
    assert bsnn("mine.ipynb", "-p", "sizes", "[3, 4]").exit_code == 0
    assert f"total 7 {sys.prefix}" in (tmp_path / "results/quick/report.html").read_text()
    assert json.loads((tmp_path / "results/quick/manifest.json").read_text())["parameters"] == {"sizes": [3, 4]}


def test_a_failed_cell_is_named(bsnn):
    write_notebook("mine.ipynb", new_code_cell("1"), new_code_cell("1 / 0"))
    result = bsnn("mine.ipynb")
    assert result.exit_code == 1
    assert "mine.ipynb failed in cell In [2] (1 / 0): ZeroDivisionError" in result.stderr


def test_a_dead_kernel_a_long_tmpdir_no_git_and_an_empty_manifest(bsnn, tmp_path, monkeypatch):
    (long := tmp_path / ("x" * 150)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    monkeypatch.setenv("PATH", "")
    (folder := tmp_path / "results/quick").mkdir(parents=True)
    (folder / "manifest.json").touch()
    write_notebook("first.ipynb", new_code_cell(WRITE_A_TABLE))
    write_notebook("dies.ipynb", new_code_cell("print('so', 'far')"), new_code_cell("import os; os._exit(1)"))
    result = bsnn("first.ipynb", "dies.ipynb", "--jobs", "2")
    assert result.exit_code == 1 and "dies.ipynb lost its kernel" in result.stderr
    assert "so far" in (folder / "notebooks/dies.ipynb").read_text()
    assert json.loads((folder / "manifest.json").read_text())["notebooks"]["first"]["tables"] == ["mine"]


def test_under_jupyterlab_a_wait_shows_progress_and_paths_start_from_the_project(tmp_path, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setenv("JPY_SESSION_NAME", "00_overview.ipynb")
    monkeypatch.setenv("BSNN_JOBS", "1")
    start = "import os, time; from bsnn_lib.study.protocol import Study; print(Study().out, os.getcwd())"
    wait = f"Study(out={str(tmp_path)!r}).map(lambda s: time.sleep(s), [(0.2,), (0.2,)]);"
    notebook = new_notebook(cells=[new_code_cell(start), new_code_cell(wait)])
    client, messages = NotebookClient(notebook, resources={"metadata": {"path": NOTEBOOKS}}), []
    handle = client.process_message
    client.process_message = lambda message, *cell: (messages.append(message["content"]), handle(message, *cell))[1]
    client.execute()
    folder = notebook.cells[0].outputs[0].text
    assert f"{NOTEBOOKS.parent / 'results'} {NOTEBOOKS}" in folder
    assert "0/2" in str(messages) and "1/2" in str(messages)


@pytest.mark.parametrize("profile", ["quick", "full"])
def test_an_experiment_and_a_standard_run_never_share_a_folder(tmp_path, monkeypatch, profile):
    def run(content, **parameters):
        study = Study(profile, out=tmp_path, **parameters)
        (study.folder / "table.csv").write_text(content)
        return {path.parent.name.removeprefix(profile): path.read_text() for path in tmp_path.glob("*/table.csv")}

    assert run("first", seeds=[7]) == {"": "first"}
    assert run("standard") == {"": "standard", "-custom": "first"}
    assert run("second", standard=False) == {"": "standard", "-custom": "second"}
    monkeypatch.setenv("BSNN_OVERWRITE", "1")
    assert run("third", sizes=[3]) == {"": "third", "-custom": "second"}
    assert run("again") == {"": "again", "-custom": "second", "-custom-2": "third"}


def test_a_notebook_saved_with_other_parameters_is_an_experiment(bsnn, tmp_path, monkeypatch):
    monkeypatch.setattr("bsnn_lib.study.running.notebooks.NOTEBOOKS", tmp_path)
    code = new_code_cell("import os; print('jobs', os.environ['BSNN_JOBS'], os.environ['BSNN_EXPERIMENT'])")
    before = dict(os.environ)
    for saved, folder, parameters in (100, "quick", {}), (10, "quick-custom", {"per_class": 10}):
        write_notebook("01_one.ipynb", new_code_cell(f"per_class = {saved}", metadata={"tags": ["parameters"]}), code)
        assert bsnn("01", "--jobs", "3").exit_code == 0
        assert json.loads((tmp_path / "results" / folder / "manifest.json").read_text())["parameters"] == parameters
    assert "jobs 3 0" in (tmp_path / "results/quick/notebooks/01_one.ipynb").read_text()
    assert "jobs 3 1" in (tmp_path / "results/quick-custom/notebooks/01_one.ipynb").read_text()
    assert os.environ == before


@pytest.mark.parametrize("notebook", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_each_notebook_is_stored_with_its_standard_parameters(notebook):
    assert departures(notebook.stem, defaults_of(notebook)) == {}


def test_nbval_masks_marked_numbers_only_and_refuses_stripped_outputs(tmp_path):
    def printing(stored):
        outputs = [new_output("stream", name="stdout", text=stored)]
        return new_code_cell("print('error ≈12.34 on 1000 images')", execution_count=1, outputs=outputs)

    for name in "conftest.py", "sanitise.cfg":
        shutil.copy(NOTEBOOKS / name, tmp_path)
    write_notebook(tmp_path / "sampled.ipynb", printing("error ≈9.87 on 1000 images\n"))
    write_notebook(tmp_path / "altered.ipynb", printing("error ≈12.34 on 2000 images\n"))
    write_notebook(tmp_path / "stripped.ipynb", new_code_cell("print(1)"))
    command = [sys.executable, "-m", "pytest", "--nbval", "-rA", "."]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    for outcome in "PASSED sampled.ipynb", "FAILED altered.ipynb", "ERROR stripped.ipynb":
        assert outcome in output
