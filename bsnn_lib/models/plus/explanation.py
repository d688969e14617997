"""The evidence behind one answer of BSNNPlus, as pictures."""

from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.models.plus.matching import unexplained
from bsnn_lib.models.plus.recogniser import Recogniser
from bsnn_lib.models.plus.symbols import Symbols


@dataclass
class Explanation:
    """Why one image got its answer. All pictures are ink on black, and all maps cover the whole of `seen`."""

    seen: np.ndarray  # (32, 32): the image as the semantic pathway viewed it
    parts: np.ndarray  # (k, w, w): pictures of the semantic parts that respond most to it
    part_maps: np.ndarray  # (k, s, s): where each responds
    candidates: np.ndarray  # (c,): the leading labels, the answer first
    first_look: np.ndarray  # (c,): their probabilities before re-selection
    probabilities: np.ndarray  # (c,): and as `predict_proba` gives them
    nearest: np.ndarray  # (c, 32, 32): each one's nearest training example
    mismatch: np.ndarray  # (c, s, s): the pieces of the image that each one's examples cannot account for
    reselected: bool  # whether the call was close enough for the mismatch to count


def explained(first: Recogniser, symbol: Symbols, proba: Tensor, labels: np.ndarray, reselect: bool) -> Explanation:
    """For one symbol, which the model gave the (1, classes) `proba`."""
    pathways, exemplars, reselection = first.shapes.ink, first.exemplars, first.reselection
    vision, scores = pathways.vision, first.first_look(symbol)[0]
    seen, (proba, candidates) = vision.ink(symbol), proba.topk(min(reselection.candidates, len(labels)))
    nearest = exemplars.nearest(pathways.encode(seen), candidates, reselection.matched)
    viewed = vision.view("semantic", seen)
    maps = vision.part_maps(viewed)[0].permute(2, 0, 1)
    maps = maps[maps.square().sum((1, 2)).topk(6).indices]
    # A part is pictured by the patches of this image that excite it most.
    windows = F.unfold(viewed[:, None], 10, padding=4, stride=2)[0].T
    cost, index = exemplars.match(vision, unexplained, seen, nearest)[0], exemplars.pieces_of(vision, seen)[0, :, -1]
    cost = cost.new_zeros(len(cost), maps[0].numel()).index_copy(1, index.long(), cost)
    arrays = {
        "seen": viewed[0],
        "parts": (F.normalize(maps.flatten(1) ** 4, p=1) @ windows).view(-1, 10, 10),
        "part_maps": maps,
        "nearest": vision.view("semantic", exemplars.ink(vision, nearest[0, :, 0])),
        "mismatch": cost.unflatten(1, maps.shape[1:]),
        "first_look": first.calibration.proba(scores).gather(1, candidates)[0],
        "probabilities": proba[0],
    }
    return Explanation(
        **{name: values.cpu().numpy() for name, values in arrays.items()},
        candidates=labels[candidates[0].tolist()],
        reselected=bool(reselect and len(reselection.close_calls(pathways, scores))),
    )
