"""A multiverse analysis: the claims under many defensible readings of the paper, and the verdicts that survive them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bsnn_lib.models.bsnn.crbm import DivergenceError
from bsnn_lib.models.hmax import HMAX
from bsnn_lib.study.paper.claims import CONTROL, claims_of, differences, paper_difference, side_evidence
from bsnn_lib.study.paper.printed import INTEGRATED, PAPER
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.tasks import Task
from bsnn_lib.study.statistics import DEPENDS, FAILS, HOLDS, INCONCLUSIVE, verdict

# All are parameters of BSNN but the last two: the images that block 1 learns from, and the attack's bound.
SPACE: dict[str, tuple[Any, ...]] = {
    "width1": (7, 9),
    "width2": (4, 5),
    "local_mean_width": (2, 3, 5),
    "input_gain": (4, 9, 18),
    "pooled_gain": (1.2, 2, 3),
    "filter_start": ("kmeans", "random"),
    "learning_rate": (0.03, 0.1),
    "activity": (0.02, 0.04, 0.065),
    "activity2": (0.008, 0.02, 0.04),
    "recall_up_to": (0, 10),
    "patches": ("centred", "unit", "raw"),
    "semantic_map": ("mean", "max", "filter"),
    "tuning_width": (0.4, 0.6, 0.9),
    "C": (10, 100, 1000),
    "fusion": ("learnt", "product"),
    "cumulative": (False, True),
    "closeness": (0.5, 0.8),
    "second_look": ("mask", "classifier", "classifier_alone", "concept"),
    "block1_images": ("training", "pool"),
    "bound": (0.1, 0.2, 0.3),
}
AGREEMENT = 0.8
VICTIMS = 3


def sample_readings(count: int) -> pd.DataFrame:
    """One reading a row. Each choice takes each of its values about equally often, independently of the others."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {name: [values[i % len(values)] for i in rng.permutation(count)] for name, values in SPACE.items()}
    )


def _tasks(study: Study, number: int, reading: dict[str, Any], tests: dict[str, Any]) -> list[list[Task]]:
    """For digits and for faces: one reading's BSNN at each size. Its test sets' names start with its number."""
    seed, groups = study.seeds[number % len(study.seeds)], []
    model = study.bsnn(**{name: reading[name] for name in list(SPACE)[:-2]})
    for pool, datasets in (study.digits.pool, ["mnist", "ambiguous"]), (study.faces.pool, ["faces"]):
        paper = PAPER[datasets[0]].sizes
        # Contrastive divergence is shown 800 images in all, so a larger sample of the pool would add nothing.
        unlabelled = pool.draw(800 // len(set(pool.y)), seed=1000).X if reading["block1_images"] == "pool" else None
        named = {f"{number} {dataset}": tests[dataset] for dataset in datasets}
        # At 100 faces a class every row is near zero, and the fits are the costliest.
        sizes = study.sizes or list(paper[: study.choose(quick=1, full=2 if "faces" in datasets else 3)])
        groups.append([Task("", model, seed, pool.draw(size, seed), named, unlabelled) for size in sizes])
    return groups


def run_readings(study: Study) -> pd.DataFrame:
    """readings.csv: each reading's choices, its clean error, whether it is kept, and each claim's difference.

    A reading runs on one seed, with a tenth of the test digits and a quarter of the faces in the full profile.
    """
    readings = sample_readings(study.choose(quick=3, full=60))
    digits, faces = study.digits.test.take(slice(None, None, study.choose(quick=3, full=10))), study.faces.test
    victims = study.seeds[: study.choose(quick=1, full=VICTIMS)]
    attacks = [(victims[number % len(victims)], bound) for number, bound in enumerate(readings.bound)]
    groups = []
    for number, ambiguous in enumerate(study.perturbed(digits, attacks)):
        tests = {"mnist": digits, "ambiguous": ambiguous, "faces": faces.take(slice(len(faces.y) // 4))}
        groups += _tasks(study, number, readings.to_dict("records")[number], tests)
    tasks = [task for group in groups for task in group]
    tasks += [task._replace(name="HMAX 1999", model=HMAX("1999"), unlabelled=None) for task in tasks]
    runs = study.runs(tasks, tolerated=(DivergenceError,))
    # A reading whose block 1 diverges lacks some runs. It gets no differences, and is not kept.
    made = runs.dataset[runs.model == INTEGRATED].value_counts()
    whole = [group for group in groups if all(made.get(name) == len(group) for name in group[0].tests)]
    runs = pd.concat([runs, side_evidence(study, [group[0] for group in whole])], ignore_index=True)
    runs[["reading", "dataset"]] = runs.dataset.str.split(expand=True)

    claims, found = claims_of(study.bsnn()), {}
    for number, some in runs.groupby(runs.reading.astype(int)):
        if set(some.dataset[some.model == CONTROL]) == set(PAPER):
            clean = some[(some.dataset == "mnist") & (some.model == INTEGRATED)].error.mean()
            means = {claim.text: differences(some, claim).mean() for claim in claims}
            # The first claim is that the clean error reaches the paper's. At sizes that the paper lacks, all are kept.
            found[number] = {"clean_error": clean, "kept": not means[claims[0].text] > 0} | means
    table = readings.join(
        pd.DataFrame(list(found.values()), list(found), ["clean_error", "kept", *(c.text for c in claims)])
    )
    return table.assign(kept=table.kept.eq(True))


def main_choice(kept: pd.DataFrame, claim: str) -> tuple[str, float]:
    """The choice that moves a claim most, and its p-value in an analysis of variance, corrected for their number."""
    p_values = {}
    for name in SPACE:
        groups = [values.to_numpy() for _, values in kept[claim].dropna().groupby(kept[name])]
        if 1 < len(groups) < kept[claim].count() and any(map(np.ptp, groups)):
            p_values[name] = stats.f_oneway(*groups).pvalue
    name = min(p_values, key=lambda name: p_values[name], default="")
    return name, min(1.0, len(SPACE) * p_values.get(name, 1.0))


def overall(by_seeds: str, share: float, p_value: float) -> str:
    """A verdict from that of the run's own settings, the share of readings in which the claim holds, and its choice."""
    holds, fails = share >= AGREEMENT, 1 - share >= AGREEMENT
    if by_seeds == INCONCLUSIVE or np.isnan(share):
        # One seed a reading scatters the signs of a difference near zero, so only a choice that moves it counts.
        return DEPENDS if p_value < 0.05 and not (holds or fails) else INCONCLUSIVE
    return by_seeds if {HOLDS: holds, FAILS: fails}[by_seeds] else DEPENDS


def judge(study: Study, runs: pd.DataFrame, readings: pd.DataFrame) -> pd.DataFrame:
    """claims.csv. The intervals hold together with 95% confidence. A claim that these sizes cannot test is left out."""
    claims, kept, rows = claims_of(study.bsnn()), readings[readings.kept], []
    for claim in claims:
        if len(by_seed := differences(runs, claim)):
            own, share = verdict(by_seed, len(claims)), (kept[claim.text].dropna() < 0).mean()
            choice, p_value = main_choice(kept, claim.text)
            row = {"claim": claim.text} | own | {"verdict": overall(str(own["verdict"]), share, p_value)}
            row |= {"source": claim.source, "paper_difference": paper_difference(claim), "share": share}
            rows.append(row | {"by_default": own["verdict"], "choice": choice, "choice_p": p_value})
    return pd.DataFrame(rows)
