"""Running jobs in parallel, once each. joblib does the work and keeps the results."""

import pickle
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib
import torch
from filelock import FileLock
from threadpoolctl import threadpool_limits

from bsnn_lib.progress import progress
from bsnn_lib.study.running.keys import SOURCE, key_of, patchable, source_hash
from bsnn_lib.study.running.options import Options

_ONE_AT_A_TIME = threading.Lock()  # Thread limits are global to a process, which a Dask worker may share among jobs.


class Job:
    """`function(*arguments)`, to be computed later. An argument that is itself a job stands for its result.

    A job has a key only if all the code in it is ours or a pinned library's. Any other, such as one with a function
    from a notebook anywhere inside a model, always runs afresh.
    """

    def __init__(self, function: Callable, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        earlier = [argument for argument in arguments if isinstance(argument, Job)]
        key, modules = key_of((function, [a.key if isinstance(a, Job) else a for a in arguments]))
        self.modules: set[str] = modules.union(*(job.modules for job in earlier))
        self.patches = key_of(patchable(self.modules))[0]
        known = key and self.patches and all(job.key for job in earlier)
        self.key: str | None = f"{function.__name__}-{joblib.hash((key, self.patches))}" if known else None


def _pickled(key: str, compute: Callable[[], Any]) -> tuple[bytes, int]:
    content = pickle.dumps(compute())
    return content, zlib.crc32(content)


def _memory(folder: Path) -> Any:
    return joblib.Memory(folder / SOURCE, verbose=0).cache(_pickled, ignore=["compute"])


def _result(folder: Path | None, job: Job, known: dict[Job, Any]) -> Any:
    def compute() -> Any:
        return job.function(*(_result(folder, a, known) if isinstance(a, Job) else a for a in job.arguments))

    if job not in known and folder and job.key:
        with FileLock(folder / SOURCE / "locks" / job.key):  # Whoever else needs this result waits for it.
            content, checksum = _memory(folder)(job.key, compute)
            if zlib.crc32(content) != checksum:
                (content, _), _ = _memory(folder).call(job.key, compute)
        known[job] = pickle.loads(content)  # Also when it is new, as pickling may change a layout, and so the rounding.
    elif job not in known:
        known[job] = compute()
    return known[job]


def _work(index: int, folder: Path | None, job: Job, source: str, tolerated: tuple) -> tuple[int, Any]:
    for module in job.modules:
        import_module(module)
    if source != SOURCE or key_of(patchable(job.modules))[0] != job.patches:
        raise RuntimeError(
            "a worker has other code, constants or library versions than this process: restart both. "
            "To change a setting, use the model's parameter, not a patched constant"
        )
    # Sums depend on the number of threads, and sampling amplifies that. On one thread, every backend agrees.
    with _ONE_AT_A_TIME:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with threadpool_limits(1):
                return index, _result(folder, job, {})
        except tolerated:
            return index, None
        finally:
            torch.set_num_threads(threads)


@contextmanager
def _workers(count: int) -> Iterator[joblib.Parallel]:
    """The Dask cluster of the run's options, or else local processes, for this many jobs."""
    options, how = Options.from_environment(), {"return_as": "generator_unordered", "batch_size": 1}
    if not options.scheduler:
        yield joblib.Parallel((options.jobs or -1) if count > 1 else 1, max_nbytes=None, **how)
        return

    from distributed import Client
    from joblib._dask import DaskDistributedBackend

    class Cluster(DaskDistributedBackend):
        def effective_n_jobs(self, n_jobs: int) -> int:
            return max(2, super().effective_n_jobs(n_jobs))  # Told of one worker, joblib would do the jobs itself.

    with Client(options.scheduler) as client:
        yield joblib.Parallel(-1, Cluster(client=client, wait_for_workers_timeout=0), pre_dispatch="all", **how)


def run_cached(folder: Path | None, jobs: Sequence[Job], tolerated: tuple[type[Exception], ...] = ()) -> list:
    """Each job's result. Every result on the way is stored in `folder` as it arrives, so a killed run resumes.

    A job that raises a `tolerated` error gives None.
    """
    if folder and source_hash() != SOURCE:
        raise RuntimeError("bsnn_lib has been edited since it was imported: restart the kernel")
    memory = _memory(folder) if folder and any(job.key for job in jobs) else None
    work = [(index, folder, job, SOURCE, tolerated) for index, job in enumerate(jobs)]
    stored = [bool(memory and job.key and memory.check_call_in_cache(job.key, None)) for job in jobs]
    results = dict(_work(*work[index]) for index in range(len(jobs)) if stored[index])
    pending = [joblib.delayed(_work)(*work[index]) for index in range(len(jobs)) if not stored[index]]
    if pending:
        description = jobs[stored.index(False)].function.__name__.replace("_", " ")
        with _workers(len(pending)) as parallel:
            results.update(iter(progress(parallel(pending), description, len(pending), delay=0)))
    return [results[index] for index in range(len(jobs))]
