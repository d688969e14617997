"""Rebuilds the reader's weights from generated pictures alone: python -m bsnn_lib.teaching.reader.training"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import typer
from safetensors.torch import save
from torch import Tensor

from bsnn_lib.atomic import write
from bsnn_lib.progress import progress
from bsnn_lib.teaching.reader.network import WEIGHTS, Reader, glance
from bsnn_lib.teaching.reader.scenes import Scene
from bsnn_lib.teaching.reader.shapes import symbol, writing

BATCH = 32
SHOWINGS = 4  # A picture takes longer to make than to learn from, so each is shown several times.


def batches(steps: int, rng: np.random.Generator) -> Iterator[list[Tensor]]:
    """Without end: planes, facts, ink, and what each picture holds."""
    symbols = [symbol(rng) for _ in progress(range(min(steps, 30_000)), "drawing symbols")]
    pages = [writing(symbols, rng) for _ in range(len(symbols) // 15 + 1)]
    while True:
        scenes = (Scene(symbols, pages, rng) for _ in range(BATCH * min(steps, 200)))
        examples = [(*glance(scene.picture()), scene.ink(), scene.holds) for scene in scenes]
        for _ in range(SHOWINGS):
            for chosen in rng.permutation(len(examples)).reshape(-1, BATCH):
                yield [torch.from_numpy(np.stack(part)) for part in zip(*(examples[i] for i in chosen), strict=True)]


def loss(logits: Tensor, verdicts: Tensor, ink: Tensor, holds: Tensor) -> Tensor:
    seen = logits.sigmoid()
    # As a share of the ink, so that a small symbol on a page counts as much as a large one.
    missed = (seen - ink).square().sum((1, 2)) / ((seen.square() + ink.square()).sum((1, 2)) + 2)
    return 3 * F.binary_cross_entropy_with_logits(logits, ink) + missed.mean() + 0.2 * F.cross_entropy(verdicts, holds)


def train(output: Path = WEIGHTS, steps: int = 50_000, seed: int = 0, bfloat16: bool = True) -> None:
    """Train the reader. On a processor without bfloat16 instructions, --no-bfloat16 is faster."""
    torch.manual_seed(seed)
    reader, examples = Reader(), batches(steps, np.random.default_rng(seed))
    optimiser = torch.optim.AdamW(reader.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, total_steps=steps, pct_start=0.1)
    for _ in progress(range(steps), "training the reader"):
        planes, facts, ink, holds = next(examples)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            logits, verdicts = reader(planes, facts)
        optimiser.zero_grad()
        loss(logits.float(), verdicts.float(), ink, holds).backward()
        optimiser.step()
        schedule.step()
    weights = {name: values for name, values in reader.state_dict().items() if values.is_floating_point()}
    write(output, save({name: values.half().contiguous() for name, values in weights.items()}))


if __name__ == "__main__":
    typer.run(train)
