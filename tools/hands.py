"""Hands: small alphabets in one font or one pen, from which the finder's pages are written."""

import unicodedata
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.ft2font import FT2Font
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from scipy import interpolate, ndimage
from skimage.morphology import skeletonize

from bsnn_lib.datasets.symbols import FONTS
from tools.shapes import PAGE, blot, symbol

SIDE, HEIGHT, EM, LETTERS = 112, 168, 56, 20
LOWER = "eeeaaoonnrrttiiisslldduuhmc" * 2 + "abcdefghijklmnopqrstuvwxyz" * 2
PROSE = LOWER + "ABCDEFGHIJKLMNOPQRSTUVWXYZ" + ",,,...-:;!?" + "äöüåæøéèêßſſ"
SIGNS = '0123456789+−×÷=≠≤≥±%:;!?"()<>#*/∞π∆ijäöü'
FRAKTUR = "".join(chr(0x1D586 + ord(letter) - 97) for letter in LOWER) + "".join(map(chr, range(0x1D56C, 0x1D586)))
CHESS = "".join(map(chr, range(0x2654, 0x2660)))
TEXTS = {PROSE: 0.3, "0123456789": 0.15, SIGNS: 0.07, FRAKTUR + ",,..": 0.05, CHESS: 0.06}  # The rest: any script.


class Letter(NamedTuple):
    ink: Image.Image
    rise: float  # of its middle, below the line's


class Hand(NamedTuple):
    letters: list[Letter]
    size: float  # the median longer side
    gap: float  # the widest blank between a letter's own parts, from left to right, as a share of `size`
    written: bool  # Each copy of a letter differs.


def between(rng: Generator, low: float, high: float) -> float:
    """Uniform in the logarithm."""
    return low * (high / low) ** rng.random()


def field(rng: Generator, size: tuple[int, int], across: float, down: float) -> np.ndarray:
    """Smooth noise of this width and height, with so many cells each way."""
    cells = Image.fromarray(rng.standard_normal((int(down) + 2, int(across) + 2), np.float32))
    return np.asarray(cells.resize(size, Image.Resampling.BILINEAR))


class Typefaces:
    """Matplotlib's fonts and those in a folder, with the scripts that each can set."""

    def __init__(self, folder: Path | None) -> None:
        files = [
            file for name in ("DejaVu*", "STIXGeneral*") for file in FONTS.glob(name) if "Display" not in file.name
        ]
        self.texts: dict[str, list[Path]] = defaultdict(list)
        self.scripts: dict[str, list[tuple[Path, str]]] = defaultdict(list)
        for file in sorted(files) + sorted(folder.rglob("*.[ot]tf") if folder else []):
            known = set(map(chr, FT2Font(str(file)).get_charmap()))
            scripts: dict[str, str] = defaultdict(str)
            for text in TEXTS:
                if sum(letter in known for letter in text) > 0.9 * len(text):
                    self.texts[text].append(file)
            for letter in sorted(known):
                kind, name = unicodedata.category(letter), unicodedata.name(letter, "BOX").split()[0]
                if kind in ("Ll", "Lu", "Lo", "Nd") and "LIGATURE" not in unicodedata.name(letter, "LIGATURE"):
                    scripts[name] += letter
                elif kind in ("So", "Sm") and name not in ("BOX", "BRAILLE"):
                    scripts[f"signs {ord(letter) // 1024}"] += letter
            for name, letters in scripts.items():
                if len(letters) >= 24:
                    self.scripts[name].append((file, letters))

    def choose(self, rng: Generator) -> tuple[ImageFont.FreeTypeFont, str]:
        which = int(np.searchsorted(np.cumsum(list(TEXTS.values())), rng.random()))
        if which < len(TEXTS):
            text = list(TEXTS)[which]
            return _font(self.texts[text][rng.integers(len(self.texts[text]))]), text
        common = [name for name in ("ARABIC", "CJK", "HIRAGANA", "GREEK", "LATIN", "HEBREW") if name in self.scripts]
        fonts = self.scripts[rng.choice(common if rng.random() < 0.45 else list(self.scripts))]
        file, text = fonts[rng.integers(len(fonts))]
        return _font(file), text


@cache
def _font(file: Path) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, EM, layout_engine=ImageFont.Layout.BASIC)


def strokes(pen: ImageDraw.ImageDraw, rng: Generator, width: int, joined: bool, wide: float) -> None:
    """An invented letter, which may rise or hang. If `joined`, each stroke starts on the one before."""
    low = np.array([-wide * rng.uniform(0.4, 1.2), -rng.choice([15, 15, 32])]) + SIDE / 2
    high = np.array([SIDE - low[0], SIDE / 2 + rng.choice([15, 15, 15, 32])])
    count, points = rng.choice([1, 1, 1, 2, 2, 3, 4]), None
    for _ in range(count):
        knots = rng.uniform(low, high, (rng.integers(3, 9) if count < 3 else rng.integers(2, 5), 2))
        if points is None:
            knots = low + (knots - knots.min(0)) / np.ptp(knots, axis=0) * (high - low)
        elif joined:
            knots[0] = points[rng.integers(len(points))]
        path = interpolate.make_interp_spline(range(len(knots)), knots, min(rng.choice([1, 2, 3, 3]), len(knots) - 1))
        points = path(np.linspace(0, len(knots) - 1, 40)).clip(low - 5, high + 5)
        pen.line(points.ravel().tolist(), 255, width, joint="curve")


