"""The pieces of pages that the finder learns from: writing in lines, grids or heaps, and all that is not writing."""

import io
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import ndimage

from bsnn_lib.teaching.pages.network import IDEAL, LARGEST, SMALLEST
from tools.hands import Hand, between, field

TILE, SIDE = 256, 320  # A tile is the middle of a larger drawing, which is turned first.
Region = tuple[float, float, float, float]  # left, top, right, bottom


class Tile(NamedTuple):
    grey: np.ndarray  # (TILE, TILE) uint8, before any camera
    ink: np.ndarray  # (TILE, TILE) uint8
    targets: np.ndarray  # (5, TILE/2, TILE/2): centres, two offsets, the log size, and the weight of those three
    finest: np.ndarray  # (): the size of the smallest writing, which limits the blur


class Drawing:
    """A piece of a page in the making. Tones run from 0 for paper to 1 for ink."""

    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.ink, self.ground = np.zeros((2, SIDE, SIDE), np.float32)
        self.tones = np.zeros_like(self.ink)
        self.owners = np.zeros((SIDE, SIDE), np.int32)  # Symbols count from 1.
        self.sizes = [float(IDEAL)]  # of each one's writing
        self.rules = Image.new("L", (2 * SIDE, 2 * SIDE))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def rule(self, ends: Region, width: float, tone: float, dash: float = 0) -> None:
        pen, (start, stop) = ImageDraw.Draw(self.rules), 2 * np.reshape(ends, (2, 2))
        length = np.hypot(*(stop - start)) + 1e-6
        for at in np.arange(0, length, 2 * dash) if dash else [0]:
            part = start + np.outer([at, at + 1.2 * dash if dash else length], (stop - start) / length)
            pen.line(part.ravel().tolist(), int(255 * min(tone, 1)), max(1, round(2 * width)))


class Writer:
    """Puts one hand's letters on a drawing, at one size."""

    def __init__(self, drawing: Drawing, hand: Hand, size: float) -> None:
        rng = drawing.rng
        self.drawing, self.hand, self.size = drawing, hand, size
        self.wobble = rng.uniform(0.02, 0.13) if hand.written else rng.choice([0, 0.015])
        self.tone, self.uneven = rng.uniform(0.55, 1) if drawing.chance(0.3) else 1, rng.choice([0, 0, 0.15])
        self.halo = -1  # If 0 or more, the ground is cleared inside each letter and so far around it.

    def letter(self) -> tuple[np.ndarray, float]:
        rng = self.drawing.rng
        ink, rise = self.hand.letters[rng.integers(len(self.hand.letters))]
        scale = self.size / self.hand.size
        size = np.multiply(ink.size, scale * np.exp(self.wobble * (rng.normal() + 0.6 * rng.normal(size=2))))
        values = np.asarray(
            ink.resize(size.round().clip(1).astype(int).tolist(), Image.Resampling.BILINEAR)
        ) / np.float32(255)
        if scale > 1.5:
            values = ((values - 0.4) * scale + 0.5).clip(0, 1)
        return values, rise * scale + rng.normal(0, 0.6 * self.wobble * self.size)

    def put(self, ink: np.ndarray, left: float, top: float) -> None:
        drawing, margin = self.drawing, max(self.halo + 2, 0)
        ink, left, top = np.pad(ink, margin) if margin else ink, round(left) - margin, round(top) - margin
        place = np.s_[max(top, 0) : max(top + len(ink), 0), max(left, 0) : max(left + ink.shape[1], 0)]
        height, width = drawing.ink[place].shape
        ink = ink[max(-top, 0) :, max(-left, 0) :][:height, :width]
        if not ink.size:
            return
        if self.halo >= 0:
            body = ndimage.binary_fill_holes(ndimage.maximum_filter(ink, 3) > 0.2)
            drawing.ground[place] *= ~ndimage.maximum_filter(ndimage.minimum_filter(body, 3), 2 * self.halo + 1)
        wanted = ink / max(ink.max(), 0.1)
        drawing.owners[place][wanted > np.maximum(drawing.ink[place], 0.1)] = len(drawing.sizes)
        drawing.sizes.append(self.size)
        np.maximum(drawing.ink[place], wanted, out=drawing.ink[place])
        tone = self.tone * (1 - self.uneven * min(abs(drawing.rng.normal()), 3))
        np.maximum(drawing.tones[place], tone * ink, out=drawing.tones[place])

    def centred(self, x: float, y: float, play: float = 0) -> None:
        ink, rise = self.letter()
        dx, dy = self.drawing.rng.uniform(-play, play, 2)
        self.put(ink, x + dx - ink.shape[1] / 2, y + dy + 0.3 * rise - len(ink) / 2)


