"""The features of BSNNPlus: edges and bars (episodic), parts made of them (semantic), and where they lie.

Maps are (n, height, width, features).
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import centres_of, gaussian
from bsnn_lib.imaging.patches import spherical_kmeans

DIRECTIONS = 8
PARTS = 96
AXES = 30


def edges_and_bars() -> Tensor:
    """(16, 1, 7, 7) filters of zero mean and unit length: edges in 8 directions, then bars in 8 orientations."""
    x, y = torch.arange(-3.0, 4.0), torch.arange(-3.0, 4.0)[:, None]
    angle = torch.arange(DIRECTIONS)[:, None, None] * math.pi / DIRECTIONS
    edges = ((2 * angle).cos() * x + (2 * angle).sin() * y) * gaussian(x.hypot(y), 1.0)
    across, along = (angle.cos() * x + angle.sin() * y) / 1.2, (angle.cos() * y - angle.sin() * x) / 1.6
    bars = (1 - across**2) * gaussian(across.hypot(along), 1.0)
    filters = torch.cat([edges, bars]).flatten(1)
    return F.normalize(filters - filters.mean(1, keepdim=True)).view(-1, 1, 7, 7)


def correlate(maps: Tensor, filters: Tensor) -> Tensor:
    """Filters (k, c, w, w) over (n, s, s, c) maps, giving (n, s, s, k)."""
    weight = torch.empty_like(filters, memory_format=torch.channels_last).copy_(filters)
    return F.conv2d(maps.permute(0, 3, 1, 2), weight, padding=filters.shape[-1] // 2).permute(0, 2, 3, 1)


@cache
def _tuning(cells: int, side: int, width: float, device: torch.device) -> Tensor:
    distance = centres_of(cells, device)[:, None] - centres_of(side, device)
    return F.normalize(F.threshold(gaussian(distance, width / cells), 1e-6, 0), p=1)


@dataclass
class Neurons:
    """How the filters compete, and how the PNeurons pool them."""

    rivalry: float = 0.5
    tuning_width: float = 0.42  # sigma, in spacings between neighbouring PNeurons
    compression: float = 0.37

    def compete(self, drive: Tensor, dim: int) -> Tensor:
        """The filters, which lie along `dim`, compete at each place: max(0, drive - rivalry × the strongest drive)."""
        return drive.sub(drive.amax(dim, keepdim=True), alpha=self.rivalry).relu_()

    def pool(self, maps: Tensor, cells: int) -> Tensor:
        """PNeuron responses: (n, s, s, k) maps to (n, cells, cells, k)."""
        count, side, _, k = maps.shape
        tuning = _tuning(cells, side, self.tuning_width, maps.device)
        rows = tuning.expand(count, -1, -1).bmm(maps.flatten(2))
        return tuning.expand(count * cells, -1, -1).bmm(rows.view(-1, side, k)).view(count, cells, cells, k)

    def compress(self, responses: Tensor) -> Tensor:
        """A root, so that a feature's presence counts for more than its strength. On a CPU, `pow` is slower."""
        return (responses + 1e-8).log_().mul_(self.compression).exp_()

    def episodic_maps(self, images: Tensor, filters: Tensor, cells: int = 16, stride: int = 1) -> Tensor:
        """(n, s, s) images to the filters' pooled and compressed responses, (n, cells, cells, k)."""
        # So few filters compete faster with the features first, so this pools in that order too.
        maps = self.compete(F.conv2d(images[:, None], filters, None, stride, filters.shape[-1] // 2), 1).flatten(0, 1)
        tuning = _tuning(cells, maps.shape[-1], self.tuning_width, maps.device)
        pooled = tuning.expand(len(maps), -1, -1).bmm(maps) @ tuning.T
        return self.compress(pooled).unflatten(0, (len(images), -1)).permute(0, 2, 3, 1).contiguous()


def learn_parts(episodic: Tensor, generator: torch.Generator, floor: float) -> tuple[Tensor, Tensor]:
    """From the maps' strong 3×3 patches: their clusters (PARTS, k, 3, 3) and principal axes (AXES, k, 3, 3).

    The patches are whitened first, or most parts would be near copies of a straight stroke. `floor` times the mean
    variance is added to each direction's, so that the faintest directions stay faint.
    """
    patches = episodic.unfold(1, 3, 1).unfold(2, 3, 1).flatten(3).flatten(0, 2)
    patches = patches[torch.multinomial(patches.square().sum(1).cpu(), 5000, replacement=True, generator=generator)]
    variance, axes = torch.linalg.eigh(patches.T @ patches)
    whiten = axes * (variance / variance.mean() + floor).rsqrt() @ axes.T
    parts = spherical_kmeans(patches @ whiten, PARTS, generator) @ whiten
    return parts.view(PARTS, -1, 3, 3), axes.T[-AXES:].contiguous().view(AXES, -1, 3, 3)
