"""The cases on which BSNNPlus's settings are chosen. None uses a test set of the study."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.collections import collections
from bsnn_lib.datasets.faces import make_faces
from bsnn_lib.datasets.mnist import full_digits
from bsnn_lib.datasets.omniglot import TUNING_ALPHABETS, alphabet
from bsnn_lib.teaching.files.folders import labelled_files
from bsnn_lib.teaching.reading import read_each

COLLECTIONS = ["borg_cipher", "chess_pieces", "copiale_cipher", "drawn_shapes", "music_notes", "operators"]
COLLECTIONS += ["persian_letters", "sudoku_cells"]


@dataclass
class Case:
    name: str
    per_class: int
    train: Labelled
    test: Labelled
    refused: int = 0  # test files that the reader refused, which count as wrong
    pile: Labelled | None = None
    untaught: np.ndarray | None = None  # new images of a class that is in the pile alone


@cache
def read(folder: Path) -> tuple[Labelled, int]:
    """The usable files of a folder of class folders, and how many others it has."""
    files, labels = zip(*labelled_files(folder), strict=True)
    symbols = [reading.symbol for reading in read_each(files, blanks=True)]
    usable = np.array([symbol is not None for symbol in symbols])
    return Labelled(np.array([s for s in symbols if s is not None]), np.array(labels)[usable]), int((~usable).sum())


@cache
def digits(data: Path) -> tuple[Labelled, Labelled]:
    return full_digits(data)[:2]


@cache
def letters(name: str, data: Path) -> Labelled:
    return alphabet(name, data)


def split(images: Labelled, per_class: int, seed: int) -> tuple[Labelled, Labelled]:
    """A draw, and the rest in a random order."""
    drawn = Labelled(np.arange(len(images.y)), images.y).draw(per_class, seed).X
    return images.take(drawn), images.take(
        np.random.default_rng(seed).permutation(np.setdiff1d(range(len(images.y)), drawn))
    )


def real_collections(data: Path, real: Path, seed: int) -> Iterator[Case]:
    for name, per_class in product(COLLECTIONS, (1, 2, 5)):
        images, refused = read(real / "collections" / name)
        yield Case(name, per_class, *split(images, per_class, seed), refused)


def lessons(data: Path, real: Path, seed: int) -> Iterator[Case]:
    """Those of `lessons` and of `faults`. The seed changes only the model's own choices."""
    for test in sorted([*real.glob("lessons/*/test"), *real.glob("faults/*/test")]):
        train = test.with_name("train") if test.with_name("train").exists() else real / "faults" / "digits" / "train"
        yield Case(test.parent.name, 5, read(train)[0], *read(test))


def _dotted(images: Labelled) -> Labelled:
    """Every other digit gets a dot of two pixels above it, which makes it a class of its own."""
    X, dotted = np.pad(images.X, ((0, 0), (2, 2), (2, 2))), np.arange(len(images.y)) % 2
    X[dotted == 1, 2, 15:17] = 255
    return Labelled(X, 2 * images.y + dotted)


def arrays(data: Path, real: Path, seed: int) -> Iterator[Case]:
    pool, validation = digits(data)
    for per_class in 1, 10, 100:
        yield Case("digits", per_class, pool.draw(per_class, seed), validation.take(slice(5000)))
    for name in TUNING_ALPHABETS:
        images = letters(name, data)
        chosen = np.random.default_rng(seed).permutation(np.unique(images.y))[:20]
        train, rest = split(images.take(np.isin(images.y, chosen)), 1, seed)
        yield Case("omniglot " + name, 1, train, rest.take(slice(200)))
    generated = {"faces": make_faces(200, seed), "dotted digits": _dotted(pool.draw(60, seed))}
    for name, images in (collections(30, seed) | generated).items():
        yield Case(name, 5, *split(images, 5, seed))


def tilted_digits(data: Path, real: Path, seed: int) -> Iterator[Case]:
    rng, (pool, validation) = np.random.default_rng(seed), digits(data)

    def tilted(images: Labelled, degrees: float) -> Labelled:
        turned = [ndimage.rotate(np.pad(x, 4), rng.normal(0, degrees), reshape=False, order=1) for x in images.X]
        return Labelled(np.stack(turned), images.y)

    for degrees, per_class in product((0, 20, 30), (3, 5)):
        both = pool.draw(per_class, seed), validation.take(slice(500))
        yield Case(f"tilted by {degrees}°", per_class, tilted(both[0], degrees), tilted(both[1], degrees))


def _piles(name: str, train: Labelled, rest: Labelled, test: Labelled, most: int, seed: int) -> Iterator[Case]:
    """Piles of all, most, three and one of the classes: balanced or 20 to 1, and with or without an untaught class."""
    classes = np.random.default_rng(seed).permutation(np.unique(train.y))
    for untaught in classes[:0], classes[-1:]:
        taught = np.setdiff1d(classes, untaught)
        counts = {"all": len(taught), "most": round(0.7 * len(taught)), "three": 3, "one": 1}
        for (share, count), uneven in product(counts.items(), (False, True)):
            if count > len(taught) or (uneven and count == 1) or (share != "all" and count == len(taught)):
                continue
            sizes = np.geomspace(2 * most, most / 10, count) if uneven else np.full(count, most * max(1, 4 // count))
            largest = min(sizes[0], (rest.y == classes[0]).sum())
            rows = [
                np.flatnonzero(rest.y == c)[: int(np.ceil(n * largest / sizes[0]))]
                for c, n in zip(classes, sizes, strict=False)
            ]
            pile = rest.take(np.concatenate([*rows, *(np.flatnonzero(rest.y == c)[:most] for c in untaught)]))
            title = f"{name}: {share}" + ", 20 to 1" * uneven + ", untaught" * len(untaught)
            known = (some.take(np.isin(some.y, taught)) for some in (train, test))
            new = test.X[np.isin(test.y, untaught)] if len(untaught) else None
            yield Case(title, len(train.y) // len(classes), next(known), next(known), 0, pile, new)


def digit_piles(data: Path, real: Path, seed: int) -> Iterator[Case]:
    for per_class in 1, 2, 5:
        train, rest = split(digits(data)[0], per_class, seed)
        yield from _piles("digits", train, rest, digits(data)[1].take(slice(1000)), 60, seed)


def real_piles(data: Path, real: Path, seed: int) -> Iterator[Case]:
    for name, per_class in product(COLLECTIONS, (1, 2, 5)):
        train, rest = split(read(real / "collections" / name)[0], per_class, seed)
        third = len(rest.y) // 3
        yield from _piles(name, train, rest.take(slice(third, None)), rest.take(slice(third)), 60, seed)


def pile_gains(data: Path, real: Path, seed: int) -> Iterator[Case]:
    """One label a class, and a pile of 2,000 digits drawn afresh for each seed."""
    train, rest = split(digits(data)[0], 1, seed)
    yield Case("digits", 1, train, digits(data)[1].take(slice(2000)), pile=rest.take(slice(2000)))


GROUPS: dict[str, Callable[[Path, Path, int], Iterator[Case]]] = {
    group.__name__: group
    for group in (real_collections, lessons, arrays, tilted_digits, digit_piles, real_piles, pile_gains)
}
