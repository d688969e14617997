"""The paper's testable claims, each as a difference that it says is negative, and the runs that test them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.study.paper.measures import feature_measures
from bsnn_lib.study.paper.printed import INTEGRATED, PAPER, RESELECTED, ROWS, printed_errors
from bsnn_lib.study.paper.tables import paper_models, table_runs
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.tasks import Task, fit_job, grid_of

LAYER1, LAYER2, SEMANTIC, POSITION16, POSITION64, RELATION = ROWS.values()
CONTROL = "random episodic features"  # as many as there are semantic ones
Errors = Callable[[str, str], pd.Series]  # (dataset, row) to its values by per_class and seed


class Claim(NamedTuple):
    text: str
    source: str
    difference: Callable[[Errors], pd.Series]


def _in_table(dataset: str, fused: Sequence[str]) -> list[Claim]:
    paper = PAPER[dataset]

    def claim(text: str, section: str, difference: Callable[[Errors], pd.Series]) -> Claim:
        return Claim(f"{text}, on {paper.title}", f"{section}Table {paper.number}", difference)

    def beats(text: str, section: str, better: str, worse: str) -> Claim:
        return claim(text, section, lambda error: error(dataset, better) - error(dataset, worse))

    def fusion(error: Errors) -> pd.Series:
        pathways = [alone for name in fused if len(alone := error(dataset, ROWS[name]))]
        return error(dataset, INTEGRATED) - min(pathways, key=pd.Series.mean, default=np.nan)

    def reached(error: Errors) -> pd.Series:
        printed = pd.Series(paper.errors[INTEGRATED], paper.sizes)
        return error(dataset, INTEGRATED).sub(printed, level="per_class")

    return [
        claim("The error rates are reached or beaten", "", reached),
        beats("Two CDBN layers beat one", "", LAYER2, LAYER1),
        beats("Semantic features beat the two-layer CDBN", "section IV-D, ", SEMANTIC, LAYER2),
        beats("16 PNeurons improve on semantic features", "section IV-D, ", POSITION16, SEMANTIC),
        beats("64 PNeurons improve on semantic features", "section IV-D, ", POSITION64, SEMANTIC),
        beats("64 PNeurons beat 16", "", POSITION64, POSITION16),
        claim("Fusion beats every fused pathway", "section III-E, ", fusion),
        beats("BSNN beats the two-layer CDBN", "section IV-D, ", INTEGRATED, LAYER2),
        beats("BSNN beats HMAX", "section IV-D, ", INTEGRATED, "HMAX 1999"),
    ]


def _harm(error: Errors, row: str) -> pd.Series:
    """What the perturbations add to a row's error."""
    return error("ambiguous", row) - error("mnist", row)


def _control(dataset: str) -> Claim:
    text = f"Semantic features beat as many {CONTROL}, on {PAPER[dataset].title}"
    return Claim(text, "section IV-B; the control is ours", lambda e: e(dataset, SEMANTIC) - e(dataset, CONTROL))


def claims_of(model: BSNN) -> list[Claim]:
    """The claims, less any whose sign the paper's own table contradicts on average over its sizes."""
    fused, both = model.fused.split("+"), "Tables 1 and 2"
    claims = [
        *_in_table("mnist", fused),
        _control("mnist"),
        *_in_table("ambiguous", fused),
        Claim(
            "Re-selection helps, on ambiguous MNIST",
            "section IV-D2, Table 2",
            lambda error: error("ambiguous", RESELECTED) - error("ambiguous", INTEGRATED),
        ),
        Claim("The CNN's perturbations transfer to the CDBN", f"section IV-C, {both}", lambda e: -_harm(e, LAYER2)),
        Claim("The CNN's perturbations transfer to HMAX", f"section IV-D2, {both}", lambda e: -_harm(e, "HMAX 1999")),
        Claim(
            "Perturbations harm BSNN less than the CDBN",
            f"section V, {both}",
            lambda error: _harm(error, INTEGRATED) - _harm(error, LAYER2),
        ),
        *_in_table("faces", fused),
        _control("faces"),
        Claim(
            "Semantic features are less alike than episodic ones",
            "section IV-B",
            lambda measure: measure("features", "semantic likeness") - measure("features", "episodic likeness"),
        ),
        Claim("Layer 2 keeps most of the image", "section IV-A", lambda e: e("features", "image lost") - 50),
    ]
    return [claim for claim in claims if not paper_difference(claim) > 0]


def differences(runs: pd.DataFrame, claim: Claim) -> pd.Series:
    """One paired difference a seed, averaged over the sizes. It is empty if these runs cannot test the claim."""

    def error(dataset: str, row: str) -> pd.Series:
        return runs[(runs.dataset == dataset) & (runs.model == row)].set_index(["per_class", "seed"]).error

    return claim.difference(error).dropna().groupby("seed").mean()


def paper_difference(claim: Claim) -> float:
    return differences(printed_errors().assign(seed=0), claim).mean()


def side_evidence(study: Study, tasks: Sequence[Task]) -> pd.DataFrame:
    """What the tables lack, for each BSNN task: block 2's control and, on digits, the measures of its features."""
    controls = [task._replace(model=clone(task.model).set_params(grouping="random")) for task in tasks]
    runs = study.runs(controls)
    frames = [runs[runs.model == SEMANTIC].assign(model=CONTROL)]
    on_digits = [(task, name) for task in tasks for name in task.tests if name.endswith("mnist")]
    jobs = [
        (fit_job(study.seeded(task.model, task.seed), *task.train, task.unlabelled), task.tests[name].X[:200])
        for task, name in on_digits
    ]
    for (task, name), measured in zip(on_digits, study.map(feature_measures, jobs), strict=True):
        where = {"dataset": name.replace("mnist", "features"), "per_class": 0, "seed": task.seed}
        frames.append(pd.DataFrame({"model": list(measured), "error": list(measured.values())} | where))
    return pd.concat(frames)


def evidence(study: Study) -> pd.DataFrame:
    """Every run that a claim needs, under the run's own settings. The side evidence is at the smallest size."""
    runs, tasks = [table_runs(study, dataset, paper_models(study)) for dataset in PAPER], []
    for dataset, (pool, _, test) in {"mnist": study.digits, "faces": study.faces}.items():
        sizes = study.sizes or PAPER[dataset].sizes
        tasks += grid_of({"": study.bsnn()}, pool, {dataset: test}, sizes[:1], study.seeds)
    return pd.concat([*runs, side_evidence(study, tasks)], ignore_index=True)
