"""CSV that a spreadsheet shows as it was written."""

import codecs
import csv
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import TextIO

from bsnn_lib.atomic import replacing

# What a spreadsheet would run as a formula, or turn into a truth value, an error, another number, a date or a time.
MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)"
)
NOT_TEXT = re.compile(
    rf"""\s*( [=+\-@'].* | true | false | \#[a-z][a-z/0_]+[!?]?
    | (?=.*\d) ( [\d.,:/%+\-\s()$€£¥] | (?<=[\d.])e | (?<=\d)t(?=\d\d:) | (?<=[\d\s])[ap]m | {MONTH} )+ )\s*""",
    re.DOTALL | re.ASCII | re.IGNORECASE | re.VERBOSE,
)
WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,14}")


def as_text(value: object) -> str:
    """`value` for a spreadsheet's cell: behind an apostrophe, if it is text that would be taken for something else."""
    at_risk = isinstance(value, str) and NOT_TEXT.fullmatch(value) and not WHOLE_NUMBER.fullmatch(value)
    return f"'{value}" if at_risk else str(value)


def from_text(cell: str) -> str:
    """The inverse of `as_text`. An apostrophe that it would not have added stays, since a person typed that."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def four_places(number: float) -> Decimal:
    """A probability for `csv_line`, which would mark a formatted string as text."""
    return Decimal(f"{number:.4f}")


def csv_line(*cells: object) -> str:
    """One row, with its line ending. Each string in it stays text."""
    # The writer quotes a carriage return only if its own line ending has one.
    csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(map(as_text, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


@contextmanager
def csv_output(path: Path | None) -> Iterator[TextIO]:
    """Standard output, or a file that appears once it is whole. A header without rows replaces no earlier answers."""
    if path is None:
        yield sys.stdout
        sys.stdout.flush()
        return
    earlier = path.is_file() and path.stat().st_size > 0
    if earlier and path.suffix.lower() not in (".csv", ".txt"):
        with path.open("rb") as file:
            if file.read(3) != codecs.BOM_UTF8:
                raise ValueError(f"{path}: exists and is no CSV file; remove it, or choose another name")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"{path}: cannot be written: it is read-only")
    with replacing(path) as partial:
        # Without the byte order mark, Excel takes the file to be in the system's code page.
        with partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as out:
            yield out
        if earlier:
            with partial.open("rb") as file:
                if not list(islice(file, 1, 2)):
                    raise ValueError(f"there are no answers, so {path} is left as it was")
