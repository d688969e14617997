"""From users' pictures to the records that the models take."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from PIL import Image
from torch import get_num_threads

from bsnn_lib.datasets.arrays import Labelled, stray_blanks
from bsnn_lib.imaging.chunks import side_by_side, single_precision
from bsnn_lib.progress import progress
from bsnn_lib.teaching.files.decoding import Source, Unusable, decoded
from bsnn_lib.teaching.files.folders import labelled_files
from bsnn_lib.teaching.reader.finding import GROUP, symbols_in
from bsnn_lib.teaching.reader.network import pretrained

MOST_PIXELS = 20_000_000  # that a thread holds before it looks at them
BLOCK = 1024  # pictures. Between blocks, the caller has all the cores to itself.
BLANK = "the image is blank"


class Reading(NamedTuple):
    symbol: np.void | None  # a record, or None if the picture is unusable
    remark: str  # One line that names the picture: why it is unusable, or what was left unread. Usually empty.


def read_images(paths: str | Source | Iterable[str | Source], blanks: bool = False) -> Labelled:
    """`X, y` from a folder with a subfolder for each class, a file, an open file, a Pillow image, an array, or a list.

    X has a record of each picture's symbol: see `imaging.records`. y is the subfolders' names; a file in no
    subfolder gets the name of the folder that it lies in, and a picture without a path gets "". A ValueError names
    every picture that cannot be used. That includes a blank one, unless it is in a class of blanks or `blanks` is set.
    """
    examples: list[tuple[Source, str]] = []
    for given in _listed(paths):
        is_path = isinstance(given, str | os.PathLike)
        if not (is_path or isinstance(given, Image.Image | np.ndarray) or hasattr(given, "read")):
            raise ValueError(f"expected a path, an open file, a Pillow image or an array, not {type(given).__name__}")
        examples += labelled_files(Path(given)) if is_path else [(given, "")]
    if not examples:
        raise ValueError("no paths were given")
    sources, labels = zip(*examples, strict=True)
    readings = read_each(sources, blanks) if blanks or len(sources) == 1 else read_examples(sources, labels)
    symbols, remarks = zip(*readings, strict=True)
    if faults := [remark for symbol, remark in zip(symbols, remarks, strict=True) if symbol is None]:
        raise ValueError("\n".join(faults))
    for remark in filter(None, remarks):
        warnings.warn(remark, stacklevel=2)
    return Labelled(np.array(symbols), np.array(labels))


def _listed(given: Any) -> Iterable[Any]:
    if isinstance(given, np.ndarray) and given.dtype.kind not in "OU":
        stack = given.ndim == 4 or (given.ndim == 3 and given.shape[2] > 4)
        return given if stack else [given]
    return (
        [given]
        if isinstance(given, str | bytes) or hasattr(given, "read") or not isinstance(given, Iterable)
        else given
    )


def read_examples(sources: Sequence[Source], labels: Sequence[str]) -> list[Reading]:
    """A reading of each source. A blank picture is usable only in a class of blanks."""
    readings = list(read_each(sources, blanks=True))
    if usable := [i for i, reading in enumerate(readings) if reading.symbol is not None]:
        X, y = np.array([readings[i].symbol for i in usable]), np.array(labels)[usable]
        for i in np.array(usable)[stray_blanks(X, y) | (X["blank"] & (y == ""))]:
            readings[i] = _named(i, sources[i], None, BLANK)
    return readings


def read_each(sources: Sequence[Source], blanks: bool = False) -> Iterator[Reading]:
    """A reading of each source in turn. Only a few pictures are in memory at a time."""
    # Open files and Pillow's images may share one stream, as the members of an archive do.
    workers = min(4, get_num_threads()) if all(isinstance(source, Path | np.ndarray) for source in sources) else 1
    pretrained()  # The network is built once, before any worker needs it.
    with progress(None, "reading", len(sources)) as bar:
        for start in range(0, len(sources), BLOCK):
            block, readings = range(len(sources))[start : start + BLOCK], []
            size = min(GROUP, math.ceil(len(block) / workers))
            groups = [{index: sources[index] for index in block[at : at + size]} for at in range(0, len(block), size)]
            with single_precision():
                for group in side_by_side(partial(_read_group, blanks=blanks), groups, workers):
                    readings += group
                    bar.update(len(group))
            yield from readings


def _read_group(group: dict[int, Source], blanks: bool) -> list[Reading]:
    found: dict[int, tuple[np.void | None, str]] = {}
    pictures: dict[int, Image.Image] = {}
    pixels, last = 0, max(group)
    for index, source in group.items():
        try:
            pictures[index] = decoded(source)
            pixels += math.prod(pictures[index].size)
        except Unusable as error:
            found[index] = None, str(error)
        if pictures and (pixels > MOST_PIXELS or index == last):
            for (at, picture), symbol in zip(pictures.items(), symbols_in(list(pictures.values())), strict=True):
                unread = f"only the first of its {pages} pages was read" if (pages := picture.info["pages"]) > 1 else ""
                fault = symbol if isinstance(symbol, str) else BLANK if symbol["blank"] and not blanks else ""
                found[at] = (None, fault) if fault else (cast(np.void, symbol), unread)
            pictures, pixels = {}, 0
    return [_named(index, source, *found[index]) for index, source in group.items()]


def _named(index: int, source: Source, symbol: np.void | None, remark: str) -> Reading:
    name = source if isinstance(source, Path) else getattr(source, "name", f"image {index}")
    return Reading(symbol, remark and f"{name}: {remark}")
