"""A pile of unlabelled files: reading it, and copying out the images most worth labelling."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bsnn_lib.atomic import write_new
from bsnn_lib.models.base import CalibratedClassifier, ImageClassifier
from bsnn_lib.models.plus.unlabelled.suggestion import suggest
from bsnn_lib.progress import progress
from bsnn_lib.teaching.files.folders import image_files
from bsnn_lib.teaching.pages.boxes import pictures_in
from bsnn_lib.teaching.pages.documents import page_files, picture_of, save_new
from bsnn_lib.teaching.pages.labels import BOX
from bsnn_lib.teaching.pages.page import each_page
from bsnn_lib.teaching.reading import read_each

NAMED = 5  # A large pile may have thousands of blanks.


class PileOfFiles(NamedTuple):
    files: list[Path]
    X: np.ndarray  # their records
    remarks: list[str]  # a few lines on what was read and passed over


def read_pile(pile: str | os.PathLike) -> PileOfFiles:
    """The usable files of a folder, at any depth and by name."""
    errors: list[Exception] = []
    files = image_files(Path(pile), errors.append)
    readings = dict(zip(files, read_each(files), strict=True))
    usable = {file: symbol for file, (symbol, _) in readings.items() if symbol is not None}
    remarks = [*map(str, errors), *(remark for _, remark in readings.values() if remark)]
    if not usable:
        raise ValueError(f"{pile}: holds no usable image ({remarks[0]})")
    lines = [f"Read {len(usable)} unlabelled images, and passed over {len(files) - len(usable)}."]
    lines += [f"  {remark}" for remark in remarks[:NAMED]]
    if len(remarks) > NAMED:
        lines.append(f"  and {len(remarks) - NAMED} more")
    return PileOfFiles(list(usable), np.array(list(usable.values())), lines)


def read_pages(pile: Path, model: CalibratedClassifier | None = None) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """Where each symbol of a file's or a folder's pages lies, their records, and a few lines on what was read."""
    files, errors = page_files([pile])
    tables, records = [], []
    for _, page in progress((page for file in files for page in each_page(file, model)), "pages"):
        if isinstance(page, Exception):
            errors.append(page)
        else:
            tables.append(page.table[["path", "page", *BOX]])
            records.append(page.X)
    if not sum(map(len, records)):
        raise ValueError("\n".join([*map(str, errors[:NAMED]), f"{pile}: holds no page with symbols"]))
    lines = [f"Found {sum(map(len, records))} unlabelled symbols on {len(records)} page{'s' * (len(records) > 1)}."]
    return pd.concat(tables), np.concatenate(records), lines + [f"  {error}" for error in errors]


def cut_suggestions(pile: Path, count: int, folder: Path, model: CalibratedClassifier | None) -> Iterator[str]:
    """Write the `count` symbols of some pages that are most worth labelling into `folder`."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder}: is not a folder")
    places, symbols, lines = read_pages(pile, model)
    yield from lines
    chosen = places.iloc[suggest(symbols, count, model)]
    for (path, number), some in chosen.groupby(["path", "page"]):
        boxes = some[BOX].to_numpy()
        for (left, top, *_), picture in zip(boxes, pictures_in(picture_of(Path(path), number), boxes), strict=True):
            save_new(picture, folder / f"{Path(path).stem}-p{number}-x{left}-y{top}.png")
    yield f"Wrote {len(chosen)} symbols to {folder}. Sort them into one subfolder for each class."


def copy_suggestions(pile: Path, count: int, folder: Path, model: ImageClassifier | None) -> Iterator[str]:
    """Copy the `count` files most worth labelling into `folder`. Yield a line at each step."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder}: is not a folder")
    files, symbols, lines = read_pile(pile)
    yield from lines
    chosen = suggest(symbols, count, model)
    folder.mkdir(parents=True, exist_ok=True)
    for index in chosen:
        write_new(folder / files[index].name, files[index].read_bytes())
    yield f"Copied {len(chosen)} images to {folder}. Sort them into one subfolder for each class."
