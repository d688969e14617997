"""Measures of a fitted BSNN's features, for the claims that are not about errors."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.models.bsnn.semantic import patches_of


def likeness(features: Tensor) -> Tensor:
    """For each feature, its cosine with the most similar other one."""
    unit = F.normalize(features.flatten(1))
    return (unit @ unit.T).fill_diagonal_(-1).amax(1)


def feature_measures(model: BSNN, X: np.ndarray) -> dict[str, float]:
    """In percent: the features' mean `likeness`, and the variance of block 1's input that equation 3 misses."""
    correlation = np.corrcoef(model.visible(X).ravel(), model.reconstruct(X).ravel())[0, 1]
    return {
        "episodic likeness": 100 * float(likeness(patches_of(model.cdbn_, model.patches)).mean()),
        "semantic likeness": 100 * float(likeness(model.semantics_.centres).mean()),
        "image lost": 100 * (1 - correlation**2),
    }
