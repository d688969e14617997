"""A model's answers for image files, as CSV."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.teaching.decoding import image_files
from bsnn_lib.teaching.reading import read_batches

# A spreadsheet would run what starts like a formula, and turn 007, 1e3 or 1-2 into other numbers or dates.
NOT_TEXT = re.compile(r"\s*[=+\-@'].*|(?!(0|[1-9]\d{0,14})$)\d[\d.,:/%eE+\- ]*", re.DOTALL | re.ASCII)


def as_text(value: object) -> str:
    """`value` for a spreadsheet's cell: behind an apostrophe, if it is text that would be taken for something else."""
    return f"'{value}" if isinstance(value, str) and NOT_TEXT.fullmatch(value) else str(value)


def write_answers(model: ImageClassifier, paths: Iterable[Path], out: TextIO) -> Iterator[Exception]:
    """Write a row for each image as it is classified, and yield an error for each path or file that cannot be."""
    table = csv.writer(out, lineterminator="\n")
    table.writerow(["path", "label", "probability", "runner_up"])
    files = []
    for path in paths:
        try:
            files += image_files(path)
        except (ValueError, OSError) as error:
            yield error
    for symbols, errors in read_batches(files):
        yield from errors
        if symbols:
            names, images = zip(*symbols, strict=True)
            for name, proba in zip(names, model.predict_proba(np.stack(images)), strict=True):
                label, runner_up = model.classes_[np.argsort(-proba, kind="stable")[:2]]
                table.writerow([as_text(str(name)), as_text(label), f"{proba.max():.4f}", as_text(runner_up)])
            out.flush()
