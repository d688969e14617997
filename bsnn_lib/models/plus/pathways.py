"""The pathways of BSNNPlus: what each learns from the examples and their replays, and how they combine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.calibration import HELD_OUT, assign_folds
from bsnn_lib.models.plus.readout import SHRINKING, Readout
from bsnn_lib.models.plus.replay import replay_order
from bsnn_lib.models.plus.vision import Vision
from bsnn_lib.progress import progress

LEADS = {"semantic": 0.3, "upright": 0.15}
FOLDS = 4
Scoring = Callable[[Tensor], Tensor]  # from features to class scores


def close_calls(scores: Tensor, lead: float) -> Tensor:
    """The rows in which the best class leads by less than `lead`."""
    best, second = scores.topk(2).values.T
    return (best - second < lead).nonzero()[:, 0]


def folds_of(labels: Tensor, eligible: Tensor, generator: torch.Generator) -> Tensor:
    """Each example's fold, or -1 if it is not `eligible` or is its class's only one."""
    folds = assign_folds(labels, FOLDS, generator)
    return ((folds + labels) % FOLDS).where(eligible & (folds >= 0), -1)  # The classes start in different folds.


@dataclass
class Pathways:
    vision: Vision
    readouts: dict[str, Readout]  # Their `rows` give each landmark's example.
    leads: dict[str, float]  # A later pathway looks only where the best class so far leads by less than this.

    @classmethod
    def fit(
        cls,
        vision: Vision,
        seen: Tensor,
        labels: Tensor,
        generator: torch.Generator,
        replayed: int = 2000,
        shrinking: float = SHRINKING,
        looks: str = "cascade",
    ) -> Self:
        def learn(name: str) -> Readout:
            viewed = in_chunks(partial(vision.view, name), seen, 500)
            sources = replay_order(labels, round(replayed * vision.looks[name].replay))

            def features(rows: Tensor) -> Tensor:
                images, original = viewed[sources[rows]], rows[:, None, None] < len(seen)
                images = images.where(original, vision.replay(name, images, generator))
                return in_chunks(partial(vision.features, name), images, 50)

            rows, classes = torch.arange(len(sources), device=sources.device), int(labels.max()) + 1
            readout = Readout.fit(in_chunks(features, rows, 250), labels[sources], classes, generator, shrinking)
            readout.rows = sources[readout.rows]
            return readout

        leads = dict.fromkeys(LEADS, math.inf) if looks == "all" else dict(LEADS)
        if vision.turns == "any":  # Edges alone mislead here, and no view is upright.
            leads = {"semantic": math.inf, "upright": 0.0}
        names = ["semantic"] if looks == "one" else list(vision.looks)
        return cls(vision, {name: learn(name) for name in progress(names, "learning pathways")}, leads)

    def own_scores(self, name: str, seen: Tensor, read_out: Scoring | None = None) -> Tensor:
        """One pathway's (n, classes). Symbols that lie any way round get the mean of four mirror images."""
        scoring = read_out or self.readouts[name]
        flips = [[], [1], [2], [1, 2]] if self.vision.turns == "any" else [[]]
        scores = [in_chunks(lambda x: scoring(self.vision.describe(name, x)), seen.flip(axes), 500) for axes in flips]
        return torch.stack(scores).mean(0)

    def scores(self, seen: Tensor, read_outs: Mapping[str, Scoring] | None = None) -> Tensor:
        """Block 5: the combined scores of (n, 32, 32) ink. A later pathway looks only at the close calls."""
        read_outs = read_outs or self.readouts
        first, *later = read_outs
        scores = self.own_scores(first, seen, read_outs[first])
        for name in later:
            if len(unsure := close_calls(scores, self.leads[name])):
                second = self.own_scores(name, seen[unsure], read_outs[name])
                scores[unsure] = scores[unsure].lerp(second, self.vision.looks[name].share)
        return scores

    def encode(self, seen: Tensor) -> Tensor:
        """The first pathway's codes, by which the nearest examples are found."""
        name, readout = next(iter(self.readouts.items()))
        return in_chunks(lambda some: readout.encode(self.vision.describe(name, some)), seen, 500)

    def held_out_scores(
        self, seen: Tensor, labels: Tensor, folds: Tensor, generator: torch.Generator, shrinking: float
    ) -> tuple[Tensor, Tensor]:
        """The indices of some examples, and their scores from small read-outs that never met their fold."""
        classes = len(labels.bincount())

        def without(fold: int, readout: Readout) -> Scoring:
            kept = (folds[readout.rows] != fold).nonzero()[: max(500, 8 * classes), 0]
            # The metric has met every example, so a fold starts from the components as they were before it.
            undo = torch.linalg.inv(torch.linalg.cholesky(readout.axes.T @ readout.axes, upper=True))
            codes = F.normalize(readout.landmarks[kept] @ undo)
            small = Readout.fit(codes, labels[readout.rows[kept]], classes, generator, shrinking)
            return lambda features: small(F.normalize(readout.encode(features) @ undo))

        held, scores = labels[:0], seen.new_zeros(0, classes)
        for fold in range(FOLDS):
            rows = (folds == fold).nonzero()[:, 0]
            if len(rows) and len(held) < HELD_OUT:
                rows = rows[:: 1 + len(rows) // (2 * HELD_OUT)]
                small = {name: without(fold, readout) for name, readout in self.readouts.items()}
                held, scores = torch.cat([held, rows]), torch.cat([scores, self.scores(seen[rows], small)])
        return held, scores
