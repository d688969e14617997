"""Cutting a page into symbols. The finder proposes; a taught model chooses among the ways to join and part them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.spatial import KDTree

from bsnn_lib.imaging.chunks import single_precision
from bsnn_lib.imaging.records import SYMBOL
from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.teaching.pages.finding import Symbol, Writing, shared_areas, writings_on
from bsnn_lib.teaching.pages.network import IDEAL
from bsnn_lib.teaching.reader.finding import GROUP, symbols_in

# A misfit is the log of an unfamiliarity. These count from the page's usual one, which is taken to be at least USUAL.
USUAL = -0.6
DOUBT = 0.5  # From this misfit on, other cuts of a symbol are tried.
WORST = 1.0  # No misfit counts for more, so that a symbol that was never taught is not cut up for a small gain.
CHANGE = 0.4  # the cost of departing from a proposal that the finder is sure of
EACH = 0.08  # the cost of one more symbol, which keeps a dot with its letter
NEAR, WIDEST = 0.25, 2.2  # the gap within a symbol, and its longer side, as shares of the writing's size
STRETCHES = (1.5, 2.2, 0.67, 0.45)


class Cut(NamedTuple):
    boxes: np.ndarray  # (n, 4) in whole pixels
    X: np.ndarray  # (n,) records
    proba: np.ndarray  # (n, classes)
    familiar: np.ndarray  # (n,)


class Answer(NamedTuple):
    record: np.void
    proba: np.ndarray
    misfit: float  # the log of the unfamiliarity


def cut(picture: Image.Image, model: CalibratedClassifier | None, direction: str) -> Cut:
    """The page's symbols, in no order."""
    boxes: list[np.ndarray] = []
    answers: list[Answer] = []
    stretch = 1.0
    for rank, writing in enumerate(writings_on(picture)):
        chosen = _answers(writing, writing.symbols, model, stretch)
        if model and not rank and (stretch := _stretch(writing, chosen, model)) != 1:
            chosen = _answers(writing, writing.symbols, model, stretch)
        # Writing of another size is mostly headlines and small print, which the model was not taught.
        if model and chosen and (not rank or np.median([answer.misfit for answer in chosen.values()]) < 0):
            chosen = _recut(writing, chosen, model, stretch, int(direction.startswith("ttb")))
        boxes += map(writing.box, chosen)
        answers += chosen.values()
    corners = np.reshape(boxes, (-1, 4))
    return Cut(
        np.hstack([np.floor(corners[:, :2]), np.minimum(np.ceil(corners[:, 2:]), picture.size)]).astype(int),
        np.array([answer.record for answer in answers], SYMBOL),
        np.reshape([answer.proba for answer in answers], (len(answers), len(model.classes_) if model else 0)),
        np.array([answer.misfit <= 0 for answer in answers], bool),
    )


@single_precision()
def _records(pictures: Iterator[Image.Image]) -> list[np.void | None]:
    """Each picture's record, or None if the reader sees no single symbol in it."""
    records: list[np.void | None] = []
    while group := list(islice(pictures, GROUP)):
        for record in symbols_in(group):
            if isinstance(record, str) or record["blank"]:
                records.append(None)
            else:
                record["size"] = 0  # No file frames it, so it has neither a size nor a place.
                records.append(record)
    return records


def _answers(
    writing: Writing, symbols: Sequence[Symbol], model: CalibratedClassifier | None, stretch: float
) -> dict[Symbol, Answer]:
    """Of those symbols that the reader takes for one."""
    records = _records(writing.picture_of(symbol, stretch) for symbol in symbols)
    usable = {symbol: record for symbol, record in zip(symbols, records, strict=True) if record is not None}
    X = np.array(list(usable.values()), SYMBOL)
    if model is None or not usable:
        proba, unfamiliarity = np.zeros((len(X), 0)), np.ones(len(X))
    elif isinstance(model, BSNNPlus):
        proba, unfamiliarity = model.examine(X)
    else:
        proba, familiar = model.assess(X)
        unfamiliarity = np.where(familiar, 0.7, 1.4) / proba.max(1).clip(0.75)
    return dict(zip(usable, map(Answer, X, proba, np.log(unfamiliarity)), strict=True))


