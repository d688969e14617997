"""From a picture to the symbol in it. The retina separates the ink and centres it; this adds what files need
besides: a close-up, the colour in which the symbol shows best, even light, and a thicker line for a fine pen.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage
from skimage.filters import rank
from torch import Tensor

from bsnn_lib.blocks.canvas import blur
from bsnn_lib.blocks.figure import figure
from bsnn_lib.blocks.retina import fixate, moments, stroke_width
from bsnn_lib.teaching.finding import channels, detail, reduced, symbol_box

CLOSE_UP = 192  # The symbol is worked on at between half of this size and all of it.
THINNEST = 0.4  # The least stroke width, as a share of the ink's standard deviation.


def framed(picture: Image.Image) -> np.ndarray:
    """The symbol in an RGB picture, as (32, 32) uint8, light on black. A blank picture raises a ValueError."""
    close_up = reduced(picture.crop(symbol_box(picture)), CLOSE_UP)
    ink = figure(torch.from_numpy(_unshaded(_grey(channels(close_up))))[None])
    if not ink.any():
        raise ValueError("the image is blank")
    ink = F.interpolate(ink[None], scale_factor=CLOSE_UP // max(close_up.size), mode="bicubic")[0].clamp(0, 1)
    return fixate(_thickened(ink))[0].mul(255).round().byte().numpy()


def _grey(colours: np.ndarray) -> np.ndarray:
    """The mix of the channels that has the most detail, in 0..1. Plain brightness would lose red ink on green."""
    edges = detail(colours).reshape(3, -1)
    mix = np.linalg.eigh(edges @ edges.T).eigenvectors[:, -1]
    grey = (mix[:, None, None] * colours).sum(0)
    return (grey - grey.min()) / (np.ptp(grey) or 1)


def _unshaded(grey: np.ndarray) -> np.ndarray:
    """Take away a shadow whose edge is too abrupt for the retina. A median keeps such an edge, and no pen stroke."""
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    if max(grey.shape) <= CLOSE_UP / 4 or np.ptp(np.quantile(rim, [0.02, 0.98])) < 0.25:
        return grey
    window = np.ones((max(grey.shape) // 12 * 2 + 1,) * 2, bool)
    ground = rank.median((255 * grey).astype(np.uint8), window).astype(np.float32) / 255
    # A filled shape or a broad stroke survives the median, and must not be taken for shadow.
    kept, whole = abs(detail(np.stack([ground, grey]))).max((1, 2))
    return grey if kept > 0.3 * whole else (grey - ground + 1) / 2


def _thickened(ink: Tensor) -> Tensor:
    """(1, h, w) ink with its strokes at least THINNEST wide. Finer ones would fade when the symbol is shrunk."""
    _, _, xx, yy, _ = moments(ink)
    spread = float(xx.maximum(yy).sqrt())
    # Unblurred, the dots of a dithered stroke would each count as a fine one.
    growth = (THINNEST * spread - float(stroke_width(blur(ink, max(0.5, spread / 30))))) / 2
    if growth <= 0:
        return ink
    ink = F.pad(ink, [math.ceil(growth) + 1] * 4)
    distance = torch.from_numpy(ndimage.distance_transform_edt(ink[0].numpy() < 0.4)).to(ink)
    return ink.maximum((1 + growth - distance).clamp(0, 1))
