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
from sklearn.dummy import DummyClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import bsnn_lib
from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.imaging.records import SYMBOL
from bsnn_lib.models.bsnn import episodic
from bsnn_lib.models.peers.cnn import CNN
from bsnn_lib.models.peers.scattering import scattering_plus
from bsnn_lib.models.peers.svms import PixelSVM, hog_svm
from bsnn_lib.study.paper.tables import table_runs
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running import cache, keys, tasks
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


def entries(folder):
    """The name of each step that has been asked for."""
    return {path.name for path in folder.glob("*/locks/*")}


def new_entries(folder, models, seeds=(100,)):
    """The steps that this run had to compute, by name."""
    before, stored = entries(folder), len(list(folder.rglob("output.pkl")))
    run(folder, models, seeds)
    new = sorted(name.partition("-")[0] for name in entries(folder) - before)
    assert len(list(folder.rglob("output.pkl"))) == stored + len(new)
    return new


def test_models_that_differ_in_later_blocks_share_block_1(tmp_path):
    assert new_entries(tmp_path, {"BSNN": BSNN(cd_steps=1)}) == ["fit", "fit", "fit_and_test"]
    assert new_entries(tmp_path, {"BSNN": BSNN(cd_steps=1)}) == []
    assert new_entries(tmp_path, {"BSNN": BSNN(cd_steps=1, n_semantic=4)}) == ["fit", "fit_and_test"]


def test_draws_share_the_features_of_a_test_set(tmp_path):
    assert new_entries(tmp_path, {"HOG": hog_svm()}, seeds=[100, 101]).count("transform") == 3


def test_any_edit_of_the_library_changes_its_hash_and_stops_a_running_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "PACKAGE", shutil.copytree(keys.PACKAGE, tmp_path / "bsnn_lib"))
    assert keys.source_hash() == keys.SOURCE
    with (keys.PACKAGE / "models" / "hmax.py").open("a") as file:
        file.write("x = 1")
    with pytest.raises(RuntimeError, match="restart the kernel"):
        run(tmp_path, {"HMAX": HMAX()})
    monkeypatch.setattr(cache, "SOURCE", keys.source_hash())
    run(tmp_path / "cache", {"HMAX": HMAX()})
    assert [path.name for path in (tmp_path / "cache").iterdir()] == [keys.source_hash()]


SIGN = 1


def metric(truth, said):
    return SIGN * np.mean(truth == said)


@pytest.mark.parametrize("function", [metric, lambda truth, said: metric(truth, said)])
def test_an_edited_metric_deep_inside_a_search_is_never_answered_from_the_cache(tmp_path, monkeypatch, function):
    grid = {"model": [KNeighborsClassifier(1), DummyClassifier()]}
    search = {"it": GridSearchCV(Pipeline([("model", SVC())]), grid, scoring=make_scorer(function), cv=2)}
    work = grid_of(search, POOL, {"held out": HELD_OUT}, [10], [100])
    assert run_tasks(work, tmp_path).error[0] < 10
    monkeypatch.setitem(globals(), "SIGN", -1)
    assert run_tasks(work, tmp_path).error[0] == 50


def test_a_search_of_pinned_code_is_cached():
    assert Job(repr, GridSearchCV(SVC(), {"C": np.logspace(0, 1, 2)}, scoring=make_scorer(f1_score))).key


def test_equal_arrays_have_one_key_whatever_their_layout():
    X = np.arange(12).reshape(3, 4)
    assert Job(repr, X, X).key == Job(repr, np.asfortranarray(X), X.copy()).key != Job(repr, X, X.reshape(4, 3)).key


def test_a_patched_constant_is_another_job_and_no_worker_passes_for_it(monkeypatch):
    job = Job(repr, BSNN())
    monkeypatch.setattr(episodic, "SOME_CONSTANT", 16, raising=False)
    assert Job(repr, BSNN()).key not in (None, job.key)
    with pytest.raises(RuntimeError, match="patched constant"):
        run_cached(None, [job])


def test_a_function_patched_in_from_a_notebook_turns_the_cache_off(monkeypatch):
    exec("def mine(): pass", notebook := {"__name__": "__main__"})
    monkeypatch.setattr(episodic.CDBN, "middle", notebook["mine"])
    assert Job(repr, BSNN()).key is None


@pytest.mark.parametrize("model", [BSNN(), BSNNPlus(), HMAX(), Neocognitron(), CNN(), hog_svm(), scattering_plus()])
def test_every_model_of_ours_is_cached(model):
    assert Job(repr, model).key


def test_other_parameters_or_data_are_other_jobs(tmp_path):
    assert new_entries(tmp_path, {"a": HMAX(), "b": HMAX()}).count("fit") == 1
    assert new_entries(tmp_path, {"a": HMAX("1999")}).count("fit") == 1
    assert new_entries(tmp_path, {"a": HMAX()}, seeds=[100, 101]).count("fit") == 1


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-60] + bytes([b[-60] ^ 1]) + b[-59:]])
def test_a_damaged_entry_is_computed_again(tmp_path, damage):
    expected = run(tmp_path, {"HMAX": HMAX()}).answers[0]
    stored = list(tmp_path.rglob("output.pkl"))
    assert len(stored) == 2
    for path in stored:
        path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(run(tmp_path, {"HMAX": HMAX()}).answers[0], expected)


def test_table_1_trains_no_victim_and_table_2_no_model(tmp_path):
    study, models = Study(out=tmp_path, sizes=[1], seeds=[100]), {"pixels": PixelSVM()}
    study.choose = lambda quick, full: 20  # the victim's steps
    table_runs(study, "mnist", models)
    assert not list(tmp_path.glob("cache/*/locks/train_*"))
    table_runs(study, "ambiguous", models)
    assert len(list(tmp_path.glob("cache/*/locks/train_*"))) == len(list(tmp_path.glob("cache/*/locks/fit-*"))) == 1


def test_a_killed_run_resumes_even_twice_at_once(tmp_path):
    def start():
        return subprocess.Popen([sys.executable, "-B", "-c", SCRIPT], cwd=tmp_path, stdout=subprocess.PIPE)

    package = shutil.copytree(Path(bsnn_lib.__file__).parent, tmp_path / "bsnn_lib")
    (package / "study" / "probe.py").write_text(SLOW_JOB)
    process = start()
    while len(list(tmp_path.rglob("output.pkl"))) < 4:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert len(list(tmp_path.rglob("output.pkl"))) < 12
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


def test_our_models_get_records_and_others_their_ink(monkeypatch):
    records = np.zeros(len(POOL.y), SYMBOL)
    records["ink"][:, 2:30, 2:30] = POOL.X
    symbols, given = Labelled(records, POOL.y), []
    monkeypatch.setattr(tasks, "fit_job", lambda model, X, y, pile: given.append(X) or Job(tasks.fit, model, X, y))
    models = {"ours": HMAX(), "searched": GridSearchCV(HMAX(), {}, cv=2), "foreign": SVC(), "HOG": hog_svm()}
    assert (run_tasks(grid_of(models, symbols, {"same": symbols}, [5], [100]), None).error < 15).all()
    assert given[0].dtype == given[1].dtype == SYMBOL
    assert given[2].shape == (10, 1024) and given[3].arguments[1].shape == (10, 32, 32)
