"""Worker processes on this machine. Each has one job at a time, so a crash costs that job and no other."""

import multiprocessing
import os
import pickle
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from multiprocessing import resource_tracker
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

from coralsim.errors import CoralsimWarning

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_TICK_SECONDS = 0.2
_FILES_A_POOL = 10
_OTHER_FILES = 128


class Crash(NamedTuple):
    """In place of a job's outcome: its worker died, or its task raised."""

    message: str


class Workers(Protocol):
    def capacity(self) -> int:
        """How many jobs keep every worker busy just now."""

    def submit(self, task: bytes, job: bytes, done: Callable[[Callable[[], Any]], None]) -> None:
        """Begin a pickled task on a pickled job. `done` is called, in any thread, with a getter of the outcome."""


def perform(task: Callable[[Job], Outcome], job: Job) -> Outcome | Crash:
    try:
        return task(job)
    except Exception as error:
        return Crash(f"{type(error).__name__}: {error}")


def distribute(
    workers: Workers, task: Callable[[Job], Outcome], jobs: Iterable[Job], tick: Callable[[], None]
) -> Iterator[tuple[Job, Outcome | Crash]]:
    """Yield each job with its outcome, as they finish. `tick` is called several times a second.

    A worker unpickles the task once, so the task is the place for data that all jobs share.
    """
    pickled_task = pickle.dumps(task)
    waiting = list(jobs)[::-1]
    finished: SimpleQueue[tuple[Job, Callable[[], Outcome | Crash]]] = SimpleQueue()
    running = 0

    def finish(job: Job, outcome: Callable[[], Outcome | Crash]) -> None:
        finished.put((job, outcome))

    while waiting or running:
        capacity = workers.capacity()
        while waiting and running < capacity:
            job = waiting.pop()
            workers.submit(pickled_task, pickle.dumps(job), partial(finish, job))
            running += 1
        tick()
        try:
            job, outcome = finished.get(timeout=_TICK_SECONDS)
        except Empty:
            continue
        running -= 1
        yield job, outcome()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class LocalWorkers:
    """A pool gives up all its jobs when one of its processes dies, so each worker is a pool of one."""

    def __init__(self, count: int) -> None:
        self._count = count
        if sys.platform != "win32":
            _allow_open_files(count * _FILES_A_POOL + _OTHER_FILES)
        self._pools: list[Any] = []
        self._idle: list[Any] = []

    def capacity(self) -> int:
        return self._count

    def submit(self, task: bytes, job: bytes, done: Callable[[Callable[[], Any]], None]) -> None:
        while self._idle:
            with suppress(BrokenExecutor):  # its process died while idle
                return self._submit_to(self._idle.pop(), task, job, done)
        with _starting_processes():
            self._submit_to(self._new_pool(), task, job, done)

    def _submit_to(self, pool: Any, task: bytes, job: bytes, done: Callable[[Callable[[], Any]], None]) -> None:
        pool.submit(_work, task, job).add_done_callback(lambda future: done(partial(self._outcome, pool, future)))

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)

    def _new_pool(self) -> Any:
        import loky

        # NumPy would start a thread for each core, in each of as many processes.
        env = {"OMP_NUM_THREADS": "1", **os.environ}
        pool = loky.ProcessPoolExecutor(1, initializer=_begin_work, initargs=(os.getpid(),), env=env)
        self._pools.append(pool)
        return pool

    def _outcome(self, pool: Any, future: "Future[Any]") -> Any:
        try:
            outcome = future.result()
        except BrokenExecutor as error:
            code = re.search(r"\((-?\d+)\)}", str(error))
            return Crash(f"the worker process {_ending(int(code[1])) if code else 'died'}")
        self._idle.append(pool)
        return outcome


def _allow_open_files(count: int) -> None:
    """The usual soft limit would stop at a hundred workers."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (count if hard == resource.RLIM_INFINITY else min(count, hard), hard)
        )


def _ending(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"died of signal {-status}, {signal.strsignal(-status)}"


@contextmanager
def _starting_processes() -> Iterator[None]:
    """What a new process is to inherit."""
    environment, process = dict(os.environ), multiprocessing.current_process()
    # A signal.py in the user's folder must not stand in for Python's own.
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    # A worker of the user's own pool may have no children, lest they outlive it. Ours do not.
    is_daemon, process.daemon = process.daemon, False
    try:
        with nullcontext() if sys.platform == "win32" else _interrupts_held():
            yield
    finally:
        process.daemon = is_daemon
        for name in ("PYTHONSAFEPATH", "PYTHONPATH"):
            del os.environ[name]
        os.environ.update(environment)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C is for the parent to handle. The tracker would lift the mask, if it started under it."""
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _begin_work(parent: int) -> None:
    def outlive_no_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_TICK_SECONDS)
        os._exit(0)

    threading.Thread(target=outlive_no_parent, daemon=True).start()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # The parent has given each warning once already.
    warnings.simplefilter("ignore", CoralsimWarning)


_unpickled = lru_cache(1)(pickle.loads)


def _work(task: bytes, job: bytes) -> Any:
    return perform(_unpickled(task), pickle.loads(job))
