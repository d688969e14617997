"""Statistics, verdicts, recorded runs, the attack and the check of sampled numbers."""

import json

import numpy as np
import pandas as pd
import pytest
from bsnn_lib.study.references import tolerances
from scipy import stats

from bsnn_lib.datasets.ambiguous import cnn_answers, perturb, train_ordinary_cnn, wrong_targets
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.peers.svms import PixelNeighbour
from bsnn_lib.study import checks
from bsnn_lib.study.beyond.calibration import calibration_error, error_when_declining
from bsnn_lib.study.comparison import record, run_grid
from bsnn_lib.study.paper.claims import judge, judge_readings
from bsnn_lib.study.paper.printed import PAPER
from bsnn_lib.study.paper.readings import CUMULATIVE, INTEGRATED, ROWS
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.statistics import interval, verdict

VALUES = np.array([-1.0, -2.0, -0.5, -1.5, -0.2])


def test_intervals_match_scipys_t_test():
    assert interval(VALUES)[1:] == pytest.approx(stats.ttest_1samp(VALUES, 0).confidence_interval())
    assert interval(VALUES, 10)[1:] == pytest.approx(stats.ttest_1samp(VALUES, 0).confidence_interval(0.995))


def test_verdicts_are_corrected_for_many_comparisons():
    outcomes = [verdict(values, count)["verdict"] for values, count in [(VALUES, 1), (-VALUES, 1), (VALUES, 30)]]
    assert outcomes == ["holds", "does not hold", "inconclusive"]
    assert verdict([-1.0, -1.0], 1)["verdict"] == "inconclusive"


def test_claims_are_judged_by_paired_differences():
    errors = dict(zip(ROWS.values(), [20, 10, 12, 11, 8, 30], strict=True))
    errors |= {INTEGRATED: 9, f"Semantic Features | {CUMULATIVE}": 7}
    rng = np.random.default_rng(0)
    # The seeds differ far more than the models do, so only a paired test can separate them.
    rows = [
        ("mnist", model, 10, seed, error + 5 * seed + rng.normal(0, 0.05))
        for model, error in errors.items()
        for seed in range(10)
    ]
    runs = pd.DataFrame(rows, columns=["dataset", "model", "per_class", "seed", "error"])
    claims = judge(runs).set_index("claim")
    assert claims.verdict["Two CDBN layers beat one, on MNIST"] == "holds"
    assert claims.verdict["Semantic features beat the two-layer CDBN, on MNIST"] == "does not hold"
    assert claims.difference["Fusion beats every pathway, on MNIST"] == pytest.approx(1, abs=0.1)
    readings = judge_readings(runs).set_index(["claim", "reading"]).verdict
    assert readings["Semantic features beat the two-layer CDBN, on MNIST", CUMULATIVE] == "holds"


def test_the_paper_has_66_cells():
    assert sum(len(row) for table in PAPER.values() for row in table.errors.values()) == 66


def test_recorded_runs_replace_their_own_and_match_their_predictions(tmp_path, monkeypatch):
    monkeypatch.setenv("BSNN_JOBS", "1")
    study = Study(out=tmp_path)
    pool, held_out, _ = study.digits
    for sizes, seeds in ([1, 2], [100, 101]), ([2], [102]):
        record(study, run_grid(study, {"nearest": PixelNeighbour()}, pool, {"mnist": held_out}, sizes, seeds))
    runs = pd.read_csv(study.folder / "runs.csv")
    assert runs[["per_class", "seed"]].to_numpy().tolist() == [[1, 100], [1, 101], [2, 102]]
    expected = PixelNeighbour().fit(*pool.draw(2, 102)).predict(held_out.X)
    np.testing.assert_array_equal(np.load(study.folder / "predictions.npz")["mnist/nearest/2/102"], expected)
    assert runs.error[2] == pytest.approx(100 * np.mean(expected != held_out.y))


def test_the_attack_reaches_wrong_targets_within_its_bound_and_then_stops():
    pool, held_out, _ = quick_digits()
    cnn, (X, y) = train_ordinary_cnn(pool, 150, seed=100), held_out.take(slice(100))
    targets = wrong_targets(y, aim=6)
    assert (targets != y).all() and (targets[y != 6] == 6).all()
    moved = perturb(cnn, X, targets, bound=0.3)
    assert np.abs(moved - X / 255).max() <= 0.3 + 1e-6 and moved.min() >= 0 and moved.max() <= 1
    fooled = cnn_answers(cnn, moved) == targets
    assert fooled.mean() > 0.8
    np.testing.assert_array_equal(perturb(cnn, moved, targets, bound=0.3)[fooled], moved[fooled])


def test_calibration_by_hand():
    answers = pd.DataFrame({"confidence": [0.5] * 10 + [0.9] * 90, "right": [False] * 10 + [True] * 90})
    assert calibration_error(answers) == pytest.approx(0.1 * 0.5 + 0.9 * 0.1)
    curve = error_when_declining(answers).set_index("declined").error
    assert curve[[0, 5, 10]].tolist() == pytest.approx([10, 500 / 95, 0])


@pytest.mark.parametrize("cells", [{"a": 11.5}, {"a": np.nan}, {"a": 10.0, "b": 1.0}])
def test_a_sampled_number_must_match_its_reference(tmp_path, monkeypatch, cells):
    (path := tmp_path / "references.json").write_text(json.dumps({"table": {"a / error": [10, 1]}}))
    monkeypatch.setattr(checks, "REFERENCES", path)
    assert checks.check(Study(), "table", pd.DataFrame({"error": {"a": 10.9}})).error["a"].strip() == "≈10.90"
    with pytest.raises(AssertionError, match=r"table: . / error"):
        checks.check(Study(), "table", pd.DataFrame({"error": cells}))


def test_tolerances_cover_new_runs_and_keep_each_columns_unit():
    cells = [f"model {row} / {column}" for row in range(500) for column in ("error", "weight")]
    spread = np.tile([2.0, 0.02], 500)
    runs = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 7)) * spread[:, None], cells)
    known, new = runs.iloc[:, :6], runs[6]
    allowed = tolerances(known)
    assert ((new - known.mean(axis=1)).abs() > allowed).sum() <= 2
    assert (allowed / spread).between(2.5, 13).all()
