"""Model files as each release wrote them, against the answers that they gave there."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from bsnn_lib import load, read_images
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models import saving
from bsnn_lib.models.format1 import as_first_read

FIRST, SECOND = (Path(__file__).parent / "fixtures" / f"format{number}" for number in (1, 2))
OF_FIRST, OF_SECOND = (sorted(path.stem for path in folder.glob("*.bsnn")) for folder in (FIRST, SECOND))
EXPECTED, DIGITS = np.load(SECOND / "expected.npz"), quick_digits().validation


def arrays(name):
    return EXPECTED["squares"] if name.endswith("-32") else DIGITS.X[:20]


@pytest.fixture(scope="module")
def pictures():
    return read_images(SECOND / "pictures").X


@pytest.mark.parametrize("name", OF_FIRST)
def test_files_of_format_1_still_give_their_answers(name, tmp_path):
    load(FIRST / f"{name}.bsnn").save(tmp_path / "again")
    for model in map(load, [FIRST / f"{name}.bsnn", tmp_path / "again"]):
        assert type(model).__name__ == name and model.classes_.tolist() == ["zéro", "一"]
        proba = model.predict_proba(DIGITS.X[:10, ::2, ::2])
        np.testing.assert_allclose(proba, np.loadtxt(FIRST / f"{name}.txt"), atol=2e-3)
        assert model.familiar(DIGITS.take(DIGITS.y < 2).X[:40, ::2, ::2]).mean() > 0.6


def test_a_model_of_format_1_is_shown_what_its_own_reader_showed_it():
    first = np.load(FIRST / "files.npz")
    X = read_images([Image.fromarray(255 - x).resize((84, 84)) for x in DIGITS.X[DIGITS.y < 2][:12]]).X
    assert np.abs(as_first_read(X, lambda view: torch.ones(len(view))) - first["ink"] / 255).mean() < 0.02
    for name in OF_FIRST:
        assert np.abs(load(FIRST / f"{name}.bsnn").predict_proba(X) - first[name]).mean() < 0.1, name


def test_a_model_of_format_1_may_see_a_box_that_todays_reader_erases():
    boxed = np.pad(np.pad(np.pad(np.kron(DIGITS.X[0], np.ones((3, 3), np.uint8)), 4), 3, constant_values=255), 6)
    X = read_images([boxed]).X

    def marks(views):
        return torch.tensor([ndimage.label(view > 0.4)[1] for view in views])

    assert marks(as_first_read(X, marks)) == 2 and marks(as_first_read(X, lambda views: -marks(views))) == 1


def test_a_model_of_format_1_takes_faint_images_as_they_come():
    faint = DIGITS.X[:10] // 2
    np.testing.assert_allclose(load(FIRST / "BSNN.bsnn").seen(faint), faint / 255, atol=1e-6)


@pytest.mark.parametrize("name", OF_SECOND)
def test_files_of_format_2_still_give_their_answers(name, pictures, tmp_path):
    load(SECOND / f"{name}.bsnn").save(tmp_path / "again")
    for model in map(load, [SECOND / f"{name}.bsnn", tmp_path / "again"]):
        proba, familiar = model.assess(arrays(name))
        np.testing.assert_allclose(proba, EXPECTED[f"{name}/probabilities"], atol=2e-3)
        assert familiar.tolist() == EXPECTED[f"{name}/familiar"].tolist()
    if not name.endswith("-32"):
        clear = np.diff(np.sort(model.predict_proba(pictures)))[:, -1] > 0.1
        assert clear.sum() > 2
        assert (model.predict(pictures).astype(str) == EXPECTED[f"{name}/answers"].astype(str))[clear].all()


def test_a_model_of_format_2_that_took_its_arrays_for_files_now_answers_at_any_size():
    model, squares = load(SECOND / "BSNNPlus-32.bsnn"), EXPECTED["squares"]
    larger = np.stack([Image.fromarray(square).resize((64, 64)) for square in squares])
    assert len(set(answers := model.predict(squares))) == 3
    assert model.predict(larger).tolist() == answers.tolist()


@pytest.mark.parametrize("name", ["BSNN", "BSNNPlus"])
def test_a_model_of_format_2_knows_its_own_files_and_learns_more(name, pictures):
    model = load(SECOND / f"{name}.bsnn")
    assert model.holds(pictures[9:]).all() and not model.holds(read_images(DIGITS.X[:20]).X).any()
    answers = model.predict(pictures)
    assert model.partial_fit(DIGITS.X[DIGITS.y == 4][:3], ["4"] * 3).score(pictures, answers) >= 0.8


@pytest.mark.parametrize("name", OF_SECOND)
def test_tuning_the_code_changes_no_stored_answer(name, pictures, monkeypatch):
    def answers():
        model = load(SECOND / f"{name}.bsnn")
        return np.concatenate([np.column_stack(model.assess(X)) for X in (arrays(name), pictures)])

    def tuned(value):
        return 0.7 * value if type(value) is float else value

    before = answers()
    owners = [module for key, module in sys.modules.items() if key.startswith(("bsnn_lib.models", "bsnn_lib.imaging"))]
    for owner in [*owners, *(saving._part(part)[0] for part in saving.PARTS)]:
        for key, value in list(vars(owner).items()):
            # The spread of a record's ink is part of the format, and the CRBM's limits are those of float32.
            if type(value) is float and key not in ("SPREAD", "SMALLEST_POWER", "LARGEST_POWER"):
                monkeypatch.setattr(owner, key, tuned(value))
            function = value.__init__ if dataclasses.is_dataclass(value) and isinstance(value, type) else value
            if getattr(function, "__defaults__", None) and function.__module__.startswith("bsnn_lib"):
                monkeypatch.setattr(function, "__defaults__", tuple(map(tuned, function.__defaults__)))
    np.testing.assert_array_equal(answers(), before)
