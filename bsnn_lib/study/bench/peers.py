"""Our speed against each peer's. Both sides get the same threads."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from timeit import timeit

import numpy as np
import torch

from bsnn_lib import BSNN, BSNNPlus
from bsnn_lib.datasets.arrays import Labelled, unit_range
from bsnn_lib.models.bsnn.crbm import CRBM, ContrastiveDivergence
from bsnn_lib.models.bsnn.episodic import CDBN
from bsnn_lib.models.peers.cnn import CNN
from bsnn_lib.models.peers.scattering import scattering_features

Timing = tuple[str, str, float, float]  # the work, the peer, our seconds and the peer's


def in_turn(*works: Callable[[], object], repeats: int) -> list[float]:
    """Each work's median seconds. They take turns, so that a drift in the machine's speed affects all alike."""
    return np.median([[timeit(work, number=1) for work in works] for _ in range(repeats)], axis=0).tolist()


def train_a_copy(learning: ContrastiveDivergence, crbm: CRBM, data: torch.Tensor) -> None:
    learning.train(copy.deepcopy(crbm), data, torch.Generator().manual_seed(0))


def crbm_training(train: Labelled) -> Iterator[Timing]:
    """100 steps of CD-1 on batches of 16, with BSNN's shapes."""
    from learnergy.models.gaussian import GaussianConvRBM

    cdbn = CDBN.fit(*BSNN(random_state=0).episodic_recipe(train.X))
    learning = ContrastiveDivergence(activity=cdbn.settings.activity)
    images = unit_range(np.resize(train.X, (learning.steps * learning.batch, 28, 28)))
    visible = cdbn.settings.visible(torch.from_numpy(images))
    for number, (crbm, data) in enumerate([(cdbn.layer1, visible), (cdbn.layer2, cdbn.middle(visible))], start=1):
        maps, channels, *filter_shape = crbm.weight.shape
        # learnergy is spared its normalisation, and gets a rate at which it stays finite.
        peer = GaussianConvRBM(
            tuple(data.shape[2:]),
            tuple(filter_shape),
            maps,
            channels,
            learning_rate=1e-7,
            momentum=0.5,
            normalize=False,
        )
        batches = torch.utils.data.TensorDataset(data.contiguous(), torch.zeros(len(data)))
        ways = {f"CRBM training, layer {number}": learning}
        if learning.bfloat16 and channels > 1:  # The peer works in float32, so show how much of the lead is precision.
            ways[f"CRBM training, layer {number}, without bfloat16"] = replace(learning, bfloat16=False)
        trainings = [partial(train_a_copy, way, crbm, data) for way in ways.values()]
        *ours, theirs = in_turn(*trainings, partial(peer.fit, batches, learning.batch, 1), repeats=5)
        for work, seconds in zip(ways, ours, strict=True):
            yield work, "learnergy's GaussianConvRBM", seconds, theirs


def few_shot(train: Labelled, digits: np.ndarray) -> Iterator[Timing]:
    """Fit to 10 digits a class, and classify 10,000."""
    plus, cnn = BSNNPlus(random_state=0), CNN(random_state=0)
    (cnn_fit,) = in_turn(partial(cnn.fit, *train), repeats=1)
    (plus_fit,) = in_turn(partial(plus.fit, *train), repeats=5)
    plus_predict, cnn_predict = in_turn(partial(plus.predict, digits), partial(cnn.predict, digits), repeats=5)
    (kymatio,) = in_turn(partial(scattering_features, np.resize(digits, (13_000, 28, 28))), repeats=1)
    work = "BSNNPlus: fit 10 per class and classify 10,000"
    yield work, "the CNN peer", plus_fit + plus_predict, cnn_fit + cnn_predict
    yield work, "Kymatio (J = 3) transforming 13,000", plus_fit + plus_predict, kymatio
    yield "BSNNPlus: classify 10,000", "the CNN peer", plus_predict, cnn_predict


def on_device(train: Labelled, digits: np.ndarray, device: str) -> Iterator[Timing]:
    for kind in BSNNPlus, BSNN:
        there, here = (kind(random_state=0, device=where).fit(*train) for where in (device, "cpu"))
        ours, peer = in_turn(partial(there.predict, digits), partial(here.predict, digits), repeats=5)
        yield f"{kind.__name__}: classify 10,000 on {device}", "itself on the CPU", ours, peer


def time_peers(train: Labelled, digits: np.ndarray, device: str) -> Iterator[dict[str, str | float]]:
    """On all the threads. The CRBM is also timed on one, which is how the study's parallel fits run."""
    most = torch.get_num_threads()
    parts = [(threads, crbm_training(train)) for threads in sorted({1, most})] + [(most, few_shot(train, digits))]
    if device != "cpu":
        parts.append((most, on_device(train, digits, device)))
    for threads, part in parts:
        torch.set_num_threads(threads)
        for work, peer, ours, theirs in part:
            times = {"ours s": ours, "peer s": theirs, "times as fast": theirs / ours}
            yield {"work": work, "peer": peer, "threads": threads, **times}
