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
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from bsnn_lib.atomic import replacing
from bsnn_lib.datasets.mnist import full_digits
from bsnn_lib.models.saving import check_device
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.manifest import write_manifest
from bsnn_lib.study.running.parameters import checked
from bsnn_lib.study.running.report import write_report
from bsnn_lib.study.running.shipped import NOTEBOOKS

PLACES = ("profile", "data_dir", "out")


class NotebookError(RuntimeError):
    """A cell failed, or the kernel died."""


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
    check_device(environment.get("BSNN_DEVICE", "cpu"))
    os.environ.update(environment)
    study = Study(
        places["profile"],
        places["data_dir"],
        places["out"],
        settings=parameters.get("settings"),
        standard=not parameters,
    )
    if study.profile == "full":
        full_digits(study.data_dir)
    places["profile"] = study.folder.name  # The notebooks that the parameters leave unchanged must write there too.
    for notebook in notebooks:
        start, taken, before = time.perf_counter(), defaults_of(notebook), _tables(study.folder)
        execute(notebook, study.folder, {name: value for name, value in (places | parameters).items() if name in taken})
        written = sorted(name for name, _ in _tables(study.folder) - before)
        write_manifest(study.folder, notebook, parameters, time.perf_counter() - start, written)
    return write_report(study.folder, study.profile)


def _tables(folder: Path) -> set[tuple[str, int]]:
    return {(path.stem, path.stat().st_mtime_ns) for path in folder.glob("[!.]*.csv")}


def execute(notebook: Path, results: Path, parameters: dict[str, Any]) -> None:
    """Run one notebook into `results`/notebooks. If it fails, it is kept all the same, to show how far it came."""
    executed, failure = results / "notebooks" / notebook.name, None
    # Over TCP, a kernel's traffic is open to the machine's other users. A socket's path must be short, unlike $TMPDIR.
    with TemporaryDirectory(dir="/tmp" if os.name == "posix" else None) as jupyter, replacing(executed) as partial:
        sockets = {"transport": "ipc", "ip": f"{jupyter}/kernel"} if os.name == "posix" else {}
        # A kernel would log the interrupt that shuts it down as an error.
        write_kernel_spec(Path(jupyter, "kernels", "python3"), extra_arguments=["--IPKernelApp.log_level=CRITICAL"])
        os.environ["JUPYTER_PATH"] = jupyter  # Jupyter looks here first, so a user's own "python3" kernel cannot win.
        os.environ["TQDM_DISABLE"] = "1"  # An executed notebook is no place for bars, and papermill has its own.
        try:
            papermill.execute_notebook(
                notebook,
                partial,
                parameters,
                kernel_name="python3",
                progress_bar={"desc": f"{notebook.stem:26}", "disable": False},
                config=Config(KernelManager=sockets),
            )
        except papermill.PapermillExecutionError as error:
            cell = f"In [{error.exec_count}] ({error.source.splitlines()[0]})"
            failure = f"failed in cell {cell}: {error.ename}: {error.evalue}"
        except DeadKernelError:
            failure = "lost its kernel, which may have run out of memory"
    if failure:
        raise NotebookError(f"{notebook.name} {failure}. See {executed}")
