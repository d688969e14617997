"""`bsnn run`: check the parameters, execute the notebooks with papermill, and write the manifest and the report."""

import ast
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import papermill
from ipykernel.kernelspec import write_kernel_spec
from traitlets.config import Config

from bsnn_lib.atomic import replacing
from bsnn_lib.datasets.mnist import full_digits
from bsnn_lib.models.saving import check_device
from bsnn_lib.study.running.manifest import write_manifest
from bsnn_lib.study.running.parameters import checked, results_folder
from bsnn_lib.study.running.report import write_report
from bsnn_lib.study.running.shipped import NOTEBOOKS

PLACES = ("profile", "data_dir", "out")


class NotebookError(RuntimeError):
    """A cell failed."""


def find_notebooks(names: Sequence[str]) -> list[Path]:
    """Each name is a notebook file, or the number or name of one of the study's. No names means all of those."""
    study, found = sorted(NOTEBOOKS.glob("*.ipynb")), []
    for name in names:
        ours = [
            path for path in study if name.zfill(2) == path.stem[:2] or Path(name).stem in (path.stem, path.stem[3:])
        ]
        if not (ours or Path(name).is_file()):
            raise ValueError(f"no notebook {name!r}: choose from {', '.join(path.stem for path in study)}")
        found.append(Path(name) if Path(name).is_file() else ours[0])
    return found or study


def defaults_of(notebook: Path) -> dict[str, Any]:
    return {name: ast.literal_eval(about["default"]) for name, about in papermill.inspect_notebook(notebook).items()}


def checked_parameters(given: Mapping[str, str], notebooks: Sequence[Path]) -> dict[str, Any]:
    """Those of the given parameters that differ from their defaults, with their proper types.

    papermill itself would only warn of an unknown name, and then run with the default.
    """
    defaults = {name: default for notebook in notebooks for name, default in defaults_of(notebook).items()}
    for name in given.keys() - defaults.keys():
        raise ValueError(f"unknown parameter {name!r}: these notebooks take {', '.join(sorted(defaults))}")
    values = {name: checked(name, value, defaults[name]) for name, value in given.items()}
    return {name: value for name, value in values.items() if value != defaults[name]}


def run_study(names: Sequence[str], given: Mapping[str, str], environment: Mapping[str, str]) -> Path:
    """Run the notebooks in turn, and return the report. `given` holds profile, data_dir, out and any others."""
    notebooks = find_notebooks(names)
    places = {name: checked(name, given[name], "") for name in PLACES}
    parameters = checked_parameters({name: given[name] for name in given.keys() - set(PLACES)}, notebooks)
    if places["profile"] == "full":
        full_digits(Path(places["data_dir"]).expanduser() if places["data_dir"] else None)
    check_device(environment.get("BSNN_DEVICE", "cpu"))
    os.environ.update(environment)
    folder = results_folder(Path(places["out"]).expanduser(), places["profile"], standard=not parameters)
    if folder.name != places["profile"]:
        # The notebooks that these parameters leave unchanged must write there too.
        os.environ["BSNN_CUSTOM"] = "1"
    with TemporaryDirectory() as jupyter:
        # Jupyter looks here first, so a user's own "python3" kernel cannot take this environment's place.
        # A kernel would log the interrupt that shuts it down as an error.
        write_kernel_spec(Path(jupyter, "kernels", "python3"), extra_arguments=["--IPKernelApp.log_level=CRITICAL"])
        os.environ["JUPYTER_PATH"] = jupyter
        for notebook in notebooks:
            start, taken = time.perf_counter(), defaults_of(notebook)
            values = {name: value for name, value in (places | parameters).items() if name in taken}
            _execute(notebook, folder / "notebooks" / notebook.name, values, jupyter)
            write_manifest(folder, notebook.stem, parameters, time.perf_counter() - start)
    return write_report(folder, places["profile"])


def _execute(notebook: Path, executed: Path, parameters: dict[str, Any], private_folder: str) -> None:
    # Over TCP, a kernel's traffic is open to the machine's other users, and each kernel warns of it.
    sockets = {"transport": "ipc", "ip": f"{private_folder}/kernel"} if os.name == "posix" else {}
    failure = None
    with replacing(executed) as partial:
        try:
            papermill.execute_notebook(
                notebook,
                partial,
                parameters,
                kernel_name="python3",
                progress_bar={"desc": f"{notebook.stem:26}"},
                request_save_on_cell_execute=False,
                config=Config(KernelManager=sockets),
            )
        except papermill.PapermillExecutionError as error:
            failure = error  # The executed notebook is kept all the same: it shows the traceback.
    if failure:
        raise NotebookError(
            f"{notebook.name} failed in cell In [{failure.exec_count}] ({failure.source.splitlines()[0]}): "
            f"{failure.ename}: {failure.evalue}. See {executed}"
        )
