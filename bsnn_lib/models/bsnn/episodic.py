"""Block 1: episodic features from a two-layer convolutional deep belief network (section III-B)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import blur
from bsnn_lib.imaging.patches import spherical_kmeans, strong_patches
from bsnn_lib.models.bsnn.crbm import CRBM, ContrastiveDivergence, sample_hidden

MAPS = 40
WIDTHS = (7, 5)
MARGIN = 7  # Convolutions are valid, so the image is padded: a side of 4m pixels gives m×m episodic features.
# Equation 1 gives the visible units a variance of 1, so each layer's input is scaled to stand out from that.
INPUT_GAIN, POOLED_GAIN = 4.0, 3.0


def visible_layer(images: Tensor) -> Tensor:
    """(n, s, s) images as the first layer's (n, 1, s + 14, s + 14) input: padded, less their local mean."""
    padded = F.pad(images, (MARGIN,) * 4)
    return INPUT_GAIN * (padded - blur(padded, sigma=2))[:, None]


def unpool(pooled: Tensor) -> Tensor:
    """Share each pooling unit's activity evenly among its four hidden units."""
    return F.interpolate(pooled, scale_factor=2) / 4


@dataclass
class CDBN:
    layer1: CRBM
    layer2: CRBM
    errors: list[list[float]]  # each layer's reconstruction error during training

    @classmethod
    def fit(cls, visible: Tensor, learning: ContrastiveDivergence, generator: torch.Generator) -> "CDBN":
        """Greedy layer-wise training: layer 2 learns from the finished layer 1's pooled output."""
        layer1 = _untrained(visible, WIDTHS[0], generator)
        errors1 = learning.train(layer1, visible, generator)
        middle = POOLED_GAIN * torch.cat([layer1.pooled(batch) for batch in visible.split(50)])
        layer2 = _untrained(middle, WIDTHS[1], generator)
        return cls(layer1, layer2, [errors1, learning.train(layer2, middle, generator)])

    def middle(self, visible: Tensor) -> Tensor:
        """Layer 1's pooled output, as layer 2 sees it."""
        return self.layer1.pooled(visible).mul_(POOLED_GAIN)

    def reconstruct(self, visible: Tensor, s: Tensor | None = None) -> Tensor:
        """Equation 3 through both layers: the input from layer 2's activity alone, weighting feature k by s_k."""
        pooled = self.layer2.reconstruct(self.layer2.hidden(self.middle(visible)), s) / POOLED_GAIN
        return self.layer1.reconstruct(unpool(pooled.clamp(0, 1)))

    def recall(self, visible: Tensor, generator: torch.Generator) -> Tensor:
        """A variation of the input, reconstructed from one sample of layer 2's hidden states.

        Each pool's activity goes back to the units that it came from: shared evenly, it blurs the image.
        """
        middle = self.middle(visible)
        recalled = self.layer2.reconstruct(sample_hidden(self.layer2.hidden(middle), generator)).clamp(0, POOLED_GAIN)
        change = F.interpolate(recalled / middle.clamp(min=1e-9), scale_factor=2)
        return self.layer1.reconstruct(self.layer1.hidden(visible) * change)

    def deconvolve(self, filters: Tensor) -> Tensor:
        """f_recon: (k, 40, 5, 5) layer-2 filters as the (k, 16, 16) input patches that they reconstruct."""
        return F.conv_transpose2d(unpool(filters), self.layer1.weight)[:, 0]


def _untrained(data: Tensor, width: int, generator: torch.Generator) -> CRBM:
    filters = spherical_kmeans(strong_patches(data, width, 2000, generator), MAPS, generator)
    return CRBM(0.6 * filters.reshape(MAPS, -1, width, width), data.new_full((MAPS,), -4.0), data.new_zeros(()))
