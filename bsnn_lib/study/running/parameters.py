"""The notebooks' parameters: checking their values, and deciding where a run with them writes."""

import json
import os
from pathlib import Path
from typing import Any

CUSTOM = "full-custom"  # the full profile, written beside a standard full run
PROFILES = ("quick", "full", CUSTOM)
LEAST = {"per_class": 1, "sizes": 1}


def checked(name: str, value: Any, default: Any) -> Any:
    """`value` with the type of `default`. It may be text, as `-p` gives it. An empty list stands for whole numbers."""
    if name == "profile" and value not in PROFILES:
        raise ValueError(f"parameter profile must be quick or full, not {value!r}")
    if isinstance(default, str):
        return str(value)
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except json.JSONDecodeError:
        parsed = None
    parsed, least = list(parsed) if isinstance(parsed, tuple | range) else parsed, LEAST.get(name, 0)

    def whole(number: object) -> bool:
        return type(number) is int and least <= number < 2**31

    if isinstance(default, int):
        right, wanted = whole(parsed), f"a whole number from {least}"
    elif default == []:
        right = isinstance(parsed, list) and all(map(whole, parsed)) and len(set(parsed)) == len(parsed)
        wanted = f"a list of distinct whole numbers from {least}, such as [5, 20]"
    else:
        right = isinstance(parsed, type(default))
        wanted = "JSON such as " + json.dumps(default or {"n_semantic": 16})
    if not right:
        raise ValueError(f"parameter {name} must be {wanted}, not {value!r}")
    return parsed


def results_folder(out: Path, profile: str, standard: bool) -> Path:
    """`out/profile`, unless a run with other parameters would overwrite a standard full run there."""
    manifest = out / profile / "manifest.json"
    if profile != "full" or standard or os.environ.get("BSNN_OVERWRITE") or not manifest.exists():
        return out / profile
    return out / (profile if read_manifest(out / profile).get("parameters") else CUSTOM)


def read_manifest(folder: Path) -> dict[str, Any]:
    """The folder's manifest.json. One that is absent, empty or damaged says nothing."""
    try:
        return dict(json.loads((folder / "manifest.json").read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
