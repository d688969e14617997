"""The three pathways of BSNNPlus: how each views and replays an image, what it learns, and how they combine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.imaging.patches import spherical_kmeans, strong_patches
from bsnn_lib.models.plus import features as layers
from bsnn_lib.models.plus.readout import SHRINKING, Readout
from bsnn_lib.models.plus.relevance import POSES, rounded
from bsnn_lib.models.plus.replay import deform, replay_order
from bsnn_lib.models.plus.retina import THINNEST, are_filled, even_pen, stroke_width, view
from bsnn_lib.progress import progress


class Look(NamedTuple):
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
# A later step is taken only where the best class so far leads by less than this.
LEADS = {"semantic": 0.3, "upright": 0.15, "re-selection": 0.1}


@dataclass
class Vision:
    """From fixated ink, (n, 32, 32), to each pathway's features. It needs no labels."""

    filled: bool  # whether the images show objects, and not strokes
    thinnest: float  # the thinnest stroke that is usual
    filters: Tensor  # (k, 1, 7, 7)
    parts: Tensor  # (96, k, 3, 3)
    axes: Tensor  # (30, k, 3, 3): of local shape, for re-selection
    turns: str = "none"
    power: float = 1.0  # of the ink
    retina: bool = True
    refixate: bool = True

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
        fixed = layers.edges_and_bars().to(seen)
        vision = cls(are_filled(seen), thinnest, fixed, fixed, fixed, **fields)
        some = seen[torch.randint(len(seen), (30,), generator=generator)]
        images = torch.cat([vision.replay(name, vision.view(name, some), generator) for name in LOOKS])
        if filters == "edges":
            vision.filters = fixed[: layers.DIRECTIONS]
        elif filters == "k-means":
            patches = strong_patches(images[:, None], fixed.shape[-1], 5000, generator)
            vision.filters = spherical_kmeans(patches, len(fixed), generator).view_as(fixed)
        maps = layers.episodic_maps(images, vision.filters)
        vision.parts, vision.axes = layers.learn_parts(maps, generator, floor=0.2 if whiten else 1000.0)
        return vision

    def view(self, name: str, seen: Tensor) -> Tensor:
        if not self.retina:
            return seen
        look = LOOKS[name]
        # An object has no pen, its proportions matter, and its dark side is part of its shape.
        ink, aspect = (
            (seen.clamp_min(1e-12).sqrt(), 0.0)
            if self.filled
            else (even_pen(seen, self.thinnest) ** self.power, look.aspect)
        )
        if self.turns == "any":  # Nothing is upright, so a symbol is widened across its own longer axis.
            viewed = rounded(ink, aspect * (1 + look.deskew * 0.5))
        else:
            viewed = view(ink, look.deskew, aspect)
        # Such symbols are often slender, and widening them thickens their strokes.
        return viewed if self.turns == "none" or self.filled else even_pen(viewed, self.thinnest)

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
        return rounded(deformed, 0.5) if self.turns == "any" else view(deformed, LOOKS[name].deskew, aspect=0.0)

    def part_maps(self, viewed: Tensor) -> Tensor:
        return layers.compete(layers.correlate(layers.episodic_maps(viewed, self.filters), self.parts), 3)

    def shape_maps(self, seen: Tensor) -> Tensor:
        """The local shape at each place of the semantic view, (n, 16, 16, 30)."""
        return layers.correlate(layers.episodic_maps(self.view("semantic", seen), self.filters), self.axes)

    def features(self, name: str, viewed: Tensor) -> Tensor:
        """The PNeurons' compressed responses, as rows of unit length."""
        if name == "episodic":
            return F.normalize(layers.episodic_maps(viewed, self.filters, cells=7, stride=2).flatten(1))
        return F.normalize(layers.compress(layers.pool(self.part_maps(viewed), 4)).flatten(1))

    def describe(self, name: str, seen: Tensor) -> Tensor:
        """`view`, then `features`."""
        return in_chunks(partial(self.features, name), self.view(name, seen), 50)


def learn_pathways(
    vision: Vision,
    seen: Tensor,
    labels: Tensor,
    classes: int,
    generator: torch.Generator,
    replayed: int = 2000,
    shrinking: float = SHRINKING,
    names: tuple[str, ...] = tuple(LOOKS),
) -> dict[str, Readout]:
    """Each pathway's read-out, from the examples and their replays. Its `rows` give each landmark's example."""

    def learn(name: str) -> Readout:
        viewed = in_chunks(partial(vision.view, name), seen, 500)
        sources = replay_order(labels, round(replayed * LOOKS[name].replay))

        def features(rows: Tensor) -> Tensor:
            images, original = viewed[sources[rows]], rows[:, None, None] < len(seen)
            images = images.where(original, vision.replay(name, images, generator))
            return in_chunks(partial(vision.features, name), images, 50)

        rows = torch.arange(len(sources), device=sources.device)
        readout = Readout.fit(in_chunks(features, rows, 250), labels[sources], classes, generator, shrinking)
        readout.rows = sources[readout.rows]
        return readout

    return {name: learn(name) for name in progress(names, "learning pathways")}


def pathway_scores(vision: Vision, name: str, read_out: Callable[[Tensor], Tensor], seen: Tensor) -> Tensor:
    """`read_out` of the pathway's features. Symbols that lie any way round get the mean of four mirror images."""
    flips = [[], [1], [2], [1, 2]] if vision.turns == "any" else [[]]
    scores = [in_chunks(lambda some: read_out(vision.describe(name, some)), seen.flip(axes), 500) for axes in flips]
    return torch.stack(scores).mean(0)


def close_calls(scores: Tensor, lead: float) -> Tensor:
    """The rows in which the best class leads by less than `lead`."""
    best, second = scores.topk(2).values.T
    return (best - second < lead).nonzero()[:, 0]


def integrated(
    vision: Vision, read_outs: Mapping[str, Callable[[Tensor], Tensor]], seen: Tensor, leads: dict[str, float]
) -> Tensor:
    """Block 5: the pathways' combined scores, (n, classes). Each looks only at the calls that are still close."""
    first, *later = read_outs
    scores = pathway_scores(vision, first, read_outs[first], seen)
    for name in later:
        if len(unsure := close_calls(scores, leads[name])):
            second = pathway_scores(vision, name, read_outs[name], seen[unsure])
            scores[unsure] = scores[unsure].lerp(second, LOOKS[name].share)
    return scores
