"""One program on one machine: running it in slices, saying how it stands, and saving and restoring it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import coralsim
from coralsim.config import Config
from coralsim.core.errata import Erratum
from coralsim.core.hart import HALTED, HUNG, INTERRUPT, MEMORY_FAULT, RUNNING, VECTOR_TRAP, VSTART
from coralsim.engines.accelerator import Accelerator
from coralsim.engines.dma import Dma
from coralsim.events import HOST
from coralsim.machine import runner as outcomes
from coralsim.machine.calls import RETURN_ADDRESS
from coralsim.machine.companion import Companion
from coralsim.machine.early_inputs import EarlyInput, after_start_up, exposed_parts, write_again
from coralsim.machine.endings import Ending, explain_deadlock, explain_end, explain_limit
from coralsim.machine.endless import skip_endless_loop
from coralsim.machine.errata.watch import ErrataListener
from coralsim.machine.guest_files import GuestFiles
from coralsim.machine.host import Host
from coralsim.machine.interruption import deferred_interrupt
from coralsim.machine.result import Diagnostic, Result, Severity, Status, locate
from coralsim.machine.runner import Runner
from coralsim.machine.snapshot import Snapshot
from coralsim.memory.memory import BUS_ERROR, DDR, EXTMEM
from coralsim.program import Program
from coralsim.timing.targets import TO_DDR, TO_DEVICE, TO_EXTMEM

if TYPE_CHECKING:
    from coralsim.machine.plugins.port import Plugins

FOREVER = 1 << 55
MOST_WARNINGS = 100
NOT_ON_A_CHIP = "the engine CSRs that it uses exist on no chip; `--machine chip` has only what is built"
NO_DRAM = "dram.latency made no difference: on the chip, EXTMEM is SRAM, whose latency is extmem.latency"
WRITTEN_AGAIN = (
    "start-up code wiped an input, and coralsim wrote it again before main; on hardware it would be lost, "
    "so put it in .data, as DTCM_DATA does"
)

# Short enough for Ctrl-C and progress to feel immediate.
_SLICE_CYCLES = 5_000 if coralsim._UNCOMPILED_BECAUSE else 500_000
_UNTIMED = {"memory faults": MEMORY_FAULT, "interrupts": INTERRUPT, "vstart": VSTART, "vector traps": VECTOR_TRAP}
_STOP_REASONS = {
    outcomes.COUNTED: "step",
    outcomes.AT_CYCLE: "cycle",
    outcomes.AT_BREAKPOINT: "breakpoint",
    outcomes.OBSERVER_STOPPED: "observer",
}


class _ErrataWarnings(ErrataListener):
    def __init__(self, execution: "Execution") -> None:
        self._execution = execution

    def on_erratum(self, pc: int, case: Erratum, message: str) -> None:
        self._execution.warn("erratum", message, pc, {"case": case.case})


class Execution:
    def __init__(self, config: Config, functional: bool, files: GuestFiles, companions: list[Companion]) -> None:
        self.companions = companions
        self.config = config
        self.runner = Runner(config, functional)
        self.runner.errata.listener = _ErrataWarnings(self)
        self.host = Host(self.runner.memory, files, self._exit_with, self._warn_of_host_call, self._report_host_access)
        self.runner.engines.devices.on_text = self.host.emit
        self.program = Program(entry=0, segments=(), name="the empty machine")
        self.diagnostics: tuple[Diagnostic, ...] = ()
        self.exit_code: int | None = None
        self.calling = False
        self.begun = False
        self.early_inputs: list[EarlyInput] = []
        self.wrote_again = False
        self.hopeless: Ending | None = None  # set by an observer that stops the run because it can never end
        self.plugins = self._plug_in() if config.additions else None
        self.blank = self.snapshot()

    def _plug_in(self) -> "Plugins":
        from coralsim.machine.plugins.port import Plugins

        self.runner.hart.plugins = plugins = Plugins(self.config, self.runner, self._describe)
        return plugins

    def _describe(self, pc: int) -> str:
        return self.diagnose("", "", pc, "error", 0, {}).place

    def use_program(self, program: Program) -> None:
        self.program = program
        self.runner.memory.clear_watches()
        self.host.connect(program)

    def hold_if_early(self, address: int, content: bytes) -> None:
        """Keep a write of the host's, if start-up code has yet to finish and could wipe it."""
        program = self.program
        if self.calling or not (parts := tuple(exposed_parts(program, address, content))):
            return
        here, start = program.symbol_at(self.runner.hart.pc), program.symbol_at(program.entry)
        is_in_start_up = here and start and here[0] == start[0] and after_start_up(program)
        if self.runner.hart.instructions == 0 or (is_in_start_up and self.runner.hart.state < HALTED):
            self.early_inputs += parts

    def run(
        self, count: int, until: int, limit: int, breakpoints: set[int], progress: Callable[[], None] | None
    ) -> Result:
        runner, hart = self.runner, self.runner.hart
        stops = breakpoints | {RETURN_ADDRESS} if self.calling else set(breakpoints)
        handovers = after_start_up(self.program) if self.early_inputs else set()
        self.early_inputs = self.early_inputs if handovers else []
        runner.set_breakpoints(stops | handovers)
        for observer in runner.observers:
            observer.stop_requested = False
        # The loop looks for a breakpoint on arriving at an instruction, and nothing arrives at the first.
        at_first_breakpoint = not self.begun and count == FOREVER and hart.pc in breakpoints
        self.begun = True
        self.hopeless = None
        if hart.state < HALTED:
            self.exit_code = None  # a write to the pc has revived the program
        if at_first_breakpoint:
            return self.result("stopped", "breakpoint")
        last_instruction, last_cycle = hart.instructions + count, min(until, limit)
        slice_cycles = _SLICE_CYCLES // 10 if runner.observers else _SLICE_CYCLES
        is_endless, next_probe = False, runner.cycles + slice_cycles
        with deferred_interrupt() as interrupted:
            while not interrupted:
                outcome = runner.run(last_instruction - hart.instructions, last_cycle, runner.cycles + slice_cycles)
                if self.early_inputs and hart.pc in handovers:
                    self.wrote_again = write_again(self.early_inputs, self.program, runner.memory)
                    self.early_inputs = []
                    runner.set_breakpoints(stops)
                    if outcome == outcomes.AT_BREAKPOINT and hart.pc not in stops:
                        continue
                if outcome != outcomes.AT_CYCLE or runner.reached_limit:
                    break
                if progress is not None:
                    progress()
                if runner.cycles >= next_probe and count == FOREVER and last_cycle < FOREVER and not is_endless:
                    is_endless, next_probe = skip_endless_loop(runner, last_cycle), 2 * runner.cycles
                    # The probe executes instructions, and one of them may be the function's return.
                    if self.has_returned:
                        break
            if self.has_returned and hart.state < HALTED:
                runner.errata.on_return()
            if self.has_returned:
                hart.stop(RETURN_ADDRESS, HALTED)
        if hart.state == HALTED:
            for companion in self.companions:
                companion.on_halt()
        if hart.state >= HALTED:
            return self.standing()
        if self.hopeless is not None:
            return self._conclude("fault", self.hopeless)
        if outcome == outcomes.DEADLOCKED:
            return self._conclude("fault", explain_deadlock(runner))
        if outcome == outcomes.AT_CYCLE and limit < until:
            return self._conclude("limit", explain_limit(runner, self.program, limit, is_endless))
        return self.result("stopped", _STOP_REASONS[outcome])

    def standing(self) -> Result:
        hart = self.runner.hart
        if hart.state < HALTED:
            return self.result("stopped", "paused")
        if self.has_returned:
            return self.result("halted", "the function returned")
        ending = explain_end(self.runner, self.program, self.exit_code)
        return self._conclude("fault" if ending.kind else "halted", ending)

    @property
    def has_returned(self) -> bool:
        return self.calling and self.runner.hart.pc == RETURN_ADDRESS and self.runner.hart.state != HUNG

    @property
    def cycles(self) -> int | None:
        return None if self.runner.functional else self.runner.cycles

    def _conclude(self, status: Status, ending: Ending) -> Result:
        if not ending.kind:
            return self.result(status, ending.message, ending.exit_code)
        details: dict[str, Any] = {} if ending.cause is None else {"mcause": ending.cause}
        details |= {"case": ending.case} if ending.case else {}
        diagnostic = self.diagnose(ending.kind, ending.message, ending.pc, "error", self.runner.hart.cycle, details)
        return self.result(status, ending.message, ending.exit_code, (diagnostic,))

    def result(
        self, status: Status, reason: str, exit_code: int | None = None, last: tuple[Diagnostic, ...] = ()
    ) -> Result:
        runner, cycles = self.runner, self.cycles
        dma, matrix = runner.engines.dma, runner.engines.matrix
        assumptions = () if cycles is None else self._assumptions()
        assumptions += ("later core",) * (self.config["core.revision"] == "later")
        return Result(
            status=status,
            reason=reason,
            cycles=cycles,
            instructions=runner.hart.instructions,
            pc=runner.hart.pc,
            exit_code=exit_code,
            output=self.host.output.decode(errors="replace"),
            diagnostics=self.diagnostics + last,
            dma_busy_cycles=None if cycles is None else dma.busy_cycles_at(cycles),
            matrix_busy_cycles=None if cycles is None else matrix.busy_cycles_at(cycles),
            assumptions=assumptions,
            notes=self.program.notes + self._notes(assumptions) + (WRITTEN_AGAIN,) * self.wrote_again,
        )

    def _notes(self, assumptions: tuple[str, ...]) -> tuple[str, ...]:
        if self.runner.engines.used_csrs:
            return (NOT_ON_A_CHIP,)
        uses_only_sram = "SRAM" in assumptions and "DRAM" not in assumptions
        return (NO_DRAM,) if uses_only_sram and "dram.latency" in self.config.changes else ()

    def _assumptions(self) -> tuple[str, ...]:
        """The parts whose assumed timing the cycles so far rest on."""
        pipeline, dma, tiles = self.runner.pipeline, self.runner.engines.dma, self.runner.hart.tiles
        movers: list[Dma | Accelerator] = [dma, *self.runner.engines.added]
        extmem, ddr = (
            pipeline.has_used(target) or any(each.bytes_read[region] or each.bytes_written[region] for each in movers)
            for target, region in ((TO_EXTMEM, EXTMEM), (TO_DDR, DDR))
        )
        assumed = {
            "SRAM": extmem and self.config.is_chip,
            "DRAM": ddr or (extmem and not self.config.is_chip),
            "outstanding reads": self.config["lsu.outstanding_reads"] > 1 and (extmem or ddr),
            "devices": dma.used_devices or pipeline.has_used(TO_DEVICE),
            "DMA": dma.started,
            "matrix engine": self.runner.engines.matrix.started,
            "Zvt unit": tiles is not None and tiles.used,
            **{part: self.runner.hart.untimed & bit for part, bit in _UNTIMED.items()},
        }
        return (
            *(part for part, used in assumed.items() if used),
            *(self.plugins.assumptions() if self.plugins else ()),
        )

    def diagnose(
        self, kind: str, message: str, pc: int, severity: Severity, cycle: int, details: dict[str, Any]
    ) -> Diagnostic:
        word = self.runner.memory.peek(pc, 4)
        place = locate(self.program, pc, None if word == BUS_ERROR else word, self.config)
        timed_cycle = None if self.runner.functional else cycle
        return Diagnostic(kind, message, severity=severity, cycle=timed_cycle, details=details, **place)

    def _exit_with(self, code: int) -> None:
        self.exit_code = code
        self.runner.hart.stop(self.runner.hart.pc - 4, HALTED)

    def _warn_of_host_call(self, kind: str, message: str) -> None:
        self.warn(kind, message, self.runner.hart.pc - 4, {})

    def warn(self, kind: str, message: str, pc: int, details: dict[str, Any]) -> None:
        earlier = [each.message for each in self.diagnostics if each.severity == "warning"]
        if message not in earlier and len(earlier) < MOST_WARNINGS:
            self.diagnostics += (self.diagnose(kind, message, pc, "warning", self.runner.hart.cycle, details),)

    def _report_host_access(self, address: int, size: int, is_write: bool) -> None:
        hart, observer = self.runner.hart, self.runner.observer
        if observer is not None:
            observer.on_access(hart.cycle, HOST, hart.pc - 4, address, size, is_write)

    def snapshot(self) -> Snapshot:
        runner = self.runner
        host, output = self.host.save()
        state = {
            "functional": runner.functional,
            "cycles": runner.cycles,
            "hart": runner.hart.save(),
            "engines": runner.engines.save(),
            "pipeline": runner.pipeline.save(),
            "errata": runner.errata.save(),
            "plugins": self.plugins and self.plugins.save(),
            "host": host,
            "exit_code": self.exit_code,
            "calling": self.calling,
            "begun": self.begun,
            "wrote_again": self.wrote_again,
        }
        contents = state, runner.memory.save(), output, self.diagnostics, tuple(self.early_inputs)
        return Snapshot(self.cycles, runner.hart.instructions, self.config, self.program, *contents)

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.program is not self.program:
            self.use_program(snapshot.program)
        self.runner.memory.restore(snapshot._pages)
        self._restore_all_but_memory(snapshot)

    def fork(self) -> "Execution":
        """A copy that can go on from here, with an empty pipeline. It has no files, and nobody reads what it prints."""
        runner = self.runner
        copy = Execution(self.config, runner.functional, GuestFiles(None), [])
        parts = {
            "cycles": runner.cycles,
            "hart": runner.hart.save(),
            "engines": runner.engines.save(),
            "pipeline": None,
            "plugins": self.plugins and self.plugins.save(),
        }
        state = {**copy.blank._state, **parts}
        copy.restore(replace(copy.blank, program=self.program, _state=state, _pages=runner.memory.save()))
        return copy

    def restart_at(self, pc: int) -> None:
        """Reset the core, the engines, the counters and the output. Memory and open files stay."""
        kept, _ = self.host.save()
        self._restore_all_but_memory(self.blank)
        self.host.restore(kept, ())
        self.host.deliver_again()
        self.runner.hart.stop(pc, RUNNING)

    def _restore_all_but_memory(self, snapshot: Snapshot) -> None:
        runner, state = self.runner, snapshot._state
        runner.cycles = state["cycles"]
        runner.hart.restore(state["hart"])
        runner.errata.restore(state.get("errata", {}))
        runner.engines.restore(state["engines"])
        runner.pipeline.restore(state.get("pipeline") or {**self.blank._state["pipeline"], "cycle": state["cycles"]})
        if self.plugins:
            self.plugins.restore(state.get("plugins"))
        self.host.restore(state["host"], snapshot._output)
        self.diagnostics = snapshot._diagnostics
        self.exit_code, self.calling = state["exit_code"], state["calling"]
        self.begun, self.wrote_again = state["begun"], state.get("wrote_again", False)
        self.early_inputs = list(snapshot._early_inputs)
