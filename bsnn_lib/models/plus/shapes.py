"""Block 5 of BSNNPlus: one score for each class, from the pathways of the ink and those of the pictures."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from bsnn_lib.models.plus.pathways import Pathways, folds_of
from bsnn_lib.models.plus.pictures import Pictures
from bsnn_lib.models.plus.symbols import Symbols
from bsnn_lib.models.plus.vision import Vision

USUAL_SHARPNESS, WHEN_TURNED = 8.0, 5.4  # Symbols that may lie any way round are more often mistaken.


def usual_sharpness(vision: Vision) -> float:
    return USUAL_SHARPNESS if vision.turns == "none" else WHEN_TURNED


class View(NamedTuple):
    vision: Vision
    images: Tensor  # (n, 32, 32), as that vision takes them
    weight: float


@dataclass
class Shapes:
    ink: Pathways
    pictures: Pictures | None

    @classmethod
    def fit(
        cls,
        vision: Vision,
        symbols: Symbols,
        labels: Tensor,
        taught: int,
        generator: torch.Generator,
        settings: dict[str, Any],
    ) -> tuple[Self, Tensor, Tensor]:
        """Also the indices of the examples that were held out, all among the first `taught`, and their scores."""
        replayed, shrinking, share = settings["replayed"], settings["shrinking"], settings["picture"]
        ink = Pathways.fit(vision, vision.ink(symbols), labels, generator, replayed, shrinking, settings["looks"])
        folds = folds_of(labels, torch.arange(len(labels), device=labels.device) < taught, generator)
        rows, scores = ink.held_out_scores(vision.ink(symbols), labels, folds, generator, shrinking)
        pictures = Pictures.fit(vision, symbols, labels, generator, replayed, shrinking) if share != 0 else None
        if pictures is None:
            return cls(ink, None), rows, scores
        own = [
            pictures.pathways[name].held_out_scores(seen, labels, folds, generator, shrinking)[1]
            for name, seen in pictures.seen(symbols).items()
        ]
        held_out = torch.stack([scores, *own])
        pictures = pictures.weighed_by(held_out, labels[rows], USUAL_SHARPNESS)
        pictures = pictures if share == "auto" else pictures.with_share(share)
        return cls(ink, pictures), rows, torch.tensordot(pictures.weights, held_out, 1)

    @property
    def ink_share(self) -> float:
        return 1.0 if self.pictures is None else float(self.pictures.weights[0])

    def views(self, symbols: Symbols) -> list[View]:
        """The ink, and then each picture."""
        views = [View(self.ink.vision, self.ink.vision.ink(symbols), self.ink_share)]
        if (pictures := self.pictures) is not None:
            for (name, seen), weight in zip(pictures.seen(symbols).items(), pictures.weights[1:], strict=True):
                views.append(View(pictures.pathways[name].vision, seen, float(weight)))
        return views

    def pathway_scores(self, symbols: Symbols) -> Tensor:
        """(n, pathways, classes): the ink's, and then the pictures'."""
        own = [self.ink.own_scores(name, self.ink.vision.ink(symbols)) for name in self.ink.readouts]
        return torch.stack(own + (self.pictures.own_scores(symbols) if self.pictures else []), dim=1)

    def scores(self, symbols: Symbols) -> tuple[Tensor, Tensor]:
        """(n, classes) by the ink alone, and with the pictures."""
        by_ink = self.ink.scores(self.ink.vision.ink(symbols))
        return by_ink, by_ink if self.pictures is None else self.pictures.scores(symbols, by_ink)
