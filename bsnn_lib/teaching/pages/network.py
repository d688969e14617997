"""The finder: a small U-Net that proposes a page's symbols. tools/train_finder.py trains it on generated pages alone.

It marks the symbols' ink, and each piece of ink points to the centre of its own symbol. That joins a dot to its stem,
and parts neighbours that touch.
"""

from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bsnn_lib.imaging.chunks import NATIVE_BFLOAT16
from bsnn_lib.teaching.shipped_networks import ready

WIDTHS = (16, 32, 64, 96)
STRIDE = 16  # A picture's sides must be multiples of this.
# The size of writing is the median longer side of its symbols, in pixels. Centres are marked between these sizes.
SMALLEST, IDEAL, LARGEST = 12, 26, 56
WEIGHTS = Path(__file__).with_name("weights.safetensors")


class Maps(NamedTuple):
    """All but `ink` have half the picture's height and width."""

    ink: Tensor  # (n, h, w) logits: the ink of writing up to LARGEST, however small
    centres: Tensor  # (n, h/2, w/2) logits
    offsets: Tensor  # (n, 2, h/2, w/2): x and y from here to the symbol's centre, in the picture's pixels
    sizes: Tensor  # (n, h/2, w/2): the log of the writing's size over IDEAL


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 2 + stride, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def local_contrast(grey: Tensor) -> Tensor:
    """(n, 1, h, w) tones in 0..1, as two planes: their departure from the surround, over its deviation and as it is."""

    def surround(values: Tensor, cells: int) -> Tensor:
        coarse = F.avg_pool2d(F.avg_pool2d(values, 8), cells, 1, cells // 2, count_include_pad=False)
        return F.interpolate(coarse, scale_factor=8, mode="bilinear")

    detail = grey - surround(grey, 5)
    relative = detail / (surround(detail.square(), 7).sqrt() + 0.01)
    return torch.cat([relative * (1 + relative.square() / 9).rsqrt(), 4 * detail], 1)


class Finder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        steps, deepest = list(pairwise(WIDTHS)), WIDTHS[-1]
        self.first = _layer(2, WIDTHS[0], 2)
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in steps)
        self.context = _layer(deepest, deepest, dilation=2)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in reversed(steps))
        self.up = nn.ModuleList(nn.Sequential(_layer(a, a), _layer(a, a)) for a, _ in reversed(steps))
        self.out = nn.Conv2d(WIDTHS[0], 8, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, grey: Tensor) -> Maps:
        planes = local_contrast(grey).to(self.out.weight.dtype, memory_format=torch.channels_last)
        levels = [self.first(planes)]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        maps = levels.pop()
        maps = maps + self.context(maps)
        for narrow, layer in zip(self.narrow, self.up, strict=True):
            maps = layer(F.interpolate(narrow(maps), scale_factor=2) + levels.pop())
        out = self.out(maps).float()
        return Maps(F.pixel_shuffle(out[:, :4], 2)[:, 0] - 2, out[:, 4] - 4, 8 * out[:, 5:7], out[:, 7])


@cache
def pretrained() -> Finder:
    return ready(Finder, WEIGHTS).to(torch.bfloat16 if NATIVE_BFLOAT16 else torch.float32)
