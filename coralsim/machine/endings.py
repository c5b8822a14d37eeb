"""What the end of a run means: upstream's exit conventions, and the words for each kind of failure."""

from typing import NamedTuple

from coralsim.config.devices import EXTERNAL_INTERRUPT_BIT, TIMER_INTERRUPT_BIT
from coralsim.core.bits import signed
from coralsim.core.causes import CAUSE_NAMES, ECALL, INTERRUPT_BIT
from coralsim.core.hart import AT_EBREAK, HALTED, HUNG, WAITING
from coralsim.engines.engine import NEVER
from coralsim.machine.runner import Runner
from coralsim.memory.memory import BUS_ERROR
from coralsim.program import Program

# Start-up code stores this at `_ret` before main runs.
MAIN_RUNNING = 0x0BADD00D

_RECURRING_TRAPS = 3
_RECENT_INSTRUCTIONS = 100_000


class Ending(NamedTuple):
    """`kind` is that of the diagnostic, and empty for a clean end."""

    kind: str
    message: str
    pc: int
    exit_code: int | None = None
    cause: int | None = None
    # Of an erratum.
    case: str = ""


def explain_end(runner: Runner, program: Program, exit_code: int | None) -> Ending:
    """Say why a hart has stopped for good. `exit_code` is what the guest gave the host, if anything."""
    hart = runner.hart
    if exit_code is not None:
        return Ending("exit" if exit_code else "", f"the program exited with status {exit_code}", hart.pc, exit_code)
    if runner.engines.dma.runaway_pc >= 0:
        return Ending("dma-runaway", runner.engines.dma.last_problem, hart.pc)
    if hart.state == HUNG:
        return Ending("erratum", hart.trap_message, hart.trap_pc, case=runner.errata.case)
    symbol = program.find_symbol("_ret")
    stored = BUS_ERROR if symbol is None else runner.memory.peek(symbol.address, 4)
    returned = None if stored in (BUS_ERROR, MAIN_RUNNING) else signed(stored)
    if returned and hart.state in (HALTED, AT_EBREAK):
        return Ending("exit", f"main returned {returned}", hart.pc, returned)
    if hart.state == HALTED:
        return Ending("", "mpause" if returned is None else "main returned 0", hart.pc, returned or 0)
    if hart.state == AT_EBREAK and (not hart.in_handler or hart.trap_cause & INTERRUPT_BIT):
        early = " before main returned" if stored == MAIN_RUNNING else ""
        return Ending("ebreak", f"the program gave up with ebreak{early}{_engine_problems(runner)}", hart.pc, cause=25)
    name = CAUSE_NAMES[hart.trap_cause]
    fate = "the trap handler then ended in ebreak" if hart.state == AT_EBREAK else "no trap handler is installed"
    message = f"{hart.trap_message} (mcause {hart.trap_cause & 0xFF}; {fate})"
    return Ending(name.replace(" ", "-"), message, hart.trap_pc, cause=hart.trap_cause)


def explain_deadlock(runner: Runner) -> Ending:
    hart, dma, matrix = runner.hart, runner.engines.dma, runner.engines.matrix
    polling = f"the DMA polls for a value that nothing will write (descriptor at {dma.descriptor_address:#x})"
    if hart.state != WAITING:
        return Ending("deadlock", f"this start waits for room in the DMA's queue, but {polling}", hart.pc)
    devices = runner.engines.devices
    if (devices.clint.next_cycle != NEVER or devices.clint.expired) and not hart.mie & TIMER_INTERRUPT_BIT:
        why = "the timer interrupt is not enabled; set bit 7 of mie"
    elif not (dma.interrupts or matrix.interrupts):
        why = _why_no_source(runner)
    elif not hart.mie & EXTERNAL_INTERRUPT_BIT:
        why = "the external interrupt is not enabled; set bit 11 of mie"
    elif dma.interrupts and dma.jobs:
        why = polling
    else:
        why = "no engine that raises an interrupt is busy"
    return Ending("deadlock", f"nothing can wake this wfi: {why}", hart.pc - 4)


def _why_no_source(runner: Runner) -> str:
    enabled, plic = runner.hart.mie, runner.engines.devices.plic
    if plic.enabled and not enabled & EXTERNAL_INTERRUPT_BIT:
        return "the external interrupt is not enabled; set bit 11 of mie"
    if plic.enabled and (plic.lines | plic.pending) & plic.enabled:
        return "the PLIC holds back its line, which needs a priority above the threshold, and its last claim completed"
    for engine in runner.engines.added:
        if engine.interrupts and engine.started and not runner.engines.is_heard(engine):
            return f"the PLIC does not have the line of the {engine.name} enabled, which is {engine.behaviour.line}"
        if engine.interrupts and runner.engines.is_heard(engine):
            return f"the {engine.name} is idle, and its line is not raised"
    if plic.enabled:
        return "no line of the PLIC is raised; from Python, call Machine.set_interrupt_line and run on"
    has_switches = runner.hart.engine_csrs is runner.port
    engines = "set dma.interrupt=true or matrix.interrupt=true" if has_switches else "poll the DMA, which raises none"
    return f"no interrupt has a source; {engines}, set mtimecmp, or end with mpause"


def explain_limit(runner: Runner, program: Program, limit: int, is_endless: bool) -> Ending:
    unit = "instructions" if runner.functional else "cycles"
    advice = (
        "it is in a loop that cannot end" if is_endless else "if it needs longer, raise the limit with --max-cycles"
    )
    message = f"still running after {limit:,} {unit}; {_trap_in_the_way(runner, program, is_endless) or advice}"
    return Ending("limit", message + _engine_problems(runner), runner.hart.pc)


def _trap_in_the_way(runner: Runner, program: Program, is_endless: bool) -> str:
    hart = runner.hart
    since = hart.instructions - hart.trap_instruction
    is_interrupt = bool(hart.trap_cause & INTERRUPT_BIT)
    recurs = hart.traps_in_a_row >= _RECURRING_TRAPS and since < _RECENT_INSTRUCTIONS
    is_parked = hart.in_handler and (is_endless or not is_interrupt or since > _RECENT_INSTRUCTIONS)
    # A timer that ticks, or a system call in a loop, is how a program may well be meant to run.
    is_routine = (is_interrupt or hart.trap_cause == ECALL) and not is_endless
    if not (recurs and not is_routine) and not (is_parked and not recurs):
        return ""
    place = f"{hart.trap_pc:#x}" + f" in {program.describe(hart.trap_pc)}" * bool(program.symbol_at(hart.trap_pc))
    fate = "keeps recurring, since its handler returns to it" if recurs else "led to a handler that has not returned"
    return f"the {CAUSE_NAMES[hart.trap_cause]} at {place} {fate}: {hart.trap_message}"


def _engine_problems(runner: Runner) -> str:
    return "".join(
        f". Earlier, a start of the {engine.name} came to nothing: {engine.last_problem}"
        for engine in runner.engines.all
        if engine.last_problem
    )
