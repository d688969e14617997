"""The scattering peers: Kymatio's wavelet features with an SVM, and with BSNNPlus's retina, replay and read-out."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from kymatio import Scattering2D
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.peers.retinal import fixated, replayed
from bsnn_lib.models.peers.svms import FeatureSVM, canvases
from bsnn_lib.models.plus.readout import Readout
from bsnn_lib.models.plus.replay import replay_order

SCALES = 3  # Kymatio's J
SHARPNESS = 10.0  # from the read-out's scores to log probabilities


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
    return make_pipeline(FunctionTransformer(scattering_features, kw_args={"side": side}), FeatureSVM(gamma=0.6))


class ScatteringPlus(ImageClassifier):
    """BSNNPlus with scattering in place of its features. Given up to 100 examples, it learns from `replay` images."""

    batch_size = 500

    def __init__(self, replay: int = 2000, *, random_state: int | None = None, device: str = "cpu") -> None:
        super().__init__(random_state=random_state, device=device)
        self.replay = replay

    def _see(self, images: Tensor) -> Tensor:
        return fixated(images)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        sources = replay_order(labels, self.replay)
        images = torch.cat([seen, replayed(seen[sources[len(seen) :]], generator)])
        self.readout_ = Readout.fit(_codes(images), labels[sources], len(self.learnt_), generator)

    def _proba(self, seen: Tensor) -> Tensor:
        return (SHARPNESS * self.readout_.scores(_codes(seen))).softmax(1)


def _codes(images: Tensor) -> Tensor:
    return F.normalize(scattering(images).relu_().sqrt_().flatten(1))
