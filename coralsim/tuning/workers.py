"""Worker processes on this machine. Each has one job at a time, so a crash costs that job and no other."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple, Protocol, TypeVar

from coralsim.errors import CoralsimWarning

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_TICK_SECONDS = 0.2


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

    A worker receives the task once, so the task is the place for data that all jobs share.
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
    """Each thread starts a process when it first needs one, and again if that dies."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads = ThreadPoolExecutor(count)
        self._processes: dict[int, _Process] = {}
        self._lock = threading.Lock()
        self._closed = False

    def capacity(self) -> int:
        return self._count

    def submit(self, task: bytes, job: bytes, done: Callable[[Callable[[], Any]], None]) -> None:
        self._threads.submit(self._perform, task, job).add_done_callback(lambda future: done(future.result))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                process.child.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            process.end()

    def _perform(self, task: bytes, job: bytes) -> Any:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                return Crash("interrupted")
            if thread not in self._processes:
                self._processes[thread] = _Process()
            process = self._processes[thread]
        try:
            return process.perform(task, job)
        except (OSError, EOFError, pickle.UnpicklingError):
            with self._lock:
                del self._processes[thread]
            return Crash(f"the worker process {process.end()}")


class _Process:
    def __init__(self) -> None:
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # NumPy would start a thread for each core, in each of as many processes.
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            # Out of the reach of Ctrl-C, which is for the parent to handle.
            start_new_session=True,
        )
        assert self.child.stdin and self.child.stdout
        self._requests, self._replies = self.child.stdin, self.child.stdout
        self._task: bytes | None = None

    def perform(self, task: bytes, job: bytes) -> Any:
        _send(self._requests, (None if task is self._task else task, job))
        self._task = task
        return pickle.load(self._replies)

    def end(self) -> str:
        """Return how it ended."""
        with suppress(OSError):
            self._requests.close()
        self._replies.close()
        status = self.child.wait()
        return (
            f"exited with status {status}" if status >= 0 else f"died of signal {-status}, {signal.strsignal(-status)}"
        )


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve() -> None:
    """The life of a worker process."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # The parent has given each warning once already.
    warnings.simplefilter("ignore", CoralsimWarning)
    requests: SimpleQueue[tuple[bytes | None, bytes]] = SimpleQueue()

    def listen() -> None:
        """A parent that is killed closes the pipe, and the worker ends even in the middle of a job."""
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            new_task, job = requests.get()
            if new_task:
                task = pickle.loads(new_task)
            _send(replies, perform(task, pickle.loads(job)))
    except BrokenPipeError:
        os._exit(0)
