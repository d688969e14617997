"""The plainest peers: pixels or histograms of oriented gradients (HOG), with a standard classifier."""

import warnings
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from skimage.feature import hog
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC
from torch import Tensor

from bsnn_lib.datasets.arrays import checked_images, unit_range
from bsnn_lib.imaging.canvas import canvas_side, on_canvas, stretched
from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.peers.features import ImageFeatures


class FeatureSVM(ClassifierMixin, BaseEstimator):
    """An RBF support vector machine on (n, channels, d) features, which it scales to unit length.

    `gamma` is divided by the mean squared distance between the training images.
    """

    def __init__(self, gamma: float = 2.0) -> None:
        self.gamma = gamma

    def fit(self, X: np.ndarray, y: ArrayLike) -> Self:
        features = torch.from_numpy(X)
        # Every channel gets the same power, for second-order scattering is faint.
        self.scales_ = features.square().mean((0, 2)).sqrt().clamp(min=1e-12)[:, None]
        self.examples_ = self._unit(features)
        self.spread_ = 2 * self.examples_.var(0, correction=0).sum().clamp(min=1e-6)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # One example a class is our use.
            self.svm_ = SVC(C=100, kernel="precomputed", break_ties=True, random_state=0).fit(
                self._kernel(features).numpy(), y
            )
        self.classes_ = self.svm_.classes_
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        chunks = np.split(X, range(500, len(X), 500))
        return np.concatenate([self.svm_.predict(self._kernel(torch.tensor(chunk)).numpy()) for chunk in chunks])

    def _unit(self, features: Tensor) -> Tensor:
        return F.normalize((features / self.scales_).flatten(1))

    def _kernel(self, features: Tensor) -> Tensor:
        # One matrix product here is many times faster than libsvm's own kernel.
        return torch.exp(-self.gamma * (2 - 2 * self._unit(features) @ self.examples_.T) / self.spread_)


class PixelNeighbour(ImageClassifier):
    """The class of the nearest training image, by Euclidean distance."""

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self.examples_, self.labels_ = seen.flatten(1), labels

    def _proba(self, seen: Tensor) -> Tensor:
        nearest = torch.cdist(seen.flatten(1), self.examples_).argmin(1)
        return F.one_hot(self.labels_[nearest], len(self.learnt_)).float()


class PixelSVM(ImageClassifier):
    """`FeatureSVM` on the pixels. It gives its answer a probability of 1."""

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self.svm_ = FeatureSVM().fit(seen.flatten(1)[:, None].cpu().numpy(), labels.cpu().numpy())

    def _proba(self, seen: Tensor) -> Tensor:
        answers = self.svm_.predict(seen.flatten(1)[:, None].cpu().numpy())
        return F.one_hot(torch.from_numpy(answers), len(self.learnt_)).float()


def canvases(X: ArrayLike, side: int | None) -> Tensor:
    """Images as the other models see them, if they were trained on images of this side; by default, X's own."""
    images = torch.from_numpy(unit_range(checked_images(X)))
    return in_chunks(lambda some: on_canvas(stretched(some), canvas_side(side or max(images.shape[1:]))), images)


def gradient_histograms(X: ArrayLike, side: int | None = None) -> np.ndarray:
    """HOG with 9 orientations, cells of 4×4 pixels and blocks of 3×3 cells: (n, 1, d)."""
    return np.stack([hog(image, 9, (4, 4), (3, 3), "L1-sqrt") for image in canvases(X, side).numpy()])[:, None]


def hog_svm(side: int | None = None) -> Pipeline:
    """Give the training images' `side` if the test images may have another."""
    return make_pipeline(ImageFeatures(gradient_histograms, kw_args={"side": side}), FeatureSVM())
