"""The paper's testable claims, each as a difference that it says is negative, and their verdicts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.study.comparison import COLUMNS, run_grid
from bsnn_lib.study.figures.inspection import feature_measures
from bsnn_lib.study.paper.printed import PAPER
from bsnn_lib.study.paper.readings import (
    CUMULATIVE,
    INTEGRATED,
    NEAREST,
    POOLED,
    PRODUCT,
    RESELECTED,
    ROWS,
    BSNNWithoutRecall,
    PooledBSNN,
    PooledBSNNWithoutRecall,
)
from bsnn_lib.study.paper.tables import PAPER_MODELS, table_data, table_runs
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.statistics import HOLDS, verdict

LAYER1, LAYER2, SEMANTIC, POSITION16, POSITION64, RELATION = ROWS.values()
UNRECALLED = "BSNN without recall"
Errors = Callable[[str, str], pd.Series]  # (dataset, row) to its values by per_class and seed


class Claim(NamedTuple):
    text: str
    difference: Callable[[Errors], pd.Series]


def beats(text: str, dataset: str, better: str, worse: str) -> Claim:
    return Claim(f"{text}, on {PAPER[dataset].title}", lambda error: error(dataset, better) - error(dataset, worse))


def fusion_beats_every_pathway(dataset: str) -> Claim:
    def difference(error: Errors) -> pd.Series:
        return error(dataset, INTEGRATED) - min((error(dataset, row) for row in ROWS.values()), key=pd.Series.mean)

    return Claim(f"Fusion beats every pathway, on {PAPER[dataset].title}", difference)


def harm(error: Errors, row: str) -> pd.Series:
    """What the perturbations add to a row's error."""
    return error("ambiguous", row) - error("mnist", row)


def _in_every_table(dataset: str) -> list[Claim]:
    return [
        beats("Two CDBN layers beat one", dataset, LAYER2, LAYER1),
        beats("Semantic features beat the two-layer CDBN", dataset, SEMANTIC, LAYER2),
        beats("16 PNeurons improve on semantic features", dataset, POSITION16, SEMANTIC),
        beats("64 PNeurons improve on semantic features", dataset, POSITION64, SEMANTIC),
        beats("64 PNeurons beat 16", dataset, POSITION64, POSITION16),
        fusion_beats_every_pathway(dataset),
        beats("BSNN beats the two-layer CDBN", dataset, INTEGRATED, LAYER2),
        beats("BSNN beats HMAX 1999", dataset, INTEGRATED, "HMAX 1999"),
        beats("BSNN beats HMAX 2007", dataset, INTEGRATED, "HMAX 2007"),
    ]


CLAIMS = [
    *_in_every_table("mnist"),
    beats("Recalled images help a small training set", "mnist", INTEGRATED, UNRECALLED),
    *_in_every_table("ambiguous"),
    beats("Re-selection helps", "ambiguous", RESELECTED, INTEGRATED),
    Claim("The CNN's perturbations transfer to the CDBN", lambda error: -harm(error, LAYER2)),
    Claim("The CNN's perturbations transfer to HMAX 1999", lambda error: -harm(error, "HMAX 1999")),
    Claim("Perturbations harm BSNN less than the CDBN", lambda error: harm(error, RESELECTED) - harm(error, LAYER2)),
    *_in_every_table("faces"),
    Claim(
        "Semantic features are less alike than episodic ones",
        lambda measure: measure("features", "semantic likeness") - measure("features", "episodic likeness"),
    ),
    Claim("Layer 2 keeps most of the image", lambda measure: measure("features", "image lost") - 50),
]


