"""Where a comparison's candidates run: in this process, in several, or on a cluster."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from gencomp.common.imports import imported
from gencomp.common.progress import quietly

MOST_WORKERS = 8  # by default; each holds torch and the data
THREAD_KEYS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

Task = Callable[[], Any]


class Workers(NamedTuple):
    submit: Callable[[Task], Future[Any]]
    capacity: int  # how many tasks they take at once
    are_remote: bool = False


def here(task: Task) -> Future[Any]:
    future: Future[Any] = Future()
    try:
        future.set_result(task())
    except Exception as error:
        future.set_exception(error)
    return future


@contextmanager
def processes(n_workers: int) -> Iterator[Workers]:
    """They share out this process's threads, and start with the first task."""
    if n_workers == 1:
        yield Workers(here, 1)
        return
    import torch  # a worker imports this file first, and torch faster by itself
    from joblib.externals.loky import ProcessPoolExecutor

    threads = str(max(1, torch.get_num_threads() // n_workers))
    pool = ProcessPoolExecutor(
        n_workers, initializer=_start, env=dict.fromkeys(THREAD_KEYS, threads)
    )
    try:
        with _exiting_on_sigterm():
            yield Workers(partial(pool.submit, _quietly), n_workers + 1)
    except BaseException:
        pool.shutdown(kill_workers=True)  # a run that is cut short resumes
        raise
    pool.shutdown(wait=False)


@contextmanager
def cluster(launcher: dict[str, Any]) -> Iterator[Workers]:
    """A job for each task, with the resources under `hydra.launcher`."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    kind = "local" if launcher["_target_"].endswith("LocalLauncher") else "slurm"
    given = {
        key if key in BaseQueueConf.__annotations__ else f"{kind}_{key}": value
        for key, value in launcher.items()
        if key != "_target_"
    }
    folder, requeues = given.pop("submitit_folder"), given.pop("slurm_max_num_timeout", 0)
    executor = submitit.AutoExecutor(folder, kind, slurm_max_num_timeout=requeues)
    executor.update_parameters(**given)
    unfinished = set()

    def submit(task: Task) -> Future[Any]:
        job, future = executor.submit(_Requeued(task)), Future[Any]()
        unfinished.add(job)

        def follow() -> None:
            answer = here(job.result)
            unfinished.discard(job)
            outcome = answer.exception() or answer.result()
            (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)

        threading.Thread(target=follow, daemon=True).start()
        return future

    try:
        with _exiting_on_sigterm():
            yield Workers(submit, launcher.get("array_parallelism", MOST_WORKERS), True)
    finally:
        for job in list(unfinished):
            job.cancel(check=False)


class _Requeued:
    """submitit requeues a job that has `checkpoint`, and would turn an error into a traceback."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __call__(self) -> Any:
        answer = here(self.task)
        return answer.exception() or answer.result()

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process; the first answers
    imported("gencomp.jobs.trial", for_good=True)


def _quietly(task: Task) -> Any:
    with quietly():  # the bars of several workers would overwrite each other
        return task()


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """So that the workers end with us."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
