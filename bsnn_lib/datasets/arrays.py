"""Images held in arrays: checking them at the door, and drawing a few of each class."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pandas import DataFrame, isna
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from bsnn_lib.imaging.records import SYMBOL, is_records, pixels_of

SMALLEST_SIDE = 4
LARGEST_IMAGE = 100_000_000  # pixels


class Labelled(NamedTuple):
    """Images (n, h, w) or records (n,), and their labels (n,)."""

    X: np.ndarray
    y: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Labelled":
        return Labelled(self.X[which], self.y[which])

    def draw(self, per_class: int, seed: int) -> "Labelled":
        """A random `per_class` images of each class. With one seed, a larger draw contains a smaller one."""
        rng = np.random.default_rng(seed)
        members = [rng.permutation(np.flatnonzero(self.y == label)) for label in np.unique(self.y)]
        most = min(map(len, members))
        if not 1 <= per_class <= most:
            raise ValueError(f"per_class must be between 1 and {most} for this training pool, not {per_class}")
        return self.take(np.concatenate([indices[:per_class] for indices in members]))


class Splits(NamedTuple):
    """Training sets are drawn from the pool; settings are chosen on validation; test is only reported."""

    pool: Labelled
    validation: Labelled
    test: Labelled


def checked_images(X: ArrayLike, allow_blank: bool = False) -> np.ndarray:
    """X as (n, h, w) images or (n,) records, uncopied, or a ValueError that names what is wrong with it."""
    if is_records(X[0] if isinstance(X, list | tuple) and X else X):
        return _checked_records(np.asarray(X), allow_blank)
    images = check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X")
    if isinstance(X, DataFrame) and all(dtype.kind in "iub" for dtype in X.dtypes) and not np.isnan(images).any():
        images = images.astype(np.int64) if images.dtype.kind == "f" else images  # Nullable integers came as floats.
    given = images.shape
    if images.ndim == 2 and math.isqrt(given[1]) ** 2 == given[1]:
        images = images.reshape(given[0], math.isqrt(given[1]), math.isqrt(given[1]))
    if len(given) == 3 and given[2] in (3, 4) and given[1] > given[2]:
        raise ValueError(f"shape {given} is that of one colour picture: pass [picture] to read_images first")
    if images.ndim != 3 or min(images.shape[1:]) < SMALLEST_SIDE:
        raise ValueError(
            f"expected grey images as (n, height, width) or flattened squares as (n, side * side), "
            f"with sides at least {SMALLEST_SIDE}, but got shape {given}"
        )
    if images[0].size > LARGEST_IMAGE:
        raise ValueError(f"images of shape {images.shape[1:]} are past the limit of {LARGEST_IMAGE:,} pixels")
    low, high = images.min(axis=(1, 2)), images.max(axis=(1, 2))
    # Resizing and filtering leave floats a rounding error outside 0..1.
    top, slack = (1, 1e-3) if images.dtype.kind == "f" else (255, 0)
    for faulty, cause in [
        (~(np.isfinite(low) & np.isfinite(high)), "holds NaN or infinity"),
        ((low < -slack) | (high > top + slack), "has values out of range: use integers in 0..255 or floats in 0..1"),
        ((low == high) & (not allow_blank), "is blank"),
    ]:
        if faulty.any():
            raise ValueError(f"image {faulty.argmax()} {cause}")
    return images


def are_blank(images: np.ndarray) -> np.ndarray:
    """(n,) booleans, for checked images or records."""
    return images["blank"] if is_records(images) else images.min((1, 2)) == images.max((1, 2))


def stray_blanks(images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) booleans: the blank images that are mistakes, since most of their class shows a symbol.

    In a class of empty cells, print may show through from the other side. So very faint ink counts as none here.
    """
    empty, classes = are_blank(images), np.unique(labels, return_inverse=True)[1]
    if is_records(images):
        contrast = np.abs(images["colour"]).max(1)
        empty = empty | (contrast < min(0.15, contrast.max() / 4))
    return are_blank(images) & (np.bincount(classes, empty) <= np.bincount(classes) / 2)[classes]


def _checked_records(records: np.ndarray, allow_blank: bool) -> np.ndarray:
    if records.dtype != SYMBOL:
        raise ValueError(f"expected the records of read_images, with the fields {', '.join(SYMBOL.names or ())}")
    if records.ndim != 1 or len(records) == 0:
        raise ValueError(f"expected one or more records as (n,), such as X[:1], but got shape {records.shape}")
    for name in SYMBOL.names or ():
        if SYMBOL[name].base.kind == "f" and not np.isfinite(records[name]).all():
            raise ValueError(f"a record's {name} holds NaN or infinity")
    if records["blank"].any() and not allow_blank:
        raise ValueError(f"image {records['blank'].argmax()} is blank")
    return records


def checked_labels(y: ArrayLike) -> np.ndarray:
    """y as (n,) text or whole numbers, or a ValueError that names what is wrong with it."""
    labels = column_or_1d(y, warn=True)
    # NumPy would silently turn a NaN or a number among words into a word.
    given = np.asarray(y, dtype=object).ravel()
    if (missing := isna(given)).any():
        raise ValueError(f"label {missing.argmax()} is missing (None or NaN)")
    if len({isinstance(label, str) for label in given}) > 1:
        raise ValueError("the labels mix numbers and text: make them all one or the other")
    if labels.dtype.kind in "Of":  # as from pandas
        labels = np.array(given.tolist())
    # Checking each label repeated avoids scikit-learn's warning about few examples a class, which is our use.
    check_classification_targets(np.repeat(np.unique(labels), 3))
    return labels


def unit_range(images: np.ndarray) -> np.ndarray:
    """A float32 copy of checked images, or of records' ink, in 0..1. Integers of only 0 and 1 are two levels."""
    images = pixels_of(images)
    scaled = np.array(images, dtype=np.float32, order="C")
    if images.dtype.kind == "f":
        return scaled.clip(0, 1, out=scaled)
    scaled /= np.where(images.max(axis=(1, 2), keepdims=True) > 1, np.float32(255), np.float32(1))
    return scaled
