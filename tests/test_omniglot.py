"""Reading Omniglot's archive, on a small made-up one with the same layout."""

import hashlib
import io
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from bsnn_lib.datasets import omniglot
from bsnn_lib.datasets.download import DataError


def png(*values):
    """An image whose first pixels say which drawing it is."""
    content = io.BytesIO()
    Image.fromarray(np.array([values], np.uint8)).save(content, "png")
    return content.getvalue()


def archive(folder, name, files):
    (folder / "omniglot").mkdir()
    with ZipFile(folder / "omniglot" / name, "w") as zipped:
        for path, content in files.items():
            zipped.writestr(path, content)
    return hashlib.sha256((folder / "omniglot" / name).read_bytes()).hexdigest()


def test_a_run_pairs_its_images_by_its_key(tmp_path, monkeypatch):
    key = [2, 0, 1]
    files = {f"run01/training/class{i}.png": png(i, 0) for i in key}
    files |= {f"run01/test/item{i}.png": png(character, 1) for i, character in enumerate(key)}
    lines = [f"run01/test/item{i}.png run01/training/class{character}.png" for i, character in enumerate(key)]
    sha256 = archive(tmp_path, "all_runs.zip", files | {"run01/class_labels.txt": "\n".join(lines)})
    with pytest.raises(DataError):
        omniglot.official_runs(tmp_path)
    monkeypatch.setattr(omniglot, "RUNS_SHA256", sha256)
    ((train, test),) = omniglot.official_runs(tmp_path)
    assert train.X[train.y, 0].tolist() == [[character, 0] for character in key]
    assert test.X[test.y, 0].tolist() == [[character, 1] for character in key]
