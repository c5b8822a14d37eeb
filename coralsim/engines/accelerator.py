"""The time of a device that a plug-in adds: it takes the steps of a job, a 16-byte beat at a time.

What the device does is in `machine.plugins`. That works out all the steps of a job at its start, so that the checker
knows what the job will touch and a snapshot can hold it, and again if a read finds that memory has changed since.
"""

from collections.abc import Mapping
from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from coralsim.engines.arbiter import LINE_BYTES, Arbiter
from coralsim.engines.engine import Engine, restore_fields, save_fields
from coralsim.engines.jitter import Jitter
from coralsim.events import Job
from coralsim.memory.memory import DDR, EXTMEM, REGION_NAMES, Memory

# A step is one of these, an address or a count of cycles, and the bytes that it moves.
READ: Final = 0
WRITE: Final = 1
SPEND: Final = 2
OVERLAP: Final = 3  # its cycles began with the job, or when the last that it spent ended
FENCE: Final = 4
Step = tuple[int, int, bytes]

_SAVED: Final = "position moved is_stale ready answered spent_until beats job_bytes_read"


@mypyc_attr(allow_interpreted_subclasses=True)
class Behaviour:
    """A device as it was declared, and what it does."""

    def __init__(self, name: str, start: i64, end: i64, line: i64) -> None:
        self.name = name
        self.start = start
        self.end = end
        self.line = line  # of the PLIC, or 0
        self.outstanding: i64 = 1
        self.is_mover = False
        self.locked: set[int] = set()  # the addresses of the registers that ignore a write while it is busy
        self.interrupting = False

    def load(self, address: int, size: int, pc: int, quietly: bool) -> int:
        """The value, or BUS_ERROR."""
        raise NotImplementedError

    def store(self, address: int, size: int, value: int, cycle: int, pc: int) -> bool:
        raise NotImplementedError

    def load_before_end(self, address: int, size: int) -> int:
        """What that load would have given while the latest job to end was still running."""
        raise NotImplementedError

    def work_out_again(self, taken: list[Step]) -> list[Step]:
        """All the steps of the running job, given what it has read so far."""
        raise NotImplementedError

    def conclude(self) -> str:
        """The running job is about to end. Return why it failed, if it did."""
        raise NotImplementedError

    def review_line(self) -> None:
        raise NotImplementedError

    def save(self) -> dict[str, Any]:
        raise NotImplementedError

    def restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


