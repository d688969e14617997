import numpy as np
import pytest
from scipy.ndimage import center_of_mass

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.distortions import changed
from bsnn_lib.datasets.mnist import quick_digits


@pytest.fixture
def digits():
    return quick_digits().validation.take(slice(16))


def test_no_change_changes_nothing(digits):
    np.testing.assert_array_equal(changed(digits).X, digits.X)


def test_shifts_go_in_all_eight_directions():
    dots = np.zeros((8, 28, 28), np.uint8)
    dots[:, 10, 15] = 255
    moved = changed(Labelled(dots, np.arange(8)), shift=2).X
    assert (moved.max((1, 2)) == 255).all()
    assert {center_of_mass(dot) for dot in moved} == {(y, x) for y in (8, 10, 12) for x in (13, 15, 17)} - {(10, 15)}


def test_rotations_go_both_ways(digits):
    turned = changed(digits, rotation=90).X
    for i, quarters in enumerate([1, -1]):
        np.testing.assert_array_equal(turned[i, 1:-1, 1:-1], np.rot90(digits.X[i], -quarters)[1:-1, 1:-1])


def test_scaling_scales_the_area(digits):
    assert changed(digits, scale=0.5).X.sum() / digits.X.sum() == pytest.approx(0.25, rel=0.05)


def test_a_distortion_has_its_stated_size():
    ramps = np.tile(9 * np.arange(28, dtype=np.uint8), (50, 28, 1))
    moved = (changed(Labelled(ramps, np.arange(50)), distortion=2).X.astype(float) - ramps) / 9
    assert moved[:, 7:-7, 7:-7].std() == pytest.approx(2, rel=0.15)
