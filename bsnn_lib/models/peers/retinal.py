"""What the strongest peers borrow from BSNNPlus: its retina's deskewed view, and its replay."""

import torch
from torch import Tensor

from bsnn_lib.models.plus.replay import deform
from bsnn_lib.models.plus.retina import retina, view


def fixated(images: Tensor) -> Tensor:
    """Grey images of any size as BSNNPlus's semantic pathway views them: (n, 32, 32)."""
    return view(retina(images), deskew=1.0, aspect=0.6)


def replayed(seen: Tensor, generator: torch.Generator) -> Tensor:
    """A deformed copy of each fixated image, fixated again as a real one would be."""
    return view(deform(seen, generator), deskew=1.0, aspect=0.0)
