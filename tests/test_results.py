"""The committed full run: its tables follow from its answers, and the README and the docs quote them rightly."""

import re

import numpy as np
import pandas as pd
import pytest

from bsnn_lib.study.running.shipped import PUBLISHED_RESULTS, ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")


def full(name):
    return pd.read_csv(PUBLISHED_RESULTS / f"{name}.csv")


def table_rows(text, first_heading):
    """The cells of the Markdown table with this first heading, the headings first."""
    table = re.search(rf"^\| {first_heading} \|.*?\n\n", text, re.DOTALL | re.MULTILINE).group()
    headings, _, *rows = ([cell.strip(" *`") for cell in line.split("|")[1:-1]] for line in table.strip().splitlines())
    assert rows
    return [headings, *rows]


def test_the_headline_table():
    runs = full("runs").query("dataset == 'mnist'").groupby(["model", "per_class"]).error.mean()
    paper = full("table1").query("model == 'BSNN Integrated'").set_index("per_class").paper
    (_, *sizes), *rows = table_rows(README, "examples per class")
    for model, *cells in rows:
        errors = paper if model == "BSNN Integrated, in the paper" else runs[model]
        assert cells == [f"{errors[int(size)]:.2f}" if int(size) in errors else "" for size in sizes], model


def test_the_verdicts():
    claims = full("claims").set_index("claim").verdict
    counts = claims.value_counts()
    summary = f"Of {len(claims)} claims, {counts['holds']} hold, {counts['does not hold']} do not and"
    assert f"{summary} {counts['inconclusive']} are inconclusive" in README
    (_, *datasets), *rows = table_rows(README, "the paper's claim")
    for claim, *cells in rows:
        assert cells == [claims.get(f"{claim}, on {dataset}", "") for dataset in datasets], claim


def test_the_figures_on_bsnnplus():
    peers = full("against_peers")
    omniglot = full("omniglot").set_index("model")["mean"]["BSNNPlus"]
    attacked = full("direct_attacks").set_index(["attack", "bound"])["mean"]["either", 0.3]
    for figure in (
        f"lower in {sum(peers.verdict == 'holds')} of {len(peers)}",
        f"errs on {omniglot:.2f}% of Omniglot's",
        f"raises its error to {attacked:.0f}%",
    ):
        assert figure in README


@pytest.mark.parametrize(("name", "dataset"), [("table1", "mnist"), ("table2", "ambiguous"), ("table3", "faces")])
def test_each_table_follows_from_the_recorded_answers(name, dataset):
    answers = np.load(PUBLISHED_RESULTS / "predictions.npz")
    truth = answers[f"{dataset}/truth"]
    for row in full(name).itertuples():
        errors = [np.mean(answers[f"{dataset}/{row.model}/{row.per_class}/{seed}"] != truth) for seed in range(10)]
        assert (row.mean, row.seeds, row.n_test) == (pytest.approx(100 * np.mean(errors), abs=1e-3), 10, len(truth))


def test_learning_in_turn_ends_near_learning_at_once():
    added = full("new_concepts").query("measure == 'difference'").set_index("model").ci_high
    assert added["BSNN"] < 3 and added["BSNNPlus"] < 0.5


@pytest.mark.parametrize("name", ["peers", "scaling"])
def test_the_benchmarks_page(name):
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert full(f"bench_{name}").round(2).to_markdown(index=False) in page
