"""Turning HMAX's and the Neocognitron's scores into probabilities, and into a verdict of familiar or not."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.softmax import fit_sharpness

FLAGGED = 0.05  # the share of known images that count as unfamiliar
HELD_OUT = 300  # About this many images are enough to calibrate on.


@dataclass
class Calibration:
    sharpness: float  # multiplies the scores before the softmax
    least_familiar: float  # An image whose best score is lower is unfamiliar.
    ceiling: float = 1.0  # No answer gets a higher probability.

    def fitted_to(self, held_out_scores: Tensor, labels: Tensor) -> "Calibration":
        """This prior, revised by the (n, classes) scores of images that were not learnt."""
        best = held_out_scores.amax(1).sort().values.tolist()
        # A new image falls below the k-th lowest of n with a chance of k / (n + 1).
        k = int(FLAGGED * (len(best) + 1))
        least = best[k - 1] if k else min([self.least_familiar, *best])
        # A strange image can get a large lead by chance, so no answer is surer than the surest two thirds proved.
        sharpness = fit_sharpness(held_out_scores, labels, self.sharpness)
        sureness, answers = (sharpness * held_out_scores).log_softmax(1).max(1)
        right = (answers == labels)[sureness.argsort(descending=True)[: 2 * len(labels) // 3]]
        return Calibration(sharpness, least, ceiling=max(0.6, (int(right.sum()) + 3) / (len(right) + 4)))

    def proba(self, scores: Tensor) -> Tensor:
        proba, even = (self.sharpness * scores).softmax(1), 1 / scores.shape[1]
        highest = proba.amax(1, keepdim=True).clamp(min=self.ceiling)
        return proba + (even - proba) * (highest - self.ceiling) / (highest - even)


class CalibratedClassifier(ImageClassifier):
    """A subclass supplies `_scores`, and its `_fit` sets `calibration_`."""

    calibration_: Calibration

    @abstractmethod
    def _scores(self, seen: Tensor) -> Tensor:
        """(n, classes), higher for a better match."""

    def _proba(self, seen: Tensor) -> Tensor:
        return self.calibration_.proba(self._scores(seen))

    def familiar(self, X: ArrayLike) -> np.ndarray:
        """False for images that match every class worse than 95% of the held-out training images matched one."""
        return self._map(lambda seen: self._scores(seen).amax(1) >= self.calibration_.least_familiar, X)


def rank_in_class(labels: Tensor) -> Tensor:
    """For each of (n,) labels, how many equal ones come before it."""
    ordered, order = labels.sort(stable=True)
    return (torch.arange(len(labels), device=labels.device) - torch.searchsorted(ordered, ordered))[order.argsort()]
