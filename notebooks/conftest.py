"""Makes `pytest --nbval notebooks/NAME.ipynb` a strict check, with no further options."""

import os
from pathlib import Path

import nbformat
import pytest


def pytest_configure(config):
    config.option.nbval_sanitize_with = str(Path(__file__).with_name("sanitise.cfg"))
    config.option.nbval_current_env = True
    os.environ["TQDM_DISABLE"] = "1"
    os.environ.pop("JPY_SESSION_NAME", None)  # Results stay in notebooks/results, even from JupyterLab's terminal.


def pytest_runtest_setup(item):
    # nbval skips the comparison for a cell that was never run, so a stripped notebook would pass.
    cells = [cell for cell in nbformat.read(item.path, as_version=4).cells if cell.cell_type == "code"]
    if any(cell.execution_count is None for cell in cells):
        pytest.fail(f"{item.path.name} has cells without stored outputs: run `make notebooks`", pytrace=False)
