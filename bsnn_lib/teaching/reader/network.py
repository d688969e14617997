"""A small U-Net that tells a symbol's ink from everything else, and whether a picture holds no symbol, one, or many."""

import math
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from bsnn_lib.teaching.shipped_networks import ready

SIDE = 64  # Every picture is stretched to this square.
WIDTHS = (16, 32, 64, 96)
BLANK, ONE, MANY = range(3)
WEIGHTS = Path(__file__).with_name("weights.safetensors")


class Input(NamedTuple):
    # (3, SIDE, SIDE): each cell's mean, and how far its lightest and darkest parts stand out. In those a fine pen
    # still shows on a whole page.
    planes: np.ndarray
    facts: np.ndarray  # (3,): what the planes leave out
    greys: np.ndarray  # (SIDE, SIDE): the means as they were. The network is not shown these, nor the colours.
    colours: np.ndarray  # (SIDE, SIDE) or (SIDE, SIDE, 3)


def network_input(picture: Image.Image) -> Input:
    """For an L or RGB picture."""
    fineness = min(max(round(max(picture.size) / SIDE), 1), 4)
    colours = np.asarray(picture.resize((fineness * SIDE,) * 2, Image.Resampling.BILINEAR), np.float32) / 255
    greys, planes = _grey(colours), np.zeros((3, SIDE, SIDE), np.float32)
    if fineness > 1:
        cells = greys.reshape(SIDE, fineness, SIDE, fineness).transpose(1, 3, 0, 2).reshape(-1, SIDE, SIDE).copy()
        greys = cells.mean(0)
    detail = greys - (tone := float(greys.sum()) / SIDE**2)
    contrast = math.sqrt(np.vdot(detail, detail)) / SIDE + 0.002
    planes[0] = np.arcsinh(detail / contrast)
    if fineness > 1:
        extremes = np.stack([cells.max(0), cells.min(0)]) - greys
        planes[1:] = np.arcsinh(extremes / (extremes.std() + 0.1 * contrast))
    facts = np.array([math.log(10 * contrast), 4 * tone - 2, math.log(picture.width / picture.height)], np.float32)
    return Input(planes, facts, greys, colours[fineness // 2 :: fineness, fineness // 2 :: fineness])


def _grey(colours: np.ndarray) -> np.ndarray:
    """The mix of the channels that has the most detail. Plain brightness would lose red ink on green."""
    if colours.ndim == 2:
        return colours
    edges = (colours[2::2, 2::2] - colours[:-2:2, :-2:2]).reshape(-1, 3)
    mix = np.linalg.eigh(edges.T @ edges + np.float32(1e-6)).eigenvectors[:, -1]
    mix /= np.copysign(abs(mix).sum(), mix.sum())
    return colours @ mix - mix.clip(max=0).sum()


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 2 + stride, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        steps, deepest = list(pairwise(WIDTHS)), WIDTHS[-1]
        self.first = _layer(3, WIDTHS[0], 2)
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in steps)
        self.whole = nn.Sequential(nn.Linear(2 * deepest + 3, deepest), nn.ReLU())
        self.contents = nn.Linear(deepest, 3)
        self.context = nn.ModuleList(nn.Linear(deepest, a) for a, _ in reversed(steps))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in reversed(steps))
        self.up = nn.ModuleList(_layer(a, a) for a, _ in reversed(steps))
        self.ink = nn.Conv2d(WIDTHS[0], 4, 3, padding=1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, planes: Tensor, facts: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of ink, (n, SIDE, SIDE), and of BLANK, ONE and MANY, (n, 3)."""
        levels = [self.first(planes.contiguous(memory_format=torch.channels_last))]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        maps = levels.pop()
        # Which tone is ink, and which mark is the symbol, are questions about the whole picture.
        whole = self.whole(torch.cat([maps.mean((2, 3)), maps.amax((2, 3)), facts], 1))
        for context, narrow, layer in zip(self.context, self.narrow, self.up, strict=True):
            maps = layer(F.interpolate(narrow(maps) + context(whole)[..., None, None], scale_factor=2) + levels.pop())
        return F.pixel_shuffle(self.ink(maps), 2)[:, 0], self.contents(whole)


@cache
def pretrained() -> Reader:
    return ready(Reader, WEIGHTS)
