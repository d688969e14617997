"""From any model's scores to probabilities that can be taken at their word, by its answers on examples held out."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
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


def least_familiar(held_out_scores: Tensor, usual: float) -> float:
    """The best score below which FLAGGED of known images fall; at most `usual`, if too few were held out to tell."""
    best = held_out_scores.amax(1).sort().values.tolist()
    # A new image falls below the k-th lowest of n with a chance of k / (n + 1).
    k = int(FLAGGED * (len(best) + 1))
    return best[k - 1] if k else min([usual, *best])


def proven(right: Tensor) -> float:
    """BSNNPlus's ceiling. Passing 0.9 takes nine right held-out answers, and one more for every two wrong ones."""
    return 1 - 1 / max(9.5, 1.5 + int(right.sum()) - int((~right).sum()) / 2)


@dataclass
class Calibration:
    """A softmax that discounts the classes behind the candidates, which may be a thousand hopeless ones."""

    sharpness: float  # multiplies the scores
    discount: float = 0.0  # what each of those classes loses of its log probability
    ceiling: float = 1.0  # No answer is surer.
    candidates: int = 3

    @classmethod
    def fit(cls, held_out_scores: Tensor, labels: Tensor, usual_sharpness: float) -> Self:
        """The numbers that best foretell which answers are right, from (n, classes) scores, of which there may be none.

        Their prior is normal about the usual values, so a few answers move them little, even if all are right.
        """
        log_others = math.log(max(1, held_out_scores.shape[1] / cls.candidates - 1))
        usual, deviations = np.array([math.log(usual_sharpness), 0.7 * log_others]), (0.35, 1.0)
        scores, right = held_out_scores.cpu().double(), (held_out_scores.argmax(1) == labels).cpu().double()

        def cost(values: np.ndarray) -> float:
            sureness = cls(math.exp(values[0]), values[1]).proba(scores).amax(1).clamp(1e-4, 1 - 1e-4)
            strayed = (((values - usual) / deviations) ** 2).sum() / 2
            return float(F.binary_cross_entropy(sureness, right, reduction="sum")) + strayed

        # Unlike L-BFGS-B, this method wakes no threads of SciPy's, which would compete with torch's.
        best = minimize(cost, usual, method="SLSQP", bounds=[(-5, 5), (0, None)], tol=1e-8)
        log_sharpness, discount = best.x.tolist()
        # The whole model leaves fewer right answers behind the candidates than it does without the held-out examples.
        return cls(math.exp(log_sharpness), discount + 0.12 * log_others)

    def with_ceiling(self, held_out_scores: Tensor, labels: Tensor) -> Self:
        """A strange image can get a large lead by chance, so no answer is surer than the surest two thirds proved."""
        sureness, answers = self.proba(held_out_scores).max(1)
        right = (answers == labels)[sureness.argsort(descending=True)[: 2 * len(labels) // 3]]
        return replace(self, ceiling=max(0.6, (int(right.sum()) + 3) / (len(right) + 4)))

    def proba(self, scores: Tensor) -> Tensor:
        """(..., classes) probabilities, in the order of the scores."""
        behind = scores < scores.topk(min(self.candidates, scores.shape[-1])).values[..., -1:]
        proba = (self.sharpness * scores - self.discount * behind).softmax(-1)
        even, highest = 1 / proba.shape[-1], proba.amax(-1, keepdim=True).clamp(min=self.ceiling)
        return proba + (even - proba) * (highest - self.ceiling) / (highest - even)