def lines(writer: Writer, region: Region) -> None:
    """Lines of letters that stand apart, nestle, touch or are joined, perhaps on ruled paper."""
    drawing, rng, size, (left, top, right, bottom) = writer.drawing, writer.drawing.rng, writer.size, region
    gap = rng.choice([rng.uniform(-0.03, 0.06), rng.uniform(0.04, 0.2), between(rng, 0.2, 2)], p=[0.27, 0.43, 0.3])
    gap += writer.hand.gap * (1.3 if writer.hand.gap > 0.08 else 0)
    leading, words = size * max(between(rng, 1.35, 3.2), gap + 1.1), rng.choice([0, 0.2, 0.2])
    nestled, joined = drawing.chance(0.6), writer.hand.written and gap < 0.25 and drawing.chance(0.3)
    ruled, ragged = drawing.chance(0.22), drawing.chance(0.35)
    style = between(rng, 0.5, 1.5), rng.uniform(0.15, 1), rng.uniform(2, 6) * drawing.chance(0.2)
    below, (dot, extra) = size * rng.uniform(0.3, 0.75), (max(1, round(0.05 * size)), 0.015 + 0.4 * writer.wobble)
    leading = max(leading, 0.8 * size / writer.hand.size * max(ink.height for ink, _ in writer.hand.letters))
    for y in np.arange(top + size * rng.uniform(0.7, 1.5), bottom - 0.7 * size, leading):
        x, stop = left + ragged * rng.uniform(0, 2 * size), right - ragged * rng.random() ** 2 * (right - left)
        reach, slope = np.full(3 * SIDE + 2000, -np.inf), rng.normal(0, 0.15 * writer.wobble)
        last: tuple[float, float] | None = None
        while True:
            ink, rise = writer.letter()
            height, width = ink.shape
            high, solid = round(y + rise + slope * (x - left) - height / 2), ink > 0.3 * ink.max()
            rows, inked = np.s_[1000 + high : 1000 + high + height], solid.any(1)
            starts = np.where(inked, solid.argmax(1), np.inf)
            if nestled and size > 8:
                x = max((reach[rows] - starts).max(), x - min(0.3 * size, 0.4 * width))
            space = size * rng.uniform(0.35, 1.2) * (1 + gap) * drawing.chance(words)
            x += space + size * (gap + rng.normal(0, extra) * (1 + gap))
            if x + width > min(stop, SIDE + size):
                break
            if joined and last and not space and drawing.chance(0.7):  # The join belongs to the letter before.
                row = int((starts + 0.5 * abs(np.arange(height) + high - y)).argmin())
                end = np.array([x + min(starts[row], width), high + row])
                points = np.linspace(last, end, 40).round().astype(int).clip(0, SIDE - dot)
                for dy in range(dot):
                    at = points[:, 1] + dy, points[:, 0]
                    drawing.tones[at], drawing.ink[at] = np.maximum(drawing.tones[at], 0.7 * writer.tone), 1
                    drawing.owners[at] = len(drawing.sizes) - 1
            writer.put(ink, x, high)
            ends = np.where(inked, x + width - solid[:, ::-1].argmax(1), -np.inf)
            reach[rows] = np.maximum(reach[rows], ndimage.maximum_filter1d(ends, 3))
            row = int((ends - 0.5 * abs(np.arange(height) + high - y - 0.3 * size)).argmax())
            last, x = (max(ends[row] - 1, x), high + row), x + max(width, 0.2 * size + 1)
        if ruled:
            drawing.rule((left, y + below, right, y + below), *style)


def pattern(rng: Generator, size: float) -> np.ndarray:
    """What shades a cell: hatching, a screen of dots or a flat tone."""
    y, x = np.indices((SIDE, SIDE), np.float32)
    angle, period = rng.choice([1, -1]) * rng.normal(np.pi / 4, 0.1), max(2.2, size * between(rng, 0.07, 0.25))
    waves = [np.sin((x * np.cos(a) + y * np.sin(a)) * 2 * np.pi / period) for a in (angle, angle + np.pi / 2)]
    kind, rough = rng.random(), rng.uniform(0, 0.45) * field(rng, (SIDE, SIDE), 150, 150)
    if kind > 0.75:
        return np.full_like(x, rng.uniform(0.1, 0.55))
    wave = waves[0] if kind < 0.6 else waves[0] * waves[1] if kind < 0.68 else np.maximum(*waves) - 0.3
    return rng.uniform(0.6, 1) * ((wave + rough - rng.uniform(0, 0.7)) * period / 4 + 0.5).clip(0, 1)


