"""The values that BSNNPlus's parameters may take, and its limits. docs/bsnnplus.md says what each one means."""

import math
from numbers import Integral, Real
from typing import Any

from bsnn_lib.models.parameters import check_parameters
from bsnn_lib.models.plus.relevance import POSES

MOST_CLASSES, MOST_EXAMPLES = 4000, 100_000
RANGES = {"replayed": (Integral, 0, math.inf), "most_exemplars": (Integral, 1, math.inf), "shrinking": (Real, 0, 1e9)}
OPTIONS = {
    "turns": ("auto", *POSES),
    "marks": ("auto", "specks", "parts"),
    "filters": ("edges and bars", "edges", "k-means"),
    "looks": ("cascade", "all", "one"),
    **dict.fromkeys(["reselect", "placement", "retina", "refixate", "whiten"], (True, False)),
    **dict.fromkeys(["size", "place", "colour"], ("auto", True, False)),
}


def check(settings: dict[str, Any], classes: int, examples: int) -> None:
    check_parameters(settings, RANGES | ({} if settings["picture"] == "auto" else {"picture": (Real, 0, 1)}), OPTIONS)
    if str(settings["device"]).startswith("mps"):
        raise ValueError("BSNNPlus needs operations that Apple's MPS lacks: use the device 'cpu'")
    if classes > MOST_CLASSES or examples > MOST_EXAMPLES:
        raise ValueError(
            f"BSNNPlus learns at most {MOST_CLASSES:,} classes and {MOST_EXAMPLES:,} examples at a time, "
            f"which take about 4 GB, but got {classes:,} classes and {examples:,} examples"
        )
