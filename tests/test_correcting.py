"""Relabelling and forgetting, in the library and from the command line."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from test_pictures import card
from test_teaching import bsnn

from bsnn_lib import BSNN, HMAX, BSNNPlus, load, read_images, read_pile, suggest
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.learner import RelabelledWarning
from bsnn_lib.teaching.validation import held_out_answers

POOL = quick_digits().pool
X, y = POOL.take(POOL.y < 3).draw(3, seed=100)


@pytest.fixture(params=["BSNN", "BSNNPlus"])
def model(request):
    unfitted = BSNN(cd_steps=1, n_maps=8, n_semantic=4) if request.param == "BSNN" else BSNNPlus(replayed=60)
    return unfitted.set_params(random_state=100).fit(X, y)


def test_a_picture_takes_its_new_label_and_an_emptied_class_goes(model):
    with pytest.warns(RelabelledWarning, match=r"1 picture from 0 to 2\."):
        model.partial_fit(X[:1], [2])
    assert "holds 9 examples: 0 (2), 1 (3), 2 (4)" in model.summary()
    with pytest.warns(RelabelledWarning, match="3 pictures from 1 to 7, so the class 1 is gone"):
        model.partial_fit(X[y == 1], [7] * 3)
    assert model.classes_.tolist() == [0, 2, 7] and model.predict(X[y == 1]).tolist() == [7] * 3


def test_a_picture_of_like_shape_relabels_nothing(model):
    small, large = (read_images(card(np.random.default_rng(100), "O", size=size)).X for size in (40, 60))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RelabelledWarning)
        model.partial_fit(small, [8]).partial_fit(large, [9]).partial_fit(X[:1], y[:1])
    assert "holds 11 examples" in model.summary()


def test_what_is_forgotten_leaves_no_trace_in_the_file(model, tmp_path):
    rest = type(model)(**model.get_params()).fit(X[1:6], y[1:6])
    model.forget(2).forget(X[:1]).save(tmp_path / "forgot")
    rest.save(tmp_path / "never learnt")
    assert model.classes_.tolist() == [0, 1] and model.holds(X).tolist() == [False] + [True] * 5 + [False] * 3
    ours, theirs = (safetensors.numpy.load_file(tmp_path / name) for name in ("forgot", "never learnt"))
    assert {key: array.shape for key, array in ours.items()} == {key: array.shape for key, array in theirs.items()}


def test_forgetting_all_but_one_class_and_learning_on(model, tmp_path):
    model.forget([1, 2]).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 40_000
    assert load(tmp_path / "model").partial_fit(X[y == 1], y[y == 1]).score(X[:6], y[:6]) == 1


@pytest.mark.parametrize(
    ("what", "message"), [(5, "not one of the"), ([0, 1, 2], "without any"), (POOL.X[-1:], "not hold")]
)
def test_what_cannot_be_forgotten_changes_nothing(model, what, message):
    with pytest.raises(ValueError, match=message):
        model.forget(what)
    assert model.holds(X).all()


def command(line):
    return bsnn(*line.split())


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(100)
    for label, text in {"1": "1", "-": "7", "empty": ""}.items():
        Path("train", label).mkdir(parents=True)
        for number in range(3):
            Image.fromarray(card(rng, text)).save(f"train/{label}/{number}.png")


def test_the_commands_say_what_was_decided_and_let_it_be_corrected(folders):
    fit = command("fit train -o m -p turns flips -p replayed 100 -p picture 0.25 -p size no --folds 1")
    shown = bsnn("show", "m").stdout
    assert shown == load("m").summary() + "\n" and shown in fit.stdout
    for line in "turns: flips", "marks: specks", "size: no", "place: no", "colour: no", "picture: 0.25", "pile: none":
        assert f"\n{line}" in shown
    assert bsnn("predict", "m", "train/empty/0.png", "-o", "answers.csv").exit_code == 0
    assert Path("answers.csv").read_text("utf-8-sig").splitlines()[1].startswith("train/empty/0.png,empty,")

    Path("more/seven").mkdir(parents=True)
    Path("train/-/0.png").rename("more/seven/0.png")
    assert "Relabelled 1 picture from - to seven." in command("fit more --add-to m --folds 1").stdout
    forgot = bsnn("forget", "m", "-", "train/1/0.png", "empty").stdout
    assert "Forgot 1 picture.\nForgot the class -.\nForgot the class empty." in forgot and "1 (2), seven (1)" in forgot
    assert "the image is blank" in bsnn("predict", "m", "train/empty/0.png").stderr

    before = Path("m").read_bytes()
    for line, message in {
        "forget m 1 8": "8: is neither a class",
        "forget m train/1/0.png": "does not hold this picture",
        "fit train -o m -p turn none": "has no parameter turn",
        "fit train -o m -p picture 2": "picture must be a number from 0 to 1",
        "fit train -o m -p turns": "lacks its values",
    }.items():
        assert message in command(line).stderr
    assert Path("m").read_bytes() == before


def test_a_pile_may_be_a_folder_or_what_was_read_from_it(folders):
    read, pile = read_images("train"), read_pile("train")
    assert len(pile.files) == 6
    assert [pile.files[i] for i in suggest("train", 2)] == [pile.files[i] for i in suggest(pile.X, 2)]
    assert sorted(read.y[suggest(read, 6)]) == list("---111")
    for given in "train", read:
        assert "none of its 6 images" in BSNNPlus(replayed=60).fit(X, y, unlabelled=given).summary()


def test_a_fold_may_hold_all_the_blanks_of_their_class():
    images = np.concatenate([X[:6], np.zeros_like(X[:2]), X[6:7]])
    pairs = held_out_answers(HMAX("1999").fit, Labelled(images, np.array(list("aaabbbccc"))), 2)
    assert pairs.count(("c", "(blank)")) == 2 and len(pairs) == 9
