"""Block 4: RNeurons, a population code for how two semantic features lie to each other (section III-D)."""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import centres_of, gaussian


def rneurons(offset: Tensor, width: float) -> Tensor:
    """The nine RNeurons' response to (..., 2) offsets in rows and columns, as the 3×3 squares of figure 7.

    Each outer neuron prefers the direction in which it lies from the centre. The centre one gives the distance.
    `width` is the tuning's sigma, in spacings (45°) between preferred directions.
    """
    step = torch.arange(-1.0, 2.0, device=offset.device)
    turn = torch.atan2(offset[..., 0], offset[..., 1])[..., None, None] - torch.atan2(step[:, None], step)
    distance = offset.norm(dim=-1)
    # Two features in one place lie in no direction.
    response = gaussian((turn + math.pi) % math.tau - math.pi, width * math.pi / 4)
    response *= (distance > 0)[..., None, None]
    response[..., 1, 1] = distance
    return response


@cache
def _responses(cells: int, width: float, device: torch.device) -> Tensor:
    """(cells², cells², 9): the response to one feature at each PNeuron's position and the other at each."""
    positions = torch.cartesian_prod(centres_of(cells, device), centres_of(cells, device))
    return rneurons(positions - positions[:, None], width).flatten(2)


def relationship_matrices(positions: Tensor, width: float) -> Tensor:
    """(n, k, cells, cells) position matrices to (n, k, k, 3, 3): where feature j lies, seen from feature i.

    The paper samples a position from each matrix. This is the exact mean of that sampling, a bilinear form.
    """
    where = F.normalize(positions.flatten(2), p=1, dim=2)
    from_each = torch.tensordot(where, _responses(positions.shape[-1], width, positions.device), dims=1)
    return torch.einsum("niqr,njq->nijr", from_each, where).unflatten(3, (3, 3))
