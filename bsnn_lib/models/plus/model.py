"""BSNNPlus: edges, parts and their places behind a retina, with replay, a kernel read-out and re-selection."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.datasets.arrays import checked_images
from bsnn_lib.imaging.canvas import at_training_size
from bsnn_lib.imaging.chunks import chunk_size, in_chunks, single_precision
from bsnn_lib.models.base import ConceptLearner, check_parameters
from bsnn_lib.models.calibration import rank_in_class
from bsnn_lib.models.plus.confidence import CANDIDATES, Confidence, held_out_scores
from bsnn_lib.models.plus.ground import ink_and_marks
from bsnn_lib.models.plus.matching import mismatch, mutual_mismatch, pieces_of, unexplained
from bsnn_lib.models.plus.pathways import (
    LEADS,
    LOOKS,
    Vision,
    close_calls,
    integrated,
    learn_pathways,
    pathway_scores,
)
from bsnn_lib.models.plus.readout import SHRINKING, Readout
from bsnn_lib.models.plus.relevance import POSES, Placement, marks_matter, places_of, turns_and_power
from bsnn_lib.models.plus.retina import SIDE, fixate, locate
from bsnn_lib.models.plus.unlabelled.labelling import label_pile
from bsnn_lib.progress import progress

MOST_CLASSES, MOST_EXAMPLES = 4000, 100_000
MATCHED, COMPARED = 8, 4  # how many of a class's nearest exemplars re-selection and `unfamiliarity` match
MATCH = 0.08  # the weight of the log mismatch against the scores, times the root of the number matched
# The mutual mismatch of handwriting with one example, its deviation, and its fall with the log of the examples.
USUAL_MISMATCH, DEVIATION, FALL = -3.3, 0.55, 0.4
WEAK_SCORE, WEAKNESS = 0.7, 1.5  # Where a clear case scores 1, a lower score adds this much to the log unfamiliarity.
RANGES = {"replayed": (Integral, 0, math.inf), "most_exemplars": (Integral, 1, math.inf), "shrinking": (Real, 0, 1e9)}
OPTIONS = {
    "turns": ("auto", *POSES),
    "marks": ("auto", "specks", "parts"),
    "filters": ("edges and bars", "edges", "k-means"),
    "looks": ("cascade", "all", "one"),
    **dict.fromkeys(["reselect", "placement", "retina", "refixate", "whiten"], (True, False)),
}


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


def _unpacked(glimpses: Tensor) -> tuple[Tensor, Tensor]:
    """`_see`'s rows as pictures (n, 2, SIDE, SIDE), without small marks and with them, and as places (n, 3)."""
    return glimpses[:, :-3].unflatten(1, (2, SIDE, SIDE)), glimpses[:, -3:]


