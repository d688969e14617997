"""Re-selection in BSNNPlus: can a candidate's examples, between them, account for every piece of the image?"""

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.blocks.position import centres_of

STIFFNESS = 1.75


def pieces(episodic: Tensor) -> tuple[Tensor, Tensor]:
    """Each place's descriptor (n, s², d), and its share of the ink (n, s²)."""
    patches = F.unfold(episodic.permute(0, 3, 1, 2), 3, padding=1).mT
    strength = patches.norm(dim=2, keepdim=True)
    at = centres_of(episodic.shape[1], episodic.device)
    places = STIFFNESS * torch.cartesian_prod(at, at).expand(len(patches), -1, -1)
    shapes = patches / (strength + 0.3 * strength.mean(1, keepdim=True) + 1e-6)
    return torch.cat([shapes, places], dim=2), F.normalize(strength[..., 0], p=1)


def mismatch(image: Tensor, examples: Tensor) -> Tensor:
    """From episodic maps (s, s, k) and (candidates, m, s, s, k): what each candidate leaves unexplained, (candidates, s, s)."""
    own, share = pieces(image[None])
    theirs = pieces(examples.flatten(0, 1))[0].reshape(len(examples), -1, own.shape[2])
    return (torch.cdist(theirs, own).amin(1) ** 4 * share).view(-1, *image.shape[:2])
