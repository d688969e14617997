"""The claims, the rules that judge them, and the controls."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage

from bsnn_lib import BSNN
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.study.paper.claims import CLAIMS, CONTROLS, completed, differences, printed_runs
from bsnn_lib.study.paper.controls import CDBNClassifier, borrowed, smoothed
from bsnn_lib.study.paper.printed import (
    INTEGRATED,
    LAYER1,
    LAYER2,
    LITERAL,
    POSITION16,
    POSITION64,
    ROWS,
    SEMANTIC,
    TUNED,
)
from bsnn_lib.study.paper.readings import SPACE, sample_readings
from bsnn_lib.study.paper.second_looks import PERFECT, gains
from bsnn_lib.study.paper.tuned import BEST_LOOK, CHOSEN, NEAR_LITERAL
from bsnn_lib.study.paper.verdicts import by_default, judge, on_other_data, one_run_noise, over_readings
from bsnn_lib.study.running.shipped import published
from bsnn_lib.study.statistics import DEPENDS, FAILS, HOLDS, INCONCLUSIVE, NOT_REPLICATED
from tools.tune_controls import RECORD, descend

FUSED, BY_TEXT = BSNN().fused, {claim.text: claim for claim in CLAIMS}
TWO_LAYERS = BY_TEXT["Two CDBN layers beat one, on MNIST"]  # 24.5% against 35.75% in the paper, at 10 a class


def runs_with(errors, dataset="mnist", images=4000):
    """Ten seeds at 10 a class. A row errs on the first images, so rows share their mistakes as real ones do."""
    rows = []
    for model, by_seed in errors.items():
        for seed, error in enumerate(np.broadcast_to(by_seed, 10)):
            answers = np.arange(images) < error / 100 * images
            rows.append((dataset, model, 10, seed, error, images, answers, np.zeros(images, bool)))
    return pd.DataFrame(rows, columns=["dataset", "model", "per_class", "seed", "error", "n_test", "answers", "truth"])


def readings_with(difference, noise=0.1, seed=0):
    """Sixty readings of two seeds, with a claim "c" whose difference is a function of the choices."""
    readings = sample_readings().rename_axis("reading").reset_index().merge(pd.DataFrame({"seed": [0, 1]}), "cross")
    return readings.assign(c=difference(readings) + np.random.default_rng(seed).normal(0, noise, 120), kept=True)


@pytest.mark.parametrize(
    ("ratio", "spread", "verdict", "size"),
    [
        (24.5 / 35.75, 0.01, HOLDS, "compatible"),  # Half the paper's points, but its ratio.
        (0.95, 0.01, HOLDS, "smaller"),
        (0.2, 0.01, HOLDS, "larger"),
        (1.2, 0.01, FAILS, "smaller"),
        (1, 0.01, NOT_REPLICATED, "smaller"),
        (0.9, 0.45, INCONCLUSIVE, "compatible"),
    ],
)
def test_direction_and_size_are_judged_apart(ratio, spread, verdict, size):
    one_layer = np.linspace(
        14, 22, 10
    )  # The seeds differ far more than the rows, so only a paired test separates them.
    runs = runs_with({LAYER1: one_layer, LAYER2: one_layer * ratio * (1 + spread * np.array([1, -1] * 5))})
    (row,) = by_default(runs, CLAIMS, FUSED).to_dict("records")
    assert (row["claim"], row["verdict"], row["size"]) == (TWO_LAYERS.text, verdict, size)
    assert row["paper_difference"] == 24.5 - 35.75 and row["paper_ratio"] == pytest.approx(24.5 / 35.75, abs=0.01)


def test_one_runs_noise_is_that_of_the_delta_method():
    # With nested mistakes, the variance of log(p / q) on n images is (1 / p - 1 / q) / n.
    noise = one_run_noise(runs_with({LAYER1: 40, LAYER2: 20}), TWO_LAYERS)
    assert noise == pytest.approx(np.sqrt((1 / 0.2 - 1 / 0.4) / 400), rel=0.2)


@pytest.mark.parametrize(
    ("difference", "noise", "outcome", "verdict", "choice"),
    [
        (lambda r: -1, 0.1, HOLDS, HOLDS, ""),
        (lambda r: -0.3, 1, HOLDS, HOLDS, ""),  # A third disagree, but only by their seeds.
        (lambda r: -1 - 2 * (r.patches == "raw"), 0.1, HOLDS, HOLDS, "patches"),  # moved, but never overturned
        (lambda r: -1 + 2 * (r.patches == "raw"), 0.1, HOLDS, DEPENDS, "patches"),
        (lambda r: 1 - 2 * (r.fusion == "product"), 0.1, NOT_REPLICATED, DEPENDS, "fusion"),
        (lambda r: 1, 0.1, HOLDS, INCONCLUSIVE, ""),
        (lambda r: -1, 0.1, FAILS, INCONCLUSIVE, ""),
        (lambda r: 0, 1, NOT_REPLICATED, NOT_REPLICATED, ""),
    ],
)
def test_a_claim_depends_on_the_reading_only_if_a_choice_overturns_it(difference, noise, outcome, verdict, choice):
    found = pd.DataFrame(over_readings(readings_with(difference, noise, seed), "c", outcome) for seed in range(5))
    assert ((found.verdict == verdict) & (found.choice == choice)).sum() >= 4  # One in twenty shows a choice by chance.
    assert found.seed_noise.mean() < 0.05 if choice else found.seed_noise.mean() > 0.7


def test_only_kept_readings_decide_but_the_verdict_with_all_is_given():
    readings = readings_with(lambda r: np.where(r.patches == "raw", 1, -1)).rename(columns={"c": TWO_LAYERS.text})
    runs = runs_with({LAYER1: np.linspace(20, 22, 10), LAYER2: 10})
    (row,) = judge(runs, readings.assign(kept=readings.patches != "raw"), CLAIMS, FUSED).itertuples()
    assert (row.verdict, row.by_default, row.all_readings) == (HOLDS, HOLDS, DEPENDS)
    assert (row.share, row.share_low, row.share_high) == pytest.approx(
        (1, 40 / (40 + 1.96**2), 1), abs=1e-3
    )  # Wilson's


def test_fusion_is_set_against_the_best_pathway_that_is_fused():
    errors = dict(zip(ROWS.values(), [5, 10, 12, 6, 8, 30], strict=True)) | {INTEGRATED: 9}
    claim = BY_TEXT["Fusion beats every fused pathway, on MNIST"]
    for fused, gap in (FUSED, 1), (FUSED + "+position16", 3):
        assert differences(completed(runs_with(errors), fused), claim).tolist() == [gap] * 10


def test_only_what_the_paper_claims_is_counted():
    gap = differences(printed_runs(FUSED), BY_TEXT["16 PNeurons improve on semantic features, on MNIST"]).mean()
    assert gap == pytest.approx((-3.25 - 0.5 + 0.95) / 3)
    assert "16 PNeurons improve on semantic features, on facial shapes" not in BY_TEXT
    assert not {control.text for control in CONTROLS} & BY_TEXT.keys()
    assert not [
        claim.text
        for claim in CLAIMS + CONTROLS
        if "HMAX" in claim.text.replace("HMAX 1999", "").replace("HMAX 2007", "")
    ]


def test_other_data_get_table_1s_claims_but_not_its_error_rates():
    rows = {LAYER2: 20, SEMANTIC: np.linspace(30, 31, 10), POSITION16: 9, POSITION64: 9, INTEGRATED: 9, "HMAX 2007": 1}
    found = on_other_data(runs_with(rows, "own"), FUSED)
    verdicts = found["claims"].set_index("claim").verdict
    assert verdicts["Semantic features beat the two-layer CDBN, on your data"] == FAILS
    assert not verdicts.index.str.contains("error rates").any()
    assert found["controls"].claim.tolist() == ["BSNN beats HMAX 2007, on your data"]


def test_every_sampled_reading_is_valid_and_the_values_are_balanced():
    readings = sample_readings()
    for reading in readings.iloc[:, :-2].to_dict("records"):
        BSNN(**reading).check_settings()
    for name, (_, values) in SPACE.items():
        assert readings[name].value_counts().to_dict() == dict.fromkeys(values, 60 // len(values))


@pytest.fixture(scope="module")
def fitted():
    pool, validation, _ = quick_digits()
    train = pool.draw(3, 100)
    return (
        BSNN(n_maps=12, cd_steps=10, recall_up_to=0, random_state=100).fit(*train),
        train,
        validation.take(slice(200)),
    )


@pytest.mark.parametrize("maps", ["layer1", "layer2"])
def test_an_unsmoothed_control_is_bsnns_own_row(fitted, maps):
    model, train, (X, _) = fitted
    assert np.mean(CDBNClassifier(model, maps).fit(*train).predict(X) == model.stage_proba(X)[maps].argmax(1)) > 0.99


def test_smoothing_spreads_a_point_but_leaves_it_in_its_place():
    maps = torch.zeros(1, 1, 12, 12)
    maps[0, 0, 4, 8] = 1
    spread = smoothed(maps, 0.6)[0, 0].numpy()
    assert (spread > 0.05 * spread.max()).sum() > 4
    assert (np.array(ndimage.center_of_mass(spread)) + 0.5) / 8 == pytest.approx([4.5 / 12, 8.5 / 12], abs=0.05)


def test_a_perfect_choice_bounds_block_6_and_gains_nothing_without_rivals(fitted):
    model, _, test = fitted
    found = (
        pd.DataFrame(gains(model, test, ["mask"], [1e-9, 0.3, 1])).pivot(index="closeness", columns="second_look").gain
    )
    assert (found[PERFECT] >= found["mask"]).all() and found.loc[1].tolist() == [0, 0]
    assert found[PERFECT][1e-9] == pytest.approx(100 - 100 * model.score(*test), abs=1)


def test_every_digit_borrows_one_other_digits_perturbation():
    clean, changes = np.full((50, 4, 4), 0.5, np.float32), np.linspace(-0.3, 0.3, 50, dtype=np.float32)
    moved = borrowed(Labelled(clean, np.arange(50)), Labelled(clean + changes[:, None, None], np.arange(50)))
    given = (moved.X - clean)[:, 0, 0]
    assert np.allclose(np.sort(given), changes, atol=1e-6) and (abs(given - changes) > 1e-3).all()


def test_a_search_keeps_a_value_only_if_it_lowers_the_error():
    steps = descend(lambda r: abs(r.get("a", 0) - 2) + r.get("b", 0), {}, {"a": (1, 2, 3), "b": (0, 1)})
    assert json.loads(steps.reading[steps.error.idxmin()]) == {"a": 2} and len(steps) == 6


def test_the_controls_have_the_best_readings_of_their_searches():
    steps = pd.read_csv(RECORD)
    best = steps.loc[steps.groupby(["model", "dataset"]).error.idxmin()]
    frozen = {(TUNED[row], dataset): reading for dataset, rows in CHOSEN.items() for row, reading in rows.items()}
    found = {(step.model, step.dataset): json.loads(step.reading) for step in best.itertuples()}
    assert found == frozen | {(LITERAL, "mnist"): NEAR_LITERAL}


def test_block_6_is_judged_at_its_best_published_closeness():
    best = published("second_looks").query("second_look != @PERFECT").nlargest(1, "mean")
    assert best[["second_look", "closeness"]].to_dict("records") == [BEST_LOOK]
