"""What BSNNPlus learns from a pile. It stands beside what the examples taught, and replaces none of that.

So the pile has a say only among the classes that were found in it, and none on what is familiar.
"""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

import bsnn_lib
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.imaging.chunks import chunk_size, joined
from bsnn_lib.models.calibration import Calibration, rank_in_class
from bsnn_lib.models.plus.placement import placed
from bsnn_lib.models.plus.readout import regrouped
from bsnn_lib.models.plus.recogniser import Recogniser
from bsnn_lib.models.plus.shapes import Shapes, usual_sharpness
from bsnn_lib.models.plus.symbols import Symbols
from bsnn_lib.models.plus.unlabelled.labelling import label_pile
from bsnn_lib.progress import progress


def as_pile(given: Any) -> Any:
    """The images of what `read_images` returned, whose labels are not used, or of a folder. Others stay as they are."""
    if isinstance(given, str | os.PathLike):
        # Files belong to a later layer, which is imported only now.
        return bsnn_lib.read_pile(given).X
    return given.X if isinstance(given, Labelled) else given


def _judged(first: Recogniser, pile: Symbols, reselect: bool) -> tuple[Tensor, Tensor]:
    """The first model's probabilities, and its unfamiliarity by mismatch alone: a rare style scores low."""
    step, probas, mismatches = chunk_size(4000, pile.size.device), [], []
    for start in progress(range(0, len(pile), step), "judging the pile"):
        some = pile[start : start + step]
        scores = first.first_look(some)[0]
        probas.append(first.calibration.proba(first.second_look(some, scores) if reselect else scores))
        mismatches.append(first.mismatch(some, probas[-1].argmax(1)))
    return torch.cat(probas), torch.cat(mismatches)


@dataclass
class Pile:
    shapes: Shapes  # learnt from the examples and the pile
    calibration: Calibration
    found: Tensor  # (classes,): whether each was found in it
    symbols: Symbols  # those of its images that are stored, in bytes
    labels: Tensor  # theirs
    learnt: int
    share: float  # of the scores, among the classes that were found

    @classmethod
    def fit(
        cls,
        first: Recogniser,
        examples: Symbols,
        labels: Tensor,
        pile: Symbols,
        generator: torch.Generator,
        settings: dict[str, Any],
    ) -> Self:
        """Raises UnusablePile where it could do harm."""
        proba, unfamiliarity = _judged(first, pile, settings["reselect"])
        views = first.shapes.views(joined([examples, pile]))
        rows, given, many = label_pile(views, labels, proba, unfamiliarity, generator)
        if first.placement is not None:  # The pile's graph knows only shape, and would merge c with C.
            agreed = (given == proba[rows].argmax(1)) | ~first.placement.weight[given].any(1)
            rows, given = rows[agreed], given[agreed]
        vision, both = first.shapes.ink.vision, (joined([examples, pile[rows]]), torch.cat([labels, given]))
        shapes, held, scores = Shapes.fit(vision, *both, len(labels), generator, settings)
        found, calibration = given.bincount(minlength=proba.shape[1]) > 0, first.calibration
        if many and found.all():
            own = Calibration.fit(
                placed(first.placement, examples[held], scores), labels[held], usual_sharpness(vision)
            )
            # The pile took its labels from the examples, so holding them out now is no cause to be surer.
            calibration = replace(own, ceiling=calibration.ceiling)
        stored = rank_in_class(given) + labels.bincount()[given] < settings["most_exemplars"]
        return cls(
            shapes, calibration, found, pile[rows[stored]].in_bytes(), given[stored], len(rows), 1.0 if many else 0.5
        )

    @property
    def decides(self) -> bool:
        """Whether the first model has no say left."""
        return self.share == 1 and bool(self.found.all())

    def proba(self, first: Recogniser, symbols: Symbols, scores: Tensor | None) -> Tensor:
        """The classes that were found keep their best of the first model's `scores`, unless the pile `decides`."""
        own = placed(first.placement, symbols, self.shapes.scores(symbols)[1])
        groups = torch.arange(1, len(self.found) + 1, device=own.device) * ~self.found
        return self.calibration.proba(
            own if scores is None else regrouped(scores, scores.lerp(own, self.share), groups)
        )
