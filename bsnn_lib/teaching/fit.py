"""`bsnn fit`: from a folder of examples to a model file, with a report."""

import copy
import os
import tempfile
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from bsnn_lib.atomic import locked
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.models.learner import ConceptLearner, RelabelledWarning
from bsnn_lib.models.saving import load
from bsnn_lib.teaching.files.folders import image_files, labelled_files
from bsnn_lib.teaching.pages.sheets import read_sheet
from bsnn_lib.teaching.pile import read_pages, read_pile
from bsnn_lib.teaching.reading import read_examples, read_images
from bsnn_lib.teaching.validation import held_out_answers, report


def saved_learner(path: Path, device: str) -> ConceptLearner:
    """The model in a file, if it can learn more from folders."""
    model = load(path, device)
    if not isinstance(model, ConceptLearner):
        raise ValueError(f"{path}: {type(model).__name__} cannot learn more or forget; only BSNNPlus and BSNN can")
    # Folder names are text, so class 7 of a model fitted in Python has to become the folder "7".
    model.learnt_ = np.array([str(label) for label in model.learnt_])
    model.classes_, model.blank_classes_ = (
        np.unique(some.astype(str)) for some in (model.classes_, model.blank_classes_)
    )
    return model


def teach(
    start: CalibratedClassifier,
    sources: Sequence[Path],
    output: Path,
    folds: int,
    *,
    saved_in: Path | None = None,
    pile: Path | None = None,
    pages: bool = False,
    direction: str = "ltr",
    skip_unusable: bool = False,
    sheet: Path | None = None,
) -> Iterator[str]:
    """Teach `start`, new or loaded from `saved_in`, these folders and sheets, and save it. Yield each step."""

    def learn(X: np.ndarray, y: np.ndarray) -> CalibratedClassifier:
        model = copy.deepcopy(start)
        # Each fold labels the pile afresh, so no held-out label reaches it that way.
        return model.partial_fit(X, y) if saved_in else model.fit(X, y, **extras)

    _check_output(output)
    if sheet and (
        sheet.suffix.lower() != ".png"
        or any(sheet.resolve().is_relative_to(path.resolve()) for path in (*sources, output, pile) if path)
    ):
        raise ValueError(f"{sheet}: --sheet must name a .png file that is neither the model nor among the images")
    if sheet and (len(sources) > 1 or sources[0].is_file()):
        raise ValueError("--sheet shows the files of one folder; `bsnn read --show` shows what is found on a page")
    parts = []
    for source in sources:
        part, remarks = (read_sheet(source, direction), []) if source.is_file() else _read(source, skip_unusable, sheet)
        parts.append(part)
        yield from remarks
    examples = Labelled(*map(np.concatenate, zip(*parts, strict=True)))
    counts = Counter(examples.y.tolist())
    if len(counts.keys() | set(getattr(start, "learnt_", []))) < 2:
        remedy = "put each of two or more in a subfolder" if sources[0].is_dir() else "a model needs two or more"
        raise ValueError(f"{sources[0]}: holds only one class, {examples.y[0]}; {remedy}")
    yield f"Read {len(examples.y)} images: " + ", ".join(f"{label} ({count})" for label, count in counts.items())
    extras = {}
    if pile:
        _, extras["unlabelled"], remarks = read_pages(pile) if pages else read_pile(pile)
        yield from remarks
    yield f"Training {type(start).__name__}..."
    with locked(output) if saved_in else nullcontext():
        if saved_in:  # Another command may have taught it since it was loaded.
            start = saved_learner(saved_in, start.device).set_params(**start.get_params())
        with warnings.catch_warnings(record=True) as remarked:
            warnings.simplefilter("always", RelabelledWarning)
            model = learn(*examples)
        model.save(output)
    yield from (str(remark.message) for remark in remarked)
    yield model.summary()
    yield f"Wrote {output}"
    if folds > 1:
        known = start.holds(examples.X) if saved_in else np.zeros(len(examples.y), bool)
        if known.any():
            yield f"Not tested, since the model held them already: {known.sum()}"
        if not known.all():
            yield report(held_out_answers(learn, examples.take(~known), folds), int((~known).sum()))


def forget(path: Path, names: list[str]) -> Iterator[str]:
    """Remove these classes, or the pictures in these files or folders, from a model file."""
    _check_output(path)
    with locked(path):
        model = saved_learner(path, "cpu")
        known = set(model.classes_.tolist())
        labels = [label for name in names if (label := unicodedata.normalize("NFC", name)) in known]
        others = [Path(name) for name in names if unicodedata.normalize("NFC", name) not in known]
        if unknown := [name for name in others if not name.exists()]:
            raise ValueError(f"{unknown[0]}: is neither a class of {path} nor a file")
        if files := [file for other in others for file in image_files(other)]:
            X = read_images(files, blanks=len(model.blank_classes_) > 0).X
            if not (held := model.holds(X, guessed=True)).all():
                raise ValueError(f"{files[held.argmin()]}: {path} does not hold this picture")
            model.forget(X)
        if left := [label for label in labels if label in model.classes_]:
            model.forget(left)
        model.save(path)
    gone = sorted(known - set(model.classes_.tolist()))
    yield from [f"Forgot {len(files)} picture{'s' * (len(files) > 1)}."] * bool(files)
    yield from (f"Forgot the class {label}." for label in gone)
    yield model.summary()


def _read(folder: Path, skip_unusable: bool, sheet: Path | None) -> tuple[Labelled, list[str]]:
    """The folder's usable examples, and what there is to say about its files."""
    files, labels = zip(*labelled_files(folder), strict=True)
    readings = read_examples(files, labels)
    if sheet:
        from bsnn_lib.teaching.contact_sheet import write_contact_sheet  # Matplotlib is slow to import.

        write_contact_sheet(sheet, files, labels, readings)
    usable = np.array([reading.symbol is not None for reading in readings])
    faults = [reading.remark for reading in readings if reading.symbol is None]
    if faults and not skip_unusable:
        raise ValueError("\n".join(faults) + " (--skip-unusable leaves out such files)")
    if lost := sorted(set(labels) - set(np.array(labels)[usable])):
        raise ValueError("\n".join([*faults, f"{folder}: no usable image is left of {', '.join(lost)}"]))
    remarks = [("Skipped " if symbol is None else "") + remark for symbol, remark in readings if remark]
    symbols = np.array([symbol for symbol, _ in readings if symbol is not None])
    return Labelled(symbols, np.array(labels)[usable]), remarks + ([f"Wrote {sheet}"] if sheet else [])


def _check_output(output: Path) -> None:
    """Find out before training whether the model can be saved, and that no other kind of file would be lost."""
    if output.exists() and not (output.is_file() and output.stat().st_size == 0):
        try:
            load(output)
        except (ValueError, OSError):
            raise ValueError(f"{output}: exists and is no readable model; remove it, or choose another name") from None
    if output.exists() and not os.access(output, os.W_OK):
        raise ValueError(f"{output}: cannot be written: it is read-only")
    try:
        tempfile.TemporaryFile(dir=next(folder for folder in output.resolve().parents if folder.exists())).close()
    except OSError as error:
        raise ValueError(f"{output}: cannot be written: {error.strerror}") from None