def grid(writers: list[Writer], region: Region, shaded: bool) -> None:
    """A form, a puzzle or a board: at most one symbol in each cell."""
    drawing, rng, size, (left, top, right, bottom) = writers[0].drawing, writers[0].drawing.rng, writers[0].size, region
    down = size * (rng.uniform(1.08, 1.5) if shaded and drawing.chance(0.75) else between(rng, 1.35, 3.2))
    across = down * (1 if shaded or drawing.chance(0.5) else between(rng, 0.9, 1.6))
    xs, ys = np.arange(left, right + 1, across), np.arange(top, bottom + 1, down)
    if min(len(xs), len(ys)) < 2:
        return
    full, shade = rng.uniform(0.2, 1.4), pattern(rng, size) if shaded else np.ones_like(drawing.ink)
    black, codes = 0.2 * (not shaded and drawing.chance(0.06)), 0.06 * drawing.chance(0.12)
    halo = int(rng.integers(3)) if shaded and size < 2 * LARGEST else -1
    for row, y in enumerate(ys[:-1]):
        for column, x in enumerate(xs[:-1]):
            cell = np.s_[max(round(y), 0) : max(round(y + down), 0), max(round(x), 0) : max(round(x + across), 0)]
            filled = drawing.chance(black)
            if filled or (shaded and (row + column) % 2):
                drawing.ground[cell] = shade[cell]
            if drawing.chance(codes) and drawing.ground[cell].size:
                drawing.ground[cell] = square_code(rng, drawing.ground[cell].shape)
            elif not filled and drawing.chance(full):
                writer = writers[rng.integers(len(writers))]
                writer.halo = halo
                writer.centred(x + across / 2, y + down / 2, min(0.22, 2.2 * writer.wobble) * (down - 0.7 * size))
    width, tone = max(0.5, size * between(rng, 0.015, 0.1)), rng.uniform(0.3, 1.4)
    dash, heavy = rng.uniform(2, 7) * drawing.chance(0.2), rng.choice([1, 2, 3])
    inner, apart = drawing.chance(0.3 if shaded else 0.82), drawing.chance(0.12) and down > 1.8 * size
    for turn, (places, span) in enumerate([(xs, ys), (ys, xs)]):
        for index, at in enumerate(places):
            if inner or (shaded and index in (0, len(places) - 1)):
                for shift in [-0.06 * down, 0.06 * down] if apart else [0]:
                    ends = (
                        (span[0], at + shift, span[-1], at + shift)
                        if turn
                        else (at + shift, span[0], at + shift, span[-1])
                    )
                    drawing.rule(ends, width * (heavy if index % 3 == 0 or not inner else 1), tone, dash)


