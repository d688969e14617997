"""`read_page`: a page's symbols in reading order, with a model's answers."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image

from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.teaching.files.decoding import Source, Unusable
from bsnn_lib.teaching.pages.cutting import cut
from bsnn_lib.teaching.pages.documents import picture_of
from bsnn_lib.teaching.pages.labels import BOX
from bsnn_lib.teaching.pages.order import DIRECTIONS, lines_of, turned, word_starts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = ["path", "page", "line", *BOX, "label", "probability", "runner_up", "familiar"]
UNSURE = 0.5  # Below this probability, an answer is drawn as doubtful.


@dataclass(eq=False)
class Page:
    picture: Image.Image = field(repr=False)  # as a viewer shows it. The boxes are in its pixels.
    X: np.ndarray = field(repr=False)  # a record for each symbol
    table: pd.DataFrame = field(repr=False)  # a row for each symbol, with COLUMNS
    text: str

    def marked(self) -> Image.Image:
        """The picture with each symbol's box and label, or its line's number if there was no model."""
        from bsnn_lib.teaching.pages.drawing import marked

        table, boxes = self.table, self.table[BOX].to_numpy()
        if table.probability.isna().all():
            return marked(self.picture, boxes, table.line.astype(str).tolist(), [False] * len(table))
        doubtful = ~table.familiar | (table.probability < UNSURE)
        return marked(self.picture, boxes, table.label.astype(str).tolist(), doubtful.tolist())

    def plot(self) -> "Figure":
        """`marked()` as a Matplotlib figure."""
        import matplotlib.pyplot as plt

        picture = self.marked()
        inches = (7 * np.divide(picture.size, max(picture.size))).clip(1).tolist()
        figure, axes = plt.subplots(figsize=inches, layout="constrained")
        axes.imshow(picture)
        axes.set_axis_off()
        plt.close(figure)  # or a notebook would show it twice
        return figure


def read_page(
    source: str | Source, model: CalibratedClassifier | None = None, page: int | None = None, direction: str = "ltr"
) -> Page:
    """The symbols on a picture or a PDF's page, given as a path, an open picture file, a Pillow image or an array.

    A `model` labels them, and chooses among the ways to cut them apart. `page` counts from 1. Lines run in the
    `direction` "ltr", "rtl", "ttb" (columns, from the right) or "ttb-ltr".
    """
    source = Path(source) if isinstance(source, str | os.PathLike) else source
    name = str(source if isinstance(source, Path) else getattr(source, "name", "image"))
    number = 1 if page is None else page
    try:
        result = _page_of(picture_of(source, number), model, direction, name, number)
    except Unusable as error:
        raise Unusable(f"{name}: {error}") from None
    if page is None and (pages := result.picture.info["pages"]) > 1:
        warnings.warn(f"{name}: only the first of its {pages} pages was read: see `page`", stacklevel=2)
    return result


def each_page(
    path: Path, model: CalibratedClassifier | None, direction: str = "ltr"
) -> Iterator[tuple[int, Page | Unusable]]:
    """Every page of a file with its number, one at a time, or why it cannot be read."""
    number, pages = 0, 1
    while (number := number + 1) <= pages:
        try:
            picture = picture_of(path, number)
            pages = picture.info["pages"]
            yield number, _page_of(picture, model, direction, str(path), number)
        except Unusable as error:
            yield number, Unusable(f"{path}{f', page {number}' if pages > 1 else ''}: {error}")


def _page_of(picture: Image.Image, model: CalibratedClassifier | None, direction: str, path: str, number: int) -> Page:
    if direction not in DIRECTIONS:
        raise ValueError(f"the direction must be one of {', '.join(DIRECTIONS)}, not {direction!r}")
    boxes, X, proba, familiar = cut(picture, model, direction)
    along = turned(boxes, direction)
    lines = lines_of(along)
    order = np.concatenate([np.zeros(0, int), *lines])
    table = pd.DataFrame(boxes[order], columns=BOX).assign(path=path, page=number)
    table["line"] = np.repeat(np.arange(len(lines)) + 1, list(map(len, lines)))
    if model is None:
        return Page(picture, X[order], table.reindex(columns=COLUMNS), "")
    ranked = model.classes_[np.argsort(-proba, axis=1, kind="stable")[:, :2]]
    table["label"], table["runner_up"] = ranked[order, 0], ranked[order, 1] if ranked.shape[1] > 1 else ""
    table["probability"], table["familiar"] = proba[order].max(1), familiar[order]
    # Labels of several characters have to be told apart, so they get a space, and words three.
    between = np.array(["", " "] if all(len(str(label)) == 1 for label in model.classes_) else [" ", "   "])
    text = [
        "".join(f"{gap}{label}" for gap, label in zip(["", *between[1 * starts[1:]]], ranked[line, 0], strict=True))
        for line, starts in zip(lines, word_starts(along, lines), strict=True)
    ]
    return Page(picture, X[order], table[COLUMNS], "\n".join(text))
