"""The symbols in boxes that someone has given, be they tight or whole cells."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from PIL import Image

from bsnn_lib.imaging.chunks import single_precision
from bsnn_lib.teaching.pages.finding import Symbol, Writing, shared_areas, writings_on
from bsnn_lib.teaching.pages.recording import records_on
from bsnn_lib.teaching.reader.finding import symbols_in


@single_precision()
def records_in(picture: Image.Image, boxes: np.ndarray) -> Iterator[np.void | None]:
    """The record in each of (n, 4) boxes, as reading the page would make it, or None if it holds no single symbol."""
    for found in _found(picture, boxes):
        record = symbols_in([found])[0] if isinstance(found, Image.Image) else records_on(found[0], [found[1]])[0]
        if isinstance(record, str) or record["blank"]:
            yield None
        else:
            record["size"] = 0  # No file frames it.
            yield record


def pictures_in(picture: Image.Image, boxes: np.ndarray) -> Iterator[Image.Image]:
    """The symbol in each box, with its neighbours painted over."""
    return (at if isinstance(at, Image.Image) else at[0].picture_of(at[1]) for at in _found(picture, boxes))


def _found(picture: Image.Image, boxes: np.ndarray) -> Iterator[tuple[Writing, Symbol] | Image.Image]:
    """For each box, the finder's pieces in it or, where those do not fit it, its crop."""
    writings = writings_on(picture)
    proposed = [np.unique(list(chain(*writing.symbols))) for writing in writings]

    def found_in(box: np.ndarray) -> tuple[Writing, Symbol] | Image.Image:
        for writing, pieces in zip(writings, proposed, strict=True):
            own = writing.boxes[pieces]
            shares = shared_areas(own, box) / (own[:, 2:] - own[:, :2]).prod(1)
            # Unless the box cuts a piece in two, it holds its pieces whole, and the rest are neighbours.
            if (inside := tuple(pieces[shares > 0.8].tolist())) and not ((shares > 0.35) & (shares <= 0.8)).any():
                extent = writing.box(inside)
                if (extent[2:] - extent[:2]).max() > 0.25 * (box[2:] - box[:2]).max():
                    return writing, inside
        return picture.crop(tuple(box.round().clip(0, picture.size * 2)))

    return map(found_in, boxes)
