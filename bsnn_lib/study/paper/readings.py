"""BSNN as the tables see it, one row for each pathway, and under other fair readings of the paper."""

import numpy as np
import torch
from torch import Tensor

from bsnn_lib.datasets.arrays import unit_range
from bsnn_lib.models.bsnn.model import BSNN, FUSED, Features
from bsnn_lib.models.bsnn.reselection import attend

ROWS = {
    "layer1": "One Layer CDBN",
    "layer2": "Two Layer CDBN",
    "semantic": "Semantic Features",
    "position16": "BSNN (16 PNeurons)",
    "position64": "BSNN (64 PNeurons)",
    "relation": "BSNN (RNeurons)",
}
INTEGRATED, RESELECTED = "BSNN Integrated", "BSNN after Re-selection"
# A reading replaces some rows. Its rows are named "row | reading".
CUMULATIVE, PRODUCT, NEAREST = "rows are cumulative", "fusion is a plain product", "the nearest concept decides"
POOLED = "CDBN learns from the unlabelled pool"
PRODUCTS = {
    f"{ROWS['semantic']} | {CUMULATIVE}": ("layer2", "semantic"),
    f"{ROWS['position16']} | {CUMULATIVE}": ("layer2", "semantic", "position16"),
    f"{ROWS['position64']} | {CUMULATIVE}": ("layer2", "semantic", "position64"),
    f"{INTEGRATED} | {PRODUCT}": FUSED,
}


class TabledBSNN(BSNN):
    """BSNN itself, giving the answers of all its rows in one pass over the images."""

    def row_answers(self, X: np.ndarray) -> dict[str, np.ndarray]:
        names = [*ROWS.values(), INTEGRATED, RESELECTED, f"{RESELECTED} | {NEAREST}", *PRODUCTS]
        return dict(zip(names, self.classes_[self._by_class(self._row_scores, X).argmax(2).T], strict=True))

    def _row_scores(self, seen: Tensor) -> Tensor:
        features = self._features(seen)
        alone = dict(zip(self.pathways, self._answers(features, self.pathways).unbind(1), strict=True))
        integrated = self._integrate(features)
        reselected = [self._reselect(features, integrated, look) for look in (self._second_look, self._nearest_concept)]
        products = [torch.stack([alone[name] for name in names]).sum(0) for names in PRODUCTS.values()]
        return torch.stack([*alone.values(), integrated, *reselected, *products], dim=1)

    def _nearest_concept(self, features: Features, rivals: Tensor) -> Tensor:
        """A second look without the classifiers: the distance to each concept, over the selected blocks."""
        distances = []
        for name, kept in self._selection(rivals).items():
            concepts, scale = self.concepts_[name], self.classifiers_[name].scale
            image, concept = (attend(rows, kept, concepts[rivals]) / scale for rows in (features[name], concepts))
            distances.append(torch.cdist(image, concept).square())
        return -torch.stack(distances).sum(0)


class BSNNWithoutRecall(BSNN):
    few = 0


class PooledBSNN(TabledBSNN):
    """Block 1 learns from `unlabelled` images instead of the training images."""

    def __init__(
        self, unlabelled: np.ndarray, *, reselect: bool = True, random_state: int | None = None, device: str = "cpu"
    ) -> None:
        super().__init__(reselect=reselect, random_state=random_state, device=device)
        self.unlabelled = unlabelled

    def _unlabelled(self, seen: Tensor) -> Tensor:
        return self._see(torch.from_numpy(unit_range(self.unlabelled)).to(self.device))


class PooledBSNNWithoutRecall(PooledBSNN):
    few = 0
