"""The data that a notebook's `dataset` names: a public set, an .npz file, IDX files, or class folders."""

from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bsnn_lib.datasets.arrays import Labelled, checked_labels
from bsnn_lib.datasets.mnist import fashion, idx_array
from bsnn_lib.datasets.omniglot import ALPHABETS, alphabet
from bsnn_lib.study.comparison import hold_out
from bsnn_lib.study.protocol import Study
from bsnn_lib.teaching.reading import read_images

PUBLIC, OWN = {"fashion-mnist": "Fashion-MNIST", "omniglot": "Omniglot's Korean alphabet"}, "own"
TITLES = PUBLIC | {OWN: "your data"}
IDX_FILES = {
    "x": "*train-images*",
    "y": "*train-labels*",
    "x_test": "*t[1e][0s][kt]-images*",
    "y_test": "*t[1e][0s][kt]-labels*",
}


class OtherData(NamedTuple):
    name: str  # one of TITLES
    pool: Labelled
    test: Labelled


def other_data(study: Study, dataset: str) -> OtherData:
    """The data at a path or, where there is none, the public set of that name."""
    if (path := study.locate(dataset)).exists():
        return OtherData(OWN, *_stored_at(path))
    if dataset not in PUBLIC:
        raise FileNotFoundError(f"{path}: no such file or folder, nor one of the names {', '.join(PUBLIC)}")
    return public_data(study, dataset)


def public_data(study: Study, name: str) -> OtherData:
    """It is downloaded unless the run's data folder holds it, and tested on at most 2,000 images."""
    held = study.data_dir and (study.data_dir / name / (ALPHABETS if name == "omniglot" else "")).exists()
    data_dir = study.data_dir if held else None
    with chdir(study.home):  # A download goes to ./data.
        pool, test = hold_out(alphabet("Korean", data_dir)) if name == "omniglot" else fashion(data_dir)
    return OtherData(name, pool, test.take(slice(study.choose(quick=500, full=2000))))


def _stored_at(path: Path) -> tuple[Labelled, Labelled]:
    if path.is_dir():
        files = {key: sorted(filter(Path.is_file, path.glob(pattern))) for key, pattern in IDX_FILES.items()}
        if not (arrays := {key: idx_array(found[0]) for key, found in files.items() if found}):
            return hold_out(Labelled(*read_images(path)))
    elif path.suffix.lower() == ".npz":
        with np.load(path) as file:
            arrays = {key.lower().removesuffix("_train"): file[key] for key in file}
    else:
        raise ValueError(f"{path}: expected an .npz file, a folder of IDX files, or a folder of class folders")

    def labelled(suffix: str) -> Labelled:
        X, y = arrays.get(f"x{suffix}"), arrays.get(f"y{suffix}")
        if X is None or y is None or len(X) != len(y):
            lengths = {key: len(array) for key, array in arrays.items() if array.ndim}
            raise ValueError(f"{path}: needs x{suffix} and y{suffix}, with a label for each image, but has {lengths}")
        return Labelled(X, checked_labels(y))

    if "x_test" not in arrays:
        return hold_out(labelled(""))
    pool, test = labelled(""), labelled("_test")
    if pool.X.shape[1:] != test.X.shape[1:] or not np.isin(test.y, pool.y).all():
        raise ValueError(f"{path}: the test images must have the size and the classes of the training images")
    return pool, test
