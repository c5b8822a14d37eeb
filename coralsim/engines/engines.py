"""All that works beside the core, as it sees them: the engines' CSRs, the DMA's registers, interrupts and one clock."""

from collections.abc import Mapping
from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.config import devices as addresses
from coralsim.config.devices import EXTERNAL_INTERRUPT_BIT, SOFTWARE_INTERRUPT_BIT, TIMER_INTERRUPT_BIT
from coralsim.engines.accelerator import Accelerator, Behaviour
from coralsim.engines.arbiter import Arbiter
from coralsim.engines.devices import Devices
from coralsim.engines.dma import Dma
from coralsim.engines.engine import NEVER, Engine, restore_fields, save_fields
from coralsim.engines.footprint import Footprint
from coralsim.engines.matrix import Matrix
from coralsim.events import (
    AGENT_NAMES,
    COMPLETED_REGISTER,
    DEVICE_REGISTER,
    DMA,
    FIRST_DEVICE,
    PROGRESS_REGISTER,
    STATUS_REGISTER,
    Job,
    Observer,
)
from coralsim.isa.csrs import (
    DMA_COMPLETED,
    DMA_CTRL,
    DMA_DESC_ADDR,
    DMA_STATUS,
    ENABLE,
    KISA,
    KSCM_ADDR_A,
    KSCM_STRIDE_O,
    MATRIX_STATUS,
    START_BIT,
)
from coralsim.memory.memory import BUS_ERROR, Memory

ABORT_BIT: Final = 4

_CTRL: Final = 0
_STATUS: Final = 4
_DESC_ADDR: Final = 8
STATUS_ADDRESS: Final[int] = addresses.DMA.start + _STATUS
DESC_ADDR_ADDRESS: Final[int] = addresses.DMA.start + _DESC_ADDR
_CUR_DESC: Final = 12
_XFER_REMAIN: Final = 16
_MATRIX_MODE_BITS: Final = 0x1C

_SAVED: Final = "enabled first_descriptor completed_offset matrix_mode used_csrs"


