"""Checking a model's parameters, and the device that it is to run on."""

import math
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state


def check_parameters(values: dict[str, Any], ranges: dict[str, tuple], options: dict[str, tuple]) -> None:
    """Raise a ValueError that names the first wrong value. A range is (Integral or Real, least, most)."""
    for name, (kind, least, most) in ranges.items():
        if isinstance(values[name], bool) or not (isinstance(values[name], kind) and least <= values[name] <= most):
            noun, end = "whole number" if kind is Integral else "number", f"to {most:g}" if most < math.inf else "up"
            raise ValueError(f"{name} must be a {noun} from {least:g} {end}, not {values[name]!r}")
    for name, allowed in options.items():
        if not (isinstance(values[name], str | bool | np.bool_) and values[name] in allowed):
            raise ValueError(f"{name} must be one of {allowed}, not {values[name]!r}")


def random_numbers(random_state: Any) -> np.random.RandomState:
    # scikit-learn would draw an unseeded model's numbers from NumPy's global state, and so change it.
    return np.random.RandomState() if random_state is None else check_random_state(random_state)


def check_device(device: str) -> None:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError):  # Each kind of device fails in its own way.
        raise ValueError(f"device {device!r} is not available") from None
