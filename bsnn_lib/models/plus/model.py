"""BSNNPlus: edges, parts and their places behind a retina, with replay, a kernel read-out and re-selection."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bsnn_lib.datasets.arrays import are_blank, checked_images
from bsnn_lib.imaging.chunks import joined, single_precision
from bsnn_lib.models.learner import ConceptLearner
from bsnn_lib.models.plus.explanation import Explanation, explained
from bsnn_lib.models.plus.readout import SHRINKING
from bsnn_lib.models.plus.recogniser import Recogniser
from bsnn_lib.models.plus.settings import check
from bsnn_lib.models.plus.summary import decisions, pile_in_words
from bsnn_lib.models.plus.symbols import PICTURES, Retina, Symbols
from bsnn_lib.models.plus.unlabelled.labelling import UnusablePile
from bsnn_lib.models.plus.unlabelled.pile import Pile, as_pile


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

    pathways_ = property(attrgetter("recogniser_.shapes.ink"))
    vision_ = property(attrgetter("pathways_.vision"))
    keeps_marks_ = property(attrgetter("vision_.keeps_marks"))
    placement_ = property(attrgetter("recogniser_.placement"))

    @property
    def pathways(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.pathways_.readouts, *(PICTURES if self.recogniser_.shapes.pictures else ()))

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
        check(self.get_params(), len(self.learnt_), len(images))
        self.retina_ = Retina(self.retina)

    def _see(self, images: np.ndarray) -> Symbols:
        return self.retina_.see(images, self.device)

    def _fit(self, seen: Symbols, labels: Tensor, generator: torch.Generator, pile: np.ndarray | None = None) -> None:
        self._refit(seen, labels, self._seen(pile) if pile is not None and len(pile) else seen[:0], generator, True)

    def _refit(self, seen: Symbols, labels: Tensor, pile: Symbols, generator: torch.Generator, anew: bool) -> None:
        settings = self.get_params() | {"retina": self.retina_.fixates}
        check(settings, len(self.learnt_), len(seen))
        self.recogniser_ = Recogniser.fit(seen, labels, generator, settings)
        self.pile_size_, self.pile_unused_ = len(pile), ""
        try:  # Stored images of a pile are labelled afresh, or old guesses would outvote a newly taught class.
            self.pile_ = Pile.fit(self.recogniser_, seen, labels, pile, generator, settings) if len(pile) else None
        except UnusablePile as error:
            self.pile_, self.pile_unused_ = None, str(error)

    def _exemplars(self) -> tuple[Symbols, Tensor, Tensor]:
        exemplars = self.recogniser_.exemplars
        symbols, labels, taught = exemplars.symbols, exemplars.labels, ~exemplars.self_labelled
        if (pile := self.pile_) is not None:
            symbols, labels = joined([symbols, pile.symbols]), torch.cat([labels, pile.labels])
            taught = torch.cat([taught, taught.new_zeros(len(pile.labels))])
        return symbols.in_floats(), labels, taught

    def _distances(self, seen: Symbols, others: Symbols) -> Tensor:
        return seen.distances(others)

    def _decisions(self) -> list[str]:
        if self.waiting_ is not None:
            return []
        pile = pile_in_words(
            self.pile_, self.pile_size_, self.pile_unused_, int(self.self_labelled_.sum()), self.learnt_
        )
        return [*decisions(self.recogniser_.shapes, self.placement_, self.learnt_), pile]

    # Answering

    def _examine(self, seen: Symbols, familiarity: bool) -> tuple[Tensor, Tensor | None]:
        """The probabilities and, if asked for, the unfamiliarity, on which a pile has no say."""
        first, pile = self.recogniser_, self.pile_
        if pile is not None and pile.decides:
            return pile.proba(first, seen, None), first.first_look(seen, True)[1] if familiarity else None
        scores, unfamiliarity = first.first_look(seen, familiarity)
        scores = first.second_look(seen, scores) if self.reselect else scores
        return first.calibration.proba(scores) if pile is None else pile.proba(first, seen, scores), unfamiliarity

    def _decide(self, seen: Symbols, familiarity: bool) -> tuple[Tensor, Tensor | None]:
        proba, unfamiliarity = self._examine(seen, familiarity)
        return proba, None if unfamiliarity is None else unfamiliarity <= 1

    def _pathway_proba(self, seen: Symbols) -> Tensor:
        deciding = self.pile_ if self.pile_ is not None and self.pile_.decides else self.recogniser_
        return deciding.calibration.proba(deciding.shapes.pathway_scores(seen))

    def unfamiliarity(self, X: ArrayLike) -> np.ndarray:
        """(n,): how much of each image the likeliest class leaves unexplained. Above 1, it is not familiar."""
        self._check_learnt()
        return self._map(lambda seen: self.recogniser_.first_look(seen, True)[1], X)  # type: ignore[arg-type, return-value]

    def examine(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """`predict_proba(X)` and `unfamiliarity(X)`, in one pass."""
        self._check_learnt()
        both = self._map(lambda seen: torch.column_stack(self._examine(seen, True)), X)  # type: ignore[arg-type]
        return self._by_class(both[:, :-1]), both[:, -1]

    def page_scale(self, X: np.ndarray, labels: np.ndarray) -> float:
        """What to multiply `size_on_page` by, for the records of one page and their answers."""
        if self.placement_ is None:
            return 1.0
        return self.placement_.page_scale(
            torch.tensor(X["size_on_page"].copy(), device=self.device), self._numbers(labels)
        )

    @single_precision()
    def explain(self, image: ArrayLike) -> Explanation:
        """The evidence behind the answer for one record, or one (height, width) image."""
        self._check_learnt()
        symbol = self._seen(self._checked(np.asarray(image)[None]))
        reselect = self.reselect and not (self.pile_ is not None and self.pile_.decides)
        return explained(self.recogniser_, symbol, self._examine(symbol, False)[0], self.learnt_, bool(reselect))
