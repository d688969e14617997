"""Facial shapes (section IV-D3): two eyes, a nose and a mouth, whose shapes alone tell the five classes apart."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from bsnn_lib.datasets.arrays import Labelled, Splits

SIDE = 48
OVERSAMPLING = 4
_TURN = np.linspace(0, 2 * np.pi, 25)
OUTLINES = {  # (x, y) in -1..1, with y downwards
    "circle": np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1),
    "square": np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * 0.85,
    "triangle": np.array([(0, -1), (1, 0.85), (-1, 0.85), (0, -1)]),
    "diamond": np.array([(0, -1), (1, 0), (0, 1), (-1, 0), (0, -1)]),
}
CLASSES = (  # left eye, right eye, nose, mouth
    ("circle", "triangle", "square", "diamond"),
    ("triangle", "circle", "square", "diamond"),
    ("square", "square", "triangle", "circle"),
    ("diamond", "circle", "triangle", "square"),
    ("circle", "circle", "diamond", "triangle"),
)
SWAPPED_PAIR = (0, 1)  # the same shapes in different places
PLACES = np.array([(13, 12), (35, 12), (24, 24), (24, 38)])  # (x, y), in pixels
PROPORTIONS = np.array([(1, 1), (1, 1), (0.85, 0.85), (1.6, 0.8)])
RADII = (4.0, 7.0)
PART_SHIFT, FACE_SHIFT = 2.5, 2.0  # at most, in pixels along each axis


def draw_face(label: int, rng: np.random.Generator) -> np.ndarray:
    """One 48×48 face, light on black. Each part has its own scale and shift."""
    canvas = Image.new("L", (SIDE * OVERSAMPLING,) * 2)
    pen = ImageDraw.Draw(canvas)
    places = PLACES + rng.uniform(-FACE_SHIFT, FACE_SHIFT, 2) + rng.uniform(-PART_SHIFT, PART_SHIFT, (4, 2))
    for shape, place, size in zip(CLASSES[label], places, PROPORTIONS * rng.uniform(*RADII, (4, 1)), strict=True):
        outline = np.clip(place, size + 1, SIDE - size - 1) + size * OUTLINES[shape]
        pen.line((OVERSAMPLING * outline).ravel().tolist(), fill=255, width=6)
    return np.asarray(canvas.reduce(OVERSAMPLING))


def make_faces(count: int, seed: int) -> Labelled:
    """`count` faces, taking the classes in turn."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % len(CLASSES)
    return Labelled(np.stack([draw_face(label, rng) for label in labels.tolist()]), labels)


@cache
def face_splits(held_out: int) -> Splits:
    """A pool of 500 faces a class, and `held_out` faces each for validation and test."""
    return Splits(make_faces(2500, seed=1), make_faces(held_out, seed=2), make_faces(held_out, seed=3))
