"""The picture beside the ink. The reader erases dots, boxes and pale fills before anyone knows that they matter."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor

from bsnn_lib.models.plus.pathways import Pathways
from bsnn_lib.models.plus.readout import class_means
from bsnn_lib.models.plus.retina import view
from bsnn_lib.models.plus.symbols import PICTURES, Symbols
from bsnn_lib.models.plus.vision import Vision

FAINT, TONES = 0.2, 0.15  # see `Vision`
REPLAY = 0.3  # each picture pathway's share of `replayed`
USUAL_WEIGHT = 0.7  # of each, against 1 for the ink, where the pictures show nothing but the symbol


@dataclass
class Pictures:
    pathways: dict[str, Pathways]
    weights: Tensor  # of the ink, and then of each pathway; their sum is 1

    @classmethod
    def fit(
        cls,
        vision: Vision,
        symbols: Symbols,
        labels: Tensor,
        generator: torch.Generator,
        replayed: int,
        shrinking: float,
    ) -> Self | None:
        """None for arrays, whose ink is their picture, and where some classes were taught as arrays."""
        if (class_means(symbols.pictured.float()[:, None], labels) <= 0.5).any():
            return None
        pictures = cls({}, symbols.size[:0])
        looks = {name: vision.looks[name] for name in ("episodic", "semantic")}  # A picture is never deskewed.
        seen, vision = pictures.seen(symbols), replace(vision, retina=False, faint=FAINT, tones=TONES, looks=looks)
        for name in PICTURES:
            copies = round(REPLAY * replayed)
            pictures.pathways[name] = Pathways.fit(vision, seen[name], labels, generator, copies, shrinking)
        # Among borders and neighbours, the whole is unlike the picture at the ink, and both may mislead.
        picture, whole = (F.softshrink(seen[name], FAINT).flatten(1) for name in PICTURES)
        plain = float(F.cosine_similarity(picture, whole).mean().clamp(min=0.05))
        pictures.weights = F.normalize(symbols.size.new_tensor([1, *[USUAL_WEIGHT * plain**2] * 2]), p=1, dim=0)
        return pictures

    def seen(self, symbols: Symbols) -> dict[str, Tensor]:
        """Each pathway's (n, 32, 32) input. An array's ink stands in for its pictures."""
        greys = symbols.marked.new_zeros(len(symbols), len(PICTURES), *symbols.marked.shape[1:])
        if symbols.pictures is not None:
            greys.copy_(symbols.pictures).div_(127)
        if (arrays := ~symbols.pictured).any():
            greys[arrays] = view(symbols.marked[arrays], deskew=0.0, aspect=0.6)[:, None]
        return dict(zip(PICTURES, greys.unbind(1), strict=True))

    def weighed_by(self, held_out: Tensor, truth: Tensor, sharpness: float) -> Self:
        """With the most probable weights, given the ink's and the pathways' (3, n, classes) held-out scores.

        The logarithms of the weights have a normal prior about the usual ones.
        """
        usual, scores, truth = self.weights.log().cpu().double().numpy(), held_out.cpu().double(), truth.cpu()

        def cost(logs: np.ndarray) -> float:
            mixed = torch.tensordot(torch.from_numpy(logs).softmax(0), scores, 1)
            return float(F.cross_entropy(sharpness * mixed, truth, reduction="sum")) + ((logs - usual) ** 2).sum() / 2

        return replace(self, weights=torch.from_numpy(minimize(cost, usual).x).softmax(0).to(self.weights))

    def with_share(self, share: float) -> Self:
        """With this share of the say for the pictures together."""
        weights = torch.cat([self.weights.new_tensor([1 - share]), share * F.normalize(self.weights[1:], p=1, dim=0)])
        return replace(self, weights=weights)

    def own_scores(self, symbols: Symbols) -> list[Tensor]:
        return [self.pathways[name].scores(seen) for name, seen in self.seen(symbols).items()]

    def scores(self, symbols: Symbols, by_ink: Tensor) -> Tensor:
        return torch.tensordot(self.weights, torch.stack([by_ink, *self.own_scores(symbols)]), 1)
