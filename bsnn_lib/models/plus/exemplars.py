"""The examples that BSNNPlus keeps, and how an image is matched with the nearest of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.calibration import rank_in_class
from bsnn_lib.models.plus.matching import pieces_of
from bsnn_lib.models.plus.pathways import Pathways
from bsnn_lib.models.plus.symbols import Symbols
from bsnn_lib.models.plus.vision import Vision

FEW = 1000  # The pieces of so few exemplars are worked out once, and take up to 15 MB.


@dataclass
class Exemplars:
    symbols: Symbols  # in bytes
    labels: Tensor
    self_labelled: Tensor  # A model of format 2 keeps the images of its pile here too.
    codes: Tensor
    pieces: int = 112  # of an image, that are matched
    stiffness: float = 2.2  # A shift across the whole image weighs as much as this difference in shape.

    @classmethod
    def fit(cls, pathways: Pathways, symbols: Symbols, labels: Tensor, most: int) -> Self:
        """Keep each class's examples that the read-outs lean on most."""
        reliance = symbols.size.new_zeros(len(labels))
        for readout in pathways.readouts.values():
            reliance.index_add_(0, readout.rows, readout.weights.norm(dim=1))
        order = reliance.argsort(descending=True)
        kept = order[rank_in_class(labels[order]) < most].sort().values
        codes = pathways.encode(pathways.vision.ink(symbols)[kept])
        return cls(symbols[kept].in_bytes(), labels[kept], torch.zeros_like(kept, dtype=torch.bool), codes)

    def ink(self, vision: Vision, rows: Tensor) -> Tensor:
        return vision.ink(self.symbols)[rows] / 255

    def nearest(self, codes: Tensor, candidates: Tensor, most: int, equal: bool = True) -> Tensor:
        """Each candidate's nearest exemplars, (n, candidates, m), the nearest first.

        With `equal`, all have as many as the smallest class, or a larger one would explain more by its numbers alone.
        Otherwise a small class repeats its farthest.
        """
        sizes = self.labels.bincount()
        count = min(most, int(sizes.min() if equal else sizes.max()))

        def nearest(rows: Tensor) -> Tensor:
            likeness = (codes[rows] @ self.codes.T)[:, None]
            return likeness.where(self.labels == candidates[rows, :, None], -torch.inf).topk(count).indices

        found = in_chunks(nearest, torch.arange(len(codes), device=codes.device))
        return found.gather(2, torch.arange(count, device=codes.device).minimum(sizes[candidates][..., None] - 1))

    def pieces_of(self, vision: Vision, seen: Tensor) -> Tensor:
        return in_chunks(lambda some: pieces_of(vision.shape_maps(some), self.pieces, self.stiffness), seen, 50)

    def match(
        self, vision: Vision, measure: Callable[[Tensor, Tensor], Tensor], seen: Tensor, nearest: Tensor
    ) -> Tensor:
        """A measure from `matching`, of each image against its candidates' `nearest` exemplars."""
        own, chosen = self.pieces_of(vision, seen), nearest
        if len(self.labels) > FEW:
            called, chosen = nearest.unique(return_inverse=True)
            theirs = self.pieces_of(vision, self.ink(vision, called))
        else:
            if "_memo" not in vars(self):
                self._memo = self.pieces_of(vision, vision.ink(self.symbols) / 255)
            theirs = self._memo

        def measured(rows: Tensor) -> Tensor:
            return measure(own[rows], theirs.index_select(0, chosen[rows].flatten()).unflatten(0, chosen[rows].shape))

        # A few images at a time keep the table of distances in the CPU's cache.
        return in_chunks(measured, torch.arange(len(seen), device=seen.device), max(1, 32 // chosen[0].numel()))
