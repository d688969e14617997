"""Statistics, recorded runs and the attack."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bsnn_lib.datasets.ambiguous import cnn_answers, perturb, train_ordinary_cnn, wrong_targets
from bsnn_lib.datasets.mnist import idx_array, quick_digits
from bsnn_lib.models.peers.svms import PixelNeighbour
from bsnn_lib.study.outputs import record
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


def test_idx_files_of_any_size_are_read_and_others_refused(tmp_path):
    content = bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 3, *range(6)])
    (tmp_path / "a.gz").write_bytes(gzip.compress(content))
    assert idx_array(tmp_path / "a.gz").tolist() == [[[0, 1, 2]], [[3, 4, 5]]]
    for name, spoilt in ("b", content[:-1]), ("c", b"text"), ("d.gz", content):
        (tmp_path / name).write_bytes(spoilt)
        with pytest.raises(ValueError, match="not an IDX file"):
            idx_array(tmp_path / name)


def test_recorded_runs_replace_their_own_and_match_their_predictions(tmp_path, monkeypatch):
    monkeypatch.setenv("BSNN_JOBS", "1")
    study = Study(out=tmp_path)
    pool, held_out, _ = study.digits
    for sizes, seeds in ([1, 2], [100, 101]), ([2], [102]):
        record(study, study.grid({"nearest": PixelNeighbour()}, pool, {"mnist": held_out}, sizes, seeds))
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
