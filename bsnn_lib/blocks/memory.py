"""A short memory for transforms that learn nothing, since a study shows many models the same test images."""

import hashlib
from collections.abc import Callable
from functools import wraps

from torch import Tensor

MOST_BYTES = 400_000_000


def remembered(transform: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """`transform`, a function of its batch alone, keeping its latest results up to `MOST_BYTES`."""
    results: dict[tuple, Tensor] = {}

    @wraps(transform)
    def recall(batch: Tensor) -> Tensor:
        key = batch.shape, batch.dtype, batch.device, hashlib.sha256(batch.cpu().numpy().tobytes()).digest()
        result = results.pop(key, None)
        results[key] = result = transform(batch) if result is None else result
        while sum(kept.nbytes for kept in list(results.values())) > MOST_BYTES:
            results.pop(next(iter(results)), None)
        return result.clone()

    return recall
