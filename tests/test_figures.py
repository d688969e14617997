from itertools import combinations
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgb
from matplotlib.quiver import Quiver

from bsnn_lib.models.bsnn.relation import rneurons
from bsnn_lib.study.figures import plots
from bsnn_lib.study.figures.inspection import mosaic, relationship_matrix, strongest_inputs


@pytest.fixture
def axes():
    yield plt.subplots()[1]
    plt.close("all")


def test_only_the_png_has_the_title_and_profile(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(plots, "display", lambda image, metadata: shown.append((image.alt, metadata)))
    for profile, title in ("quick", "One title"), ("full", "Another"):
        figure = plots.gallery({"row": [np.eye(3)]}, title)
        plots.show(SimpleNamespace(label=profile, folder=tmp_path / profile), figure, "name", alt="a diagonal")
    pngs, pdfs = ([path.read_bytes() for path in tmp_path.glob(f"*/figures/name.{kind}")] for kind in ("png", "pdf"))
    assert pngs[0] != pngs[1] and pdfs[0] == pdfs[1]
    assert b"/FontFile2" in pdfs[0] and b"CreationDate" not in pdfs[0]
    assert shown[0] == ("a diagonal", {"figure": "name"})


@pytest.mark.filterwarnings("ignore:Glyph")  # A machine may have no Chinese font.
@pytest.mark.parametrize("name", ["a_long_name_" * 6, "漢字" * 15, r"$\nonsense^$ " * 4])
def test_a_gallerys_names_are_whole_and_do_not_overlap(name):
    figure = plots.gallery({name + row: [np.eye(3)] * 3 for row in "12"}, "title", [name] * 3)
    figure.draw_without_rendering()
    texts = [*figure.texts, *(axes.title for axes in figure.axes[:3])]
    assert sum(name.replace(" ", "") in "".join(text.get_text().split()) for text in texts) == 5
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(texts, 2))
    plt.close(figure)


def test_every_model_has_its_own_style_which_shows_on_white():
    styles = [style for name, style in plots.STYLES.items() if name != "BSNN"]  # the same as "BSNN Integrated"
    assert len(set(styles)) == len(styles)
    assert max(np.dot(to_rgb(colour), [0.2126, 0.7152, 0.0722]) for colour, _, _ in styles) < 0.7


def test_a_mosaic_is_in_reading_order_and_hatches_what_is_dropped(axes):
    image = mosaic(axes, np.arange(1, 6).reshape(5, 1, 1), columns=3, kept=np.array([1, 1, 1, 0, 1], bool))
    np.testing.assert_array_equal(image.get_array(), [[1, 2, 3], [4, 5, 0]])
    assert [patch.get_xy() for patch in axes.patches] == [(-0.5, 0.5)]


def test_a_relationships_arrow_points_from_the_rows_feature_to_the_columns(axes):
    places = torch.tensor([[0.0, 0.0], [-0.3, 0.4]])  # rows, columns: the second is up and to the right
    image = relationship_matrix(axes, rneurons(places - places[:, None], 0.6).numpy(), "")
    (arrows,) = (drawn for drawn in axes.collections if isinstance(drawn, Quiver))
    assert (arrows.X[1], arrows.Y[1]) == (1, 0) and axes.yaxis_inverted()
    np.testing.assert_allclose([arrows.U[1], arrows.V[1]], [0.72, -0.54], atol=0.02)
    np.testing.assert_allclose(image.get_array(), [[0, 0.5], [0.5, 0]], atol=1e-6)


def test_the_strongest_inputs_are_the_patches_under_the_strongest_units():
    visible, maps = np.random.default_rng(0).random((3, 1, 8, 8)), np.zeros((3, 1, 3, 3))
    maps[0, 0, 0, 2], maps[1, 0, 1, 1], maps[2, 0, 2, 1] = 3, 1, 2
    expected = (visible[0, 0, :4, 4:] + visible[2, 0, 4:, 2:6]) / 2
    np.testing.assert_allclose(strongest_inputs(visible, maps, stride=2, top=2)[0], expected)
