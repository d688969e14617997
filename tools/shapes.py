"""Generated symbols, white on black, for both networks to learn from.

Each of six functions draws one kind. A `Shape` is a symbol as it is drawn, with what the reader should see in it. A
page of writing is a shape too, so that the reader can learn to refuse one.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from scipy import interpolate, ndimage

from bsnn_lib.datasets.symbols import FONTS

PAGE = 160  # of the page that a shape is drawn on
PLAIN = "0123456789" * 5 + "".join(map(chr, range(33, 127)))
# Accented Latin, Greek, Cyrillic, arrows and mathematical signs.
RARE = "".join(
    chr(code) for start in (0xC0, 0x100, 0x3A3, 0x410, 0x2190, 0x2200, 0x2280) for code in range(start, start + 48)
)


@cache
def fonts() -> list[ImageFont.FreeTypeFont]:
    """Matplotlib's DejaVu and STIX, then Pillow's own font."""
    files = sorted(
        file for name in ("DejaVu*", "STIXGeneral*") for file in FONTS.glob(name) if "Display" not in file.name
    )
    return [*(ImageFont.truetype(file, 64) for file in files), ImageFont.load_default(64)]  # type: ignore[list-item]


def glyphs(pen: ImageDraw.ImageDraw, rng: Generator) -> None:
    letters = RARE if rng.random() < 0.25 else PLAIN
    text = "".join(letters[i] for i in rng.integers(len(letters), size=rng.choice([1, 2, 3], p=[0.86, 0.06, 0.08])))
    font = fonts()[rng.integers(len(fonts()) - (letters is RARE))]
    pen.text((PAGE / 2, PAGE / 2), text, 255, font, anchor="mm", stroke_width=rng.choice([0, 0, 0, 0, 1, 2]))


def scribble(pen: ImageDraw.ImageDraw, rng: Generator) -> None:
    """A few long strokes or many short ones, with dots, or dots alone."""
    width, strokes = round(np.exp(rng.uniform(0, 2.8))), rng.choice([0, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 5, 8])
    for _ in range(strokes):
        knots = rng.uniform(35, 125, (rng.integers(2, 7 if strokes < 3 else 4), 2))
        path = interpolate.make_interp_spline(range(len(knots)), knots, min(rng.choice([1, 3, 3]), len(knots) - 1))
        points = path(np.linspace(0, len(knots) - 1, 50)).ravel().tolist()
        pen.line(points, 255, width if strokes < 4 else min(width, 7), joint="curve")
    for x, y in rng.uniform(20, 140, (rng.choice([0, 0, 0, 1, 2, 3] if strokes else [1, 1, 1, 2, 3, 6]), 2)):
        pen.circle((x, y), width * rng.uniform(0.5, 1) + (1.5 if strokes else 8), 255)


def outline(pen: ImageDraw.ImageDraw, rng: Generator) -> None:
    """A triangle, rectangle or oval, ruled or freehand, and sometimes filled."""
    corners = rng.choice([3, 4, 4, 4, 5, 24])
    angles = (np.arange(corners + 1) + 0.5) * 2 * np.pi / corners
    points = np.stack([np.sin(angles), np.cos(angles)], 1) * (62, rng.uniform(12, 62))
    points = (PAGE / 2 + points + rng.normal(0, rng.choice([0, 6, 12]) / corners, points.shape)).ravel().tolist()
    pen.line(points, 255, int(rng.integers(1, 9)), joint="curve")
    if rng.random() < 0.2:
        pen.polygon(points, 255)


def bars(pen: ImageDraw.ImageDraw, rng: Generator) -> None:
    """Straight strokes, from a minus sign to corners, crosses and lattices."""
    crossed = rng.random() < 0.55
    width, height = rng.integers(1, 12) if crossed else rng.integers(2, 24), rng.uniform(20, 110) + 50 * crossed
    for turn, count in enumerate([rng.choice([1, 1, 2, 2, 3]), rng.choice([1, 1, 2, 3]) * crossed]):
        ends = [(10, 110), (10, min(height, 140))]
        places = np.linspace(*ends[1 - turn], count) if count > 1 else [rng.choice(np.linspace(*ends[1 - turn], 3))]
        for at in places[:count]:
            corners = np.array([(ends[turn][0], at), (ends[turn][1] + width - 1, at + (width - 1))])
            pen.rectangle((corners[:, ::-1] if turn else corners).ravel().tolist(), 255)


def note(pen: ImageDraw.ImageDraw, rng: Generator) -> None:
    """Heavy parts on a fine stem, as in music."""
    top, radius, slope, heavy = rng.uniform(5, 70), rng.uniform(8, 18), rng.uniform(-0.4, 0.7), rng.integers(5, 13)
    stem = 80 + rng.choice([-1, 1]) * (radius - 1)
    pen.ellipse((80 - radius, 131 - 0.8 * radius, 80 + radius, 131 + 0.8 * radius), 255 * (rng.random() < 0.75), 255, 4)
    pen.line((stem, top, stem, 131), 255, int(rng.integers(2, 6)))
    left, right = [(80 - radius, 80 + radius), (stem, stem + 22)][rng.integers(2)]
    for y in top + heavy * rng.uniform(1.4, 2) * np.arange(rng.integers(5)):
        pen.polygon([(left, y), (right, y + 25 * slope), (right, y + 25 * slope + heavy), (left, y + heavy)], 255)


def blot(pen: ImageDraw.ImageDraw, rng: Generator) -> None:
    """A silhouette, flat or shaded."""
    field, shading = ndimage.gaussian_filter(rng.normal(size=(2, 40, 40)), (0, *[rng.uniform(1.5, 5)] * 2))
    field, shading = (ndimage.zoom(values / values.std(), PAGE / 40, order=1) for values in (field, shading))
    inside = 10 * field + 45 > np.hypot(*np.indices((PAGE, PAGE)) - PAGE / 2)
    tones = (0.9 + rng.choice([0, 0.2]) * shading).clip(0.4, 1)
    pen.bitmap((0, 0), Image.fromarray((255 * inside * tones).astype(np.uint8)), 255)


class Shape(NamedTuple):
    drawn: Image.Image
    wanted: Image.Image  # What the reader should see in it: fine lines are bolder, and a dot matrix is joined up.
    pen: float = 0.04  # The strokes' width, as a share of the longer side.


def symbol(rng: Generator) -> Shape:
    page, kinds = Image.new("L", (PAGE, PAGE)), (glyphs, scribble, outline, bars, note, blot)
    kind = kinds[rng.choice(len(kinds), p=[0.48, 0.28, 0.06, 0.07, 0.08, 0.03])]
    kind(ImageDraw.Draw(page), rng)
    turns = [0, 180] if kind is note else [0, 0, 0, 0, rng.normal(0, 4), rng.normal(0, 8), rng.uniform(0, 360)]
    page = page.rotate(rng.choice(turns) + 90 * (kind is bars and rng.random() < 0.3), Image.Resampling.BILINEAR)
    if not page.getbbox():
        return symbol(rng)
    page = page.crop(page.getbbox())
    return dot_matrix(page, rng) if kind is glyphs and rng.random() < 0.07 else emboldened(page)


def emboldened(drawn: Image.Image) -> Shape:
    ink = np.pad(np.asarray(drawn, np.float32), 1)
    width = 2 * ink.sum() / np.hypot(*np.gradient(ink)).sum()
    growth = round(max(0.04 * max(drawn.size) - width, 0) / 2)
    return Shape(
        drawn, Image.fromarray(ndimage.maximum_filter(np.asarray(drawn), 2 * growth + 1)), width / max(drawn.size)
    )


def dot_matrix(solid: Image.Image, rng: Generator) -> Shape:
    pitch = max(solid.size) / rng.uniform(7, 13)
    cells = np.asarray(solid.resize(np.ceil(np.divide(solid.size, pitch)).astype(int).tolist(), Image.Resampling.BOX))
    lit = 255 * (cells > 0.5 * cells.max())
    dot = np.hypot(*np.indices((8, 8)) - 3.5) < rng.uniform(2, 4.2)
    joined = ndimage.gaussian_filter(np.kron(lit, np.ones((8, 8))), 2.5)
    drawn, wanted = (ink.clip(0, 255).astype(np.uint8) for ink in (np.kron(lit, dot), 2 * joined - 100))
    return Shape(Image.fromarray(drawn), Image.fromarray(wanted))


def writing(symbols: list[Shape], rng: Generator) -> Shape:
    """Many symbols: lines of words, a table, or a scattering."""
    rows, columns = rng.integers(1, 10), rng.integers(4, 22)
    columns = max(columns, 12 // rows + 1)
    pitch = rng.choice([rng.uniform(0.55, 0.9), rng.uniform(1.1, 2)]) * 24
    leading, scatter, full = rng.uniform(28, 70), rng.choice([0, 2, 2, 12]), rng.uniform(0.6, 1.1)
    page, ragged = Image.new("L", (int(columns * pitch) + 60, int(rows * leading) + 60)), rng.random() < 0.6
    for row in range(rows):
        length = columns if not ragged or rows < 3 else rng.integers(3, columns + 1)
        start = rng.integers(columns - length + 1) * rng.integers(2)
        for column in range(start, start + length):
            if rng.random() < full or rows * columns < 24:
                letter = symbols[rng.integers(len(symbols))].drawn.copy()
                letter.thumbnail((24, int(rng.integers(14, 30))))
                x, y = np.array([column * pitch, row * leading]) + 30 + rng.uniform(-scatter, scatter, 2)
                page.paste(255, (int(x), int(y)), letter)
    page = page.crop(page.getbbox())
    wanted = Image.fromarray(ndimage.maximum_filter(np.asarray(page), 3))
    factor = max(page.size) // 300 + 1
    return Shape(page.reduce(factor), wanted.reduce(factor))
