"""The experiments that set BSNNPlus against its peers, and against the published results."""

from collections.abc import Mapping

import pandas as pd

from bsnn_lib.datasets.omniglot import official_runs
from bsnn_lib.datasets.symbols import collections
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.peers.cnn import CNN
from bsnn_lib.models.peers.svms import HogSVM, PixelSVM, ScatteringPlus, ScatteringSVM
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.study.comparison import Task, run_grid, run_tasks
from bsnn_lib.study.paper.readings import INTEGRATED, TabledBSNN
from bsnn_lib.study.paper.tables import table_data
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.statistics import verdict

PLUS = "BSNNPlus"
CHEAP_PEERS: dict[str, ImageClassifier] = {"Pixel SVM": PixelSVM(), "HOG SVM": HogSVM()}
WITH_CHEAP_PEERS = {PLUS: BSNNPlus()} | CHEAP_PEERS
CNN_SEEDS = 5
# Error in percent, without pretraining or unlabelled images, each under its authors' own protocol.
PUBLISHED = pd.DataFrame(
    [
        ("Yu et al., as summarised by others", 1, 20.0),
        ("Spline fitting, on 200 or 1,000 digits", 1, 17.5),
        ("Spline fitting, on 200 or 1,000 digits", 5, 6.5),
        ("Spline fitting, on 200 or 1,000 digits", 10, 3.2),
        ("Recursive Cortical Network", 100, 2.3),
    ],
    columns=["source", "per_class", "error"],
)


def learning_curves(study: Study) -> pd.DataFrame:
    """Runs on the test digits, on the same draws. The quick profile has fewer, and cuts the CNN short."""
    sizes = study.sizes or study.choose(quick=[1, 10], full=[1, 5, 10, 50, 100])
    costly = study.sizes or study.choose(quick=[10], full=[1, 10, 100])
    seeds = study.choose(quick=study.seeds[:1], full=study.seeds)  # for the costly peers
    pool, tests = table_data(study, "mnist")
    ours = run_grid(study, {PLUS: BSNNPlus(), "": TabledBSNN()}, pool, tests, sizes, study.seeds)
    ours = ours[(ours.dataset == "mnist") & ours.model.isin([PLUS, INTEGRATED])]
    peers: list[tuple[Mapping[str, ImageClassifier], list[int], list[int]]] = [
        (CHEAP_PEERS, sizes, study.seeds),
        ({"Scattering SVM": ScatteringSVM(), "Scattering, our pipeline": ScatteringPlus()}, costly, seeds),
        ({"CNN": CNN(study.choose(quick=100, full=1500))}, costly, seeds[:CNN_SEEDS]),
    ]
    clean = {"mnist": tests["mnist"]}
    return pd.concat([ours, *(run_grid(study, models, pool, clean, at, seeds) for models, at, seeds in peers)])


def against_peers(runs: pd.DataFrame) -> pd.DataFrame:
    """BSNNPlus's error less each peer's, paired by seed, at the sizes where all ran. The intervals hold together."""
    error = runs.pivot(index=["per_class", "seed"], columns="model", values="error")
    sizes = error.dropna().index.unique("per_class")
    peers = [name for name in runs.model.unique() if name not in (PLUS, INTEGRATED)]
    return pd.DataFrame(
        {"peer": peer, "per_class": size}
        | verdict((error[PLUS] - error[peer]).loc[size].dropna(), comparisons=len(peers) * len(sizes))
        for peer in peers
        for size in sizes
    )


def other_collections(study: Study, per_class: int = 5) -> pd.DataFrame:
    """Each seed makes its own collections: the first images of a class train, and the rest test."""
    tasks = []
    for seed in study.choose(quick=study.seeds[:1], full=study.seeds):
        for dataset, images in collections(per_class + study.choose(quick=5, full=20), seed).items():
            split = per_class * len(set(images.y))
            train, tests = images.take(slice(split)), {dataset: images.take(slice(split, None))}
            tasks += [Task(name, model, seed, train, tests) for name, model in WITH_CHEAP_PEERS.items()]
    return run_tasks(study, tasks)


def omniglot(study: Study) -> pd.DataFrame:
    """The mean error over the 20 official runs, for each seed. The runs are fixed, so a seed changes only the model."""
    tasks = [
        Task(name, model, seed, train, {"omniglot": test})
        for train, test in official_runs(study.data_dir)
        for name, model in WITH_CHEAP_PEERS.items()
        for seed in (study.seeds if name == PLUS else study.seeds[:1])  # The SVMs draw no random numbers.
    ]
    return run_tasks(study, tasks).groupby(["dataset", "model", "seed"], sort=False, as_index=False).error.mean()
