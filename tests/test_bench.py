"""`bsnn bench`, on very little work."""

import pandas as pd
from typer.testing import CliRunner

from bsnn_lib import HMAX
from bsnn_lib.cli import app
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.study.bench import peers, scaling, suite
from bsnn_lib.study.running.manifest import read_manifest


def test_works_take_turns_and_get_their_median_time(monkeypatch):
    seconds, order = iter([1, 10, 9, 20, 2, 90]), []
    monkeypatch.setattr(peers, "timeit", lambda work, number: order.append(work) or next(seconds))
    assert peers.in_turn("ours", "theirs", repeats=3) == [2, 20]
    assert order == ["ours", "theirs"] * 3


def test_a_benchmark_is_printed_written_and_recorded(tmp_path, monkeypatch):
    train, test = quick_digits().pool.draw(2, 100), quick_digits().validation.take(slice(50))
    monkeypatch.setattr(suite, "time_scaling", lambda digits: [scaling.fit_and_test("HMAX", HMAX(), train, test)])
    result = CliRunner().invoke(app, ["bench", "scaling", "--out", str(tmp_path)], catch_exceptions=False)
    (row,) = pd.read_csv(tmp_path / "quick/bench_scaling.csv").to_dict("records")
    assert "peak MB" in result.output and row["training images"] == 20 and row["error"] < 90
    assert read_manifest(tmp_path / "quick")["notebooks"]["bench_scaling"]["tables"] == ["bench_scaling"]


def test_an_unknown_benchmark_is_named_before_any_work(tmp_path):
    result = CliRunner().invoke(app, ["bench", "scaling", "speed", "--out", str(tmp_path)])
    assert result.exit_code == 1 and "no benchmark 'speed'" in result.output and not list(tmp_path.iterdir())
