"""Block 1: episodic features from a two-layer convolutional deep belief network (section III-B)."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import blur
from bsnn_lib.imaging.chunks import in_chunks, single_precision
from bsnn_lib.imaging.patches import spherical_kmeans, strong_patches
from bsnn_lib.models.bsnn.crbm import CRBM, ContrastiveDivergence, sample_hidden


@dataclass(frozen=True)
class CDBNSettings:
    """Those of BSNN's parameters that block 1 depends on."""

    n_maps: int
    width1: int
    width2: int
    local_mean_width: float
    input_gain: float
    pooled_gain: float
    filter_start: str
    start_norm: float
    cd_steps: int
    learning_rate: float
    activity: float
    activity2: float

    def visible(self, images: Tensor) -> Tensor:
        """(n, s, s) images as layer 1's (n, 1, v, v) input: padded, less their local mean, and scaled.

        Convolutions are valid, and the padding is such that a side of 4m pixels gives m×m episodic features.
        """
        padded = F.pad(images, (self.width1 // 2 + self.width2 - 1,) * 4)
        if self.local_mean_width:
            padded = padded - blur(padded, self.local_mean_width)
        # Equation 1 gives the visible units a variance of 1, so each layer's input is scaled to stand out from that.
        return self.input_gain * padded[:, None]

    def untrained(self, data: Tensor, width: int, generator: torch.Generator) -> CRBM:
        """A layer as contrastive divergence finds it."""
        if self.filter_start == "kmeans":
            filters = spherical_kmeans(strong_patches(data, width, 2000, generator), self.n_maps, generator)
        else:
            filters = F.normalize(torch.randn(self.n_maps, data.shape[1] * width**2, generator=generator)).to(data)
        weight = self.start_norm * filters.reshape(self.n_maps, -1, width, width)
        return CRBM(weight, data.new_full((self.n_maps,), -4.0), data.new_zeros(()))


def unpool(pooled: Tensor) -> Tensor:
    """Share each pooling unit's activity evenly among its four hidden units."""
    return F.interpolate(pooled, scale_factor=2) / 4


@dataclass
class CDBN:
    layer1: CRBM
    layer2: CRBM
    errors: list[list[float]]  # each layer's reconstruction error during training
    settings: CDBNSettings

    @classmethod
    @single_precision()
    def fit(cls, images: np.ndarray | Tensor, settings: CDBNSettings, seed: int, device: str = "cpu") -> "CDBN":
        """Greedy layer-wise training on (n, s, s) images: layer 2 learns from the finished layer 1's pooled output."""
        generator = torch.Generator().manual_seed(seed)
        learning = ContrastiveDivergence(settings.cd_steps, rate=settings.learning_rate, activity=settings.activity)
        # Training draws only so many images, so a larger pool need not pass through layer 1.
        drawn = torch.randperm(len(images), generator=generator)[: max(learning.steps, 20) * learning.batch]
        visible = settings.visible(torch.as_tensor(images)[drawn].to(device))
        layer1 = settings.untrained(visible, settings.width1, generator)
        errors1 = learning.train(layer1, visible, generator)
        middle = in_chunks(layer1.pooled, visible).mul_(settings.pooled_gain)
        layer2 = settings.untrained(middle, settings.width2, generator)
        errors2 = replace(learning, activity=settings.activity2).train(layer2, middle, generator)
        return cls(layer1, layer2, [errors1, errors2], settings)

    def middle(self, visible: Tensor) -> Tensor:
        """Layer 1's pooled output, as layer 2 sees it."""
        return self.layer1.pooled(visible).mul_(self.settings.pooled_gain)

    def reconstruct(self, visible: Tensor, s: Tensor | None = None) -> Tensor:
        """Equation 3 through both layers: the input from layer 2's activity alone, weighting feature k by s_k."""
        pooled = self.layer2.reconstruct(self.layer2.hidden(self.middle(visible)), s) / self.settings.pooled_gain
        return self.layer1.reconstruct(unpool(pooled.clamp(0, 1)))

    def recall(self, visible: Tensor, generator: torch.Generator) -> Tensor:
        """A variation of the input, reconstructed from one sample of layer 2's hidden states.

        Each pool's activity goes back to the units that it came from: shared evenly, it blurs the image.
        """
        middle = self.middle(visible)
        recalled = self.layer2.reconstruct(sample_hidden(self.layer2.hidden(middle), generator))
        change = F.interpolate(recalled.clamp(0, self.settings.pooled_gain) / middle.clamp(min=1e-9), scale_factor=2)
        return self.layer1.reconstruct(self.layer1.hidden(visible) * change)

    def deconvolve(self, filters: Tensor) -> Tensor:
        """f_recon: (k, maps, w, w) layer-2 filters as the square input patches that they reconstruct."""
        return F.conv_transpose2d(unpool(filters), self.layer1.weight)[:, 0]