@dataclass(kw_only=True, eq=False, repr=False)
class BSNNPlus(ConceptLearner):
    """A few-example shape learner for images of any size and either polarity. docs/bsnnplus.md gives the parameters."""

    turns: str = "auto"
    marks: str = "auto"
    placement: bool = True
    replayed: int = 2000
    most_exemplars: int = 300
    retina: bool = True
    refixate: bool = True
    filters: str = "edges and bars"
    whiten: bool = True
    shrinking: float = SHRINKING
    looks: str = "cascade"
    reselect: bool = True
    random_state: int | None = None
    device: str = "cpu"

    batch_size = 4000  # A large batch gathers enough close calls to be worth a pass of the later pathways.
    parts = (Readout, Vision, Placement, Confidence)

    @property
    def pathways(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("semantic",) if self.looks == "one" else tuple(LOOKS)

    def fit(self, X: ArrayLike, y: ArrayLike, unlabelled: ArrayLike | None = None) -> Self:
        """X: (n, h, w) or flattened squares; y: n labels. `unlabelled` is a pile of more images to learn from."""
        if unlabelled is None or len(np.asarray(unlabelled)) == 0:
            return self._fit_with(X, y)
        pile = checked_images(unlabelled, allow_blank=True)
        inked = pile.min((1, 2)) < pile.max((1, 2))
        return self._fit_with(X, y, pile=pile if inked.all() else pile[inked])

    def unfamiliarity(self, X: ArrayLike) -> np.ndarray:
        """(n,): how much of each image the likeliest class leaves unexplained. Above 1, it is not familiar."""
        return self._map(lambda glimpses: self._unfamiliarity(glimpses, self._first_scores(glimpses)), X)

    def holds(self, X: ArrayLike) -> np.ndarray:
        """(n,) booleans: which images the model keeps as examples, with a label that the user gave."""

        def held(glimpses: Tensor) -> Tensor:
            stored = self.waiting_ if self.waiting_ is not None else self._stored()[~self.self_labelled_]
            ours, theirs = (_unpacked(rows)[0][:, 0].flatten(1) for rows in (glimpses, stored))
            # Stored pictures are rounded to bytes, which moves them by less than 0.04.
            return in_chunks(lambda some: torch.cdist(some, theirs).amin(1), ours, 500) < 0.1

        return self._map(held, X)

    @single_precision()
    def explain(self, image: ArrayLike) -> Explanation:
        """The evidence behind the answer for one (height, width) image."""
        check_is_fitted(self, "readouts_")
        glimpse = next(self._batches(checked_images(np.asarray(image)[None])))
        seen, scores = self._ink(glimpse), self._first_scores(glimpse)
        proba, candidates = self._decide(glimpse, scores).topk(min(CANDIDATES, len(self.learnt_)))
        nearest = self._nearest(self._encode(seen), candidates)
        viewed = self.vision_.view("semantic", seen)
        maps = self.vision_.part_maps(viewed)[0].permute(2, 0, 1)
        maps = maps[maps.square().sum((1, 2)).topk(6).indices]
        # A part is pictured by the patches of this image that excite it most.
        windows = F.unfold(viewed[:, None], 10, padding=4, stride=2)[0].T
        cost, index = self._match(unexplained, seen, nearest)[0], pieces_of(self.vision_.shape_maps(seen))[0, :, -1]
        cost = cost.new_zeros(len(cost), maps[0].numel()).index_copy(1, index.long(), cost)
        return Explanation(
            seen=viewed[0].cpu().numpy(),
            parts=(F.normalize(maps.flatten(1) ** 4, p=1) @ windows).view(-1, 10, 10).cpu().numpy(),
            part_maps=maps.cpu().numpy(),
            candidates=self.learnt_[candidates[0].tolist()],
            first_look=self.confidence_.proba(scores).gather(1, candidates)[0].cpu().numpy(),
            probabilities=proba[0].cpu().numpy(),
            nearest=self.vision_.view("semantic", self._exemplars(nearest[0, :, 0])).cpu().numpy(),
            mismatch=cost.unflatten(1, maps.shape[1:]).cpu().numpy(),
            reselected=len(self._to_reselect(scores)) > 0,
        )

    @classmethod
    def from_format_1(cls, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
        fitted["vision_"] = Vision(
            *(fitted.pop(f"{name}_") for name in ("filled", "thinnest", "filters", "parts", "axes"))
        )
        pictures = fitted["exemplars_"]
        fitted |= {"confidence_": Confidence(sharpness=10.0, discount=0.0), "placement_": None, "keeps_marks_": False}
        fitted["leads_"] = {"semantic": 0.4, "upright": 0.2, "re-selection": 0.12}
        fitted["exemplars_"] = torch.stack([pictures, pictures], dim=1)
        fitted["places_"] = fitted["codes_"].new_zeros(len(pictures), 3)  # A spread of 0 stands for "unknown".
        fitted["self_labelled_"] = torch.zeros_like(fitted["labels_"], dtype=torch.bool)
        model = cls()
        model.__dict__ |= fitted
        fitted["most_mismatch_"] = model._most_mismatch()

    # Seeing

    def _see(self, images: Tensor) -> Tensor:
        """A glimpse of each image: one row, with all that any choice of what matters could need."""

        def glimpses(some: Tensor) -> Tensor:
            ink, marks = ink_and_marks(some)
            location = locate(ink)
            plain = fixate(ink, location) if self.retina else F.pad(at_training_size(some, [28, 28]), (2, 2, 2, 2))
            rows = torch.cat([plain.flatten(1), plain.flatten(1), location], dim=1)
            pictures, places = _unpacked(rows)
            marked = marks.amax((1, 2)).nonzero()[:, 0]
            if self.retina and len(marked):
                whole = (ink[marked] + marks[marked]).clamp_max(1)
                places[marked] = locate(whole)
                pictures[marked, 1] = fixate(whole, places[marked])
            places.copy_(places_of(places, ink.shape[1:]))
            return rows

        return in_chunks(glimpses, images, 500)

    def _ink(self, glimpses: Tensor) -> Tensor:
        return _unpacked(glimpses)[0][:, int(self.keeps_marks_)]

    def _exemplars(self, rows: Tensor) -> Tensor:
        return self.exemplars_[rows, int(self.keeps_marks_)] / 255

    def _stored(self) -> Tensor:
        """The exemplars as glimpses."""
        return torch.cat([self.exemplars_.flatten(1) / 255, self.places_], dim=1)

    # Learning

    def _examples(self, images: np.ndarray, names: np.ndarray) -> tuple[Tensor, Tensor, torch.Generator]:
        check_parameters(self.get_params(), RANGES, OPTIONS)
        if len(self.learnt_) > MOST_CLASSES or len(images) > MOST_EXAMPLES:
            raise ValueError(
                f"BSNNPlus learns at most {MOST_CLASSES:,} classes and {MOST_EXAMPLES:,} examples at a time, "
                f"which take about 4 GB, but got {len(self.learnt_):,} classes and {len(images):,} examples"
            )
        return super()._examples(images, names)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator, pile: np.ndarray | None = None) -> None:
        plain, marked = _unpacked(seen)[0].unbind(1)
        self.keeps_marks_: bool = marks_matter(plain, marked, labels) if self.marks == "auto" else self.marks == "parts"
        turns, power = turns_and_power(self._ink(seen), labels)
        fields = {"turns": turns if self.turns == "auto" else self.turns, "power": power}
        fields |= {"retina": self.retina, "refixate": self.refixate}
        self.vision_ = Vision.fit(self._ink(seen), generator, self.filters, self.whiten, **fields)
        self.leads_ = LEADS | dict.fromkeys(LOOKS if self.looks == "all" else [], math.inf)
        if self.vision_.turns == "any":  # Edges alone mislead here, and no view is upright.
            self.leads_ |= {"semantic": math.inf, "upright": 0.0}
        self._learn(seen, labels, len(seen), generator)
        if pile is not None and len(pile):
            self._learn_pile(seen, labels, torch.cat(list(self._batches(pile))), generator)

    def _partial_fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        stored, guessed = self._stored(), self.self_labelled_
        seen, labels = torch.cat([stored[~guessed], seen]), torch.cat([self.labels_[~guessed], labels])
        self._fit(seen, labels, generator)
        if guessed.any():  # They are labelled afresh, or old guesses would outvote a newly taught class.
            self._learn_pile(seen, labels, stored[guessed], generator)

    def _learn_pile(self, glimpses: Tensor, labels: Tensor, pile: Tensor, generator: torch.Generator) -> None:
        def judged(some: Tensor) -> tuple[Tensor, Tensor]:
            scores = self._first_scores(some)
            # A rare style scores low, and is the very one to learn. So only its mismatch counts against it.
            return self._decide(some, scores), self._excess(some, scores.argmax(1, keepdim=True)).exp()

        batches = progress(pile.split(chunk_size(self.batch_size, pile.device)), "judging the pile")
        proba, unfamiliarity = map(torch.cat, zip(*map(judged, batches), strict=True))
        seen, pile_seen = self._ink(glimpses), self._ink(pile)
        rows, given = label_pile(self.vision_, seen, labels, pile_seen, proba, unfamiliarity, generator)
        if self.placement_ is not None:  # The pile's graph knows only shape, and would merge c with C.
            agreed = given == proba[rows].argmax(1)
            rows, given = rows[agreed], given[agreed]
        if len(rows):
            self._learn(torch.cat([glimpses, pile[rows]]), torch.cat([labels, given]), len(labels), generator)

    def _learn(self, glimpses: Tensor, labels: Tensor, taught: int, generator: torch.Generator) -> None:
        """Learn the read-outs, and all that follows from them. The first `taught` labels are the user's."""
        self.readouts_ = learn_pathways(
            self.vision_,
            self._ink(glimpses),
            labels,
            len(self.learnt_),
            generator,
            self.replayed,
            self.shrinking,
            self.pathways,
        )
        guessed = torch.arange(len(labels), device=labels.device) >= taught
        self._calibrate(glimpses, labels, guessed, generator)
        self._remember(glimpses, labels, guessed)
        self.most_mismatch_ = self._most_mismatch()

    def _calibrate(self, glimpses: Tensor, labels: Tensor, guessed: Tensor, generator: torch.Generator) -> None:
        """Let held-out examples say whether size and place help, and how far the scores can be trusted."""
        seen = self._ink(glimpses)
        rows, scores = held_out_scores(self.vision_, self.readouts_, self.leads_, seen, labels, ~guessed, generator)
        places, truth = _unpacked(glimpses)[1], labels[rows]
        self.placement_: Placement | None = None
        if self.placement and len(rows) and places[:, 2].all():
            placement = Placement.fit(places, labels)
            placed = scores + placement.scores(places[rows])
            usual = Confidence.fit(scores[:0], truth[:0])
            before, after = ((1 - usual.proba(some).gather(1, truth[:, None])).sum() for some in (scores, placed))
            if after < min(before / 2, before - 1):  # of the errors to be expected
                self.placement_, scores = placement, placed
        self.confidence_ = Confidence.fit(scores, truth, self.vision_.turns != "none")

    def _remember(self, glimpses: Tensor, labels: Tensor, guessed: Tensor) -> None:
        """Keep each class's examples that the read-outs lean on most, the user's before the model's own."""
        reliance = glimpses.new_zeros(len(labels))
        for readout in self.readouts_.values():
            reliance.index_add_(0, readout.rows, readout.weights.norm(dim=1))
        order = (reliance - guessed * (reliance.max() + 1)).argsort(descending=True)
        kept = order[rank_in_class(labels[order]) < self.most_exemplars].sort().values
        pictures, places = _unpacked(glimpses[kept])
        self.exemplars_, self.places_ = (255 * pictures).round().byte(), places.clone()
        self.labels_, self.self_labelled_ = labels[kept], guessed[kept]
        self.codes_ = in_chunks(self._encode, self._ink(glimpses)[kept], 500)

    def _most_mismatch(self) -> Tensor:
        """For each class, the mismatch that few of its images exceed, judged by exemplars against their fellows."""
        sizes = self.labels_.bincount()
        rows = (sizes[self.labels_] > 1).nonzero()[:, 0]
        rows = rows[:: 1 + len(rows) // 300]
        usual, deviation = self.codes_.new_full(sizes.shape, USUAL_MISMATCH), self.codes_.new_tensor(DEVIATION)
        if len(rows):
            labels = self.labels_[rows]
            fellows = self._nearest(self.codes_[rows], labels[:, None], COMPARED + 1, equal=False)[:, :, 1:]
            costs = self._match(mutual_mismatch, self._exemplars(rows), fellows)[:, 0]
            costs += FALL * (sizes[labels] - 1).log()
            # A class's own few exemplars count for part, and the deviation leans on the usual one.
            own = torch.zeros_like(usual).index_add_(0, labels, costs - costs.mean())
            usual = costs.mean() + own / (labels.bincount(minlength=len(sizes)) + 15)
            deviation = (((costs - usual[labels]).square().sum() + 300 * DEVIATION**2) / (len(rows) + 300)).sqrt()
        return usual - FALL * sizes.log() + 2.1 * deviation

    # Answering

    def _first_scores(self, glimpses: Tensor) -> Tensor:
        self._check_learnt()
        scores = integrated(self.vision_, self.readouts_, self._ink(glimpses), self.leads_)
        return scores if self.placement_ is None else scores + self.placement_.scores(_unpacked(glimpses)[1])

    def _to_reselect(self, scores: Tensor) -> Tensor:
        # Pieces are matched as they lie, which says little where a symbol may lie any way round.
        return close_calls(
            scores, self.leads_["re-selection"] if self.reselect and self.vision_.turns == "none" else 0.0
        )

    def _proba(self, seen: Tensor) -> Tensor:
        return self._decide(seen, self._first_scores(seen))

    def _assess(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        scores = self._first_scores(seen)
        return self._decide(seen, scores), self._unfamiliarity(seen, scores) <= 1

    def _decide(self, glimpses: Tensor, scores: Tensor) -> Tensor:
        if len(close := self._to_reselect(scores)):
            scores = scores.index_copy(0, close, self._reselected(self._ink(glimpses)[close], scores[close]))
        return self.confidence_.proba(scores)

    def _pathway_proba(self, seen: Tensor) -> Tensor:
        scores = [pathway_scores(self.vision_, name, self.readouts_[name], self._ink(seen)) for name in self.pathways]
        return self.confidence_.proba(torch.stack(scores, dim=1))

    def _reselected(self, seen: Tensor, scores: Tensor) -> Tensor:
        """Block 6: among the candidates, the scores shift towards those that leave least of the image unexplained."""
        leading, candidates = scores.topk(min(CANDIDATES, scores.shape[1]))
        nearest = self._nearest(self._encode(seen), candidates)
        revised = leading - MATCH * nearest.shape[2] ** 0.5 * self._match(mismatch, seen, nearest)
        # The candidates keep their joint probability.
        sharpness = self.confidence_.sharpness
        shared = (sharpness * revised).log_softmax(1) + (sharpness * leading).logsumexp(1, keepdim=True)
        return scores.scatter(1, candidates, shared / sharpness)

    def _unfamiliarity(self, glimpses: Tensor, scores: Tensor) -> Tensor:
        likeliest = scores.argmax(1, keepdim=True)
        if self.placement_ is not None:
            scores = scores - self.placement_.scores(_unpacked(glimpses)[1])
        shortfall = WEAK_SCORE - scores.gather(1, likeliest)[:, 0] - 1 / scores.shape[1]
        return (self._excess(glimpses, likeliest) + WEAKNESS * shortfall).exp()

    def _excess(self, glimpses: Tensor, classes: Tensor) -> Tensor:
        """By how much each image's mismatch with its one of (n, 1) classes passes the most that is usual there."""
        seen = self._ink(glimpses)
        nearest = self._nearest(self._encode(seen), classes, COMPARED, equal=False)
        return (self._match(mutual_mismatch, seen, nearest) - self.most_mismatch_[classes])[:, 0]

    def _encode(self, seen: Tensor) -> Tensor:
        name, readout = next(iter(self.readouts_.items()))
        return in_chunks(lambda some: readout.encode(self.vision_.describe(name, some)), seen, 500)

    def _nearest(self, codes: Tensor, candidates: Tensor, most: int = MATCHED, equal: bool = True) -> Tensor:
        """Each candidate's nearest exemplars, (n, candidates, m), the nearest first.

        With `equal`, all have as many as the smallest class, or a larger one would explain more by its numbers alone.
        Otherwise a small class repeats its farthest.
        """
        sizes = self.labels_.bincount()
        count = min(most, int(sizes.min() if equal else sizes.max()))

        def nearest(rows: Tensor) -> Tensor:
            likeness = (codes[rows] @ self.codes_.T)[:, None]
            return likeness.where(self.labels_ == candidates[rows, :, None], -torch.inf).topk(count).indices

        found = in_chunks(nearest, torch.arange(len(codes), device=codes.device))
        return found.gather(2, torch.arange(count, device=codes.device).minimum(sizes[candidates][..., None] - 1))

    def _match(self, measure: Callable[[Tensor, Tensor], Tensor], seen: Tensor, nearest: Tensor) -> Tensor:
        """A measure from `matching`, of each image against its candidates' `nearest` exemplars."""

        def pieces(images: Tensor) -> Tensor:
            return in_chunks(lambda some: pieces_of(self.vision_.shape_maps(some)), images, 50)

        called, chosen = nearest.unique(return_inverse=True)
        own, theirs = pieces(seen), pieces(self._exemplars(called))

        def measured(rows: Tensor) -> Tensor:
            return measure(own[rows], theirs.index_select(0, chosen[rows].flatten()).unflatten(0, chosen[rows].shape))

        # A few images at a time keep the table of distances in the CPU's cache.
        return in_chunks(measured, torch.arange(len(seen), device=seen.device), max(1, 32 // chosen[0].numel()))
