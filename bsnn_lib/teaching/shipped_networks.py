"""Loading the two pretrained networks: the reader of one symbol, and the finder of a page's symbols."""

from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file
from torch import nn

Network = TypeVar("Network", bound=nn.Module)


def ready(kind: type[Network], weights: Path) -> Network:
    """The network with these weights, frozen, and with each batch norm folded into its convolution."""
    with torch.random.fork_rng(devices=[]):  # Building a network draws from the caller's random numbers.
        network = kind()
    network.load_state_dict(load_file(weights))
    for layer in list(network.float().eval().modules()):
        if isinstance(layer, nn.Sequential) and isinstance(layer[1], nn.BatchNorm2d):
            layer[0] = nn.utils.fuse_conv_bn_eval(layer[0], layer.pop(1))  # type: ignore[type-var, arg-type]
    return network.requires_grad_(False)
