"""Re-selection in BSNNPlus: can a candidate's examples, between them, account for every piece of the image?"""

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import centres_of

PIECES = 112
STIFFNESS = 2.2  # A shift across the whole image weighs as much as this difference in shape.


def pieces_of(shapes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The strongest places of (n, s, s, d) maps: descriptors (n, PIECES, d + 2), shares of the ink, and indices."""
    strength, index = torch.linalg.vector_norm(shapes, dim=3).flatten(1).topk(PIECES)
    strongest = shapes.flatten(1, 2).gather(1, index[..., None].expand(-1, -1, shapes.shape[3]))
    strongest /= (strength + 0.15 * strength.mean(1, keepdim=True))[..., None]
    at = STIFFNESS * centres_of(shapes.shape[1], shapes.device)
    return torch.cat([strongest, torch.cartesian_prod(at, at)[index]], dim=2), F.normalize(strength, p=1), index


def mismatch(images: Tensor, examples: Tensor, chosen: Tensor) -> Tensor:
    """What each candidate leaves unexplained at each place, (n, candidates, s, s).

    `images` and `examples` are maps of local shape; `chosen` (n, candidates, m) names each candidate's examples.
    A piece costs its share of the ink, times the fourth power of its distance to the nearest piece of any of them.
    """
    (own, share, index), theirs = pieces_of(images), pieces_of(examples)[0]
    lengths = theirs.square().sum(2, keepdim=True)
    # One image at a time keeps the table of distances in the CPU's cache.
    nearest = [
        torch.addmm(lengths[some].view(-1, 1), theirs.index_select(0, some).flatten(0, 1), pieces.T, alpha=-2)
        .view(chosen.shape[1], -1, PIECES)
        .amin(1)
        for pieces, some in zip(own, chosen.flatten(1), strict=True)
    ]
    cost = (torch.stack(nearest) + own.square().sum(2)[:, None]).square() * share[:, None]
    side = images.shape[1]
    maps = cost.new_zeros(*cost.shape[:2], side * side).scatter_(2, index[:, None].expand_as(cost), cost)
    return maps.unflatten(2, (side, side))
