"""Finding users' image files, and labelling them by their folders."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from bsnn_lib.teaching.files.decoding import SUFFIXES

# Hidden names are litter, except a number or dots alone, such as ".5" and "...", which may well name symbols.
LITTER = re.compile(r"(?!\.\d+\Z|\.+\Z)\..*|__MACOSX|@eaDir", re.DOTALL)
SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


def _raise(error: Exception) -> None:
    raise error


def image_files(
    path: Path, on_error: Callable[[Exception], None] = _raise, suffixes: Collection[str] = SUFFIXES
) -> list[Path]:
    """The file itself, or the images at any depth in a folder, by name. `on_error` gets each unreadable folder."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    files = list(_walk(path, [], on_error, suffixes)) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{path}: the folder holds no image files")
    return files


def _entries(folder: Path, above: list[Path], suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """A folder's subfolders and image files, less litter, and less links that lead back to it or to `above`."""
    inside = [place.resolve() for place in (*above, folder)]
    return [
        entry
        for entry in sorted(folder.iterdir())
        if not LITTER.fullmatch(entry.name)
        and (
            not any(place.is_relative_to(entry.resolve()) for place in inside)
            if entry.is_dir()
            else entry.suffix.lower() in suffixes
        )
    ]


def _walk(
    folder: Path, above: list[Path], on_error: Callable[[Exception], None], suffixes: Collection[str]
) -> Iterator[Path]:
    try:
        entries = _entries(folder, above, suffixes)
    except OSError as error:
        on_error(OSError(f"{folder}: {error.strerror}"))
        return
    for entry in entries:
        yield from _walk(entry, [*above, folder], on_error, suffixes) if entry.is_dir() else [entry]


def labelled_files(path: Path) -> list[tuple[Path, str]]:
    """The files that `read_images(path)` reads, in its order, each with its label."""
    entries = _entries(path, []) if path.is_dir() else []
    classes = [entry for entry in entries if entry.is_dir()]
    if not classes:
        return [(file, _label(file.parent)) for file in image_files(path)]
    if loose := [entry for entry in entries if not entry.is_dir()]:
        raise ValueError(f"{loose[0]}: lies beside the class folders: move it into one, or out of {path}")
    examples, only_splits = [], len(classes) > 1 and all(folder.name.lower() in SPLITS for folder in classes)
    for folder in classes:
        files = list(_walk(folder, [path], _raise, SUFFIXES))
        if not files:
            raise ValueError(f"{folder}: the folder holds no image files")
        # A class of railway trains holds pictures, whereas a training set holds folders or lies beside a test set.
        nested = len({file.parent for file in files} - {folder}) > 1
        if folder.name.lower() in SPLITS and (nested or only_splits):
            raise ValueError(f"{folder}: looks like a part of a data set: name the folder that holds the class folders")
        examples += [(file, _label(folder)) for file in files]
    return examples


def _label(folder: Path) -> str:
    # macOS stores é as e and an accent, which would be another class than the é of other systems.
    return unicodedata.normalize("NFC", Path(os.path.abspath(folder)).name)  # noqa: PTH100 (a link keeps its name)
