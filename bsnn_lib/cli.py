"""The `bsnn` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Learn shapes from a few examples, and regenerate the BSNN study.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Profile = Annotated[str, typer.Option(help="quick or full.")]
DataDir = Annotated[str, typer.Option(help="Holds mnist/ and omniglot/. By default, downloads to ./data.")]
Out = Annotated[str, typer.Option(help="Results go to OUT/PROFILE.")]
Results = Annotated[Path, typer.Argument(help="The folder that a run wrote.")]
Device = Annotated[str, typer.Option(help="cpu, cuda, cuda:1, ...")]


@app.callback()
def main() -> None:
    # Labels come in any script, whereas redirected output may default to a code page.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Pillow's remarks on odd metadata and on size are about files that are read, or refused, all the same.
    warnings.filterwarnings("ignore", module="PIL")
    warnings.formatwarning = lambda message, *where, **more: f"bsnn: {message}\n"


@contextmanager
def one_line_errors(*kinds: type[Exception]) -> Iterator[None]:
    """Turn the errors that bad input causes into a message and exit status 1."""
    expected: tuple[type[Exception], ...] = (ValueError, OSError, *kinds)
    try:
        yield
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        stop_printing()
    except expected as error:
        for line in str(error).split("\n"):
            typer.echo(f"bsnn: {line}", err=True)
        raise typer.Exit(1) from None


def stop_printing() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def narrate(lines: Iterator[str]) -> None:
    """Print the lines of a piece of work, and finish it even if nobody reads them any more."""
    for line in lines:
        try:
            typer.echo(line)
        except BrokenPipeError:
            stop_printing()


class Model(StrEnum):
    BSNNPlus = "BSNNPlus"
    BSNN = "BSNN"
    HMAX = "HMAX"
    Neocognitron = "Neocognitron"


@app.command()
def fit(
    folder: Annotated[Path, typer.Argument(help="Holds one subfolder of images for each class.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The model file to write.")] = None,
    model: Annotated[Model | None, typer.Option(case_sensitive=False, help="By default, BSNNPlus.")] = None,
    add_to: Annotated[Path | None, typer.Option(help="Teach this model more. Without -o, it is updated.")] = None,
    unlabelled: Annotated[Path | None, typer.Option(help="Also learn from this pile of unlabelled images.")] = None,
    skip_unusable: Annotated[
        bool, typer.Option("--skip-unusable", help="Leave out files that cannot be used.")
    ] = False,
    sheet: Annotated[Path | None, typer.Option(help="Write a PNG that shows how each file was read.")] = None,
    folds: Annotated[int, typer.Option(min=1, help="Folds of the cross-validation; 1 skips it.")] = 3,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes a new model's random choices.")] = 0,
    device: Device = "cpu",
) -> None:
    """Learn the symbols in a folder, save the model, and report how well it does."""
    with one_line_errors():
        target = output or add_to
        if target is None:
            raise ValueError("name the model file to write with -o")
        if model and add_to:
            raise ValueError("--model chooses a new model, so it cannot go with --add-to")
        if unlabelled and (add_to or model not in (None, Model.BSNNPlus)):
            raise ValueError("--unlabelled needs a new BSNNPlus, so it cannot go with --add-to or another --model")
        import bsnn_lib
        from bsnn_lib.models.saving import check_device
        from bsnn_lib.teaching.fit import saved_learner, teach

        check_device(device)
        kind = getattr(bsnn_lib, model or Model.BSNNPlus)
        start = saved_learner(add_to, device) if add_to else kind(random_state=seed, device=device)
        narrate(
            teach(
                start, folder, target, folds, saved_in=add_to, pile=unlabelled, skip_unusable=skip_unusable, sheet=sheet
            )
        )


@app.command()
def suggest(
    pile: Annotated[Path, typer.Argument(help="A folder of unlabelled images.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to copy them into.")],
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many images to choose.")] = 20,
    model: Annotated[Path | None, typer.Option(help="Prefer what this model is unsure of or finds unfamiliar.")] = None,
) -> None:
    """Copy out the images that are most worth labelling. No file is moved or overwritten."""
    from bsnn_lib.models.saving import load
    from bsnn_lib.teaching.pile import copy_suggestions

    with one_line_errors():
        narrate(copy_suggestions(pile, count, output, load(model) if model else None))


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model file from `bsnn fit`.")],
    paths: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    device: Device = "cpu",
) -> None:
    """Classify images, and print CSV: path, label, probability, runner_up, familiar."""
    gc.disable()  # The imports make a great many lasting objects, which the collector would search again and again.
    from bsnn_lib.models.saving import load
    from bsnn_lib.teaching.predict import write_answers

    gc.freeze()
    gc.enable()
    failed = False
    with one_line_errors():
        for remark in write_answers(load(model, device), paths, sys.stdout):
            typer.echo(f"bsnn: {remark}", err=True)
            failed |= isinstance(remark, Exception)
        sys.stdout.flush()
    raise typer.Exit(int(failed))


@app.command()
def explain(
    model: Annotated[Path, typer.Argument(help="A BSNNPlus or BSNN model file.")],
    image: Annotated[Path, typer.Argument(help="One image file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG file to write.")],
) -> None:
    """Draw why a model answers as it does for one image."""
    from bsnn_lib import load, read_images
    from bsnn_lib.atomic import replacing
    from bsnn_lib.teaching.explanation import explanation_figure

    warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
    with one_line_errors():
        if image.is_dir():
            raise ValueError(f"{image}: is a folder, but explain takes one image")
        classifier, X = load(model), read_images(image).X
        if output.suffix.lower() != ".png" or (output.exists() and any(map(output.samefile, [model, image]))):
            raise ValueError(f"{output}: -o must name a .png file other than the image and the model")
        figure = explanation_figure(classifier, X[0])
        with replacing(output) as partial:
            figure.savefig(partial, dpi=100)
        typer.echo(f"The answer is {classifier.predict(X)[0]}. Wrote {output}")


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
