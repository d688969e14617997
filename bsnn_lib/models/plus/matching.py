"""Matching in BSNNPlus: can a candidate's examples, between them, account for every piece of the image?"""

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import centres_of


def pieces_of(shapes: Tensor, pieces: int, stiffness: float) -> Tensor:
    """The strongest places of (n, s, s, d) maps of local shape, as (n, pieces, d + 4).

    The columns hold a piece's shape, its place, its share of the ink, and its index in the flattened map.
    """
    strength, index = torch.linalg.vector_norm(shapes, dim=3).flatten(1).topk(pieces, sorted=False)
    strongest = shapes.flatten(1, 2).gather(1, index[..., None].expand(-1, -1, shapes.shape[3]))
    strongest /= (strength + 0.15 * strength.mean(1, keepdim=True))[..., None]
    at = stiffness * centres_of(shapes.shape[1], shapes.device)
    rest = torch.stack([F.normalize(strength, p=1), index.to(strength)], dim=2)
    return torch.cat([strongest, torch.cartesian_prod(at, at)[index], rest], dim=2)


def _distances(own: Tensor, theirs: Tensor) -> Tensor:
    """Squared distances (n, ..., their pieces, own pieces), from pieces (n, pieces, k) and (n, ..., pieces, k)."""
    a, b = own[..., :-2], theirs.flatten(1, -2)[..., :-2]
    lengths = torch.linalg.vector_norm(b, dim=2, keepdim=True).square() + a.square().sum(2)[:, None]
    return lengths.baddbmm_(b, a.mT, alpha=-2).view(*theirs.shape[:-1], own.shape[1])


def unexplained(own: Tensor, theirs: Tensor) -> Tensor:
    """What each candidate's m examples, (n, candidates, m, pieces, k), leave of each piece: (n, candidates, pieces).

    A piece costs its share of the ink, times the fourth power of its distance to the nearest piece of any of them.
    """
    return _distances(own, theirs).flatten(2, 3).amin(2).square() * own[:, None, :, -2]


def mismatch(own: Tensor, theirs: Tensor) -> Tensor:
    """The logarithm of all that each candidate leaves unexplained, (n, candidates)."""
    return (unexplained(own, theirs).sum(2) + 1e-4).log()


def mutual_mismatch(own: Tensor, theirs: Tensor) -> Tensor:
    """`mismatch`, joined by what the image lacks of each example: an 8 explains a 3, which is only part of it."""
    distances = _distances(own, theirs)
    extra = (distances.flatten(2, 3).amin(2).square() * own[:, None, :, -2]).sum(2)
    lacking = ((distances.amin(4).square() * theirs[..., -2]).sum(3) + 1e-4).log()
    return ((extra + 1e-4).log() + 2 * lacking.amin(2) + lacking.mean(2)) / 4
