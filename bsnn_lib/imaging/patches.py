"""Learning filters from patches by spherical k-means."""

import torch
import torch.nn.functional as F
from torch import Tensor


def strong_patches(maps: Tensor, width: int, count: int, generator: torch.Generator) -> Tensor:
    """Up to `count` random patches of (n, c, h, w) maps, as rows of c × width × width, leaving out the flat ones."""
    windows = maps.unfold(2, width, 1).unfold(3, width, 1).permute(0, 2, 3, 1, 4, 5)
    image, row, column = (torch.randint(size, (3 * count,), generator=generator) for size in windows.shape[:3])
    patches = windows[image, row, column].flatten(1)
    patches = patches - patches.mean(1, keepdim=True)
    contrast = patches.norm(dim=1)
    return patches[contrast >= contrast.mean()][:count]


def spherical_kmeans(rows: Tensor, k: int, generator: torch.Generator, rounds: int = 10) -> Tensor:
    """k unit vectors, each the normalised sum of the rows nearest to it in angle."""
    start = rows[torch.randint(len(rows), (k,), generator=generator)]
    # The jitter separates centres that start on equal rows.
    jitter = F.normalize(torch.randn(start.shape, generator=generator)).to(rows.device)
    centres = F.normalize(F.normalize(start) + 0.1 * jitter)
    for _ in range(rounds):
        # Adding the old centre keeps a cluster that has no members.
        centres = F.normalize(centres.index_add(0, (rows @ centres.T).argmax(1), rows))
    return centres