def evidence(study: Study) -> pd.DataFrame:
    """Every run that a claim needs, under the tables' reading of the paper and the others."""
    runs = []
    for dataset in PAPER:
        pool, tests = table_data(study, dataset)
        # Contrastive divergence is shown 1,600 images in all, so a larger sample of the pool would add nothing.
        unlabelled = pool.draw(1600 // len(set(pool.y)), seed=1000).X
        runs.append(table_runs(study, dataset, PAPER_MODELS))
        sizes = runs[-1].per_class.unique().tolist()
        pooled = {POOLED: PooledBSNN(unlabelled)}
        pooled_runs = run_grid(study, pooled, pool, tests, study.choose(quick=sizes[:1], full=sizes), study.seeds)
        runs.append(pooled_runs[pooled_runs.dataset == dataset])
        if dataset == "mnist" and (few := [size for size in sizes if size <= BSNN.few]):
            models: dict[str, ImageClassifier] = {
                UNRECALLED: BSNNWithoutRecall(reselect=False),
                f"{UNRECALLED} | {POOLED}": PooledBSNNWithoutRecall(unlabelled, reselect=False),
            }
            runs.append(run_grid(study, models, pool, {dataset: study.digits.test}, few, study.seeds))
    size, held_out = int(runs[0].per_class.min()), study.digits.test.X[:200]
    jobs = [(study.seeded(BSNN(), seed), study.digits.pool.draw(size, seed), held_out) for seed in study.seeds]
    measures = [
        ("features", name, size, seed, value, len(held_out))
        for seed, measured in zip(study.seeds, study.map(feature_measures, jobs), strict=True)
        for name, value in measured.items()
    ]
    return pd.concat([*runs, pd.DataFrame(measures, columns=COLUMNS)], ignore_index=True)


def _differences(runs: pd.DataFrame, claim: Claim, reading: str = "") -> pd.Series:
    """One paired difference a seed, averaged over the sizes. Rows that a reading leaves alone are the tables'."""

    def error(dataset: str, row: str) -> pd.Series:
        here = runs[runs.dataset == dataset]
        name = f"{row} | {reading}" if (here.model == f"{row} | {reading}").any() else row
        return here[here.model == name].set_index(["per_class", "seed"]).error

    return claim.difference(error).dropna().groupby("seed").mean()


def judge(runs: pd.DataFrame) -> pd.DataFrame:
    """claims.csv. The intervals hold together with 95% confidence. A claim that these sizes cannot test is left out."""
    differences = {claim.text: _differences(runs, claim) for claim in CLAIMS}
    return pd.DataFrame({"claim": text} | verdict(d, len(CLAIMS)) for text, d in differences.items() if len(d))


def judge_readings(runs: pd.DataFrame) -> pd.DataFrame:
    """Each claim under each other reading that bears on it, corrected for the number of these comparisons."""
    differences = {}
    for claim in CLAIMS:
        for reading in CUMULATIVE, PRODUCT, NEAREST, POOLED:
            if not (d := _differences(runs, claim, reading)).equals(_differences(runs, claim)):
                differences[claim.text, reading] = d
    rows = [
        {"claim": text, "reading": reading} | verdict(d, len(differences)) for (text, reading), d in differences.items()
    ]
    return pd.DataFrame(rows)


def rescues(claims: pd.DataFrame, readings: pd.DataFrame) -> pd.DataFrame:
    """For each claim that was not shown to hold, its verdict under each reading that bears on it."""
    unproven = claims[claims.verdict != HOLDS].set_index("claim").verdict.rename("as in the tables")
    others = readings.pivot(index="claim", columns="reading", values="verdict")
    return unproven.to_frame().join(others).fillna("")


def noise_of_one_run(runs: pd.DataFrame, images: int = 400, repeats: int = 200) -> pd.DataFrame:
    """The spread of Table 1 had it come from one seed and a random 400 test images."""
    rng, rows = np.random.default_rng(0), []
    for size, group in runs[runs.dataset == "mnist"].groupby("per_class"):
        chosen = rng.integers(int(group.n_test.iloc[0]), size=(repeats, images))
        error = {
            row: np.concatenate([100 * (run.answers != run.truth)[chosen].mean(1) for run in members.itertuples()])
            for row, members in group[group.model.isin([INTEGRATED, SEMANTIC, LAYER2])].groupby("model")
        }
        rows.append(
            {
                "per_class": size,
                "integrated, 2.5th percentile": np.percentile(error[INTEGRATED], 2.5),
                "integrated, 97.5th percentile": np.percentile(error[INTEGRATED], 97.5),
                "sd of integrated": error[INTEGRATED].std(),
                "sd of semantic - CDBN": (error[SEMANTIC] - error[LAYER2]).std(),
            }
        )
    return pd.DataFrame(rows)
