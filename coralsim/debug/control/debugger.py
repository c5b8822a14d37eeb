"""The debugger's core: run forward or backward to the next reason to stop."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from coralsim.debug.control.points import Hit, Points, Watchpoint
from coralsim.debug.control.probe import Event
from coralsim.debug.dwarf.info import DebugInfo
from coralsim.debug.replay.checkpoints import Moment
from coralsim.debug.replay.timeline import BEFORE_START, END, START, Edit, Timeline
from coralsim.errors import CoralsimError
from coralsim.machine import DEFAULT_MAX_CYCLES, Machine, Result
from coralsim.machine.execution import FOREVER
from coralsim.machine.result import Diagnostic

if TYPE_CHECKING:
    from coralsim.check import Checker

# Going backward, ever longer windows of instructions are replayed and searched.
_FIRST_WINDOW = 64
_LONGEST_WINDOW = 1 << 20

Reason = Literal["arrived", "hit", "interrupted", "start", "halted", "fault", "limit"]


@dataclass
class Stop:
    """A `hit` has hits, findings or both. The last three reasons have a result."""

    reason: Reason
    hits: list[Hit] = field(default_factory=list)
    findings: list[Diagnostic] = field(default_factory=list)
    result: Result | None = None


class Debugger:
    def __init__(
        self, machine: Machine, max_cycles: int = DEFAULT_MAX_CYCLES, checker: "Checker | None" = None
    ) -> None:
        self.machine = machine
        self.max_cycles = max_cycles
        self.checker = checker
        self.timeline = Timeline(machine)
        self.points = Points(machine)
        # Asked between short stretches of a run.
        self.is_interrupted: Callable[[], bool] = lambda: False
        self.on_replayed_edit: Callable[[Edit], None] = lambda edit: None
        # How the run ends, once it has been there.
        self.ending: Result | None = None
        if checker is not None:
            checker.stop_on_error = True
        with self.timeline.excursion():
            machine.step(0)  # to refuse a program that cannot run

    @cached_property
    def info(self) -> DebugInfo:
        return DebugInfo(self.machine.program)

    def set_register(self, name: str, value: int | bytes) -> None:
        self._edit(lambda: self.machine.registers.__setitem__(name, value), f"${name}")

    def write_memory(self, address: int, data: bytes) -> None:
        self._edit(lambda: self.machine.write(address, data), self.machine.program.describe(address))

    def _edit(self, apply: Callable[[], None], description: str) -> None:
        self.timeline.edit(apply, description)
        self.ending = None

    def restart(self) -> None:
        self.timeline.restart()
        self.ending = None

    def forward(self, goal: Moment = END, until: int = FOREVER, addresses: Set[int] = frozenset()) -> Stop:
        """The run has `arrived` once it is at `goal`, at the start of the cycle `until`, or at one of `addresses`."""
        if self.machine.finished:
            raise CoralsimError("the program has ended; go back with reverse-continue, or start again with run")
        for stop in self._search(goal, until, self.max_cycles, addresses):
            if stop.reason == "hit":
                stop.hits = self.points.count(stop.hits)
                if not stop.hits and not stop.findings:
                    continue
            if stop.result is not None:
                self.ending = stop.result
                if stop.reason == "fault":
                    self._return_to_fault(stop.result)
            return stop
        return Stop("arrived")

    def go_to_cycle(self, cycle: int) -> Stop:
        """Go to a cycle, past all breakpoints. Only the program's end, its limit or Ctrl-C stops it short."""
        if cycle <= self.timeline.now.cycle:
            self.timeline.seek_cycle(cycle)
            return Stop("arrived")
        points, self.points = self.points, Points(self.machine)
        try:
            stop = self.forward(until=cycle)
            while stop.reason == "hit":
                stop = self.forward(until=cycle)
        finally:
            self.points = points
        return stop

    def _search(
        self, goal: Moment, until: int, limit: int, addresses: Set[int], quietly: bool = False
    ) -> Iterator[Stop]:
        """Run on, and yield each stop while the machine is at it."""
        timeline, points = self.timeline, self.points
        points.arm()
        breakpoints = points.addresses | addresses
        while (before := timeline.now) < goal and before.cycle < until:
            if self.is_interrupted():
                yield Stop("interrupted")
            step = min(goal, Moment(before.instructions + 1)) if points.needs_single_steps else goal
            known = len(self.machine.inspect.findings)
            result, has_arrived, events = self._advance(step, until, limit, breakpoints)
            hits, findings = points.hits(events, has_arrived), self._errors_after(known)
            if timeline.now != before and (edits := timeline.replay_edits()):
                points.arm()
                for edit in () if quietly else edits:
                    self.on_replayed_edit(edit)
            if result is not None and result.status != "stopped":
                yield Stop(result.status, hits, findings, result)
                if timeline.now == before:
                    return
            elif hits or findings:
                yield Stop("hit", hits, findings)
            if has_arrived and self.machine.pc in addresses:
                return

    def _advance(
        self, goal: Moment, until: int, limit: int, breakpoints: set[int]
    ) -> tuple[Result | None, bool, list[Event]]:
        """One stretch, ending at the moment of its first event."""
        probe = self.points.probe
        if probe is None:
            return *self.timeline.advance(goal, until, limit, breakpoints), []
        probe.events = []
        with self.timeline.observed_by(probe):
            result, has_arrived = self.timeline.advance(goal, until, limit, breakpoints)
        first = min(map(moment_after, probe.events), default=END)
        events = [event for event in probe.events if moment_after(event) == first]
        if not events or first == self.timeline.now or events[0].in_instruction:
            return result, has_arrived, events
        # The machine stops only after an instruction, which may be long after an engine's event.
        self.timeline.seek(first)
        return None, False, events

    def _errors_after(self, known: int) -> list[Diagnostic]:
        if self.checker is None or not self.checker.stop_on_error:
            return []
        return [each for each in self.machine.inspect.findings[known:] if each.severity == "error"]

    def _return_to_fault(self, result: Result) -> None:
        """Go to just before the instruction that is to blame, where the user can look, mend and try again."""
        ending = result.diagnostics[-1]
        traps = [call for call in self.timeline.calls if call.is_trap]
        if ending.kind == "ebreak" or self.machine.inspect.is_asleep:
            self.timeline.seek(Moment(self.machine.instructions - 1))
        elif "mcause" in ending.details and traps:
            self.timeline.seek(Moment(traps[-1].instructions))

    def backward(self, floor: Moment = BEFORE_START) -> Stop:
        """The run has `arrived` once it is at `floor`, or is at the `start` if that comes first."""
        if self.is_interrupted():
            return Stop("interrupted")
        origin = self.timeline.now
        while (stop := self._search_backward(max(floor, START))) is not None:
            stop.hits = self.points.count(stop.hits)
            if stop.reason != "hit" or stop.hits or stop.findings:
                return stop
        self.points.arm()
        hits = self.points.count(self.points.hits([], has_arrived=self.timeline.now < origin))
        return Stop("hit" if hits else "start" if floor < START else "arrived", hits)

    def _search_backward(self, floor: Moment) -> Stop | None:
        """Go to the last stop before now and after `floor`, or else to `floor`."""
        timeline, window = self.timeline, _FIRST_WINDOW
        origin = ceiling = timeline.now
        while self.points or self._errors_after(0):
            low = max(floor, Moment(ceiling.instructions - window))
            timeline.seek(low)
            low_moment, last, last_moment = timeline.now, None, START
            for stop in self._search(ceiling, FOREVER, FOREVER, frozenset(), quietly=True):
                if stop.reason == "interrupted":
                    timeline.seek(ceiling)
                    return stop
                for moment, part in self._as_seen_backward(stop):
                    if last is not None and moment == last_moment:
                        last.hits += part.hits
                        last.findings += part.findings
                    elif last_moment <= moment < origin:
                        last, last_moment = part, moment
            if last is not None:
                timeline.seek(last_moment)
                return last
            if low == floor:
                break
            ceiling, window = low_moment, min(4 * window, _LONGEST_WINDOW)
            timeline.seek(ceiling)
        timeline.seek(floor)
        return None

    def _as_seen_backward(self, stop: Stop) -> Iterator[tuple[Moment, Stop]]:
        """A watchpoint stops before its write, with its values swapped. All else stops where it does forward."""
        now = self.timeline.now
        others = []
        for hit in stop.hits:
            if isinstance(hit.point, Watchpoint):
                before = Moment(now.instructions - 1) if hit.event is None else moment_before(hit.event)
                yield before, Stop("hit", [hit._replace(old=hit.new, new=hit.old)])
            else:
                others.append(hit)
        if others or stop.findings:
            yield now, Stop("hit", others, stop.findings)


def moment_after(event: Event) -> Moment:
    return Moment(event.instructions, event.cycle + (not event.in_instruction))


def moment_before(event: Event) -> Moment:
    return Moment(event.instructions - event.in_instruction, event.cycle)
