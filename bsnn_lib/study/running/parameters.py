"""The notebooks' parameters: checking their values, and deciding where a run with them writes."""

import json
import os
from pathlib import Path
from typing import Any

PROFILES = ("quick", "full")
LEAST = {"seed": 0, "seeds": 0, "per_class": 1, "sizes": 1}


def checked(name: str, value: Any, default: Any) -> Any:
    """`value` with the type of `default`. It may be text, as `-p` gives it; lists hold whole numbers."""
    if name == "profile" and value not in PROFILES:
        raise ValueError(f"parameter profile must be quick or full, not {value!r}")
    if isinstance(default, str):
        return str(value)
    least, is_list = LEAST.get(name, 0), isinstance(default, list)
    wanted = (
        f"a list of distinct whole numbers from {least}, such as [5, 20]" if is_list else f"a whole number from {least}"
    )
    problem = ValueError(f"parameter {name} must be {wanted}, not {value!r}")
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except json.JSONDecodeError:
        raise problem from None
    numbers = list(value) if isinstance(value, list | tuple | range) else [value]
    if is_list == isinstance(value, int) or not all(type(n) is int and least <= n < 2**31 for n in numbers):
        raise problem
    if len(set(numbers)) < len(numbers):
        raise problem
    return numbers if is_list else value


def results_folder(out: Path, profile: str, standard: bool) -> Path:
    """`out/profile`, unless a run with other parameters would overwrite a standard full run there."""
    manifest = out / profile / "manifest.json"
    standard = standard and not os.environ.get("BSNN_CUSTOM")
    if profile == "quick" or standard or os.environ.get("BSNN_OVERWRITE") or not manifest.exists():
        return out / profile
    return out / (profile if json.loads(manifest.read_bytes())["parameters"] else "full-custom")
