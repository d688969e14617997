"""From runs and readings to verdicts, by the rules of docs/verdicts.md."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bsnn_lib.study.other_data import TITLES
from bsnn_lib.study.paper.claims import (
    CLAIMS,
    PRINTED,
    Claim,
    cells_of,
    completed,
    differences,
    printed_runs,
    table_claims,
    table_controls,
)
from bsnn_lib.study.paper.readings import SPACE
from bsnn_lib.study.running.shipped import PUBLISHED_RESULTS, published
from bsnn_lib.study.statistics import DEPENDS, HOLDS, INCONCLUSIVE, NOT_REPLICATED, interval, verdict

PAPER_TEST_IMAGES, IMITATIONS = 400, 100
SMALLER, COMPATIBLE, LARGER = "smaller", "compatible", "larger"
COLUMNS = [
    *("claim", "verdict", "difference", "ci_low", "ci_high", "source", "paper_difference", "size", "ratio"),
    *("paper_ratio", "share", "share_low", "share_high", "seed_noise", "choice", "choice_p", "by_default"),
    *("all_readings", "per_class"),
]


def _log_ratio(errors: np.ndarray, claim: Claim, test_images: int) -> np.ndarray:
    """From (..., cells) errors in percent. Half a test image is added to each, so that zero has a logarithm."""
    return np.log(errors + 50 / test_images) @ np.repeat([1, -1], [len(claim.lower), len(claim.higher)])


def one_run_noise(runs: pd.DataFrame, claim: Claim) -> float:
    """The standard deviation of a claim's log ratio from one run like the paper's to the next."""
    cells, by_cell = cells_of(runs, claim), []
    for dataset, row in (*claim.lower, *claim.higher):
        found = runs[(runs.dataset == dataset) & (runs.model == row)].set_index(["per_class", "seed"]).loc[cells.index]
        by_cell.append([(np.stack(some.answers) != np.stack(some.truth)).mean(0) for _, some in found.groupby("seed")])
    wrong = np.array(by_cell)  # (cells, seeds, images): the share of the sizes at which each image is missed
    chosen = np.random.default_rng(0).integers(wrong.shape[2], size=(IMITATIONS, PAPER_TEST_IMAGES))
    return float(_log_ratio(100 * wrong[..., chosen].mean(3).T, claim, PAPER_TEST_IMAGES).std())


def effect_size(runs: pd.DataFrame, claim: Claim, printed: pd.DataFrame) -> dict[str, Any]:
    """The ratio of errors, beside the paper's if that has the same cells and sizes, and how the two compare."""
    cells, found = cells_of(runs, claim), dict.fromkeys(["paper_difference", "ratio", "paper_ratio"], np.nan)
    if not claim.higher or claim.lower[0][0] == "features":
        return {"size": ""} | found
    test_images = runs.n_test[runs.dataset == claim.lower[0][0]].max()
    ours = _log_ratio(cells.groupby("seed").mean().to_numpy(), claim, test_images)
    found["ratio"], sizes = np.exp(ours.mean()), cells.index.unique("per_class")
    printed = printed[printed.per_class.isin(sizes)]
    if len(theirs := cells_of(printed, claim)) < len(sizes) or claim.higher[0][1] == PRINTED:
        return {"size": ""} | found
    paper = _log_ratio(theirs.mean().to_numpy(), claim, PAPER_TEST_IMAGES)
    found |= {"paper_difference": differences(printed, claim).mean(), "paper_ratio": np.exp(paper)}
    if len(ours) < 2:
        return {"size": ""} | found
    gap, noise = ours.mean() - paper, np.hypot(stats.sem(ours), one_run_noise(runs, claim))
    shown = abs(gap) > stats.t.isf(0.025, len(ours) - 1) * noise
    return {"size": COMPATIBLE if not shown else SMALLER if gap > 0 else LARGER} | found


def by_default(runs: pd.DataFrame, claims: Sequence[Claim], fused: str) -> pd.DataFrame:
    """The verdicts of one reading, over its seeds. A claim that these runs cannot test is left out."""
    runs, printed, rows = completed(runs, fused), printed_runs(fused), []
    testable = [(claim, by_seed) for claim in claims if len(by_seed := differences(runs, claim))]
    for claim, by_seed in testable:
        row = {"claim": claim.text} | verdict(by_seed, len(testable)) | {"source": claim.source}
        sizes = " ".join(str(size) for size in cells_of(runs, claim).index.unique("per_class"))
        row |= effect_size(runs, claim, printed) | {"per_class": sizes}
        if row["verdict"] == INCONCLUSIVE and row["size"] == SMALLER:
            row["verdict"] = NOT_REPLICATED
        rows.append(row)
    return pd.DataFrame(rows)


