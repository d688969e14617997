"""What block 6 gains at each closeness, beside what a perfect choice among the same candidates would."""

import copy
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.models.bsnn.settings import OPTIONS
from bsnn_lib.study.paper.printed import PAPER
from bsnn_lib.study.paper.tuned import SEEDS, validation_sets
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.tasks import fit_job

CLOSENESS = (0.03, 0.1, 0.25, 0.5, 0.8)
PERFECT = "perfect"


def gains(model: BSNN, test: Labelled, looks: Sequence[Any], closenesses: Sequence[float]) -> list[dict[str, Any]]:
    """In percent of the test images: the `gain` in right answers, and those that are looked at `again`."""
    truth, rows = np.searchsorted(model.classes_, test.y), {}
    for closeness, look in product(closenesses, looks):
        stages = copy.copy(model).set_params(closeness=closeness, second_look=look).stage_proba(test.X)
        first = stages["integrated"]
        candidates = first >= closeness * first.max(1, keepdims=True)
        before, again = np.mean(first.argmax(1) == truth), 100 * np.mean(candidates.sum(1) > 1)
        right = {look: stages["reselected"].argmax(1) == truth, PERFECT: candidates[np.arange(len(truth)), truth]}
        for name, after in right.items():
            rows[name, closeness] = {"gain": 100 * (after.mean() - before), "again": again}
    return [{"second_look": look, "closeness": closeness} | row for (look, closeness), row in rows.items()]


def validation_gains(study: Study) -> pd.DataFrame:
    """`gains` by seed, on ambiguous validation digits at Table 2's first size, where the paper's gain is largest."""
    seeds, size = range(SEEDS[0], SEEDS[0] + study.choose(quick=1, full=6)), PAPER["ambiguous"].sizes[0]
    grid = OPTIONS["second_look"], study.choose(quick=(0.25, 0.8), full=CLOSENESS)
    fits = {seed: fit_job(study.seeded(study.bsnn(), seed), *study.digits.pool.draw(size, seed)) for seed in seeds}
    found = study.map(gains, [(fit, validation_sets(study, seed)["ambiguous"], *grid) for seed, fit in fits.items()])
    return pd.DataFrame([row | {"seed": seed} for seed, rows in zip(seeds, found, strict=True) for row in rows])
