"""Block 5: a softmax classifier for each pathway, and their Bayesian fusion (section III-E, equations 7–9)."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor

EPSILON = 1.0  # Each of n pathways starts with the weight ε/n.
PRIOR_STRENGTH = 10.0  # How firmly the weights are drawn to that start, in nats per squared difference.
FEW_EXAMPLES_BIAS = 4.0  # in nats, for a class of one example among classes of very many


def few_examples_bias(counts: Tensor) -> Tensor:
    """What to add to each class's score, so that its number of examples does not decide its fate.

    Few examples cover less of their class, so its new images score lower, even if all classes weigh alike in training.
    """
    return FEW_EXAMPLES_BIAS * (counts.rsqrt() - counts.max().rsqrt())


def fuse(log_likelihoods: Tensor, weights: Tensor, log_prior: Tensor) -> Tensor:
    """Equations 7 and 8: log P(O | M) = log P(O) + Σ_k w_k log P(M_k | O) - a constant.

    (n, pathways, classes) to (n, classes). A classifier trained on balanced classes gives P(M_k | O) up to a factor
    that is the same for all O, and which cancels. With every w_k = 1 this is Bayes' rule for independent pathways.
    """
    return (log_prior + torch.einsum("k,nkc->nc", weights, log_likelihoods)).log_softmax(1)


def pathway_weights(held_out: Tensor, labels: Tensor, log_prior: Tensor, fusion: str = "learnt") -> Tensor:
    """The most probable non-negative weights, given the pathways' (n, pathways, classes) held-out answers.

    In a "product" all pathways share one weight, which only calibrates it. Every class counts alike.
    """
    pathways = held_out.shape[1]
    start = np.full(pathways if fusion == "learnt" else 1, EPSILON / pathways)
    answers, truth, prior = held_out.cpu().double(), labels.cpu(), log_prior.cpu().double()
    importance = len(truth) * F.normalize(1 / truth.bincount()[truth].double(), p=1, dim=0)

    def cost(weights: np.ndarray) -> float:
        surprise = F.nll_loss(fuse(answers, torch.from_numpy(weights).expand(pathways), prior), truth, reduction="none")
        return float(importance @ surprise) + PRIOR_STRENGTH * float(((weights - start) ** 2).sum())

    best = minimize(cost, start, bounds=[(0, None)] * len(start)).x
    return held_out.new_tensor(np.resize(best, pathways).tolist())
