"""Making probabilities fit the model at hand, by its answers on examples that it did not learn."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

FLAGGED = 0.05  # the share of known images that count as unfamiliar
HELD_OUT = 300  # About this many images are enough to calibrate on.


def rank_in_class(labels: Tensor) -> Tensor:
    """For each of (n,) labels, how many equal ones come before it."""
    ordered, order = labels.sort(stable=True)
    return (torch.arange(len(labels), device=labels.device) - torch.searchsorted(ordered, ordered))[order.argsort()]


def assign_folds(labels: Tensor, folds: int, generator: torch.Generator) -> Tensor:
    """Each example's fold, at random. A class's only example gets -1, as it has to stay in every training set."""
    order = torch.randperm(len(labels), generator=generator).to(labels.device)
    return (rank_in_class(labels[order])[order.argsort()] % folds).where(labels.bincount()[labels] > 1, -1)


def fit_sharpness(held_out_scores: Tensor, labels: Tensor, prior: float) -> float:
    """The s for which softmax(s × scores) is calibrated, from (n, classes) scores of images that were not learnt.

    It is the most probable s, if log s is normal about log `prior` with a deviation of ½. So a few answers move it
    little, even if all are right, and none leave it at `prior`.
    """
    scores, labels = held_out_scores.cpu().double(), labels.cpu()

    def cost(step: float) -> float:
        return float(F.cross_entropy(prior * np.exp(step) * scores, labels, reduction="sum")) + 2 * step**2

    return prior * float(np.exp(minimize_scalar(cost, bounds=(-5, 5), method="bounded").x))


def fit_ceiling(held_out_scores: Tensor, labels: Tensor) -> float:
    """A strange image can get a large lead by chance, so no answer is surer than the surest two thirds proved."""
    sureness, answers = held_out_scores.log_softmax(1).max(1)
    right = (answers == labels)[sureness.argsort(descending=True)[: 2 * len(labels) // 3]]
    return max(0.6, (int(right.sum()) + 3) / (len(right) + 4))


def capped(proba: Tensor, ceiling: float) -> Tensor:
    """(n, classes) probabilities, in the same order, drawn towards even ones until none is above the ceiling."""
    even, highest = 1 / proba.shape[1], proba.amax(1, keepdim=True).clamp(min=ceiling)
    return proba + (even - proba) * (highest - ceiling) / (highest - even)


@dataclass
class Calibration:
    """HMAX's and the Neocognitron's way from scores to probabilities, and to a verdict of familiar or not."""

    sharpness: float  # multiplies the scores before the softmax
    least_familiar: float  # An image whose best score is lower is unfamiliar.
    ceiling: float = 1.0

    def fitted_to(self, held_out_scores: Tensor, labels: Tensor) -> "Calibration":
        """This prior, revised by the (n, classes) scores of images that were not learnt."""
        best = held_out_scores.amax(1).sort().values.tolist()
        # A new image falls below the k-th lowest of n with a chance of k / (n + 1).
        k = int(FLAGGED * (len(best) + 1))
        least = best[k - 1] if k else min([self.least_familiar, *best])
        sharpness = fit_sharpness(held_out_scores, labels, self.sharpness)
        return Calibration(sharpness, least, fit_ceiling(sharpness * held_out_scores, labels))

    def assess(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        return capped((self.sharpness * scores).softmax(1), self.ceiling), scores.amax(1) >= self.least_familiar
