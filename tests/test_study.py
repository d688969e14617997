"""Statistics, claims, readings, recorded runs and the attack."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bsnn_lib import BSNN
from bsnn_lib.datasets.ambiguous import cnn_answers, perturb, train_ordinary_cnn, wrong_targets
from bsnn_lib.datasets.mnist import idx_array, quick_digits
from bsnn_lib.models.peers.svms import PixelNeighbour
from bsnn_lib.study.outputs import record
from bsnn_lib.study.paper.claims import claims_of, paper_difference
from bsnn_lib.study.paper.printed import INTEGRATED, ROWS
from bsnn_lib.study.paper.readings import SPACE, judge, overall, sample_readings
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.statistics import DEPENDS, FAILS, HOLDS, INCONCLUSIVE, interval, verdict

VALUES = np.array([-1.0, -2.0, -0.5, -1.5, -0.2])


def test_intervals_match_scipys_t_test():
    assert interval(VALUES)[1:] == pytest.approx(stats.ttest_1samp(VALUES, 0).confidence_interval())
    assert interval(VALUES, 10)[1:] == pytest.approx(stats.ttest_1samp(VALUES, 0).confidence_interval(0.995))


def test_verdicts_are_corrected_for_many_comparisons():
    outcomes = [verdict(values, count)["verdict"] for values, count in [(VALUES, 1), (-VALUES, 1), (VALUES, 30)]]
    assert outcomes == ["holds", "does not hold", "inconclusive"]
    assert verdict([-1.0, -1.0], 1)["verdict"] == "inconclusive"


def test_claims_are_judged_by_paired_differences_and_by_the_kept_readings():
    errors = dict(zip(ROWS.values(), [5, 10, 12, 11, 8, 30], strict=True)) | {INTEGRATED: 9}
    rng = np.random.default_rng(0)
    # The seeds differ far more than the models do, so only a paired test can separate them.
    rows = [
        ("mnist", model, 10, seed, error + 5 * seed + rng.normal(0, 0.05))
        for model, error in errors.items()
        for seed in range(10)
    ]
    runs = pd.DataFrame(rows, columns=["dataset", "model", "per_class", "seed", "error"])
    readings = sample_readings(60).assign(kept=np.arange(60) < 40)
    for claim in claims_of(BSNN()):
        readings[claim.text] = np.where(readings.kept, -1, 1) + rng.normal(0, 0.1, 60)
    readings["Semantic features beat the two-layer CDBN, on MNIST"] += 2 * (readings.patches == "raw")
    readings["Two CDBN layers beat one, on MNIST"] *= -1
    claims = judge(Study(), runs, readings).set_index("claim").rename(lambda claim: claim.removesuffix(", on MNIST"))
    assert claims.loc["64 PNeurons beat 16", ["verdict", "share", "source"]].tolist() == [HOLDS, 1, "Table 1"]
    assert claims.verdict["Two CDBN layers beat one"] == FAILS
    assert claims.loc["Semantic features beat the two-layer CDBN", ["verdict", "choice"]].tolist() == [
        DEPENDS,
        "patches",
    ]
    assert claims.difference["Fusion beats every fused pathway"] == pytest.approx(1, abs=0.1)  # Layer 1 is not fused.
    assert claims.difference["The error rates are reached or beaten"] == pytest.approx(9 + 22.5 - 17.25, abs=0.1)


@pytest.mark.parametrize(
    ("by_seeds", "share", "p_value", "expected"),
    [
        (HOLDS, 32 / 40, 0.001, HOLDS),
        (HOLDS, 31 / 40, 1, DEPENDS),
        (HOLDS, 0, 1, DEPENDS),
        (FAILS, 8 / 40, 1, FAILS),
        (FAILS, 9 / 40, 1, DEPENDS),
        (INCONCLUSIVE, 1, 0.001, INCONCLUSIVE),
        (INCONCLUSIVE, 0.5, 1, INCONCLUSIVE),
        (INCONCLUSIVE, 0.5, 0.001, DEPENDS),
        (HOLDS, np.nan, 1, INCONCLUSIVE),
    ],
)
def test_a_verdict_needs_the_defaults_and_four_fifths_of_the_readings(by_seeds, share, p_value, expected):
    assert overall(by_seeds, share, p_value) == expected


def test_claims_that_the_papers_own_table_contradicts_are_left_out():
    printed = {claim.text: paper_difference(claim) for claim in claims_of(BSNN())}
    assert printed["16 PNeurons improve on semantic features, on MNIST"] == pytest.approx((-3.25 - 0.5 + 0.95) / 3)
    assert "16 PNeurons improve on semantic features, on facial shapes" not in printed


def test_every_sampled_reading_is_valid_and_the_values_are_balanced():
    readings = sample_readings(60)
    for reading in readings.iloc[:, :-2].to_dict("records"):
        BSNN(**reading).check_settings()
    for name, values in SPACE.items():
        assert readings[name].value_counts().to_dict() == dict.fromkeys(values, 60 // len(values))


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
