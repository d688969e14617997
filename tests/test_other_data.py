"""The data that a notebook's `dataset` names."""

import gzip
import hashlib

import numpy as np
import pytest
from PIL import Image

from bsnn_lib.datasets import mnist
from bsnn_lib.datasets.download import DataError
from bsnn_lib.study import protocol
from bsnn_lib.study.other_data import other_data

X, y = mnist.quick_digits().validation.take(slice(40))


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mnist, "FASHION_MIRRORS", ())
    return protocol.Study()


def write_idx(folder):
    """Thirty training and ten test digits under MNIST's names. Returns their checksums."""
    folder.mkdir(parents=True)
    checksums = {}
    for name, array in zip(mnist.SHA256, [X[:30], y[:30], X[30:], y[30:]], strict=True):
        content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype("u1").tobytes()
        (folder / name).write_bytes(gzip.compress(content))
        checksums[name] = hashlib.sha256(content).hexdigest()
    return checksums


def test_each_kind_of_path_gives_its_own_test_set_or_holds_one_out(study, tmp_path):
    write_idx(tmp_path / "idx")
    np.savez("both.npz", x_train=X[:30], y_train=y[:30], X_test=X[30:], y_test=y[30:])
    for path in "idx", "both.npz":
        _, pool, test = other_data(study, path)
        assert np.array_equal(pool.X, X[:30]) and np.array_equal(test.X, X[30:]) and np.array_equal(test.y, y[30:])
    np.savez("one.npz", X=X, y=y)
    _, pool, test = other_data(study, "one.npz")
    assert len(pool.y) == 30 and sorted(test.y) == list(range(10))


def test_class_folders_beside_the_notebooks_are_found(study, tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "NOTEBOOKS", tmp_path / "notebooks")
    for number in np.flatnonzero(y < 2):
        (folder := tmp_path / "notebooks" / "mine" / f"digit {y[number]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(X[number]).save(folder / f"{number}.png")
    _, pool, test = other_data(study, "mine")
    assert len(pool.y) == 6 and test.y.tolist() == ["digit 0", "digit 1"]


def test_fashion_mnist_is_verified_in_the_data_folder_and_else_downloaded(study, tmp_path, monkeypatch):
    study.data_dir = tmp_path / "held"
    with pytest.raises(DataError, match="could not download"):
        other_data(study, "fashion-mnist")
    checksums = write_idx(study.data_dir / "fashion-mnist")
    with pytest.raises(DataError, match="not the expected file"):
        other_data(study, "fashion-mnist")
    monkeypatch.setattr(mnist, "FASHION_SHA256", checksums)
    assert np.array_equal(other_data(study, "fashion-mnist").test.X, X[30:])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": X}, "needs x and y"),
        ({"X": X, "y": y[1:]}, "a label for each image"),
        ({"X": X, "y": y, "X_test": X}, "needs x_test and y_test"),
        ({"X": X, "y": y, "X_test": X[:, 1:], "y_test": y}, "the size and the classes"),
        ({"X": X, "y": y, "X_test": X, "y_test": y + 1}, "the size and the classes"),
    ],
)
def test_bad_arrays_are_named(study, arrays, message):
    np.savez("bad.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        other_data(study, "bad.npz")


def test_an_unknown_name_lists_the_known_ones(study):
    with pytest.raises(FileNotFoundError, match="fashion-mnist, omniglot"):
        other_data(study, "fashion")
