"""Block 6 as a model runs it: the ways in which the selected features can rank the candidates."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bsnn_lib.models.bsnn.concepts import Concepts
from bsnn_lib.models.bsnn.features import Features, Hierarchy
from bsnn_lib.models.bsnn.integration import Integration, Training
from bsnn_lib.models.bsnn.reselection import attend, candidates_of, columns_of, selected_blocks, share_out
from bsnn_lib.models.bsnn.settings import STRUCTURAL


@dataclass
class SecondLook:
    hierarchy: Hierarchy
    concepts: Concepts
    integration: Integration
    training: Training
    exemplars: Tensor  # (m, s, s) bytes
    labels: Tensor  # theirs
    way: str  # BSNN's `second_look`
    closeness: float
    memo: dict[Any, Any]  # the exemplars' features, and section IV-C's classifiers by pathway and candidates

    def reselect(self, features: Features, answers: Features) -> Tensor:
        """Look again at each ambiguous image, together with the others that have the same candidates."""
        first = self.integration.integrate(answers)
        candidates, scores = candidates_of(first, self.closeness), first.clone()
        for rivals in candidates[candidates.sum(1) > 1].unique(dim=0):
            rows = (candidates == rivals).all(1)
            second = {name: self._scores(name, features[name][rows].flatten(1), rivals) for name in STRUCTURAL}
            if self.way in ("mask", "classifier"):
                scores[rows] = self.integration.integrate({name: said[rows] for name, said in answers.items()} | second)
            else:
                scores[rows] = torch.stack(list(second.values())).sum(0)
        return share_out(first, candidates, scores)

    def selected(self, name: str, rivals: Tensor) -> Tensor:
        """The blocks of one structural pathway that tell apart the classes marked in `rivals`."""
        k = len(self.hierarchy.semantics.centres)
        return selected_blocks(self.integration.classifiers[name].weight[:, rivals], k * k if name == "relation" else k)

    def _scores(self, name: str, rows: Tensor, rivals: Tensor) -> Tensor:
        """One structural pathway's (n, classes) scores from its selected blocks. Only the rivals' count."""
        classifier, concepts = self.integration.classifiers[name], self.concepts.means[name]
        selected = self.selected(name, rivals)
        if self.way == "mask":
            return classifier.log_proba(attend(rows, selected, concepts[rivals]))
        kept = columns_of(selected, rows.shape[1])
        if self.way == "concept":
            return -torch.cdist((rows / classifier.scale)[:, kept], (concepts / classifier.scale)[:, kept]).square()
        if (key := (name, *rivals.nonzero()[:, 0].tolist())) not in self.memo:
            theirs = rivals[self.labels]
            self.memo[key] = self.training.classifier(self._learnt(name)[theirs][:, kept], self.labels[theirs])
        scores = self.memo[key].log_proba(rows[:, kept])
        return rows.new_zeros(len(rows), len(rivals)).masked_scatter(rivals, scores)

    def _learnt(self, name: str) -> Tensor:
        if name not in self.memo:
            rows = self.hierarchy.rows(self.exemplars / 255, self.exemplars[:0])
            self.memo.update({pathway: rows[pathway] for pathway in STRUCTURAL})
        return self.memo[name]
