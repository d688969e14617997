"""All that BSNNPlus learns from labelled examples, and the order in which it is asked."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from bsnn_lib.models.calibration import Calibration, proven
from bsnn_lib.models.plus.exemplars import Exemplars
from bsnn_lib.models.plus.familiarity import Familiarity
from bsnn_lib.models.plus.pathways import Pathways
from bsnn_lib.models.plus.placement import Placement, alike_in_shape, placed
from bsnn_lib.models.plus.relevance import marks_matter, turns_and_power
from bsnn_lib.models.plus.reselection import Reselection
from bsnn_lib.models.plus.shapes import Shapes, usual_sharpness
from bsnn_lib.models.plus.symbols import Symbols
from bsnn_lib.models.plus.vision import Vision


def _vision(symbols: Symbols, labels: Tensor, generator: torch.Generator, settings: dict[str, Any]) -> Vision:
    marks, turns = settings["marks"], settings["turns"]
    keeps_marks = marks_matter(symbols.plain, symbols.marked, labels) if marks == "auto" else marks == "parts"
    ink = symbols.marked if keeps_marks else symbols.plain
    shown, power = turns_and_power(
        ink, labels, None if symbols.pictures is None else symbols.pictures[:, 1].relu() / 127
    )
    fields: dict[str, Any] = {"turns": shown if turns == "auto" else turns, "power": power, "keeps_marks": keeps_marks}
    fields |= {name: settings[name] for name in ("filters", "whiten", "retina", "refixate")}
    return Vision.fit(ink, generator, **fields)


@dataclass
class Recogniser:
    shapes: Shapes
    placement: Placement | None
    calibration: Calibration
    exemplars: Exemplars
    reselection: Reselection
    familiarity: Familiarity

    @classmethod
    def fit(cls, symbols: Symbols, labels: Tensor, generator: torch.Generator, settings: dict[str, Any]) -> Self:
        """`settings` are the model's parameters."""
        vision = _vision(symbols, labels, generator, settings)
        shapes, held, scores = Shapes.fit(vision, symbols, labels, len(symbols), generator, settings)
        choices = {name: settings["placement"] and settings[name] for name in ("size", "place")}
        groups = alike_in_shape(shapes, symbols, labels, scores, labels[held])
        placement = Placement.fit(symbols, labels, groups, choices | {"colour": settings["colour"]})
        scores = placed(placement, symbols[held], scores)
        calibration = Calibration.fit(scores, labels[held], usual_sharpness(vision))
        calibration = replace(calibration, ceiling=proven(scores.argmax(1) == labels[held]))
        exemplars = Exemplars.fit(shapes.ink, symbols, labels, settings["most_exemplars"])
        reselection = Reselection(weight=Reselection.weight * shapes.ink_share)  # It matches only the ink.
        return cls(
            shapes, placement, calibration, exemplars, reselection, Familiarity().fitted_to(shapes.ink, exemplars)
        )

    def first_look(self, symbols: Symbols, familiarity: bool = False) -> tuple[Tensor, Tensor | None]:
        """(n, classes) scores and, if asked for, the (n,) unfamiliarity."""
        by_ink, by_shape = self.shapes.scores(symbols)
        scores = placed(self.placement, symbols, by_shape)
        if not familiarity:
            return scores, None
        return scores, self.familiarity.unfamiliarity(
            *self._matched(symbols), scores.argmax(1), by_ink.maximum(by_shape)
        )

    def second_look(self, symbols: Symbols, scores: Tensor) -> Tensor:
        return self.reselection.revised(*self._matched(symbols), scores, self.calibration.sharpness)

    def mismatch(self, symbols: Symbols, classes: Tensor) -> Tensor:
        """The unfamiliarity of each image to its one of (n,) classes, were its score not to count."""
        return self.familiarity.excess(*self._matched(symbols), classes).exp()

    def _matched(self, symbols: Symbols) -> tuple[Pathways, Exemplars, Tensor]:
        return self.shapes.ink, self.exemplars, self.shapes.ink.vision.ink(symbols)
