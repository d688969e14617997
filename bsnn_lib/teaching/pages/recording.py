"""The records of a page's symbols. The finder has marked their ink already, so the reader is not needed."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import blur
from bsnn_lib.imaging.chunks import side_by_side, single_precision
from bsnn_lib.imaging.records import SYMBOL
from bsnn_lib.teaching.pages.finding import Symbol, Writing
from bsnn_lib.teaching.reader.recording import records_of

SIDE = 40  # of the square to which each symbol is stretched
MARGIN = 0.12  # as a share of its longer side
GROUP = 64
SHARPENING = 1.5
LOW, HIGH = 0.35, 0.9  # Between these shares of the symbol's own depth of tone, paper turns to ink.


@single_precision()
def records_on(writing: Writing, symbols: Sequence[Symbol], stretch: float = 1) -> np.ndarray:
    """With `stretch`, each symbol is drawn so many times as wide."""
    groups = [symbols[at : at + GROUP] for at in range(0, len(symbols), GROUP)]
    records = side_by_side(partial(_records, writing, writing.tones, stretch), groups)
    return np.concatenate([np.zeros(0, SYMBOL), *records])


def _records(writing: Writing, page: Tensor, stretch: float, symbols: Sequence[Symbol]) -> np.ndarray:
    boxes = torch.from_numpy(np.array([writing.box(symbol) for symbol in symbols], np.float32))
    sides = boxes[:, 2:] - boxes[:, :2]
    margin = MARGIN * sides.amax(1, keepdim=True) + 2 / writing.scale
    sides += 2 * margin
    at = (boxes[:, :2] - margin)[:, None] + sides[:, None] * (torch.arange(SIDE)[:, None] + 0.5) / SIDE
    tones, (own, paper) = _tones(page, at / torch.tensor(writing.picture.size)), _masks(writing, symbols, at.numpy())
    patches = F.avg_pool2d(tones * paper, 4) / F.avg_pool2d(paper.float(), 4)  # Hatching is grey at this scale.
    tones -= patches.flatten(2).nanmedian(2).values.nan_to_num()[..., None, None]
    # Plain brightness would lose red ink on green, so the greys run along the ink's own colour.
    hue = F.normalize((tones * own).sum((2, 3), keepdim=True))
    greys = (tones * hue).sum(1) * (own | paper)[:, 0]
    inked = greys.relu() * own[:, 0]
    depth = (inked**4).sum((1, 2), keepdim=True) / (inked**3).sum((1, 2), keepdim=True).clamp_min(1e-9)
    sharp = (greys + SHARPENING * (greys - blur(greys, 2.0))) * own[:, 0]  # Blur closes the holes of a 6 or an 8.
    ink = ((sharp / depth.clamp_min(1e-3) - LOW) / (HIGH - LOW)).clamp(0, 1)
    sides[:, 0] *= stretch
    records = records_of(ink, greys, sides / SIDE / writing.page_size)
    records["colour"] = hue[:, :, 0, 0] * depth[:, 0]
    return records


def _tones(page: Tensor, at: Tensor) -> Tensor:
    """(n, channels, SIDE, SIDE), at the x and y of (n, SIDE, 2), which are shares of the page's sides."""
    at = 2 * at - 1
    grid = torch.stack(torch.broadcast_tensors(at[:, None, :, 0], at[:, :, None, 1]), dim=3)
    tones = F.grid_sample(page[None], grid.flatten(0, 1)[None], padding_mode="border", align_corners=False)
    return tones[0].unflatten(1, (-1, SIDE)).transpose(0, 1)


def _masks(writing: Writing, symbols: Sequence[Symbol], at: np.ndarray) -> tuple[Tensor, Tensor]:
    """Where each symbol's own ink lies, and where nobody's does: (n, 1, SIDE, SIDE)."""
    cells = (at * writing.scale).astype(int).clip(-1, np.subtract(writing.owners.shape[::-1], 1))
    owners = writing.owners[cells[:, :, None, 1], cells[:, None, :, 0]]
    own = [(some[None] == np.array(symbol)[:, None, None]).any(0) for some, symbol in zip(owners, symbols, strict=True)]
    return torch.from_numpy(np.stack(own))[:, None], torch.from_numpy(owners < 0)[:, None]
