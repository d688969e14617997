"""Controls that the paper lacks: its CDBN without the later blocks, and perturbations that aim at nothing."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from torch import Tensor

from bsnn_lib.datasets.arrays import Labelled, unit_range
from bsnn_lib.models.bsnn.episodic import CDBN
from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.models.bsnn.position import position_matrices
from bsnn_lib.models.softmax import Softmax


def smoothed(maps: Tensor, width: float) -> Tensor:
    """(n, k, s, s) maps through the Gaussians of 64 PNeurons, which here stay put instead of following the object."""
    return position_matrices(maps, maps.new_zeros(len(maps), 2), 8, width)


class CDBNClassifier(ClassifierMixin, BaseEstimator):
    """Block 1 and a softmax, as the BSNN `reading` would have them. `maps` is "layer1", "layer2" or "smoothed"."""

    def __init__(self, reading: BSNN, maps: str = "smoothed") -> None:
        self.reading = reading
        self.maps = maps

    def episodic_recipe(self, X: np.ndarray) -> tuple[Any, ...]:
        return self.reading.episodic_recipe(X)

    def fit(self, X: np.ndarray, y: np.ndarray, cdbn: CDBN | None = None) -> Self:
        self.cdbn_ = cdbn or CDBN.fit(*self.episodic_recipe(X))
        self.classes_, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        rows, few = [self._rows(visible) for visible in self._visible(X)], counts[labels] <= self.reading.recall_up_to
        if few.any():
            generator = torch.Generator().manual_seed(self.reading.random_state or 0)
            rows += [self._rows(self.cdbn_.recall(visible, generator)) for visible in self._visible(X[few])]
        targets = torch.as_tensor(np.concatenate([labels, labels[few]]), device=rows[0].device)
        self.softmax_ = Softmax.fit(torch.cat(rows), targets, self.reading.C, self.reading.variance_floor)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = torch.cat([self.softmax_.scores(self._rows(visible)) for visible in self._visible(X)])
        return self.classes_[scores.argmax(1).cpu().numpy()]

    def _visible(self, X: np.ndarray) -> Any:
        seen = torch.as_tensor(self.episodic_recipe(X)[0], device=self.cdbn_.layer1.weight.device)
        return map(self.cdbn_.settings.visible, seen.split(50))

    def _rows(self, visible: Tensor) -> Tensor:
        maps = self.cdbn_.middle(visible)
        if self.maps != "layer1":
            maps = self.cdbn_.layer2.pooled(maps)
        return (smoothed(maps, self.reading.tuning_width) if self.maps == "smoothed" else maps).flatten(1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def borrowed(clean: Labelled, ambiguous: Labelled) -> Labelled:
    """Each clean digit with the perturbation that was made for another: the same kind of smudge, in the wrong place."""
    images, order = unit_range(clean.X), np.random.default_rng(0).permutation(len(clean.y))
    donor = np.roll(order, 1)[np.argsort(order)]  # One cycle through all the digits, so that none keeps its own.
    return Labelled((images + (ambiguous.X - images)[donor]).clip(0, 1), clean.y)
