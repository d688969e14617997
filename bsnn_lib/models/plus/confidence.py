"""From scores to probabilities that can be taken at their word, calibrated on examples that were held out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor

from bsnn_lib.models.calibration import assign_folds
from bsnn_lib.models.plus.pathways import Vision, integrated
from bsnn_lib.models.plus.readout import Readout

FOLDS, HELD_OUT = 4, 300  # Folds are run until this many examples have been held out.
CANDIDATES = 3
USUAL_SHARPNESS, WHEN_TURNED = 8.0, 5.4  # Symbols that may lie any way round are more often mistaken.


@dataclass
class Confidence:
    """A softmax that discounts the classes behind the candidates, which may be a thousand hopeless ones."""

    sharpness: float
    discount: float  # what each of those classes loses of its log probability

    @classmethod
    def fit(cls, scores: Tensor, labels: Tensor, turned: bool = False) -> Self:
        """The two numbers that best foretell which answers are right, from held-out (n, classes) scores, if any."""
        crowd = math.log(max(1, scores.shape[1] / CANDIDATES - 1))
        usual = np.array([math.log(WHEN_TURNED if turned else USUAL_SHARPNESS), 0.7 * crowd])
        scores, right = scores.cpu().double(), (scores.argmax(1) == labels).cpu().double()

        def cost(values: np.ndarray) -> float:
            sureness = cls(math.exp(values[0]), values[1]).proba(scores).amax(1).clamp(1e-4, 1 - 1e-4)
            # The prior is normal about the usual values, with these deviations.
            strayed = (((values - usual) / (0.35, 1.0)) ** 2).sum() / 2
            return float(F.binary_cross_entropy(sureness, right, reduction="sum")) + strayed

        log_sharpness, discount = minimize(cost, usual, bounds=[(0, 5), (0, None)]).x.tolist()
        # The whole model leaves fewer right answers behind the candidates than the small read-outs do.
        return cls(math.exp(log_sharpness), discount + 0.12 * crowd)

    def proba(self, scores: Tensor) -> Tensor:
        behind = scores < scores.topk(min(CANDIDATES, scores.shape[-1])).values[..., -1:]
        return (self.sharpness * scores - self.discount * behind).softmax(-1)


def held_out_scores(
    vision: Vision,
    readouts: dict[str, Readout],
    leads: dict[str, float],
    seen: Tensor,
    labels: Tensor,
    eligible: Tensor,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """The indices of some `eligible` examples, and their scores from small read-outs that never met them.

    The only example of a class is never held out, so there may be none.
    """
    classes, folds = len(labels.bincount()), assign_folds(labels, FOLDS, generator)
    folds = ((folds + labels) % FOLDS).where(eligible & (folds >= 0), -1)  # The classes start in different folds.

    def without(fold: int, readout: Readout) -> Callable[[Tensor], Tensor]:
        kept = (folds[readout.rows] != fold).nonzero()[: max(500, 8 * classes), 0]
        # The metric has met every example, so a fold starts from the components as they were before it.
        undo = torch.linalg.inv(torch.linalg.cholesky(readout.axes.T @ readout.axes, upper=True))
        small = Readout.fit(F.normalize(readout.landmarks[kept] @ undo), labels[readout.rows[kept]], classes, generator)
        return lambda features: small(F.normalize(readout.encode(features) @ undo))

    held, scores = labels[:0], seen.new_zeros(0, classes)
    for fold in range(FOLDS):
        rows = (folds == fold).nonzero()[:, 0]
        if len(rows) and len(held) < HELD_OUT:
            rows = rows[:: 1 + len(rows) // (2 * HELD_OUT)]
            small = {name: without(fold, readout) for name, readout in readouts.items()}
            held, scores = torch.cat([held, rows]), torch.cat([scores, integrated(vision, small, seen[rows], leads)])
    return held, scores
