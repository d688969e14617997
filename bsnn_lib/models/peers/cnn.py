"""The CNN peer: an ordinary network, trained by back-propagation on BSNNPlus's deformations of the training images."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bsnn_lib.imaging.canvas import at_training_size
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.plus.replay import deform

WIDTHS = (32, 32, 64, 64, 128, 128)
BATCH = 64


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


class CNN(ImageClassifier):
    """Trained for `steps` batches of 64 freshly deformed images, by AdamW with one cycle of the rate."""

    def __init__(self, steps: int = 1500, *, random_state: int | None = None, device: str = "cpu") -> None:
        super().__init__(random_state=random_state, device=device)
        self.steps = steps

    def _see(self, images: Tensor) -> Tensor:
        return at_training_size(images, self.image_shape_)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        network = _network(len(self.learnt_), generator)
        network.to(seen.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, total_steps=self.steps)
        for batch in torch.randint(len(seen), (self.steps, BATCH), generator=generator):
            optimiser.zero_grad()
            scores = network(deform(seen[batch], generator)[:, None])
            F.cross_entropy(scores, labels[batch], label_smoothing=0.1).backward()
            optimiser.step()
            schedule.step()
        self.network_ = network.eval()

    def _proba(self, seen: Tensor) -> Tensor:
        return self.network_(seen[:, None]).softmax(1)
