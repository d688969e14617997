"""Size and place, for classes such as c and C that differ in nothing else."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from bsnn_lib.models.calibration import Calibration
from bsnn_lib.models.plus.readout import class_means
from bsnn_lib.models.plus.relevance import variances
from bsnn_lib.models.plus.symbols import Symbols


def _measures(symbols: Symbols) -> Tensor:
    return torch.column_stack([symbols.place, symbols.size.clamp_min(1e-30).log()])


@dataclass
class Placement:
    usual: Tensor  # (classes, 3): x, y and the logarithm of the size
    weight: Tensor  # (3,): one over the variance within classes, or 0 for a measure that tells nothing
    strength: float = 0.4
    freedom: float = 4.0  # of Student's t

    @classmethod
    def fit(cls, symbols: Symbols, labels: Tensor, held_out: Tensor, scores: Tensor) -> Self | None:
        """None, unless it halves the errors to be expected from the `scores` of the `held_out` examples."""
        if not (len(held_out) and symbols.size.all()):
            return None
        measures, truth = _measures(symbols), labels[held_out]
        between, within = variances(measures, labels)
        within = within + 0.005**2  # Identical examples must not make the least difference decisive.
        telling = between > 3 * within * len(labels) / len(labels.unique())
        placement = cls(class_means(measures, labels), telling / within)
        usual, placed = Calibration.fit(scores[:0], truth[:0], 8.0), scores + placement.scores(symbols[held_out])
        before, after = ((1 - usual.proba(some).gather(1, truth[:, None])).sum() for some in (scores, placed))
        return placement if after < min(before / 2, before - 1) else None

    def scores(self, symbols: Symbols) -> Tensor:
        """What to add to the classes' scores: the log likelihood of Student's t, scaled down.

        Its tails are heavy, so an image that lies far from every class is judged by its shape alone.
        """
        scale = self.weight.sqrt()
        return (
            -self.strength * (torch.cdist(_measures(symbols) * scale, self.usual * scale) ** 2 / self.freedom).log1p()
        )
