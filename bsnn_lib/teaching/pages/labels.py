"""The file of labels beside a sheet, as Notepad and Excel save it."""

import csv
import io
import math
import unicodedata
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import webencodings

from bsnn_lib.teaching.files.spreadsheet import from_text

BOX = ["left", "top", "right", "bottom"]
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
    text, table = sheet.with_suffix(".txt"), sheet.with_suffix(".csv")
    if text.exists() and table.exists():
        raise ValueError(f"{sheet}: both {text.name} and {table.name} lie beside it: keep the one that has its labels")
    if not (text.exists() or table.exists()):
        raise ValueError(f"{sheet}: its labels are missing: write a line for each row of symbols in {text.name}")
    return text if text.exists() else table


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


def labelled_boxes(path: Path, sheet: Path) -> list[Boxed]:
    """The rows of a CSV that have a label and are about this sheet."""
    text = _text(path)
    separator = max(",;\t", key=text.lower().partition("left")[2][:20].count)
    try:
        table = enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=separator), 1)
        rows = [(number, cells) for number, cells in table if "".join(cells).strip()]
    except csv.Error as error:
        raise ValueError(f"{path}: is no CSV file ({error})") from None
    header = [name.strip().lower() for name in rows[0][1]] if rows else []
    if missing := [name for name in ["label", *BOX] if name not in header]:
        raise ValueError(f"{path}: its first row must name the columns, and lacks {', '.join(missing)}")
    boxes, files = [], set()
    for number, cells in rows[1:]:
        row = dict(zip(header, [*map(str.strip, cells), *[""] * len(header)], strict=False))
        file = PureWindowsPath(from_text(row.get("path", "")))  # It takes either kind of slash.
        if not row["label"] or (file.name and file.stem != unicodedata.normalize("NFC", sheet.stem)):
            continue
        try:
            box, page = [float(row[name].replace(",", ".")) for name in BOX], int(row.get("page") or 1)
        except ValueError:
            raise ValueError(f"{path}, row {number}: the page and the box must be numbers") from None
        if not (all(map(math.isfinite, box)) and box[0] < box[2] and box[1] < box[3]):
            raise ValueError(f"{path}, row {number}: right must be more than left, and bottom more than top")
        if "".join(cells[len(header) :]).strip():
            raise ValueError(f"{path}, row {number}: has more cells than there are columns")
        boxes.append(Boxed(number, page, from_text(row["label"]), box))
        files.add(file)
    if len(named := sorted(str(file) for file in files if file.name)) > 1:
        raise ValueError(f"{path}: has rows for both {named[0]} and {named[1]}: keep those of {sheet.name} alone")
    if not boxes:
        hint = "; if the picture was renamed, delete the column of paths" if "path" in header else ""
        raise ValueError(f"{path}: has no labelled row for {sheet.name}{hint}")
    return boxes
