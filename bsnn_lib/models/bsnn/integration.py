"""Block 5 as a model holds it: each pathway's classifier, and the weights that fuse them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from bsnn_lib.models.bsnn.features import Features
from bsnn_lib.models.bsnn.fusion import few_examples_bias, fuse, pathway_weights
from bsnn_lib.models.bsnn.settings import PATHWAYS
from bsnn_lib.models.calibration import assign_folds
from bsnn_lib.models.softmax import Softmax
from bsnn_lib.progress import progress

FOLDS = 3


@dataclass
class Training:
    """How each classifier learns."""

    C: float
    variance_floor: float
    prior: str
    counts: Tensor  # each class's examples

    def classifier(self, rows: Tensor, labels: Tensor) -> Softmax:
        """A softmax over the classes that are among the labels."""
        classes, numbers = labels.unique(return_inverse=True)
        softmax = Softmax.fit(rows, numbers, self.C, self.variance_floor)
        if self.prior == "equal":
            softmax.bias += few_examples_bias(self.counts[classes])
        return softmax


@dataclass
class Integration:
    classifiers: dict[str, Softmax]
    fused: list[str]  # the pathways that count
    weights: Tensor  # theirs
    log_prior: Tensor

    @classmethod
    def fit(
        cls,
        features: Features,
        labels: Tensor,
        recalled: Tensor,
        training: Training,
        fused: list[str],
        fusion: str,
        generator: torch.Generator,
    ) -> tuple[Self, Tensor, Tensor]:
        """From `Hierarchy.rows` of the examples and of the `recalled` ones. Also the fused held-out answers and labels.

        The pathways are weighed by their answers on images that they did not learn, nor learn a recalled copy of.
        """
        n, fold = len(labels), assign_folds(labels, FOLDS, generator)
        targets, folds = torch.cat([labels, labels[recalled]]), torch.cat([fold, fold[recalled]])
        log_prior = training.counts.log() * (training.prior == "counts")
        classifiers, held_out = {}, log_prior.new_zeros(n, len(fused), len(log_prior))
        for name in progress(PATHWAYS, "Learning the pathways"):
            rows = features[name]
            classifiers[name] = training.classifier(rows, targets)
            for left_out in fold[fold >= 0].unique() if name in fused else ():
                classifier = training.classifier(rows[folds != left_out], targets[folds != left_out])
                held_out[fold == left_out, fused.index(name)] = classifier.log_proba(rows[:n][fold == left_out])
        held_out, truth = held_out[fold >= 0], labels[fold >= 0]
        weights = pathway_weights(held_out, truth, log_prior, fusion)
        return cls(classifiers, fused, weights, log_prior), fuse(held_out, weights, log_prior), truth

    def answers(self, features: Features, names: Sequence[str]) -> Features:
        """These pathways' (n, classes) log probabilities."""
        return {name: self.classifiers[name].log_proba(features[name].flatten(1)) for name in names}

    def integrate(self, answers: Features) -> Tensor:
        return fuse(torch.stack([answers[name] for name in self.fused], dim=1), self.weights, self.log_prior)
