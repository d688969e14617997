"""The scikit-learn face of every model: arrays and labels outside, tensors and class numbers inside."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.datasets.arrays import are_blank, checked_images, checked_labels, stray_blanks
from bsnn_lib.imaging.chunks import chunk_size, joined, single_precision
from bsnn_lib.imaging.records import is_records, pixels_of
from bsnn_lib.models.format1 import as_first_read
from bsnn_lib.models.framing import Framing
from bsnn_lib.models.parameters import random_numbers
from bsnn_lib.models.saving import save
from bsnn_lib.progress import progress

BATCH_PIXELS = 8_000_000
Seen = Any  # What a model makes of a batch of images: a tensor, or a dataclass of tensors. It has a row for each.


class ImageClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A subclass supplies `_fit` and `_proba`. Inside it, class i is `learnt_[i]`, in order of arrival."""

    batch_size: ClassVar[int] = 100  # Suits the CPU's caches, and bounds prediction's memory.

    learnt_: np.ndarray
    classes_: np.ndarray  # sorted, and with those that `partial_fit` was told to expect
    blank_classes_: np.ndarray  # those with blank examples. Without any, a blank image is refused.
    format_1_: bool  # whether release 0.1 fitted it

    def __init__(self, *, random_state: int | None = None, device: str = "cpu") -> None:
        self.random_state = random_state
        self.device = device

    def _begin(self, images: np.ndarray) -> None:
        """Settle how images are seen, given the first examples."""
        self.framing_ = Framing.fit(images, self.device)

    def _see(self, images: np.ndarray) -> Seen:
        """A batch of checked images or records as the fixed-size input of `_fit` and `_proba`."""
        return self.framing_.see(images, self.device)

    @abstractmethod
    def _fit(self, seen: Seen, labels: Tensor, generator: torch.Generator) -> None:
        """Learn from all the training images. The generator, on the CPU, is the only source of randomness."""

    @abstractmethod
    def _proba(self, seen: Seen) -> Tensor:
        """(n, classes) probabilities for one batch."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """X: records, (n, h, w) images or flattened squares; integers in 0..255 or floats in 0..1. y: n labels."""
        return self._fit_with(X, y)

    @single_precision()
    def _fit_with(self, X: ArrayLike, y: ArrayLike, **extras: Any) -> Self:
        """`fit`, passing a subclass's own arguments on to its `_fit`."""
        images, names = checked_examples(X, y)
        new = self._begun(X, images, names)
        if len(new.learnt_) < 2:
            raise ValueError(f"training needs at least two classes, but got one class: {names[0].item()!r}")
        new._fit(new._seen(images), new._numbers(names), new._generator(), **extras)
        self.__dict__.update(new.__dict__)
        return self

    def _begun(self, X: ArrayLike, images: np.ndarray, names: np.ndarray) -> Self:
        """A copy that is ready for its first examples, so that a failed or interrupted fit loses nothing."""
        new = copy.copy(self)
        new.n_features_in_, new.columns_ = pixels_of(images)[0].size, _columns(X)
        new.learnt_ = new.classes_ = np.unique(names)
        new.blank_classes_ = np.unique(names[are_blank(images)])
        new.format_1_ = False
        new._begin(images)
        return new

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self._by_class(self._map(self._proba, X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        order = np.argsort(self.learnt_)  # Ties go as they do in `predict_proba`.
        return self.learnt_[order][self._map(lambda seen: self._proba(seen)[:, order].argmax(1), X)]

    def _batches(self, images: np.ndarray) -> Iterator[Seen]:
        step = max(1, min(chunk_size(self.batch_size, self.device), BATCH_PIXELS // pixels_of(images)[0].size))
        for start in progress(range(0, len(images), step), type(self).__name__):
            some = images[start : start + step]
            if self.format_1_ and is_records(some):
                some = as_first_read(some, lambda view: self._proba(self._see(view)).amax(1))
            yield self._see(some)

    def _seen(self, images: np.ndarray) -> Seen:
        return joined(list(self._batches(images)))

    def _checked(self, X: ArrayLike) -> np.ndarray:
        return checked_images(X, allow_blank=len(self.blank_classes_) > 0)

    def _check_size(self, X: ArrayLike, images: np.ndarray) -> None:
        # Only a flattened image can hide its shape, so only it must have the training size.
        if np.asarray(X).ndim == 2 and images[0].size != self.n_features_in_:
            raise ValueError(
                f"X has {images[0].size} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input; pass images of another size as (n, height, width)"
            )
        if self.columns_ is not None and _columns(X) not in (None, self.columns_):
            raise ValueError("X's columns must have the names and the order that they had in training")

    @single_precision()
    @torch.no_grad()
    def _map(self, function: Callable[[Seen], Tensor], X: ArrayLike) -> np.ndarray:
        """Apply a function of seen images to X, batch by batch. Only the result grows with the number of images."""
        check_is_fitted(self)
        images = self._checked(X)
        self._check_size(X, images)
        done = 0
        for seen in self._batches(images):
            result = function(seen).cpu().numpy()
            if done == 0:
                results = np.empty((len(images), *result.shape[1:]), result.dtype)
            results[done : done + len(result)] = result
            done += len(result)
        return results

    def _by_class(self, learnt: np.ndarray) -> np.ndarray:
        """(..., classes) probabilities in the order of `classes_`. A class with no example yet gets 0."""
        proba = np.zeros((*learnt.shape[:-1], len(self.classes_)))
        proba[..., np.searchsorted(self.classes_, self.learnt_)] = learnt
        proba /= proba.sum(axis=-1, keepdims=True)
        return proba

    def _numbers(self, names: np.ndarray) -> Tensor:
        return torch.from_numpy(np.argsort(self.learnt_)[np.searchsorted(np.sort(self.learnt_), names)]).to(self.device)

    def _number(self, label: Any) -> int:
        check_is_fitted(self)
        if label not in self.learnt_.tolist():
            raise ValueError(f"{label!r} is not one of the classes {self.classes_}")
        return self.learnt_.tolist().index(label)

    def _generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(int(random_numbers(self.random_state).randint(2**31 - 1)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class CalibratedClassifier(ImageClassifier):
    """What the four models have and their peers lack: they say whether an image is familiar, and can be saved."""

    @abstractmethod
    def _assess(self, seen: Seen) -> tuple[Tensor, Tensor]:
        """`_proba`, and (n,) booleans for the familiar images."""

    def _proba(self, seen: Seen) -> Tensor:
        return self._assess(seen)[0]

    def assess(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """`predict_proba(X)` and `familiar(X)`, in one pass."""
        both = self._map(lambda seen: torch.column_stack(self._assess(seen)), X)
        return self._by_class(both[:, :-1]), both[:, -1] > 0

    def familiar(self, X: ArrayLike) -> np.ndarray:
        """(n,) booleans: whether each image looks like a member of some learnt class."""
        return self._map(lambda seen: self._assess(seen)[1], X)

    def summary(self) -> str:
        """The classes, and each thing that the model decided from its examples, in plain words."""
        check_is_fitted(self)
        blank = [f"Blank pictures are answered as {' or '.join(map(str, self.blank_classes_))}."]
        lines = [f"{type(self).__name__} knows {self._classes_in_words()}", *blank[: len(self.blank_classes_)]]
        return "\n".join([*lines, *self._decisions()])

    def _classes_in_words(self) -> str:
        return f"{len(self.classes_)} classes: {', '.join(map(str, self.classes_))}"

    def _decisions(self) -> list[str]:
        return []

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one safetensors file, which `bsnn_lib.load` reads."""
        save(self, path)


def checked_examples(X: ArrayLike, y: ArrayLike, blank_classes: ArrayLike = ()) -> tuple[np.ndarray, np.ndarray]:
    images, names = checked_images(X, allow_blank=True), checked_labels(y)
    if len(names) != len(images):
        raise ValueError(f"got {len(images)} images but {len(names)} labels")
    if (stray := stray_blanks(images, names) & ~np.isin(names, np.asarray(blank_classes))).any():
        raise ValueError(f"image {stray.argmax()} is blank, unlike most of its class")
    return images, names


def _columns(X: ArrayLike) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None
