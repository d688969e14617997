"""Train the finder on generated pages alone: `python -m tools.train_finder WEIGHTS`.

Other processes draw the tiles. A tile takes longer to draw than to learn from, so each is shown several times, through
another camera each time.
"""

import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import typer
from safetensors.torch import load_file
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from bsnn_lib.teaching.pages.network import IDEAL, SMALLEST, Finder, Maps
from tools.hands import Typefaces, hand
from tools.pages import TILE, Tile, tile
from tools.weights import store

SHOWINGS = 16
KEPT = 2000  # The tiles of so many steps are kept to choose from.


class Tiles(IterableDataset):
    def __init__(self, fonts: Path | None, seed: int) -> None:
        self.typefaces, self.seed = Typefaces(fonts), seed

    def __iter__(self) -> Iterator[Tile]:
        worker = get_worker_info()
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        hands = [hand(rng, self.typefaces)]
        while True:
            hands = [*hands[-100:], hand(rng, self.typefaces)]
            yield from (tile(rng, hands) for _ in range(5))


def photographed(grey: Tensor, finest: Tensor) -> Tensor:
    """(n, 1, h, w) tones through a camera or a scanner: uneven light, a shadow's edge, blur, a halo and noise."""
    count, shape = len(grey), grey.shape[2:]

    def uniform(low: float = 0, high: float = 1) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, 1, 1, device=grey.device)

    def noise(cells: int) -> Tensor:
        return F.interpolate(torch.randn(count, 1, cells, cells, device=grey.device), shape, mode="bilinear")

    def blurred(values: Tensor, sigma: Tensor) -> Tensor:
        kernel = (-0.5 * (torch.arange(-5, 6, device=grey.device) / sigma) ** 2).softmax(3)
        rows = F.conv2d(F.pad(values.transpose(0, 1), (5, 5, 5, 5), "replicate"), kernel, groups=count)
        return F.conv2d(rows, kernel.transpose(2, 3), groups=count).transpose(0, 1)

    camera, contrast = uniform() < 0.7, (grey.amax((2, 3), True) - grey.amin((2, 3), True)).clamp(0.2)
    shadow = (uniform() < 0.25) * uniform(0, 0.5) * (noise(2) * 40 ** uniform()).sigmoid()
    grey = grey * (1 + camera * (0.12 * uniform() ** 2 * noise(3) - shadow))
    sigma = 0.25 + camera * uniform() ** 2 * (0.065 * finest.view(-1, 1, 1, 1)).clamp(0, 2)
    grey = blurred(grey, sigma)
    grey = grey + (uniform() < 0.25) * uniform(0, 1.2) * (grey - blurred(grey, uniform(1, 2.5)))
    grain = sum(uniform() ** 3 * noise(cells) for cells in (20, 64, 128)) + uniform() ** 2 * torch.randn_like(grey)
    grey = grey + camera * contrast * 0.045 / (0.6 + sigma) * grain
    return grey.clamp(0, 1) ** (1.6 ** uniform(-1, 1))


def batches(tiles: Tiles, size: int, side: int, workers: int, device: str) -> Iterator[list[Tensor]]:
    """Without end: squares of this `side`, their ink, and the other targets. Some are strips, mirrored or turned."""
    fresh = max(size // SHOWINGS, 1)
    kept: list[Tensor] = []
    rng = np.random.default_rng(tiles.seed)
    for step, new in enumerate(DataLoader(tiles, fresh, num_workers=workers, pin_memory=device != "cpu")):
        if not kept:
            kept = [part.new_empty((KEPT * fresh, *part.shape[1:]), device=device) for part in new]
        for pool, part in zip(kept, new, strict=True):
            pool[step % KEPT * fresh :][:fresh].copy_(part, non_blocking=True)
        chosen = torch.randint(min(step + 1, KEPT) * fresh, (size,), device=device)
        grey, ink, targets, finest = (pool[chosen] for pool in kept)
        top, left = rng.integers((TILE - side) // 2 + 1, size=2).tolist()
        grey, ink = (values[:, 2 * top :, 2 * left :][:, :side, :side] for values in (grey, ink))
        targets = targets[..., top:, left:][..., : side // 2, : side // 2]
        grey, ink, targets = grey[:, None] / 255, ink / 255, targets.float()
        if rng.random() < 0.3:
            grey, ink, targets = grey.flip(-1), ink.flip(-1), targets.flip(-1)
            targets[:, 1] *= -1
        if rng.random() < 0.08:
            grey, ink, targets = grey.mT, ink.mT, torch.stack([targets[:, plane].mT for plane in (0, 2, 1, 3, 4)], 1)
        if rng.random() < 0.15:
            rows = int(rng.choice([48, 64, 96]))
            grey, ink, targets = grey[..., -rows:, :], ink[..., -rows:, :], targets[..., -rows // 2 :, :]
        yield [photographed(grey, finest), ink, targets]


def losses(maps: Maps, ink: Tensor, targets: Tensor) -> Tensor:
    """Of the ink, the centres, the offsets and the sizes."""
    centres, offsets, sizes, weights = targets[:, 0], targets[:, 1:3], targets[:, 3], targets[:, 4]
    readable = weights * (sizes > math.log(0.8 * SMALLEST / IDEAL))
    missed = (maps.offsets - offsets).abs().sum(1) / (IDEAL * sizes.exp())
    return torch.stack(
        [
            5 * F.binary_cross_entropy_with_logits(maps.ink, ink),
            25 * F.binary_cross_entropy_with_logits(maps.centres, centres),
            5 * (missed * readable).sum() / (readable.sum() + 1),
            ((maps.sizes - sizes).abs() * weights).sum() / (weights.sum() + 1),
        ]
    )


def train(finder: Finder, examples: Iterator[list[Tensor]], steps: int, rate: float, weights: Path) -> None:
    """The weights are written as it goes."""
    optimiser = torch.optim.AdamW(finder.parameters(), weight_decay=0.03, fused=True)
    recent, start = [], time.monotonic()
    for step, (grey, ink, targets) in zip(range(1, steps + 1), examples, strict=False):
        optimiser.param_groups[0]["lr"] = rate * min(step / (0.04 * steps), 1 - (step - 1) / steps)
        with torch.autocast(grey.device.type, torch.bfloat16):
            maps = finder(grey)
        parts = losses(maps, ink, targets)
        optimiser.zero_grad()
        parts.sum().backward()
        torch.nn.utils.clip_grad_norm_(finder.parameters(), 2)
        optimiser.step()
        recent.append(parts.detach())
        if step % 500 == 0 or step == steps:
            means, seconds = torch.stack(recent).mean(0).cpu().numpy().round(3), time.monotonic() - start
            print(f"step {step}, {seconds:.0f} s: ink, centres, offsets, sizes {means}", flush=True)
            store(finder, weights)
            recent.clear()


def main(
    weights: Path,
    fonts: Path | None = None,
    start: Path | None = None,
    steps: int = 30_000,
    batch: int = 128,
    side: int = TILE,
    rate: float = 0.006,
    seed: int = 0,
    workers: int = (os.cpu_count() or 1) - 1,
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
) -> None:
    """Train the finder, afresh or from the weights START, with Matplotlib's fonts and those in the folder FONTS."""
    torch.manual_seed(seed)
    finder = Finder().to(device)
    if start:
        finder.load_state_dict(load_file(start))
    train(finder, batches(Tiles(fonts, seed), batch, side, workers, device), steps, rate, weights)


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    typer.run(main)
