"""A differentiable stand-in for a fitted BSNNPlus, for attacks that need a gradient."""

import torch
from torch import Tensor

from bsnn_lib.imaging.warps import dilate
from bsnn_lib.models.plus.ground import STRONG, ink_of
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.models.plus.retina import fixate


def stand_in(model: BSNNPlus, images: Tensor) -> Tensor:
    """The model's own (n, classes) scores before re-selection, for small (n, h, w) images of light ink on dark.

    Only telling figure from ground has no gradient. It passes one straight through, on and beside strong ink;
    farther out it wipes what an attack adds.
    """
    with torch.no_grad():
        ink = ink_of(images)
        reach = dilate((ink > STRONG).float())
    return model._integrated(fixate(ink + reach * (images - images.detach())))
