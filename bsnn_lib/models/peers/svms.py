"""The peers that BSNNPlus is measured against: fixed features with a standard classifier. They cannot be saved."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from kymatio import Scattering2D
from skimage.feature import hog
from sklearn.svm import SVC
from torch import Tensor

from bsnn_lib.imaging.canvas import at_training_size
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.plus.model import BSNNPlus

SCALES = 3  # Kymatio's J


def gradient_histograms(images: Tensor) -> Tensor:
    """HOG with 9 orientations, cells of 4×4 pixels and blocks of 3×3 cells: (n, d)."""
    rows = [hog(image, 9, (4, 4), (3, 3), block_norm="L1-sqrt") for image in images.cpu().numpy()]
    return torch.from_numpy(np.stack(rows)).to(images)


@cache
def _wavelets(side: int, device: torch.device) -> Callable[[Tensor], Tensor]:
    return Scattering2D(SCALES, (side, side), frontend="torch").to(device)


def scattering(images: Tensor) -> Tensor:
    """Kymatio's second-order scattering of (n, h, h) images, padded to a multiple of 2^J: (n, 217, positions)."""
    spare = -images.shape[-1] % 2**SCALES
    images = F.pad(images, [spare // 2, spare - spare // 2] * 2)
    return _wavelets(images.shape[-1], images.device)(images.contiguous()).flatten(2)


class PixelNeighbour(ImageClassifier):
    """The class of the nearest training image, by Euclidean distance."""

    def _see(self, images: Tensor) -> Tensor:
        return at_training_size(images, self.image_shape_).flatten(1)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self.examples_, self.labels_ = seen, labels

    def _proba(self, seen: Tensor) -> Tensor:
        return F.one_hot(self.labels_[torch.cdist(seen, self.examples_).argmin(1)], len(self.learnt_)).float()


class PixelSVM(ImageClassifier):
    """An RBF support vector machine on unit-length features; a subclass's `_see` gives others, as (n, channels, d).

    Its probabilities rank the classes, but are not calibrated.
    """

    gamma: ClassVar = 2.0  # over the mean squared distance between training images

    def _see(self, images: Tensor) -> Tensor:
        return at_training_size(images, self.image_shape_).flatten(1)[:, None]

    def _unit(self, seen: Tensor) -> Tensor:
        return F.normalize((seen / self.scales_).flatten(1))

    def _kernel(self, seen: Tensor) -> np.ndarray:
        # One matrix product here is many times faster than libsvm's own kernel.
        return torch.exp(-self.gamma * (2 - 2 * self._unit(seen) @ self.examples_.T) / self.spread_).cpu().numpy()

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        # Every channel gets the same power, for second-order scattering is faint.
        self.scales_ = seen.square().mean((0, 2)).sqrt().clamp(min=1e-12)[:, None]
        self.examples_ = self._unit(seen)
        self.spread_ = 2 * self.examples_.var(0, correction=0).sum().clamp(min=1e-6)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # One example a class is our use.
            self.svm_ = SVC(C=100, kernel="precomputed", random_state=0).fit(self._kernel(seen), labels.cpu().numpy())

    def _proba(self, seen: Tensor) -> Tensor:
        scores = torch.from_numpy(self.svm_.decision_function(self._kernel(seen)))
        return (scores if scores.ndim == 2 else torch.stack([-scores, scores], dim=1)).softmax(1)


class HogSVM(PixelSVM):
    def _see(self, images: Tensor) -> Tensor:
        return gradient_histograms(at_training_size(images, self.image_shape_))[:, None]


class ScatteringSVM(PixelSVM):
    gamma = 0.6

    def _see(self, images: Tensor) -> Tensor:
        return scattering(at_training_size(images, self.image_shape_))


class ScatteringPlus(BSNNPlus):
    """BSNNPlus's retina, replay and read-out, with scattering of its deskewed view in place of its features."""

    looks: ClassVar = {"scattering": BSNNPlus.looks["semantic"]._replace(doubt=torch.inf, share=1.0)}
    pathways = tuple(looks)
    close = 0.0  # Re-selection matches BSNNPlus's own features, so no call is close enough for it.

    def _features(self, name: str, viewed: Tensor) -> Tensor:
        return F.normalize(scattering(viewed).relu().sqrt().flatten(1))
