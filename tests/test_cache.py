"""Cached jobs: never stale, never repeated, and the same on every backend."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import bsnn_lib
from bsnn_lib import HMAX
from bsnn_lib.atomic import replacing
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.study.answers import answers
from bsnn_lib.study.running.cache import run_cached

POOL, HELD_OUT, _ = quick_digits()
SLOW_JOB = """
import time
from bsnn_lib.study.probe_helper import FACTOR

def job(number, log):
    time.sleep(0.1)
    with open(log, "a") as file:
        print(number, file=file)
    return number * FACTOR
"""
SCRIPT = """
import sys, pathlib
from bsnn_lib.study.running.cache import run_cached
from bsnn_lib.study.probe import job
print(sum(run_cached(pathlib.Path("cache"), job, [(n, "log") for n in range(int(sys.argv[1]))])))
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package with one more job, whose result depends on a module that it imports."""
    study = shutil.copytree(Path(bsnn_lib.__file__).parent, tmp_path / "bsnn_lib") / "study"
    (study / "probe.py").write_text(SLOW_JOB)
    (study / "probe_helper.py").write_text("FACTOR = 1")
    return study


def start(folder, jobs):
    command = [sys.executable, "-B", "-c", SCRIPT, str(jobs)]
    return subprocess.Popen(command, cwd=folder, env=os.environ | {"BSNN_JOBS": "1"}, stdout=subprocess.PIPE)


def finish(process):
    return int(process.communicate()[0])


def test_only_a_change_to_the_code_behind_a_result_repeats_it(package, tmp_path):
    assert finish(start(tmp_path, 3)) == 3
    (package / "plots.py").write_text("UNRELATED = 1")
    assert finish(start(tmp_path, 3)) == 3
    assert (tmp_path / "log").read_text().split() == ["0", "1", "2"]
    (package / "probe_helper.py").write_text("FACTOR = 10")
    assert finish(start(tmp_path, 3)) == 30


def test_a_killed_run_resumes_even_twice_at_once(package, tmp_path):
    process = start(tmp_path, 12)
    while len(list(tmp_path.glob("cache/job-*"))) < 4:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert len(list(tmp_path.glob("cache/job-*"))) < 12
    assert [finish(process) for process in [start(tmp_path, 12), start(tmp_path, 12)]] == [66, 66]
    done = (tmp_path / "log").read_text().split()
    assert [done.count(number) for number in "0123"] == [1, 1, 1, 1]


def job(seed=100, draw=100):
    return HMAX(random_state=seed), POOL.draw(2, draw), {"held out": HELD_OUT.X[:100]}


def test_other_parameters_or_data_are_other_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("BSNN_JOBS", "1")
    run_cached(tmp_path, answers, [job(), job(), job(seed=101), job(draw=101)])
    assert len(list(tmp_path.iterdir())) == 3


def test_code_from_outside_the_package_is_never_cached(tmp_path):
    assert run_cached(tmp_path, lambda x: x + 1, [(1,)]) == [2]
    assert not list(tmp_path.iterdir())


def test_one_process_joblib_and_dask_agree(tmp_path, monkeypatch):
    def run(name):
        return [result["held out"][""] for result in run_cached(tmp_path / name, answers, [job(), job(seed=101)])]

    monkeypatch.setenv("BSNN_JOBS", "1")
    expected = run("alone")
    monkeypatch.setenv("BSNN_JOBS", "2")
    np.testing.assert_array_equal(run("joblib"), expected)
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.setenv("BSNN_SCHEDULER", cluster.scheduler_address)
        np.testing.assert_array_equal(run("dask"), expected)
        with cluster.get_client() as client:
            assert list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == [2]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "table.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
