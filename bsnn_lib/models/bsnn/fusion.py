"""Block 5: a softmax classifier for each pathway, and their Bayesian fusion (section III-E, equations 7–9)."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

EPSILON = 1.0  # Each of n pathways starts with the weight ε/n.
PRIOR_STRENGTH = 10.0  # How firmly the weights are drawn to that start, in nats per squared difference.


def fuse(log_likelihoods: Tensor, weights: Tensor, log_prior: Tensor) -> Tensor:
    """Equations 7 and 8: log P(O | M) = log P(O) + Σ_k w_k log P(M_k | O) - a constant.

    (n, pathways, classes) to (n, classes). A classifier trained on balanced classes gives P(M_k | O) up to a factor
    that is the same for all O, and which cancels. With every w_k = 1 this is Bayes' rule for independent pathways.
    """
    return (log_prior + torch.einsum("k,nkc->nc", weights, log_likelihoods)).log_softmax(1)


def pathway_weights(held_out: Tensor, labels: Tensor, log_prior: Tensor) -> Tensor:
    """The most probable non-negative weights, given the pathways' (n, pathways, classes) held-out answers."""
    pathways = held_out.shape[1]
    start = np.full(pathways, EPSILON / pathways)
    answers, truth, prior = held_out.double().cpu(), labels.cpu(), log_prior.double().cpu()

    def cost(weights: np.ndarray) -> float:
        surprise = -fuse(answers, torch.from_numpy(weights), prior).gather(1, truth[:, None]).sum()
        return float(surprise) + PRIOR_STRENGTH * float(((weights - start) ** 2).sum())

    return torch.tensor(minimize(cost, start, bounds=[(0, None)] * pathways).x).to(held_out)
