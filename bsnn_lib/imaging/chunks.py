"""Working through many rows a few at a time, and the precision of that work."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")
# Without both the instructions and a oneDNN that may use them, bfloat16 is slower than float32.
NATIVE_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16") and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def chunk_size(on_cpu: int, device: torch.device | str) -> int:
    """Small chunks stay in a CPU's caches, but an accelerator would spend its time waiting for the next one."""
    return on_cpu if torch.device(device).type == "cpu" else 32 * on_cpu


def in_chunks(function: Callable[[Tensor], Tensor], rows: Tensor, size: int = 100) -> Tensor:
    """`function(rows)`, computed `size` rows at a time on a CPU, and more on other devices.

    Each result is written into its place. Collecting them for `torch.cat` would take a second copy of the whole, and
    would leave the heap in fragments that can add up to gigabytes.
    """
    size = chunk_size(size, rows.device)
    first = function(rows[:size])
    results = first.new_empty(len(rows), *first.shape[1:])
    results[:size] = first
    for start in range(size, len(rows), size):
        results[start : start + size] = function(rows[start : start + size])
    return results


def side_by_side(function: Callable[[Item], Result], items: Sequence[Item], most: int = 4) -> Iterator[Result]:
    """`map`, on up to `most` of torch's threads. Where each step is too small to share, each takes items of its own."""
    threads = torch.get_num_threads()
    if (workers := min(threads, most, len(items))) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, "", torch.set_num_threads, (threads // workers,))
    try:
        with single_precision():
            yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def joined(batches: list[Any]) -> Any:
    """The rows of several tensors, or of several dataclasses of tensors, one after another.

    A field that is None in only some of them is filled with zeros there.
    """
    if isinstance(batches[0], Tensor):
        return torch.cat(batches)

    def field(name: str) -> Tensor | None:
        values = [getattr(batch, name) for batch in batches]
        if (like := next((value for value in values if value is not None), None)) is None:
            return None
        pairs = zip(batches, values, strict=True)
        return torch.cat(
            [like.new_zeros(len(batch), *like.shape[1:]) if value is None else value for batch, value in pairs]
        )

    return type(batches[0])(**{name: field(name) for name in vars(batches[0])})


@contextmanager
def single_precision() -> Iterator[None]:
    """Make new tensors float32, whatever default the calling program has chosen. It also decorates functions."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(default)
