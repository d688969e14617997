"""How each pathway of BSNNPlus views and replays an image, and the features that it finds there."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.imaging.patches import spherical_kmeans, strong_patches
from bsnn_lib.imaging.warps import dilate
from bsnn_lib.models.plus.features import DIRECTIONS, Neurons, correlate, edges_and_bars, learn_parts
from bsnn_lib.models.plus.relevance import POSES
from bsnn_lib.models.plus.replay import deform
from bsnn_lib.models.plus.retina import THICKEST, THINNEST, are_filled, even_pen, rounded, stroke_width, view
from bsnn_lib.models.plus.symbols import Symbols


@dataclass(frozen=True)
class Look:
    """One pathway: how it views the image, and how much it counts."""

    deskew: float
    aspect: float
    share: float  # its share of the scores, against all the looks before it
    replay: float  # its share of `replayed`


LOOKS = {
    "episodic": Look(deskew=0.0, aspect=0.5, share=1.0, replay=0.6),
    "semantic": Look(deskew=1.0, aspect=0.6, share=0.85, replay=1.0),
    "upright": Look(deskew=0.0, aspect=0.5, share=0.3, replay=0.6),
}
STRETCH = 0.2  # of the replays of symbols that may turn, whose proportions vary more: a deviation of the logarithm


@dataclass
class Vision:
    """From fixated ink, (n, 32, 32), to each pathway's features."""

    filled: bool  # whether the images show objects, and not strokes
    thinnest: float  # the thinnest stroke that is usual
    filters: Tensor  # (k, 1, 7, 7)
    parts: Tensor  # (96, k, 3, 3)
    axes: Tensor  # (30, k, 3, 3): of local shape, for re-selection
    turns: str = "none"
    power: float = 1.0  # of the ink
    retina: bool = True
    refixate: bool = True
    keeps_marks: bool = False
    thickest: float = THICKEST
    faint: float = 0.0  # In a picture, fainter greys are the paper's grain, and make no edges.
    tones: float = 0.0  # how much its broad areas of grey count, to which the filters are blind
    neurons: Neurons = field(default_factory=Neurons)
    looks: dict[str, Look] = field(default_factory=lambda: dict(LOOKS))

    @classmethod
    def fit(
        cls,
        seen: Tensor,
        generator: torch.Generator,
        filters: str = "edges and bars",
        whiten: bool = True,
        **fields: Any,
    ) -> Self:
        # Fine strokes are unusual only if few examples have them; thickening them would blot out small shapes.
        thinnest = min(THINNEST, float(in_chunks(stroke_width, seen, 500).quantile(0.1)))
        fixed = edges_and_bars().to(seen)
        vision = cls(are_filled(seen), thinnest, fixed, fixed, fixed, **fields)
        some = seen[torch.randint(len(seen), (30,), generator=generator)]
        images = torch.cat([vision.replay(name, vision.view(name, some), generator) for name in LOOKS])
        if filters == "edges":
            vision.filters = fixed[:DIRECTIONS]
        elif filters == "k-means":
            patches = strong_patches(images[:, None], fixed.shape[-1], 5000, generator)
            vision.filters = spherical_kmeans(patches, len(fixed), generator).view_as(fixed)
        maps = vision.neurons.episodic_maps(images, vision.filters)
        vision.parts, vision.axes = learn_parts(maps, generator, floor=0.2 if whiten else 1000.0)
        return vision

    def ink(self, symbols: Symbols) -> Tensor:
        return symbols.marked if self.keeps_marks else symbols.plain

    def view(self, name: str, seen: Tensor) -> Tensor:
        if not self.retina:
            return seen
        look = self.looks[name]
        # An object has no pen, its proportions matter, and its dark side is part of its shape.
        ink, aspect = (
            (seen.clamp_min(1e-12).sqrt(), 0.0)
            if self.filled
            else (even_pen(seen, self.thinnest, self.thickest) ** self.power, look.aspect)
        )
        if self.turns == "any":  # Nothing is upright, so a symbol is widened across its own longer axis.
            viewed = rounded(ink, aspect * (1 + look.deskew * 0.5))
        else:
            viewed = view(ink, look.deskew, aspect)
        # Such symbols are often slender, and widening them thickens their strokes.
        return viewed if self.turns == "none" or self.filled else even_pen(viewed, self.thinnest, self.thickest)

    def replay(self, name: str, viewed: Tensor, generator: torch.Generator) -> Tensor:
        poses = POSES[self.turns]
        chosen = poses[torch.randint(len(poses), (len(viewed),), generator=generator)]
        if self.turns != "none":
            strain = torch.randn(len(viewed), 2, 2, generator=generator)
            chosen = chosen @ torch.linalg.matrix_exp(STRETCH * (strain + strain.mT) / 2)
        deformed = deform(viewed, generator, chosen.to(viewed))
        if not (self.retina and self.refixate):
            return deformed
        # A real image always arrives centred, scaled and deskewed, so a deformed one is fixated again.
        return rounded(deformed, 0.5) if self.turns == "any" else view(deformed, self.looks[name].deskew, aspect=0.0)

    def part_maps(self, viewed: Tensor) -> Tensor:
        return self.neurons.compete(correlate(self.neurons.episodic_maps(viewed, self.filters), self.parts), 3)

    def shape_maps(self, seen: Tensor) -> Tensor:
        """The local shape at each place of the semantic view, (n, 16, 16, 30)."""
        return correlate(self.neurons.episodic_maps(self.view("semantic", seen), self.filters), self.axes)

    def features(self, name: str, viewed: Tensor) -> Tensor:
        """The PNeurons' compressed responses, as rows of unit length."""
        strokes = F.softshrink(viewed, self.faint) if self.faint else viewed
        if name == "episodic":
            responses = self.neurons.episodic_maps(strokes, self.filters, cells=7, stride=2)
        else:
            responses = self.neurons.compress(self.neurons.pool(self.part_maps(strokes), 4))
        parts = F.normalize(responses.flatten(1))
        if not self.tones:
            return parts
        broad = (-dilate(-viewed) - self.faint / 4).relu_().clamp_max_(self.faint)
        return torch.cat([parts, self.tones * self.neurons.pool(broad[..., None] / self.faint, 4).flatten(1)], dim=1)

    def describe(self, name: str, seen: Tensor) -> Tensor:
        """`view`, then `features`."""
        return in_chunks(partial(self.features, name), self.view(name, seen), 50)
