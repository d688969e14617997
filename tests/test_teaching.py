"""`bsnn fit`, `predict`, `suggest` and `explain`."""

import csv
import io
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from forms import FORMS
from matplotlib.text import Text
from PIL import Image
from typer.testing import CliRunner

from bsnn_lib import BSNN, HMAX, BSNNPlus, load, read_images
from bsnn_lib.cli import app
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.teaching.explanation import explanation_figure
from bsnn_lib.teaching.files.spreadsheet import as_text
from bsnn_lib.teaching.fit import saved_learner, teach
from bsnn_lib.teaching.predict import write_answers
from bsnn_lib.teaching.validation import deal_folds, held_out_answers, report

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
    monkeypatch.chdir(shutil.copytree(taught[0], tmp_path / "work"))


def test_fit_reports_and_predict_answers(taught):
    assert taught[1].exit_code == 0 and "Cross-validated accuracy: 100.0% (6 of 6" in taught[1].stdout
    assert type(load("model.bsnn")).__name__ == "BSNNPlus"
    result = bsnn("predict", "model.bsnn", "new/1.png", "new/0.png")
    assert result.exit_code == 0 and result.stdout.startswith("path,label,probability,runner_up,familiar\n")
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
    BSNN(cd_steps=1).fit(read_images("train").X, [10, 10, 10, 9, 9, 9]).save("numbers.bsnn")
    shutil.move("more/three", "more/9")
    bsnn("fit", "more", "--add-to", "numbers.bsnn", "--folds", 1)
    model = load("numbers.bsnn")
    assert dict(zip(model.learnt_, model.exemplar_labels_.bincount().tolist(), strict=True)) == {"9": 6, "10": 3}


def test_predict_names_what_it_cannot_read_and_goes_on(tmp_path):
    (tmp_path / "work/new/00.png").write_bytes(b"no image")
    shutil.copy("new/0.png", "=1+1.png")
    result = bsnn("predict", "model.bsnn", "absent", "new", "=1+1.png")
    assert result.exit_code == 1
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["absent", "new/00.png"]
    assert [row["path"] for row in rows(result)] == ["new/0.png", "new/1.png", "new/3.png", "'=1+1.png"]


def test_answers_are_written_before_later_files_are_reached(monkeypatch, tmp_path):
    monkeypatch.setattr("bsnn_lib.teaching.predict.BLOCK", 1)
    (tmp_path / "work/new/9.png").write_bytes(b"no image")
    out = io.StringIO()
    assert "9.png" in str(next(write_answers(load("model.bsnn"), [tmp_path / "work/new"] * 2, out)))
    assert out.getvalue().count("\n") == 4


def test_what_a_spreadsheet_would_change_is_marked_as_text():
    for text in ["=A1", "+", "-x", "@x", " =A1", "\t=A1", "=a\nb", "'", "007", "1e3", "1-2", "1/2", "1.10", "1" * 16]:
        assert as_text(text) == "'" + text
    for text in [".5", "TRUE", "false", "SEPT2", "Mar 1", "1-Dec", "#N/A", "#DIV/0!", "(5)", "$5", " 7", "1 PM", "5%"]:
        assert as_text(text) == "'" + text
    for value in ["#", ".", "May", "marker2", "2a", "0", "7", "120", "e1", "α", "a=b", "7/1.png", "$", -1]:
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
        ("fit train -o new/0.png/model.bsnn", "cannot be written"),
        ("fit train -o model.bsnn --sheet train/sheet.png", "--sheet must name"),
        ("fit train -o model.bsnn --unlabelled new --model hmax", "needs a new BSNNPlus"),
        ("fit more --add-to model.bsnn --unlabelled new", "needs a new BSNNPlus"),
        ("fit train -o model.bsnn --unlabelled empty", "empty: the folder holds no image files"),
        ("suggest new -o model.bsnn", "model.bsnn: is not a folder"),
        ("suggest new -n 4 -o chosen", "3"),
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
    if kind == "BSNN":
        BSNN(cd_steps=1).fit(*read_images("train")).save("model.bsnn")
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
    assert len(lessons) == 3 and deal_folds(examples, 3)[-2:].tolist() == [-1, -1]


def test_the_report_counts_and_ranks_confusions():
    lines = report([("a", "a")] * 5 + [("b", "a")] + [("a", "c")] * 2, images=9).splitlines()
    assert lines[0].startswith("Cross-validated accuracy: 62.5% (5 of 8; 95% interval about 31% to 86%")
    assert lines[1].endswith(": 1") and lines[3:] == ["  a read as c: 2", "  b read as a: 1"]
    assert "Too few" in report([], images=2)


def test_help_needs_no_heavy_library():
    code = "import sys, bsnn_lib.cli; sys.exit(bool({'numpy', 'torch', 'sklearn', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_two_additions_at_once_both_survive():
    FORMS["clean scan"](quick_digits().validation.X[7], Path("other/tre/0"), None)
    # Both have loaded the model before either saves it.
    starts = {folder: saved_learner(Path("model.bsnn"), "cpu") for folder in ("more", "other")}
    lessons = [teach(starts[name], [Path(name)], Path("model.bsnn"), 1, saved_in=Path("model.bsnn")) for name in starts]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(list, lessons))
    assert set(load("model.bsnn").classes_) == {*LABELS.values(), "tre"}


