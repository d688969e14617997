"""Train the reader on generated pictures alone: `python -m tools.train_reader WEIGHTS`.

The same seed gives the same weights on one processor and one number of threads. tests/test_reader.py then tries them on
pictures that this generator did not make.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import typer
from torch import Tensor

from bsnn_lib.imaging.chunks import NATIVE_BFLOAT16
from bsnn_lib.progress import progress
from bsnn_lib.teaching.reader.network import Reader, network_input
from tools.scenes import Scene, picture_of, wanted_ink
from tools.shapes import symbol, writing
from tools.weights import store

BATCH = 32
SHOWINGS = 4  # A picture takes longer to make than to learn from, so each is shown several times.


def batches(steps: int, rng: np.random.Generator) -> Iterator[list[Tensor]]:
    """Without end: planes, facts, ink, and what each picture holds."""
    symbols = [symbol(rng) for _ in progress(range(min(steps, 30_000)), "drawing symbols")]
    pages = [writing(symbols, rng) for _ in range(len(symbols) // 15 + 1)]
    while True:
        scenes = (Scene(symbols, pages, rng) for _ in range(BATCH * min(steps, 200)))
        examples = [(*network_input(picture_of(scene))[:2], wanted_ink(scene), scene.holds) for scene in scenes]
        for _ in range(SHOWINGS):
            for chosen in rng.permutation(len(examples)).reshape(-1, BATCH):
                yield [torch.from_numpy(np.stack(part)) for part in zip(*(examples[i] for i in chosen), strict=True)]


def loss(logits: Tensor, verdicts: Tensor, ink: Tensor, holds: Tensor) -> Tensor:
    """The cross-entropy of each pixel and of what the picture holds, plus the share of the ink that was missed."""
    seen = logits.sigmoid()
    # As a share of the ink, so that a small symbol on a page counts as much as a large one.
    missed = (seen - ink).square().sum((1, 2)) / ((seen.square() + ink.square()).sum((1, 2)) + 2)
    return 3 * F.binary_cross_entropy_with_logits(logits, ink) + missed.mean() + 0.2 * F.cross_entropy(verdicts, holds)


def trained(steps: int, seed: int) -> Reader:
    torch.manual_seed(seed)
    reader, examples = Reader(), batches(steps, np.random.default_rng(seed))
    optimiser = torch.optim.AdamW(reader.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, total_steps=steps, pct_start=0.1)
    for _ in progress(range(steps), "training the reader"):
        planes, facts, ink, holds = next(examples)
        with torch.autocast("cpu", torch.bfloat16, enabled=NATIVE_BFLOAT16):
            logits, verdicts = reader(planes, facts)
        optimiser.zero_grad()
        loss(logits.float(), verdicts.float(), ink, holds).backward()
        optimiser.step()
        schedule.step()
    return reader


def main(weights: Path, steps: int = 50_000, seed: int = 0) -> None:
    """Train the reader, in about half an hour on one core, and write its WEIGHTS."""
    store(trained(steps, seed), weights)


if __name__ == "__main__":
    typer.run(main)
