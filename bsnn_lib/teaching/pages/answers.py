"""What a model makes of a page's symbols."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from bsnn_lib.imaging.chunks import Result, side_by_side
from bsnn_lib.imaging.records import SYMBOL
from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.teaching.pages.finding import Symbol, Writing
from bsnn_lib.teaching.pages.recording import records_on


class Answer(NamedTuple):
    record: np.void
    proba: np.ndarray
    misfit: float  # the log of the unfamiliarity


def answers_to(
    writing: Writing, symbols: Sequence[Symbol], model: CalibratedClassifier | None, stretch: float
) -> dict[Symbol, Answer]:
    """Of those symbols that have ink."""
    inked, X = _inked(writing, symbols, stretch)
    return dict(zip(inked, _asked(model, X), strict=True))


def _inked(writing: Writing, symbols: Sequence[Symbol], stretch: float) -> tuple[Iterator[Symbol], np.ndarray]:
    X = records_on(writing, symbols, stretch)
    return compress(symbols, ~X["blank"]), X[~X["blank"]]


def _in_parts(function: Callable[[np.ndarray], Iterable[Result]], X: np.ndarray) -> list[Result]:
    """Two threads share a page. Smaller parts would leave too few close calls to each."""
    parts = np.array_split(X, 2 * math.ceil(len(X) / 2000) if len(X) > 100 else 1) if len(X) else []
    return list(chain(*side_by_side(function, parts)))


def _asked(model: CalibratedClassifier | None, X: np.ndarray) -> list[Answer]:
    def answers(some: np.ndarray) -> Iterator[Answer]:
        if model is None:
            proba, unfamiliarity = np.zeros((len(some), 0)), np.ones(len(some))
        elif isinstance(model, BSNNPlus):
            proba, unfamiliarity = model.examine(some)
        else:
            proba, familiar = model.assess(some)
            unfamiliarity = np.where(familiar, 0.7, 1.4) / proba.max(1).clip(0.75)
        return map(Answer, some, proba, np.log(unfamiliarity))

    return _in_parts(answers, X)


def misfits_of(
    writing: Writing, symbols: Sequence[Symbol], model: CalibratedClassifier, stretch: float
) -> dict[Symbol, float]:
    """The misfits alone, for which BSNNPlus needs no second look at a close call."""
    if not isinstance(model, BSNNPlus):
        return {symbol: answer.misfit for symbol, answer in answers_to(writing, symbols, model, stretch).items()}
    inked, X = _inked(writing, symbols, stretch)
    return dict(zip(inked, np.log(_in_parts(model.unfamiliarity, X)), strict=True))


def to_scale(answers: list[Answer], model: CalibratedClassifier | None) -> list[Answer]:
    """Where size tells classes apart, the answers once the sizes are on the scale of the examples'."""
    if not (answers and isinstance(model, BSNNPlus)):
        return answers
    X = np.array([answer.record for answer in answers], SYMBOL)
    if (scale := model.page_scale(X, model.classes_[[answer.proba.argmax() for answer in answers]])) == 1:
        return answers
    X["size_on_page"] *= scale
    return _asked(model, X)
