"""The Neocognitron's cells. A layer is (n, planes, h, h), and all the cells of a plane share their weights.

Below, k is an input plane, j an output plane, n a position, v an offset, and φ(x) = max(x, 0).
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import gaussian


@dataclass
class Planes:
    """The weights of one S layer."""

    a: Tensor  # excitatory and learnt: (j, k, window, window)
    b: Tensor  # inhibitory and learnt: (j,)
    c: Tensor  # the Vc cells', fixed: (window, window), summing to 1 over the window and the k input planes


def mask(window: int, edge: float) -> Tensor:
    """Fixed weights that fall with distance, edge^(|v| / half-width), scaled to sum to 1: (window, window)."""
    at = torch.linspace(-1, 1, window)
    weights = edge ** torch.hypot(at[:, None], at)
    return weights / weights.sum()


def bell(window: int, sigma: float) -> Tensor:
    """The later network's fixed weights, a Gaussian that sums to 1: (window, window)."""
    profile = gaussian(torch.arange(window) - window // 2, sigma)
    return profile[:, None] * profile / profile.sum() ** 2


def fields(u: Tensor, window: int) -> Tensor:
    """Every cell's receptive field, with silent cells beyond the edge: (n, h, h, k, window, window)."""
    return F.pad(u, [window // 2] * 4).unfold(2, window, 1).unfold(3, window, 1).movedim(1, 3)


def vc_cells(u: Tensor, c: Tensor, pad: int) -> Tensor:
    """Vc(n) = sqrt(Σ_k,v c(v) u(k, n+v)²): one plane."""
    return F.conv2d((u * u).sum(1, keepdim=True), c[None, None], padding=pad).clamp_(min=0).sqrt_()


def s_cells(u: Tensor, planes: Planes, r: float, pad: int) -> Tensor:
    """S(j, n) = r φ((1 + e) / (1 + r/(1+r) b(j) Vc(n)) − 1), where e = Σ_k,v a(j, k, v) u(k, n+v)."""
    inhibition = (vc_cells(u, planes.c, pad).movedim(1, 3) * (r / (1 + r) * planes.b)).movedim(3, 1)
    excess = F.conv2d(u, planes.a, padding=pad).sub_(inhibition).relu_()
    return excess.div_(inhibition.add_(1)).mul_(r)


def subtractive_s_cells(u: Tensor, planes: Planes, theta: float) -> Tensor:
    """The later network's S(j, n) = φ(e − θ Vc(n)) / (1 − θ). Every b is 1."""
    pad = len(planes.c) // 2
    excitation = F.conv2d(u, planes.a / (1 - theta), padding=pad)
    return excitation.sub_(vc_cells(u, planes.c, pad), alpha=theta / (1 - theta)).relu_()


def edge_cells(images: Tensor, directions: int = 8, theta: float = 0.4) -> Tensor:
    """The later network's S1, φ(g·direction − θ|g|) / (1 − θ), where g is the smoothed gradient of (n, 1, h, h)."""
    at = torch.arange(-2.0, 3.0, device=images.device)
    slope = gaussian(at, 1)[:, None] * at * gaussian(at, 1)
    gx, gy = F.conv2d(images, torch.stack([slope, slope.T])[:, None] / slope.abs().sum(), padding=2).split(1, dim=1)
    angles = torch.arange(directions, device=images.device)[:, None, None] * 2 * math.pi / directions
    along = (gx * angles.cos()).addcmul_(gy, angles.sin())
    return along.sub_((gx * gx + gy * gy).sqrt_(), alpha=theta).relu_().div_(1 - theta)


def pool(s: Tensor, d: Tensor, stride: int, pad: int) -> Tensor:
    """A C-cell's excitation, E(j, n) = Σ_v d(v) S(j, n+v)."""
    # Filtering each plane alone is several times faster with the planes innermost in memory.
    s = s.contiguous(memory_format=torch.channels_last)
    return F.conv2d(s, d.to(s.device).expand(s.shape[1], 1, -1, -1), stride=stride, padding=pad, groups=s.shape[1])


def c_cells(excitation: Tensor, alpha: float) -> Tensor:
    """C = ψ((1 + E) / (1 + Vs) − 1), where Vs is E's mean over planes and ψ(x) = φ(x) / (α + φ(x))."""
    vs = excitation.mean(1, keepdim=True)
    excess = (excitation - vs).relu_()
    return excess / (excess + alpha * (1 + vs))


def root_c_cells(excitation: Tensor) -> Tensor:
    """The later network's C = sqrt(φ(E − Vs))."""
    return (excitation - excitation.mean(1, keepdim=True)).relu_().sqrt_()


def interpolate(p: Tensor, s: Tensor) -> Tensor:
    """The best cosine between an input and any vector on a line between two of m reference vectors.

    p, (..., m), holds the input's cosines with them and s, (..., m, m), their cosines with one another. A pair
    scores sqrt((p² − 2pqs + q²) / (1 − s²)) if the nearest point lies between its ends, and max(p, q) if not.
    """
    p, q = p[..., :, None], p[..., None, :]
    # The same, as p² + (q − ps)² / (1 − s²), stays accurate when the two vectors nearly coincide.
    beyond = q - p * s
    between = (p * p + beyond * beyond / (1 - s * s).clamp(min=1e-4)).sqrt()
    return torch.where((beyond > 0) & (p > q * s), between, p).amax((-2, -1))
