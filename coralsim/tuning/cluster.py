"""The workers of a Dask `distributed` cluster. All that they need travels with the jobs."""

import asyncio
import logging
import pickle
import time
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.tuning.identity import package_digest
from coralsim.tuning.workers import Crash

CONNECT_SECONDS = 10
_CENSUS_SECONDS = 1.0
# One job runs and one waits, so that a thread is not idle for a trip to the client.
_JOBS_PER_THREAD = 2


def _remote_entry(digest: str) -> Callable[[bytes, bytes], Any]:
    """A nested function travels by value. So the scheduler needs no coralsim, and a worker can say that it has none."""

    def coralsim_point(task: bytes, job: bytes) -> Any:
        try:
            from coralsim.tuning.identity import package_digest
            from coralsim.tuning.workers import perform
        except ImportError as error:
            raise ImportError(f"a worker of the cluster cannot import coralsim ({error})") from None
        if package_digest() != digest:
            raise ImportError("a worker of the cluster has another version of coralsim, whose cycles may differ")
        return pickle.dumps(perform(pickle.loads(task), pickle.loads(job)))

    return coralsim_point


async def _knock(address: str) -> None:
    """A `Client` that fails to connect can hang the interpreter's exit, so a bare connection is tried first."""
    from distributed.comm import core

    connect: Any = core.connect
    # Dask's own limit does not cover a server that accepts, and then says nothing.
    (await asyncio.wait_for(connect(address, timeout=CONNECT_SECONDS), CONNECT_SECONDS + 1)).abort()


class ClusterWorkers:
    """Dask moves the jobs of a dead worker to another, and gives up on one that has killed several."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise CoralsimError("--scheduler needs Dask: pip install 'coralsim[distributed]'") from None
        self._address = address
        # Dask would log, with a traceback, each failure that is reported here.
        self._log_levels = {log: log.level for log in map(logging.getLogger, ("distributed", "distributed.client"))}
        for log in self._log_levels:
            log.setLevel(logging.CRITICAL)
        try:
            # In a thread of its own, as a notebook's has an event loop already.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _knock(address)).result()
            client: Any = distributed.Client
            self._client = client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            self._restore_logging()
            raise CoralsimError(
                f"cannot reach a Dask scheduler at {address!r} ({_reason(error)}); "
                "`dask scheduler` starts one, and prints an address such as tcp://HOST:8786"
            ) from None
        self._entry = _remote_entry(package_digest())
        self._tasks: dict[bytes, Any] = {}
        self._running: set[Any] = set()
        self._threads = -1
        self._next_census = 0.0

    def capacity(self) -> int:
        if time.monotonic() >= self._next_census:
            self._count_threads()
            self._next_census = time.monotonic() + _CENSUS_SECONDS
        # A cluster that scales on demand must see jobs before it starts its first worker.
        return _JOBS_PER_THREAD * max(self._threads, 1)

    def submit(self, task: bytes, job: bytes, done: Callable[[Callable[[], Any]], None]) -> None:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                # Submitted, not scattered: the scheduler then keeps it, and it outlives any worker.
                if task not in self._tasks:
                    self._tasks[task] = self._client.submit(bytes, task, key=f"coralsim-task-{uuid.uuid4().hex}")
                future = self._client.submit(self._entry, self._tasks[task], job, pure=False)
        except Exception as error:
            raise self._lost(error) from None
        self._running.add(future)
        future.add_done_callback(lambda _: done(partial(self._outcome, future)))

    def close(self) -> None:
        with suppress(Exception):
            self._client.close(timeout=CONNECT_SECONDS)
        self._restore_logging()

    def _restore_logging(self) -> None:
        for log, level in self._log_levels.items():
            log.setLevel(level)

    def _count_threads(self) -> None:
        try:
            if self._client.status != "running":
                raise ConnectionError("the connection closed")
            threads = sum(self._client.nthreads(callback_timeout=3 * CONNECT_SECONDS).values())
        except Exception as error:
            raise self._lost(error) from None
        if self._threads and not threads:
            warnings.warn(f"the cluster at {self._address} has no worker; waiting for one", CoralsimWarning, 1)
        self._threads = threads

    def _outcome(self, future: Any) -> Any:
        from distributed import KilledWorker

        self._running.discard(future)
        try:
            return pickle.loads(future.result())
        except KilledWorker:
            return Crash("every worker that took this point died")
        except ImportError as error:
            raise CoralsimError(f"{error}; install this version on every worker") from None
        except Exception as error:
            raise self._lost(error) from None

    def _lost(self, error: Exception) -> CoralsimError:
        return CoralsimError(f"lost the Dask scheduler at {self._address} ({_reason(error)})")


def _reason(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