def _stretch(writing: Writing, first: dict[Symbol, Answer], model: CalibratedClassifier) -> float:
    """How much wider to draw the symbols, if the examples that the model learnt have other proportions."""
    sample = list(first)[:: 1 + len(first) // 32]

    def misfit(answers: Iterable[Answer]) -> float:
        return float(np.mean([answer.misfit for answer in answers] or np.inf))

    if len(sample) < 12 or (plain := misfit(map(first.__getitem__, sample))) < USUAL / 2:
        return 1
    misfits = {stretch: misfit(_answers(writing, sample, model, stretch).values()) for stretch in STRETCHES}
    best = min(misfits, key=misfits.__getitem__)
    return best if misfits[best] < plain - 0.15 else 1


def _recut(
    writing: Writing, first: dict[Symbol, Answer], model: CalibratedClassifier, stretch: float, axis: int
) -> dict[Symbol, Answer]:
    """The symbols that cover the same ink once, and are least unfamiliar."""
    # On a page in another hand or light all is somewhat unfamiliar, and only what is more so is in doubt.
    usual = max(USUAL, float(np.quantile([answer.misfit for answer in first.values()], 0.4)))
    known = [first.get(symbol) for symbol in writing.symbols]
    doubts = [answer is None or answer.misfit > usual + DOUBT for answer in known]
    parts = [writing.parted(at, axis) if doubt else [writing.symbols[at]] for at, doubt in enumerate(doubts)]
    answers = {symbol: answer for symbol, answer in zip(writing.symbols, known, strict=True) if answer}
    changes = dict(_candidates(writing, parts, doubts, axis))
    answers |= _answers(writing, sorted(changes), model, stretch)
    symbols = writing.symbols + sorted(changes.keys() & answers.keys())
    pieces = np.fromiter(chain(*symbols), int)
    columns = np.repeat(range(len(symbols)), list(map(len, symbols)))
    cover = sparse.csr_array((np.ones(len(pieces)), (pieces, columns)), (len(writing.areas), len(symbols)))
    misfits = np.array([answers[symbol].misfit - usual if symbol in answers else WORST for symbol in symbols])
    departures = np.array([changes.get(symbol, 0) for symbol in symbols])
    # Costs go by the ink, so that a cut gains nothing by making more symbols.
    costs = misfits.clip(max=WORST) * (writing.areas @ cover) + departures * (writing.areas * writing.scores @ cover)
    once = LinearConstraint(cover[np.unique(pieces)], 1, 1)
    taken = milp(costs + EACH, integrality=1, bounds=Bounds(0, 1), constraints=once).x > 0.5
    return {symbol: answers[symbol] for symbol in compress(symbols, taken) if symbol in answers}


def _candidates(
    writing: Writing, parts: list[list[Symbol]], doubts: list[bool], axis: int
) -> Iterator[tuple[Symbol, float]]:
    """Other symbols that the ink could make, each with the cost of that change.

    Neighbours are joined, doubtful symbols parted, and their end parts given to a neighbour. `parts` has each proposed
    symbol's parts, in order along the `axis` of the lines. It is free to join two that lie one above the other.
    """
    size = IDEAL / writing.scale
    boxes = np.array([writing.box(symbol) for symbol in writing.symbols])

    def joined(*some: Symbol, cost: float = CHANGE) -> Iterator[tuple[Symbol, float]]:
        box = writing.box(symbol := tuple(sorted(chain(*some))))
        if (box[2:] - box[:2]).max() < WIDEST * size:
            yield symbol, cost

    for row in parts:
        for at in range(1, len(row)):
            yield from chain(joined(*row[:at]), joined(*row[at:]))
    neighbours: list[list[int]] = [[] for _ in parts]
    for pair in KDTree((boxes[:, :2] + boxes[:, 2:]) / 2).query_pairs(1.5 * size):
        a, b = sorted(pair, key=lambda index: boxes[index, axis] + boxes[index, axis + 2])
        gaps = np.maximum(boxes[a, :2] - boxes[b, 2:], boxes[b, :2] - boxes[a, 2:]) / size
        stacked = gaps[axis] < -0.5 * min(boxes[[a, b], axis + 2] - boxes[[a, b], axis]) / size
        if (stacked and gaps[1 - axis] < 2 * NEAR) or (gaps.max() < NEAR and (doubts[a] or doubts[b])):
            yield from joined(writing.symbols[a], writing.symbols[b], cost=0 if stacked else CHANGE)
            neighbours[a].append(b)
            neighbours[b].append(a)
            if not stacked:
                if len(parts[a]) > 1:
                    yield from joined(parts[a][-1], writing.symbols[b])
                if len(parts[b]) > 1:
                    yield from joined(writing.symbols[a], parts[b][0])
    for index, near in enumerate(neighbours):
        if len(near) == 2 and doubts[index]:
            yield from joined(*(writing.symbols[at] for at in (index, *near)))


def records_in(picture: Image.Image, boxes: np.ndarray) -> list[np.void | None]:
    """The record of the symbol in each of (n, 4) boxes, be they tight or whole cells, as `cut` would make it."""
    return _records(pictures_in(picture, boxes))


def pictures_in(picture: Image.Image, boxes: np.ndarray) -> Iterator[Image.Image]:
    """The symbol in each box, with its neighbours painted over."""
    writings = writings_on(picture)
    proposed = [np.unique(list(chain(*writing.symbols))) for writing in writings]

    def picture_in(box: np.ndarray) -> Image.Image:
        for writing, pieces in zip(writings, proposed, strict=True):
            own = writing.boxes[pieces]
            shares = shared_areas(own, box) / (own[:, 2:] - own[:, :2]).prod(1)
            # Unless the box cuts a piece in two, it holds its pieces whole, and the rest are neighbours.
            if (inside := tuple(pieces[shares > 0.8].tolist())) and not ((shares > 0.35) & (shares <= 0.8)).any():
                extent = writing.box(inside)
                if (extent[2:] - extent[:2]).max() > 0.25 * (box[2:] - box[:2]).max():
                    return writing.picture_of(inside)
        return picture.crop(tuple(box.round().clip(0, picture.size * 2)))

    return map(picture_in, boxes)
