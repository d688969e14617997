"""The notebooks' parameters: their standard values, and checking others."""

import json
from typing import Any

PROFILES = ("quick", "full")
PLACES = ("profile", "data_dir", "out")  # Every notebook takes these, and a standard run may have any values of them.
# A standard run has these values, by notebook. Any parameter that is not named here is empty, or 0.
STANDARD: dict[str, dict[str, Any]] = {
    **{f"{number:02}": {"per_class": 100} for number in range(1, 7)},
    "10": {"per_class": 10},
    "17": {"direction": "ltr"},
    "18": {"per_class": 10},
    "16": {"setting": "n_semantic", "values": [4, 8, 16]},
}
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


def departures(notebook: str, values: dict[str, Any]) -> dict[str, Any]:
    """Those of a notebook's values that make its run an experiment."""
    standard = STANDARD.get(notebook[:2], {})
    return {
        name: value
        for name, value in values.items()
        if name not in PLACES and (value != standard[name] if name in standard else value)
    }
