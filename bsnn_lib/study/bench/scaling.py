"""How the models' time and memory grow with the images and the classes."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from bsnn_lib.datasets.arrays import Labelled, Splits
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.models.hmax import HMAX
from bsnn_lib.models.neocognitron.model import MOST_IMAGES, Neocognitron
from bsnn_lib.models.peers.svms import HogSVM
from bsnn_lib.models.plus.model import BSNNPlus

RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes


def _fit_and_test(kind: type[ImageClassifier], train: Labelled, test: Labelled) -> dict[str, str | float]:
    start = time.perf_counter()
    model = kind(random_state=0).fit(*train)
    fitted = time.perf_counter()
    error = 100 * (1 - model.score(*test))
    return {
        "model": kind.__name__,
        "classes": len(model.classes_),
        "training images": len(train.X),
        "test images": len(test.X),
        "fit s": fitted - start,
        "classify s": time.perf_counter() - fitted,
        "peak MB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT / 1e6),
        "error": error,
    }


def three_digit_numbers(digits: Labelled, per_class: int) -> Labelled:
    """500 classes: the numbers 000 to 499, each written with three random digits side by side."""
    rng, numbers = np.random.default_rng(0), np.tile(np.arange(500), per_class)
    written = [digits.X[digits.y == digit] for digit in range(10)]
    images = [np.hstack([rng.choice(written[int(digit)])[:, 4:-4] for digit in f"{number:03}"]) for number in numbers]
    return Labelled(np.stack(images), numbers)


def time_scaling(digits: Splits) -> Iterator[dict[str, str | float]]:
    """Ten and 100 times the training images, ten times the test images, and 500 classes."""
    pool, validation, test = digits
    everything = Labelled(*map(np.concatenate, zip(pool, validation, strict=True)))
    tenfold = Labelled(*(np.concatenate([array] * 10) for array in test))
    cases: list[tuple[type[ImageClassifier], Labelled, Labelled]] = []
    for kind in BSNNPlus, BSNN, HMAX, Neocognitron:
        most = everything if kind is BSNNPlus else everything.take(slice(MOST_IMAGES))
        fewest, *more = (most.take(slice(len(most.X) // share)) for share in (100, 10, 1))
        cases += [(kind, fewest, tenfold), *((kind, train, test) for train in (fewest, *more))]
    cases += [(kind, three_digit_numbers(pool, 5), three_digit_numbers(test, 2)) for kind in (BSNNPlus, HogSVM)]
    # Each case gets a fresh process, so that its memory is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as executor:
        yield from executor.map(_fit_and_test, *zip(*cases, strict=True))
