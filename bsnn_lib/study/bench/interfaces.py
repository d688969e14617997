"""Every model timed as users reach it, through the library and the command, on digits and on photos."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
from PIL import Image

from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron, read_images
from bsnn_lib.datasets.arrays import Labelled

PHOTOS = 50


def run_command(*arguments: str | Path) -> None:
    done = subprocess.run([Path(sys.executable).with_name("bsnn"), *arguments], capture_output=True, text=True)
    if done.returncode and not done.stdout:  # `predict` also fails if it refuses one file among thousands.
        raise ValueError(done.stderr)


def photo_of(digit: np.ndarray, paper: Image.Image) -> Image.Image:
    photo = paper.copy()
    photo.paste((30, 40, 90), (2400, 700), Image.fromarray(digit).resize((600, 600), Image.Resampling.BICUBIC))
    return photo


def write_files(folder: Path, train: Labelled, digits: np.ndarray) -> None:
    """train/LABEL/, one/ and digits/ as 28×28 PNGs, and photos/ as 12-megapixel JPEGs."""
    paper = Image.fromarray(np.random.default_rng(0).integers(200, 215, (3000, 4000), np.uint8)).convert("RGB")
    groups = {f"train/{label}": train.X[train.y == label] for label in np.unique(train.y)}
    groups |= {"one": digits[:1], "digits": digits, "photos": digits[:PHOTOS]}
    for name, images in groups.items():
        (folder / name).mkdir(parents=True)
        for number, digit in enumerate(images):
            if name == "photos":
                photo_of(digit, paper).save(folder / name / f"{number}.jpg")
            else:
                Image.fromarray(digit).save(folder / name / f"{number}.png")


def read_and_predict(model: BSNNPlus, folder: Path) -> None:
    model.predict(read_images(sorted(folder.iterdir())).X)


def time_interfaces(train: Labelled, digits: np.ndarray) -> Iterator[dict[str, str | float]]:
    """Seconds for one call each. The library gets digits as an array; the command's times include its start-up."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder, train, digits)
        for kind in BSNNPlus, BSNN, HMAX, Neocognitron:
            name, saved = kind.__name__, folder / f"{kind.__name__}.safetensors"
            model, options = kind(random_state=0), ["--skip-unusable", "--model", name, "-o", str(saved)]
            works: dict[str, tuple[Callable[[], object], list[str | Path]]] = {
                "fit 100 digits": (partial(model.fit, *train), ["fit", folder / "train", *options]),
                f"classify digits: {len(digits):,}": (
                    partial(model.predict, digits),
                    ["predict", saved, folder / "digits"],
                ),
            }
            if isinstance(model, BSNNPlus):  # Start-up and decoding take the time here, whatever the model.
                works["classify digits: 1"] = partial(model.predict, digits[:1]), ["predict", saved, folder / "one"]
                photos = folder / "photos"
                works[f"classify photos: {PHOTOS}"] = (
                    partial(read_and_predict, model, photos),
                    ["predict", saved, photos],
                )
            for task, (library, command) in works.items():
                seconds = [timeit(call, number=1) for call in (library, partial(run_command, *command))]
                yield {"model": name, "work": task, "library s": seconds[0], "command s": seconds[1]}
