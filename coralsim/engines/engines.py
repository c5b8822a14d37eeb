"""Both engines as the core sees them: their CSRs, the DMA's memory-mapped registers, and their clock."""

from collections.abc import Mapping
from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.engines.arbiter import Arbiter
from coralsim.engines.dma import Dma
from coralsim.engines.engine import NEVER, Engine, restore_fields, save_fields
from coralsim.engines.matrix import Matrix
from coralsim.events import COMPLETED_REGISTER, DMA, PROGRESS_REGISTER, STATUS_REGISTER, Job, Observer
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

REGISTERS_BASE: Final = 0x40050000
REGISTERS_SIZE: Final = 0x1000
ABORT_BIT: Final = 4

_CTRL: Final = 0
_STATUS: Final = 4
_DESC_ADDR: Final = 8
STATUS_ADDRESS: Final = REGISTERS_BASE + _STATUS
DESC_ADDR_ADDRESS: Final = REGISTERS_BASE + _DESC_ADDR
_CUR_DESC: Final = 12
_XFER_REMAIN: Final = 16
_MATRIX_MODE_BITS: Final = 0x1C

_SAVED: Final = "enabled first_descriptor completed_offset matrix_mode"


@final
class Engines:
    """Call `advance(cycle)` before an instruction of that cycle executes; it has work only if `cycle > next_cycle`."""

    def __init__(self, config: Mapping[str, int], memory: Memory, functional: bool) -> None:
        self.arbiter: Final = Arbiter(config)
        self.dma: Final = Dma(config, memory, self.arbiter, functional)
        self.matrix: Final = Matrix(config, memory, self.arbiter, functional)
        self.observer: Observer | None = None
        self.active = False
        self.next_cycle: i64 = NEVER
        self.interrupting = False  # the level of the external interrupt line
        self.enabled: i64 = 0
        self.first_descriptor: i64 = 0
        self.completed_offset: i64 = 0
        self.matrix_mode: i64 = 0

    def observe(self, observer: Observer | None) -> None:
        self.observer = self.dma.observer = self.matrix.observer = observer

    def lsu_access(self, cycle: i64, bank: i64) -> None:
        """The LSU will use a DTCM bank in `cycle`. Give these in order; none matters unless `active`."""
        if self.active:
            self.arbiter.book(cycle, bank)

    def advance(self, cycle: i64) -> None:
        """Do the engines' work of every cycle before `cycle`."""
        dma, matrix = self.dma, self.matrix
        now: i64 = self.next_cycle
        while now < cycle:
            self.arbiter.begin_cycle(now)
            if matrix.next_cycle <= now:
                matrix.step(now)
            if dma.next_cycle <= now:
                dma.step(now)
            now = dma.next_cycle if dma.next_cycle < matrix.next_cycle else matrix.next_cycle
        self._settle()

    def advance_until_a_job_ends(self, limit: i64) -> i64:
        """Return the first cycle in which the core can see a job's end, or in which none can end; at most `limit`."""
        finished: i64 = self.dma.finished + self.matrix.finished
        while self.next_cycle < limit:
            cycle: i64 = self.next_cycle + 1
            self.advance(cycle)
            if self.dma.finished + self.matrix.finished != finished or (
                self.dma.poll_failed and not self.can_progress()
            ):
                return cycle
        return limit

    def can_progress(self) -> bool:
        """Whether a job can still end without the core's help."""
        return bool(self.matrix.jobs) or (bool(self.dma.jobs) and not self.dma.is_stuck())

    def can_interrupt(self) -> bool:
        """Whether the interrupt line can still rise without the core's help."""
        expected = (self.dma.interrupts and bool(self.dma.jobs)) or (self.matrix.interrupts and bool(self.matrix.jobs))
        return expected and self.can_progress()

    def _settle(self) -> None:
        dma, matrix = self.dma, self.matrix
        self.next_cycle = dma.next_cycle if dma.next_cycle < matrix.next_cycle else matrix.next_cycle
        self.active = self.next_cycle != NEVER
        self.interrupting = (dma.interrupts and dma.done) or (matrix.interrupts and matrix.done)

    def holds_csr_write(self, number: i64, value: i64) -> bool:
        """Whether this write is a start that must wait for room in the DMA's queue."""
        return number == DMA_CTRL and value & (START_BIT | ABORT_BIT) == START_BIT and self.dma.is_full()

    def read_csr(self, number: i64) -> i64:
        """The value, or -1 if the engines have no such CSR."""
        if number == DMA_STATUS:
            return self.dma.status() | (self.dma.error_code << 4 if self.dma.error else 0)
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

    def write_csr(self, number: i64, value: i64, cycle: i64, pc: i64) -> None:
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
        self._settle()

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
            self._settle()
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
            "conflicts_by_bank": list(self.arbiter.conflicts),
        }

    def save(self) -> dict[str, Any]:
        parts = {"arbiter": self.arbiter.save(), "dma": self.dma.save(), "matrix": self.matrix.save()}
        return {**save_fields(self, _SAVED), **parts}

    def restore(self, state: dict[str, Any]) -> None:
        restore_fields(self, _SAVED, state)
        self.arbiter.restore(state["arbiter"])
        self.dma.restore(state["dma"])
        self.matrix.restore(state["matrix"])
        self._settle()
