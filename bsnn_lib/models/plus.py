"""BSNNPlus: the paper's blocks behind a retina, with replay, a kernel read-out and re-selection by matching."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from bsnn_lib.blocks.hierarchy import Hierarchy, edge_filters, position_code
from bsnn_lib.blocks.matching import mismatch
from bsnn_lib.blocks.readout import Readout
from bsnn_lib.blocks.replay import deform
from bsnn_lib.blocks.retina import retina, view
from bsnn_lib.datasets.arrays import checked_images
from bsnn_lib.models.base import ConceptLearner


@dataclass
class Explanation:
    """Why one image got its answer. All pictures are ink on black, and all maps cover the whole of `seen`."""

    seen: np.ndarray  # (32, 32): the image as the retina gave it
    parts: np.ndarray  # (k, w, w): pictures of the semantic parts that respond most to it
    part_maps: np.ndarray  # (k, s, s): where each responds
    candidates: np.ndarray  # (c,): the leading labels, the answer first
    first_look: np.ndarray  # (c,): their probabilities before re-selection
    probabilities: np.ndarray  # (c,): and as `predict_proba` gives them
    nearest: np.ndarray  # (c, 32, 32): each one's nearest training example
    mismatch: np.ndarray  # (c, s, s): the pieces of the image that each one's examples cannot account for
    reselected: bool  # whether the call was close enough for the mismatch to count


class BSNNPlus(ConceptLearner):
    pathways = ("deskewed",)

    def _see(self, images: Tensor) -> Tensor:
        return view(retina(images), 1.0, 0.5)

    def _features(self, seen: Tensor) -> Tensor:
        episodic, semantic = self.hierarchy_.maps(seen)
        return torch.cat([position_code(episodic, 8), position_code(semantic, 5)], dim=1)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self.exemplars_, self.labels_ = seen, labels
        copies = max(1, min(50, 2000 // len(seen)))
        images = torch.cat([seen, *(deform(seen, generator) for _ in range(copies - 1))])
        sample = images[torch.randperm(len(images), generator=generator)[:100]]
        self.hierarchy_ = Hierarchy.fit(sample, edge_filters().to(seen), generator)
        features = torch.cat([self._features(batch) for batch in images.split(50)])
        self.readout_ = Readout.fit(features, labels.repeat(copies), len(self.learnt_), generator)

    def _partial_fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self._fit(torch.cat([self.exemplars_, seen]), torch.cat([self.labels_, labels]), generator)

    def _pathway_proba(self, seen: Tensor) -> Tensor:
        return self._proba(seen)[:, None]

    def _proba(self, seen: Tensor) -> Tensor:
        return (12 * self.readout_.scores(self._features(seen))).softmax(1)

    def explain(self, image: ArrayLike) -> Explanation:
        """The evidence behind the answer for one (height, width) image."""
        seen = next(self._batches(checked_images(np.asarray(image)[None])))
        proba, candidates = self._proba(seen)[0].topk(min(3, len(self.learnt_)))
        episodic, semantic = self.hierarchy_.maps(seen)
        maps = semantic[0].permute(2, 0, 1)
        maps = maps[maps.sum((1, 2)).topk(6).indices]
        windows = F.unfold(seen[:, None], 10, padding=4, stride=2)[0].T
        parts = (F.normalize(maps.flatten(1) ** 4, p=1) @ windows).view(-1, 10, 10)
        likeness = self._features(self.exemplars_) @ self._features(seen)[0]
        nearest = self.exemplars_[(likeness * (self.labels_ == candidates[:, None])).argmax(1)]
        left = mismatch(episodic[0], self.hierarchy_.maps(nearest)[0][:, None])
        return Explanation(
            seen[0].cpu().numpy(),
            parts.cpu().numpy(),
            maps.cpu().numpy(),
            self.learnt_[candidates.tolist()],
            proba.cpu().numpy(),
            proba.cpu().numpy(),
            nearest.cpu().numpy(),
            left.cpu().numpy(),
            False,
        )
