"""Concepts (section III-D): each class's mean features. An image that is far from all of them is new (III-F)."""

from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.models.bsnn.features import BATCH, Features
from bsnn_lib.models.bsnn.integration import Integration
from bsnn_lib.models.bsnn.settings import PATHWAYS
from bsnn_lib.models.calibration import FLAGGED


@dataclass
class Concepts:
    means: Features  # (classes, d), for each pathway but layer 1
    # The share of the mean that `unfamiliarity` takes off. With all of it, specks would resemble the sparsest concept.
    centring: float = 0.7
    limit: float = 0.7  # An image whose unfamiliarity is higher is not familiar.

    @classmethod
    def fit(cls, rows: Features, labels: Tensor) -> Self:
        average = F.normalize(F.one_hot(labels).T.float(), p=1)
        return cls({name: average @ rows[name][: len(labels)] for name in PATHWAYS[1:]})

    def with_limit(self, rows: Features, labels: Tensor, integration: Integration, flagged: float = FLAGGED) -> Self:
        """Set the limit that this share of the examples pass, each held out from its own concept."""
        counts = labels.bincount()[labels]
        usable = (counts > 1).nonzero()[:, 0]
        if len(usable) == 0:
            return self
        scores = [
            self.unfamiliarity({name: rows[name][at] for name in self.means}, integration, (labels[at], counts[at]))
            for at in usable[:: len(usable) // 1000 + 1].split(BATCH)
        ]
        return replace(self, limit=float(torch.cat(scores).quantile(1 - flagged, interpolation="higher")))

    def unfamiliarity(
        self, features: Features, integration: Integration, own: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """1 less the cosine with the nearest concept, in the classifiers' units.

        For training images, `own` gives their classes and those classes' sizes, and each is left out of its concept.
        """
        cosines = []
        for name, means in self.means.items():
            origin, scale = self.centring * integration.classifiers[name].mean, integration.classifiers[name].scale
            rows, concepts = (features[name].flatten(1) - origin) / scale, (means - origin) / scale
            cosines.append(F.normalize(rows) @ F.normalize(concepts).T)
            if own is not None:
                labels, counts = own
                others = counts[:, None] * concepts[labels] - rows
                cosines[-1].scatter_(1, labels[:, None], F.cosine_similarity(rows, others)[:, None])
        return 1 - torch.stack(cosines).mean(0).amax(1)
