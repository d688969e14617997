"""What BSNN and BSNNPlus add to a classifier: they keep their examples, and so can learn more, relabel and forget."""

import copy
import warnings
from abc import abstractmethod
from collections import Counter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.datasets.arrays import are_blank, checked_labels
from bsnn_lib.imaging.chunks import in_chunks, joined, single_precision
from bsnn_lib.imaging.records import is_records
from bsnn_lib.models.base import CalibratedClassifier, Seen, checked_examples
from bsnn_lib.models.saving import LEARNT

SAME_WITHIN = 0.1  # Stored pictures are rounded to bytes, which moves them by less than this.


class RelabelledWarning(UserWarning):
    """`partial_fit` got a picture that the model held under another label."""


class Kept(NamedTuple):
    seen: Seen
    names: np.ndarray
    taught: np.ndarray  # whether the user gave the label, and not the model

    def take(self, which: np.ndarray) -> "Kept":
        return Kept(self.seen[torch.from_numpy(which)], self.names[which], self.taught[which])


class ConceptLearner(CalibratedClassifier):
    """A model that has met only one class keeps its examples in `waiting_`, and answers with that class."""

    pathways: ClassVar[tuple[str, ...]]
    waiting_: Seen | None
    same_within_: float  # More than SAME_WITHIN where an earlier release's reader made the exemplars.

    @abstractmethod
    def _decide(self, seen: Seen, familiarity: bool) -> tuple[Tensor, Tensor | None]:
        """(n, classes) probabilities and, if asked for, (n,) booleans for the familiar images."""

    @abstractmethod
    def _pathway_proba(self, seen: Seen) -> Tensor:
        """(n, pathways, classes) probabilities for one batch."""

    @abstractmethod
    def _exemplars(self) -> tuple[Seen, Tensor, Tensor]:
        """The stored images, their classes, and whether the user gave those."""

    @abstractmethod
    def _distances(self, seen: Seen, others: Seen) -> Tensor:
        """(n, m), near 0 between copies of the very same picture."""

    @abstractmethod
    def _refit(self, seen: Seen, labels: Tensor, pile: Seen, generator: torch.Generator, anew: bool) -> None:
        """Learn from these in place of the stored images. With `anew`, nothing that was learnt before may stay."""

    def _begun(self, X: ArrayLike, images: np.ndarray, names: np.ndarray) -> Self:
        new = super()._begun(X, images, names)
        new.waiting_, new.same_within_ = None, SAME_WITHIN
        return new

    def _proba(self, seen: Seen) -> Tensor:
        return self._decide(seen, False)[0] if self.waiting_ is None else torch.ones(len(seen), 1)

    def _assess(self, seen: Seen) -> tuple[Tensor, Tensor]:
        self._check_learnt()
        proba, familiar = self._decide(seen, True)
        assert familiar is not None
        return proba, familiar

    def pathway_proba(self, X: ArrayLike) -> dict[str, np.ndarray]:
        """Each pathway's own (n, classes) probabilities, by name."""
        self._check_learnt()
        proba = self._by_class(self._map(self._pathway_proba, X))
        return dict(zip(self.pathways, proba.swapaxes(0, 1), strict=True))

    def _check_learnt(self) -> None:
        check_is_fitted(self)
        if self.waiting_ is not None:
            raise ValueError("the pathways have learnt nothing yet: they need examples of a second class")

    def _kept(self) -> Kept:
        check_is_fitted(self)
        if self.waiting_ is not None:
            return Kept(self.waiting_, self.learnt_.repeat(len(self.waiting_)), np.ones(len(self.waiting_), bool))
        seen, labels, taught = self._exemplars()
        return Kept(seen, self.learnt_[labels.cpu().numpy()], taught.cpu().numpy())

    def _classes_in_words(self) -> str:
        kept = self._kept()
        counts = Counter(kept.names[kept.taught].tolist())
        listed = ", ".join(f"{label} ({counts[label]})" for label in self.classes_.tolist())
        classes = f"{len(self.classes_)} class{'es' * (len(self.classes_) > 1)}"
        return f"{classes}, and holds {counts.total()} example{'s' * (counts.total() > 1)}: {listed}"

    def _copies(self, seen: Seen, others: Seen, within: float = SAME_WITHIN) -> Tensor:
        """For each image, the row of `others` that is the very same picture, or -1."""

        def found(rows: Tensor) -> Tensor:
            distance, nearest = self._distances(seen[rows], others).min(1)
            return nearest.where(distance < within, -1)

        return in_chunks(found, torch.arange(len(seen)), 500).cpu()

    def holds(self, X: ArrayLike, guessed: bool = False) -> np.ndarray:
        """(n,) booleans: which images the model keeps with the user's label or, if `guessed`, with its own too."""
        kept = self._kept()
        held = kept.take(kept.taught | guessed).seen
        return self._map(lambda seen: self._copies(seen, held, self.same_within_) >= 0, X)

    @single_precision()
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn new examples or new classes; pass only the new. A picture that the model holds takes its new label.

        `classes`, if given, must hold every label of `y`. They join `classes_` at once, with a probability of 0
        until they have an example.
        """
        first = not hasattr(self, "learnt_")
        images, names = checked_examples(X, y, () if first else self.blank_classes_)
        new = self._begun(X, images, names) if first else copy.copy(self)
        new._check_size(X, images)
        expected = names if classes is None else checked_labels(classes)
        if len(unexpected := np.setdiff1d(names, expected)):
            raise ValueError(f"y has labels that are not in `classes`: {unexpected.tolist()}")
        # unique_labels refuses a mix of text and numbers, which NumPy would silently turn into text.
        new.classes_ = unique_labels(*(np.repeat(some, 3) for some in (new.classes_, names, expected)))
        given, changes = Kept(new._seen(images), names, np.ones(len(names), bool)), Counter[tuple[Any, Any]]()
        if not first:
            kept, blanks = self._kept(), names[are_blank(images)]
            for name in np.setdiff1d(blanks, self.blank_classes_):
                if (blanks == name).sum() <= (kept.names[kept.taught] == name).sum():
                    raise ValueError(f"an image of {name} is blank, unlike most of its class")
            new.blank_classes_ = np.union1d(self.blank_classes_, blanks)
            copy_of = self._copies(kept.seen, given.seen).numpy()
            changed = (copy_of >= 0) & kept.taught & (kept.names != names[copy_of])
            changes.update(zip(kept.names[changed].tolist(), names[copy_of][changed].tolist(), strict=True))
            kept = kept.take(copy_of < 0)
            given = Kept(joined([kept.seen, given.seen]), *map(np.concatenate, zip(kept[1:], given[1:], strict=True)))
        new._keep(given, anew=first or self.waiting_ is not None)
        new.classes_ = np.union1d(new.classes_, expected)
        self.__dict__ = new.__dict__
        for (old, label), count in changes.items():
            gone = "" if old in self.learnt_ else f", so the class {old} is gone"
            pictures = f"{count} picture{'s' * (count > 1)}"
            warnings.warn(f"Relabelled {pictures} from {old} to {label}{gone}.", RelabelledWarning, stacklevel=3)
        return self

    @single_precision()
    def forget(self, what: Any) -> Self:
        """Remove a class, a list of classes, or images that the model holds, and learn again from the rest."""
        kept, given = self._kept(), what if is_records(what) else np.asarray(what)
        if is_records(given) or given.ndim > 1:
            seen = self._seen(self._checked(np.atleast_1d(given) if is_records(given) else what))
            nearest = self._copies(seen, kept.seen, self.same_within_).numpy()
            if (nearest < 0).any():
                raise ValueError(f"the model does not hold image {nearest.argmin()}")
            gone, labels = self._copies(kept.seen, seen).numpy() >= 0, self.classes_[:0]
            gone[nearest] = True
        else:
            labels = given.ravel()
            if unknown := [label for label in labels.tolist() if label not in self.classes_.tolist()]:
                raise ValueError(f"{unknown[0]!r} is not one of the classes {self.classes_}")
            gone = np.isin(kept.names, labels)
        gone |= ~np.isin(kept.names, kept.names[kept.taught & ~gone])  # A class's guesses go with its last example.
        if gone.all():
            raise ValueError("that would leave the model without any example")
        new = copy.copy(self)
        new.classes_ = self.classes_[~np.isin(self.classes_, labels)]
        new._keep(kept.take(~gone), anew=True)
        self.__dict__ = new.__dict__
        return self

    def _keep(self, kept: Kept, anew: bool) -> None:
        """Learn from just these images. A class that they leave without an example goes."""
        taught = kept.take(kept.taught)
        stays = np.isin(self.learnt_, taught.names)
        self.classes_ = np.setdiff1d(self.classes_, self.learnt_[~stays])
        self.blank_classes_ = np.intersect1d(self.blank_classes_, taught.names)
        pile = kept.take(~kept.taught).seen
        self.learnt_ = np.concatenate([self.learnt_[stays], np.setdiff1d(taught.names, self.learnt_)])
        if len(self.learnt_) > 1:
            self.waiting_ = None
            self._refit(taught.seen, self._numbers(taught.names), pile, self._generator(), anew)
        else:
            unlearnt = {name for names in LEARNT.values() for name in names} | {"_memo"}
            self.__dict__ = {name: value for name, value in vars(self).items() if name not in unlearnt}
            self.waiting_ = taught.seen
