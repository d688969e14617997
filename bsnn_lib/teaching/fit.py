"""`bsnn fit`: from a folder of examples to a model file, with a report."""

import copy
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bsnn_lib
from bsnn_lib.models.base import ConceptLearner, ImageClassifier
from bsnn_lib.models.saving import check_device, load
from bsnn_lib.teaching.reading import read_images
from bsnn_lib.teaching.validation import held_out_answers, report


def new_model(name: str, seed: int, device: str) -> ImageClassifier:
    check_device(device)
    return getattr(bsnn_lib, name)(random_state=seed, device=device)


def saved_learner(path: Path, device: str) -> ConceptLearner:
    """The model in a file, if it can learn more from folders."""
    model = load(path, device)
    if not isinstance(model, ConceptLearner):
        raise ValueError(f"{path}: {type(model).__name__} cannot learn more; only BSNNPlus and BSNN can")
    # Folder names are text, so class 7 of a model fitted in Python has to become the folder "7".
    model.learnt_ = np.array([str(label) for label in model.learnt_])
    return model


def teach(start: ImageClassifier, folder: Path, output: Path, folds: int) -> Iterator[str]:
    """Teach `start`, fitted or not, the folder's examples and save the result. Yield a line at each step."""

    def learn(X: np.ndarray, y: np.ndarray) -> ImageClassifier:
        model = copy.deepcopy(start)
        return model.partial_fit(X, y) if isinstance(model, ConceptLearner) else model.fit(X, y)

    examples = read_images(folder)
    counts = Counter(examples.y.tolist())
    if len(counts.keys() | set(getattr(start, "learnt_", []))) < 2:
        raise ValueError(f"{folder}: holds only one class, {examples.y[0]}; put each of two or more in a subfolder")
    _refuse_to_replace_other_files(output)
    yield f"Read {len(examples.y)} images: " + ", ".join(f"{label} ({count})" for label, count in counts.items())
    yield f"Training {type(start).__name__}..."
    model = learn(*examples)
    model.save(output)
    yield f"Wrote {output}, which knows {len(model.classes_)} classes."
    if folds > 1:
        yield report(held_out_answers(learn, examples, folds), len(examples.y))


def _refuse_to_replace_other_files(output: Path) -> None:
    if output.exists() and not (output.is_file() and output.stat().st_size == 0):
        try:
            load(output)
        except (ValueError, OSError):
            raise ValueError(f"{output}: exists and is no readable model; remove it, or choose another name") from None
