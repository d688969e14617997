"""The file of labels beside a sheet, as Notepad and Excel save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import webencodings

from bsnn_lib.teaching.files.spreadsheet import from_text

BOX = ["left", "top", "right", "bottom"]
PIXELS = re.compile(r"(?![1-9]\d?[.,]\d{3}\Z)-?\d{1,9}([.,]\d+)?")  # "1,059" may be a thousand or one.
MOST_BYTES = 200_000_000


class Boxed(NamedTuple):
    """One row of a sheet's CSV."""

    row: int  # as a spreadsheet numbers it
    page: int
    label: str
    box: list[float]


def labels_beside(sheet: Path) -> Path:
    """The one of SHEET.txt and SHEET.csv that exists."""
    if not sheet.is_file():
        raise ValueError(f"{sheet}: {'is a folder, not a sheet' if sheet.exists() else 'no such file or folder'}")
    kinds = [[sheet.with_suffix(suffix) for suffix in (kind, kind.upper())] for kind in (".txt", ".csv")]
    match [next(filter(Path.exists, names)) for names in kinds if any(map(Path.exists, names))]:
        case [file]:
            return file
        case [text, table]:
            raise ValueError(f"{sheet}: both {text.name} and {table.name} lie beside it: keep the one with its labels")
    raise ValueError(f"{sheet}: its labels are missing: write a line for each row of symbols in {sheet.stem}.txt")


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path}: past the limit of {MOST_BYTES // 10**6} MB")
    try:
        text = webencodings.decode(path.read_bytes(), "utf-8", "strict")[0]  # A byte-order mark may say UTF-16.
    except UnicodeDecodeError:
        raise ValueError(f'{path}: its encoding is unknown: save it as UTF-8, which Excel calls "CSV UTF-8"') from None
    return unicodedata.normalize("NFC", text)


def labelled_rows(path: Path) -> list[list[str]]:
    """The labels on each line of a text file that has any."""
    # Editors put these invisible marks around right-to-left text.
    visible = _text(path).translate(dict.fromkeys([0x200E, 0x200F, 0x061C, 0xFEFF, *range(0x202A, 0x202F)]))
    rows = [line.split() for line in visible.splitlines() if line.strip()]
    if not rows:
        raise ValueError(f"{path}: holds no labels")
    return rows


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    text = _text(path)
    separator = re.search(r'(?i)(?:left|top)"? *([,;\t])', text)
    try:
        yield from enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=separator[1] if separator else ","), 1)
    except csv.Error as error:
        raise ValueError(f"{path}: is no CSV file ({error})") from None


def labelled_boxes(path: Path, sheet: Path) -> list[Boxed]:
    """The rows of a CSV that have a label and are about this sheet."""
    boxes, files = [], set()
    header: list[str] = []
    for number, cells in _rows(path):
        if not header:  # A title may stand above it.
            names = [name.strip().lower() for name in cells]
            header = names if {"label", *BOX} <= set(names) else []
            continue
        row = dict(zip(header, [*map(str.strip, cells), *[""] * len(header)], strict=False))
        file = PureWindowsPath(from_text(row.get("path", "")))  # It takes either kind of slash.
        if not row["label"] or (file.name and file.stem != unicodedata.normalize("NFC", sheet.stem)):
            continue
        for cell in (row[name] for name in BOX):
            if not PIXELS.fullmatch(cell):
                raise ValueError(f'{path}, row {number}: "{cell}" is no plain number of pixels, such as 1059')
        if not (page := row.get("page") or "1").isdecimal():
            raise ValueError(f'{path}, row {number}: "{page}" is no number of a page')
        box = [float(row[name].replace(",", ".")) for name in BOX]
        if not (box[0] < box[2] and box[1] < box[3]):
            raise ValueError(f"{path}, row {number}: right must be more than left, and bottom more than top")
        if "".join(cells[len(header) :]).strip():
            raise ValueError(f"{path}, row {number}: has more cells than there are columns")
        boxes.append(Boxed(number, int(page), from_text(row["label"]), box))
        files.add(file)
    if not header:
        raise ValueError(f"{path}: a row must name the columns label, left, top, right and bottom")
    if len(named := sorted(str(file) for file in files if file.name)) > 1:
        raise ValueError(f"{path}: has rows for both {named[0]} and {named[1]}: keep those of {sheet.name} alone")
    if not boxes:
        hint = "; if the picture was renamed, delete the column of paths" if "path" in header else ""
        raise ValueError(f"{path}: has no labelled row for {sheet.name}{hint}")
    return boxes
