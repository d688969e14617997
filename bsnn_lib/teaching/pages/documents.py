"""The pages of users' files: pictures, many-page TIFFs and PDFs."""

import io
import math
import threading
from collections.abc import Sequence
from pathlib import Path

import pypdfium2 as pdfium
from PIL import Image

from bsnn_lib.atomic import write_new
from bsnn_lib.teaching.files import decoding
from bsnn_lib.teaching.files.decoding import Source, Unusable, decoded
from bsnn_lib.teaching.files.folders import image_files

SUFFIXES = decoding.SUFFIXES | {".pdf"}
MOST_PAGES = 2000  # in one file
DPI = 300
MOST_RENDERED = 36_000_000  # pixels. Programs that wrap a photo in a PDF often make its page a metre wide.
ONE_PDF = threading.Lock()  # PDFium is not thread-safe.
LOCKED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)


def page_files(paths: Sequence[Path]) -> tuple[list[Path], list[Exception]]:
    """The pictures and PDFs among these files and folders, and an error for each path that cannot be searched."""
    files: list[Path] = []
    errors: list[Exception] = []
    for path in paths:
        try:
            files += image_files(path, errors.append, SUFFIXES)
        except (ValueError, OSError) as error:
            errors.append(error)
    return files, errors


def is_pdf(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


def picture_of(source: Source, number: int) -> Image.Image:
    """The page of this `number`, counted from 1, as a viewer shows it. Its `info["pages"]` counts the file's pages."""
    if isinstance(source, Path) and is_pdf(source):
        return _rendered(source, number)
    try:
        picture = decoded(source, number - 1, shrink=False)
    except Unusable:
        if number != 1:
            _check(number, decoded(source).info["pages"])
        raise
    _check(number, picture.info["pages"])
    return picture


def _check(number: int, pages: int) -> None:
    if pages > MOST_PAGES:
        raise Unusable(f"its {pages:,} pages are past the limit of {MOST_PAGES:,}: split the file")
    if not 1 <= number <= pages:
        raise Unusable(f"there is no page {number}: the pages count from 1 to {pages}")


def _rendered(path: Path, number: int) -> Image.Image:
    try:
        with ONE_PDF, path.open("rb") as file, pdfium.PdfDocument(file) as document:
            _check(number, len(document))
            document.init_forms()  # or what was typed into a form's fields would not show
            page = document[number - 1]
            scale = min(DPI / 72, math.sqrt(MOST_RENDERED / math.prod(page.get_size())))
            picture = page.render(scale).to_pil().convert("RGB")
            picture.info = {"pages": len(document)}
            return picture
    except pdfium.PdfiumError as error:
        locked = error.err_code in LOCKED
        raise Unusable("locked: save a copy without the password" if locked else "damaged, or not a PDF") from None
    except OSError as error:
        raise Unusable(error.strerror) from None


def save_new(picture: Image.Image, path: Path) -> Path:
    """Write a PNG under this name or, if that is taken, the next free one. Return the name used."""
    picture.save(content := io.BytesIO(), "PNG", compress_level=1)
    return write_new(path, content.getvalue())