def on_other_data(runs: pd.DataFrame, fused: str) -> dict[str, pd.DataFrame]:
    """Table 1's "claims" and our "controls" on data that the paper lacks: by direction alone, under one reading."""
    name, columns = runs.dataset.iloc[0], ["claim", "verdict", "difference", "ci_low", "ci_high", "ratio", "per_class"]
    kinds = {"claims": table_claims(name, TITLES[name]), "controls": table_controls(name, TITLES[name])}
    return {kind: by_default(runs, claims, fused)[columns] for kind, claims in kinds.items()}


def reading_means(readings: pd.DataFrame, claim: str) -> pd.DataFrame:
    """One row for each reading that tests the claim: its choices, and its mean `difference` over its seeds."""
    tested = readings.assign(difference=readings.get(claim, np.nan)).dropna(subset="difference")
    return tested.groupby(["reading", *SPACE], as_index=False).difference.mean()


def share_of(means: pd.DataFrame) -> tuple[float, float, float]:
    """The share of readings whose difference is negative, with Wilson's 95% interval."""
    agreeing = stats.binomtest(int((means.difference < 0).sum()), len(means))
    return agreeing.statistic, *agreeing.proportion_ci(method="wilson")


def choice_p_values(means: pd.DataFrame) -> pd.Series:
    """Each choice's p-value in an analysis of variance of the readings' means, times their number. Smallest first."""
    p_values = dict.fromkeys(SPACE, 1.0)
    for name in SPACE:
        groups = [values.to_numpy() for _, values in means.groupby(name).difference]
        if 1 < len(groups) < len(means) and any(map(np.ptp, groups)):
            p_values[name] = min(1.0, len(SPACE) * stats.f_oneway(*groups).pvalue)
    return pd.Series(p_values).sort_values(kind="stable")


def over_readings(readings: pd.DataFrame, claim: str, outcome: str) -> dict[str, Any]:
    """The verdict once these readings are set against the `outcome` of the defaults, and the reasons."""
    if (means := reading_means(readings, claim)).empty:
        return {"verdict": outcome}
    share, low, high = share_of(means)

    def overturns(choice: str) -> bool:
        ends = np.array([interval(values) for _, values in means.groupby(choice).difference])
        return bool((ends[:, 0] >= 0).any() if outcome == HOLDS else (ends[:, 2] < 0).any())

    p_values = choice_p_values(means)
    overturning = [choice for choice in p_values.index[p_values < 0.05] if overturns(choice)]
    contradicted = high < 0.5 if outcome == HOLDS else low > 0.5
    choice, by_reading = (overturning or p_values.index)[0], readings.groupby("reading")[claim]
    return {
        "verdict": DEPENDS if overturning else INCONCLUSIVE if contradicted else outcome,
        "share": share,
        "share_low": low,
        "share_high": high,
        "seed_noise": np.minimum(1, (by_reading.sem() ** 2).mean() / (means.difference.var() or np.nan)),
        "choice": choice if p_values[choice] < 0.05 else "",
        "choice_p": p_values[choice],
    }


def judge(runs: pd.DataFrame, readings: pd.DataFrame, claims: Sequence[Claim], fused: str) -> pd.DataFrame:
    """claims.csv or controls.csv: `by_default`, then what the kept readings add, and the verdict if all are kept."""
    rows = []
    for row in by_default(runs, claims, fused).to_dict("records"):
        claim, outcome = row["claim"], row["verdict"]
        # The first claim decides which readings are kept, so those cannot vouch for it.
        kept = readings if claim == CLAIMS[0].text else readings[readings.kept]
        everything = over_readings(readings, claim, outcome)["verdict"]
        rows.append(row | {"by_default": outcome, "all_readings": everything} | over_readings(kept, claim, outcome))
    return pd.DataFrame(rows, columns=COLUMNS)


def published_verdicts(name: str) -> pd.DataFrame:
    """The published "claims" or "controls", with all of the COLUMNS. It is empty before their first publication."""
    return (published(name) if (PUBLISHED_RESULTS / f"{name}.csv").exists() else pd.DataFrame()).reindex(
        columns=COLUMNS
    )
