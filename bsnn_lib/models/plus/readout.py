"""The read-out of BSNNPlus: kernel ridge regression from features to class scores."""

import math
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.calibration import rank_in_class

COMPONENTS = 160
GAMMA = 1.2
RIDGE = 0.02
SHRINKING = 50.0  # A direction that holds a share v of the variance within classes shrinks by √(1 + SHRINKING v).
# The regression is cubic in its landmarks. Past the first, only rows that it is still unsure of become landmarks.
FIRST_LANDMARKS, MORE_LANDMARKS, ROUNDS = 3000, 1000, 4
SURE = 0.8  # the lead of a row's own class above which the row has little to teach
MOST_FOR_AXES = 10_000
MANY_CLASSES = 300


def kernel(codes: Tensor, landmarks: Tensor, gamma: float) -> Tensor:
    """exp(-γ ‖a - b‖² / 2), for rows of unit length."""
    rate = gamma / math.log(2)  # On a CPU, powers of two are faster than those of e.
    return ((rate * codes) @ landmarks.T).sub_(rate).exp2_()


def ridge_weights(codes: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(K + λI)⁻¹ Y, where Y is one-hot less 1 / classes."""
    gram = kernel(codes, codes, GAMMA)
    gram.diagonal().add_(RIDGE)
    lower = torch.linalg.cholesky(gram)
    halfway = torch.linalg.solve_triangular(lower, F.one_hot(labels, classes).to(gram) - 1 / classes, upper=False)
    return torch.linalg.solve_triangular(lower.T, halfway, upper=True).contiguous()


def class_means(rows: Tensor, labels: Tensor) -> Tensor:
    """(classes, k) from (n, k) rows."""
    sizes = labels.bincount()[:, None]
    return rows.new_zeros(len(sizes), rows.shape[1]).index_add_(0, labels, rows) / sizes.clamp_min(1)


def metric(rows: Tensor, labels: Tensor, shrinking: float) -> Tensor:
    """A matrix that shrinks the directions in which (n, k) rows of one class differ."""
    within = rows - class_means(rows, labels)[labels]
    scatter = within.T @ within
    identity = torch.eye(len(scatter), device=rows.device)
    lower = torch.linalg.cholesky(shrinking * scatter / scatter.trace().clamp_min(1e-12) + identity)
    return torch.linalg.solve_triangular(lower, identity, upper=False).T


def own_lead(scores: Tensor, labels: Tensor) -> Tensor:
    """By how much each row's own class leads the best of the others."""
    return scores.gather(1, labels[:, None])[:, 0] - scores.scatter(1, labels[:, None], -torch.inf).amax(1)


def regrouped(first: Tensor, second: Tensor, groups: Tensor) -> Tensor:
    """(n, classes) scores in which each group of classes keeps its best `first` score, and is ranked by `second`."""
    index = groups.expand_as(first)

    def best(scores: Tensor) -> Tensor:
        lowest = scores.new_full((len(scores), int(groups.max()) + 1), -torch.inf)
        return lowest.scatter_reduce_(1, index, scores, "amax").gather(1, index)

    return second - best(second) + best(first)


def _leads(codes: Tensor, labels: Tensor, landmarks: Tensor, weights: Tensor, rows: Tensor) -> Tensor:
    return in_chunks(lambda some: own_lead(kernel(codes[some], landmarks, GAMMA) @ weights, labels[some]), rows, 500)


@dataclass
class Readout:
    mean: Tensor  # (d,)
    axes: Tensor  # (d, COMPONENTS)
    rows: Tensor  # (m,): which training rows are the landmarks
    landmarks: Tensor  # (m, COMPONENTS): their codes
    weights: Tensor  # (m, classes)
    gamma: float  # the kernel's narrowness

    @classmethod
    def fit(
        cls, features: Tensor, labels: Tensor, classes: int, generator: torch.Generator, shrinking: float = SHRINKING
    ) -> Self:
        """From (n, d) features of any scale, and (n,) labels in range(classes)."""
        order = torch.randperm(len(features), generator=generator).to(features.device)
        order = order[rank_in_class(labels[order]).argsort(stable=True)]  # The classes take turns, so none is left out.
        mean, some = features.mean(0), order[:MOST_FOR_AXES]
        sample = features[some].sub_(mean)
        if sample.shape[1] <= COMPONENTS:
            axes = torch.eye(sample.shape[1]).to(sample)
        else:  # One step of subspace iteration comes near enough to the principal components.
            axes = torch.linalg.qr(sample.T @ (sample @ sample[:COMPONENTS].T)).Q
        axes = axes @ metric(sample @ axes, labels[some], shrinking)
        codes = F.normalize(features @ axes - mean @ axes)

        # With many classes, a round costs more than it brings: all the landmarks are taken at once.
        rounds = ROUNDS if classes <= MANY_CLASSES else 0
        first = max(FIRST_LANDMARKS + (ROUNDS - rounds) * MORE_LANDMARKS, 2 * classes)
        rows, waiting = order[:first], order[first:]
        weights = ridge_weights(codes[rows], labels[rows], classes)
        for _ in range(rounds):
            lead = _leads(codes, labels, codes[rows], weights, waiting)
            count = min(MORE_LANDMARKS, int((lead < SURE).sum()))
            if count == 0:
                break
            waiting = waiting[lead.argsort()]
            rows, waiting = torch.cat([rows, waiting[:count]]), waiting[count:]
            weights = ridge_weights(codes[rows], labels[rows], classes)
        return cls(mean, axes, rows, codes[rows], weights, GAMMA)

    def encode(self, features: Tensor) -> Tensor:
        """(n, COMPONENTS) codes of unit length, whose dot product says how alike two images are."""
        return F.normalize((features - self.mean) @ self.axes)

    def __call__(self, features: Tensor) -> Tensor:
        """(n, classes). In a clear case, the image's class leads the others by about 1."""
        return kernel(self.encode(features), self.landmarks, self.gamma) @ self.weights
