"""The features of BSNNPlus: edges (episodic), parts made of edges (semantic), and PNeurons that say where they lie."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.blocks.canvas import gaussian
from bsnn_lib.blocks.patches import spherical_kmeans, strong_patches
from bsnn_lib.blocks.position import centres_of

EDGES, PARTS = 12, 64
RIVALRY = 0.6  # A feature responds by as much as it exceeds this share of the strongest at its place.


def pool(maps: Tensor, cells: int) -> Tensor:
    """PNeurons with a sigma of half their spacing: (n, s, s, k) maps to (n, cells, cells, k)."""
    count, side, _, k = maps.shape
    tuning = F.normalize(
        gaussian(centres_of(cells, maps.device)[:, None] - centres_of(side, maps.device), 0.5 / cells), p=1
    )
    return (tuning @ (tuning @ maps.reshape(count, side, -1)).view(-1, side, k)).view(count, cells, cells, k)


def respond(maps: Tensor, filters: Tensor) -> Tensor:
    """Filters (k, c, w, w) compete at each place of (n, s, s, c) maps, giving (n, s, s, k)."""
    weight = torch.empty_like(filters, memory_format=torch.channels_last).copy_(filters)
    drive = F.conv2d(maps.permute(0, 3, 1, 2), weight, padding=filters.shape[-1] // 2).permute(0, 2, 3, 1)
    return drive.sub_(drive.amax(3, keepdim=True), alpha=RIVALRY).relu_()


def edge_filters() -> Tensor:
    """Derivatives of a Gaussian in EDGES directions, (EDGES, 1, 5, 5)."""
    at, angle = torch.arange(-2.0, 3.0), torch.arange(EDGES)[:, None, None] * math.tau / EDGES
    filters = gaussian(at[:, None].hypot(at), 0.8) * (angle.cos() * at + angle.sin() * at[:, None])
    return F.normalize(filters, dim=(1, 2))[:, None]


def episodic_maps(images: Tensor, edges: Tensor) -> Tensor:
    """(n, s, s) images to (n, s/2, s/2, EDGES)."""
    return pool(respond(images[..., None], edges), images.shape[-1] // 2).sqrt_()


def position_code(maps: Tensor, cells: int) -> Tensor:
    """The square roots of the PNeurons' responses, as rows of unit length."""
    return F.normalize(pool(maps, cells).sqrt_().flatten(1))


@dataclass
class Hierarchy:
    edges: Tensor  # (EDGES, 1, 5, 5)
    parts: Tensor  # (PARTS, EDGES, 3, 3)

    @classmethod
    def fit(cls, images: Tensor, edges: Tensor, generator: torch.Generator) -> "Hierarchy":
        """The parts are clusters of the images' episodic patches."""
        patches = strong_patches(episodic_maps(images, edges).permute(0, 3, 1, 2), 3, 5000, generator)
        return cls(edges, spherical_kmeans(patches, PARTS, generator).view(PARTS, -1, 3, 3))

    def maps(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The episodic and the semantic maps, each (n, s/2, s/2, k)."""
        episodic = episodic_maps(images, self.edges)
        return episodic, respond(episodic, self.parts)
