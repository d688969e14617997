"""Cached jobs: never stale, never repeated, and the same on every backend."""

import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import bsnn_lib
from bsnn_lib import BSNN, HMAX, BSNNPlus
from bsnn_lib.atomic import replacing
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.bsnn import episodic
from bsnn_lib.models.peers.svms import PixelSVM, hog_svm
from bsnn_lib.study.paper.tables import table_runs
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running import fingerprint
from bsnn_lib.study.running.cache import Job, run_cached
from bsnn_lib.study.running.tasks import grid_of, run_tasks

POOL, HELD_OUT = (part.take(part.y < 2).take(slice(40)) for part in quick_digits()[:2])
SLOW_JOB = """
import time

def job(number, log):
    time.sleep(0.1)
    with open(log, "a") as file:
        print(number, file=file)
    return number
"""
SCRIPT = """
import pathlib
from bsnn_lib.study.running.cache import Job, run_cached
from bsnn_lib.study.probe import job
print(sum(run_cached(pathlib.Path("cache"), [Job(job, n, "log") for n in range(12)])))
"""


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setenv("BSNN_JOBS", "1")


def run(folder, models, seeds=(100,)):
    return run_tasks(grid_of(models, POOL, {"held out": HELD_OUT}, [2], seeds), folder)


def new_entries(folder, models, seeds=(100,)):
    """The steps that this run had to compute, by name."""
    before = set(folder.glob("*-*"))
    run(folder, models, seeds)
    return sorted(path.name.partition("-")[0] for path in set(folder.glob("*-*")) - before)


def edit(monkeypatch, module, addition):
    name = f"bsnn_lib.{module}"
    monkeypatch.setitem(fingerprint.SOURCES, name, fingerprint.SOURCES[name] + addition)


def test_only_the_steps_behind_an_edit_are_repeated(tmp_path, monkeypatch):
    bsnn, once = {"BSNN": BSNN(cd_steps=1)}, ["answers", "fit", "fit_and_test"]
    assert new_entries(tmp_path, bsnn) == ["answers", "fit", "fit", "fit_and_test"]  # block 1, and the others
    edit(monkeypatch, "models.bsnn.crbm", '\n"""A docstring."""  # and a comment')
    assert new_entries(tmp_path, bsnn) == []
    edit(monkeypatch, "models.bsnn.reselection", "\nx = 1")
    assert new_entries(tmp_path, bsnn) == once
    assert new_entries(tmp_path, {"BSNN": BSNN(cd_steps=1, n_semantic=4)}) == once
    edit(monkeypatch, "models.bsnn.crbm", "\nx = 1")
    assert new_entries(tmp_path, bsnn).count("fit") == 2


def test_editing_bsnnplus_reruns_no_svm(tmp_path, monkeypatch):
    svms, key = {"pixels": PixelSVM(), "HOG": hog_svm()}, Job(repr, BSNNPlus()).key
    assert "transform" in new_entries(tmp_path, svms)
    for module in "model", "features", "retina":
        edit(monkeypatch, f"models.plus.{module}", "\nx = 1")
    assert new_entries(tmp_path, svms) == []
    assert Job(repr, BSNNPlus()).key != key


def test_a_reworded_docstring_has_the_same_key_but_a_changed_string_has_not():
    keys = [fingerprint.source_key(f'def f():\n    """{a}"""\n    return "{b}"') for a, b in ("ax", "bx", "ay")]
    assert keys[0] == keys[1] != keys[2]


def test_a_patched_constant_is_another_job_and_no_worker_passes_for_it(monkeypatch):
    job = Job(repr, BSNN())
    monkeypatch.setattr(episodic, "SOME_CONSTANT", 16, raising=False)
    assert Job(repr, BSNN()).key != job.key
    with pytest.raises(RuntimeError, match="patched constant"):
        run_cached(None, [job])


def test_other_parameters_or_data_are_other_jobs(tmp_path):
    assert new_entries(tmp_path, {"a": HMAX(), "b": HMAX()}).count("fit") == 1
    assert new_entries(tmp_path, {"a": HMAX("1999")}).count("fit") == 1
    assert new_entries(tmp_path, {"a": HMAX()}, seeds=[100, 101]).count("fit") == 1


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-20] + bytes([b[-20] ^ 1]) + b[-19:]])
def test_a_damaged_entry_is_computed_again(tmp_path, damage):
    expected = run(tmp_path, {"HMAX": HMAX()}).answers[0]
    for path in tmp_path.glob("*-*"):
        path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(run(tmp_path, {"HMAX": HMAX()}).answers[0], expected)


def test_table_1_trains_no_victim_and_table_2_no_model(tmp_path):
    study, models = Study(out=tmp_path, sizes=[1], seeds=[100]), {"pixels": PixelSVM()}
    study.choose = lambda quick, full: 20  # the victim's steps
    table_runs(study, "mnist", models)
    assert not list(tmp_path.glob("cache/train_*"))
    table_runs(study, "ambiguous", models)
    assert len(list(tmp_path.glob("cache/train_*"))) == len(list(tmp_path.glob("cache/fit-*"))) == 1


def test_a_killed_run_resumes_even_twice_at_once(tmp_path):
    def start():
        return subprocess.Popen([sys.executable, "-B", "-c", SCRIPT], cwd=tmp_path, stdout=subprocess.PIPE)

    package = shutil.copytree(Path(bsnn_lib.__file__).parent, tmp_path / "bsnn_lib")
    (package / "study" / "probe.py").write_text(SLOW_JOB)
    process = start()
    while len(list(tmp_path.glob("cache/job-*"))) < 4:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert len(list(tmp_path.glob("cache/job-*"))) < 12
    assert [int(process.communicate()[0]) for process in [start(), start()]] == [66, 66]
    done = (tmp_path / "log").read_text().split()
    assert [done.count(number) for number in ("0", "1", "2", "3", "11")] == [1] * 5


def test_code_from_outside_the_package_is_never_cached(tmp_path):
    assert run_cached(tmp_path, [Job(abs, Job(lambda x: x - 3, 1))]) == [2]
    assert not list(tmp_path.iterdir())


def test_one_process_joblib_and_a_late_single_dask_worker_agree(tmp_path, monkeypatch):
    def answers(name):
        return np.stack(run(tmp_path / name, {"HMAX": HMAX()}, seeds=[100, 101]).answers)

    expected = answers("alone")
    monkeypatch.setenv("BSNN_JOBS", "2")
    np.testing.assert_array_equal(answers("joblib"), expected)
    with LocalCluster(n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.setenv("BSNN_SCHEDULER", cluster.scheduler_address)
        threading.Timer(1, cluster.scale, [1]).start()
        np.testing.assert_array_equal(answers("dask"), expected)
        with cluster.get_client() as client:
            assert list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == [2]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "table.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