def add_mark(page: Image.Image, rng: Generator, width: int) -> None:
    """Dots, a bar or a roof, above or below the letter."""
    left, top, right, bottom = page.getbbox() or (50, 50, 60, 60)
    pen, away = ImageDraw.Draw(page), width / 2 + rng.uniform(4, 13)
    x = (left + right) / 2 + rng.normal(0, 0.12) * (right - left)
    y, kind = top - away if rng.random() < 0.7 else bottom + away, rng.random()
    if kind < 0.55:
        radius, count = max(1.5, width * rng.uniform(0.5, 0.9)), rng.choice([1, 1, 1, 2, 2, 3])
        for dx, dy in [[(0, 0)], [(-1, 0), (1, 0)], [(-1, 0.4), (1, 0.4), (0, -1.2)]][count - 1]:
            pen.circle((x + dx * (radius + 3), y + dy * (radius + 3)), radius, 255)
    else:
        half, roof = rng.uniform(5, max(8, (right - left) / 2)), rng.choice([0, 0, -8, 6])
        slope = rng.normal(0, 2)
        pen.line([x - half, y - roof / 2 - slope, x, y + roof / 2, x + half, y - roof / 2 + slope], 255, width)


def figurine(rng: Generator) -> Image.Image:
    """A silhouette, solid or in outline, with a few lines inside."""
    page = Image.new("L", (PAGE, PAGE))
    blot(ImageDraw.Draw(page), rng)
    inside = np.asarray(page.resize((64, 64))) > 60
    if rng.random() < 0.7:
        inside = np.hstack([inside[:, :32], inside[:, 31::-1]])
    core = ndimage.binary_erosion(inside, iterations=int(rng.integers(1, 4)))
    details = (abs(field(rng, (64, 64), int(rng.integers(3)), 4)) < rng.uniform(0, 0.2)) & core
    ink = inside & ~details if rng.random() < 0.45 else (inside & ~core) | details
    return Image.fromarray(np.pad(255 * ink.astype(np.uint8), (SIDE - 64) // 2))


def hand(rng: Generator, typefaces: Typefaces) -> Hand:
    kind = rng.choice(["print", "traced", "invented", "shapes", "figurines"], p=[0.47, 0.24, 0.19, 0.06, 0.04])
    font, text = typefaces.choose(rng)
    kind = "print" if text == CHESS else kind
    written = kind in ("traced", "invented") or rng.random() < 0.2
    width, joined, wide = round(between(rng, 1, 6.4)), rng.random() < 0.6, between(rng, 10, 28)
    marked = rng.choice([0, 0.15, 0.5]) * (written and text != CHESS)
    nib = np.ones((1, 1) if rng.random() < 0.7 else (rng.integers(1, 3), rng.integers(2, 5)))
    slant, stretch = rng.normal(0.05, 0.17) * written, between(rng, 0.6, 1.3) if rng.random() < 0.6 else 1
    wear, level = between(rng, 0.03, 0.22) * (kind == "print" and rng.random() < 0.45), rng.uniform(0.22, 0.55)
    hollow, tall = rng.random() < (0.4 if text == CHESS else 0.02), between(rng, 1, 2.4) if written else 1
    letters, (y, x) = [], np.mgrid[-HEIGHT // 2 : HEIGHT // 2, -SIDE // 2 : SIDE // 2].astype(np.float32)
    body = y.clip(-15, 15) + (y - y.clip(-15, 15)) / tall  # Some hands draw out all that rises or hangs.
    for _ in range(LETTERS):
        page = Image.new("L", (SIDE, SIDE))
        if kind == "invented":
            strokes(ImageDraw.Draw(page), rng, width, joined, wide)
        elif kind == "shapes":
            drawn = symbol(rng).drawn.copy()
            drawn.thumbnail((EM, EM))
            page.paste(drawn, ((SIDE - drawn.width) // 2, (SIDE - drawn.height) // 2))
        elif kind == "figurines":
            page = figurine(rng)
        else:
            ImageDraw.Draw(page).text((SIDE / 2, SIDE / 2 + 14), text[rng.integers(len(text))], 255, font, anchor="ms")
        if kind == "traced":
            path = 255 * skeletonize(np.asarray(page) > 90).astype(np.uint8)
            page = Image.fromarray(ndimage.maximum_filter(path, min(width, 5)))
        elif hollow:
            solid = ndimage.binary_fill_holes(drawing := np.asarray(page) > 90)
            inner = skeletonize(drawing) & ndimage.binary_erosion(solid, iterations=3)
            page = Image.fromarray(255 * ((solid ^ ndimage.binary_erosion(solid)) | inner).astype(np.uint8))
        if rng.random() < marked:
            add_mark(page, rng, min(width, 4))
        ink = ndimage.maximum_filter(np.asarray(page, np.float32) / 255, footprint=nib)
        bend = [written * 2.2 * field(rng, (SIDE, HEIGHT), 4, 6) for _ in range(2)]
        ink = ndimage.map_coordinates(
            ink, [SIDE / 2 + body + bend[0], SIDE / 2 + (x + slant * y) / stretch + bend[1]], order=1
        )
        if wear and not hollow:  # Ink spreads and fine lines break.
            ink = ndimage.gaussian_filter(ink, 1.1)
            ink = ((ink * (1 + wear * field(rng, (SIDE, HEIGHT), 30, 45)) - level) * 5 + 0.5).clip(0, 1) * (ink > 0.05)
        page = Image.fromarray((255 * ink * (ink > 0.1)).astype(np.uint8))
        if (box := page.getbbox()) and ink.sum() > 8:
            letters.append(Letter(page.crop(box), (box[1] + box[3] - HEIGHT) / 2))
    if len(letters) < 5:
        return hand(rng, typefaces)
    size = float(np.median([max(letter.ink.size) for letter in letters]))
    gaps = [np.diff(np.flatnonzero(np.asarray(letter.ink).any(0))).max(initial=1) - 1 for letter in letters]
    return Hand(letters, size, float(np.quantile(gaps, 0.9)) / size, written)
