"""Five small collections of symbols that are not MNIST. All but the 8×8 digits are generated."""

import numpy as np
from sklearn.datasets import load_digits

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.symbols import SIDE, scanned, typeset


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
        images.append(scanned(shapes[label] * (0.65 + 0.33 * (x * np.cos(light) + y * np.sin(light))), rng, turn=8))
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
