"""Block 6: when candidates are close, attend to the features that tell them apart (section III-F)."""

import math

import torch
from torch import Tensor


def candidates_of(log_proba: Tensor, closeness: float) -> Tensor:
    """(n, classes) booleans: who has `closeness` of the leader's probability. Two or more make an image ambiguous."""
    return log_proba >= log_proba.amax(1, keepdim=True) + math.log(closeness)


def significance(weight: Tensor, blocks: int) -> Tensor:
    """Each block's summed |w_a - w_b|, averaged over the pairs of candidates: (d, candidates) to (blocks,)."""
    count = weight.shape[1]
    # In sorted order, the i-th weight is the larger of i pairs and the smaller of count - 1 - i.
    signs = 2 * torch.arange(count).to(weight) - (count - 1)
    return (weight.sort(dim=1).values @ signs).reshape(blocks, -1).sum(1) / math.comb(count, 2)


def selected_blocks(weight: Tensor, blocks: int) -> Tensor:
    """The blocks of more than average significance."""
    scores = significance(weight, blocks)
    return scores > scores.mean()


def columns_of(selected: Tensor, d: int) -> Tensor:
    """Which of d features lie in the selected blocks."""
    return selected.repeat_interleave(d // len(selected))


def attend(features: Tensor, selected: Tensor, concepts: Tensor) -> Tensor:
    """Keep the selected blocks of (n, d) features. The others take the mean of the (candidates, d) concepts.

    That mean favours no candidate, whereas zero would count as evidence that a feature is absent.
    """
    return torch.where(columns_of(selected, features.shape[1]), features, concepts.mean(0))


def share_out(log_proba: Tensor, candidates: Tensor, second_look: Tensor) -> Tensor:
    """Give the candidates' probabilities to them again in the order of `second_look`; all are (n, classes).

    The second look only ranks the candidates, so the model stays as unsure as it was.
    """
    ranking = torch.where(candidates, second_look - second_look.amin(1, keepdim=True) + 1, log_proba).argsort(1)
    return torch.empty_like(log_proba).scatter_(1, ranking, log_proba.sort(1).values)
