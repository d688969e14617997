"""The command that reads pages."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bsnn_lib.cli.console import Device, lasting_imports, one_line_errors

app = typer.Typer()


class Direction(StrEnum):
    ltr = "ltr"
    rtl = "rtl"
    ttb = "ttb"
    ttb_ltr = "ttb-ltr"


Lines = Annotated[
    Direction, typer.Option(help="How lines run: to the right, to the left, or down, from the right or the left.")
]
Pages = Annotated[bool, typer.Option("--pages", help="The pile is pages: use the symbols on them.")]


@app.command()
def read(
    model: Annotated[Path, typer.Argument(help="A model file from `bsnn fit`.")],
    pages: Annotated[list[Path], typer.Argument(help="Pictures, TIFFs or PDFs, or folders of them.")],
    text: Annotated[bool, typer.Option("--text", help="Print lines of labels in place of the CSV.")] = False,
    show: Annotated[Path | None, typer.Option(help="Draw each page's boxes and labels into this folder.")] = None,
    coco: Annotated[Path | None, typer.Option(help="Write this JSON file for labelling tools.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV here, or with --text, the text to a .txt file.")
    ] = None,
    direction: Lines = Direction.ltr,
    device: Device = "cpu",
) -> None:
    """Find and classify the symbols on pages, and print CSV in reading order."""
    with lasting_imports():
        from bsnn_lib.models.saving import load
        from bsnn_lib.teaching.pages.transcription import transcribe

    failed = False
    with one_line_errors():
        for error in transcribe(load(model, device), pages, direction, output=output, text=text, show=show, coco=coco):
            typer.echo(f"bsnn: {error}", err=True)
            failed = True
    raise typer.Exit(int(failed))
