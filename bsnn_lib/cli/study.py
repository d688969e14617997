"""The commands that run the study and check its results."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from bsnn_lib.cli.console import Device, narrate, one_line_errors

app = typer.Typer()

Profile = Annotated[str, typer.Option(help="quick or full.")]
DataDir = Annotated[str, typer.Option(help="Holds mnist/ and omniglot/. By default, downloads to ./data.")]
Out = Annotated[str, typer.Option(help="Results go to OUT/PROFILE.")]
Results = Annotated[Path | None, typer.Argument(help="The folder that a run wrote: results/full, or else /quick.")]


def _or_usual(results: Path | None) -> Path:
    return results or Path("results/full" if Path("results/full").exists() else "results/quick")


# Typer has no option that repeats with two values, so `-p NAME VALUE` arrives among the arguments.
@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[NOTEBOOK]... [-p NAME VALUE]...")] = None,
    profile: Profile = "quick",
    data_dir: DataDir = "",
    out: Out = "results",
    jobs: Annotated[int | None, typer.Option(min=1, help="Parallel fits. By default, one for each core.")] = None,
    device: Annotated[str, typer.Option(help="cpu (the default), cuda, cuda:1, ...")] = "",
    scheduler: Annotated[str, typer.Option(metavar="ADDRESS", help="Run the fits on this Dask cluster.")] = "",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let -p replace a standard run.")] = False,
) -> None:
    """Run the study's notebooks: all, or those given by number, name or path. -p sets a notebook parameter."""
    from bsnn_lib.study.running.notebooks import NotebookError, run_study
    from bsnn_lib.study.running.options import Options

    names, given, words = [], {"profile": profile, "data_dir": data_dir, "out": out}, list(arguments or [])
    flags: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "device": device, "overwrite": overwrite}
    with one_line_errors(NotebookError):
        options = replace(Options.from_environment(), **{name: value for name, value in flags.items() if value})
        while words:
            match words:
                case ["-p", name, value, *words]:
                    given[name] = value
                case [word, *words] if not word.startswith("-"):
                    names.append(word)
                case _:
                    raise ValueError(f"{word} is not an option of `bsnn run`, or lacks its values")
        typer.echo(f"Wrote {run_study(names, given, options)}")


@app.command()
def verify(results: Results = None) -> None:
    """Say whether a run agrees with the published one. The exit status is 1 if not, and 3 if it cannot be compared."""
    from bsnn_lib.study.running import verification

    status, lines = verification.verify(_or_usual(results))
    narrate(iter(lines))
    raise typer.Exit(status)


@app.command()
def publish(
    results: Results = None,
    notebooks: Annotated[list[str] | None, typer.Argument(help="By default, all that the run holds.")] = None,
    drop: Annotated[list[str] | None, typer.Option(metavar="TABLE", help="Delete a table that is gone.")] = None,
    answers: Annotated[bool, typer.Option("--answers", help="Only rewrite the notebooks' opening answers.")] = False,
) -> None:
    """For maintainers: publish the results of a standard run, and rewrite the answers that open the notebooks."""
    from bsnn_lib.study.running import publishing
    from bsnn_lib.study.running.answers import write_answers

    with one_line_errors():
        if not answers:
            narrate(publishing.publish(_or_usual(results), notebooks or [], drop or []))
        narrate(write_answers())


@app.command()
def bench(
    names: Annotated[list[str] | None, typer.Argument(help="By default: peers, interfaces, pages, scaling.")] = None,
    profile: Profile = "quick",
    data_dir: DataDir = "",
    out: Out = "results",
    dinov2: Annotated[bool, typer.Option("--dinov2", help="Also compare with DINOv2-small, a download.")] = False,
    device: Device = "cpu",
) -> None:
    """Time the models beside their peers, on this machine. It takes several minutes, and needs the bench extra."""
    from bsnn_lib.models.parameters import check_device
    from bsnn_lib.study.bench.suite import run_benchmarks
    from bsnn_lib.study.protocol import Study

    with one_line_errors():
        check_device(device)
        chosen = [*(names or ["peers", "interfaces", "pages", "scaling"]), *["dinov2"] * dinov2]
        narrate(run_benchmarks(Study(profile, data_dir, out), chosen, device))
