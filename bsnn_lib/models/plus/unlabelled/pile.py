"""What BSNNPlus learns from a pile. It stands beside what the examples taught, and replaces none of that.

So the pile has a say only among the classes that were found in it, and none on what is familiar.
"""

import os
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

import bsnn_lib
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.imaging.chunks import joined
from bsnn_lib.models.calibration import rank_in_class
from bsnn_lib.models.plus.placement import Placement
from bsnn_lib.models.plus.readout import regrouped
from bsnn_lib.models.plus.shapes import Shapes
from bsnn_lib.models.plus.symbols import Symbols
from bsnn_lib.models.plus.unlabelled.labelling import UnusablePile, label_pile


def as_pile(given: Any) -> Any:
    """The images of what `read_images` returned, whose labels are not used, or of a folder. Others stay as they are."""
    if isinstance(given, str | os.PathLike):
        # Files belong to a later layer, which is imported only now.
        return bsnn_lib.read_pile(given).X
    return given.X if isinstance(given, Labelled) else given


@dataclass
class Pile:
    offered: int  # images
    unused: str = ""  # why nothing was learnt, if so
    learnt: int = 0
    shapes: Shapes | None = None  # from the examples and the images learnt
    symbols: Symbols | None = None  # those that are stored, in bytes
    labels: Tensor | None = None  # theirs
    found: Tensor | None = None  # the classes of the images learnt

    @classmethod
    def fit(
        cls,
        first: Shapes,
        placement: Placement | None,
        examples: Symbols,
        labels: Tensor,
        pile: Symbols,
        judged: tuple[Tensor, Tensor],
        generator: torch.Generator,
        settings: dict[str, Any],
    ) -> tuple[Self, Tensor, Tensor]:
        """`judged` is the first model's probabilities and unfamiliarity for the pile. Returns as `Shapes.fit` does."""
        views = first.views(joined([examples, pile]))
        try:
            rows, given = label_pile(views, labels, *judged, generator)
        except UnusablePile as error:
            return cls(len(pile), str(error)), labels[:0], judged[0][:0]
        if placement is not None:  # The pile's graph knows only shape, and would merge c with C.
            agreed = (given == judged[0][rows].argmax(1)) | ~placement.weight[given].any(1)
            rows, given = rows[agreed], given[agreed]
        both = joined([examples, pile[rows]]), torch.cat([labels, given])
        shapes, held, scores = Shapes.fit(first.ink.vision, *both, len(labels), generator, settings)
        stored = rank_in_class(given) + labels.bincount()[given] < settings["most_exemplars"]
        return (
            cls(len(pile), "", len(rows), shapes, pile[rows[stored]].in_bytes(), given[stored], given.unique()),
            held,
            scores,
        )

    def has_all(self, classes: int) -> bool:
        return self.found is not None and len(self.found) == classes

    def revised(self, first: Tensor, own: Tensor) -> Tensor:
        """The classes of the pile keep their best `first` score, and are ranked by its `own` scores."""
        groups = torch.arange(1, first.shape[1] + 1, device=first.device)
        return regrouped(first, own, groups if self.found is None else groups.index_fill(0, self.found, 0))
