"""Block 2: semantic features, clustered from the episodic ones (section III-C, equations 4–6)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from torch import Tensor

from bsnn_lib.models.bsnn.crbm import CRBM
from bsnn_lib.models.bsnn.episodic import CDBN

SEMANTIC_FEATURES = 8


@dataclass
class Semantics:
    cluster: Tensor  # (40,): the semantic feature that each episodic feature belongs to
    centres: Tensor  # S_j: (8, 16, 16), in input space
    detector: CRBM  # the centres as layer-2 filters; its pooled response is the semantic map

    @classmethod
    def fit(cls, cdbn: CDBN, generator: torch.Generator) -> "Semantics":
        """k-means on the episodic features' reconstructions in input space."""
        filters, bias = cdbn.layer2.weight, cdbn.layer2.hidden_bias
        patches = cdbn.deconvolve(filters)
        kmeans = KMeans(SEMANTIC_FEATURES, n_init=10, random_state=int(torch.randint(2**31, (), generator=generator)))
        cluster = torch.from_numpy(kmeans.fit_predict(patches.flatten(1).cpu().numpy())).long().to(filters.device)
        mean = F.normalize(F.one_hot(cluster, SEMANTIC_FEATURES).T.to(filters), p=1)
        # Reconstruction is linear, so the members' mean filter reconstructs to the centre. Averaging shortens it,
        # so it gets the members' mean norm back, and with that responds as readily as they do.
        weight = F.normalize(mean @ filters.flatten(1)) * (mean @ filters.flatten(1).norm(dim=1))[:, None]
        detector = CRBM(weight.reshape(-1, *filters.shape[1:]), mean @ bias, cdbn.layer2.visible_bias.clone())
        return cls(cluster, torch.tensordot(mean, patches, dims=1), detector)
