"""The grid runner: it hands points to workers, and keeps what they find."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from coralsim.errors import CoralsimError
from coralsim.files import write_atomically
from coralsim.tuning.cluster import ClusterWorkers
from coralsim.tuning.identity import simulator_digest
from coralsim.tuning.journal import Journal, key_of, open_journal
from coralsim.tuning.results import Parameters, Point, Results
from coralsim.tuning.workers import Crash, Job, LocalWorkers, Outcome, Workers, distribute, usable_cores

OUTPUT_SUFFIXES = (".csv", ".json")
MOST_JOBS = 1024


class PointJob(Protocol):
    @property
    def parameters(self) -> Parameters: ...


AnyPointJob = TypeVar("AnyPointJob", bound=PointJob)


@dataclass(frozen=True)
class Progress:
    """`done` of `total` programs are built, or points are settled. `resumed` of those came from the journal."""

    stage: str
    done: int
    total: int
    failed: int = 0
    resumed: int = 0


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Where points run, and where their results go.

    They run in `jobs` processes, by default one for each core, or on the Dask cluster at `scheduler`. `output` is a
    .csv or .json file. Each finished point goes at once into a journal beside it, from which the same work resumes.
    Results of other work there are an error, unless `overwrite`. `progress` is called several times a second.
    """

    output: str | os.PathLike[str] | None = None
    overwrite: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    progress: Callable[[Progress], None] | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= MOST_JOBS:
            raise CoralsimError(f"--jobs cannot be {self.jobs}: it takes 1 to {MOST_JOBS}")
        if self.output is not None:
            if Path(self.output).suffix.lower() not in OUTPUT_SUFFIXES:
                raise CoralsimError(f"cannot tell the format of {self.output}: end its name in .csv or .json")
            require_writable(self.output)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Find a mistake in an output's name before the work, not after it."""
    target = Path(os.path.realpath(path))
    if target.is_dir() or not target.parent.is_dir():
        raise CoralsimError(f"cannot write {path}: {'it is a folder' if target.is_dir() else 'its folder is missing'}")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise CoralsimError(f"cannot write {path}: it or its folder is read-only")


class Grid:
    """One piece of work on a runner: `prepare` if need be, `begin`, `run` and `settle` every point, then `finish`."""

    def __init__(self, runner: Runner, stack: ExitStack) -> None:
        self._runner = runner
        self._stack = stack
        self._local = stack.enter_context(closing(LocalWorkers(runner.jobs or usable_cores())))
        self._workers: Workers = self._local
        if runner.scheduler is not None:
            self._workers = stack.enter_context(closing(ClusterWorkers(runner.scheduler)))
        self._journal: Journal | None = None
        self._setup: Mapping[str, Any] = {}
        self._programs: dict[str, str] = {}
        self._points: dict[str, Point] = {}
        self._failed = self._resumed = 0

    def prepare(self, task: Callable[[Job], Outcome], jobs: Sequence[Job]) -> dict[Job, Outcome | Crash]:
        """Do work that needs this machine's files."""
        outcomes: dict[Job, Outcome | Crash] = {}
        for job, outcome in distribute(
            self._local, task, jobs, lambda: self._report(Progress("building", len(outcomes), len(jobs)))
        ):
            outcomes[job] = outcome
        return outcomes

    def begin(self, setup: Mapping[str, Any], programs: Iterable[tuple[Parameters, str]]) -> None:
        """`setup` is what all points share. `programs` has every point, in order, with its program's digest."""
        self._setup = {**setup, "simulator": simulator_digest()}
        self._programs = {key_of(parameters): program for parameters, program in programs}
        if self._runner.output is not None:
            self._journal = self._stack.enter_context(
                open_journal(Path(self._runner.output), self._setup, self._programs, self._runner.overwrite)
            )
            for point in self._journal.points:
                self.settle(point)
            self._resumed = len(self._points)

    def run(self, task: Callable[[AnyPointJob], Point], jobs: Sequence[AnyPointJob]) -> list[Point]:
        """The jobs' points. Only those that no earlier run finished are simulated."""
        missing = [job for job in jobs if key_of(job.parameters) not in self._points]
        for job, outcome in distribute(self._workers, task, missing, self._tick):
            program = self._programs[key_of(job.parameters)]
            if isinstance(outcome, Crash):
                # A crash may be the host's fault, so it is not kept, and a rerun tries again.
                point = Point(job.parameters, "crashed", message=outcome.message, program=program)
            else:
                point = replace(outcome, program=program)
                if self._journal:
                    self._journal.add(point)
            self.settle(point)
        return [self._points[key_of(job.parameters)] for job in jobs]

    def settle(self, point: Point) -> None:
        """Record a point, such as one that needs no run."""
        key = key_of(point.parameters)
        if key not in self._points:
            self._points[key] = point
            self._failed += point.failed

    def finish(self) -> Results:
        self._tick()
        results = Results(self._setup, tuple(self._points[key] for key in self._programs))
        if output := self._runner.output:
            as_json = Path(output).suffix.lower() == ".json"
            text = json.dumps(results.to_json(), indent=1) + "\n" if as_json else results.to_csv()
            write_atomically(output, text.encode(errors="backslashreplace"))
        return results

    def _tick(self) -> None:
        self._report(Progress("running", len(self._points), len(self._programs), self._failed, self._resumed))

    def _report(self, progress: Progress) -> None:
        if self._runner.progress:
            self._runner.progress(progress)


@contextmanager
def open_grid(runner: Runner | None) -> Iterator[Grid]:
    """However the block ends, the workers stop and the journal closes."""
    with ExitStack() as stack:
        yield Grid(runner or Runner(), stack)
