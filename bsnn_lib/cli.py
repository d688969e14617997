"""The `bsnn` command. Each command imports what it needs when it runs, so that `--help` is instant."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

app = typer.Typer(
    help="Learn shapes from a few examples, and regenerate the BSNN study.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def main() -> None:
    pass


@contextmanager
def one_line_errors(*kinds: type[Exception]) -> Iterator[None]:
    """Turn the errors that bad input causes into a message and exit status 1."""
    try:
        yield
    except (ValueError, OSError, *kinds) as error:
        typer.echo(f"bsnn: {error}", err=True)
        raise typer.Exit(1) from None


# Typer has no option that repeats with two values, so `-p NAME VALUE` arrives among the arguments.
@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[NOTEBOOK]... [-p NAME VALUE]...")] = None,
    profile: Annotated[str, typer.Option(help="quick or full.")] = "quick",
    data_dir: Annotated[str, typer.Option(help="Holds mnist/ and omniglot/. By default, downloads to ./data.")] = "",
    out: Annotated[str, typer.Option(help="Results go to OUT/PROFILE.")] = "results",
    jobs: Annotated[int | None, typer.Option(min=1, help="Parallel fits. By default, one for each core.")] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda, cuda:1, ...")] = "cpu",
    scheduler: Annotated[str, typer.Option(metavar="ADDRESS", help="Run the fits on this Dask cluster.")] = "",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let -p replace a standard full run.")] = False,
) -> None:
    """Run the study's notebooks: all, or those given by number, name or path. -p sets a notebook parameter."""
    from bsnn_lib.study.runner import NotebookError, run_study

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
