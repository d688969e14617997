"""A multiverse analysis: the claims under many defensible readings of the paper, on validation data."""

from typing import Any

import numpy as np
import pandas as pd

from bsnn_lib.models.bsnn.crbm import DivergenceError
from bsnn_lib.models.hmax import HMAX
from bsnn_lib.study.paper.claims import CLAIMS, CONTROLS, completed, differences
from bsnn_lib.study.paper.controls import CDBNClassifier
from bsnn_lib.study.paper.evidence import side_evidence
from bsnn_lib.study.paper.printed import INTEGRATED, PAPER, SMOOTHED
from bsnn_lib.study.paper.tuned import SEEDS, validation_sets
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.tasks import Task

_FUSED = "layer2+semantic+position64+relation"
# Each choice's meaning and values. All but the last two are parameters of BSNN.
SPACE: dict[str, tuple[str, tuple[Any, ...]]] = {
    "width1": ("layer 1's filter size", (7, 9)),
    "width2": ("layer 2's filter size", (4, 5)),
    "local_mean_width": ("local contrast (0: none)", (0, 2, 3, 5)),
    "input_gain": ("scale of layer 1's input", (4, 9, 18)),
    "pooled_gain": ("scale of layer 2's input", (1.2, 2, 3)),
    "filter_start": ("how the filters start", ("kmeans", "random")),
    "learning_rate": ("block 1's learning rate", (0.03, 0.1)),
    "activity": ("share of layer 1 that is on", (0.02, 0.04, 0.065)),
    "activity2": ("share of layer 2 that is on", (0.008, 0.02, 0.04)),
    "recall_up_to": ("recalled images (0: none)", (0, 10)),
    "patches": ("what block 2 clusters", ("centred", "unit", "raw")),
    "semantic_map": ("what a semantic map is", ("mean", "max", "filter")),
    "tuning_width": ("the PNeurons' width", (0.4, 0.6, 0.9)),
    "C": ("the classifiers' freedom", (10, 100, 1000)),
    "fused": ("which pathways are fused", (_FUSED, f"{_FUSED}+position16", f"{_FUSED}+position16+layer1")),
    "fusion": ("how they are fused", ("learnt", "product")),
    "closeness": ("when block 6 looks again", (0.25, 0.5, 0.8)),
    "second_look": ("how it decides", ("mask", "classifier", "classifier_alone", "concept")),
    "block1_images": ("what block 1 learns from", ("training", "pool")),
    "bound": ("the attack's strength", (0.1, 0.2, 0.3)),
}
COUNT, REPEATS = 60, 2


def sample_readings() -> pd.DataFrame:
    """One reading a row. Each choice takes each of its values equally often, independently of the others."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {name: [values[i % len(values)] for i in rng.permutation(COUNT)] for name, (_, values) in SPACE.items()}
    )


def _tasks(study: Study, number: int, reading: dict[str, Any]) -> list[Task]:
    """One reading's BSNN on digits and on faces, for each of its seeds. Its test sets' names start with its number."""
    model, tasks = study.bsnn(**{name: reading[name] for name in list(SPACE)[:-2]}), []
    seeds = {SEEDS[0] + study.seeds[(REPEATS * number + repeat) % len(study.seeds)] for repeat in range(REPEATS)}
    for pool, datasets in (study.digits.pool, ["mnist", "ambiguous"]), (study.faces.pool, ["faces"]):
        # Contrastive divergence is shown 800 images in all, so a larger sample of the pool would add nothing.
        unlabelled = pool.draw(800 // len(set(pool.y)), seed=1000).X if reading["block1_images"] == "pool" else None
        for seed in sorted(seeds):
            tests, size = validation_sets(study, seed, reading["bound"]), (study.sizes or PAPER[datasets[0]].sizes)[0]
            named = {f"{number} {dataset}": tests[dataset] for dataset in datasets}
            tasks.append(Task("", model, seed, pool.draw(size, seed), named, unlabelled))
    return tasks


def run_readings(study: Study) -> pd.DataFrame:
    """readings.csv. For each reading and seed: its choices, its clean error, whether it is kept, and each difference.

    A reading whose block 1 ever diverges has one row, without results.
    """
    readings = sample_readings().head(study.choose(quick=1, full=COUNT)).rename_axis("reading")
    groups = [_tasks(study, number, reading) for number, reading in enumerate(readings.to_dict("records"))]
    runs = study.runs([task for group in groups for task in group], (DivergenceError,))
    made = {*zip(runs.dataset, runs.seed, strict=True)}
    whole = [task for group in groups if all((min(t.tests), t.seed) in made for t in group) for task in group]
    if not whole:
        raise DivergenceError("block 1 diverges under every reading with these settings")
    others = [task._replace(name="HMAX 1999", model=HMAX("1999"), unlabelled=None) for task in whole]
    others += [task._replace(name=SMOOTHED, model=CDBNClassifier(task.model)) for task in whole]
    on_clean = [task._replace(tests=dict([*task.tests.items()][:1])) for task in whole]
    runs = runs[runs.dataset.isin([name for task in whole for name in task.tests])]
    runs = pd.concat([runs, study.runs(others), side_evidence(study, on_clean)], ignore_index=True)
    runs[["reading", "dataset"]] = runs.dataset.str.split(expand=True)

    found = []
    for number, some in runs.groupby(runs.reading.astype(int)):
        some = completed(some, readings.fused[number])
        clean = some[(some.dataset == "mnist") & (some.model == INTEGRATED)].set_index("seed").error
        by_seed = pd.DataFrame({claim.text: differences(some, claim) for claim in CLAIMS + CONTROLS})
        # The first claim is that the clean error reaches the paper's. At a size that the paper lacks, all are kept.
        about = pd.DataFrame({"reading": number, "clean_error": clean, "kept": not by_seed.iloc[:, 0].mean() > 0})
        found.append(about.join(by_seed.dropna(axis=1, how="all")).reset_index())
    table = readings.reset_index().merge(pd.concat(found), "left", on="reading")
    return table.assign(kept=table.kept.eq(True), seed=table.seed.astype("Int64"))
