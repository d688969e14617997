"""Cutting a page into symbols. The finder proposes; a taught model chooses among the ways to join and part them."""

from collections.abc import Iterable, Iterator
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.spatial import KDTree

from bsnn_lib.imaging.records import SYMBOL
from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.teaching.pages.answers import Answer, answers_to, misfits_of, to_scale
from bsnn_lib.teaching.pages.finding import Symbol, Writing, writings_on
from bsnn_lib.teaching.pages.network import IDEAL
from bsnn_lib.teaching.pages.votes import FEWEST

# A misfit is the log of an unfamiliarity. These count from the page's usual one, which is taken to be at least USUAL.
USUAL = -0.6
DOUBT = 0.6  # From this misfit on, other cuts of a symbol are tried.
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


def cut(picture: Image.Image, model: CalibratedClassifier | None, direction: str) -> Cut:
    """The page's symbols, in no order."""
    boxes: list[np.ndarray] = []
    answers: list[Answer] = []
    stretch, writings = 1.0, writings_on(picture)
    found = [(writing, answers_to(writing, writing.symbols, model, 1)) for writing in writings]
    # The writing that the model knows comes first, though a puzzle's page may have more of small print.
    found.sort(key=lambda pair: len(pair[1]) < FEWEST or _usual(pair[1]) >= 0)
    for rank, (writing, chosen) in enumerate(found):
        stretch = _stretch(writing, chosen, model) if model and not rank else stretch
        if stretch != 1:
            chosen = answers_to(writing, writing.symbols, model, stretch)
        # If writing of another size was mostly not taught, a match in it is by chance.
        usual = _usual(chosen) if rank else 0
        if usual > 0:
            chosen = {symbol: one._replace(misfit=max(one.misfit, usual)) for symbol, one in chosen.items()}
        elif model and chosen:
            chosen = _recut(writing, chosen, model, stretch, int(direction.startswith("ttb")))
        boxes += map(writing.box, chosen)
        answers += chosen.values() if usual > 0 else to_scale(list(chosen.values()), model)
    corners = np.reshape(boxes, (-1, 4))
    return Cut(
        np.hstack([np.floor(corners[:, :2]), np.minimum(np.ceil(corners[:, 2:]), picture.size)]).astype(int),
        np.array([answer.record for answer in answers], SYMBOL),
        np.reshape([answer.proba for answer in answers], (len(answers), len(model.classes_) if model else 0)),
        np.array([answer.misfit <= 0 for answer in answers], bool),
    )


def _usual(answers: dict[Symbol, Answer]) -> float:
    return float(np.median([answer.misfit for answer in answers.values()] or 0))


def _stretch(writing: Writing, first: dict[Symbol, Answer], model: CalibratedClassifier) -> float:
    """How much wider to draw the symbols, if the examples that the model learnt have other proportions."""
    sample = list(first)[:: 1 + len(first) // 32]

    def misfit(answers: Iterable[Answer]) -> float:
        return float(np.mean([answer.misfit for answer in answers] or np.inf))

    if len(sample) < FEWEST or (plain := misfit(map(first.__getitem__, sample))) < USUAL / 2:
        return 1
    misfits = {stretch: misfit(answers_to(writing, sample, model, stretch).values()) for stretch in STRETCHES}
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
    symbols = writing.symbols + sorted(changes.keys() - set(writing.symbols))
    pieces = np.fromiter(chain(*symbols), int)
    columns = np.repeat(range(len(symbols)), list(map(len, symbols)))
    cover = sparse.csr_array((np.ones(len(pieces)), (pieces, columns)), (len(writing.areas), len(symbols)))
    tried = misfits_of(writing, symbols[len(known) :], model, stretch)
    tried |= {symbol: answer.misfit for symbol, answer in answers.items()}
    misfits = np.array([tried.get(symbol, np.inf) for symbol in symbols]) - usual
    departures = np.array([changes.get(symbol, 0) for symbol in symbols])
    # Costs go by the ink, so that a cut gains nothing by making more symbols.
    costs = misfits.clip(max=WORST) * (writing.areas @ cover) + departures * (writing.areas * writing.scores @ cover)
    once = LinearConstraint(cover[np.unique(pieces)], 1, 1)
    taken = milp(costs + EACH, integrality=1, bounds=Bounds(0, 1), constraints=once).x > 0.5
    chosen = list(compress(symbols, taken))
    answers |= answers_to(writing, [symbol for symbol in chosen if symbol not in answers], model, stretch)
    return {symbol: answers[symbol] for symbol in chosen if symbol in answers}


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
