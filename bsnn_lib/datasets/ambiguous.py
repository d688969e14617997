"""Ambiguous digits (section IV-C): images nudged until an ordinary CNN takes them for another class."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bsnn_lib.datasets.arrays import Labelled, unit_range

BOUND = 0.3  # the most that a pixel may change, of a full scale of 1
STEP, MOST_STEPS = 0.1, 100
AIM = 6


def train_ordinary_cnn(pool: Labelled, steps: int, seed: int) -> nn.Module:
    """A LeNet-like network. It is only the attack's victim; no table reports it."""
    images, labels = torch.from_numpy(unit_range(pool.X))[:, None], torch.from_numpy(pool.y)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        cnn = nn.Sequential(
            *(nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, 10)),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        batches = torch.randint(len(images), (steps, 64))
    optimiser = torch.optim.AdamW(cnn.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=steps)
    for batch in batches:
        optimiser.zero_grad()
        F.cross_entropy(cnn(images[batch]), labels[batch]).backward()
        optimiser.step()
        schedule.step()
    return cnn.requires_grad_(False)


def cnn_answers(cnn: nn.Module, images: np.ndarray) -> np.ndarray:
    batches = torch.from_numpy(unit_range(images))[:, None].split(250)
    return torch.cat([cnn(batch).argmax(1) for batch in batches]).numpy()


def wrong_targets(labels: np.ndarray, aim: int | None) -> np.ndarray:
    """`aim` for each digit. Digits that already are `aim`, or all of them without one, get a seeded wrong class."""
    random = (labels + np.random.default_rng(0).integers(1, 10, len(labels))) % 10
    return random if aim is None else np.where(labels == aim, random, aim)


def perturb(cnn: nn.Module, images: np.ndarray, targets: np.ndarray, bound: float) -> np.ndarray:
    """Step each image along the gradient until the CNN gives its target, staying within `bound` per pixel."""
    if bound == 0:
        return unit_range(images)
    batches = zip(torch.from_numpy(unit_range(images)).split(250), torch.from_numpy(targets).split(250), strict=True)
    return torch.cat([_perturb(cnn, batch[:, None], aims, bound) for batch, aims in batches])[:, 0].numpy()


def _perturb(cnn: nn.Module, images: Tensor, targets: Tensor, bound: float) -> Tensor:
    low, high = (images - bound).clamp(min=0), (images + bound).clamp(max=1)
    moved, active = images.clone(), torch.arange(len(images))
    for _ in range(MOST_STEPS):
        current = moved[active].requires_grad_()
        scores = cnn(current)
        (gradient,) = torch.autograd.grad(F.cross_entropy(scores, targets[active], reduction="sum"), current)
        unmoved = scores.argmax(1) != targets[active]
        active = active[unmoved]
        if len(active) == 0:
            break
        # The gradient is scaled so that no pixel moves by more than STEP. Its sign alone would change every pixel.
        step = STEP * F.normalize(gradient[unmoved], p=torch.inf, dim=(1, 2, 3))  # type: ignore[arg-type]
        moved[active] = (moved[active] - step).clamp(low[active], high[active])
    return moved
