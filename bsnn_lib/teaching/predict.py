"""A model's answers for image files, as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.teaching.folders import image_files
from bsnn_lib.teaching.reading import BLOCK, read_each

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


def _row(*cells: str) -> str:
    # The writer quotes a carriage return only if its own line ending has one.
    csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def write_answers(model: CalibratedClassifier, paths: Iterable[Path], out: TextIO) -> Iterator[Exception | str]:
    """Write a row for each image as it is classified. Yield an error for each path that cannot be, and any remarks."""
    out.write(_row("path", "label", "probability", "runner_up", "familiar"))
    files: list[Path] = []
    errors: list[Exception] = []
    for path in paths:
        try:
            files += image_files(path, errors.append)
        except (ValueError, OSError) as error:
            errors.append(error)
    yield from errors
    readings = zip(files, read_each(files), strict=True)
    while batch := list(islice(readings, BLOCK)):
        yield from (ValueError(remark) if symbol is None else remark for _, (symbol, remark) in batch if remark)
        if usable := [(file, symbol) for file, (symbol, _) in batch if symbol is not None]:
            X, classes = np.stack([symbol for _, symbol in usable]), model.classes_
            answers = zip(usable, *model.assess(X), strict=True)
            for (file, _), proba, familiar in answers:
                label, runner_up = [*map(as_text, classes[np.argsort(-proba, kind="stable")[:2]]), ""][:2]
                out.write(_row(as_text(str(file)), label, f"{proba.max():.4f}", runner_up, "yes" if familiar else "no"))
        out.flush()
