"""Running the finder over a page: first to learn the sizes of its writing, then once for each of those sizes."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy.spatial import KDTree

from bsnn_lib.imaging.chunks import side_by_side, single_precision
from bsnn_lib.imaging.warps import dilate
from bsnn_lib.teaching.files.decoding import Unusable, decoded
from bsnn_lib.teaching.pages.network import IDEAL, STRIDE, pretrained

MOST_SYMBOLS = 20_000  # on one page
TOO_MANY = f"the page is past the limit of {MOST_SYMBOLS:,} symbols: cut it into parts"
FEWEST = 12  # symbols that make a picture a page
SURVEYED, MOST_PIXELS = 600_000, 50_000_000  # of the first look at a page, and of the closest
CLOSEST = 3  # No page is enlarged more than this.
TILE, OVERLAP = 1024, 48
REACH, PASSES = 0.5, 4  # One pass is for the writing whose log size is this near IDEAL.
LEAST_SCORE, LEAST_INK = 0.1, -0.8  # of a centre, and the logit of ink
NO_VOTES = np.zeros((0, 5), np.float32), np.zeros((0, 3))
Corners = tuple[np.ndarray, np.ndarray]


class Votes(NamedTuple):
    """What the finder says of the page at one scale, in the pixels of that scale."""

    scale: float
    ink: np.ndarray  # (n, 2): x and y of the inked pixels
    targets: np.ndarray  # (n, 2): where each takes its symbol's centre to be
    sizes: np.ndarray  # (n,): and the log of the writing's size over IDEAL
    centres: np.ndarray  # (m, 2)
    scores: np.ndarray  # (m,): of the centres, from 0 to 1


def passes_over(grey: Image.Image) -> Iterator[Votes]:
    """The votes at each scale that suits some of the page's writing, the most plentiful first."""
    closest = min(CLOSEST, math.sqrt(MOST_PIXELS / grey.width / grey.height))
    places, scales, symbols = _survey(grey, closest)
    scales = scales.clip(max=math.log(closest))
    for done in range(PASSES):
        if symbols.sum() < (0.3 if done else 0.01):
            return
        tried = np.arange(scales.min(), scales.max() + 0.1, 0.1)
        best = max(tried, key=lambda scale: symbols @ np.exp(-scales - 8 * (scales - scale) ** 2))
        best = np.average(scales, weights=symbols * (abs(scales - best) < REACH) + 1e-12)
        near = abs(scales - best) < REACH
        yield (votes := votes_at(grey, math.exp(best), places[near] if done else None))
        # The dots and serifs of this writing are no smaller writing.
        beside = _within(1.5 * IDEAL, places * votes.scale, votes.centres[votes.scores > 0.4])
        left = ~near & ~(beside & (scales > best))
        places, scales, symbols = places[left], scales[left], symbols[left]


def is_page(file: Path) -> bool:
    """Whether a brief look is sure of many symbols in the picture."""
    grey = decoded(file).convert("L")
    if min(grey.size) <= 4 * IDEAL:
        return False
    votes = votes_at(grey, min(1, 640 / max(grey.size)))
    if len(votes.ink) > 10 * FEWEST and np.median(votes.sizes) < -REACH:  # The writing is too small to count.
        votes = votes_at(grey, 2 * votes.scale)
    return (votes.scores > 0.5).sum() >= FEWEST


