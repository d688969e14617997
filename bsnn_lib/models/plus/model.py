"""BSNNPlus: edges, parts and their places behind a retina, with replay, a kernel read-out and re-selection."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bsnn_lib.datasets.arrays import are_blank, checked_images
from bsnn_lib.imaging.chunks import chunk_size, joined, single_precision
from bsnn_lib.models.calibration import Calibration
from bsnn_lib.models.learner import ConceptLearner
from bsnn_lib.models.parameters import check_parameters
from bsnn_lib.models.plus.exemplars import Exemplars
from bsnn_lib.models.plus.explanation import Explanation, evidence
from bsnn_lib.models.plus.familiarity import Familiarity
from bsnn_lib.models.plus.pathways import Pathways
from bsnn_lib.models.plus.placement import Placement
from bsnn_lib.models.plus.readout import SHRINKING
from bsnn_lib.models.plus.relevance import POSES, marks_matter, turns_and_power
from bsnn_lib.models.plus.reselection import Reselection
from bsnn_lib.models.plus.symbols import Retina, Symbols
from bsnn_lib.models.plus.unlabelled.labelling import label_pile
from bsnn_lib.models.plus.vision import Vision
from bsnn_lib.progress import progress

MOST_CLASSES, MOST_EXAMPLES = 4000, 100_000
USUAL_SHARPNESS, WHEN_TURNED = 8.0, 5.4  # Symbols that may lie any way round are more often mistaken.
RANGES = {"replayed": (Integral, 0, math.inf), "most_exemplars": (Integral, 1, math.inf), "shrinking": (Real, 0, 1e9)}
OPTIONS = {
    "turns": ("auto", *POSES),
    "marks": ("auto", "specks", "parts"),
    "filters": ("edges and bars", "edges", "k-means"),
    "looks": ("cascade", "all", "one"),
    **dict.fromkeys(["reselect", "placement", "retina", "refixate", "whiten"], (True, False)),
}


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

    @property
    def pathways(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.pathways_.readouts)

    @property
    def vision_(self) -> Vision:
        return self.pathways_.vision

    @property
    def keeps_marks_(self) -> bool:
        return self.vision_.keeps_marks

    @property
    def self_labelled_(self) -> Tensor:
        return self.exemplars_.self_labelled

    # Learning

    def fit(self, X: ArrayLike, y: ArrayLike, unlabelled: ArrayLike | None = None) -> Self:
        """X: records or images; y: n labels. `unlabelled` is a pile of more images to learn from."""
        if unlabelled is None or len(np.asarray(unlabelled)) == 0:
            return self._fit_with(X, y)
        pile = checked_images(unlabelled, allow_blank=True)
        return self._fit_with(X, y, pile=pile[~blank] if (blank := are_blank(pile)).any() else pile)

    def _begin(self, images: np.ndarray) -> None:
        self._check(len(images))
        self.retina_ = Retina(self.retina)

    def _check(self, examples: int) -> None:
        check_parameters(self.get_params(), RANGES, OPTIONS)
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
        turns, power = turns_and_power(ink, labels)
        fields = {"turns": turns if self.turns == "auto" else self.turns, "power": power, "keeps_marks": keeps_marks}
        fields |= {"retina": self.retina_.fixates, "refixate": self.refixate}
        vision = Vision.fit(ink, generator, self.filters, self.whiten, **fields)
        self._learn(vision, seen, labels, len(seen), generator)
        if len(pile):  # Stored ones are labelled afresh, or old guesses would outvote a newly taught class.
            self._learn_pile(seen, labels, pile, generator)

    def _learn(self, vision: Vision, symbols: Symbols, labels: Tensor, taught: int, generator: torch.Generator) -> None:
        """Learn the read-outs, and all that follows from them. The first `taught` labels are the user's."""
        ink, guessed = vision.ink(symbols), torch.arange(len(labels), device=labels.device) >= taught
        self.pathways_ = Pathways.fit(vision, ink, labels, generator, self.replayed, self.shrinking, self.looks)
        rows, scores = self.pathways_.held_out_scores(ink, labels, ~guessed, generator, self.shrinking)
        self.placement_ = Placement.fit(symbols, labels, rows, scores) if self.placement else None
        if self.placement_ is not None:
            scores = scores + self.placement_.scores(symbols[rows])
        self.calibration_ = Calibration.fit(
            scores, labels[rows], USUAL_SHARPNESS if vision.turns == "none" else WHEN_TURNED
        )
        self.exemplars_ = Exemplars.fit(self.pathways_, symbols, labels, guessed, self.most_exemplars)
        self.reselection_, self.familiarity_ = Reselection(), Familiarity().fitted_to(self.pathways_, self.exemplars_)

    def _learn_pile(self, symbols: Symbols, labels: Tensor, pile: Symbols, generator: torch.Generator) -> None:
        def judged(some: Symbols) -> tuple[Tensor, Tensor]:
            scores = self._scores(some)[1]
            # A rare style scores low, and is the very one to learn. So only its mismatch counts against it.
            excess = self.familiarity_.excess(self.pathways_, self.exemplars_, vision.ink(some), scores.argmax(1))
            return self._reselected(some, scores), excess.exp()

        vision, step = self.vision_, chunk_size(self.batch_size, self.device)
        batches = (pile[start : start + step] for start in progress(range(0, len(pile), step), "judging the pile"))
        proba, unfamiliarity = map(torch.cat, zip(*map(judged, batches), strict=True))
        rows, given = label_pile(vision, vision.ink(symbols), labels, vision.ink(pile), proba, unfamiliarity, generator)
        if self.placement_ is not None:  # The pile's graph knows only shape, and would merge c with C.
            agreed = given == proba[rows].argmax(1)
            rows, given = rows[agreed], given[agreed]
        if len(rows):
            self._learn(vision, joined([symbols, pile[rows]]), torch.cat([labels, given]), len(labels), generator)

    def _exemplars(self) -> tuple[Symbols, Tensor, Tensor]:
        return self.exemplars_.symbols.in_floats(), self.exemplars_.labels, ~self.exemplars_.self_labelled

    def _distances(self, seen: Symbols, others: Symbols) -> Tensor:
        return seen.distances(others)

    # Answering

    def _scores(self, symbols: Symbols) -> tuple[Tensor, Tensor]:
        """(n, classes) scores: by shape alone, and with size and place."""
        self._check_learnt()
        by_shape = self.pathways_.scores(self.vision_.ink(symbols))
        return by_shape, by_shape if self.placement_ is None else by_shape + self.placement_.scores(symbols)

    def _reselected(self, symbols: Symbols, scores: Tensor) -> Tensor:
        """The probabilities, after block 6."""
        if self.reselect:
            ink, sharpness = self.vision_.ink(symbols), self.calibration_.sharpness
            scores = self.reselection_.revised(self.pathways_, self.exemplars_, ink, scores, sharpness)
        return self.calibration_.proba(scores)

    def _unfamiliarity(self, symbols: Symbols, by_shape: Tensor, scores: Tensor) -> Tensor:
        ink = self.vision_.ink(symbols)
        return self.familiarity_.unfamiliarity(self.pathways_, self.exemplars_, ink, scores.argmax(1), by_shape)

    def _decide(self, seen: Symbols, familiarity: bool) -> tuple[Tensor, Tensor | None]:
        by_shape, scores = self._scores(seen)
        return self._reselected(seen, scores), self._unfamiliarity(seen, by_shape, scores) <= 1 if familiarity else None

    def _pathway_proba(self, seen: Symbols) -> Tensor:
        scores = [self.pathways_.own_scores(name, self.vision_.ink(seen)) for name in self.pathways]
        return self.calibration_.proba(torch.stack(scores, dim=1))

    def unfamiliarity(self, X: ArrayLike) -> np.ndarray:
        """(n,): how much of each image the likeliest class leaves unexplained. Above 1, it is not familiar."""
        return self._map(lambda symbols: self._unfamiliarity(symbols, *self._scores(symbols)), X)

    def examine(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """`predict_proba(X)` and `unfamiliarity(X)`, in one pass."""

        def both(symbols: Symbols) -> Tensor:
            by_shape, scores = self._scores(symbols)
            return torch.column_stack(
                [self._reselected(symbols, scores), self._unfamiliarity(symbols, by_shape, scores)]
            )

        found = self._map(both, X)
        return self._by_class(found[:, :-1]), found[:, -1]

    @single_precision()
    def explain(self, image: ArrayLike) -> Explanation:
        """The evidence behind the answer for one record, or one (height, width) image."""
        self._check_learnt()
        symbol = self._see(checked_images(np.asarray(image)[None]))
        ink, scores = self.vision_.ink(symbol), self._scores(symbol)[1]
        proba, candidates = self._reselected(symbol, scores).topk(min(self.reselection_.candidates, scores.shape[1]))
        nearest = self.exemplars_.nearest(self.pathways_.encode(ink), candidates, self.reselection_.matched)
        return Explanation(
            **evidence(self.vision_, self.exemplars_, ink, nearest),
            candidates=self.learnt_[candidates[0].tolist()],
            first_look=self.calibration_.proba(scores).gather(1, candidates)[0].cpu().numpy(),
            probabilities=proba[0].cpu().numpy(),
            reselected=bool(self.reselect and len(self.reselection_.close_calls(self.pathways_, scores))),
        )
