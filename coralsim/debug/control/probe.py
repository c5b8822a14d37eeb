"""The observers behind watchpoints and catchpoints. They see every event, so they are compiled, and only take notes."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.hart import Hart
from coralsim.engines.engines import Engines
from coralsim.events import CORE, DMA, HOST, Job, Observer

READ: Final = 1
WRITE: Final = 2
START: Final = 3
FINISH: Final = 4
TRAP: Final = 5


@final
class Event:
    """Something that `agent` did in `cycle`, for the instruction at `pc`, once `instructions` had begun."""

    def __init__(self, kind: i64, agent: i64, pc: i64, cycle: i64, instructions: i64) -> None:
        self.kind: Final = kind
        self.agent: Final = agent
        self.pc: Final = pc
        self.cycle: Final = cycle
        self.instructions: Final = instructions
        # Whether it was part of the last of those instructions. Otherwise it happened after it, as time passed.
        self.in_instruction = False
        self.address: i64 = 0
        self.size: i64 = 0
        self.job: Job | None = None


class Probe(Observer):
    """Stops the run at the engines' starts and finishes and at traps, as far as `wanted` has (kind, agent)."""

    def __init__(self, hart: Hart, engines: Engines, wanted: set[tuple[int, int]]) -> None:
        super().__init__()
        self.hart: Final = hart
        self.engines: Final = engines
        self.wanted: Final = wanted
        self.events: list[Event] = []

    def note(self, kind: i64, agent: i64, pc: i64, cycle: i64) -> Event:
        event = Event(kind, agent, pc, cycle, self.hart.instructions)
        self.events.append(event)
        self.stop()
        return event

    def on_instruction(self, cycle: i64, pc: i64, word: i64, kind: i64) -> None:
        if self.stop_requested:
            for event in self.events:
                event.in_instruction = event.instructions == self.hart.instructions

    def on_start(self, job: Job, outcome: i64) -> None:
        if (START, int(job.engine)) in self.wanted:
            self.note(START, job.engine, job.pc, job.cycle).job = job

    def on_job_end(self, cycle: i64, job: Job) -> None:
        if (FINISH, int(job.engine)) in self.wanted:
            # The DMA reports the cycle in which it closes the job, and the others the one after their last.
            is_late = job.engine != DMA and not self.engines.of(job.engine).instant
            self.note(FINISH, job.engine, job.pc, cycle - 1 if is_late else cycle).job = job

    def on_trap(self, cycle: i64, pc: i64, cause: i64) -> None:
        if (TRAP, 0) in self.wanted:
            self.note(TRAP, 0, pc, cycle)


@final
class MemoryProbe(Probe):
    """Also stops at accesses. `ranges` has three numbers for each: its start, its end, and READ, WRITE or both."""

    def __init__(self, hart: Hart, engines: Engines, wanted: set[tuple[int, int]], ranges: list[int]) -> None:
        super().__init__(hart, engines, wanted)
        self._ranges: Final = vec[i64](ranges)

    def on_access(self, cycle: i64, agent: i64, pc: i64, address: i64, size: i64, is_write: bool) -> None:
        ranges = self._ranges
        kind: i64 = WRITE if is_write else READ
        for at in range(i64(0), len(ranges), 3):
            if address < ranges[at + 1] and ranges[at] < address + size and ranges[at + 2] & kind:
                event = self.note(kind, agent, pc, cycle)
                event.address, event.size = address, size
                if agent != CORE and agent != HOST:
                    event.job = self.engines.of(agent).jobs[0]
                return
