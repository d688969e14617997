"""The measure of a transcription, and the benchmark of pages."""

from functools import cache

import numpy as np
import pytest

from bsnn_lib.study.bench import pages
from bsnn_lib.study.transcripts import PASSAGE, edit_error


@cache
def distance(a, b):
    if not a or not b:
        return len(a + b)
    return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))


def test_the_error_is_levenshteins_distance():
    rng = np.random.default_rng(100)
    for _ in range(100):
        truth, answer = ("".join(rng.choice(list("abc"), rng.integers(least, 9))) for least in (1, 0))
        assert edit_error(truth, answer) == pytest.approx(100 * distance(truth, answer) / len(truth))


def test_the_benchmark_scores_every_reader(monkeypatch):
    monkeypatch.setattr(pages, "ocr_peers", lambda: {"right": lambda page: PASSAGE, "silent": lambda page: ""})
    ours, right, silent = pages.time_pages(copies=1, repeats=1)
    assert ours["error"] < 5 and (right["error"], silent["error"]) == (0, 100)
    assert ours["our time over its"] == 1 < right["our time over its"]
