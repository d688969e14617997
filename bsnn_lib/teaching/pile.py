"""A pile of unlabelled files: reading it, and copying out the images most worth labelling."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from bsnn_lib.atomic import write_new
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.plus.unlabelled.suggestion import suggest
from bsnn_lib.teaching.files.folders import image_files
from bsnn_lib.teaching.reading import read_each

NAMED = 5  # A large pile may have thousands of blanks.


def read_pile(pile: Path) -> tuple[list[Path], np.ndarray, list[str]]:
    """The usable files at any depth, their symbols, and a few lines on what was read and passed over."""
    errors: list[Exception] = []
    files = image_files(pile, errors.append)
    readings = dict(zip(files, read_each(files), strict=True))
    usable = {file: symbol for file, (symbol, _) in readings.items() if symbol is not None}
    remarks = [*map(str, errors), *(remark for _, remark in readings.values() if remark)]
    if not usable:
        raise ValueError(f"{pile}: holds no usable image ({remarks[0]})")
    lines = [f"Read {len(usable)} unlabelled images, and passed over {len(files) - len(usable)}."]
    lines += [f"  {remark}" for remark in remarks[:NAMED]]
    if len(remarks) > NAMED:
        lines.append(f"  and {len(remarks) - NAMED} more")
    return list(usable), np.array(list(usable.values())), lines


def copy_suggestions(pile: Path, count: int, folder: Path, model: ImageClassifier | None) -> Iterator[str]:
    """Copy the `count` files most worth labelling into `folder`. Yield a line at each step."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder}: is not a folder")
    files, symbols, lines = read_pile(pile)
    yield from lines
    chosen = suggest(symbols, count, model)
    folder.mkdir(parents=True, exist_ok=True)
    for index in chosen:
        _copy_under_a_free_name(files[index], folder)
    yield f"Copied {len(chosen)} images to {folder}. Sort them into one subfolder for each class."


def _copy_under_a_free_name(file: Path, folder: Path) -> None:
    content = file.read_bytes()
    for number in itertools.count(1):
        name = file.name if number == 1 else f"{file.stem} ({number}){file.suffix}"
        with suppress(FileExistsError):
            write_new(folder / name, content)
            return
