"""The readings of the control rows, and the validation data on which they were chosen."""

from typing import Any

from bsnn_lib.datasets.ambiguous import BOUND
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.study.paper.printed import LAYER1, LAYER2, SMOOTHED
from bsnn_lib.study.protocol import Study

Reading = dict[str, Any]
SEEDS = (100, 101, 102)
# Each of our additions is off, as far as a parameter allows.
AS_WRITTEN: Reading = {
    "local_mean_width": 0,
    "filter_start": "random",
    "patches": "raw",
    "semantic_map": "filter",
    "fused": "layer2+semantic+position16+position64+relation",
    "fusion": "product",
}

# What tools/tune_controls.py chose, as changes to BSNN's defaults.
_ON_FACES = {"activity": 0.02, "input_gain": 9, "width1": 13, "local_mean_width": 2, "recall_up_to": 0}
CHOSEN: dict[str, dict[str, Reading]] = {
    "mnist": {
        LAYER1: {"activity": 0.02, "input_gain": 9, "local_mean_width": 5, "variance_floor": 10},
        LAYER2: {"width1": 7, "local_mean_width": 5, "C": 1000, "recall_up_to": 0},
        SMOOTHED: {"width1": 7, "learning_rate": 0.03, "C": 1000},
    },
    "faces": {
        LAYER1: _ON_FACES | {"C": 1000},
        LAYER2: _ON_FACES | {"start_norm": 0.6, "pooled_gain": 2, "width2": 6},
        SMOOTHED: {"tuning_width": 0.9, "activity": 0.02, "input_gain": 9},
    },
}
NEAR_LITERAL = AS_WRITTEN | {"input_gain": 3, "pooled_gain": 3, "cd_steps": 150}
# The largest gain in notebook 06's second_looks.csv
BEST_LOOK: Reading = {"second_look": "classifier", "closeness": 0.8}


def validation_sets(study: Study, seed: int, bound: float = BOUND) -> dict[str, Labelled]:
    """Clean digits, ambiguous digits and faces. The seeds take turns among three victims, which are costly."""
    digits = study.digits.validation.take(slice(study.choose(quick=200, full=1000)))
    victim = study.choose(quick=study.seeds[0], full=SEEDS[(seed - SEEDS[0]) % len(SEEDS)])
    (ambiguous,) = study.perturbed(digits, [(victim, bound)])
    faces = study.faces.validation.take(slice(study.choose(quick=100, full=500)))
    return {"mnist": digits, "ambiguous": ambiguous, "faces": faces}
