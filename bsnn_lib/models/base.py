"""The scikit-learn face of every model: arrays and labels outside, tensors and class numbers inside."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.datasets.arrays import checked_images, checked_labels, unit_range
from bsnn_lib.imaging.canvas import at_training_size, in_frame, ink_frames, stretched
from bsnn_lib.imaging.chunks import chunk_size, single_precision
from bsnn_lib.models.saving import save
from bsnn_lib.progress import progress

BATCH_PIXELS = 8_000_000
READ_SHAPE = [32, 32]  # of the images that `read_images` makes of files


class ImageClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A subclass supplies `_fit` and `_proba`. Inside it, class i is `learnt_[i]`, in order of arrival."""

    batch_size: ClassVar[int] = 100  # Suits the CPU's caches, and bounds prediction's memory.
    parts: ClassVar[tuple[type, ...]] = ()  # the dataclasses that this model's files may hold
    # Files of format 1 lack these four.
    frame_: Tensor | None = None  # where the training images' ink usually lies, and its spread
    columns_: list[str] | None = None  # of the training DataFrame
    declared_: np.ndarray | None = None  # the classes that `partial_fit` was told to expect
    waiting_: Tensor | None = None  # the images that `partial_fit` keeps until a second class arrives

    def __init__(self, *, random_state: int | None = None, device: str = "cpu") -> None:
        self.random_state = random_state
        self.device = device

    def _see(self, images: Tensor) -> Tensor:
        """A batch of float images in 0..1, (n, h, w) of any size, as the fixed-size input of `_fit` and `_proba`."""
        return at_training_size(self._framed(images), self.image_shape_)

    @abstractmethod
    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        """Learn from all the training images. The generator, on the CPU, is the only source of randomness."""

    @abstractmethod
    def _proba(self, seen: Tensor) -> Tensor:
        """(n, classes) probabilities for one batch."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """X: (n, h, w) or flattened squares; integers in 0..255 or floats in 0..1. y: n labels."""
        return self._fit_with(X, y)

    @single_precision()
    def _fit_with(self, X: ArrayLike, y: ArrayLike, **extras: Any) -> Self:
        """`fit`, passing a subclass's own arguments on to its `_fit`."""
        images, names = _checked_examples(X, y)
        new = self._begun(X, images, names)
        if len(new.learnt_) < 2:
            raise ValueError(f"training needs at least two classes, but got one class: {names[0].item()!r}")
        new._fit(*new._examples(images, names), **extras)
        self.__dict__.update(new.__dict__)
        return self

    def _begun(self, X: ArrayLike, images: np.ndarray, names: np.ndarray) -> Self:
        """A copy that is ready for its first examples, so that a failed or interrupted fit loses nothing."""
        new = copy.copy(self)
        new.image_shape_, new.n_features_in_, new.columns_ = list(images.shape[1:]), images[0].size, _columns(X)
        new.learnt_, new.declared_, new.waiting_ = np.unique(names), None, None
        some = torch.from_numpy(unit_range(images[:: 1 + images.size // 200_000]))
        new.frame_ = ink_frames(at_training_size(some, new.image_shape_)).median(0).values.to(self.device)
        return new

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted: the columns of `predict_proba`."""
        return np.sort(self.learnt_) if self.declared_ is None else np.union1d(self.learnt_, self.declared_)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self._by_class(self._map(self._answer, X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        order = np.argsort(self.learnt_)  # Ties go as they do in `predict_proba`.
        return self.learnt_[order][self._map(lambda seen: self._answer(seen)[:, order].argmax(1), X)]

    def _answer(self, seen: Tensor) -> Tensor:
        return self._proba(seen) if self.waiting_ is None else seen.new_ones(len(seen), 1)

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one safetensors file, which `bsnn_lib.load` reads."""
        save(self, path)

    @classmethod
    def from_format_1(cls, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
        """Edit the contents of a format 1 file in place, so that the model answers as it did then."""

    def _try_out(self) -> None:
        """Raise an error unless the weights fit one another and the classes. Noise makes close calls, too."""
        noise = np.random.default_rng(0).random((4, 16, 16)) ** 8
        proba = self._map(self._answer, noise)
        if proba.shape != (len(noise), len(np.unique(self.learnt_))) or not np.isfinite(proba).all():
            raise ValueError("the model does not give each class a probability")

    def _framed(self, images: Tensor) -> Tensor:
        if self.frame_ is None:  # A model of format 1 learnt its images as they came, however faint.
            return images
        return in_frame(stretched(images), self.frame_) if self._moves(images) else stretched(images)

    def _moves(self, images: Tensor) -> bool:
        """Reading centres and scales a file. Between files and arrays, ink is moved to where it was learnt."""
        return self.frame_ is not None and (list(images.shape[1:]) == READ_SHAPE) != (self.image_shape_ == READ_SHAPE)

    def _batches(self, images: np.ndarray) -> Iterator[Tensor]:
        step = max(1, min(chunk_size(self.batch_size, self.device), BATCH_PIXELS // images[0].size))
        for start in progress(range(0, len(images), step), type(self).__name__):
            yield self._see(torch.from_numpy(unit_range(images[start : start + step])).to(self.device))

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
    def _map(self, function: Callable[[Tensor], Tensor], X: ArrayLike) -> np.ndarray:
        """Apply a function of seen images to X, batch by batch. Only the result grows with the number of images."""
        check_is_fitted(self)
        images = checked_images(X)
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

    def _examples(self, images: np.ndarray, names: np.ndarray) -> tuple[Tensor, Tensor, torch.Generator]:
        labels = np.argsort(self.learnt_)[np.searchsorted(np.sort(self.learnt_), names)]
        # scikit-learn would draw an unseeded model's numbers from NumPy's global state, and so change it.
        state = np.random.RandomState() if self.random_state is None else check_random_state(self.random_state)
        generator = torch.Generator().manual_seed(int(state.randint(2**31 - 1)))
        return torch.cat(list(self._batches(images))), torch.from_numpy(labels).to(self.device), generator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class CalibratedClassifier(ImageClassifier):
    """What the four models have and their peers lack: they say whether an image is like their examples."""

    @abstractmethod
    def _assess(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        """`_proba`, and (n,) booleans for the familiar images."""

    def _proba(self, seen: Tensor) -> Tensor:
        return self._assess(seen)[0]

    def assess(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """`predict_proba(X)` and `familiar(X)`, in one pass."""
        both = self._map(lambda seen: torch.column_stack(self._assess(seen)), X)
        return self._by_class(both[:, :-1]), both[:, -1] > 0

    def familiar(self, X: ArrayLike) -> np.ndarray:
        """(n,) booleans: whether each image looks like a member of some learnt class."""
        return self._map(lambda seen: self._assess(seen)[1], X)


class ConceptLearner(CalibratedClassifier):
    """What BSNN and BSNNPlus add: named pathways, and learning more after `fit`."""

    pathways: ClassVar[tuple[str, ...]]

    @abstractmethod
    def _pathway_proba(self, seen: Tensor) -> Tensor:
        """(n, pathways, classes) probabilities for one batch."""

    @abstractmethod
    def _partial_fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        """Learn from new images only. New classes are already at the end of `learnt_`."""

    def pathway_proba(self, X: ArrayLike) -> dict[str, np.ndarray]:
        """Each pathway's own (n, classes) probabilities, by name."""
        self._check_learnt()
        proba = self._by_class(self._map(self._pathway_proba, X))
        return dict(zip(self.pathways, proba.swapaxes(0, 1), strict=True))

    def _check_learnt(self) -> None:
        if self.waiting_ is not None:
            raise ValueError("the pathways have learnt nothing yet: they need examples of a second class")

    @single_precision()
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn new examples or new classes; pass only the new.

        `classes`, if given, must hold every label of `y`. They join `classes_` at once, with a probability of 0
        until they have an example. A model that has met only one class answers with that class.
        """
        images, names = _checked_examples(X, y)
        first = not hasattr(self, "learnt_")
        new = self._begun(X, images, names) if first else copy.deepcopy(self)
        new._check_size(X, images)
        # unique_labels refuses a mix of text and numbers, which NumPy would silently turn into text.
        known = unique_labels(np.repeat(new.classes_, 3), np.repeat(names, 3))
        if classes is not None:
            if len(strangers := np.setdiff1d(names, classes := checked_labels(classes))):
                raise ValueError(f"y has labels that are not in `classes`: {strangers.tolist()}")
            new.declared_ = unique_labels(np.repeat(known, 3), np.repeat(classes, 3))
        new.learnt_ = np.concatenate([new.learnt_, np.setdiff1d(names, new.learnt_)])
        seen, labels, generator = new._examples(images, names)
        if new.waiting_ is not None:
            seen, labels = torch.cat([new.waiting_, seen]), torch.cat([labels.new_zeros(len(new.waiting_)), labels])
        if len(new.learnt_) == 1:
            new.waiting_ = seen
        elif first or new.waiting_ is not None:
            new.waiting_ = None
            new._fit(seen, labels, generator)
        else:
            new._partial_fit(seen, labels, generator)
        self.__dict__.update(new.__dict__)
        return self

    def _try_out(self) -> None:
        super()._try_out()
        if self.waiting_ is None:  # A clear case need not reach every pathway.
            self.pathway_proba(np.eye(16)[None])


def check_parameters(values: dict[str, Any], ranges: dict[str, tuple], options: dict[str, tuple]) -> None:
    """Raise a ValueError that names the first wrong value. A range is (Integral or Real, least, most)."""
    for name, (kind, least, most) in ranges.items():
        if isinstance(values[name], bool) or not (isinstance(values[name], kind) and least <= values[name] <= most):
            noun, end = "whole number" if kind is Integral else "number", f"to {most:g}" if most < math.inf else "up"
            raise ValueError(f"{name} must be a {noun} from {least:g} {end}, not {values[name]!r}")
    for name, allowed in options.items():
        if not (isinstance(values[name], str | bool | np.bool_) and values[name] in allowed):
            raise ValueError(f"{name} must be one of {allowed}, not {values[name]!r}")


def _columns(X: ArrayLike) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def _checked_examples(X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    images, names = checked_images(X), checked_labels(y)
    if len(names) != len(images):
        raise ValueError(f"got {len(images)} images but {len(names)} labels")
    return images, names
