"""Omniglot's 20-way one-shot task in its 20 official runs, and whole alphabets."""

import io
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
from PIL import Image

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.download import fetch

SOURCE = "https://raw.githubusercontent.com/brendenlake/omniglot/057f034baf2ecb8530bc5710e5a23584d2a519cc/python/"
RUNS_SHA256 = "437c1eeab0af8484112e1b4cc0f3d541ec727f7c47b9b202da738af9dfd6c325"
ALPHABETS, ALPHABETS_SHA256 = (
    "images_background_small1.zip",
    "f38eb80f801274ac2b4dff5b24289016bfaba4a7d5bb50deebf27104ad6cb8a4",
)
TUNING_ALPHABETS = ("Balinese", "Early_Aramaic", "Greek", "Korean", "Latin")


class Episode(NamedTuple):
    """20 characters of one alphabet, drawn once for training and once, by another person, for testing."""

    train: Labelled
    test: Labelled


def _drawings(archive: ZipFile, names: list[str]) -> Labelled:
    """(n, 105, 105) uint8 images, black on white, labelled by their order."""
    images = [np.asarray(Image.open(io.BytesIO(archive.read(name))).convert("L")) for name in names]
    return Labelled(np.stack(images), np.arange(len(names)))


def official_runs(data_dir: str | Path | None = None) -> list[Episode]:
    """The 20 test runs of Lake et al. They are for reporting, never for choosing settings."""
    content = fetch("omniglot", "all_runs.zip", RUNS_SHA256, [SOURCE + "one-shot-classification/"], data_dir)
    archive = ZipFile(io.BytesIO(content))
    keys = sorted(name for name in archive.namelist() if name.endswith("/class_labels.txt"))
    # Each line of a key names a test image, then the training image of the same character.
    pairs = [archive.read(key).decode().split() for key in keys]
    return [Episode(_drawings(archive, names[1::2]), _drawings(archive, names[::2])) for names in pairs]


def alphabet(name: str, data_dir: str | Path | None = None) -> Labelled:
    """One of the first small background set. Each letter was drawn by 20 people, and Korean has the most: 40."""
    archive = ZipFile(io.BytesIO(fetch("omniglot", ALPHABETS, ALPHABETS_SHA256, [SOURCE], data_dir)))
    names = sorted(file for file in archive.namelist() if f"/{name}/" in file and file.endswith(".png"))
    letters = np.unique([file.split("/")[-2] for file in names], return_inverse=True)[1]
    return Labelled(_drawings(archive, names).X, letters)
