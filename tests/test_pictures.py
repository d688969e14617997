"""BSNNPlus on files whose classes differ in what the reader erases, and on files where its guesses would mislead."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron, load, read_images
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.datasets.symbols import FONTS

FACES = ("DejaVuSans", "DejaVuSerif", "DejaVuSansMono", "DejaVuSans-Bold", "STIXGeneral")


def card(rng, text="", line=None, fill=None, ink="black", size=44, page=(128, 128)):
    """`line` has corners as offsets from the text's centre."""
    picture, at = Image.new("RGB", page, (235, 232, 225)), np.array(page) / 2 + rng.normal(0, 2, 2)
    pen, font = ImageDraw.Draw(picture), FONTS / f"{rng.choice(FACES)}.ttf"
    if fill:
        pen.ellipse([*(at - 34), *(at + 34)], fill, "dimgrey", 3)
    if line:
        pen.line((np.reshape(line, (-1, 2)) + at).ravel().tolist(), ink, 2)
    pen.text(tuple(at), text, ink, ImageFont.truetype(font, round(size * rng.uniform(0.93, 1.07))), anchor="mm")
    return (np.asarray(picture) + rng.normal(0, 2, (*page[::-1], 1))).clip(0, 255).astype(np.uint8)


def lesson(classes, per_class=12):
    rng, names = np.random.default_rng(100), list(classes) * per_class
    return Labelled(read_images([card(rng, **classes[name]) for name in names], blanks=True).X, np.array(names))


def learnt(images, count, **settings):
    model = BSNNPlus(replayed=600, random_state=100, **settings).fit(*images.take(slice(count)))
    return model, model.score(*images.take(slice(count, None)))


def test_a_box_and_lines_that_the_reader_erases_tell_classes_apart(tmp_path):
    lines = {"plain": None, "boxed": [-45, -45, 45, -45, 45, 45, -45, 45, -45, -45]}
    lines |= {"under": [-70, 36, 70, 36], "over": [-70, -36, 70, -36]}
    images = lesson({name: {"text": "X", "line": line} for name, line in lines.items()})
    model, accuracy = learnt(images, 20)
    assert accuracy > 0.9 > 0.75 > learnt(images, 20, picture=0)[1]
    assert list(model.pathway_proba(images.X))[-2:] == ["picture", "whole"]
    model.save(tmp_path / "model")
    np.testing.assert_allclose(
        load(tmp_path / "model").predict_proba(images.X), model.predict_proba(images.X), atol=1e-5
    )


def test_a_box_that_no_example_had_is_ignored():
    model, _ = learnt(lesson({digit: {"text": digit} for digit in "0368"}, 6), 20)
    box = [-45, -45, 45, -45, 45, 45, -45, 45, -45, -45]
    assert model.score(*lesson({digit: {"text": digit, "line": box} for digit in "0368"}, 5)) > 0.9


def test_a_pale_fill_counts():
    assert learnt(lesson({fill: {"text": "B", "fill": fill} for fill in ("#ebe8e1", "#aaaaaa")}), 10)[1] > 0.9


def test_words_are_classes():
    words = {word: {"text": word, "size": 26, "page": (230, 48)} for word in ("PAST DUE", "RECEIVED", "REJECTED")}
    assert learnt(lesson(words), 15)[1] > 0.9


def test_arrays_pay_nothing_for_pictures():
    model = BSNNPlus(replayed=60).fit(*quick_digits().pool.draw(2, 100))
    assert model.recogniser_.shapes.pictures is None and model.recogniser_.exemplars.symbols.pictures is None


def test_colour_decides_between_like_shapes_and_overrules_no_other():
    classes = {
        "red": {"text": "O", "ink": "red"},
        "blue": {"text": "O", "ink": "blue"},
        "K": {"text": "K", "ink": "green"},
    }
    model, accuracy = learnt(lesson(classes), 15)
    assert accuracy > 0.95
    assert "colour: yes. It decides among blue, red." in model.summary()
    assert model.score(*lesson({"K": {"text": "K", "ink": "red"}}, 5)) == 1
    assert "K" not in model.predict(lesson({"O": {"text": "O", "ink": "green"}}, 5).X)
    assert learnt(lesson(classes), 15, colour=False)[0].placement_ is None


def test_size_that_follows_the_sitting_is_ignored_unless_it_is_asked_for():
    images = lesson({"4": {"text": "4", "size": 30}, "9": {"text": "9", "size": 60}}, 6)
    swapped = lesson({"4": {"text": "4", "size": 60}, "9": {"text": "9", "size": 30}}, 5)
    assert learnt(images, 10)[0].score(*swapped) == 1
    assert learnt(images, 10, size=True)[0].score(*swapped) < 0.5


@pytest.mark.parametrize("kind", [BSNNPlus(replayed=300), BSNN(cd_steps=2), HMAX(), Neocognitron()], ids=repr)
@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_class_of_blanks_is_taught_but_a_lone_blank_is_a_mistake(kind, as_arrays, tmp_path):
    X, y = lesson({"1": {"text": "1"}, "7": {"text": "7"}, "empty": {}}, 8)
    X = X["ink"] if as_arrays else X
    kind.set_params(random_state=100).fit(X[:12], y[:12]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.score(X[12:], y[12:]) > 0.8 and set(model.predict(X[y == "empty"])) == {"empty"}
    assert "Blank pictures are answered as empty." in model.summary()
    with pytest.raises(ValueError, match="image 2 is blank, unlike most of its class"):
        kind.fit(X[:5], ["1", "7", "7", "1", "7"])
    with pytest.raises(ValueError, match="image 2 is blank"):
        kind.fit(X[y != "empty"], y[y != "empty"]).predict(X)


def test_a_blank_that_is_added_to_a_class_of_symbols_is_a_mistake():
    X, y = lesson({"1": {"text": "1"}, "7": {"text": "7"}, "empty": {}}, 2)
    model = BSNNPlus(replayed=60).fit(X[y != "empty"], y[y != "empty"])
    with pytest.raises(ValueError, match="an image of 7 is blank"):
        model.partial_fit(X[2:3], ["7"])
    assert model.partial_fit(X[2:3], ["empty"]).predict(X[5:]) == ["empty"]
    with pytest.raises(ValueError, match="is blank"):
        model.forget("empty").predict(X[5:])


def test_tilted_digits_are_not_taken_to_lie_any_way_round():
    def turns(seed):
        (X, y), rng = quick_digits().pool.draw(3, seed), np.random.default_rng(seed)
        tilted = [ndimage.rotate(np.pad(x, 4), rng.normal(0, 20), reshape=False, order=1) for x in X]
        return BSNNPlus(replayed=0, looks="one").fit(np.stack(tilted), y).vision_.turns

    assert {turns(seed) for seed in range(100, 106)} == {"none"}


def test_one_example_a_class_gives_no_sure_answer():
    train = quick_digits().pool.draw(1, 100)
    assert 0.85 < BSNNPlus(replayed=200).fit(*train).predict_proba(train.X).max() < 0.9