def test_images_that_the_model_holds_are_not_tested():
    result = bsnn("fit", "train", "--add-to", "model.bsnn")
    assert "held them already: 6" in result.stdout and "accuracy" not in result.stdout
    shutil.move("more/three", "train")
    assert " of 3; " in bsnn("fit", "train", "--add-to", "model.bsnn", "--folds", 2).stdout


def test_fit_names_all_unusable_files_and_can_skip_them():
    Path("train", LABELS[0], "cut.png").touch()
    Image.new("L", (30, 30)).save(Path("train", LABELS[1], "bare.png"))
    refused = bsnn("fit", "train", "-o", "new.bsnn", "--sheet", "sheet.png")
    assert refused.exit_code == 1 and not Path("new.bsnn").exists() and Image.open("sheet.png").getbbox()
    assert len(refused.stderr.splitlines()) == 2 and "cut.png" in refused.stderr and "bare.png" in refused.stderr
    result = bsnn("fit", "train", "-o", "new.bsnn", "--skip-unusable", "--folds", 1)
    assert result.exit_code == 0 and result.stdout.count("Skipped") == 2 and "Read 6 images" in result.stdout
    Path("train/lost").mkdir()
    Path("train/lost/cut.png").touch()
    assert "no usable image is left of lost" in bsnn("fit", "train", "-o", "new.bsnn", "--skip-unusable").stderr


def test_each_fold_gets_the_pile_and_none_of_its_own_labels(monkeypatch):
    calls, fit = [], BSNNPlus.fit

    def spy(self, X, y, unlabelled):
        calls.append((len(y), len(unlabelled), hasattr(self, "learnt_")))
        return fit(self, X, y, unlabelled=unlabelled)

    monkeypatch.setattr(BSNNPlus, "fit", spy)
    Image.new("L", (30, 30)).save("new/bare.png")
    result = bsnn("fit", "train", "--unlabelled", "new", "-o", "model.bsnn", "--folds", 2)
    assert result.exit_code == 0 and "bare.png: the image is blank" in result.stdout and " of 6; " in result.stdout
    assert calls == [(6, 3, False), (3, 3, False), (3, 3, False)]


@pytest.mark.parametrize("options", [[], ["--model", "model.bsnn"]])
def test_suggest_copies_and_overwrites_nothing(options):
    shutil.copytree("more/three", "new/deeper")
    pile = {file: file.read_bytes() for file in Path("new").rglob("*.png")}
    Path("chosen").mkdir()
    Path("chosen/0.png").write_bytes(b"mine")
    assert bsnn("suggest", "new", "-n", 5, "-o", "chosen", *options).exit_code == 0
    copies = {file.read_bytes() for file in Path("chosen").iterdir()}
    assert len(copies) == 6 and copies - set(pile.values()) == {b"mine"}
    assert pile == {file: file.read_bytes() for file in Path("new").rglob("*.png")}


def test_the_familiar_column_is_the_models_opinion():
    expected = load("model.bsnn").familiar(read_images("new").X)
    assert [row["familiar"] for row in rows(bsnn("predict", "model.bsnn", "new"))] == np.where(
        expected, "yes", "no"
    ).tolist()


def test_an_unreadable_subfolder_stops_nothing_else(monkeypatch):
    iterdir = Path.iterdir

    def guarded(folder):  # Permissions would not stop root.
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return iterdir(folder)

    Path("new/locked").mkdir()
    monkeypatch.setattr(Path, "iterdir", guarded)
    result = bsnn("predict", "model.bsnn", "new")
    assert result.exit_code == 1 and "locked: Permission denied" in result.stderr and len(rows(result)) == 3


def test_labels_with_line_breaks_or_stray_bytes_stay_in_their_cells():
    HMAX("1999").fit(read_images("new").X, ["a\rb", "c\nd", "e"]).save("breaks.bsnn")
    list(write_answers(load("breaks.bsnn"), [Path("new")], out := io.StringIO(newline="")))
    assert [row[1] for row in csv.reader(io.StringIO(out.getvalue(), newline=""))] == ["label", "a\rb", "c\nd", "e"]
    BSNNPlus().fit(read_images("new").X, ["caf\udce9", "b", "c"]).save("bytes.bsnn")
    assert "caf\\udce9" in bsnn("explain", "bytes.bsnn", "new/0.png", "-o", "why.png").stdout


def test_a_closed_pipe_is_no_error_and_fit_still_saves():
    reader, writer = os.pipe()
    os.close(reader)
    code = "from bsnn_lib.cli import app; app()"
    for command in "fit more --add-to model.bsnn --folds 1", "predict model.bsnn new":
        done = subprocess.run([sys.executable, "-c", code, *command.split()], stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (0, b"")
    os.close(writer)
    assert len(load("model.bsnn").classes_) == 3
