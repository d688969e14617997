"""From a picture to the symbol in it. The retina separates the ink and centres it; this adds what files need
besides: a close-up, the colour in which the symbol shows best, even light, and a thicker line for a fine pen.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage
from skimage.filters import rank
from torch import Tensor

from bsnn_lib.imaging.canvas import blur
from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.plus.ground import ink_of
from bsnn_lib.models.plus.retina import SIDE, fixate, moments, stroke_width
from bsnn_lib.teaching.finding import channels, detail, reduced, symbol_box
from bsnn_lib.teaching.ruling import unruled

SMALLEST, CLOSE_UP = 48, 192  # The sides between which a symbol is worked on.
THINNEST = 0.4  # The least stroke width, as a share of the ink's standard deviation.
CHUNK_PIXELS = 300_000


def close_up(picture: Image.Image) -> np.ndarray:
    """The symbol in an RGB picture, cut out, as grey in 0..1. A blank picture raises a ValueError."""
    picture = unruled(picture)
    return _unshaded(_grey(channels(reduced(picture.crop(symbol_box(picture)), CLOSE_UP))))


def framed(close_ups: Sequence[np.ndarray]) -> np.ndarray:
    """The close-ups as (n, 32, 32) uint8, light on black; all black for one that has no ink."""
    symbols = np.empty((len(close_ups), SIDE, SIDE), np.uint8)
    # Alone, a small image costs far more in calls than in arithmetic, so those of one shape go together.
    for shape in {grey.shape for grey in close_ups}:
        alike = [index for index, grey in enumerate(close_ups) if grey.shape == shape]
        greys = torch.from_numpy(np.stack([close_ups[index] for index in alike]))
        symbols[alike] = in_chunks(_symbols, greys, CHUNK_PIXELS // max(*shape, SMALLEST) ** 2)
    return symbols


def _symbols(greys: Tensor) -> Tensor:
    ink = ink_of(greys)
    if (larger := math.ceil(SMALLEST / max(ink.shape[1:]))) > 1:
        ink = F.interpolate(ink[None], scale_factor=larger, mode="bicubic")[0].clamp(0, 1)
    return fixate(_thickened(ink)).mul(255).round().byte()


def _grey(colours: np.ndarray) -> np.ndarray:
    """The mix of the channels that has the most detail, in 0..1. Plain brightness would lose red ink on green."""
    edges = detail(colours).reshape(3, -1)
    mix = np.linalg.eigh(edges @ edges.T).eigenvectors[:, -1]
    grey = (mix[:, None, None] * colours).sum(0)
    return (grey - grey.min()) / (np.ptp(grey) or 1)


def _unshaded(grey: np.ndarray) -> np.ndarray:
    """Take away a shadow whose edge is too abrupt for the retina. A median keeps such an edge, and no pen stroke."""
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    if max(grey.shape) <= SMALLEST or np.ptp(np.quantile(rim, [0.02, 0.98])) < 0.25:
        return grey
    window = np.ones((max(grey.shape) // 12 * 2 + 1,) * 2, bool)
    ground = rank.median((255 * grey).astype(np.uint8), window).astype(np.float32) / 255
    # A filled shape or a broad stroke survives the median, and must not be taken for shadow.
    kept, whole = abs(detail(np.stack([ground, grey]))).max((1, 2))
    return grey if kept > 0.3 * whole else (grey - ground + 1) / 2


def _thickened(ink: Tensor) -> Tensor:
    """(n, h, w) ink with its strokes at least THINNEST wide. Finer ones would fade when the symbol is shrunk."""
    _, _, xx, yy, _ = moments(ink)
    spread = xx.maximum(yy).sqrt()
    # Unblurred, the dots of a dithered stroke would each count as a fine one.
    growth = (THINNEST * spread - stroke_width(blur(ink, (spread / 30).clamp(min=0.5)[:, None, None]))) / 2
    # The margin has room for the most that any stroke can grow, so that no image depends on the others.
    ink = F.pad(ink, [math.ceil(THINNEST * max(ink.shape[1:]) / 4) + 1] * 4)
    for image, pixels in zip(ink.numpy(), growth.tolist(), strict=True):
        if pixels > 0 and image.any():
            np.maximum(image, (1 + pixels - ndimage.distance_transform_edt(image < 0.4)).clip(0, 1), out=image)
    return ink
