"""Storing a trained network for the library to ship."""

from pathlib import Path

from safetensors.torch import save
from torch import nn

from bsnn_lib.atomic import write

MOST_BYTES = 1_000_000


def store(network: nn.Module, path: Path) -> None:
    """Write its weights at half precision."""
    learnt = network.state_dict()
    content = save(
        {name: values.cpu().half().contiguous() for name, values in learnt.items() if values.is_floating_point()}
    )
    if len(content) >= MOST_BYTES:
        raise ValueError(f"the weights take {len(content):,} bytes, and must stay under {MOST_BYTES:,}")
    write(path, content)
