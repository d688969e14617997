"""The convolutional restricted Boltzmann machine (section III-B, equations 1–3), and how it learns."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from bsnn_lib.imaging.chunks import NATIVE_BFLOAT16

# Odds are kept between these powers of 2. Four of the largest still fit in float32, and smaller ones would soon be
# subnormal numbers, which are slow to multiply.
SMALLEST_POWER, LARGEST_POWER = -60.0, 120.0


class DivergenceError(ArithmeticError, ValueError):
    """Contrastive divergence made the reconstructions explode."""


def pools(hidden: Tensor) -> Tensor:
    """A view of (n, k, h, w) hidden units as (2, 2, n, h/2, w/2, k): the four members of each pool come first."""
    return hidden.unflatten(2, (-1, 2)).unflatten(4, (-1, 2)).permute(3, 5, 0, 2, 4, 1)


@dataclass
class CRBM:
    """Gaussian visible units (n, c, v, v), and binary hidden units (n, k, v - w + 1, v - w + 1) in pools of 2×2.

    A convolution runs in the precision of its input. Probabilities and correlations come in that of the weights.
    On a map of odd side, the last pools are smaller.
    """

    weight: Tensor  # W: (k, c, w, w)
    hidden_bias: Tensor  # b: (k,)
    visible_bias: Tensor  # a: a scalar

    def _odds(self, visible: Tensor) -> tuple[Tensor, Tensor]:
        """exp(W̃ * v + b) for each hidden unit, and its sum over each pool."""
        # exp2 takes a quarter of the time of exp.
        weight, bias = _laid_out(self.weight / math.log(2), visible), (self.hidden_bias / math.log(2)).to(visible)
        odds = F.conv2d(visible, weight, bias).to(self.weight).clamp_(SMALLEST_POWER, LARGEST_POWER).exp2_()
        return odds, F.avg_pool2d(odds, 2, ceil_mode=True, divisor_override=1)

    def hidden(self, visible: Tensor) -> Tensor:
        """P(h = 1 | v): a softmax over a pool's four units and "all off", as equation 2 allows one unit at most."""
        odds, total = self._odds(visible)
        return odds.div_(F.interpolate(total.add_(1), scale_factor=2)[..., : odds.shape[2], : odds.shape[3]])

    def pooled(self, visible: Tensor) -> Tensor:
        """P(p = 1 | v): that some unit of the pool is on."""
        total = self._odds(visible)[1]
        return total.div_(total + 1)

    def free_energy(self, visible: Tensor) -> Tensor:
        """-log Σ_h exp(-E(v, h)) for each image, with E from equation 1."""
        drive = F.conv2d(visible, self.weight, self.hidden_bias)
        whole = F.pad(drive, (0, drive.shape[3] % 2, 0, drive.shape[2] % 2), value=-math.inf)
        pooled = F.softplus(pools(whole).logsumexp((0, 1)), threshold=50)
        return (visible**2 / 2 - self.visible_bias * visible).sum((1, 2, 3)) - pooled.sum((1, 2, 3))

    def reconstruct(self, hidden: Tensor, s: Tensor | None = None) -> Tensor:
        """Equation 3, Σ_k s_k (W^k * H^k), plus the visible bias. Without `s`, (k,) or (n, k), every s_k is 1."""
        if s is not None:
            hidden = hidden * s[..., None, None]
        _, channels, _, width = self.weight.shape
        if channels > 1:
            return F.conv_transpose2d(hidden, _laid_out(self.weight, hidden)).add_(self.visible_bias)
        # Onto one channel, it is six times faster to convolve with each of the filters' columns, and add the results
        # with the j-th shifted by j pixels. Padding their rows, and reading them back one pixel shorter, shifts them.
        columns = F.conv2d(hidden, _laid_out(self.weight.flip(2).permute(3, 0, 2, 1), hidden), padding=(width - 1, 0))
        shifted = F.pad(columns.transpose(1, 2), (0, width)).flatten(2)[..., :-width].unflatten(2, (width, -1))
        return shifted.sum(2)[:, None].add_(self.visible_bias)

    def reconstruction_error(self, visible: Tensor) -> float:
        """‖v - v'‖² / ‖v‖², with v' reconstructed from the hidden probabilities."""
        return float((self.reconstruct(self.hidden(visible)) - visible).square().sum() / visible.square().sum())

    def correlation(self, visible: Tensor, hidden: Tensor) -> Tensor:
        """Σ h v over images and positions, shaped like W. For h = P(h | v) it is -∂(free energy)/∂W."""
        visible = _laid_out(visible, visible) if visible.shape[1] == 1 else visible
        return conv2d_weight(visible, self.weight.shape, hidden.to(visible)).to(self.weight)


