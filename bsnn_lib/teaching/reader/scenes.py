"""Generated pictures, as cameras, scanners and drawing programs give them, each with the ink that it holds.

To teach the reader a new kind of picture, add it here and train again.
"""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from bsnn_lib.teaching.reader.network import BLANK, MANY, ONE, SIDE
from bsnn_lib.teaching.reader.shapes import Shape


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

    def lines(self) -> np.ndarray:
        """Printed lines that are no part of the symbol: a cell's borders, a box, an underline, ruling or a staff."""
        rng, longer, kind = self.rng, self.extent.max(), self.rng.random()
        width, tone = max(0.6, longer * self.between(0.012, 0.07)), rng.uniform(0.25, 1.3) if self.chance(0.7) else 1
        far = distance = np.full_like(self.x, np.inf)
        if kind < (0.3 if self.holds == MANY else 0.2 if self.tight else 0.12):
            gap = max(5, longer * self.between(0.1, 0.4 if self.tight or self.holds != ONE else 1.4))
            width, tone = (
                min(width, gap / 5, max(self.pen, 1) if self.tight else width),
                tone if self.clean else min(tone, rng.uniform(0.2, 1.1)),
            )
            for along in (
                [self.y] if self.chance(0.9 if self.tight else 0.5) else [self.x, self.y][: rng.choice([1, 2, 2])]
            ):
                turns = along / np.float32(gap) + rng.random()
                distance = np.minimum(distance, abs(turns - turns.round()) * np.float32(gap))
        elif self.tight or (self.holds == BLANK and self.clean):
            return np.zeros_like(far)
        elif kind < 0.22 and self.holds == ONE:
            half = np.maximum(self.extent, longer * rng.uniform(0.6, 1)) / 2 * rng.uniform(1.25, 2.3) + width + 1
            x, y = ((half - self.extent / 2) * rng.uniform(-0.4, 0.4, 2)).tolist()
            distance = abs(np.maximum(abs(self.x - x) - half[0], abs(self.y - y) - half[1]))
        elif kind < 0.29 and self.holds == ONE:
            reach = longer * self.between(0.85, 5)
            distance = np.maximum(
                abs(self.y - self.extent[1] / 2 - longer * rng.uniform(-0.05, 0.45)), abs(self.x) - reach
            )
        elif kind < 0.62 and not self.whole_page:
            width *= rng.uniform(1, 2.2)
            for along, end, edge in self.sides():
                if self.chance(0.65):
                    at = max(edge - self.size.max() * rng.uniform(-0.03, 0.18), end + width * rng.uniform(0, 1.5))
                    distance = np.minimum(distance, abs(along - np.float32(at)) / self.between(0.7, 1.6))
        return (tone * (width / 2 + 0.5 - distance).clip(0, min(width, 1))).astype(np.float32)

    def strays(self) -> np.ndarray:
        """Other ink: neighbours that the picture's edge cuts, small marks far from the symbol, and dirt."""
        rng, longer, marks = self.rng, self.extent.max(), np.zeros_like(self.x)
        if self.holds == ONE and not (self.tight or self.whole_page) and self.chance(0.2):
            for (_, end, edge), step, likely in zip(
                self.sides(), [(1, 0), (-1, 0), (0, 1), (0, -1)], (0.7, 0.7, 0.25, 0.25), strict=True
            ):
                other = self.one_of(self.symbols).drawn
                extent = np.multiply(other.size, longer / max(other.size))
                half = abs(extent @ step) / 2
                away = max(edge + half * rng.uniform(-0.5, 0.8), end + half + longer * rng.uniform(0.06, 0.3))
                if self.chance(likely):
                    marks += self.stamp(other, self.centre + np.multiply(step, away), extent)
        for _ in range(
            rng.integers(6)
            if self.chance(0.5 if self.whole_page else (0.55 if self.holds == BLANK else 0.15) * (not self.clean))
            else 0
        ):
            at = self.size * rng.random(2)
            distant = self.holds == ONE and np.hypot(*(at - self.centre)) > 1.25 * longer
            extent = (
                longer * rng.uniform(0.03, 0.3 if self.whole_page else 0.1, 2)
                if distant
                else rng.uniform(1, 2.5 if self.whole_page else 2 + self.size.max() / 25, 2)
            )
            marks += self.stamp(self.one_of(self.symbols).drawn, at, extent) * rng.uniform(0.2, 1)
        return marks.clip(0, 1)

    def on_desk(self, picture: np.ndarray) -> np.ndarray:
        """Beyond some edges of the paper lies something else: plain, grained or patterned, with things on it."""
        rng, beyond, sheet = self.rng, np.full_like(self.x, -1), self.whole_page and self.chance(0.7)
        for along, end, edge in self.sides():
            if self.chance(0.93 if sheet else 0.45):
                at = max(
                    edge - self.size.max() * (0.33 * rng.random() ** 1.5 if sheet else self.between(0.015, 0.15)),
                    end * 1.1 + 2,
                )
                beyond = np.maximum(beyond, along - np.float32(at))
        desk = picture.mean() * rng.uniform(0.05, 0.9) if self.chance(0.7) else rng.random()
        desk = desk + self.between(0.005, 0.12) * self.field(self.between(2, 90), self.between(2, 90))
        for _ in range(rng.integers(4) * sheet):
            thing = self.stamp(
                self.one_of(self.symbols).drawn, self.size * rng.random(2), self.size * rng.uniform(0.05, 0.5, 2)
            )
            desk += thing * (rng.random() - desk)
        if self.chance(0.4):  # the sheet's shadow
            desk *= 1 - rng.uniform(0.2, 0.8) * (1 - beyond / self.between(2, 12)).clip(0, 1)
        return picture + (desk - picture) * (beyond + 0.5).clip(0, 1)

    def photographed(self, picture: np.ndarray, contrast: float) -> np.ndarray:
        """Uneven light, a shadow's edge, grain, blur, a sharpened halo and noise."""
        rng, side = self.rng, float(self.size.max())
        light = 1 + self.between(0.01, 0.25) * self.field(rng.random() * 2, rng.random() * 2) * min(1, 3 * contrast)
        if self.chance(0.55 if self.whole_page else 0.2):
            across = (
                self.x * rng.normal() + self.y * rng.normal() + side * (rng.normal(0, 0.3) + 0.05 * self.field(2, 2))
            )
            light *= (
                1
                - min(1 if self.whole_page else contrast, rng.uniform(0.05, 0.5))
                * (1 + np.tanh(across / side / self.between(0.01, 0.2)))
                / 2
            )
        picture = picture * light + contrast * self.between(0.003, 0.05 if self.whole_page else 0.08) * self.field(
            self.between(4, 50), self.between(4, 50)
        )
        blur = 0.3 + rng.random() ** 2 * (0.7 if self.whole_page or self.holds == MANY else 0.115 * self.extent.max())
        picture = ndimage.gaussian_filter(picture, min(blur, 0.4 + 1.2 * self.pen, 6), truncate=2.5)
        if self.chance(0.25):
            picture += rng.uniform(0.3, 1.5) * (picture - ndimage.uniform_filter(picture, 2 * rng.integers(1, 4) + 1))
        grain = self.between(1, 2.5)
        return picture + contrast * min(1, (self.pen + 0.5) / blur / 1.5) * self.between(
            0.003, 0.04 if self.whole_page else 0.16
        ) * self.field(*self.size / grain)

    def picture(self) -> Image.Image:
        rng = self.rng
        ink = self.stamp(self.shape.drawn, self.centre, self.extent)
        ink /= max(ink.max(), rng.uniform(0.4, 1) if self.whole_page else 0.4)
        paper = 1.0 if self.clean and self.chance(0.7) else rng.uniform(0.35, 1)
        contrast = paper * (1 if self.clean and self.chance(0.6) else rng.uniform(0.12, 1))
        if self.holds == BLANK:  # At most, print shows through from the other side.
            ink *= rng.uniform(0, 0.025) / contrast * (not self.clean) * self.chance(0.4)
            contrast *= self.between(0.3, 1)
        elif not self.clean and self.chance(0.5):
            ink *= (1 + rng.uniform(0, 0.3) * self.field(*self.size / self.extent.max() * 3)).clip(0.35, 1.2)
        picture = paper - contrast * np.maximum(ink, np.maximum(self.lines(), self.strays()))
        if self.chance(0.1 if self.tight or self.whole_page else 0.27):
            picture = 2 * paper - contrast - picture
        if not self.tight and self.chance(0.65 if self.whole_page else 0.15):
            picture = self.on_desk(picture)
        if not self.clean:
            picture = self.photographed(picture, contrast * min(0.4 + 0.5 * self.pen, 1))
        elif contrast == 1 and self.extent.max() > 30 and not self.whole_page and self.chance(0.25):  # a 1-bit scan
            picture = ndimage.uniform_filter(picture, 2) + rng.uniform(0, 0.17) * self.field(*self.size / 1.5) > 0.5
        elif self.chance(0.3):  # enlarged from fewer pixels
            picture = ndimage.gaussian_filter(picture, rng.uniform(0, 0.035) * self.extent.max(), truncate=2.5)
        image = Image.fromarray((255 * picture.clip(0, 1)).round().astype(np.uint8))
        if self.chance(0.2):
            image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(30, 90)))
            return Image.open(file)
        return image

    def ink(self) -> np.ndarray:
        """What the reader should answer, (SIDE, SIDE)."""
        ink = Image.fromarray(self.stamp(self.shape.wanted, self.centre, self.extent) * (self.holds != BLANK))
        small = np.asarray(ink.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        return (small / max(0.9 * small.max(), 0.01)).clip(0, 1)
