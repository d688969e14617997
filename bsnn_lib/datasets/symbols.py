"""Collections that are not MNIST, made here or shipped with our libraries, to see whether a model carries over."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from sklearn.datasets import load_digits

from bsnn_lib.datasets.arrays import Labelled

SIDE = 48
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
FAMILIES = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "STIXGeneral", "STIXGeneralItalic")


def _scanned(ink: np.ndarray, rng: np.random.Generator, turn: float) -> np.ndarray:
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
        images.append(_scanned(np.asarray(page) / 255, rng, turn=5))
    return Labelled(np.stack(images), labels)


def shaded_shapes(per_class: int, seed: int) -> Labelled:
    """Eight filled shapes, each lit from a random side."""
    rng = np.random.default_rng(seed)
    y, x = (np.indices((2 * SIDE, 2 * SIDE)) - SIDE) / 28
    radius, angle = np.hypot(x, y), np.arctan2(x, -y)
    shapes = [
        radius < 1,
        np.maximum(abs(x), abs(y)) < 0.85,
        abs(x) + abs(y) < 1.1,
        (y < 0.8) & (abs(x) < 0.55 * (y + 1)),
        radius < 0.8 + 0.25 * np.cos(5 * angle),
        radius < 0.8 + 0.25 * np.cos(6 * angle),
        (np.minimum(abs(x), abs(y)) < 0.4) & (np.maximum(abs(x), abs(y)) < 1),
        (radius < 1) & (np.hypot(x - 0.7, y) > 0.7),
    ]
    labels, images = np.tile(np.arange(len(shapes)), per_class), []
    for label in labels:
        light = rng.uniform(0, 2 * np.pi)
        images.append(_scanned(shapes[label] * (0.65 + 0.33 * (x * np.cos(light) + y * np.sin(light))), rng, turn=8))
    return Labelled(np.stack(images), labels)


def optical_digits(per_class: int, seed: int) -> Labelled:
    """scikit-learn's 8×8 handwritten digits, by Alpaydin and Kaynak."""
    digits = load_digits()
    drawn = Labelled((digits.images / 16).astype(np.float32), digits.target).draw(per_class, seed)
    return drawn.take(np.arange(10 * per_class).reshape(10, -1).T.ravel())


def collections(per_class: int, seed: int) -> dict[str, Labelled]:
    """Each takes its classes in turn, so any leading part is balanced."""
    return {
        "mirrored, turned or slanted": typeset("bdpq69<>/\\|+×un", per_class, seed),
        "typeset letters": typeset("abcdefghijkmnorstuvwxyz", per_class, seed),
        "typeset Greek and signs": typeset("αβγδεζηθλμξπσφψω&%§?", per_class, seed),
        "handwritten 8×8 digits": optical_digits(per_class, seed),
        "filled and shaded shapes": shaded_shapes(per_class, seed),
    }
