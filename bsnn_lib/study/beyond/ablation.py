"""From BSNN to BSNNPlus one change at a time, and BSNNPlus with one thing altered."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import at_training_size
from bsnn_lib.imaging.patches import spherical_kmeans, strong_patches
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.bsnn.crbm import CRBM, ContrastiveDivergence
from bsnn_lib.models.bsnn.episodic import CDBN, visible_layer
from bsnn_lib.models.bsnn.model import BSNN, FUSED
from bsnn_lib.models.bsnn.relation import relationship_matrices
from bsnn_lib.models.bsnn.semantic import Semantics
from bsnn_lib.models.plus.features import DIRECTIONS, pool, position_code
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.models.plus.readout import Readout
from bsnn_lib.models.plus.replay import deform
from bsnn_lib.models.plus.retina import retina, view

MAIN_LOOK = BSNNPlus.looks["semantic"]
GROUPS = 16  # of parts, between which the RNeurons code relations


class WithoutReplay(BSNNPlus):
    def _copies(self, examples: int) -> int:
        return 0


class WithoutRefixation(BSNNPlus):
    def _replay(self, name: str, viewed: Tensor, generator: torch.Generator) -> Tensor:
        return deform(viewed, generator)


class WithoutRetina(WithoutRefixation):
    def _see(self, images: Tensor) -> Tensor:
        return F.pad(at_training_size(images, [28, 28]), (2, 2, 2, 2))

    def _view(self, name: str, seen: Tensor) -> Tensor:
        return seen


class WithoutBars(BSNNPlus):
    def _episodic_filters(self, images: Tensor, generator: torch.Generator) -> Tensor:
        return super()._episodic_filters(images, generator)[:DIRECTIONS]


class WithoutWhitening(BSNNPlus):
    whitening_floor = 1000.0


class PlainReadout(Readout):
    @staticmethod
    def metric(rows: Tensor, labels: Tensor, classes: int) -> Tensor:
        return torch.eye(rows.shape[1], device=rows.device)


class WithoutMetric(BSNNPlus):
    readout = PlainReadout


class OneLook(BSNNPlus):
    looks: ClassVar = {"semantic": MAIN_LOOK._replace(doubt=torch.inf, share=1.0)}
    pathways = tuple(looks)


class WithoutCascade(BSNNPlus):
    looks: ClassVar = {name: look._replace(doubt=torch.inf) for name, look in BSNNPlus.looks.items()}


class WithLearntFilters(BSNNPlus):
    def _episodic_filters(self, images: Tensor, generator: torch.Generator) -> Tensor:
        fixed = super()._episodic_filters(images, generator)
        patches = strong_patches(images[:, None], fixed.shape[-1], 5000, generator)
        return spherical_kmeans(patches, len(fixed), generator).view_as(fixed)


class WithContrastiveDivergence(BSNNPlus):
    def _episodic_filters(self, images: Tensor, generator: torch.Generator) -> Tensor:
        fixed = super()._episodic_filters(images, generator)
        crbm = CRBM(0.6 * fixed, fixed.new_full((len(fixed),), -4.0), fixed.new_zeros(()))
        ContrastiveDivergence().train(crbm, visible_layer(images), generator)
        return F.normalize(crbm.weight.flatten(1)).view_as(fixed)


class WithRNeurons(BSNNPlus):
    def _learn_features(self, images: Tensor, generator: torch.Generator) -> None:
        super()._learn_features(images, generator)
        parts = F.normalize(self.parts_.flatten(1))
        self.groups_ = F.one_hot((parts @ spherical_kmeans(parts, GROUPS, generator).T).argmax(1), GROUPS).to(parts)

    def _features(self, name: str, viewed: Tensor) -> Tensor:
        if name == "episodic":
            return super()._features(name, viewed)
        maps = self._semantic_maps(viewed)
        relations = relationship_matrices(pool(maps @ self.groups_, 8).permute(0, 3, 1, 2))
        return torch.cat([position_code(maps, cells=4), F.normalize(relations.flatten(1).sqrt())], dim=1)


# The rungs of the ladder, from the top down: each takes one more thing away.
class PlainMetric(WithoutMetric, OneLook): ...


class PlainParts(WithoutWhitening, PlainMetric): ...


class PlainEdges(WithoutBars, PlainParts): ...


class PlainReplay(WithoutRefixation, PlainEdges): ...


class PaperFeatures(PlainReplay):
    def _learn_features(self, images: Tensor, generator: torch.Generator) -> None:
        self.paper_ = BSNN()
        self.paper_.cdbn_ = CDBN.fit(visible_layer(images), BSNN.learning, generator)
        self.paper_.semantics_ = Semantics.fit(self.paper_.cdbn_, generator)

    def _features(self, name: str, viewed: Tensor) -> Tensor:
        features = self.paper_._features(viewed)
        return torch.cat([F.normalize(features[pathway].flatten(1)) for pathway in FUSED], dim=1)


class PaperExamples(WithoutReplay, PaperFeatures): ...


class BSNNWithRetina(BSNN):
    def _see(self, images: Tensor) -> Tensor:
        return view(retina(images), MAIN_LOOK.deskew, MAIN_LOOK.aspect)


LADDER: dict[str, ImageClassifier] = {
    "BSNN": BSNN(),
    "+ retina": BSNNWithRetina(),
    "+ kernel read-out for blocks 5 and 6": PaperExamples(reselect=False),
    "+ replay": PaperFeatures(reselect=False),
    "+ edges and parts for blocks 1 to 4": PlainReplay(reselect=False),
    "+ refixated replay": PlainEdges(reselect=False),
    "+ bars": PlainParts(reselect=False),
    "+ whitened parts": PlainMetric(reselect=False),
    "+ within-class metric": OneLook(reselect=False),
    "+ cascade of three looks": BSNNPlus(reselect=False),
    "+ re-selection: BSNNPlus": BSNNPlus(),
}
WITHOUT: dict[str, ImageClassifier] = {
    "without the retina": WithoutRetina(),
    "without replay": WithoutReplay(),
    "without refixated replay": WithoutRefixation(),
    "without bars": WithoutBars(),
    "without whitened parts": WithoutWhitening(),
    "without the within-class metric": WithoutMetric(),
    "with one look": OneLook(),
    "with every look at every image": WithoutCascade(),
    "without re-selection": BSNNPlus(reselect=False),
    "with k-means episodic filters": WithLearntFilters(),
    "with contrastive divergence": WithContrastiveDivergence(),
    "with RNeurons": WithRNeurons(),
}
