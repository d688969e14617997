"""A differentiable stand-in for a fitted BSNNPlus, for attacks that need a gradient."""

import torch
from torch import Tensor

from bsnn_lib.blocks.figure import STRONG, figure
from bsnn_lib.blocks.retina import fixate
from bsnn_lib.blocks.warp import dilate
from bsnn_lib.models.plus import BSNNPlus


def stand_in(model: BSNNPlus, images: Tensor) -> Tensor:
    """The model's own (n, classes) scores before re-selection, for small (n, h, w) images of light ink on dark.

    Only telling figure from ground has no gradient. It passes one straight through, on and beside strong ink;
    farther out it wipes what an attack adds.
    """
    with torch.no_grad():
        ink = figure(images)
        reach = dilate((ink > STRONG).float())
    return model._integrated(fixate(ink + reach * (images - images.detach())))
