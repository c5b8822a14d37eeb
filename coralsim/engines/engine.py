"""What the DMA and the matrix engine have in common: jobs in order, status bits, counters and events."""

from typing import Any, Final

from mypy_extensions import i64

from coralsim.engines.arbiter import Arbiter
from coralsim.events import ACCEPTED, DROPPED, QUEUED, Job, Observer, Operands
from coralsim.isa.csrs import BUSY_BIT, DONE_BIT, ERROR_BIT
from coralsim.memory.memory import Memory

NEVER: Final = 1 << 56

_SAVED: Final = (
    "next_cycle done error started finished failed dropped began_at busy_cycles conflict_cycles last_problem"
)


class Engine:
    def __init__(
        self, agent: i64, name: str, memory: Memory, arbiter: Arbiter, instant: bool, interrupts: bool
    ) -> None:
        self.agent: Final[i64] = agent
        self.name: Final = name
        self.memory: Final = memory
        self.arbiter: Final = arbiter
        self.instant: Final = instant
        self.interrupts: Final = interrupts
        self.observer: Observer | None = None
        self.jobs: list[Job] = []  # the running one, then those that wait
        self.next_cycle: i64 = NEVER  # when it next has something to do
        self.done = False
        self.error = False
        self.started: i64 = 0
        self.finished: i64 = 0
        self.failed: i64 = 0
        self.dropped: i64 = 0
        self.last_problem = ""
        self.began_at: i64 = 0
        self.busy_cycles: i64 = 0  # of finished jobs
        self.conflict_cycles: i64 = 0  # in which a bank refused it

    def begin(self, job: Job, cycle: i64) -> None:
        """Set up the job's first step."""
        raise NotImplementedError

    def status(self) -> i64:
        bits: i64 = BUSY_BIT if self.jobs else 0
        if self.done:
            bits |= DONE_BIT
        return bits | ERROR_BIT if self.error else bits

    def clear_status(self, bits: i64) -> None:
        if bits & DONE_BIT:
            self.done = False
        if bits & ERROR_BIT:
            self.error = False

    def take(self, job: Job) -> None:
        self.started += 1
        self.done = False
        self.jobs.append(job)
        idle = len(self.jobs) == 1
        if self.observer is not None:
            self.observer.on_start(job, ACCEPTED if idle else QUEUED)
        if idle:
            self._begin_next(job.cycle if self.instant else job.cycle + 1)

    def drop(self, job: Job, problem: str) -> None:
        self.dropped += 1
        self.last_problem = job.problem = problem
        if self.observer is not None:
            self.observer.on_start(job, DROPPED)

    def finish(self, cycle: i64, problem: str) -> None:
        """End the running job, of which `cycle` is the first cycle after."""
        self.busy_cycles += max(cycle - self.began_at, 0)
        self.retire(cycle, problem)
        if self.jobs:
            self._begin_next(cycle)
        else:
            self.done = True

    def retire(self, cycle: i64, problem: str) -> None:
        job = self.jobs.pop(0)
        self.finished += 1
        self.next_cycle = NEVER
        if problem:
            self.failed += 1
            self.error = True
            self.last_problem = job.problem = problem
        if self.observer is not None:
            self.observer.on_job_end(cycle, job)

    def _begin_next(self, cycle: i64) -> None:
        self.began_at = cycle
        if self.observer is not None:
            self.observer.on_job_begin(cycle, self.jobs[0])
        self.begin(self.jobs[0], cycle)

    def report_access(self, cycle: i64, address: i64, size: i64, is_write: bool) -> None:
        if self.observer is not None:
            self.observer.on_access(cycle, self.agent, self.jobs[0].pc, address, size, is_write)

    def busy_cycles_at(self, cycle: i64) -> i64:
        return self.busy_cycles + max(cycle - self.began_at, 0) if self.jobs else self.busy_cycles

    def describe(self, cycle: i64) -> dict[str, Any]:
        """The state and the counters, as plain data."""
        return {
            "busy": bool(self.jobs),
            "done": self.done,
            "error": self.error,
            "started": self.started,
            "finished": self.finished,
            "failed": self.failed,
            "dropped": self.dropped,
            "last_problem": self.last_problem,
            "busy_cycles": self.busy_cycles_at(cycle),
            "conflict_cycles": self.conflict_cycles,
            "jobs": [describe_job(job) for job in self.jobs],
        }

    def save(self) -> dict[str, Any]:
        return {**save_fields(self, _SAVED), "jobs": [_save_job(job) for job in self.jobs]}

    def restore(self, state: dict[str, Any]) -> None:
        restore_fields(self, _SAVED, state)
        self.jobs = [_restore_job(self.agent, saved) for saved in state["jobs"]]


def save_fields(owner: object, names: str) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names.split()}


def restore_fields(owner: object, names: str, state: dict[str, Any]) -> None:
    for name in names.split():
        setattr(owner, name, state[name])


def describe_job(job: Job) -> dict[str, Any]:
    details = {"first_descriptor": job.first_descriptor} if job.operands is None else job.operands.describe()
    return {"number": job.number, "cycle": job.cycle, "pc": job.pc, **details}


def _save_job(job: Job) -> list[Any]:
    operands = None if job.operands is None else [job.operands.control, list(job.operands.registers)]
    return [job.number, job.cycle, job.pc, job.first_descriptor, job.memory_mapped, operands]


def _restore_job(engine: i64, saved: list[Any]) -> Job:
    job = Job(engine, saved[0], saved[1], saved[2])
    job.first_descriptor = saved[3]
    job.memory_mapped = saved[4]
    if saved[5] is not None:
        job.operands = Operands(saved[5][0], list(saved[5][1]))
    return job
