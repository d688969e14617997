"""From users' files to the arrays that the models take."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.teaching.decoding import decoded, labelled_files
from bsnn_lib.teaching.framing import close_up, framed

READERS = 4  # Threads. Each holds one decoded picture.
SMALL_FILE = 8000  # bytes. On smaller files, threads spend more time in taking turns than they save.
BATCH = 250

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
    with tqdm(desc="reading", total=len(files), disable=None, leave=False, delay=0.5) as progress:
        for symbols, errors in read_batches(files):
            if errors:
                raise errors[0]
            images += [symbol for _, symbol in symbols]
            progress.update(len(symbols))
    return Labelled(np.stack(images), np.array(labels))


def read_batches(files: Sequence[Path]) -> Iterator[tuple[list[tuple[Path, np.ndarray]], list[ValueError]]]:
    """Batch by batch: the files with their symbols, and for each of the others an error that names it and the cause."""
    with ThreadPoolExecutor(READERS) as pool:
        for start in range(0, len(files), BATCH):
            batch = files[start : start + BATCH]
            small = sum(file.stat().st_size for file in batch if file.is_file()) < SMALL_FILE * len(batch)
            results = list(map(_close_up_or_cause, batch) if small else pool.map(_close_up_or_cause, batch))
            framings = iter(framed([result for result in results if not isinstance(result, str)]))
            symbols, errors = [], []
            for file, result in zip(batch, results, strict=True):
                if isinstance(result, str):
                    errors.append(ValueError(f"{file}: {result}"))
                elif (symbol := next(framings)).any():
                    symbols.append((file, symbol))
                else:
                    errors.append(ValueError(f"{file}: the image is blank"))
            yield symbols, errors


def _close_up_or_cause(file: Path) -> np.ndarray | str:
    try:
        return close_up(decoded(file))
    except ValueError as error:
        return str(error)
