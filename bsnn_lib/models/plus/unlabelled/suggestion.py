"""Which images of a pile are most worth labelling."""

from numbers import Integral
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from bsnn_lib.datasets.arrays import are_blank, checked_images, unit_range
from bsnn_lib.imaging.chunks import single_precision
from bsnn_lib.imaging.records import pixels_of
from bsnn_lib.models.parameters import random_numbers
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.models.plus.retina import retina
from bsnn_lib.models.plus.unlabelled.graph import Coder, diffuse, distinct, neighbour_graph
from bsnn_lib.models.plus.unlabelled.pile import as_pile
from bsnn_lib.models.plus.vision import Vision
from bsnn_lib.progress import progress

CANDIDATES, COVERED = 2000, 3000  # how many images may be chosen, and how many stand for the pile


@single_precision()
def suggest(pile: Any, n: int, model: BSNNPlus | None = None, *, random_state: int | None = 0) -> np.ndarray:
    """The indices of the `n` images most worth labelling, the best first. It needs no labels and no count of classes.

    Each is typical of a part of the pile that the earlier ones leave uncovered. With a fitted `model`, the parts that
    it is unsure of or finds unfamiliar count most. Blanks, repeats and the model's own examples are passed over.
    For a folder, the indices are those of `read_pile(folder).files`.
    """
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a whole number of at least 1, not {n!r}")
    if model is not None and not isinstance(model, BSNNPlus):
        raise ValueError(f"model must be a fitted BSNNPlus, not {type(model).__name__}")
    drawn = random_numbers(random_state).randint(2**31 - 1)
    images = checked_images(as_pile(pile), allow_blank=True)
    rows = np.flatnonzero(~are_blank(images))
    if len(rows) and model is not None:
        rows = rows[~model.holds(images[rows])]
    if len(rows):
        step = 1 + 2**20 // pixels_of(images)[0].size
        chunks = progress(np.split(rows, range(step, len(rows), step)), "looking at the pile")
        seen = torch.cat([retina(torch.from_numpy(unit_range(images[some]))) for some in chunks])
        rows, seen = rows[kept := distinct(seen)], seen[kept]
    if n > len(rows):
        raise ValueError(f"asked for {n} images, but only {len(rows)} are neither blank, repeated nor already taught")
    if len(rows) == 1:
        return rows

    generator = torch.Generator().manual_seed(int(random_state if isinstance(random_state, Integral) else drawn))
    codes = Coder.fit(Vision.fit(seen, generator), seen, generator).encode(seen)
    graph = neighbour_graph(codes.numpy(), min(10, 2 + len(rows) // n // 2))
    # Noise that has diffused is alike at two images as far as walks from them overlap. The long walk tells the
    # clusters apart, and the short one finds the middle of each.
    steps, noise = min(128, 1 + len(rows) // n // 4), torch.randn(len(rows), 256, generator=generator).numpy()
    near = diffuse(graph, noise, 1 + steps // 8)
    far = diffuse(graph, near, steps)
    places = torch.cat([F.normalize(torch.from_numpy(near)), 2 * F.normalize(torch.from_numpy(far))], dim=1)

    order = torch.randperm(len(rows), generator=generator)[: max(COVERED, int(n))]
    need = torch.ones(len(order))
    if model is not None:
        proba, familiar = model.assess(images[rows[order]])
        need = torch.tensor(1.01 - proba.max(1) + ~familiar).float()
    candidates = order[: max(CANDIDATES, int(n))]
    likeness = places[candidates] @ places[order[:COVERED]].T
    covered = torch.zeros(likeness.shape[1])
    chosen: list[int] = []
    for _ in progress(range(n), "choosing"):
        gain = (likeness - covered).relu_() @ need[:COVERED] * need[: len(candidates)] ** 0.25
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        covered = covered.maximum(likeness[chosen[-1]])
    return rows[candidates[chosen].numpy()]
