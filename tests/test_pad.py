"""The pads without a browser. tests/browser draws on them in one."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import center_of_mass

from bsnn_lib import BSNN, BSNNPlus, load, read_images
from bsnn_lib.datasets.ambiguous import BOUND, cnn_answers, train_ordinary_cnn
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.study.pad import blocks, widget
from bsnn_lib.study.pad.blocks import FIVE, BlocksPad, like_mnist
from bsnn_lib.study.pad.panels import inked, tiled
from bsnn_lib.study.pad.teaching import TeachingPad
from bsnn_lib.study.pad.widget import PadWidget
from bsnn_lib.study.protocol import Study

ONE, SEVEN = [[(0.55, 0.1), (0.45, 0.9)]], [[(0.25, 0.2), (0.75, 0.2), (0.45, 0.85)]]
CROSS = [[(0.2, 0.2), (0.8, 0.8)], [(0.8, 0.2), (0.2, 0.8)]]
BOX = [[(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8), (0.2, 0.2)]]
DOT, EDGE = [[(0.5, 0.5)]], [[(0, 0), (0, 1)]]


def moved(strokes, scale=0.6, shift=0.3):
    return [(scale * np.array(stroke) + shift).tolist() for stroke in strokes]


@pytest.fixture(scope="module")
def pad():
    pool = quick_digits().pool
    model = BSNN(n_maps=16, cd_steps=5, random_state=0).fit(*pool.draw(10, 0))
    return BlocksPad(model, train_ordinary_cnn(pool, 60, 0))


@pytest.fixture
def teaching():
    return TeachingPad(BSNNPlus(replayed=60, random_state=0), {"cross": CROSS, "seven": SEVEN})


def test_a_drawing_is_framed_as_mnist_frames_its_digits():
    image, real = like_mnist(FIVE), quick_digits().pool.X / 255
    assert np.ptp(np.nonzero(image > 0.3)[0]) + 1 in (20, 21)
    np.testing.assert_allclose(center_of_mass(image), center_of_mass(real.mean(0)), atol=0.25)
    assert np.quantile(real.sum((1, 2)), 0.1) < image.sum() < np.quantile(real.sum((1, 2)), 0.9)
    assert np.abs(like_mnist(moved(FIVE)) - image).mean() < 0.005


@pytest.mark.parametrize(("strokes", "digit"), [(ONE, "1"), (SEVEN, "7"), (FIVE, "5")])
def test_the_panels_show_the_model_s_own_answer(strokes, digit, pad):
    panels = pad.answer(strokes)
    assert "".join(panel.title[0] for panel in panels[1:]) == "1234556"
    assert panels[-2].bars[0] == (digit, pad.model.stage_proba(like_mnist(strokes)[None])["integrated"].max())


@pytest.mark.parametrize(("closeness", "words"), [(1e-9, "A close call"), (1, "No close call")])
def test_the_second_look_is_reported_only_if_it_happens(closeness, words, pad, monkeypatch):
    monkeypatch.setattr(pad.model, "closeness", closeness)
    assert pad.answer(CROSS)[-1].note.startswith(words)


def test_the_slider_adds_the_attack_on_the_present_drawing(pad):
    for strokes in FIVE, ONE:
        clean = like_mnist(strokes)[None]
        whole = pad.perturbed(clean, 1)
        assert 0 < np.abs(whole - clean).max() <= BOUND + 1e-6
        assert cnn_answers(pad.victim, whole) == 6
        np.testing.assert_allclose(pad.perturbed(clean, 0.5), (clean + whole) / 2, atol=1e-6)
    assert not np.array_equal(pad.answer(ONE, share=1)[1].picture, pad.answer(ONE)[1].picture)


def test_an_arrow_points_where_the_rneurons_respond():
    relations = np.zeros((1, 2, 3, 3))
    relations[0, 0, 1, 2] = relations[0, 1, 0, 1] = 1
    relations[..., 1, 1] = 9  # The centre one gives the distance, and no direction.
    (_, right), (up, _) = map(center_of_mass, blocks._arrows(relations))
    assert up < 10 < 13 < right


def test_tiles_keep_their_order_and_one_scale():
    picture = tiled(np.arange(3.0)[:, None, None] * np.ones((2, 2)), 2, kept=np.array([False, True, True]))
    side = len(picture) // 2
    assert picture[side // 2 :: side, side // 2 :: side].tolist() == [[225, 127], [0, 255]]


@pytest.mark.parametrize("strokes", [[], DOT, EDGE])
def test_any_drawing_gets_a_reply_that_can_be_sent(strokes, pad, teaching):
    for each in pad, teaching:
        assert json.loads(json.dumps(PadWidget(each).reply("a", strokes, {"share": 2}), allow_nan=False))["panels"]


def test_teaching_forgetting_and_undoing(teaching):
    teaching.answer(BOX, teach=" e\u0301 ")
    assert teaching.answer(moved(BOX))[0].bars[0][0] == "é"
    assert [panel.label for panel in teaching.answer([], forget="cross")] == [None, "seven", "é"]
    assert teaching.model.classes_.tolist() == ["seven", "é"]
    assert teaching.answer(BOX, forget="é")[0].title == "No answer yet"
    assert len(teaching.answer(BOX, forget="seven")) == 1
    for _ in range(4):
        teaching.undo()
    assert teaching.model.classes_.tolist() == ["cross", "seven"]


def test_a_drawn_box_is_part_of_the_symbol(teaching):
    boxed = BOX + moved(CROSS, 0.5, 0.25)
    teaching.teach("boxed", boxed)
    assert [teaching.answer(moved(strokes))[0].bars[0][0] for strokes in (boxed, CROSS)] == ["boxed", "cross"]


def test_what_was_drawn_can_be_saved_and_reads_files(teaching, tmp_path):
    teaching.model.save(tmp_path / "drawn.bsnn")
    scans = [np.uint8(230 - 200 * inked(moved(strokes), 300, 0.02)) for strokes in (SEVEN, CROSS)]
    assert load(tmp_path / "drawn.bsnn").predict(read_images(scans).X).tolist() == ["seven", "cross"]


def test_a_refused_lesson_says_why_and_changes_nothing(teaching):
    model, reply = teaching.model, PadWidget(teaching).reply
    assert reply("a", BOX, {"teach": " "}) == {"view": "a", "error": "Give the symbol a name first."}
    assert reply("a", [], {"teach": "box"})["error"] == "Draw a symbol first."
    assert reply("a", [], {"undo": True})["error"] == "There is nothing to undo."
    assert teaching.model is model


@pytest.mark.parametrize("attended", [True, False])
def test_only_a_person_gets_the_widget(attended, pad, tmp_path, monkeypatch):
    shell, shown = SimpleNamespace(parent_header={"content": {"allow_stdin": attended}}), []
    monkeypatch.setattr(widget, "get_ipython", lambda: shell)
    monkeypatch.setattr(widget, "display", shown.append)
    pad.show(Study(out=tmp_path), "pad", "A drawn five.")
    assert (len(shown), len(list(tmp_path.rglob("pad.png")))) == (attended, not attended)