def _within(distance: float, points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.isfinite(KDTree(others).query(points, distance_upper_bound=distance)[0])


def _survey(grey: Image.Image, closest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places of ink on the page, the log of the scale that suits each, and how many symbols each stands for."""
    finest = min(1.5, math.sqrt(SURVEYED / grey.width / grey.height))
    while not len((first := votes_at(grey, finest)).ink) and finest < min(closest, 1) / 1.5:
        finest *= 2  # A few small symbols on a large sheet do not show from afar.
    coarser = finest / 2.5 ** np.arange(1, 8)
    levels = [first, *(votes_at(grey, scale) for scale in coarser if min(grey.size) * scale > STRIDE)]
    parts = []
    for votes in levels:
        kept = (votes.sizes < 0.55) & ((votes.sizes > -0.55) | (votes is first))
        # About a fifth of a symbol's square is ink.
        shares = 5 / (IDEAL * np.exp(votes.sizes[kept].clip(-1))) ** 2
        parts.append((votes.ink[kept] / votes.scale, math.log(votes.scale) - votes.sizes[kept], shares))
    places, scales, symbols = map(np.concatenate, zip(*parts, strict=True))
    return places, scales, symbols


def _tiles(size: np.ndarray, near: np.ndarray | None) -> Iterator[Corners]:
    """The corners of the parts that cover a picture, or cover the points `near`."""
    cuts = [pairwise(np.linspace(0, side, math.ceil(side / TILE) + 1).astype(int)) for side in size]
    for across, down in product(*cuts):
        start, stop = np.transpose([across, down])
        if near is None:
            yield start, stop
        elif len(some := near[((near > start - IDEAL) & (near < stop + IDEAL)).all(1)].astype(int)):
            yield np.maximum(start, some.min(0) - 2 * IDEAL), np.minimum(stop, some.max(0) + 2 * IDEAL)


def _tile_votes(grey: Image.Image, scale: float, size: np.ndarray, corners: Corners) -> tuple[np.ndarray, np.ndarray]:
    """Rows of x, y, target and size for the tile's ink, and rows of x, y and score for its centres."""
    start, stop = corners
    low, high = np.maximum(start - OVERLAP, 0), np.minimum(stop + OVERLAP, size)
    box = *(low / scale), *np.minimum(high / scale, grey.size)
    tile = np.asarray(grey.resize((high - low).tolist(), Image.Resampling.BILINEAR, box, reducing_gap=2))
    if np.ptp(tile) < 4:
        return NO_VOTES
    tile = np.pad(tile, [(0, -side % STRIDE) for side in tile.shape], "edge")
    maps = pretrained()(torch.from_numpy(tile)[None, None] / 255)
    (left, top), (right, bottom) = start - low, stop - low
    y, x = np.add((maps.ink[0, top:bottom, left:right] > LEAST_INK).numpy().nonzero(), [[top], [left]])
    ink, cells = np.column_stack([x, y]), (y // 2, x // 2)
    targets = low + (ink | 1) + maps.offsets[0].permute(1, 2, 0).numpy()[cells]
    inks = np.column_stack([low + ink, targets, maps.sizes[0].numpy()[cells]]).astype(np.float32)
    # In bfloat16, two neighbours are often equal, and both would be peaks.
    heat = maps.centres.sigmoid() + 1e-6 * torch.arange(maps.centres[0].numel()).view_as(maps.centres).remainder(97)
    y, x = ((heat > LEAST_SCORE) & (heat == dilate(heat)))[0].numpy().nonzero()
    centres = low + 2 * np.column_stack([x, y]) + 1
    return inks, np.column_stack([centres, heat[0].numpy()[y, x]])[((start <= centres) & (centres < stop)).all(1)]


@single_precision()
def votes_at(grey: Image.Image, scale: float, near: np.ndarray | None = None) -> Votes:
    """The votes of the whole page, or only of the parts around the (n, 2) points `near`."""
    size = np.maximum(np.multiply(grey.size, scale), 1).astype(int)
    inks, peaks = [NO_VOTES[0]], [NO_VOTES[1]]
    pretrained()  # The network is built once, before any thread needs it.
    tiles = list(_tiles(size, None if near is None else near * scale))
    for ink, centres in side_by_side(partial(_tile_votes, grey, scale, size), tiles):
        inks.append(ink)
        peaks.append(centres)
        if sum((some[:, 2] > 0.5).sum() for some in peaks) > MOST_SYMBOLS:
            raise Unusable(TOO_MANY)
    ink, centres = np.vstack(inks), np.vstack(peaks)
    if near is not None:
        centres = centres[_within(0.6 * IDEAL, centres[:, :2], near * scale)]
    return Votes(scale, ink[:, :2].astype(int), ink[:, 2:4], ink[:, 4], centres[:, :2], centres[:, 2])
