"""`bsnn read`: pages to CSV, text, marked pictures and COCO, one page at a time."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

from PIL import Image

from bsnn_lib.atomic import replacing
from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.progress import progress
from bsnn_lib.teaching.files.spreadsheet import csv_line, csv_output, four_places
from bsnn_lib.teaching.pages.documents import page_files, save_new
from bsnn_lib.teaching.pages.labels import BOX
from bsnn_lib.teaching.pages.page import COLUMNS, Page, each_page


def transcribe(
    model: CalibratedClassifier,
    paths: Sequence[Path],
    direction: str = "ltr",
    *,
    output: Path | None = None,
    text: bool = False,
    show: Path | None = None,
    coco: Path | None = None,
) -> Iterator[Exception]:
    """Write all that is asked for as each page is read. Yield an error for each file or page that cannot be."""
    if show and show.exists() and not show.is_dir():
        raise ValueError(f"{show}: --show must name a folder")
    if coco and (coco.suffix.lower() != ".json" or (output and output.resolve() == coco.resolve())):
        raise ValueError(f"{coco}: --coco must name a .json file of its own")
    files, errors = page_files(paths)
    yield from errors
    text_file = output if text and output and output.suffix.lower() == ".txt" else None
    with ExitStack() as stack:
        rows = stack.enter_context(csv_output(output)) if not text or (output and not text_file) else None
        lines = stack.enter_context(_text_output(text_file)) if text else None
        export = stack.enter_context(_coco_output(coco, model)) if coco else None
        if rows:
            rows.write(csv_line(*COLUMNS))
        bar, apart = stack.enter_context(progress(None, "pages")), ""
        for file in files:
            for number, page in each_page(file, model, direction):
                bar.update()
                if isinstance(page, Exception):
                    yield page
                    continue
                name = file.stem + (f"-{number}" if page.picture.info["pages"] > 1 else "")
                if rows:
                    _write_rows(page, rows)
                if lines and page.text:
                    print(apart + page.text, file=lines, flush=True)
                    apart = "\n"
                if show:
                    save_new(page.marked(), show / f"{name}.read.png")
                if export:
                    export.add(page, file, name)


def _write_rows(page: Page, out: TextIO) -> None:
    for *cells, probability, runner_up, familiar in page.table.itertuples(index=False):
        out.write(csv_line(*cells, four_places(probability), runner_up, "yes" if familiar else "no"))
    out.flush()


@contextmanager
def _text_output(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace") as out:
        yield out
        if not out.tell() and path.is_file():
            raise ValueError(f"there is no text, so {path} is left as it was")


class _Coco:
    """A COCO data set in the making. Its annotations wait in a file, so that memory does not grow."""

    def __init__(self, path: Path, model: CalibratedClassifier, annotations: TextIO) -> None:
        self.path, self.annotations, self.count = path, annotations, 0
        self.categories = {str(label): index for index, label in enumerate(model.classes_, 1)}
        self.images: list[dict] = []

    def add(self, page: Page, file: Path, name: str) -> None:
        if not _shown_as_stored(file, page.picture):
            file = save_new(page.picture, self.path.with_name(f"{self.path.stem}-pages") / f"{name}.png")
        try:
            place = Path(os.path.relpath(file.resolve(), self.path.resolve().parent))
        except ValueError:  # on another drive
            place = file.resolve()
        image, (width, height) = len(self.images) + 1, page.picture.size
        self.images.append({"id": image, "file_name": place.as_posix(), "width": width, "height": height})
        for left, top, right, bottom, label, score in page.table[[*BOX, "label", "probability"]].itertuples(
            index=False
        ):
            self.count += 1
            entry = {"id": self.count, "image_id": image, "category_id": self.categories[str(label)], "iscrowd": 0}
            shape = {"bbox": [left, top, right - left, bottom - top], "area": (right - left) * (bottom - top)}
            outline = {"segmentation": [[left, top, right, top, right, bottom, left, bottom]], "score": round(score, 4)}
            self.annotations.write(",\n" * (self.count > 1) + json.dumps(entry | shape | outline))


def _shown_as_stored(file: Path, picture: Image.Image) -> bool:
    """Whether every labelling tool would open the file as this very picture."""
    if file.suffix.lower() not in (".png", ".jpg", ".jpeg") or picture.info["pages"] > 1:
        return False
    with Image.open(file) as stored:
        return stored.getexif().get(0x0112, 1) == 1 and stored.size == picture.size  # the tag of orientation


@contextmanager
def _coco_output(path: Path, model: CalibratedClassifier) -> Iterator[_Coco]:
    with replacing(path) as partial, partial.open("w") as out, TemporaryFile("w+") as annotations:
        yield (export := _Coco(path, model, annotations))
        if not export.images and path.is_file():
            raise ValueError(f"no page was read, so {path} is left as it was")
        categories = [{"id": index, "name": name} for name, index in export.categories.items()]
        head = {"info": {"description": "Labelled by a model"}, "images": export.images, "categories": categories}
        out.write(json.dumps(head).removesuffix("}") + ', "annotations": [\n')
        annotations.seek(0)
        shutil.copyfileobj(annotations, out)
        out.write("\n]}\n")