def _laid_out(tensor: Tensor, maps: Tensor) -> Tensor:
    """A copy in the maps' precision, and channels-last, which is the fastest layout."""
    # `to` and `contiguous` would leave the strides of a single channel as they are.
    return torch.empty_like(tensor, dtype=maps.dtype, memory_format=torch.channels_last).copy_(tensor)


def _uniform(shape: torch.Size, generator: torch.Generator) -> Tensor:
    """Random numbers between 0 and 1, in steps of 2⁻¹⁶. Drawing takes one thread only, so each 64 bits make four."""
    bits = torch.empty(shape.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None, generator=generator)
    return bits.view(torch.int16)[: shape.numel()].view(shape).float().add_(2**15 + 0.5).div_(2**16)


def sample_hidden(probabilities: Tensor, generator: torch.Generator) -> Tensor:
    """Hidden states with at most one unit on in each pool, from one random number per pool."""
    height, width = probabilities.shape[2:]
    if height % 2 or width % 2:
        return sample_hidden(F.pad(probabilities, (0, width % 2, 0, height % 2)), generator)[..., :height, :width]
    states = torch.empty_like(probabilities)
    members, chosen = pools(probabilities), pools(states)
    # The number falls in the first member's share of 0..1, or the second's, and so on, or beyond them all.
    left = _uniform(members.shape[2:], generator).to(probabilities)
    passed = torch.zeros_like(left)
    for row, column in (0, 0), (0, 1), (1, 0), (1, 1):
        reached = torch.lt(left.sub_(members[row, column]), 0, out=torch.empty_like(left))
        torch.sub(reached, passed, out=chosen[row, column])
        passed = reached
    return states


@dataclass
class ContrastiveDivergence:
    """CD-1 with momentum. Plain CD diverges here, so steps are clipped and the biases hold the units sparse."""

    steps: int = 100
    batch: int = 16
    rate: float = 0.03
    momentum: float = 0.5
    activity: float = 0.02  # the mean probability of a hidden unit that the biases aim for
    largest_step: float = 1.0  # the norm of one filter's gradient
    bfloat16: bool = NATIVE_BFLOAT16  # for the convolutions; its rounding is far below the noise of sampling

    def train(self, crbm: CRBM, data: Tensor, generator: torch.Generator) -> list[float]:
        """Change `crbm` in place. Return each step's relative squared error, reconstructing from sampled states."""
        # With one channel the convolutions are too light for bfloat16 to repay its conversions.
        precision = torch.bfloat16 if self.bfloat16 and data.is_cpu and data.shape[1] > 1 else data.dtype
        power = float(torch.linalg.vector_norm(data, dim=(1, 2, 3)).square().mean()) / data[0].numel()
        rows, velocity = data.permute(0, 2, 3, 1).contiguous(), torch.zeros_like(crbm.weight)
        errors = data.new_zeros(self.steps)
        for step in range(self.steps):
            drawn = torch.randint(len(data), (self.batch,), generator=generator).to(data.device)
            visible = rows.index_select(0, drawn).permute(0, 3, 1, 2).to(precision)
            hidden = crbm.hidden(visible)
            recalled = crbm.reconstruct(sample_hidden(hidden, generator).to(precision))
            gradient = crbm.correlation(visible, hidden) - crbm.correlation(recalled, crbm.hidden(recalled))
            gradient /= hidden[:, 0].numel() * self.activity
            velocity.mul_(self.momentum).add_(gradient.renorm(2, 0, self.largest_step), alpha=self.rate)
            crbm.weight += velocity
            residual = visible.sub_(recalled).to(data).permute(0, 2, 3, 1).flatten()
            errors[step] = residual @ residual / len(residual)
            crbm.visible_bias += self.rate * residual.mean()
            active = hidden.permute(0, 2, 3, 1).flatten(0, 2).mean(0)
            crbm.hidden_bias += 0.2 * (self.activity / active).log().clamp(-1, 1)
        # The filters have had time to move, yet do worse than a blank image would, by over the visible units' variance.
        if self.rate * self.steps >= 3 and not errors[-(self.steps // 5 + 1) :].mean() < power + 1:
            raise DivergenceError(
                f"contrastive divergence diverged: the reconstruction error went from {errors[0] / power:.3g} to "
                f"{errors[-1] / power:.3g}. The learning rate ({self.rate}) is too high for this input"
            )
        return (errors / power).tolist()