@final
class Engines:
    """Call `advance(cycle)` before an instruction of that cycle executes; it has work only if `cycle > next_cycle`."""

    def __init__(self, config: Mapping[str, int], memory: Memory, functional: bool) -> None:
        self.arbiter: Final = Arbiter(config)
        self.devices: Final = Devices()
        self.dma: Final = Dma(config, memory, self.devices, self.arbiter, functional)
        self.matrix: Final = Matrix(config, memory, self.arbiter, functional)
        self.added: Final = self.devices.added
        self.all: Final[list[Engine]] = [self.dma, self.matrix]
        self._added_cycle: i64 = NEVER  # when the first of the added ones has something to do
        # What the last read that was reported of one of those would have given, had its latest job not ended.
        self.reading_before_end: i64 = 0
        self._config: Final = config
        self._functional: Final = functional
        self.footprint: Final = Footprint(memory, self.dma, self.matrix)
        self.observer: Observer | None = None
        self.busy = False  # an engine has work
        self.active = False  # that, or the timer is set
        self.next_cycle: i64 = NEVER
        self.interrupting = False  # an engine raises the external interrupt
        self.pending: i64 = 0  # the value of mip
        self.host_is_awake = False  # the host will have its turn at the run's limit, and may raise an interrupt then
        self.used_csrs = False
        self.enabled: i64 = 0
        self.first_descriptor: i64 = 0
        self.completed_offset: i64 = 0
        self.matrix_mode: i64 = 0

    def add(self, behaviour: Behaviour) -> Accelerator:
        agent: i64 = FIRST_DEVICE + len(self.added)
        engine = Accelerator(agent, behaviour, self._config, self.dma.memory, self.arbiter, self._functional)
        self.added.append(engine)
        self.all.append(engine)
        return engine

    def of(self, agent: i64) -> Engine:
        return self.added[agent - FIRST_DEVICE] if agent >= FIRST_DEVICE else self.all[agent - DMA]

    def name_of(self, agent: i64) -> str:
        return self.of(agent).name if agent >= FIRST_DEVICE else AGENT_NAMES[agent]

    def observe(self, observer: Observer | None) -> None:
        self.observer = observer
        for engine in self.all:
            engine.observer = observer

    def advance(self, cycle: i64) -> None:
        """Do the engines' work of every cycle before `cycle`."""
        dma, matrix = self.dma, self.matrix
        now = self._next_work()
        while now < cycle:
            self.arbiter.begin_cycle(now)
            if matrix.next_cycle <= now:
                matrix.step(now)
            if dma.next_cycle <= now:
                dma.step(now)
            if self._added_cycle <= now:
                self._step_added(now)
            now = self._next_work()
        if self.devices.clint.next_cycle < cycle:
            self.devices.clint.review(cycle)
        self.settle()

    def _next_work(self) -> i64:
        return min(min(self.dma.next_cycle, self.matrix.next_cycle), self._added_cycle)

    def _step_added(self, cycle: i64) -> None:
        self._added_cycle = NEVER
        for engine in self.added:
            if engine.next_cycle <= cycle:
                engine.step(cycle)
            self._added_cycle = min(self._added_cycle, engine.next_cycle)

    def _settle_added(self) -> None:
        self._added_cycle = NEVER
        plic = self.devices.plic
        for engine in self.added:
            self._added_cycle = min(self._added_cycle, engine.next_cycle)
            line, raised = engine.behaviour.line, engine.behaviour.interrupting
            if line != 0 and raised != (plic.lines >> line & 1 != 0):
                plic.set_line(line, raised)

    def added_are_busy(self) -> bool:
        return self._added_cycle != NEVER

    def advance_until_a_job_ends(self, limit: i64) -> i64:
        """Return the first cycle in which the core can see a job's end or a change of mip, or in which no job can end.

        That is at most `limit`.
        """
        finished: i64 = self.dma.finished + self.matrix.finished
        pending: i64 = self.pending
        while self.next_cycle < limit:
            cycle: i64 = self.next_cycle + 1
            self.advance(cycle)
            if (
                self.dma.finished + self.matrix.finished != finished
                or self.pending != pending
                or (self.dma.poll_failed and not self.can_progress())
            ):
                return cycle
        return limit

    def can_progress(self) -> bool:
        """Whether a job can still end without the core's help."""
        return self.added_are_busy() or bool(self.matrix.jobs) or (bool(self.dma.jobs) and not self.dma.is_stuck())

    def can_interrupt(self, enabled: i64) -> bool:
        """Whether one of these bits of mip can still rise without the core's help."""
        dma, matrix = self.dma, self.matrix
        if enabled & TIMER_INTERRUPT_BIT and self.devices.clint.next_cycle != NEVER:
            return True
        if self.host_is_awake and self.listens_to_host(enabled):
            return True
        expected = (dma.interrupts and bool(dma.jobs)) or (matrix.interrupts and bool(matrix.jobs))
        for engine in self.added:
            expected = expected or (bool(engine.jobs) and self.is_heard(engine))
        may_write_clint = bool(dma.jobs) and enabled & (SOFTWARE_INTERRUPT_BIT | TIMER_INTERRUPT_BIT) != 0
        return (may_write_clint or (expected and enabled & EXTERNAL_INTERRUPT_BIT != 0)) and self.can_progress()

    def is_heard(self, engine: Accelerator) -> bool:
        """Whether the PLIC has its line enabled."""
        return self.devices.plic.enabled >> engine.behaviour.line & 1 != 0

    def listens_to_host(self, enabled: i64) -> bool:
        """Whether one of these bits of mip can be raised from outside the SoC."""
        has_lines = enabled & EXTERNAL_INTERRUPT_BIT != 0 and self.devices.plic.enabled != 0
        return has_lines or enabled & SOFTWARE_INTERRUPT_BIT != 0

    def settle(self) -> None:
        """Bring the summary up to date after a change to an engine or a device."""
        dma, matrix = self.dma, self.matrix
        if len(self.added) > 0:
            self._settle_added()
        work = self._next_work()
        timer: i64 = self.devices.clint.next_cycle
        self.next_cycle = work if work < timer else timer
        self.busy = work != NEVER
        self.active = self.next_cycle != NEVER
        self.interrupting = (dma.interrupts and dma.done) or (matrix.interrupts and matrix.done)
        self.pending = self.devices.pending() | (EXTERNAL_INTERRUPT_BIT if self.interrupting else 0)

    def holds_csr_write(self, number: i64, value: i64) -> bool:
        """Whether this write is a start that must wait for room in the DMA's queue."""
        return number == DMA_CTRL and value & (START_BIT | ABORT_BIT) == START_BIT and self.dma.is_full()

    def read_csr(self, number: i64) -> i64:
        """The value, or -1 if the engines have no such CSR."""
        if number == DMA_STATUS:
            return self.dma.status() | (self.dma.error_code << 4 if self.dma.error else i64(0))
        if number == MATRIX_STATUS:
            return self.matrix.status()
        if number == DMA_COMPLETED:
            return (self.dma.finished + self.completed_offset) & 0xFFFFFFFF
        if number == DMA_CTRL:
            return self.enabled
        if number == DMA_DESC_ADDR:
            return self.first_descriptor
        if number == KISA:
            return self.matrix_mode
        return self.matrix.registers[number - KSCM_ADDR_A] if KSCM_ADDR_A <= number <= KSCM_STRIDE_O else -1

    def report_csr_read(self, number: i64, value: i64, cycle: i64, pc: i64) -> None:
        """Tell the observer what the program has seen, if the CSR shows an engine's progress."""
        if number == DMA_STATUS:
            self._report_read(self.dma, STATUS_REGISTER, value, cycle, pc)
        elif number == MATRIX_STATUS:
            self._report_read(self.matrix, STATUS_REGISTER, value, cycle, pc)
        elif number == DMA_COMPLETED:
            self._report_read(self.dma, COMPLETED_REGISTER, value, cycle, pc)

    def _report_read(self, engine: Engine, register: i64, value: i64, cycle: i64, pc: i64) -> None:
        if self.observer is not None:
            self.observer.on_status_read(cycle, engine.agent, pc, register, value, engine.finished)

    def load_from_added(self, engine: Accelerator, address: i64, size: i64, cycle: i64, pc: i64) -> i64:
        value: i64 = engine.behaviour.load(address, size, pc, False)
        if self.observer is not None and value != BUS_ERROR:
            has_ended = engine.finished > 0 and not engine.jobs
            self.reading_before_end = engine.behaviour.load_before_end(address, size) if has_ended else value
            self._report_read(engine, DEVICE_REGISTER, value, cycle, pc)
        return value

    def report_claim(self, line: i64, cycle: i64, pc: i64) -> None:
        """The program has read from the PLIC that this line is raised."""
        for engine in self.added:
            if line != 0 and engine.behaviour.line == line and not engine.jobs:
                self.reading_before_end = 0
                self._report_read(engine, DEVICE_REGISTER, line, cycle, pc)

    def write_csr(self, number: i64, value: i64, cycle: i64, pc: i64) -> None:
        self.used_csrs = True
        if number == DMA_CTRL:
            self._write_control(value, cycle)
            if value & START_BIT:
                self.dma.start(self.first_descriptor, False, cycle, pc)
        elif number == DMA_STATUS:
            self.dma.clear_status(value)
        elif number == DMA_DESC_ADDR:
            self.first_descriptor = value
        elif number == DMA_COMPLETED:
            self.completed_offset = value - self.dma.finished
        elif number == KISA:
            self.matrix_mode = value & _MATRIX_MODE_BITS
            if value & START_BIT:
                self.matrix.start(value, cycle, pc)
        elif number == MATRIX_STATUS:
            self.matrix.clear_status(value)
        else:
            self.matrix.registers[number - KSCM_ADDR_A] = value
        self.settle()

    def _write_control(self, value: i64, cycle: i64) -> None:
        self.enabled = value & ENABLE
        if value & ABORT_BIT:
            self.dma.abort(cycle)
            if self.observer is not None:
                self.observer.on_abort(cycle)

    def load_register(self, offset: i64, size: i64, cycle: i64, pc: i64) -> i64:
        """A load from the DMA's memory-mapped registers, or BUS_ERROR."""
        if offset == _CTRL:
            value: i64 = self.enabled
        elif offset == _STATUS:
            value = self.read_csr(DMA_STATUS)
            self._report_read(self.dma, STATUS_REGISTER, value, cycle, pc)
        elif offset == _DESC_ADDR:
            value = self.first_descriptor
        elif offset == _CUR_DESC or offset == _XFER_REMAIN:
            value = self.dma.descriptor_address if offset == _CUR_DESC else self.dma.remaining
            self._report_read(self.dma, PROGRESS_REGISTER, value, cycle, pc)
        else:
            return BUS_ERROR
        return value & ((i64(1) << 8 * size) - 1)

    def store_register(self, offset: i64, value: i64, cycle: i64, pc: i64) -> bool:
        """A store to the DMA's memory-mapped registers. False is a bus error."""
        jobs = self.dma.jobs
        if offset == _DESC_ADDR:
            self.first_descriptor = value
            # The RTL latches only the start bit, and reads the address when that start's turn comes.
            if len(jobs) > 1 and jobs[-1].memory_mapped:
                jobs[-1].first_descriptor = value
        elif offset == _CTRL:
            self._write_control(value, cycle)
            if value & START_BIT and not value & ENABLE:
                self._drop_start("CTRL was written with start but without enable", cycle, pc)
            elif value & START_BIT and len(jobs) > 1:
                self._drop_start("the DMA was busy, and had latched one start already", cycle, pc)
            elif value & START_BIT:
                self.dma.start(self.first_descriptor, True, cycle, pc)
            self.settle()
        else:
            return False
        return True

    def _drop_start(self, problem: str, cycle: i64, pc: i64) -> None:
        job = Job(DMA, 0, cycle, pc)
        job.first_descriptor = self.first_descriptor
        job.memory_mapped = True
        self.dma.drop(job, problem)

    def describe(self, cycle: i64) -> dict[str, Any]:
        """The state and the counters at `cycle`, as plain data."""
        return {
            "dma": self.dma.describe(cycle),
            "matrix": self.matrix.describe(cycle),
            **self.devices.describe(cycle),
            "devices": {engine.name: engine.describe(cycle) for engine in self.added},
            "conflicts_by_bank": list(self.arbiter.conflicts),
        }

    def save(self) -> dict[str, Any]:
        parts = {"arbiter": self.arbiter.save(), "dma": self.dma.save(), "matrix": self.matrix.save()}
        parts["added"] = {engine.name: engine.save() for engine in self.added}
        return {**save_fields(self, _SAVED), **parts, "devices": self.devices.save()}

    def restore(self, state: dict[str, Any]) -> None:
        restore_fields(self, _SAVED, {"used_csrs": False, **state})
        self.devices.restore(state.get("devices") or Devices().save())
        self.arbiter.restore(state["arbiter"])
        self.dma.restore(state["dma"])
        self.matrix.restore(state["matrix"])
        for engine in self.added:
            if engine.name in state.get("added", ()):
                engine.restore(state["added"][engine.name])
        self.settle()
