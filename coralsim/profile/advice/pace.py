"""What sets the pace of a vector loop, found by timing one of its trips again with each suspect taken away."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from coralsim.profile.causes import ASSUMED, added, main_stall
from coralsim.profile.figures import Figures, Finding
from coralsim.profile.recording.trips import Trip, Trips
from coralsim.timing.rehearsal import NO_UNIT, Performance, Rehearsal
from coralsim.timing.vector import uop

_NOTABLE_LOOP = 0.1
_MOST_LOOPS = 2
# A suspect is guilty if the trip takes less than this share of its cycles without it.
_NOTABLE_GAIN = 0.9
_MOST_SUSPECTS = 48
_ALL_REGISTERS = (1 << 32) - 1
_STALLS = ("vector_queue", "lsu", "zvt_unit", "operand")


class _Unit(NamedTuple):
    name: str
    advice: str


_LSU = _Unit("the LSU", "It moves one 16-byte row a cycle: use unit strides, aligned rows and larger groups.")
_FEWER = "Only fewer or narrower operations on it will help."
_ALUS, _FLOATS = _Unit("the two vector ALUs", _FEWER), _Unit("the two vector float units", _FEWER)
_UNITS = {
    **dict.fromkeys((uop.ADD, uop.LOGIC, uop.COMPARE), _ALUS),
    uop.MULTIPLY: _Unit("the two vector multipliers", _FEWER),
    uop.PERMUTE: _Unit("the permutation unit", "Arrange the data in memory, or load it at another offset."),
    **dict.fromkeys(
        (uop.REDUCE, uop.FLOAT_REDUCE), _Unit("the reduction unit", "Add up in a vector, and reduce after the loop.")
    ),
    **dict.fromkeys((uop.DIVIDE, uop.FLOAT_DIVIDE), _Unit("the vector divider", "Shift, or multiply by a reciprocal.")),
    uop.TILE: _Unit("the Zvt unit", "Move tiles in and out less often, and multiply whole tiles."),
}


def vector_paces(report: Figures, trips: Trips) -> Iterator[Finding]:
    """The kind of each is the stall that it explains."""
    at = report.code.at
    loops = [
        (added(at[site.pc].cycles_by_cause for site in trip.sites), trip)
        for trip in trips.found.values()
        if all(site.pc in at for site in trip.sites) and any(each.unit != NO_UNIT for each in trip.performances)
    ]
    for by_cause, trip in sorted(loops, key=lambda loop: -sum(loop[0].values()))[:_MOST_LOOPS]:
        cycles, cause = sum(by_cause.values()), main_stall(by_cause)
        if cycles >= _NOTABLE_LOOP * report.cycles and cause in _STALLS:
            yield from _Loop(report, trip, trips.rehearsal, cycles, cause).explain()


def _unit_of(performance: Performance) -> _Unit | None:
    if performance.operation.is_memory:
        return _LSU
    return None if performance.unit == NO_UNIT else _UNITS.get(performance.unit, _FLOATS)


class _Loop:
    def __init__(self, report: Figures, trip: Trip, rehearsal: Rehearsal, cycles: int, cause: str) -> None:
        self._report, self._rehearsal, self._cause = report, rehearsal, cause
        self._steps = trip.performances
        self._count = max(int(site.executed) for site in trip.sites)
        self._measured = cycles / self._count
        self._steady = rehearsal.cycles_a_round(self._steps)

    def explain(self) -> Iterator[Finding]:
        vector = [step for step in self._steps if step.unit != NO_UNIT]
        by_unit = defaultdict(list)
        for step in self._steps:
            if unit := _unit_of(step):
                by_unit[unit].append(step)
        if (best := self._time(vector, _independent)) < _NOTABLE_GAIN * self._steady:
            waiter = self._worst(vector, _independent)
            writer = self._report.code.at[self._writer_for(waiter).instruction.pc]
            source = "its own result of the trip before" if writer.pc == waiter.instruction.pc else writer.place
            advice = "Use several accumulators or larger groups, and put independent work between."
            yield self._finding("A dependency", waiter, f"waits for {source}", best, "with no such waits", advice)
        elif (best := self._time(vector, Performance.needing_no_port)) < _NOTABLE_GAIN * self._steady:
            reader = self._worst(vector, Performance.needing_no_port)
            advice = "Take an operand from a scalar register, so that two instructions start in a cycle."
            yield self._finding("Reading registers", reader, "waits for read ports", best, "with more ports", advice)
        else:
            best, unit = min((self._time(steps, Performance.left_out), unit) for unit, steps in by_unit.items())
            if best < _NOTABLE_GAIN * self._steady:
                user = self._worst(by_unit[unit], Performance.left_out)
                name, without = f"Work on {unit.name}", f"with nothing on {unit.name}"
                yield self._finding(name, user, "costs the most there", best, without, unit.advice)

    def _time(self, changed: list[Performance], change: Callable[[Performance], Performance]) -> float:
        chosen = set(changed)
        return self._rehearsal.cycles_a_round([change(step) if step in chosen else step for step in self._steps])

    def _worst(self, steps: list[Performance], change: Callable[[Performance], Performance]) -> Performance:
        """The one whose change saves most; of equals, the longest."""
        suspects = sorted(steps, key=lambda step: -len(step.demand.uops))[:_MOST_SUSPECTS]
        return min(suspects, key=lambda step: self._time([step], change))

    def _writer_for(self, waiter: Performance) -> Performance:
        """Among the instructions that last wrote the waiter's operands, the one that holds it up most."""
        position, unwritten = self._steps.index(waiter), waiter.reads
        writers: list[tuple[float, int, Performance]] = []
        for step in reversed(self._steps[position:] + self._steps[:position]):
            if registers := step.writes & unwritten:
                writers.append((self._time([waiter], _not_waiting_for(registers)), len(writers), step))
                unwritten &= ~registers
        return min(writers)[2] if writers else waiter

    def _finding(self, what: str, step: Performance, does: str, best: float, without: str, advice: str) -> Finding:
        cost = self._report.code.at[step.instruction.pc]
        evidence = (
            f"{cost.place} {does}. Each of {self._count:,} trips takes {self._measured:,.1f} cycles, "
            f"and the best possible {without} is {best:,.1f}."
        )
        saved = round(self._count * max(min(self._measured, self._steady) - best, 0))
        message = f"{what} sets the pace of a vector loop in {cost.short_function}."
        return Finding(self._cause, message, evidence, advice, saved, cost.pc, self._cause in ASSUMED)


def _independent(step: Performance) -> Performance:
    return step.not_waiting_for(_ALL_REGISTERS)


def _not_waiting_for(registers: int) -> Callable[[Performance], Performance]:
    return lambda step: step.not_waiting_for(registers)
