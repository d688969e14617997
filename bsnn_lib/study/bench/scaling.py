"""Time and memory with many training images, test images and classes."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.base import BaseEstimator

from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron
from bsnn_lib.datasets.arrays import Labelled, Splits
from bsnn_lib.models.peers.svms import hog_svm

RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes


def fit_and_test(name: str, model: BaseEstimator, train: Labelled, test: Labelled) -> dict[str, str | float]:
    start = time.perf_counter()
    model.fit(*train)
    fitted = time.perf_counter()
    error = 100 * (1 - model.score(*test))
    return {
        "model": name,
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
    """Fifty times the training images, five times the test images, and 500 classes."""
    pool, _, test = digits
    few, many = pool.draw(10, seed=0), pool.take(slice(5000))
    fivefold = Labelled(*(np.concatenate([array] * 5) for array in test))
    cases = [
        (kind.__name__, kind(random_state=0), *data)
        for kind in (BSNNPlus, BSNN, HMAX, Neocognitron)
        for data in [(few, test), (few, fivefold), (many, test)]
    ]
    numbers = three_digit_numbers(pool, 5), three_digit_numbers(test, 1)
    cases += [("BSNNPlus", BSNNPlus(random_state=0), *numbers), ("HOG SVM", hog_svm(), *numbers)]
    # Each case gets a fresh process, so that its memory is its own.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([BSNNPlus.__module__])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as executor:
        yield from executor.map(fit_and_test, *zip(*cases, strict=True))
