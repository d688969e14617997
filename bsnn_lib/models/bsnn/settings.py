"""The values that BSNN's parameters may take. docs/open-choices.md says what each one means."""

import math
from numbers import Integral, Real
from typing import Any

from torch import Tensor

from bsnn_lib.models.parameters import check_parameters

PATHWAYS = ("layer1", "layer2", "semantic", "position16", "position64", "relation")
STRUCTURAL = PATHWAYS[3:]
MOST_WEIGHTS, MOST_FEATURES = 13_000_000, 1_000_000_000  # of one pathway: its classifier, and its training set
OPTIONS = {
    "filter_start": ("kmeans", "random"),
    "grouping": ("kmeans", "random"),
    "patches": ("centred", "unit", "raw"),
    "semantic_map": ("mean", "max", "filter"),
    "fusion": ("learnt", "product"),
    "prior": ("equal", "counts"),
    "second_look": ("mask", "classifier", "classifier_alone", "concept"),
    "cumulative": (False, True),
    "reselect": (False, True),
}
RANGES = {  # Both ends are allowed.
    "n_maps": (Integral, 1, 256),
    "width1": (Integral, 3, 15),
    "width2": (Integral, 2, 9),
    "local_mean_width": (Real, 0, 50),
    "input_gain": (Real, 0.1, 50),
    "pooled_gain": (Real, 0.1, 50),
    "start_norm": (Real, 0.001, 10),
    "cd_steps": (Integral, 0, math.inf),
    "learning_rate": (Real, 0, 100),
    "activity": (Real, 0.001, 0.2),  # With one unit of four on at most, 0.25 is out of reach.
    "activity2": (Real, 0.001, 0.2),
    "recall_up_to": (Integral, 0, math.inf),
    "n_semantic": (Integral, 1, 64),
    "tuning_width": (Real, 0.1, 10),
    "direction_width": (Real, 0.1, 10),
    "C": (Real, 1e-6, 1e9),
    "variance_floor": (Real, 0.001, 1e6),
    "closeness": (Real, 1e-9, 1),
}


def check(settings: dict[str, Any]) -> None:
    """Raise a ValueError that names the first wrong value, and what is allowed."""

    def require(valid: bool, name: str, allowed: str) -> None:
        if not valid:
            raise ValueError(f"{name} must be {allowed}, not {settings[name]!r}")

    check_parameters(settings, RANGES, OPTIONS)
    require(settings["width1"] % 2 == 1, "width1", "odd")
    require(not 0 < settings["local_mean_width"] < 1, "local_mean_width", "0 for none, or at least 1")
    require(settings["n_semantic"] <= settings["n_maps"], "n_semantic", f"at most n_maps ({settings['n_maps']})")
    fused = settings["fused"].split("+") if isinstance(settings["fused"], str) else [""]
    require(len(set(fused) & set(PATHWAYS)) == len(fused), "fused", f"some of {PATHWAYS}, joined by '+'")


def check_memory(settings: dict[str, Any], classes: int, seen: Tensor) -> None:
    """`check`, and refuse a training set whose widest pathway would not fit in memory."""
    check(settings)
    side, k = seen.shape[-1], settings["n_semantic"]
    d = max(settings["n_maps"] * (side // 2 + settings["width2"] - 1) ** 2, 64 * k, 9 * k**2)
    for what, count, most in [("classes", classes, MOST_WEIGHTS // d), ("images", len(seen), MOST_FEATURES // d)]:
        if count > most:
            raise ValueError(
                f"{count:,} {what} need too much memory: at {side}×{side} pixels this BSNN learns at most "
                f"{most:,}. Use fewer, smaller images, a smaller n_maps, or BSNNPlus"
            )
