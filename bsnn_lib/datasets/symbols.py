"""Typeset symbols, poorly scanned: images that are not MNIST, to see whether a model carries over."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from bsnn_lib.datasets.arrays import Labelled

SIDE = 48
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
FAMILIES = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "STIXGeneral", "STIXGeneralItalic")


def scanned(ink: np.ndarray, rng: np.random.Generator, turn: float) -> np.ndarray:
    """A drawing of twice SIDE, turned by about `turn` degrees, stretched, shifted, slightly warped and halved."""
    angle = np.radians(rng.normal(0, turn))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    grid = np.tensordot(rotation * rng.uniform(0.85, 1.15, 2), np.indices(ink.shape) - SIDE, axes=1) + SIDE
    warp = ndimage.zoom(rng.normal(0, 1.5, (2, 4, 4)), (1, SIDE / 2, SIDE / 2), order=1)
    moved = ndimage.map_coordinates(ink, grid + warp + rng.uniform(-6, 6, (2, 1, 1)), order=1)
    return moved.reshape(SIDE, 2, SIDE, 2).mean((1, 3)).clip(0, 1).astype(np.float32)


def typeset(characters: str, per_class: int, seed: int) -> Labelled:
    """Characters in a random one of six fonts, poorly scanned."""
    rng = np.random.default_rng(seed)
    fonts = [ImageFont.truetype(FONTS / f"{family}.ttf", 52) for family in FAMILIES]
    labels, images = np.tile(np.arange(len(characters)), per_class), []
    for label in labels:
        page = Image.new("L", (2 * SIDE, 2 * SIDE))
        ImageDraw.Draw(page).text((SIDE, SIDE), characters[label], 255, fonts[rng.integers(len(fonts))], anchor="mm")
        images.append(scanned(np.asarray(page) / 255, rng, turn=5))
    return Labelled(np.stack(images), labels)
