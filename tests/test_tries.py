"""What each notebook suggests to try. `pytest tests/test_tries.py -m tries` also runs them all, which takes long."""

import ast
import json
import re

import nbformat
import pytest
from typer.testing import CliRunner

from bsnn_lib.cli import app
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.notebooks import checked_parameters
from bsnn_lib.study.running.parameters import departures
from bsnn_lib.study.running.shipped import NOTEBOOKS

HEADING = re.compile(r"(?:\*\*|#+ )(?:Things to try|Try)\b")
ASSIGNMENT = re.compile(r"`(\w+) = ([^`]+)`")


def tries_of(notebook):
    """For each suggestion, its parameters as `-p` takes them."""
    parts = HEADING.split(nbformat.read(notebook, 4).cells[-1].source, maxsplit=1)
    for suggestion in re.split(r"\n- |\n\n", parts[1] if parts[1:] else ""):
        values = {name: ast.literal_eval(value) for name, value in ASSIGNMENT.findall(suggestion)}
        if values:
            yield {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}


TRIES = [
    pytest.param(notebook, given, id=f"{notebook.stem[:2]}-{number}")
    for notebook in sorted(NOTEBOOKS.glob("*.ipynb"))
    for number, given in enumerate(tries_of(notebook))
]


def test_every_notebook_suggests_something():
    assert {case.values[0] for case in TRIES} >= set(NOTEBOOKS.glob("*.ipynb"))


@pytest.mark.parametrize(("notebook", "given"), TRIES)
def test_a_suggestion_changes_parameters_to_values_that_they_accept(notebook, given):
    values = checked_parameters(given, [notebook])[notebook]
    Study(settings=values.get("settings"))
    assert departures(notebook.stem, values) or values["profile"] == "full"


@pytest.mark.tries
@pytest.mark.parametrize(("notebook", "given"), TRIES)
def test_a_suggestion_runs(notebook, given, tmp_path_factory, monkeypatch):
    if given.get("profile") == "full":
        pytest.skip("this is the full study")
    monkeypatch.chdir(tmp_path_factory.getbasetemp())  # They share a cache.
    options = [word for name, value in given.items() for word in ("-p", name, value)]
    result = CliRunner().invoke(app, ["run", notebook.stem, *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
