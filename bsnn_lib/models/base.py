"""The scikit-learn face of every model: arrays and labels outside, tensors and class numbers inside."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.datasets.arrays import checked_images, unit_range

BATCH_PIXELS = 8_000_000


class ImageClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A subclass supplies `_see`, `_fit` and `_proba`. Inside it, class i is `learnt_[i]`, in order of arrival."""

    batch_size: ClassVar[int] = 100  # Suits the CPU's caches, and bounds prediction's memory.

    def __init__(self, *, random_state: int | None = None, device: str = "cpu") -> None:
        self.random_state = random_state
        self.device = device

    @abstractmethod
    def _see(self, images: Tensor) -> Tensor:
        """A batch of float images in 0..1, (n, h, w) of any size, as the fixed-size input of `_fit` and `_proba`."""

    @abstractmethod
    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        """Learn from all the training images. The generator, on the CPU, is the only source of randomness."""

    @abstractmethod
    def _proba(self, seen: Tensor) -> Tensor:
        """(n, classes) probabilities for one batch."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """X: (n, h, w) or flattened squares; integers in 0..255 or floats in 0..1. y: n labels."""
        images, names = _checked_examples(X, y)
        learnt = np.unique(names)
        if len(learnt) < 2:
            raise ValueError(f"training needs at least two classes, but got one class: {learnt[0].item()!r}")
        # Working on a copy means that a failed or interrupted fit loses nothing.
        new = copy.copy(self)
        new.image_shape_ = list(images.shape[1:])
        new.n_features_in_ = images[0].size
        new.learnt_ = learnt
        new._fit(*new._examples(images, names))
        self.__dict__.update(new.__dict__)
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted: the columns of `predict_proba`."""
        return np.sort(self.learnt_)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        proba = self._by_class(self._proba, X).astype(np.float64)
        proba /= proba.sum(axis=1, keepdims=True)
        return proba

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one safetensors file, which `bsnn_lib.load` reads."""
        from bsnn_lib.models.saving import save  # That module names every model, so it imports this one.

        save(self, path)

    def _batches(self, images: np.ndarray) -> Iterator[Tensor]:
        step = max(1, min(self.batch_size, BATCH_PIXELS // images[0].size))
        for start in range(0, len(images), step):
            yield self._see(torch.from_numpy(unit_range(images[start : start + step])).to(self.device))

    def _check_size(self, X: ArrayLike, images: np.ndarray) -> None:
        # Only a flattened image can hide its shape, so only it must have the training size.
        if np.asarray(X).ndim == 2 and images[0].size != self.n_features_in_:
            raise ValueError(
                f"X has {images[0].size} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input; pass images of another size as (n, height, width)"
            )

    def _map(self, function: Callable[[Tensor], Tensor], X: ArrayLike) -> np.ndarray:
        """Apply a function of seen images to X, batch by batch."""
        check_is_fitted(self)
        images = checked_images(X)
        self._check_size(X, images)
        with torch.no_grad():
            return np.concatenate([function(seen).cpu().numpy() for seen in self._batches(images)])

    def _by_class(self, function: Callable[[Tensor], Tensor], X: ArrayLike) -> np.ndarray:
        """`_map`, with the last axis put in the order of `classes_`."""
        return self._map(function, X)[..., np.argsort(self.learnt_)]

    def _examples(self, images: np.ndarray, names: np.ndarray) -> tuple[Tensor, Tensor, torch.Generator]:
        labels = np.argsort(self.learnt_)[np.searchsorted(self.classes_, names)]
        # scikit-learn would draw an unseeded model's numbers from NumPy's global state, and so change it.
        state = np.random.RandomState() if self.random_state is None else check_random_state(self.random_state)
        generator = torch.Generator().manual_seed(int(state.randint(2**31 - 1)))
        return torch.cat(list(self._batches(images))), torch.from_numpy(labels).to(self.device), generator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class ConceptLearner(ImageClassifier):
    """What BSNN and BSNNPlus add: named pathways, re-selection, and learning more after `fit`."""

    pathways: ClassVar[tuple[str, ...]]

    def __init__(self, *, reselect: bool = True, random_state: int | None = None, device: str = "cpu") -> None:
        super().__init__(random_state=random_state, device=device)
        self.reselect = reselect

    @abstractmethod
    def _pathway_proba(self, seen: Tensor) -> Tensor:
        """(n, pathways, classes) probabilities for one batch."""

    @abstractmethod
    def _partial_fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        """Learn from new images only. New classes are already at the end of `learnt_`."""

    def pathway_proba(self, X: ArrayLike) -> dict[str, np.ndarray]:
        """Each pathway's own (n, classes) probabilities, by name."""
        return dict(zip(self.pathways, self._by_class(self._pathway_proba, X).swapaxes(0, 1), strict=True))

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn new examples or new classes; pass only the new. `classes` is scikit-learn's, and is not needed."""
        if not hasattr(self, "learnt_"):
            return self.fit(X, y)
        images, names = _checked_examples(X, y)
        self._check_size(X, images)
        new = copy.deepcopy(self)
        # unique_labels refuses a mix of text and numbers, which NumPy would silently turn into text.
        new.learnt_ = np.concatenate([self.learnt_, np.setdiff1d(unique_labels(self.learnt_, names), self.learnt_)])
        new._partial_fit(*new._examples(images, names))
        self.__dict__.update(new.__dict__)
        return self


def _checked_examples(X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    images, names = checked_images(X), column_or_1d(y, warn=True)
    if len(names) != len(images):
        raise ValueError(f"got {len(images)} images but {len(names)} labels")
    if names.dtype == object:  # as from pandas
        names = np.array(names.tolist())
    # Checking each label repeated avoids scikit-learn's warning about few examples a class, which is our use.
    check_classification_targets(np.repeat(np.unique(names), 3))
    return images, names