def square_code(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """The kind of mark by which a scanner finds a form's corners."""
    cells = np.pad(rng.random((rng.integers(5, 8),) * 2) < 0.5, 1, constant_values=True).astype(np.float32)
    return np.asarray(Image.fromarray(cells).resize((shape[1], shape[0]), Image.Resampling.BOX))


def heap(writer: Writer, region: Region) -> None:
    rng, taken = writer.drawing.rng, np.full((1, 2), np.inf)
    for place in rng.uniform(np.minimum(region[:2], region[2:]), region[2:], (round(between(rng, 1, 30)), 2)):
        if abs(taken - place).max(1).min() > 1.7 * writer.size:
            writer.centred(*place)
            taken = np.vstack([taken, place])


def texture(rng: Generator) -> np.ndarray:
    """A desk, of deviation about 1: grained, woven or mottled."""
    size, along = (SIDE, SIDE), between(rng, 1, 25) if rng.random() < 0.6 else 1
    cells = between(rng, 4, 120)
    values = sum(field(rng, size, k * cells / along, k * cells) * k ** -rng.uniform(0, 1) for k in (0.3, 1, 2.5))
    if rng.random() < 0.3:  # the rings of wood
        values = values / 2 + np.sin(
            field(rng, size, 1, 3) * rng.uniform(3, 12) + np.arange(SIDE)[:, None] * rng.uniform(0, 0.6)
        )
    if rng.random() < 0.25:
        values = 3 * np.tanh(2 * np.maximum(values - rng.uniform(0.5, 2.5), 0))
    return np.asarray(values if rng.random() < 0.5 else np.transpose(values), np.float32) * rng.choice([-1, 1])


def written(rng: Generator, hands: list[Hand]) -> Drawing:
    """One or two blocks of writing, each of a size that the finder reads, or far smaller, or far larger."""
    drawing, blocks = Drawing(rng), rng.choice([0, 1, 2], p=[0.04, 0.72, 0.24])
    cut, beside = rng.uniform(70, 250), drawing.chance(0.25)
    for block in range(blocks):
        sizes = [(16, 40), (SMALLEST - 2, LARGEST + 8), (3.5, SMALLEST), (LARGEST, 220)]
        size = between(rng, *sizes[rng.choice(4, p=[0.6, 0.22, 0.07, 0.11])])
        ends = np.array([-size * rng.random(), -size * rng.random(), SIDE + 2 * size, SIDE + 2 * size])
        ends = np.where(rng.random(4) < 0.22, rng.uniform([25, 25, 190, 190], [130, 130, 295, 295]), ends)
        if blocks == 2:
            ends[(not beside) + 2 * (1 - block)] = cut + (6 if block else -6)
        if size < SMALLEST:  # A full tile of these would take long.
            ends[2:] = np.minimum(ends[2:], ends[:2] + 28 * size)
        region, chosen = tuple(ends.tolist()), [hands[i] for i in rng.integers(len(hands), size=2)]
        writers = [Writer(drawing, hand, size) for hand in chosen]
        kind = rng.random() - 0.45 * (
            chosen[0].size > 0.85 * np.max([max(ink.size) for ink, _ in chosen[0].letters])
        ) * drawing.chance(0.4)
        if kind < 0.36:
            grid(writers[: 1 + drawing.chance(0.25)], region, shaded=kind < 0.08)
        elif kind < 0.93:
            lines(writers[0], region)
        elif min(ends[2:] - ends[:2]) > 0:
            heap(writers[0], region)
    return drawing


def printed(drawing: Drawing) -> np.ndarray:
    """The drawing's tones, from 0 for black to 1 for white, with its paper's faults and what lies around it."""
    rng, whole = drawing.rng, (SIDE, SIDE)
    if drawing.chance(0.1):  # squared paper
        step, tone = between(rng, 7, 45), rng.uniform(0.1, 0.55)
        for at in np.arange(rng.uniform(0, step), SIDE, step):
            drawing.rule((0, at, SIDE, at), 0.8, tone)
            drawing.rule((at, 0, at, SIDE), 0.8, tone)
    for _ in range(rng.integers(1, 4) * drawing.chance(0.15)):  # margins, frames and folds
        at, ends = rng.uniform(0, SIDE), [(0, 1, 0, 2), (1, 0, 2, 0)][rng.integers(2)]
        drawing.rule(tuple(np.take([at, 0, SIDE], ends)), between(rng, 0.5, 3), rng.uniform(0.1, 1))
    tones = drawing.tones / max(drawing.tones.max(), rng.uniform(0.3, 1))
    if drawing.chance(0.4):
        tones *= (1 + rng.uniform(0, 0.3) * field(rng, whole, 50, 50)).clip(0.3, 1.1)
    marks = np.maximum(np.maximum(tones, drawing.ground), np.asarray(drawing.rules.reduce(2)) / np.float32(255))
    if drawing.chance(0.15):  # The other side shows through.
        marks += rng.uniform(0, 0.22) * ndimage.gaussian_filter(np.roll(tones[:, ::-1], rng.integers(SIDE), 0), 1.2)
    if drawing.chance(0.3):  # specks
        cells = between(rng, 130, 320)
        marks += rng.uniform(0.3, 1) * (3 * (field(rng, whole, cells, cells) - rng.uniform(2.3, 3.2))).clip(0, 1)
    if drawing.chance(0.12):  # stains
        marks += rng.uniform(0.05, 0.3) * (field(rng, whole, 6, 6) * between(rng, 1, 8) - 2).clip(0, 1)
    paper = 1.0 if drawing.chance(0.3) else rng.uniform(0.4, 1)
    contrast = paper * (1 if paper == 1 and drawing.chance(0.7) else rng.uniform(0.2, 1))
    grey = paper - contrast * marks.clip(0, 1)
    y, x = np.indices(whole, np.float32)
    if drawing.chance(0.12):  # light on dark, all over or in a band
        band = abs(y - rng.uniform(0, SIDE)) < (SIDE if drawing.chance(0.75) else rng.uniform(20, 80))
        grey = np.where(band, 2 * paper - contrast - grey, grey)
    if drawing.chance(0.22 if len(drawing.sizes) > 1 else 0.7):  # The sheet ends.
        beyond = np.full(whole, -1, np.float32)
        for side in rng.permutation(4)[: rng.integers(1, 4)]:
            angle = side * np.pi / 2 + rng.normal(0, 0.05)
            along = (x - SIDE / 2) * np.cos(angle) + (y - SIDE / 2) * np.sin(angle)
            beyond = np.maximum(beyond, along - rng.uniform(-60 if drawing.chance(0.3) else 40, 125))
        # No symbol is cut in two by the edge: it is left out.
        lost = np.isin(drawing.owners, drawing.owners[beyond > -1]) & (drawing.owners > 0)
        grey[ndimage.maximum_filter(lost, 3)] = np.median(grey[::4, ::4])
        drawing.owners[lost] = 0
        desk = rng.uniform(0.05, 0.9) + between(rng, 0.005, 0.13) * texture(rng)
        desk *= 1 - rng.uniform(0, 0.7) * (1 - beyond / between(rng, 1, 12)).clip(0, 1)
        grey += (desk - grey) * (beyond + 0.5).clip(0, 1)
    return grey.clip(0, 1)


def tile(rng: Generator, hands: list[Hand]) -> Tile:
    drawing = written(rng, hands)
    grey = Image.fromarray((255 * printed(drawing)).astype(np.uint8))
    angle = rng.normal(0, rng.choice([0, 0.015, 0.05, 0.12]))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turn[0, 1] += rng.normal(0, 0.4) * angle
    matrix = np.column_stack([turn, (np.eye(2) - turn).sum(1) * SIDE / 2]).ravel().tolist()

    def turned(image: Image.Image, resampling: Image.Resampling) -> np.ndarray:
        return np.asarray(image.transform(image.size, Image.Transform.AFFINE, matrix, resampling, fillcolor=0))

    middle, margin = np.s_[(SIDE - TILE) // 2 : (SIDE + TILE) // 2], (SIDE - TILE) // 2
    picture = turned(grey, Image.Resampling.BICUBIC)[middle, middle]
    if drawing.chance(0.2):
        Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(25, 90)))
        picture = np.asarray(Image.open(file))
    owners, sizes = turned(Image.fromarray(drawing.owners), Image.Resampling.NEAREST), np.array(drawing.sizes)
    ink = turned(Image.fromarray(drawing.ink), Image.Resampling.NEAREST) * (
        (owners > 0) & (sizes[owners] < 1.15 * LARGEST)
    )
    centres = np.zeros((len(sizes), 2))
    for index, box in enumerate(ndimage.find_objects(owners), 1):
        if box:
            centres[index] = (box[1].start + box[1].stop) / 2 - margin, (box[0].start + box[0].stop) / 2 - margin
    ink, owners = ink[middle, middle], owners[middle, middle]
    targets = _targets(ink, owners, centres, sizes)
    finest = np.array(sizes[1:].min(initial=LARGEST), np.float32)
    return Tile(picture.copy(), (255 * (2 * ink - 0.2).clip(0, 1)).astype(np.uint8), targets.astype(np.float16), finest)


def _targets(ink: np.ndarray, owners: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    half = TILE // 2
    cells = [values.reshape(half, 2, half, 2).transpose(0, 2, 1, 3).reshape(half, half, 4) for values in (ink, owners)]
    owner = np.take_along_axis(cells[1], cells[0].argmax(2)[..., None], 2)[..., 0] * (cells[0].max(2) > 0.15)
    areas, at = np.bincount(owner.ravel(), minlength=len(sizes)), 2 * np.arange(half) + 1.0
    heat = np.zeros((half, half))
    for index in np.flatnonzero((areas > 0) & (sizes >= SMALLEST) & (sizes <= LARGEST)):
        if index:
            across, down = np.exp(-0.5 * ((at - centres[index, :, None]) / (1 + sizes[index] / 16)) ** 2)
            np.maximum(heat, np.outer(down, across), out=heat)
    weights = (owner > 0) / np.sqrt(areas[owner] + 4.0)  # so that small symbols count too
    offsets = centres[owner, 0] - at, centres[owner, 1] - at[:, None]
    return np.stack([heat, *offsets, np.log(sizes[owner] / IDEAL), weights])
