"""BSNN, the paper's model as printed. docs/open-choices.md lists what the paper leaves open, and our choices."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from bsnn_lib.imaging.canvas import at_training_size
from bsnn_lib.models.base import ConceptLearner
from bsnn_lib.models.bsnn.crbm import ContrastiveDivergence
from bsnn_lib.models.bsnn.episodic import CDBN, visible_layer
from bsnn_lib.models.bsnn.fusion import fuse, pathway_weights
from bsnn_lib.models.bsnn.position import object_centre, position_matrices
from bsnn_lib.models.bsnn.relation import relationship_matrices
from bsnn_lib.models.bsnn.reselection import attend, candidates_of, selected_blocks, share_out
from bsnn_lib.models.bsnn.semantic import SEMANTIC_FEATURES, Semantics
from bsnn_lib.models.softmax import Softmax

EXEMPLARS = 200  # the most images of a class that are kept for partial_fit
FOLDS = 3
# Layer 2's output is the paper's episodic feature; layer 1 has a classifier only for the tables' comparison.
FUSED = ("layer2", "semantic", "position16", "position64", "relation")
BLOCKS = {"position16": SEMANTIC_FEATURES, "position64": SEMANTIC_FEATURES, "relation": SEMANTIC_FEATURES**2}

Features = dict[str, Tensor]


class BSNN(ConceptLearner):
    """The six blocks of Yin, Qiao et al. With `reselect=False` it is the paper's "BSNN Integrated"."""

    pathways = ("layer1", *FUSED)
    batch_size = 50
    learning: ClassVar = ContrastiveDivergence()
    few: ClassVar = 10  # Up to this many images a class, each is joined by a recalled copy.

    def _see(self, images: Tensor) -> Tensor:
        return at_training_size(images, self.image_shape_)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self.cdbn_ = CDBN.fit(visible_layer(self._unlabelled(seen)), self.learning, generator)
        self.semantics_ = Semantics.fit(self.cdbn_, generator)
        self.counts_ = torch.bincount(labels)
        self._learn_classes(seen, labels, generator)

    def _unlabelled(self, seen: Tensor) -> Tensor:
        """The images that block 1 learns from: the training images, and no others."""
        return seen

    def _partial_fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        """Blocks 1 and 2 stay as they are: new concepts are formed on the existing semantic features."""
        classes = len(self.learnt_)
        self.counts_ = F.pad(self.counts_, (0, classes - len(self.counts_))) + labels.bincount(minlength=classes)
        self._learn_classes(torch.cat([self.exemplars_, seen]), torch.cat([self.exemplar_labels_, labels]), generator)

    def _learn_classes(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        """Concepts (block 4), then the classifiers and their weights (block 5)."""
        classes, n = len(self.learnt_), len(seen)
        rank = _random_rank_in_class(labels, generator)
        self.exemplars_, self.exemplar_labels_ = seen[rank < EXEMPLARS], labels[rank < EXEMPLARS]

        copies = 2 if n <= self.few * classes else 1
        batches = [self._features(batch) for batch in seen.split(self.batch_size)]
        if copies == 2:
            batches += [self._features(batch, generator) for batch in seen.split(self.batch_size)]
        features = {name: torch.cat([batch.pop(name).flatten(1) for batch in batches]) for name in self.pathways}
        targets = labels.repeat(copies)

        average = F.normalize(F.one_hot(labels).T.float(), p=1)
        self.concepts_ = {name: average @ features[name][:n] for name in FUSED}
        self.classifiers_ = {name: Softmax.fit(features[name], targets) for name in self.pathways}

        # The pathways are weighed by their answers on images that they did not learn, nor learn a recalled copy of.
        # A class's only example has to stay in every fold's training set.
        fold = torch.where(labels.bincount()[labels] > 1, rank % FOLDS, -1)
        held_out = seen.new_zeros(n, len(FUSED), classes)
        for left_out in fold[fold >= 0].unique():
            learn = (fold != left_out).repeat(copies)
            for k, name in enumerate(FUSED):
                classifier = Softmax.fit(features[name][learn], targets[learn])
                held_out[fold == left_out, k] = classifier.log_proba(features[name][:n][fold == left_out])
        self.weights_ = pathway_weights(held_out[fold >= 0], labels[fold >= 0], self.counts_.log())

    def _features(self, seen: Tensor, recall: torch.Generator | None = None) -> Features:
        """Blocks 1–4, for the images or, given a generator, for recalled copies of them."""
        visible = visible_layer(seen)
        middle = self.cdbn_.middle(self.cdbn_.recall(visible, recall) if recall else visible)
        semantic, centre = self.semantics_.detector.pooled(middle), object_centre(seen)
        position64 = position_matrices(semantic, centre, cells=8)
        return {
            "layer1": middle,
            "layer2": self.cdbn_.layer2.pooled(middle),
            "semantic": semantic,
            "position16": position_matrices(semantic, centre, cells=4),
            "position64": position64,
            "relation": relationship_matrices(position64),
        }

    def _answers(self, features: Features, names: tuple[str, ...]) -> Tensor:
        return torch.stack([self.classifiers_[name].log_proba(features[name].flatten(1)) for name in names], dim=1)

    def _pathway_proba(self, seen: Tensor) -> Tensor:
        return self._answers(self._features(seen), self.pathways).exp()

    def _integrate(self, features: Features) -> Tensor:
        return fuse(self._answers(features, FUSED), self.weights_, self.counts_.log())

    def _proba(self, seen: Tensor) -> Tensor:
        features = self._features(seen)
        log_proba = self._integrate(features)
        return (self._reselect(features, log_proba, self._second_look) if self.reselect else log_proba).exp()

    def _reselect(self, features: Features, log_proba: Tensor, look: Callable[[Features, Tensor], Tensor]) -> Tensor:
        """Block 6: `look` again at each ambiguous image, together with the others that have the same candidates."""
        candidates, scores = candidates_of(log_proba), log_proba.clone()
        for rivals in candidates[candidates.sum(1) > 1].unique(dim=0):
            rows = (candidates == rivals).all(1)
            scores[rows] = look({name: features[name][rows].flatten(1) for name in FUSED}, rivals)
        return share_out(log_proba, candidates, scores)

    def _selection(self, rivals: Tensor) -> Features:
        return {name: selected_blocks(self.classifiers_[name].weight[:, rivals], BLOCKS[name]) for name in BLOCKS}

    def _second_look(self, features: Features, rivals: Tensor) -> Tensor:
        """Integrate again, with the structural pathways attending to the selected blocks."""
        selection = self._selection(rivals).items()
        return self._integrate(
            features | {name: attend(features[name], kept, self.concepts_[name][rivals]) for name, kept in selection}
        )

    def features(self, X: ArrayLike, pathway: str) -> np.ndarray:
        """What one pathway's classifier sees: maps, position matrices or relationship matrices, image by image."""
        return self._map(lambda seen: self._features(seen)[pathway], X)

    def selection(self, candidates: ArrayLike) -> dict[str, np.ndarray]:
        """The blocks that tell these classes apart, by pathway; and as "s", equation 3's s_k for them.

        s_k is 1 for the episodic features that make up a semantic feature whose positions are selected, else 0.
        """
        rivals = torch.from_numpy(np.isin(self.learnt_, candidates)).to(self.device)
        if rivals.sum() < 2:
            raise ValueError(f"re-selection needs two or more of the classes {self.classes_}, not {candidates!r}")
        selection = self._selection(rivals)
        selection["s"] = selection["position64"][self.semantics_.cluster].float()
        return {name: kept.cpu().numpy() for name, kept in selection.items()}

    def reconstruct(self, X: ArrayLike, s: np.ndarray | None = None) -> np.ndarray:
        """Equation 3: block 1's input as reconstructed from layer 2, with episodic feature k weighted by s[k]."""
        weights = None if s is None else torch.tensor(s, dtype=torch.float32, device=self.device)
        return self._map(lambda seen: self.cdbn_.reconstruct(visible_layer(seen), weights)[:, 0], X)

    def unfamiliarity(self, X: ArrayLike) -> np.ndarray:
        """How unlike every learnt concept each image is, from 0 (the same pattern as one of them) to 2."""

        def score(seen: Tensor) -> Tensor:
            features, cosines = self._features(seen), []
            for name, concepts in self.concepts_.items():
                mean, scale = self.classifiers_[name].mean, self.classifiers_[name].scale
                pattern = F.normalize((features[name].flatten(1) - mean) / scale)
                cosines.append(pattern @ F.normalize((concepts - mean) / scale).T)
            return 1 - torch.stack(cosines).mean(0).amax(1)

        return self._map(score, X)


def _random_rank_in_class(labels: Tensor, generator: torch.Generator) -> Tensor:
    """Number the members of each class 0, 1, 2, … in random order."""
    rank = torch.empty_like(labels)
    for label, count in enumerate(labels.bincount().tolist()):
        rank[labels == label] = torch.randperm(count, generator=generator).to(labels.device)
    return rank
