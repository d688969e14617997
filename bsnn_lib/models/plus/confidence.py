"""From scores to probabilities that can be taken at their word, calibrated on examples that were held out."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.models.plus.pathways import Vision, in_turn
from bsnn_lib.models.plus.readout import Readout
from bsnn_lib.models.plus.replay import rank_in_class
from bsnn_lib.models.softmax import fit_sharpness

FOLDS, HELD_OUT = 4, 200  # Folds are run until this many examples have been held out.
CANDIDATES = 3
USUAL_SHARPNESS, WHEN_TURNED = 8.5, 5.5  # Symbols that may lie any way round are more often mistaken.


@dataclass
class Confidence:
    """A softmax in which all the classes behind the candidates count as only as many again.

    Otherwise a thousand hopeless classes would between them take most of the probability.
    """

    sharpness: float
    discount: float  # what each of those classes loses of its log probability

    @classmethod
    def fit(cls, scores: Tensor, labels: Tensor, turned: bool = False) -> Self:
        """From held-out (n, classes) scores, of which there may be none."""
        ordered, order = scores.sort(descending=True)
        ranks, others = (order == labels[:, None]).byte().argmax(1), scores.shape[1] - CANDIDATES
        if others > CANDIDATES:
            rest = ordered[:, CANDIDATES:].mean(1, keepdim=True).expand(-1, CANDIDATES)
            ordered, ranks = torch.cat([ordered[:, :CANDIDATES], rest], dim=1), ranks.clamp_max(CANDIDATES)
        # The whole model's scores are about a tenth larger than those of the small read-outs.
        return cls(
            0.9 * fit_sharpness(ordered, ranks, WHEN_TURNED if turned else USUAL_SHARPNESS),
            math.log(max(1, others / CANDIDATES)),
        )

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
    sizes = labels.bincount()
    order = torch.randperm(len(labels), generator=generator).to(labels.device)
    folds = ((rank_in_class(labels[order])[order.argsort()] + labels) % FOLDS).where(eligible & (sizes[labels] > 1), -1)

    def scores_of(fold: int, name: str, rows: Tensor) -> Tensor:
        readout = readouts[name]
        kept = (folds[readout.rows] != fold).nonzero()[: max(500, 8 * len(sizes)), 0]
        # The metric has met every example, so a fold starts from the components as they were before it.
        undo = torch.linalg.inv(torch.linalg.cholesky(readout.axes.T @ readout.axes, upper=True))
        components = F.normalize(readout.landmarks[kept] @ undo)
        small = Readout.fit(components, labels[readout.rows[kept]], len(sizes), generator)
        return small.scores(F.normalize(readout.encode(vision.describe(name, seen[rows])) @ undo))

    held, scores = labels[:0], seen.new_zeros(0, len(sizes))
    for fold in range(FOLDS):
        rows = order[folds[order] == fold][: 2 * HELD_OUT]
        if len(rows) and len(held) < HELD_OUT:
            held = torch.cat([held, rows])
            scores = torch.cat([scores, in_turn(partial(scores_of, fold), list(readouts), rows, leads)])
    return held, scores
