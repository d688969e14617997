"""The read-out of BSNNPlus: kernel ridge regression from features to class scores."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

COMPONENTS = 256
GAMMA = 0.5
RIDGE = 0.02


def _kernel(codes: Tensor, landmarks: Tensor) -> Tensor:
    """exp(-γ ‖a - b‖² / 2), for rows of unit length."""
    return (codes @ landmarks.T).sub_(1).mul_(GAMMA).exp_()


@dataclass
class Readout:
    mean: Tensor  # (d,)
    axes: Tensor  # (d, COMPONENTS)
    landmarks: Tensor  # (m, COMPONENTS)
    weights: Tensor  # (m, classes)

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, classes: int, generator: torch.Generator) -> "Readout":
        """From (n, d) features and (n,) labels in range(classes)."""
        mean = features.mean(0)
        rows = features - mean
        start = rows[torch.randperm(len(rows), generator=generator)[:COMPONENTS]].T
        axes = torch.linalg.qr(rows.T @ (rows @ start)).Q.contiguous()
        codes = F.normalize(rows @ axes)
        gram = _kernel(codes, codes)
        gram.diagonal().add_(RIDGE)
        targets = F.one_hot(labels, classes).to(gram) - 1 / classes
        return cls(mean, axes, codes, torch.cholesky_solve(targets, torch.linalg.cholesky(gram)).contiguous())

    def encode(self, features: Tensor) -> Tensor:
        return F.normalize((features - self.mean) @ self.axes)

    def scores(self, features: Tensor) -> Tensor:
        """(n, classes): near 1 for the image's class, and near 0 for the others."""
        return _kernel(self.encode(features), self.landmarks) @ self.weights
