"""Block 3: PNeurons, a population code for where each semantic feature lies (section III-D)."""

import torch
from torch import Tensor

from bsnn_lib.imaging.canvas import centres_of, gaussian
from bsnn_lib.imaging.moments import moments


def object_centre(images: Tensor) -> Tensor:
    """The centre of mass of (n, s, s) images, as (n, 2) rows and columns in -½..½."""
    return moments(images).centre.flip(1) / images.shape[-1]


def pneuron_tuning(cells: int, side: int, centre: Tensor, width: float) -> Tensor:
    """One axis of the tuning functions, (..., cells, side), for a grid of PNeurons laid around `centre` (...).

    `width` is their sigma, in spacings between neighbouring PNeurons.
    """
    preferred = centre[..., None] + centres_of(cells, centre.device)
    return gaussian(centres_of(side, centre.device) - preferred[..., None], width / cells)


def position_matrices(maps: Tensor, centre: Tensor, cells: int, width: float) -> Tensor:
    """PNeuron responses: (n, k, s, s) maps to (n, k, cells, cells), relative to each object's `centre` (n, 2)."""
    rows, columns = pneuron_tuning(cells, maps.shape[-1], centre, width).unbind(1)
    # A 2-D Gaussian is separable, so two small products replace one large one.
    return torch.einsum("nih,nkhw,njw->nkij", rows, maps, columns)
