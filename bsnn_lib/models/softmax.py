"""The softmax classifier that BSNN's pathways and HMAX end in."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import Tensor

FEW_ROWS = 3000  # Up to this many, a classifier is fitted in their span, at a cost that is quadratic in them.


@dataclass
class Softmax:
    """A linear classifier of standardised features, trained with every class given the same total weight."""

    mean: Tensor  # (d,)
    scale: Tensor  # (d,)
    weight: Tensor  # (d, classes), on the standardised features
    bias: Tensor  # (classes,)

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, C: float = 100.0, floor: float = 1.0) -> "Softmax":
        """From (n, d) features and labels 0, 1, 2, … with none missing. C is the inverse of the L2 penalty.

        `floor` times the mean variance is added to each feature's, so that near-silent features stay small.
        """
        mean = features.mean(0)
        rows = features - mean
        variance = rows.square().mean(0)
        scale = ((variance + floor * variance.mean()) * len(variance)).sqrt().clamp(min=1e-12)
        rows /= scale
        weight, bias = (_in_span if len(rows) < min(rows.shape[1], FEW_ROWS) else _logistic)(rows, labels, C)
        return cls(mean, scale, weight, bias)

    def scores(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ (self.weight / self.scale[:, None]) + self.bias

    def log_proba(self, features: Tensor) -> Tensor:
        return self.scores(features).log_softmax(1)


def _logistic(rows: Tensor, labels: Tensor, C: float) -> tuple[Tensor, Tensor]:
    """The W and b that minimise the class-balanced mean cross-entropy plus ‖W‖² / 2Cn.

    scikit-learn's LogisticRegression finds the same, but only on the CPU, and more slowly on many rows.
    """
    truth = F.one_hot(labels).to(rows)
    classes, penalty = truth.shape[1], 1 / (C * len(rows))
    share = 1 / (classes * truth.sum(0)[labels, None])

    def unpacked(flat: np.ndarray) -> tuple[Tensor, Tensor]:
        both = torch.from_numpy(flat).to(rows.dtype).to(rows.device)
        return both[:-classes].view(classes, -1), both[-classes:]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weight, bias = unpacked(flat)
        log_proba = F.linear(rows, weight, bias).log_softmax(1)
        error = share * (log_proba.exp() - truth)
        value = penalty / 2 * weight.square().sum() - (share * truth * log_proba).sum()
        gradient = torch.cat([(error.T @ rows + penalty * weight).flatten(), error.sum(0)])
        return float(value), gradient.cpu().double().numpy()

    start, until = np.zeros(classes * (rows.shape[1] + 1)), {"gtol": 1e-4, "ftol": 1e-14, "maxiter": 1000}
    with threadpool_limits(1, "blas"):  # SciPy's threads would only compete with torch's.
        weight, bias = unpacked(minimize(cost, start, jac=True, method="L-BFGS-B", options=until).x)
    return weight.T.contiguous(), bias.clone()


def _in_span(rows: Tensor, labels: Tensor, C: float) -> tuple[Tensor, Tensor]:
    """The same solution, found faster when d > n: it lies in the span of the rows, which has n dimensions."""
    gram = (rows @ rows.T).cpu().double()  # Not every device has float64.
    gram.diagonal().add_(1e-4)
    coordinates = torch.linalg.cholesky(gram)
    weight, bias = _logistic(coordinates.float().to(rows), labels, C)
    mixture = torch.linalg.solve_triangular(coordinates.T, weight.cpu().double(), upper=True)
    return rows.T @ mixture.float().to(rows), bias
