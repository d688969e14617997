"""The CNN peer: an ordinary network behind BSNNPlus's retina, trained by back-propagation on its replay."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bsnn_lib.datasets.arrays import unit_range
from bsnn_lib.imaging.chunks import NATIVE_BFLOAT16
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.peers.retinal import fixated, replayed
from bsnn_lib.progress import progress

WIDTHS = (32, 32, 64, 64, 128, 128)
BATCH = 64
SIDE = 28  # The retina's image is shrunk to the size of an MNIST digit. Cropping it would cut off up to 5% of the ink.


def _network(classes: int, generator: torch.Generator) -> nn.Module:
    """Six 3×3 convolutions, max-pooled after the second and the fourth, then averaged over positions."""
    # Layers draw their first weights from torch's global state, which this puts back.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(torch.randint(2**31, (), generator=generator)))
        layers: list[nn.Module] = []
        for depth, (inputs, width) in enumerate(zip((1, *WIDTHS), WIDTHS, strict=False), start=1):
            layers += [nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            if depth in (2, 4):
                layers.append(nn.MaxPool2d(2))
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTHS[-1], classes))


@dataclass(eq=False, repr=False)
class CNN(ImageClassifier):
    """Trained for `steps` batches of 64 freshly deformed images, by AdamW with one cycle of the rate.

    With `bfloat16`, it trains and predicts in mixed precision on a processor that has that type natively.
    """

    steps: int = 1500
    bfloat16: bool = False
    random_state: int | None = None
    device: str = "cpu"

    def _see(self, images: np.ndarray) -> Tensor:
        return fixated(torch.from_numpy(unit_range(images)).to(self.device))

    def _scores(self, seen: Tensor) -> Tensor:
        small = F.interpolate(seen[:, None], SIDE, mode="bilinear")
        with torch.autocast("cpu", enabled=self.bfloat16 and NATIVE_BFLOAT16):
            return self.network_(small).float()

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        self.network_ = _network(len(self.learnt_), generator)
        self.network_.to(seen.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.AdamW(self.network_.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, total_steps=self.steps)
        for batch in progress(torch.randint(len(seen), (self.steps, BATCH), generator=generator), "CNN"):
            optimiser.zero_grad()
            scores = self._scores(replayed(seen[batch], generator))
            F.cross_entropy(scores, labels[batch], label_smoothing=0.1).backward()
            optimiser.step()
            schedule.step()
        self.network_.eval()

    def _proba(self, seen: Tensor) -> Tensor:
        return self._scores(seen).softmax(1)
