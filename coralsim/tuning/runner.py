"""The grid runner: it hands points to workers, and keeps what they find."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from coralsim._extension import source_digest
from coralsim.errors import CoralsimError
from coralsim.files import require_writable, write_atomically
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
    """`done` of `total`, which is 0 if unknown. While `running` they are points, some `resumed` from a journal."""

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
        if self.scheduler is not None and not self.scheduler.strip():
            raise CoralsimError("--scheduler is empty: give it an address such as tcp://HOST:8786")
        if self.output is not None:
            if Path(self.output).suffix.lower() not in OUTPUT_SUFFIXES:
                raise CoralsimError(f"cannot tell the format of {self.output}: end its name in .csv or .json")
            require_writable(self.output)


class Grid:
    """One piece of work on a runner: `prepare` if need be, `begin`, `run` and `settle` every point, then `finish`."""

    def __init__(self, runner: Runner, stack: ExitStack) -> None:
        self._runner = runner
        self._stack = stack
        self._local = stack.enter_context(closing(LocalWorkers(runner.jobs or usable_cores())))
        self._workers: Workers = self._local
        if runner.scheduler is not None:
            from coralsim.tuning.cluster import ClusterWorkers

            self._workers = stack.enter_context(closing(ClusterWorkers(runner.scheduler)))
        self._journal: Journal | None = None
        self._setup: Mapping[str, Any] = {}
        self._programs: dict[str, str] | None = None
        self._points: dict[str, Point] = {}
        self._total = self._failed = self._resumed = 0

    def prepare(self, task: Callable[[Job], Outcome], jobs: Sequence[Job]) -> dict[Job, Outcome | Crash]:
        """Do work that needs this machine's files."""
        outcomes: dict[Job, Outcome | Crash] = {}
        for job, outcome in distribute(
            self._local, task, jobs, lambda: self.report(Progress("building", len(outcomes), len(jobs)))
        ):
            outcomes[job] = outcome
        return outcomes

    def spread(
        self, task: Callable[[Job], Outcome], jobs: Sequence[Job], tick: Callable[[], None]
    ) -> Iterator[tuple[Job, Outcome | Crash]]:
        """Do work whose outcomes are no points, and are not kept."""
        return distribute(self._workers, task, jobs, tick)

    def begin(
        self, setup: Mapping[str, Any], total: int, programs: Iterable[tuple[Parameters, str]] | None = None
    ) -> None:
        """`setup` is what all points share. Unless it decides them, `programs` has each with its program's digest."""
        self._setup = {**setup, "simulator": source_digest()}
        self._total = total
        if programs is not None:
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
            program = self._programs[key_of(job.parameters)] if self._programs else ""
            if isinstance(outcome, Crash):
                # A crash may be the host's fault, so it is not kept, and a rerun tries again.
                point = Point(job.parameters, "crashed", message=outcome.message, program=program)
            else:
                point = replace(outcome, program=program)
                if self._journal:
                    self._journal.add(point)
            self.settle(point)
        return [self.point_at(job.parameters) for job in jobs]

    def settle(self, point: Point) -> None:
        """Record a point, such as one that needs no run."""
        key = key_of(point.parameters)
        if key not in self._points:
            self._points[key] = point
            self._failed += point.failed

    @property
    def points(self) -> list[Point]:
        """All that are settled, those from the journal included."""
        return list(self._points.values())

    def point_at(self, parameters: Parameters) -> Point:
        return self._points[key_of(parameters)]

    def finish(self, points: Iterable[Point]) -> Results:
        self._tick()
        results = Results(self._setup, tuple(points))
        if output := self._runner.output:
            as_json = Path(output).suffix.lower() == ".json"
            text = json.dumps(results.to_json(), indent=1) + "\n" if as_json else results.to_csv()
            write_atomically(output, text.encode(errors="backslashreplace"))
        return results

    def _tick(self) -> None:
        done = len(self._points)
        self.report(Progress("running", done, self._total and max(done, self._total), self._failed, self._resumed))

    def report(self, progress: Progress) -> None:
        if self._runner.progress:
            self._runner.progress(progress)


@contextmanager
def open_grid(runner: Runner | None) -> Iterator[Grid]:
    """However the block ends, the workers stop and the journal closes."""
    with ExitStack() as stack:
        yield Grid(runner or Runner(), stack)
