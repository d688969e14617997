"""The commands that run the study and check its results."""

from pathlib import Path
from typing import Annotated

import typer

from bsnn_lib.cli.console import Device, one_line_errors

app = typer.Typer()

Profile = Annotated[str, typer.Option(help="quick or full.")]
DataDir = Annotated[str, typer.Option(help="Holds mnist/ and omniglot/. By default, downloads to ./data.")]
Out = Annotated[str, typer.Option(help="Results go to OUT/PROFILE.")]
Results = Annotated[Path, typer.Argument(help="The folder that a run wrote.")]


# Typer has no option that repeats with two values, so `-p NAME VALUE` arrives among the arguments.
@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[NOTEBOOK]... [-p NAME VALUE]...")] = None,
    profile: Profile = "quick",
    data_dir: DataDir = "",
    out: Out = "results",
    jobs: Annotated[int | None, typer.Option(min=1, help="Parallel fits. By default, one for each core.")] = None,
    device: Device = "cpu",
    scheduler: Annotated[str, typer.Option(metavar="ADDRESS", help="Run the fits on this Dask cluster.")] = "",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let -p replace a standard full run.")] = False,
) -> None:
    """Run the study's notebooks: all, or those given by number, name or path. -p sets a notebook parameter."""
    from bsnn_lib.study.running.notebooks import NotebookError, run_study

    names, given, words = [], {"profile": profile, "data_dir": data_dir, "out": out}, list(arguments or [])
    environment = {"BSNN_DEVICE": device, "BSNN_SCHEDULER": scheduler, "BSNN_OVERWRITE": "1" if overwrite else ""}
    if jobs:
        environment["BSNN_JOBS"] = str(jobs)
    with one_line_errors(NotebookError):
        while words:
            match words:
                case ["-p", name, value, *words]:
                    given[name] = value
                case [word, *words] if not word.startswith("-"):
                    names.append(word)
                case _:
                    raise ValueError(f"{word} is not an option of `bsnn run`, or lacks its values")
        typer.echo(f"Wrote {run_study(names, given, environment)}")


@app.command()
def verify(results: Results = Path("results/full")) -> None:
    """Say whether a run agrees with the published one. If it does not, the exit status is 1."""
    from bsnn_lib.study.running import verification

    with one_line_errors():
        agrees, lines = verification.verify(results)
        typer.echo("\n".join(lines))
    raise typer.Exit(int(not agrees))


@app.command()
def publish(results: Results = Path("results/full")) -> None:
    """For maintainers: make a standard full run the published one."""
    from bsnn_lib.study.running import verification

    with one_line_errors():
        typer.echo(verification.publish(results))


@app.command()
def bench(
    profile: Profile = "quick",
    data_dir: DataDir = "",
    out: Out = "results",
    dinov2: Annotated[bool, typer.Option("--dinov2", help="Also compare with DINOv2-small, a download.")] = False,
    device: Device = "cpu",
) -> None:
    """Time the models beside their peers, on this machine. It takes several minutes, and needs the bench extra."""
    from bsnn_lib.models.saving import check_device
    from bsnn_lib.study.protocol import Study
    from bsnn_lib.study.running.notebooks import NOTEBOOKS, NotebookError, execute

    with one_line_errors(NotebookError):
        check_device(device)
        folder = Study(profile, data_dir, out).folder
        parameters = {"profile": profile, "data_dir": data_dir, "out": out, "dinov2": dinov2, "device": device}
        execute(NOTEBOOKS / "tools" / "benchmarks.ipynb", folder, parameters)
        typer.echo((folder / "bench.md").read_text(encoding="utf-8"))
