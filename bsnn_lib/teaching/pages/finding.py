"""From the finder's votes to pieces of ink, the symbols that it proposes, and the picture of any set of pieces."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product
from typing import Self

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy import ndimage, signal
from scipy.spatial import KDTree
from skimage.measure import label
from torch import Tensor

from bsnn_lib.teaching.files.decoding import Unusable
from bsnn_lib.teaching.pages.network import IDEAL
from bsnn_lib.teaching.pages.votes import MOST_SYMBOLS, REACH, TOO_MANY, Votes, passes_over

SURE = 0.25  # the least score of a centre that the finder proposes
LESSER = 0.3  # and its least merit, unless it is of the page's main writing
PALE = 0.5  # An unsure symbol needs this share of the main writing's contrast.
MARGIN = 0.2  # around a symbol's picture, as a share of its longer side
DETAIL = 1.5  # A symbol's picture has at most so many pixels for each of the finder's.
NARROWEST = 6  # of the parts into which a symbol may be cut, in the finder's pixels
AROUND = sorted(product((-1, 0, 1), repeat=2), key=np.count_nonzero, reverse=True)  # a pixel, which comes last
Symbol = tuple[int, ...]  # its pieces, in ascending order


@dataclass
class Writing:
    """A page's writing of one size. A piece is connected ink that points to one centre."""

    picture: Image.Image
    scale: float
    owners: np.ndarray  # (h, w) at `scale`: the piece that each pixel belongs to or borders on, or -1
    boxes: np.ndarray  # (pieces, 4): left, top, right and bottom, on the page
    areas: np.ndarray  # (pieces,): as shares of the square of the writing's size
    scores: np.ndarray  # (pieces,): of their centres
    symbols: list[Symbol]
    merits: np.ndarray  # (symbols,): their scores, lowered where their size is not the ideal one
    page_size: float = 1.0  # of the page's main writing, in its pixels

    @classmethod
    def of(cls, picture: Image.Image, votes: Votes) -> Self:
        x, y = votes.ink.T
        shape = y.max() + 3, x.max() + 3
        # Most ink points to the same few places, which are looked up once.
        which, places = pd.factorize((votes.targets / 2).round().view(np.complex64)[:, 0])
        nearest = _nearest(votes.centres, 2 * np.column_stack([places.real, places.imag]))[which]
        sure = np.flatnonzero(votes.scores > SURE)
        marked = np.zeros(shape, np.int32)
        marked[y, x] = nearest + 2
        piece = label(marked)[y, x] - 1
        areas = np.bincount(piece)
        u, v, sizes, scores = (
            np.bincount(piece, values) / areas
            for values in (*votes.targets.T, votes.sizes, np.append(votes.scores, 0)[nearest])
        )
        groups = pd.DataFrame(votes.ink).groupby(piece)
        boxes = np.hstack([groups.min(), groups.max() + 1]) / votes.scale
        centre = _nearest(votes.centres[sure], np.column_stack([u, v]))
        # A tail that points to no centre goes with the symbol that it touches.
        marked[y, x], lost = centre[piece] + 1, centre[piece] < 0
        touched = np.max([marked[y[lost] + dy, x[lost] + dx] for dy, dx in AROUND], axis=0) - 1
        np.maximum.at(centre, piece[lost], touched)
        centre[_cut_off(boxes * votes.scale, picture.height * votes.scale, votes.centres[sure])] = -1
        symbols, merits = [], []
        for at, members in pd.Series(centre).groupby(centre).indices.items():
            size = abs(sizes[members] @ areas[members] / areas[members].sum())
            if at >= 0 and size < REACH + 0.25:
                symbols.append(tuple(members.tolist()))
                merits.append(votes.scores[sure[at]] * (1 - size))
        owners = np.full(shape, -1, np.int32)
        for dy, dx in AROUND:
            owners[y + dy, x + dx] = piece
        owners[-1] = owners[:, -1] = -1
        return cls(picture, votes.scale, owners, boxes, areas / IDEAL**2, scores, symbols, np.array(merits))

    def box(self, symbol: Symbol) -> np.ndarray:
        if len(symbol) == 1:
            return self.boxes[symbol[0]]
        boxes = self.boxes[list(symbol)]
        return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])

    def keep(self, which: np.ndarray) -> None:
        self.symbols, self.merits = list(compress(self.symbols, which)), self.merits[which]

    def contrast(self, symbol: Symbol) -> float:
        """How far its tones depart from their median. Grain goes both ways, so their range would double it."""
        tones = np.asarray(self.picture_of(symbol).convert("L"))
        return float(abs(tones - np.median(tones)).max())

    def parted(self, index: int, axis: int) -> list[Symbol]:
        """Part a proposed symbol where its ink is thinnest along the x or y `axis`. Return the parts in order."""
        symbol = self.symbols[index]
        left, top, right, bottom = (self.box(symbol) * self.scale + [-1, -1, 1, 1]).round().clip(0).astype(int)
        owners = self.owners[top:bottom, left:right]
        places = np.column_stack(np.isin(owners, symbol).nonzero()[::-1])
        profile = ndimage.gaussian_filter1d(np.bincount(places[:, axis]).astype(float), 1)
        thin = signal.find_peaks(-profile, distance=NARROWEST, prominence=1.5)[0]
        thin = thin[(thin >= NARROWEST) & (thin < len(profile) - NARROWEST)]
        if not len(thin):
            return [symbol]
        slices, first = np.unique(np.searchsorted(thin, places[:, axis]), return_inverse=True)[1], len(self.areas)
        area, score = self.areas[list(symbol)].sum(), self.scores[list(symbol)].max()
        owners[places[:, 1], places[:, 0]] = first + slices
        some = [places[slices == at] + (left, top) for at in np.unique(slices)]
        boxes = [[*part.min(0) + 0.5, *part.max(0) + 0.5] for part in some]
        self.boxes = np.vstack([self.boxes, np.divide(boxes, self.scale)])
        self.areas = np.append(self.areas, area * np.bincount(slices) / len(slices))
        self.scores = np.append(self.scores, np.full(len(some), score))
        self.symbols[index] = tuple(range(first, first + len(some)))
        return [(piece,) for piece in self.symbols[index]]

    @cached_property
    def _detail(self) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        """The page's tones, their scale, and where each of their rows and columns lies in `owners`."""
        scale = min(1, DETAIL * self.scale)
        size = np.ceil(np.multiply(self.picture.size, scale)).astype(int).tolist()
        tones = np.asarray(self.picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=2))
        rows, columns = (
            ((np.arange(count) + 0.5) * side / count * self.scale).astype(int).clip(max=most - 1)
            for count, side, most in zip(tones.shape, self.picture.size[::-1], self.owners.shape, strict=False)
        )
        return tones, scale, rows, columns

    @cached_property
    def tones(self) -> Tensor:
        """The page as (channels, h, w) in 0..1, no finer than its symbols need."""
        return torch.from_numpy(np.atleast_3d(self._detail[0]).transpose(2, 0, 1) / np.float32(255)).contiguous()

    def picture_of(self, symbol: Symbol) -> Image.Image:
        """The symbol with a margin, and with its neighbours painted over."""
        page, scale, rows, columns = self._detail
        left, top, right, bottom = (self.box(symbol) * scale).tolist()
        margin = MARGIN * max(right - left, bottom - top) + 2 * scale / self.scale
        down, across = (slice(max(int(a - margin), 0), int(b + margin) + 1) for a, b in [(top, bottom), (left, right)])
        tones, owners = page[down, across].copy(), self.owners[rows[down, None], columns[across]]
        others = ~(paper := owners < 0)
        for piece in symbol:
            others &= owners != piece
        if others.any() and len(ground := tones[paper][::7]):
            tones[others] = np.sort(ground, axis=0)[len(ground) // 2]
        return Image.fromarray(tones)


def _nearest(centres: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The index of the centre that each target means, or -1."""
    index = KDTree(centres).query(targets, distance_upper_bound=0.6 * IDEAL)[1]
    return np.where(index < len(centres), index, -1)


def _cut_off(boxes: np.ndarray, height: float, centres: np.ndarray) -> np.ndarray:
    """Which pieces are the tips of a line above or below the picture, as when a line is cropped from a page."""
    tips = (boxes[:, 3] - boxes[:, 1] < 0.7 * IDEAL) & ((boxes[:, 1] < 1) | (boxes[:, 3] > height - 2))
    for index in np.flatnonzero(tips):
        away = abs(centres - (boxes[index, :2] + boxes[index, 2:]) / 2)
        beside = away[away[:, 0] > 0.5 * IDEAL]
        tips[index] = len(beside) and np.median(beside[np.argsort(beside @ [1, 2])[:7], 1]) > 0.7 * IDEAL
    return tips


def writings_on(picture: Image.Image) -> list[Writing]:
    """The page's writing of each size, the main one first."""
    writings = [Writing.of(picture, votes) for votes in passes_over(picture.convert("L")) if len(votes.ink)]
    if not (writings := [writing for writing in writings if writing.symbols]):
        return []
    if sum(len(writing.symbols) for writing in writings) > MOST_SYMBOLS:
        raise Unusable(TOO_MANY)
    main = writings[0]
    usual = np.median([main.contrast(main.symbols[at]) for at in np.argsort(-main.merits)[:15]])
    for writing in writings:
        writing.page_size = IDEAL / main.scale
        if writing is not main:
            writing.keep(writing.merits > LESSER)
        # A full stop and the grain of a desk both leave the finder unsure, but only one is as dark as the writing.
        pairs = zip(writing.symbols, writing.merits, strict=True)
        writing.keep(
            np.array([merit > 0.5 or writing.contrast(symbol) > PALE * usual for symbol, merit in pairs], bool)
        )
    if len(writings) > 1:
        _settle(writings)
    return [writing for writing in writings if writing.symbols]


def _settle(writings: list[Writing]) -> None:
    """Where writings of two sizes claim the same place, the surer symbols stay."""
    which = np.repeat(range(len(writings)), [len(writing.symbols) for writing in writings])
    boxes = np.array([writing.box(symbol) for writing in writings for symbol in writing.symbols]).reshape(-1, 4)
    merits = np.concatenate([writing.merits for writing in writings]) * np.where(which, 1, 1.5)
    areas, kept = (boxes[:, 2:] - boxes[:, :2]).prod(1), np.zeros(len(boxes), bool)
    for index in np.argsort(-merits):
        rivals = np.flatnonzero(kept & (which != which[index]))
        shared = shared_areas(boxes[rivals], boxes[index])
        kept[index] = not (shared > 0.3 * np.minimum(areas[rivals], areas[index])).any()
    for index, writing in enumerate(writings):
        writing.keep(kept[which == index])


def shared_areas(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    return (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(1)
