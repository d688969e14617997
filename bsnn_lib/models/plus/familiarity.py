"""Whether an image is of the class that BSNNPlus gives it: it must match that class's examples, and score well."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from bsnn_lib.models.plus.exemplars import Exemplars
from bsnn_lib.models.plus.matching import mutual_mismatch
from bsnn_lib.models.plus.pathways import Pathways

# Printed examples of one sheet are all but the same, and say nothing of what another photo does to them.
STRICTEST = -5.3


@dataclass
class Familiarity:
    most_mismatch: Tensor | None = None  # for each class, the mismatch that few of its images exceed
    compared: int = 4  # of a class's nearest exemplars
    # Where a clear case scores 1, a score below `weak_score` adds `weakness` times its shortfall to the logarithm.
    weak_score: float = 0.7
    weakness: float = 1.5
    # The mutual mismatch of handwriting with one example, its deviation, and its fall with the log of the examples.
    usual: float = -3.3
    deviation: float = 0.55
    fall: float = 0.4

    def fitted_to(self, pathways: Pathways, exemplars: Exemplars) -> Self:
        """With the limits that the exemplars show, each matched against its fellows."""
        sizes, vision = exemplars.labels.bincount(), pathways.vision
        rows = (sizes[exemplars.labels] > 1).nonzero()[:, 0]
        rows = rows[:: 1 + len(rows) // 300]
        usual, deviation = exemplars.codes.new_full(sizes.shape, self.usual), exemplars.codes.new_tensor(self.deviation)
        if len(rows):
            labels = exemplars.labels[rows]
            fellows = exemplars.nearest(exemplars.codes[rows], labels[:, None], self.compared + 1, equal=False)[
                :, :, 1:
            ]
            costs = exemplars.match(vision, mutual_mismatch, exemplars.ink(vision, rows), fellows)[:, 0]
            costs += self.fall * (sizes[labels] - 1).log()
            # A class's own few exemplars count for part, and the deviation leans on the usual one.
            own = torch.zeros_like(usual).index_add_(0, labels, costs - costs.mean())
            usual = costs.mean() + own / (labels.bincount(minlength=len(sizes)) + 15)
            deviation = (((costs - usual[labels]).square().sum() + 300 * deviation**2) / (len(rows) + 300)).sqrt()
        return replace(self, most_mismatch=(usual - self.fall * sizes.log() + 2.1 * deviation).clamp_min(STRICTEST))

    def excess(self, pathways: Pathways, exemplars: Exemplars, seen: Tensor, classes: Tensor) -> Tensor:
        """By how much each image's mismatch with its one of (n,) classes passes the most that is usual there."""
        assert self.most_mismatch is not None
        nearest = exemplars.nearest(pathways.encode(seen), classes[:, None], self.compared, equal=False)
        return exemplars.match(pathways.vision, mutual_mismatch, seen, nearest)[:, 0] - self.most_mismatch[classes]

    def unfamiliarity(
        self, pathways: Pathways, exemplars: Exemplars, seen: Tensor, classes: Tensor, scores: Tensor
    ) -> Tensor:
        """(n,), above 1 for an image that is unlike its one of `classes`."""
        shortfall = self.weak_score - scores.gather(1, classes[:, None])[:, 0] - 1 / scores.shape[1]
        return (self.excess(pathways, exemplars, seen, classes) + self.weakness * shortfall).exp()
