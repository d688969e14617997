"""The `bsnn` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import sys
import warnings

import typer

from bsnn_lib.cli import pages, study, teaching

app = typer.Typer(
    help="Learn shapes from a few examples, and regenerate the BSNN study.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(teaching.app)
app.add_typer(pages.app)
app.add_typer(study.app)


@app.callback()
def main() -> None:
    # Labels come in any script, whereas redirected output may default to a code page.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Pillow's remarks on odd metadata and on size are about files that are read, or refused, all the same.
    warnings.filterwarnings("ignore", module="PIL")
    warnings.formatwarning = lambda message, *where, **more: f"bsnn: {message}\n"
