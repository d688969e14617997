"""Means with their intervals over seeds, and verdicts from paired differences."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

HOLDS, FAILS, INCONCLUSIVE, DEPENDS = "holds", "does not hold", "inconclusive", "depends on the reading"
NOT_REPLICATED = "not replicated"
FEWEST_SEEDS = 4  # With fewer, an interval is over 3 standard errors each way, and even a large gap is seldom shown.


def interval(values: ArrayLike, comparisons: int = 1) -> tuple[float, float, float]:
    """The mean and Student's 95% interval, widened by Bonferroni's rule. One value gives no interval."""
    sample = np.asarray(values, dtype=float)
    half = stats.t.isf(0.025 / comparisons, len(sample) - 1) * stats.sem(sample) if len(sample) > 1 else np.nan
    return sample.mean(), sample.mean() - half, sample.mean() + half


def summarise(runs: pd.DataFrame, by: Sequence[str] = ("model", "per_class"), value: str = "error") -> pd.DataFrame:
    """For each group of runs: mean, ci_low, ci_high and the number of seeds. An error's interval stays in 0..100."""
    rows = [(*key, *interval(group[value]), len(group)) for key, group in runs.groupby(list(by), sort=False)]
    table = pd.DataFrame(rows, columns=[*by, "mean", "ci_low", "ci_high", "seeds"])
    if value == "error":
        table[["ci_low", "ci_high"]] = table[["ci_low", "ci_high"]].clip(0, 100)
    return table


def verdict(differences: ArrayLike, comparisons: int) -> dict[str, str | float]:
    """Judge the claim that these paired differences, one a seed, are negative."""
    mean, low, high = interval(differences, comparisons)
    sample = np.asarray(differences)
    # A few seeds can agree exactly by chance, which says nothing of the spread. Enough of them pass a sign test.
    if np.ptp(sample) < 1e-9 and (abs(mean) < 1e-9 or 0.5 ** len(sample) > 0.025 / comparisons):
        low = high = np.nan
    outcome = HOLDS if high < 0 else FAILS if low > 0 else INCONCLUSIVE
    return {"verdict": outcome, "difference": mean, "ci_low": low, "ci_high": high}
