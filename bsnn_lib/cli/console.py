"""What the commands share: how they print, and how they fail."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

Device = Annotated[str, typer.Option(help="cpu, cuda, cuda:1, ...")]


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


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Imports make a great many lasting objects, which the collector would otherwise search again and again."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def stop_printing() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def narrate(lines: Iterator[str]) -> None:
    """Print the lines of a piece of work, and finish it even if nobody reads them any more."""
    for line in lines:
        try:
            typer.echo(line)
        except BrokenPipeError:
            stop_printing()
