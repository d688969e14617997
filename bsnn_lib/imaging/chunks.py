"""Working through many rows a few at a time."""

from collections.abc import Callable

from torch import Tensor


def in_chunks(function: Callable[[Tensor], Tensor], rows: Tensor, size: int = 100) -> Tensor:
    """`function(rows)`, computed in chunks that stay in the CPU's caches.

    Each result is written into its place. Collecting them for `torch.cat` would take a second copy of the whole, and
    would leave the heap in fragments that can add up to gigabytes.
    """
    first = function(rows[:size])
    results = first.new_empty(len(rows), *first.shape[1:])
    results[:size] = first
    for start in range(size, len(rows), size):
        results[start : start + size] = function(rows[start : start + size])
    return results
