"""BSNNPlus: edges, parts and their places behind a retina, with replay, a kernel read-out and re-selection."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bsnn_lib.datasets.arrays import are_blank, checked_images
from bsnn_lib.imaging.chunks import chunk_size, joined, single_precision
from bsnn_lib.models.calibration import Calibration, proven
from bsnn_lib.models.learner import ConceptLearner
from bsnn_lib.models.parameters import check_parameters
from bsnn_lib.models.plus.exemplars import Exemplars
from bsnn_lib.models.plus.explanation import Explanation, evidence
from bsnn_lib.models.plus.familiarity import Familiarity
from bsnn_lib.models.plus.pathways import Pathways
from bsnn_lib.models.plus.placement import Placement, alike_in_shape
from bsnn_lib.models.plus.readout import SHRINKING
from bsnn_lib.models.plus.relevance import POSES, marks_matter, turns_and_power
from bsnn_lib.models.plus.reselection import Reselection
from bsnn_lib.models.plus.shapes import Shapes, usual_sharpness
from bsnn_lib.models.plus.summary import decisions, pile_in_words
from bsnn_lib.models.plus.symbols import PICTURES, Retina, Symbols
from bsnn_lib.models.plus.unlabelled.pile import Pile, as_pile
from bsnn_lib.models.plus.vision import Vision
from bsnn_lib.progress import progress

MOST_CLASSES, MOST_EXAMPLES = 4000, 100_000
RANGES = {"replayed": (Integral, 0, math.inf), "most_exemplars": (Integral, 1, math.inf), "shrinking": (Real, 0, 1e9)}
OPTIONS = {
    "turns": ("auto", *POSES),
    "marks": ("auto", "specks", "parts"),
    "filters": ("edges and bars", "edges", "k-means"),
    "looks": ("cascade", "all", "one"),
    **dict.fromkeys(["reselect", "placement", "retina", "refixate", "whiten"], (True, False)),
    **dict.fromkeys(["size", "place", "colour"], ("auto", True, False)),
}


@dataclass(kw_only=True, eq=False, repr=False)
class BSNNPlus(ConceptLearner):
    """A few-example shape learner for images of any size and either polarity. docs/bsnnplus.md gives the parameters."""

    turns: str = "auto"
    marks: str = "auto"
    placement: bool = True
    size: bool | str = "auto"
    place: bool | str = "auto"
    colour: bool | str = "auto"
    picture: float | str = "auto"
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

    @property
    def pathways(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.pathways_.readouts, *(PICTURES if self.shapes_.pictures else ()))

    @property
    def pathways_(self) -> Pathways:
        return self.shapes_.ink

    @property
    def vision_(self) -> Vision:
        return self.pathways_.vision

    @property
    def keeps_marks_(self) -> bool:
        return self.vision_.keeps_marks

    @property
    def self_labelled_(self) -> Tensor:
        return ~self._exemplars()[2]

    # Learning

    def fit(self, X: ArrayLike, y: ArrayLike, unlabelled: Any = None) -> Self:
        """X: records or images; y: n labels. `unlabelled` is a pile to learn from too: images, records or a folder."""
        if (unlabelled := as_pile(unlabelled)) is None or len(np.asarray(unlabelled)) == 0:
            return self._fit_with(X, y)
        pile = checked_images(unlabelled, allow_blank=True)
        return self._fit_with(X, y, pile=pile[~blank] if (blank := are_blank(pile)).any() else pile)

    def _begin(self, images: np.ndarray) -> None:
        self._check(len(images))
        self.retina_ = Retina(self.retina)

    def _check(self, examples: int) -> None:
        check_parameters(
            self.get_params(), RANGES | ({} if self.picture == "auto" else {"picture": (Real, 0, 1)}), OPTIONS
        )
        if str(self.device).startswith("mps"):
            raise ValueError("BSNNPlus needs operations that Apple's MPS lacks: use the device 'cpu'")
        if len(self.learnt_) > MOST_CLASSES or examples > MOST_EXAMPLES:
            raise ValueError(
                f"BSNNPlus learns at most {MOST_CLASSES:,} classes and {MOST_EXAMPLES:,} examples at a time, "
                f"which take about 4 GB, but got {len(self.learnt_):,} classes and {examples:,} examples"
            )

    def _see(self, images: np.ndarray) -> Symbols:
        return self.retina_.see(images, self.device)

    def _fit(self, seen: Symbols, labels: Tensor, generator: torch.Generator, pile: np.ndarray | None = None) -> None:
        self._refit(seen, labels, self._seen(pile) if pile is not None and len(pile) else seen[:0], generator, True)

    def _refit(self, seen: Symbols, labels: Tensor, pile: Symbols, generator: torch.Generator, anew: bool) -> None:
        self._check(len(seen))
        keeps_marks = marks_matter(seen.plain, seen.marked, labels) if self.marks == "auto" else self.marks == "parts"
        ink = seen.marked if keeps_marks else seen.plain
        turns, power = turns_and_power(ink, labels, None if seen.pictures is None else seen.pictures[:, 1].relu() / 127)
        fields = {"turns": turns if self.turns == "auto" else self.turns, "power": power, "keeps_marks": keeps_marks}
        fields |= {"retina": self.retina_.fixates, "refixate": self.refixate}
        vision = Vision.fit(ink, generator, self.filters, self.whiten, **fields)
        self.shapes_, held, scores = Shapes.fit(vision, seen, labels, len(seen), generator, self.get_params())
        choices = {"size": self.placement and self.size, "place": self.placement and self.place, "colour": self.colour}
        self.placement_ = Placement.fit(
            seen, labels, alike_in_shape(self.shapes_, seen, labels, scores, labels[held]), choices
        )
        ceiling = proven(self._placed(seen[held], scores).argmax(1) == labels[held])
        self.calibration_ = replace(self._calibration(seen[held], scores, labels[held]), ceiling=ceiling)
        self.exemplars_ = Exemplars.fit(self.pathways_, seen, labels, self.most_exemplars)
        self.reselection_ = Reselection(weight=Reselection.weight * self.shapes_.ink_share)  # It matches only the ink.
        self.familiarity_ = Familiarity().fitted_to(self.pathways_, self.exemplars_)
        self.pile_: Pile | None = None
        if len(pile):  # Stored ones are labelled afresh, or old guesses would outvote a newly taught class.
            first = self.shapes_, self.placement_
            self.pile_, held, scores = Pile.fit(
                *first, seen, labels, pile, self._judged(pile), generator, self.get_params()
            )
            if self.pile_.has_all(len(self.learnt_)):
                # The pile took its labels from the examples, so holding them out now proves nothing about being sure.
                self.calibration_ = replace(self._calibration(seen[held], scores, labels[held]), ceiling=ceiling)

    def _calibration(self, held_out: Symbols, scores: Tensor, truth: Tensor) -> Calibration:
        return Calibration.fit(self._placed(held_out, scores), truth, usual_sharpness(self.vision_))

    def _judged(self, pile: Symbols) -> tuple[Tensor, Tensor]:
        """The probabilities for a pile, and its unfamiliarity by mismatch alone: a rare style scores low."""

        def judged(some: Symbols) -> tuple[Tensor, Tensor]:
            proba = self._decide(some, familiarity=False)[0]
            excess = self.familiarity_.excess(self.pathways_, self.exemplars_, self.vision_.ink(some), proba.argmax(1))
            return proba, excess.exp()

        step = chunk_size(self.batch_size, self.device)
        batches = [judged(pile[start : start + step]) for start in progress(range(0, len(pile), step), "judging")]
        return torch.cat([proba for proba, _ in batches]), torch.cat([excess for _, excess in batches])

    def _exemplars(self) -> tuple[Symbols, Tensor, Tensor]:
        symbols, labels, taught = self.exemplars_.symbols, self.exemplars_.labels, ~self.exemplars_.self_labelled
        if self.pile_ is not None and self.pile_.labels is not None:
            symbols, labels = joined([symbols, self.pile_.symbols]), torch.cat([labels, self.pile_.labels])
            taught = torch.cat([taught, taught.new_zeros(len(self.pile_.labels))])
        return symbols.in_floats(), labels, taught

    def _decisions(self) -> list[str]:
        if self.waiting_ is not None:
            return []
        pile = pile_in_words(self.pile_, int(self.self_labelled_.sum()), self.learnt_)
        return [*decisions(self.shapes_, self.placement_, self.learnt_), pile]

    def _distances(self, seen: Symbols, others: Symbols) -> Tensor:
        return seen.distances(others)

    # Answering

    def _placed(self, symbols: Symbols, scores: Tensor) -> Tensor:
        return scores if self.placement_ is None else self.placement_.revised(symbols, scores)

    def _first_look(self, symbols: Symbols, familiarity: bool) -> tuple[Tensor, Tensor | None]:
        """(n, classes) scores from the examples alone and, if asked for, the unfamiliarity."""
        self._check_learnt()
        by_ink, by_shape = self.shapes_.scores(symbols)
        scores, learnt = self._placed(symbols, by_shape), (self.pathways_, self.exemplars_, self.vision_.ink(symbols))
        if not familiarity:
            return scores, None
        return scores, self.familiarity_.unfamiliarity(*learnt, scores.argmax(1), by_ink.maximum(by_shape))

    def _examine(self, symbols: Symbols, familiarity: bool) -> tuple[Tensor, Tensor | None]:
        """The probabilities after block 6 and the pile's say and, if asked for, the unfamiliarity."""
        self._check_learnt()
        pile = self.pile_
        by_pile = self._placed(symbols, pile.shapes.scores(symbols)[1]) if pile and pile.shapes else None
        if pile and by_pile is not None and pile.has_all(len(self.learnt_)):
            return self.calibration_.proba(by_pile), self._first_look(symbols, True)[1] if familiarity else None
        scores, unfamiliarity = self._first_look(symbols, familiarity)
        if self.reselect:
            ink, sharpness = self.vision_.ink(symbols), self.calibration_.sharpness
            scores = self.reselection_.revised(self.pathways_, self.exemplars_, ink, scores, sharpness)
        return self.calibration_.proba(
            pile.revised(scores, by_pile) if pile and by_pile is not None else scores
        ), unfamiliarity

    def _decide(self, seen: Symbols, familiarity: bool) -> tuple[Tensor, Tensor | None]:
        proba, unfamiliarity = self._examine(seen, familiarity)
        return proba, None if unfamiliarity is None else unfamiliarity <= 1

    def _pathway_proba(self, seen: Symbols) -> Tensor:
        shapes = self.pile_ and self.pile_.has_all(len(self.learnt_)) and self.pile_.shapes
        return self.calibration_.proba((shapes or self.shapes_).pathway_scores(seen))

    def unfamiliarity(self, X: ArrayLike) -> np.ndarray:
        """(n,): how much of each image the likeliest class leaves unexplained. Above 1, it is not familiar."""
        return self.examine(X)[1]

    def examine(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """`predict_proba(X)` and `unfamiliarity(X)`, in one pass."""
        self._check_learnt()
        both = self._map(lambda symbols: torch.column_stack(self._examine(symbols, True)), X)  # type: ignore[arg-type]
        return self._by_class(both[:, :-1]), both[:, -1]

    @single_precision()
    def explain(self, image: ArrayLike) -> Explanation:
        """The evidence behind the answer for one record, or one (height, width) image."""
        self._check_learnt()
        symbol = self._seen(self._checked(np.asarray(image)[None]))
        ink, scores = self.vision_.ink(symbol), self._first_look(symbol, False)[0]
        proba, candidates = self._examine(symbol, False)[0].topk(min(self.reselection_.candidates, scores.shape[1]))
        nearest = self.exemplars_.nearest(self.pathways_.encode(ink), candidates, self.reselection_.matched)
        looks_again = self.reselect and not (self.pile_ and self.pile_.has_all(len(self.learnt_)))
        return Explanation(
            **evidence(self.vision_, self.exemplars_, ink, nearest),
            candidates=self.learnt_[candidates[0].tolist()],
            first_look=self.calibration_.proba(scores).gather(1, candidates)[0].cpu().numpy(),
            probabilities=proba[0].cpu().numpy(),
            reselected=bool(looks_again and len(self.reselection_.close_calls(self.pathways_, scores))),
        )
