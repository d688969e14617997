"""`bsnn fit`, `predict` and `explain`."""

import csv
import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
from brief import shorten_training
from forms import FORMS
from matplotlib.text import Text
from PIL import Image
from typer.testing import CliRunner

from bsnn_lib import BSNN, HMAX, load, read_images
from bsnn_lib.cli import app
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.teaching.explanation import explanation_figure
from bsnn_lib.teaching.predict import as_text, write_answers
from bsnn_lib.teaching.validation import assign_folds, held_out_answers, report

LABELS = {0: "=zéro, <b>", 1: "$^一^$", 3: "three"}  # The second is an error as mathematics.


def bsnn(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A folder with train/ (two classes), more/ (a third), new/ (one image of each), and the model of train/."""
    root, digits = tmp_path_factory.mktemp("taught"), quick_digits()
    for digit, label in LABELS.items():
        for i, ink in enumerate(digits.pool.X[digits.pool.y == digit][:3]):
            FORMS["clean scan"](ink, root / ("more" if digit == 3 else "train") / label / str(i), None)
        FORMS["blue ink"](digits.validation.X[digit], root / "new" / str(digit), None)
    return root, bsnn("fit", root / "train", "-o", root / "model.bsnn")


@pytest.fixture(autouse=True)
def in_a_copy(taught, tmp_path, monkeypatch):
    shorten_training(monkeypatch)
    monkeypatch.chdir(shutil.copytree(taught[0], tmp_path / "work"))


def test_fit_reports_and_predict_answers(taught):
    assert taught[1].exit_code == 0 and "Cross-validated accuracy: 100.0% (6 of 6" in taught[1].stdout
    assert type(load("model.bsnn")).__name__ == "BSNNPlus"
    result = bsnn("predict", "model.bsnn", "new/1.png", "new/0.png")
    assert result.exit_code == 0 and result.stdout.startswith("path,label,probability,runner_up\n")
    assert [(row["path"], row["label"], row["runner_up"]) for row in rows(result)] == [
        ("new/1.png", LABELS[1], "'" + LABELS[0]),
        ("new/0.png", "'" + LABELS[0], LABELS[1]),
    ]
    expected = load("model.bsnn").predict_proba(read_images("new/1.png").X).max()
    assert float(rows(result)[0]["probability"]) == pytest.approx(expected, abs=1e-4)


def test_add_to_teaches_a_new_class_and_keeps_the_old():
    assert bsnn("fit", "more", "--add-to", "model.bsnn", "-o", "second.bsnn", "--folds", 2).exit_code == 0
    assert len(load("model.bsnn").classes_) == 2
    assert load("second.bsnn").predict(read_images("new").X).tolist() == list(LABELS.values())
    bsnn("fit", "more", "--add-to", "model.bsnn", "--folds", 1)
    assert len(load("model.bsnn").classes_) == 3


def test_a_model_with_numbers_for_labels_can_learn_from_folders():
    BSNN().fit(read_images("train").X, [10, 10, 10, 9, 9, 9]).save("numbers.bsnn")
    shutil.move("more/three", "more/9")
    bsnn("fit", "more", "--add-to", "numbers.bsnn", "--folds", 1)
    model = load("numbers.bsnn")
    assert dict(zip(model.learnt_, model.counts_.tolist(), strict=True)) == {"9": 6, "10": 3}


def test_predict_names_what_it_cannot_read_and_goes_on(tmp_path):
    (tmp_path / "work/new/00.png").write_bytes(b"no image")
    shutil.copy("new/0.png", "=1+1.png")
    result = bsnn("predict", "model.bsnn", "absent", "new", "=1+1.png")
    assert result.exit_code == 1
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["absent", "new/00.png"]
    assert [row["path"] for row in rows(result)] == ["new/0.png", "new/1.png", "new/3.png", "'=1+1.png"]


def test_answers_are_written_before_later_files_are_reached(monkeypatch, tmp_path):
    monkeypatch.setattr("bsnn_lib.teaching.reading.BATCH", 1)
    (tmp_path / "work/new/9.png").write_bytes(b"no image")
    out = io.StringIO()
    assert "9.png" in str(next(write_answers(load("model.bsnn"), [tmp_path / "work/new"] * 2, out)))
    assert out.getvalue().count("\n") == 4


def test_what_a_spreadsheet_would_change_is_marked_as_text():
    for text in ["=A1", "+", "-x", "@x", " =A1", "\t=A1", "=a\nb", "'", "007", "1e3", "1-2", "1/2", "1.10", "1" * 16]:
        assert as_text(text) == "'" + text
    for value in ["0", "7", "120", "e1", "α", "a=b", "7/1.png", "$", -1]:
        assert as_text(value) == str(value)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent -o model.bsnn", "absent: no such file or folder"),
        ("fit empty -o model.bsnn", "empty: the folder holds no image files"),
        ("fit more -o model.bsnn", "more: holds only one class, three"),
        ("fit spoilt -o model.bsnn", "blank.png: the image is blank"),
        ("fit spoilt --add-to model.bsnn", "blank.png: the image is blank"),
        ("fit train -o new/0.png", "0.png: exists and is no readable model"),
        ("fit train -o new", "new: exists and is no readable model"),
        ("fit train", "with -o"),
        ("fit train -o model.bsnn --device gpu", "device 'gpu' is not available"),
        ("fit more --add-to model.bsnn --model hmax", "cannot go with --add-to"),
        ("fit more --add-to hmax.bsnn", "hmax.bsnn: HMAX cannot learn more"),
        ("predict absent.bsnn new", "absent.bsnn: no such model file"),
        ("predict new/0.png new", "0.png: damaged, or not a model file"),
        ("explain hmax.bsnn new/0.png -o why.png", "only BSNNPlus and BSNN"),
        ("explain model.bsnn new -o why.png", "new: is a folder"),
        ("explain model.bsnn new/0.png -o new/0.png", "other than the image"),
        ("explain model.bsnn new/0.png -o model.bsnn", "must name a .png"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(command, message, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    (tmp_path / "work/empty").mkdir()
    Image.new("L", (30, 30)).save(shutil.copytree("train", "spoilt") + f"/{LABELS[0]}/blank.png")
    if "hmax.bsnn" in command:
        assert bsnn("fit", "train", "-o", "hmax.bsnn", "--model", "hmax", "--folds", 1).exit_code == 0
    before, result = contents(), bsnn(*command.split())
    assert result.exit_code == 1 and result.stderr.count("\n") == 1 and message in result.stderr
    assert contents() == before


@pytest.mark.parametrize("kind", ["BSNNPlus", "BSNN"])
def test_explain_draws_the_models_answer_with_labels_as_written(kind):
    bsnn("fit", "train", "-o", "model.bsnn", "--model", kind, "--folds", 1)
    result = bsnn("explain", "model.bsnn", "new/1.png", "-o", "why.png")
    assert result.exit_code == 0 and LABELS[1] in result.stdout and Image.open("why.png").format == "PNG"
    model, image = load("model.bsnn"), read_images("new/1.png").X
    texts = [text.get_text() for text in explanation_figure(model, image[0]).findobj(Text)]
    assert f"{kind} answers {LABELS[1]}" in texts
    for label, probability in zip(model.classes_, model.predict_proba(image)[0], strict=True):
        assert any(text.startswith(f"{label}\n{probability:.1%}") for text in texts)


def test_no_image_nor_its_duplicate_is_tested_on_a_model_that_learnt_it():
    X = quick_digits().pool.X[[0, 10, 20, 20, 1, 11, 2, 2]]
    examples, lessons = Labelled(X, np.array(list("aaaabbcc"))), []

    class Spy(HMAX):
        def predict(self, X):
            assert not {image.tobytes() for image in X} & lessons[-1]
            return super().predict(X)

    def learn(X, y):
        lessons.append({image.tobytes() for image in X})
        assert set(y) == set("abc")
        return Spy("1999").fit(X, y)

    assert sorted(label for label, _ in held_out_answers(learn, examples, 3)) == list("aaaabb")
    assert len(lessons) == 3 and assign_folds(examples, 3)[-2:].tolist() == [-1, -1]


def test_the_report_counts_and_ranks_confusions():
    lines = report([("a", "a")] * 5 + [("b", "a")] + [("a", "c")] * 2, images=9).splitlines()
    assert lines[0].startswith("Cross-validated accuracy: 62.5% (5 of 8; 95% interval about 31% to 86%")
    assert lines[1].endswith(": 1") and lines[3:] == ["  a read as c: 2", "  b read as a: 1"]
    assert "Too few" in report([], images=2)


def test_help_needs_no_heavy_library():
    code = "import sys, bsnn_lib.cli; sys.exit(bool({'numpy', 'torch', 'sklearn', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
