"""From users' files to the arrays that the models take."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.files import decoded, labelled_files
from bsnn_lib.teaching.framing import framed

READERS = 4  # Threads. Each holds one decoded picture.

Paths = str | os.PathLike | Iterable[str | os.PathLike]


def read_images(paths: Paths) -> Labelled:
    """`X, y` from a folder with one subfolder for each class, from a file, or from a list of either.

    X is (n, 32, 32) uint8: each file's symbol, centred and light on black. y is the subfolders' names; an image in no
    subfolder gets the name of the folder that it lies in. A file that cannot be used raises a ValueError.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    examples = [example for path in given for example in labelled_files(Path(path))]
    if not examples:
        raise ValueError("no paths were given")
    files, labels = zip(*examples, strict=True)
    images = []
    for _, image in tqdm(read_each(files), "reading", len(files), disable=None, leave=False, delay=0.5):
        if isinstance(image, ValueError):
            raise image
        images.append(image)
    return Labelled(np.stack(images), np.array(labels))


def read_each(files: Iterable[Path]) -> Iterator[tuple[Path, np.ndarray | ValueError]]:
    """Each file in turn, with its symbol or else with an error that names the file and the cause."""

    def read(file: Path) -> tuple[Path, np.ndarray | ValueError]:
        try:
            return file, framed(decoded(file))
        except ValueError as error:
            return file, ValueError(f"{file}: {error}")

    return Parallel(READERS, backend="threading", return_as="generator")(map(delayed(read), files))
