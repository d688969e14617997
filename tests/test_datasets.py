"""The splits and the generated data."""

import numpy as np
import pytest
from mlxtend.data import mnist_data
from sklearn.neighbors import KNeighborsClassifier

from bsnn_lib.datasets.collections import collections
from bsnn_lib.datasets.download import DataError
from bsnn_lib.datasets.faces import CLASSES, SWAPPED_PAIR, face_splits, make_faces
from bsnn_lib.datasets.mnist import full_digits, quick_digits


def test_the_full_profile_never_falls_back(tmp_path):
    with pytest.raises(DataError, match="train-images"):
        full_digits(tmp_path)


def test_the_quick_splits_are_the_protocols():
    X, y = mnist_data()
    for split, ranks in zip(quick_digits(), [slice(300), slice(300, 400), slice(400, 500)], strict=True):
        for digit in range(10):
            np.testing.assert_array_equal(split.X[split.y == digit].reshape(-1, 784), X[y == digit][ranks])


def test_a_seed_fixes_a_balanced_draw():
    pool = quick_digits().pool
    assert np.bincount(pool.draw(7, 1).y).tolist() == [7] * 10
    assert np.array_equal(pool.draw(7, 1).X, pool.draw(7, 1).X)
    assert not np.array_equal(pool.draw(7, 1).X, pool.draw(7, 2).X)
    with pytest.raises(ValueError, match="between 1 and 300"):
        pool.draw(301, 0)


def test_faces_are_seeded_and_too_hard_for_pixels():
    assert np.array_equal(make_faces(5, 0).X, make_faces(5, 0).X)
    first, second = (CLASSES[label] for label in SWAPPED_PAIR)
    assert first[:2] == ("circle", "triangle")
    assert first != second and sorted(first) == sorted(second)
    pool, held_out, _ = face_splits(400)
    train = pool.draw(5, 100)
    nearest = KNeighborsClassifier(1).fit(train.X.reshape(-1, 48 * 48), train.y)
    assert 0.25 < nearest.score(held_out.X.reshape(-1, 48 * 48), held_out.y) < 0.7


def test_other_collections_take_their_classes_in_turn_and_repeat_no_image():
    for X, y in collections(3, seed=100).values():
        assert y.tolist() == list(range(y.max() + 1)) * 3
        assert len(np.unique(X, axis=0)) == len(X)
