"""Finds out that the core is in a loop that cannot end, and takes it straight to the end of the run.

That is so if one trip leaves everything as it found it: registers, memory, devices and the pipeline. Only a register
that the loop does nothing with but add a constant to may differ.
"""

from collections.abc import Iterator
from typing import Any

from coralsim.config.devices import CLINT
from coralsim.core.hart import RUNNING
from coralsim.core.instruction import Instruction
from coralsim.events import HOST, Observer
from coralsim.isa import csrs
from coralsim.machine.calls import RETURN_ADDRESS
from coralsim.machine.runner import COUNTED, Runner
from coralsim.memory.memory import UNMAPPED

_MOST_INSTRUCTIONS = 300
# The pipeline can take several trips to come round.
_MOST_TRIPS = 8
_CLOCKS = (csrs.MCYCLE, csrs.MCYCLEH, csrs.MINSTRET, csrs.MINSTRETH)
_COUNTS = ("cycle", "instructions", "minstret_offset", "trap_instruction", "traps_in_a_row")


class _Witness(Observer):
    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self._runner = runner
        self.executed: list[Instruction] = []
        self.looks_outside = False

    def on_instruction(self, cycle: int, pc: int, word: int, kind: int) -> None:
        self.executed.append(instruction := self._runner.decoder.at(pc))
        self.looks_outside |= instruction.csr in _CLOCKS or instruction.layout.is_plugged

    def on_access(self, cycle: int, agent: int, pc: int, address: int, size: int, is_write: bool) -> None:
        # All that a plug-in's device depends on is in the state that is compared.
        is_added = self._runner.engines.devices.added_at(address) is not None
        is_device = self._runner.memory.region(address, size) == UNMAPPED and not is_added
        is_watched = is_write and self._runner.memory.is_watched(address, size)
        self.looks_outside |= agent == HOST or is_watched or (is_device and (is_write or CLINT.holds(address)))


def skip_endless_loop(runner: Runner, last_cycle: int) -> bool:
    """If the program is in a loop that can never end, skip ahead in it, and return True.

    To find out, this executes a few instructions, but none in `last_cycle` or later.
    """
    if runner.observers or runner.breakpoints - {RETURN_ADDRESS} or runner.engines.active:
        return False
    witness = _Witness(runner)
    runner.observe([witness], True, False)
    try:
        # The registers rule out nearly every loop, and cost far less to compare than the whole state.
        if not any(_only_counts(*trip) for trip in _trips(runner, witness, last_cycle)):
            return False
        before = _state(runner)
        for trip in _trips(runner, witness, last_cycle):
            if _only_counts(*trip) and _comes_round(before, after := _state(runner)):
                _repeat(runner, before, after, last_cycle)
                return True
    finally:
        runner.observe([], False, False)
    return False


def _trips(runner: Runner, witness: _Witness, last_cycle: int) -> Iterator[tuple[int, list[Instruction]]]:
    """At each return to the present pc: a bit for each x register that now differs, and all that has executed."""
    hart, witness.executed = runner.hart, []
    start, before, trips = hart.pc, list(hart.x), 0
    while len(witness.executed) < _MOST_INSTRUCTIONS and trips < _MOST_TRIPS:
        if hart.state != RUNNING or runner.run(1, last_cycle) != COUNTED or witness.looks_outside:
            return
        if hart.pc == start:
            trips += 1
            yield sum(1 << number for number, value in enumerate(hart.x) if value != before[number]), witness.executed


def _only_counts(changed: int, executed: list[Instruction]) -> bool:
    users = (each for each in executed if (each.x_reads | each.x_writes) & changed)
    return all(each.row.operation == "addi" and each.rd == each.rs1 for each in users)


def _state(runner: Runner) -> dict[str, Any]:
    parts = {"engines": runner.engines.save(), "memory": runner.memory.save(), "pipeline": runner.pipeline.save()}
    return {"cycles": runner.cycles, "hart": runner.hart.save(), **parts}


def _comes_round(before: dict[str, Any], after: dict[str, Any]) -> bool:
    def lasting(state: dict[str, Any]) -> object:
        hart = {name: value for name, value in state["hart"].items() if name not in (*_COUNTS, "x")}
        return hart, state["engines"], state["memory"], state["pipeline"]["model"], state["pipeline"]["vector_divider"]

    return after["cycles"] > before["cycles"] and lasting(before) == lasting(after)


def _repeat(runner: Runner, before: dict[str, Any], after: dict[str, Any], last_cycle: int) -> None:
    period = after["cycles"] - before["cycles"]
    times = max((last_cycle - after["cycles"]) // period - 1, 0)
    old, new = before["hart"], after["hart"]
    counts = {name: new[name] + times * (new[name] - old[name]) for name in _COUNTS}
    registers = [(now + times * (now - then)) & 0xFFFF_FFFF for then, now in zip(old["x"], new["x"], strict=True)]
    runner.hart.restore({**new, **counts, "x": registers})
    runner.cycles += times * period
    runner.pipeline.cycle += 0 if runner.functional else times * period
