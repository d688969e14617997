"""The commands that teach a model and question it."""

import json
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from bsnn_lib.cli.console import Device, lasting_imports, narrate, one_line_errors
from bsnn_lib.cli.pages import Direction, Lines, Pages

app = typer.Typer()
SWITCHES = {"yes": "true", "true": "true", "no": "false", "false": "false"}


class Model(StrEnum):
    BSNNPlus = "BSNNPlus"
    BSNN = "BSNN"
    HMAX = "HMAX"
    Neocognitron = "Neocognitron"


def _parameters_among(words: list[str]) -> tuple[list[Path], dict[str, Any]]:
    """Typer has no option that repeats with two values, so `-p NAME VALUE` arrives among the arguments."""
    paths, parameters = [], {}
    while words:
        match words:
            case ["-p", name, value, *words]:
                try:
                    parameters[name] = json.loads(SWITCHES.get(value.lower(), value))
                except json.JSONDecodeError:
                    parameters[name] = value
            case [word, *words] if not word.startswith("-") or Path(word).exists():
                paths.append(Path(word))
            case _:
                raise ValueError(f"{word} is not an option of `bsnn fit`, or lacks its values")
    return paths, parameters


@app.command(context_settings={"ignore_unknown_options": True})
def fit(
    arguments: Annotated[list[str], typer.Argument(metavar="FOLDER_OR_SHEET... [-p NAME VALUE]...")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The model file to write.")] = None,
    model: Annotated[Model | None, typer.Option(case_sensitive=False, help="By default, BSNNPlus.")] = None,
    add_to: Annotated[Path | None, typer.Option(help="Teach this model more. Without -o, it is updated.")] = None,
    unlabelled: Annotated[Path | None, typer.Option(help="Also learn from this pile of unlabelled images.")] = None,
    pages: Pages = False,
    direction: Lines = Direction.ltr,
    skip_unusable: Annotated[
        bool, typer.Option("--skip-unusable", help="Leave out files that cannot be used.")
    ] = False,
    sheet: Annotated[Path | None, typer.Option(help="Write a PNG that shows how each file was read.")] = None,
    folds: Annotated[int, typer.Option(min=1, help="Folds of the cross-validation; 1 skips it.")] = 3,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes a new model's random choices.")] = 0,
    device: Device = "cpu",
) -> None:
    """Learn symbols, save the model, and say what it decided and how well it does.

    A folder holds a subfolder of images for each class. A sheet is a picture or a PDF with its labels in a .txt or
    .csv file of the same name.

    -p sets any parameter of the model, and so overrides a decision: -p turns none, -p size no, -p picture 0.
    """
    with one_line_errors():
        paths, parameters = _parameters_among(arguments)
        if not paths:
            raise ValueError("name a folder or a sheet to learn from")
        if pages and not unlabelled:
            raise ValueError("--pages says what --unlabelled names, and sheets need no option")
        target = output or add_to
        if target is None:
            raise ValueError("name the model file to write with -o")
        if model and add_to:
            raise ValueError("--model chooses a new model, so it cannot go with --add-to")
        if unlabelled and (add_to or model not in (None, Model.BSNNPlus)):
            raise ValueError("--unlabelled needs a new BSNNPlus, so it cannot go with --add-to or another --model")
        with lasting_imports():
            import bsnn_lib
            from bsnn_lib.models.parameters import check_device
            from bsnn_lib.teaching.fit import saved_learner, teach

            kind = getattr(bsnn_lib, model or Model.BSNNPlus)
        check_device(device)
        start = saved_learner(add_to, device) if add_to else kind(random_state=seed, device=device)
        for name, value in parameters.items():
            if name not in (defaults := start.get_params()):
                raise ValueError(f"{type(start).__name__} has no parameter {name}: it has {', '.join(defaults)}")
            start.set_params(**{name: str(value) if name == "variant" else value})
        narrate(
            teach(
                start,
                paths,
                target,
                folds,
                saved_in=add_to,
                pile=unlabelled,
                pages=pages,
                direction=direction,
                skip_unusable=skip_unusable,
                sheet=sheet,
            )
        )


@app.command()
def show(model: Annotated[Path, typer.Argument(help="A model file from `bsnn fit`.")]) -> None:
    """Say what a model knows, and what it decided from its examples."""
    from bsnn_lib.models.saving import load

    with one_line_errors():
        typer.echo(load(model).summary())


@app.command(context_settings={"ignore_unknown_options": True})  # A label may begin with a minus.
def forget(
    model: Annotated[Path, typer.Argument(help="A BSNNPlus or BSNN model file, which is updated.")],
    names: Annotated[
        list[str], typer.Argument(metavar="LABEL_OR_FILE...", help="A label wins over a like-named file.")
    ],
) -> None:
    """Remove classes or pictures from a model, which learns again from the rest."""
    from bsnn_lib.teaching import fit

    with one_line_errors():
        narrate(fit.forget(model, names))


@app.command()
def suggest(
    pile: Annotated[
        Path, typer.Argument(help="A folder of unlabelled images; with --pages, a file or folder of pages.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to copy them into.")],
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many images to choose.")] = 20,
    model: Annotated[Path | None, typer.Option(help="Prefer what this model is unsure of or finds unfamiliar.")] = None,
    pages: Pages = False,
) -> None:
    """Copy out the images that are most worth labelling. No file is moved or overwritten."""
    from bsnn_lib.models.saving import load
    from bsnn_lib.teaching.pile import copy_suggestions, cut_suggestions

    with one_line_errors():
        narrate((cut_suggestions if pages else copy_suggestions)(pile, count, output, load(model) if model else None))


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model file from `bsnn fit`.")],
    paths: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a CSV file that Excel opens.")] = None,
    device: Device = "cpu",
) -> None:
    """Classify images, and print CSV: path, label, probability, runner_up, familiar."""
    with lasting_imports():
        from bsnn_lib.models.saving import load
        from bsnn_lib.teaching.files.spreadsheet import csv_output
        from bsnn_lib.teaching.predict import write_answers

    failed = False
    with one_line_errors():
        classifier = load(model, device)
        with csv_output(output) as out:
            for remark in write_answers(classifier, paths, out):
                typer.echo(f"bsnn: {remark}", err=True)
                failed |= isinstance(remark, Exception)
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
        classifier = load(model)
        X = read_images(image, blanks=len(classifier.blank_classes_) > 0).X
        if output.suffix.lower() != ".png" or (output.exists() and any(map(output.samefile, [model, image]))):
            raise ValueError(f"{output}: -o must name a .png file other than the image and the model")
        figure = explanation_figure(classifier, X[0])
        with replacing(output) as partial:
            figure.savefig(partial, dpi=100)
        typer.echo(f"The answer is {classifier.predict(X)[0]}. Wrote {output}")
