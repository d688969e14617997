"""The pictures that the reader learns from.

A `Scene` places one shape, or none, in a picture: tightly cropped, with a margin, or small on a whole page. Printed
lines, stray ink and a desk are added, and a camera, a scanner or a drawing program turns it into a file.
"""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from bsnn_lib.teaching.reader.network import BLANK, MANY, ONE, SIDE
from tools.shapes import Shape


class Scene:
    """One picture in the making. Lengths are in pixels, and tones run from 0 for paper to 1 for the symbol's ink."""

    def __init__(self, symbols: list[Shape], pages: list[Shape], rng: Generator) -> None:
        self.symbols, self.rng = symbols, rng
        self.holds = rng.choice([ONE, BLANK, MANY], p=[0.85, 0.09, 0.06])
        self.shape = self.one_of(pages if self.holds == MANY else symbols)
        self.whole_page = self.chance(0.5 if self.holds == MANY else 0.16)
        if self.whole_page and self.holds == ONE and self.chance(0.5):  # People write on pages with fine pens.
            self.shape = min((self.one_of(symbols) for _ in range(5)), key=lambda shape: shape.pen)
        slender = max(self.shape.drawn.size) > 2 * min(self.shape.drawn.size)
        self.tight = self.holds == ONE and not self.whole_page and self.chance(0.3 if slender else 0.17)
        self.clean = self.chance(0.7 if self.tight else 0.12 if self.whole_page else 0.22)
        self.lay_out()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return low * (high / low) ** self.rng.random()

    def one_of(self, shapes: list[Shape]) -> Shape:
        return shapes[self.rng.integers(len(shapes))]

    def lay_out(self) -> None:
        """Choose the picture's `size`, and the symbol's `extent` and `centre` in it: each is (x, y)."""
        rng, large = self.rng, self.whole_page or self.holds == MANY or self.chance(0.15)
        side = self.between(130, 270) if large else self.between(20, 110)
        extent = np.multiply(self.shape.drawn.size, (self.between(0.75, 1.4), 1))
        extent /= extent.max()
        if self.tight:
            self.extent = (side * extent).round().clip(2)
            self.size = self.extent + rng.integers(0, 3 + int(side // 25), 2) * self.chance(0.4)
        else:
            frame = np.sqrt(extent) if self.chance(0.3) else np.array([self.between(0.65, 1.5), 1])
            self.size = (side * frame / frame.max()).round().clip(10)
            share = rng.uniform(0.28, 0.98 if self.clean else 0.9) if self.chance(0.9) else rng.uniform(0.1, 0.3)
            share = self.between(0.045, 0.6) if self.whole_page else max(share, 7 / side)
            share = rng.uniform(0.3, 1.15) if self.holds == MANY else share
            self.extent = (share * extent * (self.size / extent).min()).round().clip(2)
        self.pen = self.shape.pen * self.extent.max()
        wander = 1 if self.tight or self.chance(0.25) else 0.8 if self.whole_page else 0.45
        self.centre = self.size / 2 + (self.size - self.extent) / 2 * rng.uniform(-wander, wander, 2)
        # Coordinates from the symbol's centre, along lines that are tilted and sag a little.
        x, y = (np.arange(self.size[i], dtype=np.float32) + np.float32(0.5 - self.centre[i]) for i in (0, 1))
        tilt, sag = (
            (0, 0)
            if self.clean and self.chance(0.8)
            else (rng.normal(0, 0.13 if self.whole_page else 0.05), rng.normal(0, 0.02) / side)
        )
        self.x, self.y = x + tilt * y[:, None], y[:, None] - tilt * x + sag * x * x

    def stamp(self, ink: Image.Image, centre: np.ndarray, extent: np.ndarray) -> np.ndarray:
        page = Image.new("L", self.x.shape[::-1])
        corner = (centre - extent / 2).round().astype(int).tolist()
        page.paste(ink.resize(extent.clip(1).astype(int).tolist(), Image.Resampling.HAMMING), corner)
        return np.asarray(page, np.float32) / 255

    def field(self, across: float, down: float) -> np.ndarray:
        """Smooth noise with so many cells each way."""
        cells = Image.fromarray(self.rng.standard_normal((int(down) + 2, int(across) + 2), np.float32))
        return np.asarray(cells.resize(self.x.shape[::-1], Image.Resampling.BILINEAR))

    def sides(self) -> list[tuple[np.ndarray, float, float]]:
        """For each side: the coordinate that grows towards it, and its value at the symbol's end and at the edge."""
        (width, height), (x, y), (right, bottom) = self.extent / 2, self.centre, self.size - self.centre
        return [(self.x, width, right), (-self.x, width, x), (self.y, height, bottom), (-self.y, height, y)]


def lines(scene: Scene) -> np.ndarray:
    """Printed lines that are no part of the symbol: a cell's borders, a box, an underline, ruling or a staff."""
    rng, longer, kind = scene.rng, scene.extent.max(), scene.rng.random()
    width, tone = max(0.6, longer * scene.between(0.012, 0.07)), rng.uniform(0.25, 1.3) if scene.chance(0.7) else 1
    far = distance = np.full_like(scene.x, np.inf)
    if kind < (0.3 if scene.holds == MANY else 0.2 if scene.tight else 0.12):
        gap = max(5, longer * scene.between(0.1, 0.4 if scene.tight or scene.holds != ONE else 1.4))
        width, tone = (
            min(width, gap / 5, max(scene.pen, 1) if scene.tight else width),
            tone if scene.clean else min(tone, rng.uniform(0.2, 1.1)),
        )
        for along in (
            [scene.y] if scene.chance(0.9 if scene.tight else 0.5) else [scene.x, scene.y][: rng.choice([1, 2, 2])]
        ):
            turns = along / np.float32(gap) + rng.random()
            distance = np.minimum(distance, abs(turns - turns.round()) * np.float32(gap))
    elif scene.tight or (scene.holds == BLANK and scene.clean):
        return np.zeros_like(far)
    elif kind < 0.22 and scene.holds == ONE:
        half = np.maximum(scene.extent, longer * rng.uniform(0.6, 1)) / 2 * rng.uniform(1.25, 2.3) + width + 1
        x, y = ((half - scene.extent / 2) * rng.uniform(-0.4, 0.4, 2)).tolist()
        distance = abs(np.maximum(abs(scene.x - x) - half[0], abs(scene.y - y) - half[1]))
    elif kind < 0.29 and scene.holds == ONE:
        reach = longer * scene.between(0.85, 5)
        distance = np.maximum(
            abs(scene.y - scene.extent[1] / 2 - longer * rng.uniform(-0.05, 0.45)), abs(scene.x) - reach
        )
    elif kind < 0.62 and not scene.whole_page:
        width *= rng.uniform(1, 2.2)
        for along, end, edge in scene.sides():
            if scene.chance(0.65):
                at = max(edge - scene.size.max() * rng.uniform(-0.03, 0.18), end + width * rng.uniform(0, 1.5))
                distance = np.minimum(distance, abs(along - np.float32(at)) / scene.between(0.7, 1.6))
    return (tone * (width / 2 + 0.5 - distance).clip(0, min(width, 1))).astype(np.float32)


def strays(scene: Scene) -> np.ndarray:
    """Other ink: neighbours that the picture's edge cuts, small marks far from the symbol, and dirt."""
    rng, longer, marks = scene.rng, scene.extent.max(), np.zeros_like(scene.x)
    if scene.holds == ONE and not (scene.tight or scene.whole_page) and scene.chance(0.2):
        for (_, end, edge), step, likely in zip(
            scene.sides(), [(1, 0), (-1, 0), (0, 1), (0, -1)], (0.7, 0.7, 0.25, 0.25), strict=True
        ):
            other = scene.one_of(scene.symbols).drawn
            extent = np.multiply(other.size, longer / max(other.size))
            half = abs(extent @ step) / 2
            away = max(edge + half * rng.uniform(-0.5, 0.8), end + half + longer * rng.uniform(0.06, 0.3))
            if scene.chance(likely):
                marks += scene.stamp(other, scene.centre + np.multiply(step, away), extent)
    for _ in range(
        rng.integers(6)
        if scene.chance(0.5 if scene.whole_page else (0.55 if scene.holds == BLANK else 0.15) * (not scene.clean))
        else 0
    ):
        at = scene.size * rng.random(2)
        distant = scene.holds == ONE and np.hypot(*(at - scene.centre)) > 1.25 * longer
        extent = (
            longer * rng.uniform(0.03, 0.3 if scene.whole_page else 0.1, 2)
            if distant
            else rng.uniform(1, 2.5 if scene.whole_page else 2 + scene.size.max() / 25, 2)
        )
        marks += scene.stamp(scene.one_of(scene.symbols).drawn, at, extent) * rng.uniform(0.2, 1)
    return marks.clip(0, 1)


def on_desk(scene: Scene, picture: np.ndarray) -> np.ndarray:
    """Beyond some edges of the paper lies something else: plain, grained or patterned, with things on it."""
    rng, beyond, sheet = scene.rng, np.full_like(scene.x, -1), scene.whole_page and scene.chance(0.7)
    for along, end, edge in scene.sides():
        if scene.chance(0.93 if sheet else 0.45):
            at = max(
                edge - scene.size.max() * (0.33 * rng.random() ** 1.5 if sheet else scene.between(0.015, 0.15)),
                end * 1.1 + 2,
            )
            beyond = np.maximum(beyond, along - np.float32(at))
    desk = picture.mean() * rng.uniform(0.05, 0.9) if scene.chance(0.7) else rng.random()
    desk = desk + scene.between(0.005, 0.12) * scene.field(scene.between(2, 90), scene.between(2, 90))
    for _ in range(rng.integers(4) * sheet):
        thing = scene.stamp(
            scene.one_of(scene.symbols).drawn, scene.size * rng.random(2), scene.size * rng.uniform(0.05, 0.5, 2)
        )
        desk += thing * (rng.random() - desk)
    if scene.chance(0.4):  # the sheet's shadow
        desk *= 1 - rng.uniform(0.2, 0.8) * (1 - beyond / scene.between(2, 12)).clip(0, 1)
    return picture + (desk - picture) * (beyond + 0.5).clip(0, 1)


def photographed(scene: Scene, picture: np.ndarray, contrast: float) -> np.ndarray:
    """Uneven light, a shadow's edge, grain, blur, a sharpened halo and noise."""
    rng, side = scene.rng, float(scene.size.max())
    light = 1 + scene.between(0.01, 0.25) * scene.field(rng.random() * 2, rng.random() * 2) * min(1, 3 * contrast)
    if scene.chance(0.55 if scene.whole_page else 0.2):
        across = (
            scene.x * rng.normal() + scene.y * rng.normal() + side * (rng.normal(0, 0.3) + 0.05 * scene.field(2, 2))
        )
        light *= (
            1
            - min(1 if scene.whole_page else contrast, rng.uniform(0.05, 0.5))
            * (1 + np.tanh(across / side / scene.between(0.01, 0.2)))
            / 2
        )
    picture = picture * light + contrast * scene.between(0.003, 0.05 if scene.whole_page else 0.08) * scene.field(
        scene.between(4, 50), scene.between(4, 50)
    )
    blur = 0.3 + rng.random() ** 2 * (0.7 if scene.whole_page or scene.holds == MANY else 0.115 * scene.extent.max())
    picture = ndimage.gaussian_filter(picture, min(blur, 0.4 + 1.2 * scene.pen, 6), truncate=2.5)
    if scene.chance(0.25):
        picture += rng.uniform(0.3, 1.5) * (picture - ndimage.uniform_filter(picture, 2 * rng.integers(1, 4) + 1))
    grain = scene.between(1, 2.5)
    return picture + contrast * min(1, (scene.pen + 0.5) / blur / 1.5) * scene.between(
        0.003, 0.04 if scene.whole_page else 0.16
    ) * scene.field(*scene.size / grain)


def picture_of(scene: Scene) -> Image.Image:
    rng = scene.rng
    ink = scene.stamp(scene.shape.drawn, scene.centre, scene.extent)
    ink /= max(ink.max(), rng.uniform(0.4, 1) if scene.whole_page else 0.4)
    paper = 1.0 if scene.clean and scene.chance(0.7) else rng.uniform(0.35, 1)
    contrast = paper * (1 if scene.clean and scene.chance(0.6) else rng.uniform(0.12, 1))
    if scene.holds == BLANK:  # At most, print shows through from the other side.
        ink *= rng.uniform(0, 0.025) / contrast * (not scene.clean) * scene.chance(0.4)
        contrast *= scene.between(0.3, 1)
    elif not scene.clean and scene.chance(0.5):
        ink *= (1 + rng.uniform(0, 0.3) * scene.field(*scene.size / scene.extent.max() * 3)).clip(0.35, 1.2)
    picture = paper - contrast * np.maximum(ink, np.maximum(lines(scene), strays(scene)))
    if scene.chance(0.1 if scene.tight or scene.whole_page else 0.27):
        picture = 2 * paper - contrast - picture
    if not scene.tight and scene.chance(0.65 if scene.whole_page else 0.15):
        picture = on_desk(scene, picture)
    if not scene.clean:
        picture = photographed(scene, picture, contrast * min(0.4 + 0.5 * scene.pen, 1))
    elif contrast == 1 and scene.extent.max() > 30 and not scene.whole_page and scene.chance(0.25):  # a 1-bit scan
        picture = ndimage.uniform_filter(picture, 2) + rng.uniform(0, 0.17) * scene.field(*scene.size / 1.5) > 0.5
    elif scene.chance(0.3):  # enlarged from fewer pixels
        picture = ndimage.gaussian_filter(picture, rng.uniform(0, 0.035) * scene.extent.max(), truncate=2.5)
    image = Image.fromarray((255 * picture.clip(0, 1)).round().astype(np.uint8))
    if scene.chance(0.2):
        image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(30, 90)))
        return Image.open(file)
    return image


def wanted_ink(scene: Scene) -> np.ndarray:
    """What the reader should answer, (SIDE, SIDE)."""
    ink = Image.fromarray(scene.stamp(scene.shape.wanted, scene.centre, scene.extent) * (scene.holds != BLANK))
    small = np.asarray(ink.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    return (small / max(0.9 * small.max(), 0.01)).clip(0, 1)
