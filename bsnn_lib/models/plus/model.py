"""BSNNPlus: the paper's blocks behind a retina, with replay, a kernel read-out and re-selection by matching."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.datasets.arrays import checked_images
from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.base import ConceptLearner
from bsnn_lib.models.plus.features import correlate, edges_and_bars, episodic_maps, learn_parts, position_code, respond
from bsnn_lib.models.plus.ground import ink_of
from bsnn_lib.models.plus.matching import mismatch
from bsnn_lib.models.plus.readout import Readout
from bsnn_lib.models.plus.replay import deform
from bsnn_lib.models.plus.retina import THINNEST, are_filled, even_pen, fixate, stroke_width, view

CANDIDATES = 3
WITNESSES = 8  # the nearest exemplars that speak for a candidate in re-selection
SHARPNESS = 10.0  # from scores to log probabilities
MATCH = 0.08  # the weight of the log mismatch against the scores, times the root of the number of witnesses


class Look(NamedTuple):
    """One pathway: how it views the image, when it is consulted, and how much it then counts."""

    deskew: float
    aspect: float
    doubt: float  # It is consulted where the best class so far leads by less than this.
    share: float  # its share of the scores, against all the looks before it


@dataclass
class Explanation:
    """Why one image got its answer. All pictures are ink on black, and all maps cover the whole of `seen`."""

    seen: np.ndarray  # (32, 32): the image as the semantic pathway viewed it
    parts: np.ndarray  # (k, w, w): pictures of the semantic parts that respond most to it
    part_maps: np.ndarray  # (k, s, s): where each responds
    candidates: np.ndarray  # (c,): the leading labels, the answer first
    first_look: np.ndarray  # (c,): their probabilities before re-selection
    probabilities: np.ndarray  # (c,): and as `predict_proba` gives them
    nearest: np.ndarray  # (c, 32, 32): each one's nearest training example
    mismatch: np.ndarray  # (c, s, s): the pieces of the image that each one's examples cannot account for
    reselected: bool  # whether the call was close enough for the mismatch to count


def _close_calls(scores: Tensor, doubt: float) -> Tensor:
    best, second = scores.topk(2).values.T
    return (best - second < doubt).nonzero()[:, 0]


def _replay_order(labels: Tensor, copies: int) -> Tensor:
    """Each example once, then the examples to deform: `copies` each on average, and as many for every class."""
    everyone, classes = torch.arange(len(labels), device=labels.device), labels.unique()
    turns = torch.arange(copies * len(labels) // len(classes), device=labels.device)
    members = (everyone[labels == label] for label in classes)
    return torch.cat([everyone, *(some[turns % len(some)] for some in members)])


class BSNNPlus(ConceptLearner):
    """A few-example shape learner for images of any size and either polarity. See docs/bsnnplus.md.

    The class attributes and the short methods are the parts that the ablation replaces.
    """

    batch_size = 2500  # A large batch gathers enough close calls to be worth a pass of the later pathways.
    looks: ClassVar[dict[str, Look]] = {
        "episodic": Look(deskew=0.0, aspect=0.5, doubt=torch.inf, share=1.0),
        "semantic": Look(deskew=1.0, aspect=0.6, doubt=0.4, share=0.85),
        "upright": Look(deskew=0.0, aspect=0.5, doubt=0.2, share=0.3),
    }
    pathways = tuple(looks)
    replayed: ClassVar[int] = 2000  # the images that a pathway learns from, given up to 100 examples
    close: ClassVar[float] = 0.12  # the lead below which re-selection has its say
    whitening_floor: ClassVar[float] = 0.2
    readout: ClassVar[type[Readout]] = Readout
    most_exemplars: ClassVar[int] = 300  # of each class

    def _see(self, images: Tensor) -> Tensor:
        return in_chunks(lambda chunk: fixate(ink_of(chunk)), images, 500)

    def _view(self, name: str, seen: Tensor) -> Tensor:
        look = self.looks[name]
        if self.filled_:  # An object has no pen, its proportions matter, and its dark side is part of its shape.
            return view(seen.clamp_min(1e-12).sqrt(), look.deskew, aspect=0.0)
        return view(even_pen(seen, self.thinnest_), look.deskew, look.aspect)

    def _copies(self, examples: int) -> int:
        """How often each example is replayed. The more examples there are, the fewer copies each needs."""
        return max(2, round(self.replayed / examples * max(1, examples / 100) ** 0.6) - 1)

    def _replay(self, name: str, viewed: Tensor, generator: torch.Generator) -> Tensor:
        # A real image always arrives centred, scaled and deskewed, so a deformed one is fixated again.
        return view(deform(viewed, generator), self.looks[name].deskew, aspect=0.0)

    def _episodic_filters(self, images: Tensor, generator: torch.Generator) -> Tensor:
        return edges_and_bars().to(images)

    def _learn_features(self, images: Tensor, generator: torch.Generator) -> None:
        self.filters_ = self._episodic_filters(images, generator)
        self.parts_, self.axes_ = learn_parts(episodic_maps(images, self.filters_), generator, self.whitening_floor)

    def _semantic_maps(self, viewed: Tensor) -> Tensor:
        return respond(episodic_maps(viewed, self.filters_), self.parts_)

    def _features(self, name: str, viewed: Tensor) -> Tensor:
        if name == "episodic":
            return position_code(respond(viewed[..., None], self.filters_, stride=2), cells=7)
        return position_code(self._semantic_maps(viewed), cells=4)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self.filled_: bool = are_filled(seen)
        # Fine strokes are unusual only if few examples have them; thickening them would blot out small shapes.
        self.thinnest_: float = min(THINNEST, float(stroke_width(seen).quantile(0.1)))
        some = seen[torch.randint(len(seen), (30,), generator=generator)]
        replayed = [self._replay(name, self._view(name, some), generator) for name in self.pathways]
        self._learn_features(torch.cat(replayed), generator)
        sources = _replay_order(labels, self._copies(len(seen)))
        self.readouts_ = {name: self._learn_pathway(name, seen, labels, sources, generator) for name in self.pathways}
        self._remember(seen, labels, sources)

    def _learn_pathway(
        self, name: str, seen: Tensor, labels: Tensor, sources: Tensor, generator: torch.Generator
    ) -> Readout:
        viewed = in_chunks(partial(self._view, name), seen)

        def features(rows: Tensor) -> Tensor:
            images, original = viewed[sources[rows]], rows[:, None, None] < len(seen)
            return self._features(name, images.where(original, self._replay(name, images, generator)))

        rows = torch.arange(len(sources), device=sources.device)
        return self.readout.fit(in_chunks(features, rows, 64), labels[sources], len(self.learnt_), generator)

    def _remember(self, seen: Tensor, labels: Tensor, sources: Tensor) -> None:
        """Keep the examples of each class that the read-outs lean on most, for re-selection and `partial_fit`."""
        reliance = seen.new_zeros(len(seen))
        for readout in self.readouts_.values():
            reliance.index_add_(0, sources[readout.rows], readout.weights.norm(dim=1))
        order = reliance.argsort(descending=True)
        kept = torch.cat([order[labels[order] == label][: self.most_exemplars] for label in range(len(self.learnt_))])
        self.exemplars_, self.labels_ = (255 * seen[kept]).round().byte(), labels[kept]
        self.codes_ = in_chunks(self._encode, seen[kept])

    def _partial_fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self._fit(torch.cat([self.exemplars_ / 255, seen]), torch.cat([self.labels_, labels]), generator)

    def _encode(self, seen: Tensor) -> Tensor:
        name = self.pathways[0]
        return self.readouts_[name].encode(self._features(name, self._view(name, seen)))

    def _scores(self, name: str, seen: Tensor) -> Tensor:
        def scores(some: Tensor) -> Tensor:
            return self.readouts_[name].scores(in_chunks(partial(self._features, name), self._view(name, some), 50))

        return in_chunks(scores, seen, 500)

    def _integrated(self, seen: Tensor) -> Tensor:
        """Block 5: each pathway in turn looks at the images that are still in doubt."""
        scores = seen.new_zeros(len(seen), len(self.learnt_))
        for name, look in self.looks.items():
            unsure = _close_calls(scores, look.doubt)
            if len(unsure):
                scores[unsure] = scores[unsure].lerp(self._scores(name, seen[unsure]), look.share)
        return scores

    def _witnesses(self, seen: Tensor, candidates: Tensor) -> Tensor:
        """Each candidate's exemplars nearest to the image, (n, candidates, m), the nearest first."""
        likeness = (self._encode(seen) @ self.codes_.T)[:, None]
        # Every class has as many witnesses, or a larger class would account for more by its numbers alone.
        count = min(WITNESSES, int(self.labels_.bincount().min()))
        return likeness.where(self.labels_ == candidates[..., None], -torch.inf).topk(count).indices

    def _mismatch(self, seen: Tensor, witnesses: Tensor) -> Tensor:
        def maps(images: Tensor) -> Tensor:
            return correlate(episodic_maps(self._view("semantic", images), self.filters_), self.axes_)

        called, chosen = witnesses.unique(return_inverse=True)
        return mismatch(maps(seen), in_chunks(maps, self.exemplars_[called] / 255), chosen)

    def _reselected(self, seen: Tensor, scores: Tensor) -> Tensor:
        """Block 6: among the candidates, the scores shift towards those that leave least of the image unexplained."""
        leading, candidates = scores.topk(min(CANDIDATES, scores.shape[1]))
        witnesses = self._witnesses(seen, candidates)
        cost = (self._mismatch(seen, witnesses).sum((2, 3)) + 1e-4).log()
        revised = leading - MATCH * witnesses.shape[2] ** 0.5 * cost
        # The candidates keep their joint probability.
        shared = (SHARPNESS * revised).log_softmax(1) + (SHARPNESS * leading).logsumexp(1, keepdim=True)
        return scores.scatter(1, candidates, shared / SHARPNESS)

    def _proba(self, seen: Tensor) -> Tensor:
        scores = self._integrated(seen)
        ambiguous = _close_calls(scores, self.close)
        if self.reselect and len(ambiguous):
            for some in ambiguous.split(100):
                scores[some] = self._reselected(seen[some], scores[some])
        return (SHARPNESS * scores).softmax(1)

    def _pathway_proba(self, seen: Tensor) -> Tensor:
        return (SHARPNESS * torch.stack([self._scores(name, seen) for name in self.pathways], dim=1)).softmax(2)

    def explain(self, image: ArrayLike) -> Explanation:
        """The evidence behind the answer for one (height, width) image."""
        check_is_fitted(self)
        seen = next(self._batches(checked_images(np.asarray(image)[None])))
        scores = self._integrated(seen)
        proba, candidates = self._proba(seen).topk(min(CANDIDATES, len(self.learnt_)))
        witnesses = self._witnesses(seen, candidates)
        viewed = self._view("semantic", seen)
        maps = self._semantic_maps(viewed)[0].permute(2, 0, 1)
        maps = maps[maps.square().sum((1, 2)).topk(6).indices]
        # A part is pictured by the patches of this image that excite it most.
        windows = F.unfold(viewed[:, None], 10, padding=4, stride=2)[0].T
        return Explanation(
            seen=viewed[0].cpu().numpy(),
            parts=(F.normalize(maps.flatten(1) ** 4, p=1) @ windows).view(-1, 10, 10).cpu().numpy(),
            part_maps=maps.cpu().numpy(),
            candidates=self.learnt_[candidates[0].tolist()],
            first_look=(SHARPNESS * scores).softmax(1).gather(1, candidates)[0].cpu().numpy(),
            probabilities=proba[0].cpu().numpy(),
            nearest=self._view("semantic", self.exemplars_[witnesses[0, :, 0]] / 255).cpu().numpy(),
            mismatch=self._mismatch(seen, witnesses)[0].cpu().numpy(),
            reselected=self.reselect and len(_close_calls(scores, self.close)) > 0,
        )