@final
class Accelerator(Engine):
    def __init__(
        self,
        agent: i64,
        behaviour: Behaviour,
        config: Mapping[str, int],
        memory: Memory,
        arbiter: Arbiter,
        functional: bool,
    ) -> None:
        instant = functional or bool(config["whatif.free_transfers" if behaviour.is_mover else "whatif.free_matrix"])
        super().__init__(agent, behaviour.name, memory, arbiter, instant, behaviour.line != 0)
        self.behaviour: Final = behaviour
        self._latencies: Final = vec[i64]([1] * len(REGION_NAMES))
        self._jitters: Final = vec[i64]([0] * len(REGION_NAMES))
        for region, name in ((EXTMEM, "extmem"), (DDR, "dram")):
            self._latencies[region], self._jitters[region] = config[f"{name}.latency"], config[f"{name}.jitter"]
        self._delays: Final = Jitter(config["jitter.seed"], agent)

        self._steps: list[Step] = []
        self._saved_steps: list[Any] | None = None
        self.position: i64 = 0
        self.moved: i64 = 0  # bytes of the present step
        self.is_stale = False  # the present read has found other bytes than the job was worked out for
        self.job_bytes_read: i64 = 0
        # The first cycle: of its next action, after the last response, and after those that it last spent.
        self.ready: i64 = 0
        self.answered: i64 = 0
        self.spent_until: i64 = 0
        # The beats take turns at the places for those that are outstanding. Each has the cycle from which it is free.
        self.beats: i64 = 0
        self._places = vec[i64]([0] * behaviour.outstanding)
        self.bytes_read = vec[i64]([0] * len(REGION_NAMES))
        self.bytes_written = vec[i64]([0] * len(REGION_NAMES))

    def start(self, steps: list[Step], cycle: i64, pc: i64) -> None:
        job = Job(self.agent, self.started + 1, cycle, pc)
        self._steps, self._saved_steps, self.position = steps, None, 0
        self.take(job)
        if self.instant:
            self.step(cycle)

    def refuse(self, problem: str, cycle: i64, pc: i64) -> None:
        self.drop(Job(self.agent, 0, cycle, pc), problem)

    def ranges(self, writes: bool) -> list[tuple[int, int]]:
        """What the running job has yet to read or to write: starts and ends, in order, and joined where they meet.

        What it reads back after writing it is not among the reads.
        """
        joined: list[tuple[int, int]] = []
        written: set[int] = set()
        spans: list[tuple[int, int]] = []
        for kind, address, data in self._steps[self.position :]:
            if kind == (WRITE if writes else READ) and (writes or address not in written):
                spans.append((address, address + len(data)))
            elif kind == WRITE:
                written.add(address)
        for start, end in sorted(spans):
            if joined and start <= joined[-1][1]:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            else:
                joined.append((start, end))
        return joined

    def begin(self, job: Job, cycle: i64) -> None:
        self.moved = self.job_bytes_read = 0
        self.ready = self.answered = self.spent_until = cycle
        self._schedule()

    def _schedule(self) -> None:
        """A job ends in its last cycle, so that an instruction of the next one sees that."""
        is_through = self.position == len(self._steps)
        self.next_cycle = max(self.ready, self.answered) - 1 if is_through else self.ready

    def step(self, cycle: i64) -> None:
        """Do one cycle's work, which is all the work that there is if the job takes no time."""
        while self.instant or self.next_cycle <= cycle:
            if self.position == len(self._steps):
                problem = self.behaviour.conclude()
                self._steps, self._saved_steps, self.position = [], None, 0
                self.finish(cycle if self.instant else max(self.ready, self.answered), problem)
                self.behaviour.review_line()
                return
            kind, number, data = self._steps[self.position]
            if kind == READ or kind == WRITE:
                self._try_beat(cycle, kind == WRITE, number, data)
            elif kind == FENCE:
                self.ready = max(cycle, self.answered)
                self.position += 1
            else:
                self.ready = self.spent_until = max(cycle, (cycle if kind == SPEND else self.spent_until) + i64(number))
                self.position += 1
            self._schedule()

    def _try_beat(self, cycle: i64, writes: bool, start: i64, data: bytes) -> None:
        address: i64 = start + self.moved
        place: i64 = self.beats % len(self._places)
        self.ready = cycle + 1
        if not self.instant:
            if self._places[place] > cycle:
                self.ready = self._places[place]
                return
            if self.arbiter.holds(address, 1) and not self.arbiter.claim(address):
                self.conflict_cycles += 1
                return
        region: i64 = self.memory.region(address, 1)
        after: i64 = cycle + self._latencies[region] + self._delays.draw(self._jitters[region]) + 1
        self._places[place], self.answered = after, max(self.answered, after)
        self.beats += 1
        size: i64 = min(i64(len(data)) - self.moved, LINE_BYTES - (address & (LINE_BYTES - 1)))
        if writes:
            self.memory.write(address, data[self.moved : self.moved + size])
            self.bytes_written[region] += size
        else:
            self._read(start, data, size)
            self.bytes_read[region] += size
        self.report_access(cycle, address, size, writes)
        self.moved += size
        if self.moved == len(data):
            self.position, self.moved = self.position + 1, 0
            if not writes:
                self._end_read()

    def _read(self, start: i64, expected: bytes, size: i64) -> None:
        found = self.memory.read(start + self.moved, size)
        self.job_bytes_read += size
        if found != expected[self.moved : self.moved + size]:
            self._steps[self.position] = (
                READ,
                int(start),
                expected[: self.moved] + found + expected[self.moved + size :],
            )
            self.is_stale, self._saved_steps = True, None

    def _end_read(self) -> None:
        self.ready = self.answered
        if self.is_stale:
            self._steps = self.behaviour.work_out_again(self._steps[: self.position])
            self.is_stale, self._saved_steps = False, None

    def describe(self, cycle: i64) -> dict[str, Any]:
        return {
            **super().describe(cycle),
            "bytes_read": dict(zip(REGION_NAMES, list(self.bytes_read), strict=True)),
            "bytes_written": dict(zip(REGION_NAMES, list(self.bytes_written), strict=True)),
        }

    def save(self) -> dict[str, Any]:
        # Snapshots of one job share its steps.
        if self._saved_steps is None:
            self._saved_steps = [[kind, number, data.hex()] for kind, number, data in self._steps]
        return {
            **super().save(),
            **save_fields(self, _SAVED),
            "steps": self._saved_steps,
            "jitter": self._delays.state,
            "counts": [list(self._places), list(self.bytes_read), list(self.bytes_written)],
            "device": self.behaviour.save(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        restore_fields(self, _SAVED, state)
        if state["steps"] is not self._saved_steps:
            self._saved_steps = state["steps"]
            self._steps = [(kind, number, bytes.fromhex(data)) for kind, number, data in state["steps"]]
        self._delays.state = state["jitter"]
        places = state["counts"][0] + [0] * self.behaviour.outstanding
        self._places = vec[i64](places[: self.behaviour.outstanding])
        self.bytes_read, self.bytes_written = vec[i64](state["counts"][1]), vec[i64](state["counts"][2])
        self.behaviour.restore(state["device"])
