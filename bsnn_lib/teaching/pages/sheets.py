"""`read_sheet`: the symbols of a sheet, with the labels of the file beside it."""

import os
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.teaching.files.decoding import Unusable
from bsnn_lib.teaching.pages.boxes import records_in
from bsnn_lib.teaching.pages.documents import picture_of, save_new
from bsnn_lib.teaching.pages.labels import BOX, Boxed, labelled_boxes, labelled_rows, labels_beside
from bsnn_lib.teaching.pages.page import Page, each_page


def read_sheet(path: str | os.PathLike, direction: str = "ltr") -> Labelled:
    """`X, y` from a picture or a PDF, with the labels in the .txt or the .csv file of the same name.

    The text has a line for each row of symbols: one label for the whole row, or one for each symbol, in the order of
    `direction`. The table has the columns label, left, top, right and bottom. If they do not fit the sheet, a
    ValueError names the row.
    """
    sheet = Path(path)
    labels = labels_beside(sheet)
    return _by_rows(sheet, labels, direction) if labels.suffix.lower() == ".txt" else _by_boxes(sheet, labels)


def _by_rows(sheet: Path, file: Path, direction: str) -> Labelled:
    rows, records, labels, done = labelled_rows(file), [], [], 0
    for number, page in each_page(sheet, None, direction):
        if isinstance(page, Exception):
            raise page
        counts, last = np.bincount(page.table.line)[1:].tolist(), number == page.picture.info["pages"]
        own, total = rows[done : done + len(counts)], done + len(counts)
        if fault := _fault(own, counts, done) or (last and total < len(rows) and _missing(total, len(rows))):
            raise ValueError(f"{sheet} does not match {file.name}: {fault}. {_shown(sheet, page, done)}")
        for row, (line, symbols) in zip(own, page.table.groupby("line"), strict=True):
            kept = symbols.index if len(row) > 1 else symbols.index[_alike(symbols[BOX].to_numpy())]
            if odd := len(symbols) - len(kept):
                warnings.warn(
                    f"{sheet}, row {done + line}: left out {odd} whose size is far from the others'", stacklevel=3
                )
            records.append(page.X[kept])
            labels += row * (len(kept) // len(row))
        done = total
    return Labelled(np.concatenate(records), np.array(labels))


def _alike(boxes: np.ndarray) -> np.ndarray:
    """Which boxes of one class have about its size, as a speck or a form's corner mark has not."""
    sizes = np.log((boxes[:, 2:] - boxes[:, :2]).max(1))
    return abs(sizes - np.quantile(sizes, 0.5, method="higher")) < np.log(3)


def _fault(rows: list[list[str]], counts: list[int], before: int) -> str:
    """What is wrong with these rows of labels for lines of so many symbols, if anything."""
    for number, (row, count) in enumerate(zip(rows, counts, strict=False), before + 1):
        if len(row) not in (1, count):
            return f"row {number} has {len(row)} labels, but {count} symbol{' was' if count == 1 else 's were'} found"
    if len(counts) > len(rows):
        labelled, found = before + len(rows), before + len(counts)
        return f"there are labels for {labelled} rows, but {found} were found, so row {labelled + 1} has none"
    return ""


def _missing(found: int, wanted: int) -> str:
    return f"there are labels for {wanted} rows, but {found} were found, so row {found + 1} has no symbols"


def _shown(sheet: Path, page: Page, before: int) -> str:
    page.table["line"] += before
    picture, name = page.marked(), f"{sheet.stem}.found.png"
    try:
        path = save_new(picture, sheet.with_name(name))
    except OSError:  # The sheet's folder may be read-only.
        path = save_new(picture, Path(tempfile.mkdtemp(), name))
    return f"{path} shows each symbol with the number of its row."


def _by_boxes(sheet: Path, file: Path) -> Labelled:
    pages: dict[int, list[Boxed]] = defaultdict(list)
    for row in labelled_boxes(file, sheet):
        pages[row.page].append(row)
    records: dict[int, tuple] = {}
    faults = []
    for number, rows in pages.items():
        try:
            picture = _holding(picture_of(sheet, number), rows, file)
            found = list(records_in(picture, np.array([row.box for row in rows])))
        except Unusable as error:
            raise Unusable(f"{sheet}: {error}") from None
        faults += [row.row for row, record in zip(rows, found, strict=True) if record is None]
        records |= {row.row: (record, row.label) for row, record in zip(rows, found, strict=True)}
    if faults:
        more = f", as with {len(faults) - 1} more" if len(faults) > 1 else ""
        raise ValueError(f"{file}, row {min(faults)}: the box holds no single symbol of {sheet.name}{more}")
    X, y = zip(*(records[row] for row in sorted(records)), strict=True)
    return Labelled(np.array(X), np.array(y))


def _holding(picture: Image.Image, rows: list[Boxed], file: Path) -> Image.Image:
    """The picture, if the middle of every box lies on it."""
    for row, _, _, (left, top, right, bottom) in rows:
        if not (0 <= left + right < 2 * picture.width and 0 <= top + bottom < 2 * picture.height):
            raise ValueError(
                f"{file}, row {row}: the box lies outside the page's {picture.width}×{picture.height} pixels"
            )
    return picture
