"""Generated pages to try page reading on: print, and handwriting in an invented script."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import interpolate

from bsnn_lib.datasets.symbols import FONTS

LINE = 128  # the height of a letter's drawing. On the page it is half as large.
Script = Callable[[str, Generator], Image.Image]  # draws a character's ink, LINE high


def printed(character: str, rng: Generator) -> Image.Image:
    font, ink = ImageFont.truetype(FONTS / "DejaVuSerif.ttf", 80), Image.new("L", (LINE, LINE))
    ImageDraw.Draw(ink).text((LINE / 2 + rng.random(), 90 + rng.random()), character, 255, font, "ms")
    return ink


def invented(character: str, rng: Generator) -> Image.Image:
    """Each character has a stroke of its own, and some a dot or a bar. The hand never draws it quite the same."""
    design = np.random.default_rng(ord(character))
    knots = design.random((design.integers(5, 8), 2))
    knots = (knots - knots.min(0)) / np.ptp(knots, axis=0) * (design.uniform(36, 52), 56) + (38, 42)
    path = interpolate.make_interp_spline(range(len(knots)), knots + rng.normal(0, 1.7, knots.shape), 2)
    points, ink = path(np.linspace(0, len(knots) - 1, 60)), Image.new("L", (LINE, LINE))
    pen, (x, y) = ImageDraw.Draw(ink), rng.normal((points[:, 0].mean(), points[:, 1].min() - 13), 1.5)
    pen.line(points.ravel().tolist(), 255, 5, "curve")
    if (mark := design.random()) < 0.2:
        pen.circle((x, y), 4.5, 255)
    elif mark < 0.3:
        pen.line((x - 14, y, x + 14, y), 255, 5)
    return ink.rotate(rng.normal(0, 3), Image.Resampling.BILINEAR)


def written(lines: Sequence[str], script: Script = invented, seed: int = 0, gap: int = 6) -> Image.Image:
    """A clean page of these lines, with `gap` pixels between letters."""
    rng, placed, width = np.random.default_rng(seed), [], 0
    leading = max(LINE // 2, 40 + gap)
    for row, line in enumerate(lines):
        left = 40
        for character in line:
            ink = script(character, rng).reduce(2) if character != " " else None
            if ink and (box := ink.getbbox()):
                placed.append((ink, (left - box[0], 24 + row * leading)))
                left += box[2] - box[0] + gap
            else:
                left += 16 + gap
        width = max(width, left + 40 - gap)
    page = Image.new("L", (width, 56 + len(lines) * leading), 255)
    for ink, place in placed:
        page.paste(0, place, ink)
    return page


def photographed(page: Image.Image, tilt: float = 3, seed: int = 0) -> Image.Image:
    """The page in blue ink on a desk, turned by `tilt` degrees, unevenly lit and a little blurred."""
    rng, (ink, paper, desk) = np.random.default_rng(seed), np.array([[30, 45, 120], [238, 233, 220], [120, 88, 60]])
    layers = Image.merge("LA", (page, Image.new("L", page.size, 255))).crop(
        (-24, -24, page.width + 24, page.height + 24)
    )
    turned = layers.rotate(tilt, Image.Resampling.BICUBIC, expand=True)
    tones, sheet = (np.asarray(band.filter(ImageFilter.GaussianBlur(0.6)))[..., None] / 255 for band in turned.split())
    colours = desk + sheet * (ink + tones * (paper - ink) - desk)
    light = np.linspace(1, 0.8, turned.width)[:, None]
    return Image.fromarray((colours * light + rng.normal(0, 2.5, sheet.shape)).clip(0, 255).astype(np.uint8))
