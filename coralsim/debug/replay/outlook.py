"""The present cycle as the timing model has it, and the wait for the next instruction.

The model works ahead to each dispatch. So this goes back to the last one, and lets the model idle up to the present.
"""

from dataclasses import dataclass, field
from typing import Any

from coralsim.debug.replay.checkpoints import Moment
from coralsim.debug.replay.timeline import Timeline
from coralsim.events import Observer
from coralsim.isa import kinds
from coralsim.machine import Machine
from coralsim.timing import causes


@dataclass
class Outlook:
    units: dict[str, Any] = field(default_factory=dict)
    bank_users: dict[int, list[str]] = field(default_factory=dict)
    # Each cause with its cycles, from the present one on.
    stalls: list[tuple[int, int]] = field(default_factory=list)
    dispatch_cycle: int = 0
    is_held_by_dma: bool = False


class _Listener(Observer):
    def __init__(self, machine: Machine, outlook: Outlook) -> None:
        super().__init__()
        self._inspect, self._dtcm = machine.inspect, machine.config.dtcm
        self._outlook = outlook

    def on_stall(self, cycle: int, pc: int, cause: int, cycles: int) -> None:
        self._outlook.stalls.append((cause, cycles))

    def on_access(self, cycle: int, agent: int, pc: int, address: int, size: int, is_write: bool) -> None:
        if self._dtcm.holds(address):
            use = f"{self._inspect.agent_name(agent)} {'writes' if is_write else 'reads'} {address:#x}"
            self._outlook.bank_users.setdefault(self._inspect.bank_of(address), []).append(use)


def look_ahead(timeline: Timeline) -> Outlook:
    machine, now, outlook = timeline.machine, timeline.now, Outlook()
    pipeline, instruction = machine.pipeline, machine.inspect.instruction_at(machine.pc)
    listener = _Listener(machine, outlook)
    outlook.is_held_by_dma = instruction.kind == kinds.CSR and machine.execution.runner.is_held(instruction)
    with timeline.excursion():
        timeline.seek(Moment(now.instructions))
        pipeline.hold(now.cycle, causes.SLEEP, machine.pc)
        outlook.units = pipeline.describe(instruction)
        if outlook.units["lsu_bank"] is not None:
            outlook.bank_users[outlook.units["lsu_bank"]] = ["LSU"]
        with timeline.observed_by(listener):
            outlook.dispatch_cycle = pipeline.wait(instruction)
    with timeline.excursion(), timeline.observed_by(listener):
        machine.engines.advance(now.cycle + 1)
    return outlook
