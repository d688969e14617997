"""A model's answers for image files, as CSV."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.teaching.files.folders import image_files
from bsnn_lib.teaching.files.spreadsheet import csv_line, four_places
from bsnn_lib.teaching.pages.documents import is_pdf
from bsnn_lib.teaching.pages.votes import is_page
from bsnn_lib.teaching.reader.finding import MANY
from bsnn_lib.teaching.reading import BLANK, BLOCK, read_each


def write_answers(model: CalibratedClassifier, paths: Iterable[Path], out: TextIO) -> Iterator[Exception | str]:
    """Write a row for each image as it is classified. Yield an error for each path that cannot be, and any remarks."""
    out.write(csv_line("path", "label", "probability", "runner_up", "familiar"))
    files: list[Path] = []
    errors: list[Exception] = []
    for path in paths:
        try:
            files += image_files(path, errors.append)
        except (ValueError, OSError) as error:
            errors.append(error)
    yield from errors
    yield from (ValueError(f"{file}: a PDF is read with `bsnn read`") for file in files if is_pdf(file))
    files = [file for file in files if not is_pdf(file)]
    readings = zip(files, read_each(files, blanks=len(model.blank_classes_) > 0), strict=True)
    while batch := list(islice(readings, BLOCK)):
        for file, (symbol, remark) in batch:
            if symbol is None:
                yield ValueError(f"{file}: {MANY}" if remark.endswith(BLANK) and is_page(file) else remark)
            elif remark:
                yield remark
        if usable := [(file, symbol) for file, (symbol, _) in batch if symbol is not None]:
            X, classes = np.array([symbol for _, symbol in usable]), model.classes_
            answers = zip(usable, *model.assess(X), strict=True)
            for (file, symbol), proba, familiar in answers:
                # From afar a full page may pass for a blank or for one symbol, though not for a familiar symbol.
                if (symbol["blank"] or not familiar) and is_page(file):
                    yield ValueError(f"{file}: {MANY}")
                    continue
                label, runner_up = [*classes[np.argsort(-proba, kind="stable")[:2]], ""][:2]
                out.write(csv_line(str(file), label, four_places(proba.max()), runner_up, "yes" if familiar else "no"))
        out.flush()
