"""Block 2: semantic features, clustered from the episodic ones (section III-C, equations 4–6)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from torch import Tensor

from bsnn_lib.imaging.moments import moments
from bsnn_lib.models.bsnn.crbm import CRBM
from bsnn_lib.models.bsnn.episodic import CDBN


def centred(patches: Tensor) -> Tensor:
    """(k, p, p) patches, each moved by whole pixels so that its energy is central."""
    side, offsets = patches.shape[-1], moments(patches.square()).centre.flip(1)
    moves = zip(F.pad(patches, (side,) * 4), (offsets.round().long() + side).tolist(), strict=True)
    return torch.stack([patch[top : top + side, left : left + side] for patch, (top, left) in moves])


def patches_of(cdbn: CDBN, patches: str) -> Tensor:
    """The v′ of equation 4, (maps, p, p): "raw", of "unit" length, or "centred" and of unit length."""
    drawn = cdbn.deconvolve(cdbn.layer2.weight)
    if patches == "centred":
        drawn = centred(drawn)
    return drawn if patches == "raw" else F.normalize(drawn.flatten(1)).view_as(drawn)


@dataclass
class Semantics:
    cluster: Tensor  # (maps,): the semantic feature that each episodic feature belongs to, or -1 for none
    centres: Tensor  # S_j: (k, p, p), in input space
    detector: CRBM  # each cluster's mean filter, as a second layer
    semantic_map: str

    @classmethod
    def fit(
        cls, cdbn: CDBN, k: int, grouping: str, patches: str, semantic_map: str, generator: torch.Generator
    ) -> "Semantics":
        """k-means on the episodic features' reconstructions in input space; or, as a control, k of them at random."""
        filters, bias, drawn = cdbn.layer2.weight, cdbn.layer2.hidden_bias, patches_of(cdbn, patches)
        # Block 2 takes one number from the generator whatever its settings, so they change nothing else.
        seed = int(torch.randint(2**31, (), generator=generator))
        if grouping == "kmeans":
            cluster = torch.from_numpy(KMeans(k, n_init=10, random_state=seed).fit_predict(drawn.flatten(1).cpu()))
        else:
            cluster = torch.randperm(len(drawn), generator=torch.Generator().manual_seed(seed))
        cluster = torch.where(cluster < k, cluster.long(), -1).to(filters.device)
        mean = F.normalize(_members(cluster, k).to(filters), p=1)
        # Averaging shortens a filter, so it gets the members' mean norm back, and responds as readily as they do.
        weight = F.normalize(mean @ filters.flatten(1)) * (mean @ filters.flatten(1).norm(dim=1))[:, None]
        detector = CRBM(weight.reshape(-1, *filters.shape[1:]), mean @ bias, cdbn.layer2.visible_bias.clone())
        return cls(cluster, torch.tensordot(mean, drawn, dims=1), detector, semantic_map)

    def maps(self, middle: Tensor, episodic: Tensor) -> Tensor:
        """The (n, k, m, m) semantic maps, from layer 2's input and its (n, maps, m, m) pooled output."""
        if self.semantic_map == "filter":
            return self.detector.pooled(middle)
        members = _members(self.cluster, len(self.centres)).to(episodic)
        if self.semantic_map == "mean":
            return torch.einsum("km,nmhw->nkhw", F.normalize(members, p=1), episodic)
        return torch.stack([(episodic * member[:, None, None]).amax(1) for member in members], dim=1)


def _members(cluster: Tensor, k: int) -> Tensor:
    return cluster == torch.arange(k, device=cluster.device)[:, None]
