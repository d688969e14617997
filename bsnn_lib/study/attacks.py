"""Attacks by someone who knows BSNNPlus. Both stay within a bound on each pixel, and accept any wrong answer."""

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor

from bsnn_lib.datasets.arrays import Labelled, unit_range
from bsnn_lib.imaging.warps import dilate
from bsnn_lib.models.plus.ground import STRONG, ink_of
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.models.plus.readout import own_lead
from bsnn_lib.models.plus.retina import fixate


def stand_in(model: BSNNPlus, images: Tensor) -> Tensor:
    """The model's own (n, classes) scores before re-selection, for small (n, h, w) images of light ink on dark.

    Only telling figure from ground has no gradient. It passes one straight through, on and beside strong ink;
    farther out it wipes what an attack adds.
    """
    with torch.no_grad():
        ink = ink_of(images)
        reach = dilate((ink > STRONG).float())
    return model.pathways_.scores(fixate(ink + reach * (images - images.detach())))


def gradient_attack(model: BSNNPlus, digits: Labelled, bound: float, steps: int) -> np.ndarray:
    """Projected sign-gradient descent with momentum, on the margin of a differentiable stand-in."""
    clean = unit_range(digits.X)
    moved, velocity, active = clean.copy(), np.zeros_like(clean), np.arange(len(clean))
    for _ in range(steps):
        active = active[model.predict(moved[active]) == digits.y[active]]
        if len(active) == 0:
            break
        images = torch.tensor(moved[active], device=model.device, requires_grad=True)
        margins = own_lead(stand_in(model, images), torch.tensor(digits.y[active], device=model.device))
        (gradient,) = torch.autograd.grad(margins.sum(), images)
        direction = torch.nn.functional.normalize(gradient.nan_to_num().flatten(1), p=1).view_as(images).cpu().numpy()
        velocity[active] = 0.8 * velocity[active] + direction
        change = moved[active] - clean[active] - bound / 4 * np.sign(velocity[active])
        moved[active] = (clean[active] + change.clip(-bound, bound)).clip(0, 1)
    return moved


def score_attack(model: BSNNPlus, digits: Labelled, bound: float, steps: int) -> np.ndarray:
    """Random search on `predict_proba` alone: push a square to the bound, and keep it if the margin shrinks."""

    def margins(images: np.ndarray, labels: np.ndarray) -> np.ndarray:
        log_proba = torch.from_numpy(model.predict_proba(images)).clamp(min=1e-300).log()
        return own_lead(log_proba, torch.from_numpy(labels)).numpy()

    rng, clean = np.random.default_rng(0), unit_range(digits.X)
    moved, margin = clean.copy(), margins(clean, digits.y)
    at = np.indices(clean.shape[1:])
    for step in range(steps):
        if len(active := np.flatnonzero(margin > 0)) == 0:
            break
        width = round(8 * 0.25 ** (step / steps))  # The squares shrink from 8 pixels to 2.
        corners = rng.integers(clean.shape[1] - width + 1, size=(len(active), 2, 1, 1))
        square = ((at >= corners) & (at < corners + width)).all(1)
        pushed = (clean[active] + rng.choice([-bound, bound], (len(active), 1, 1))).clip(0, 1)
        tried = np.where(square, pushed, moved[active])
        new = margins(tried, digits.y[active])
        better = new < margin[active]
        moved[active[better]], margin[active[better]] = tried[better], new[better]
    return moved


def attack_errors(
    model: BSNNPlus, train: Labelled, digits: Labelled, bound: float, steps: int, queries: int
) -> dict[str, float]:
    """Fit the model. Its error in percent under each attack, and when the attacker may use either on each image."""
    model = clone(model).fit(*train)
    wrong = {
        "gradient": model.predict(gradient_attack(model, digits, bound, steps)) != digits.y,
        "score-based": model.predict(score_attack(model, digits, bound, queries)) != digits.y,
    }
    wrong["either"] = wrong["gradient"] | wrong["score-based"]
    return {name: 100 * float(np.mean(flags)) for name, flags in wrong.items()}
