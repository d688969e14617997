"""The scattering peers: Kymatio's wavelet features with an SVM, and with BSNNPlus's retina, replay and read-out."""

from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from kymatio import Scattering2D
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline, make_pipeline
from torch import Tensor

from bsnn_lib.datasets.arrays import checked_images, unit_range
from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.imaging.records import SIDE
from bsnn_lib.models.peers.features import ImageFeatures
from bsnn_lib.models.peers.retinal import fixated, replayed
from bsnn_lib.models.peers.svms import FeatureSVM, canvases
from bsnn_lib.models.plus.readout import Readout
from bsnn_lib.models.plus.replay import replay_order

SCALES = 3  # Kymatio's J


@cache
def _wavelets(side: int, device: torch.device) -> Callable[[Tensor], Tensor]:
    return Scattering2D(SCALES, (side, side), frontend="torch").to(device)


def scattering(images: Tensor) -> Tensor:
    """Second-order scattering of (n, h, h) images, padded to a multiple of 2^J: (n, 217, positions)."""
    spare = -images.shape[-1] % 2**SCALES
    images = F.pad(images, [spare // 2, spare - spare // 2] * 2)
    return in_chunks(_wavelets(images.shape[-1], images.device), images.contiguous()).flatten(2)


def scattering_features(X: ArrayLike, side: int | None = None) -> np.ndarray:
    return scattering(canvases(X, side)).numpy()


def scattering_svm(side: int | None = None) -> Pipeline:
    """Give the training images' `side` if the test images may have another."""
    return make_pipeline(ImageFeatures(scattering_features, kw_args={"side": side}), FeatureSVM(gamma=0.6))


def _codes(images: Tensor) -> Tensor:
    return F.normalize(scattering(images).relu_().sqrt_().flatten(1))


def pixels_and_codes(X: ArrayLike) -> np.ndarray:
    """A row for each image: its fixated pixels, which replay needs, then their scattering."""
    seen = in_chunks(fixated, torch.from_numpy(unit_range(checked_images(X))), 500)
    return torch.cat([seen.flatten(1), _codes(seen)], dim=1).numpy()


class ReplayedReadout(ClassifierMixin, BaseEstimator):
    """BSNNPlus's read-out, on rows of `pixels_and_codes`. Given up to 100 examples, it learns from `replay` images."""

    def __init__(self, replay: int = 2000, random_state: int | None = None) -> None:
        self.replay = replay
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: ArrayLike) -> Self:
        self.classes_, numbers = np.unique(y, return_inverse=True)
        rows, labels = torch.tensor(X), torch.from_numpy(numbers)
        generator = torch.Generator().manual_seed(int(np.random.default_rng(self.random_state).integers(2**31)))
        sources = replay_order(labels, self.replay)
        copies = replayed(rows[sources[len(rows) :], : SIDE**2].view(-1, SIDE, SIDE), generator)
        codes = torch.cat([rows[:, SIDE**2 :], _codes(copies)])
        self.readout_ = Readout.fit(codes, labels[sources], len(self.classes_), generator)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = in_chunks(self.readout_, torch.tensor(X[:, SIDE**2 :]), 500)
        return self.classes_[scores.argmax(1).numpy()]


def scattering_plus(replay: int = 2000, random_state: int | None = None) -> Pipeline:
    """BSNNPlus with scattering in place of its features."""
    return make_pipeline(ImageFeatures(pixels_and_codes), ReplayedReadout(replay, random_state))
