"""`compare`, with other people's models, images and names."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from bsnn_lib import HMAX, compare
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.peers.features import ImageFeatures
from bsnn_lib.study.comparison import Comparison, hold_out
from bsnn_lib.study.figures.curves import redraw
from bsnn_lib.study.layout import latex
from bsnn_lib.study.paper.tables import laid_out
from bsnn_lib.study.running.shipped import published

DIGITS = quick_digits().validation.take(slice(300))
X, y = DIGITS.X[DIGITS.y < 3, :, 2:], np.array(["zéro", "a/b", "$2"])[DIGITS.y[DIGITS.y < 3]]
NAMES = ["_1-NN | 50% & $x^", "", "[a/b] \\ #{~}"]


class Guess(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.label_ = y[0]
        return self

    def predict(self, X):
        return np.full(len(X), self.label_)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BSNN_JOBS", "1")


@pytest.fixture
def result():
    models = dict(zip(NAMES, [KNeighborsClassifier(1), SVC(), Guess()], strict=True))
    return compare(models, X, y, sizes=np.array([5, 2]), seeds=range(100, 105))


def test_the_runs_are_those_of_a_plain_loop(result):
    pool, test = hold_out(Labelled(X.reshape(len(X), -1), y))
    assert np.unique(test.y, return_counts=True)[1].tolist() == [9] * 3
    assert not {row.tobytes() for row in pool.X} & {row.tobytes() for row in test.X}
    assert list(result.runs) == ["model", "per_class", "seed", "error"] and len(result.runs) == 30
    for run in result.runs[result.runs.model == ""].itertuples():
        assert run.error == pytest.approx(100 - 100 * SVC().fit(*pool.draw(run.per_class, run.seed)).score(*test))


def test_differences_are_paired_and_corrected(result):
    paired = result.against(NAMES[0]).set_index(["model", "per_class"]).loc[NAMES[2], 5]
    guess, nearest = (result.runs.query("model == @name and per_class == 5").error.to_numpy() for name in NAMES[::-2])
    assert (paired.ci_low, paired.ci_high) == pytest.approx(
        stats.ttest_rel(guess, nearest).confidence_interval(1 - 0.05 / 4)
    )
    assert paired.verdict == f"worse than {NAMES[0]}"
    assert (result.table.ci_low >= 0).all()


def gaps_of(gaps):
    """A comparison in which "theirs" errs by so much more than "ours", by size and seed."""
    rows = [
        (model, size, seed, 20 + (model == "theirs") * gap)
        for model in ("ours", "theirs")
        for (size, seed), gap in np.ndenumerate(gaps)
    ]
    return Comparison(pd.DataFrame(rows, columns=["model", "per_class", "seed", "error"]))


def test_pooling_shows_a_gap_that_no_single_size_does():
    gaps = np.array([[4, 16, 10], [15, 5, 11], [10, 11, 8], [12, 7, 14]])
    assert set(gaps_of(gaps).against("ours").note[:2]) == {"too few seeds, though all 3 agree"}
    (pooled,) = gaps_of(gaps).against("ours", pooled=True).itertuples()
    assert (pooled.model, pooled.verdict, pooled.note) == ("theirs", "worse than ours", "")
    assert (pooled.ci_low, pooled.ci_high) == pytest.approx(stats.ttest_1samp(gaps.mean(0), 0).confidence_interval())


@pytest.mark.parametrize(
    ("gaps", "note"),
    [([3], "too few seeds to show anything"), ([3, -1], "too few seeds to show anything"), ([3, -1] * 5, "")],
)
def test_an_open_contrast_says_whether_the_seeds_are_to_blame(gaps, note):
    assert gaps_of(np.array([gaps]) - 0.9).against("ours").loc[0, ["verdict", "note"]].tolist() == [
        "inconclusive",
        note,
    ]


def test_a_number_of_seeds_counts_from_zero_and_the_caption_says_how_many():
    result = compare({"it": Guess()}, X, y, sizes=2, seeds=np.int64(3), cache=None)
    assert result.runs[["per_class", "seed"]].to_numpy().tolist() == [[2, 0], [2, 1], [2, 2]]
    assert r"over 3 seeds, each a new draw of the training images, $\pm$ half" in result.to_latex()


def test_names_stay_text_in_the_plot(result):
    figure = result.plot()
    figure.savefig(io.BytesIO())
    assert {NAMES[0], NAMES[2]} <= {text.get_text().strip() for text in figure.findobj(Text)}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(result, tmp_path):
    tables = result.to_latex() + latex(laid_out(published("table1"), "mnist"), "95% & more", "tab:1")
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    assert subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], capture_output=True).returncode == 0


def test_latex_has_a_label_escapes_names_and_stars_the_rows_that_the_table_lacks(result):
    assert r"\label{tab:comparison}" in result.to_latex() and r"\_1-NN \textbar{} 50\% \& \$x" in result.to_latex()
    table = published("table1")
    assert "BSNN after Re-selection *" in laid_out(table, "mnist").index
    assert "BSNN after Re-selection" in laid_out(table, "ambiguous").index


@pytest.mark.parametrize("name", ["table2", "learning_curves"])
def test_a_published_table_is_redrawn_at_any_size_without_fitting(name, tmp_path):
    figure = redraw(name, size=(3.5, 4))
    drawn = np.concatenate([line.get_xydata().ravel() for axes in figure.axes for line in axes.lines])
    assert set(published(name)["mean"]) <= set(drawn) and tuple(figure.get_size_inches()) == (3.5, 4)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "model",
    [
        HMAX(),
        make_pipeline(StandardScaler(), SVC()),
        make_pipeline(FunctionTransformer(lambda X: X / 255), HMAX()),
        make_pipeline(FunctionTransformer(lambda X: X / 255), SVC()),
        make_pipeline(ImageFeatures(lambda X: X[:, ::2, ::2].reshape(len(X), -1)), SVC()),
        GridSearchCV(HMAX(), {"variant": ["2007"]}, cv=2),
    ],
)
def test_each_model_gets_images_or_rows_as_it_needs(model, tmp_path):
    result = compare({"it": model}, X[:45], pd.Series(y[:45]), [6], [100], test=(X[45:], y[45:]), cache=None)
    assert result.runs.error[0] < 45
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": {"it": SVC}}, "must be a scikit-learn classifier"),
        ({"sizes": [500]}, "between 1 and 21"),
        ({"sizes": [1.5]}, "sizes must be"),
        ({"seeds": []}, "at least one"),
        ({"seeds": 0}, "at least one"),
        ({"seeds": 2.5}, "seeds must be"),
        ({"sizes": None}, "sizes must be"),
        ({"y": y[:-1]}, "90 images but 89 labels"),
        ({"y": [*y[:-1], "alone"]}, "class alone has one image"),
        ({"test": (X[:1], ["new"])}, "labels that y lacks"),
    ],
)
def test_a_bad_request_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"models": {"it": SVC()}, "X": X, "y": y} | changes)
