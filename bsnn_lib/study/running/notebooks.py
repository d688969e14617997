"""`bsnn run`: check the parameters, execute the notebooks with papermill, and write the manifest and the report."""

import ast
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import papermill
from ipykernel.kernelspec import write_kernel_spec
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError

from bsnn_lib.atomic import replacing
from bsnn_lib.datasets.mnist import full_digits
from bsnn_lib.models.parameters import check_device
from bsnn_lib.progress import progress
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.manifest import recorded, results_folder
from bsnn_lib.study.running.options import Options
from bsnn_lib.study.running.parameters import PLACES, checked, departures
from bsnn_lib.study.running.report.pages import write_report
from bsnn_lib.study.running.shipped import NOTEBOOKS

LANES = 4  # notebooks at a time, at most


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


def checked_parameters(given: Mapping[str, str], notebooks: Sequence[Path]) -> dict[Path, dict[str, Any]]:
    """Each notebook's values: its own, but for those given, which get their proper types.

    papermill itself would only warn of an unknown name, and then run with the default.
    """
    saved = {notebook: defaults_of(notebook) for notebook in notebooks}
    known = {name for defaults in saved.values() for name in defaults}
    for name in given.keys() - known - set(PLACES):
        raise ValueError(f"unknown parameter {name!r}: these notebooks take {', '.join(sorted(known))}")
    return {
        notebook: defaults | {name: checked(name, given[name], defaults[name]) for name in given.keys() & defaults}
        for notebook, defaults in saved.items()
    }


def run_study(names: Sequence[str], given: Mapping[str, str], options: Options) -> Path:
    """Run the notebooks, and return the report. `given` holds profile, data_dir, out and any others."""
    values = checked_parameters(given, find_notebooks(names))
    changed = {notebook: departures(notebook.stem, its) for notebook, its in values.items()}
    check_device(options.device)
    study = Study(*(given[name] for name in PLACES))
    for its in values.values():
        study.bsnn(**its.get("settings", {}))  # A bad setting stops the run before any work.
    if study.profile == "full":
        full_digits(study.data_dir)
    # A notebook from elsewhere may be an edited copy of ours, which writes the same files.
    foreign = any(notebook.resolve().parent != NOTEBOOKS.resolve() for notebook in values)
    options = replace(options, experiment=options.experiment or foreign or any(changed.values()))
    folder = results_folder(study.out, study.profile, options.experiment, options.overwrite)
    # The quick profile's fits are short, so its time goes into figures and start-up, which only whole notebooks share.
    cores = options.jobs or joblib.cpu_count()
    lanes = min(len(values), cores, LANES) if study.profile == "quick" and not options.scheduler else 1

    def run(notebook: Path) -> str:
        passed = {name: value for name, value in values[notebook].items() if name in given}
        try:
            with recorded(folder, notebook.stem, changed[notebook], options.device) as written:
                marks = execute(notebook, folder, passed, replace(options, jobs=cores // lanes), bar=lanes == 1)
                written.tables, written.figures = ([m[key] for m in marks if key in m] for key in ("table", "figure"))
        except NotebookError as error:
            return str(error)
        return ""

    first, *others = values
    if lanes == 1:
        failures = list(map(run, values))
    else:
        # The first notebook makes the fits that the next ones share, so the other lanes start from the end.
        with ThreadPool(lanes) as pool:
            failures = list(progress(pool.imap_unordered(run, [first, *others[::-1]]), "notebooks", len(values), 0))
    report = write_report(folder, study.profile)
    if any(failures):
        raise NotebookError("\n".join(sorted(filter(None, failures))))
    return report


def execute(notebook: Path, results: Path, parameters: dict[str, Any], options: Options, bar: bool) -> list[dict]:
    """Run one notebook into `results`/notebooks, and return its outputs' metadata, which name its tables and figures.

    If it fails, it is kept all the same, to show how far it came.
    """
    executed, failure = results / "notebooks" / notebook.name, None
    # Over TCP, a kernel's traffic is open to the machine's other users. A socket's path must be short, unlike $TMPDIR.
    with TemporaryDirectory(dir="/tmp" if os.name == "posix" else None) as jupyter, replacing(executed) as partial:
        sockets = {"transport": "ipc", "ip": f"{jupyter}/kernel"} if os.name == "posix" else {}
        # An executed notebook is no place for bars, and papermill has its own.
        environment = options.as_environment() | {"TQDM_DISABLE": "1"}
        # Sums depend on the number of threads, so on one thread the results are the same for any number of jobs.
        environment |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
        # A kernel would log the interrupt that shuts it down as an error.
        write_kernel_spec(Path(jupyter, "python3"), {"env": environment}, ["--IPKernelApp.log_level=CRITICAL"])
        # Jupyter looks nowhere else, so a user's own "python3" kernel cannot win.
        kernels = KernelSpecManager(kernel_dirs=[jupyter])
        manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=kernels, **sockets)
        try:
            done = papermill.execute_notebook(
                notebook,
                partial,
                parameters,
                kernel_name="python3",
                progress_bar={"desc": f"{notebook.stem:26}", "disable": not bar},
                km=manager,
            )
        except papermill.PapermillExecutionError as error:
            cell = f"In [{error.exec_count}] ({error.source.splitlines()[0]})"
            failure = f"failed in cell {cell}: {error.ename}: {error.evalue}"
        except DeadKernelError:
            failure = "lost its kernel, which may have run out of memory"
        finally:
            if manager.has_kernel:
                run_sync(manager.shutdown_kernel)()
    if failure:
        raise NotebookError(f"{notebook.name} {failure}. See {executed}")
    return [output.get("metadata", {}) for cell in done.cells for output in cell.get("outputs", [])]
