"""The attacks on BSNNPlus stay within their bound, and do better than chance."""

import numpy as np
import pytest

from bsnn_lib import BSNNPlus
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.study.attacks import gradient_attack, score_attack

DIGITS = quick_digits().validation.take(slice(40))


@pytest.fixture(scope="module")
def model():
    return BSNNPlus(random_state=100).fit(*quick_digits().pool.draw(10, 100))


@pytest.mark.parametrize(("attack", "steps"), [(gradient_attack, 10), (score_attack, 300)])
def test_an_attack_keeps_to_its_bound_and_beats_random_signs(model, attack, steps):
    clean, bound = DIGITS.X / 255, 0.3
    moved = attack(model, DIGITS, bound, steps)
    assert np.abs(moved - clean).max() <= bound + 1e-6
    noisy = (clean + np.random.default_rng(0).choice([-bound, bound], clean.shape)).clip(0, 1)
    assert model.score(moved, DIGITS.y) < model.score(noisy, DIGITS.y) - 0.1
