"""The run loop: it joins the hart, the pipeline and the engines, and keeps them in one time."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.config import Config
from coralsim.config.devices import DMA, PLIC
from coralsim.core.code import Code
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import (
    FAULTED,
    HALTED,
    INTERRUPT_DUE,
    MSTATUS_MIE,
    RUNNING,
    WAITING,
    EngineCsrs,
    Hart,
)
from coralsim.core.instruction import Instruction
from coralsim.engines.accelerator import Accelerator, Behaviour
from coralsim.engines.devices import ON_THE_BUS
from coralsim.engines.engine import NEVER
from coralsim.engines.engines import Engines
from coralsim.engines.plic import CLAIM
from coralsim.events import CORE, Broadcast, Observer
from coralsim.isa.csrs import DMA_CTRL
from coralsim.isa.kinds import CSR, WFI
from coralsim.machine.errata.watch import Watch
from coralsim.machine.polling import Polling
from coralsim.machine.sprint import OVERRUN, Sprint
from coralsim.memory.memory import AccessObserver, Memory
from coralsim.timing.causes import DMA_QUEUE, SLEEP
from coralsim.timing.listening import RunListener
from coralsim.timing.pipeline import CorePipeline

# Why `Runner.run` returned.
COUNTED: Final = 0
AT_CYCLE: Final = 1
AT_BREAKPOINT: Final = 2
OBSERVER_STOPPED: Final = 3
DEADLOCKED: Final = 4
ENDED: Final = 5

_CSR_CLEAR: Final = 3
_PLIC_CLAIM: Final[i64] = PLIC.start + CLAIM
_NOT_SURVEYED: Final = -1
# Surveys of the footprint may read one descriptor for every so many instructions, and save up for a few.
_INSTRUCTIONS_A_DESCRIPTOR: Final = 64
_MOST_SAVED_UP: Final = 256 * _INSTRUCTIONS_A_DESCRIPTOR
# A listener takes no vector work in a run, and so few instructions between two such are not worth one.
_SHORTEST_HEARD_RUN: Final = 8


@final
class EnginePort(EngineCsrs):
    """The wires between the core and the engines. While an instruction executes, `hart.pc` is already past it."""

    def __init__(self, hart: Hart, engines: Engines) -> None:
        self.hart: Final = hart
        self.engines: Final = engines

    def read(self, number: i64) -> i64:
        return self.engines.read_csr(number)

    def write(self, number: i64, value: i64) -> None:
        self.engines.write_csr(number, value, self.hart.cycle, self.hart.pc - 4)
        self.signal()

    def load(self, offset: int, size: int) -> int:
        return self.engines.load_register(offset, size, self.hart.cycle, self.hart.pc - 4)

    def store(self, offset: int, size: int, value: int) -> bool:
        accepted = self.engines.store_register(offset, value, self.hart.cycle, self.hart.pc - 4)
        self.signal()
        return accepted

    def review_devices(self) -> None:
        self.engines.settle()
        self.signal()

    def signal(self) -> None:
        """Let the core feel a change in the engines."""
        if self.engines.pending != self.hart.mip:
            self.hart.set_pending(self.engines.pending)
        if self.engines.dma.runaway_pc >= 0:
            self.hart.stop(self.engines.dma.runaway_pc, FAULTED)


@final
class DevicePort:
    """The core's way to one device's registers."""

    def __init__(self, port: EnginePort, start: i64) -> None:
        self._port: Final = port
        self._devices: Final = port.engines.devices
        self._start: Final = start

    def load(self, offset: int, size: int) -> int:
        value: i64 = self._devices.load(self._start + offset, size, self._port.hart.cycle)
        if self._start + offset == _PLIC_CLAIM:
            self._port.engines.report_claim(value, self._port.hart.cycle, self._port.hart.pc - 4)
        self._port.review_devices()
        return value

    def store(self, offset: int, size: int, value: int) -> bool:
        accepted = self._devices.store(self._start + offset, size, value, self._port.hart.cycle)
        self._port.review_devices()
        return accepted


@final
class AcceleratorPort:
    """The core's way to the registers of a plug-in's device."""

    def __init__(self, port: EnginePort, engine: Accelerator) -> None:
        self._port: Final = port
        self._engine: Final = engine

    def load(self, offset: int, size: int) -> int:
        hart, address = self._port.hart, self._engine.behaviour.start + offset
        value: i64 = self._port.engines.load_from_added(self._engine, address, size, hart.cycle, hart.pc - 4)
        self._port.review_devices()
        return value

    def store(self, offset: int, size: int, value: int) -> bool:
        hart, behaviour = self._port.hart, self._engine.behaviour
        accepted = behaviour.store(behaviour.start + offset, size, value, hart.cycle, hart.pc - 4)
        self._port.review_devices()
        return accepted


@final
class AccessRelay(AccessObserver):
    """Adds the cycle and the pc to what the memory knows of an access."""

    def __init__(self, hart: Hart, observer: Observer) -> None:
        self.hart: Final = hart
        self.observer: Final = observer

    def on_core_access(self, address: i64, size: i64, is_write: bool) -> None:
        self.observer.on_access(self.hart.cycle, CORE, self.hart.pc - 4, address, size, is_write)


@final
class Runner:
    def __init__(self, config: Config, functional: bool) -> None:
        self.functional: Final = functional
        self.memory: Final = Memory(
            config["itcm.size"], config["dtcm.base"], config["dtcm.size"], config["extmem.size"], config["ddr.size"]
        )
        if not config["core.outer_fetch"]:
            self.memory.fetch_end = config.itcm.end
        self.hart: Final = Hart(self.memory, config.misa)
        self.hart.vector.agnostic_ones = bool(config["vector.agnostic_ones"])
        self.hart.vector.computes_whole_masks = config.has_measured_errata and not config["vector.agnostic_ones"]
        if config.has("Zvt"):
            self.hart.add_zvt(config["zvt.version"] == 0.3)
        self.decoder: Final = DecodeCache(self.memory, config.extension_names, config.added_rows)
        self.engines: Final = Engines(config, self.memory, functional)
        self.code: Final = Code(self.memory, config.extension_names, config.added_rows)
        self.pipeline: Final = CorePipeline(config, self.hart, self.code, self.engines)
        self.errata: Final = Watch(config, self.hart, self.code, self.decoder, None if functional else self.pipeline)
        self._polling: Final = Polling(self.hart, self.decoder, self.pipeline, self.engines)
        self._sprint: Final = Sprint(self.hart, self.code, self.decoder, self.pipeline, self.engines, not functional)
        # How many jobs had started or ended when the engines' footprint was surveyed, whether it was known, and the
        # count of instructions before which another survey would cost more than it could save.
        self._surveyed_jobs: i64 = _NOT_SURVEYED
        self._knows_footprint = False
        self._next_survey: i64 = 0
        self.port: Final = EnginePort(self.hart, self.engines)
        if config.has_engines:
            self.hart.engine_csrs = self.port
        self.memory.attach_device(DMA.start, DMA.size, self.port.load, self.port.store)
        for device in ON_THE_BUS:
            wires = DevicePort(self.port, device.start)
            self.memory.attach_device(device.start, device.size, wires.load, wires.store)
        # The cycles that have begun. In functional mode, where each instruction takes one, they only order events.
        self.cycles: i64 = 0
        # Whether `run` last returned AT_CYCLE for its limit, and not for a pause.
        self.reached_limit = False
        self.observers: list[Observer] = []
        self.observer: Observer | None = None
        self._has_listener = False
        self._vector_at: i64 = 0  # the count of instructions at the last vector one that a listener heard of
        self.breakpoints: set[int] = set()
        self.breakpoint_filter: i64 = 0  # a bit for each word address modulo 32, to spare most lookups

    def add_device(self, behaviour: Behaviour) -> Accelerator:
        engine = self.engines.add(behaviour)
        wires = AcceleratorPort(self.port, engine)
        self.memory.attach_device(behaviour.start, behaviour.end - behaviour.start, wires.load, wires.store)
        return engine

    def observe(self, observers: list[Observer], core_accesses: bool, stalls: bool) -> None:
        self.observers = observers
        self.observer = Broadcast(observers) if len(observers) > 1 else observers[0] if observers else None
        self.engines.observe(self.observer)
        self.pipeline.observe(self.observer if stalls else None)
        observer = self.observer
        listener = self._sprint.listener = observer if isinstance(observer, RunListener) else None
        self._has_listener = listener is not None
        self.code.guard(i64(0) if listener is None else listener.guarded_registers)
        self.memory.observe(AccessRelay(self.hart, observer) if observer is not None and core_accesses else None)

    def set_breakpoints(self, addresses: set[int]) -> None:
        self.breakpoints = addresses
        self.code.stop_at(addresses)
        self.breakpoint_filter = sum({1 << (address >> 2 & 31) for address in addresses})

    def run(self, count: i64, limit: i64, pause: i64 = NEVER) -> i64:
        """Execute at most `count` instructions, none of them in cycle `limit` or later. Return why no more.

        It also returns AT_CYCLE some time after the cycle `pause`, wherever that is convenient.
        """
        hart = self.hart
        engines = self.engines
        pipeline = self.pipeline
        decoder = self.decoder
        errata = self.errata
        self.reached_limit = False
        self._polling.forget()
        self._surveyed_jobs, self._next_survey = _NOT_SURVEYED, hart.instructions - _MOST_SAVED_UP
        while count > 0:
            if self.cycles >= pause:
                return ENDED if hart.state >= HALTED else AT_CYCLE
            if hart.state >= WAITING:
                if hart.state >= HALTED:
                    return ENDED
                if not engines.can_interrupt(hart.mie):
                    return DEADLOCKED
                if self.cycles >= limit and engines.next_cycle >= limit:
                    self.reached_limit = True
                    return AT_CYCLE
                self._hold(min(limit, pause) if engines.busy else limit, SLEEP)
                if self.observer is not None and hart.state < WAITING:
                    self.observer.on_wake(self.cycles)
                if self._stop_requested():
                    return OBSERVER_STOPPED
                continue
            usual: i64 = 0
            instruction = decoder.at(hart.pc)
            if count > OVERRUN and self._is_worth_a_sprint(instruction):
                beside_engines = engines.busy and self._may_run_beside_engines()
                event: i64 = engines.devices.clint.next_cycle if beside_engines else engines.next_cycle
                # A sprint learns its cycles afterwards, so it must end well before any cycle that matters.
                deadline: i64 = min(limit, event)
                until: i64 = min(pause, deadline - OVERRUN if self.functional else pipeline.end_of_sprint(deadline))
                if self.cycles < until and self._may_sprint():
                    before: i64 = hart.instructions
                    usual = self._run_ahead(count - OVERRUN, until, beside_engines)
                    count -= hart.instructions - before
                    if hart.instructions != before and self._is_at_breakpoint():
                        return AT_BREAKPOINT
                    instruction = decoder.at(hart.pc)
            cycle: i64 = self.cycles if self.functional else pipeline.wait(instruction, usual)
            if usual != 0 and self.observer is not None:
                cycle = self._tell_of_run(instruction.pc, usual)
            if cycle >= limit:
                self._pass_time(limit)
                self.reached_limit = True
                return AT_CYCLE
            if engines.active:
                self._pass_time(cycle)
                if instruction.csr == DMA_CTRL and hart.state == RUNNING and self.is_held(instruction):
                    if not engines.can_progress():
                        return DEADLOCKED
                    self._hold(min(limit, pause), DMA_QUEUE)
                    continue
                if instruction.kind == CSR and self.observer is None and hart.state == RUNNING and not self.functional:
                    skipped: i64 = self._polling.skip(instruction, count, min(limit, pause))
                    count -= skipped
                    self._next_survey += skipped  # no sprint would have gained on those
                    cycle = pipeline.cycle
                    self.port.signal()
                if instruction.layout.may_write:
                    self._surveyed_jobs = _NOT_SURVEYED
            hart.cycle = cycle
            if hart.state == RUNNING:
                self.cycles = cycle + 1
                if errata.concerns(instruction):
                    errata.execute(instruction)
                else:
                    hart.execute(instruction)
                if hart.trapped:
                    errata.after_trap(instruction)
                if not self.functional:
                    pipeline.dispatch(instruction)
                count -= 1
                observer = self.observer
                if observer is not None:
                    self._report(observer, instruction)
                    may_stop = observer.stop_requested or isinstance(observer, Broadcast)
                    if may_stop and hart.state < HALTED and self._stop_requested():
                        return OBSERVER_STOPPED
            elif hart.state == INTERRUPT_DUE:
                self._take_interrupt()
                if self._stop_requested():
                    return OBSERVER_STOPPED
            if self._is_at_breakpoint():
                return ENDED if hart.state >= HALTED else AT_BREAKPOINT
        return ENDED if hart.state >= HALTED else COUNTED

    def _is_at_breakpoint(self) -> bool:
        return self.breakpoint_filter >> (self.hart.pc >> 2 & 31) & 1 != 0 and self.hart.pc in self.breakpoints

    def _is_worth_a_sprint(self, instruction: Instruction) -> bool:
        if self.observer is None:
            return instruction.layout.may_be_usual
        if not self._has_listener or self.engines.busy:
            return False
        if instruction.is_vector:
            self._vector_at = self.hart.instructions
        if not instruction.layout.may_be_usual or 0 <= self.hart.instructions - self._vector_at < _SHORTEST_HEARD_RUN:
            return False
        listener = self._sprint.listener
        return listener is not None and listener.takes_runs()

    def _tell_of_run(self, pc: i64, count: i64) -> i64:
        """Return the cycle of the instruction at `pc`, which follows it."""
        listener = self._sprint.listener
        assert listener is not None
        self._sprint.tell_listener(listener, pc, count)
        return self.cycles if self.functional else self.pipeline.pass_step(count, pc)

    def _may_sprint(self) -> bool:
        pc = self.hart.pc
        is_in_step = self.hart.state == RUNNING and pc & 3 == 0 and (self.functional or self.pipeline.may_sprint(pc))
        return is_in_step and self.errata.allows_sprint(pc)

    def _may_run_beside_engines(self) -> bool:
        hart, engines = self.hart, self.engines
        if self.functional or (hart.mie != 0 and hart.mstatus & MSTATUS_MIE != 0) or hart.pc >= self.memory.itcm_size:
            return False
        if engines.added_are_busy():
            return False
        jobs: i64 = engines.dma.started + engines.matrix.started + engines.dma.finished + engines.matrix.finished
        if jobs != self._surveyed_jobs:
            if hart.instructions < self._next_survey:
                return False
            self._surveyed_jobs, self._knows_footprint = jobs, engines.footprint.survey()
            cost: i64 = _INSTRUCTIONS_A_DESCRIPTOR * engines.footprint.effort
            self._next_survey = max(self._next_survey, hart.instructions - _MOST_SAVED_UP) + cost
        return self._knows_footprint

    def _run_ahead(self, count: i64, until: i64, beside_engines: bool) -> i64:
        hart = self.hart
        before: i64 = hart.instructions
        self.code.review()
        hart.trapped = False
        if self.functional:
            count = min(count, until - self.cycles)
        usual = self._sprint.run(count, until, beside_engines)
        if beside_engines:
            self.port.signal()
        else:
            self._surveyed_jobs = _NOT_SURVEYED
        if self.functional:
            self.cycles += hart.instructions - before
        elif hart.instructions - before > usual:
            self.cycles = self.pipeline.cycle + 1
        if hart.instructions != before:
            hart.cycle = self.cycles - 1
        return usual

    def _pass_time(self, cycle: i64) -> None:
        if cycle > self.cycles:
            self.cycles = cycle
        if cycle > self.engines.next_cycle:
            self.engines.advance(cycle)
            self.port.signal()

    def is_held(self, instruction: Instruction) -> bool:
        """Whether a CSR instruction would start the DMA while its queue is full."""
        written: i64 = self.hart.read_x(instruction.rs1) | instruction.imm
        return instruction.word >> 12 & 3 != _CSR_CLEAR and self.engines.holds_csr_write(instruction.csr, written)

    def _hold(self, limit: i64, cause: i64) -> None:
        """Skip to the end of the next job, or to `limit`."""
        cycle: i64 = self.engines.advance_until_a_job_ends(limit)
        self._pass_time(cycle)
        self.port.signal()
        if not self.functional:
            self.pipeline.hold(cycle, cause, self.hart.pc)

    def _take_interrupt(self) -> None:
        self.hart.take_interrupt()
        if self.observer is not None:
            self.observer.on_trap(self.hart.cycle, self.hart.trap_pc, self.hart.trap_cause)

    def _report(self, observer: Observer, instruction: Instruction) -> None:
        hart = self.hart
        if hart.trapped:
            observer.on_trap(hart.cycle, instruction.pc, hart.trap_cause)
        elif instruction.kind == CSR and instruction.rd != 0:
            self.engines.report_csr_read(instruction.csr, hart.read_x(instruction.rd), hart.cycle, instruction.pc)
        observer.on_instruction(hart.cycle, instruction.pc, instruction.word, instruction.kind)
        if instruction.kind == WFI and hart.state < WAITING:
            observer.on_wake(hart.cycle)

    def _stop_requested(self) -> bool:
        for observer in self.observers:
            if observer.stop_requested:
                return True
        return False
