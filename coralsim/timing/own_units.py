"""The units that plug-ins add. Each takes an operation once in its interval, and has a write port to itself.

An instruction that reaches memory sends its accesses through the LSU as it dispatches. Its latency begins when they
have ended. The LSU works in order, so a count of those that it still has tells which have.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.isa.row import OwnUnit, Row
from coralsim.timing.lsu import Lsu
from coralsim.timing.retirement import FLOAT_WRITE, VECTOR_END, Retirement
from coralsim.timing.tape import TAG_MASK, Queue, Tape
from coralsim.timing.vector.unit import VectorUnit
from coralsim.timing.vector.uop import FIRST, FIRST_OWN_UNIT, HAS_RESULT, cycles_of

# The events by which the LSU knows those accesses. No pc gives them, and nothing retires by them.
SCALAR_ACCESS: Final = VECTOR_END + 2
VECTOR_ACCESS: Final = VECTOR_END + 3
# More than the retirement buffer and the reorder buffer hold.
_MOST_IN_FLIGHT: Final = 64


@final
class _InFlight:
    """Operations, each with the cycles that it has left."""

    def __init__(self) -> None:
        self.items: Final = Queue(_MOST_IN_FLIGHT)
        self.cycles: Final = Queue(_MOST_IN_FLIGHT)

    def add(self, item: i64, cycles: i64) -> None:
        self.items.push(item)
        self.cycles.push(cycles)

    def holds(self, item: i64) -> bool:
        for position in range(self.items.count):
            if self.items.at(position) == item:
                return True
        return False

    def step(self) -> list[int]:
        """Spend a cycle. Return those that are through."""
        through: list[int] = []
        for _ in range(self.items.count):
            item, cycles = self.items.pop(), self.cycles.pop() - 1
            if cycles > 0:
                self.add(item, cycles)
            else:
                through.append(item)
        return through

    def record(self, tape: Tape, tagged: bool) -> None:
        self.items.record(tape, tagged)
        self.cycles.record(tape)


@final
class OwnUnits:
    def __init__(self, rows: tuple[Row, ...], retirement: Retirement, lsu: Lsu, vector: VectorUnit) -> None:
        self._timings: Final = {row.own_unit.instruction: row.own_unit for row in rows if row.own_unit is not None}
        self._retirement: Final = retirement
        self._lsu: Final = lsu
        self._vector: Final = vector
        # For each unit, the cycles until it takes another operation.
        self._busy: Final = vec[i64]([0] * len(rows))
        self._scalars: Final = _InFlight()
        self._awaiting_memory: Final = _InFlight()
        self._uops: Final = _InFlight()
        self._vectors_awaiting_memory: i64 = 0

    def is_busy(self, unit: i64) -> bool:
        return self._busy[unit] > 0

    def is_quiet(self) -> bool:
        if self._vector.own_station.uops.count > 0:
            return False
        for cycles in self._busy:
            if cycles > 0:
                return False
        return self._scalars.items.count + self._awaiting_memory.items.count + self._uops.items.count == 0

    def will_bring(self, event: i64) -> bool:
        return self._scalars.holds(event)

    def awaits_memory(self, event: i64) -> bool:
        return self._awaiting_memory.holds(event)

    def start_scalar(self, timing: OwnUnit, event: i64) -> bool:
        """Return whether the event is still to come."""
        self._busy[timing.unit] = timing.interval
        # A float register has no bypass, so it is seen a cycle after it is written.
        cycles: i64 = timing.latency - (1 if FLOAT_WRITE <= event < VECTOR_END else 0)
        if timing.reaches_memory:
            self._awaiting_memory.add(event, cycles)
        elif cycles == 0:
            self._retirement.finish(event)
            return False
        else:
            self._scalars.add(event, cycles)
        return True

    def expect_vector_access(self) -> None:
        self._vectors_awaiting_memory += 1

    def step(self) -> None:
        """Before the steps of the LSU and of the vector unit."""
        for unit in range(len(self._busy)):
            if self._busy[unit] > 0:
                self._busy[unit] -= 1
        waiting = self._awaiting_memory
        while waiting.items.count > 0 and waiting.items.count > self._in_lsu(SCALAR_ACCESS):
            self._scalars.add(waiting.items.pop(), waiting.cycles.pop())
        for event in self._scalars.step():
            self._retirement.finish(event)
        self._issue_uops()
        self._vector.own_units_work = self._uops.items.count + self._vector.own_station.uops.count > 0
        for uop in self._uops.step():
            self._vector.own_results |= i64(1) << (i64(uop) & TAG_MASK)

    def _issue_uops(self) -> None:
        station = self._vector.own_station.uops
        while station.count > 0:
            uop = station.at(0)
            timing = self._timings[cycles_of(uop) - FIRST_OWN_UNIT]
            if self.is_busy(timing.unit):
                return
            if timing.reaches_memory and uop & FIRST:
                if self._vectors_awaiting_memory <= self._in_lsu(VECTOR_ACCESS):
                    return
                self._vectors_awaiting_memory -= 1
            station.pop()
            self._busy[timing.unit] = timing.interval
            if uop & HAS_RESULT:
                # It dispatched a cycle ago, and what needs it dispatches in the cycle after it is written.
                self._uops.add(uop, timing.latency - 1)

    def _in_lsu(self, event: i64) -> i64:
        lsu = self._lsu
        count: i64 = 1 if lsu.slot is not None and lsu.slot_event == event else 0
        for position in range(lsu.events.count):
            count += 1 if lsu.events.at(position) == event else 0
        return count

    def record(self, tape: Tape) -> None:
        """After the vector unit, whose tags these are."""
        for unit in range(len(self._busy)):
            self._busy[unit] = tape.number(self._busy[unit])
        self._scalars.record(tape, False)
        self._awaiting_memory.record(tape, False)
        self._uops.record(tape, True)
        self._vector.own_station.uops.record(tape, True)
        self._vectors_awaiting_memory = tape.number(self._vectors_awaiting_memory)
