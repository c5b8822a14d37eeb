"""The vector units that work through a micro-op in several cycles: permutation, reduction and division."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.timing.arithmetic import Countdown
from coralsim.timing.deferred import DIVISION_CYCLES, PERMUTATION_CYCLES, Deferred
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import TAG_MASK, Queue, Tape
from coralsim.timing.vector import uop as uops
from coralsim.timing.vector.lanes import Stages
from coralsim.timing.vector.results import Results, RoundRobin
from coralsim.timing.vector.uop import (
    DEFERRED_CYCLES,
    FIRST,
    HAS_RESULT,
    READ_CYCLES_SHIFT,
    cycles_of,
    unit_of,
    with_cycles,
)

_REDUCTION_STAGES: Final = 2
_REDUCTION: Final = 0
_PERMUTATION: Final = 1
_FLOAT_REDUCTION: Final = 2


@final
class PermuteReduce:
    """Three units behind one station and one result port."""

    def __init__(self, results: Results, deferred: Deferred) -> None:
        self._results: Final = results
        self._deferred: Final = deferred
        self._turns: Final = RoundRobin(3)
        # Cycles already spent on issuing the head of the station.
        self._issued: i64 = 0
        self._reduction: Final = Stages(_REDUCTION_STAGES)
        self._float_reduction: Final = Countdown()
        # A permutation reads one source register a cycle into a buffer, which is busy until the result has left it.
        self._gathering: Final = Countdown()
        self._gathered: i64 = EMPTY

    def holds(self) -> bool:
        is_gathering = self._gathering.holds != EMPTY or self._gathered != EMPTY
        return is_gathering or self._reduction.count > 0 or self._float_reduction.holds != EMPTY

    def step(self, station: Queue, oldest_tag: i64) -> None:
        float_reduction = self._float_reduction
        float_done = float_reduction.step()
        requests: i64 = 1 << _REDUCTION if self._reduction.has_result() else 0
        if self._gathered != EMPTY:
            requests |= 1 << _PERMUTATION
        if float_done and float_reduction.holds & HAS_RESULT:
            requests |= 1 << _FLOAT_REDUCTION
        winner = self._turns.grant(requests)
        has_room = self._results.has_room

        self._reduction.advance(has_room and winner <= _REDUCTION, self._results)
        if float_done and not requests >> _FLOAT_REDUCTION:
            float_reduction.take()
        elif has_room and winner == _FLOAT_REDUCTION:
            self._results.push(float_reduction.take())
        if self._gathered == EMPTY:
            if self._gathering.step():
                self._gathered = self._gathering.take()
        elif has_room and winner == _PERMUTATION:
            self._results.push(self._gathered)
            self._gathered = EMPTY
        if station.count > 0:
            self._issue(station, oldest_tag)

    def _issue(self, station: Queue, oldest_tag: i64) -> None:
        uop, cycles = with_cycles(station.at(0), 0), cycles_of(station.at(0))
        if cycles == DEFERRED_CYCLES:
            cycles = self._deferred.ask(PERMUTATION_CYCLES)
            station.put(0, with_cycles(uop, cycles))
        if unit_of(uop) == uops.FLOAT_REDUCE:
            if self._float_reduction.holds == EMPTY:
                station.pop()
                self._float_reduction.start(uop, cycles)
        elif unit_of(uop) == uops.REDUCE:
            if self._reduction.accepts:
                self._reduction.enter(uop if self._finish_issue(station, cycles) else uop & ~HAS_RESULT)
        # A permutation reads the register file itself, so it starts only when everything before it has retired.
        elif self._gathering.holds == EMPTY and (not uop & FIRST or uop & TAG_MASK == oldest_tag):
            if self._finish_issue(station, cycles & (1 << READ_CYCLES_SHIFT) - 1):
                self._gathering.start(uop, cycles >> READ_CYCLES_SHIFT)

    def _finish_issue(self, station: Queue, cycles: i64) -> bool:
        self._issued += 1
        if self._issued < cycles:
            return False
        self._issued = 0
        station.pop()
        return True

    def record(self, tape: Tape) -> None:
        self._turns.record(tape)
        self._issued = tape.number(self._issued)
        self._reduction.record(tape)
        self._float_reduction.record(tape, True)
        self._gathering.record(tape, True)
        self._gathered = tape.tagged(self._gathered)


@final
class Dividers:
    """An integer and a float divider behind one station and one result port."""

    def __init__(self, results: Results, deferred: Deferred) -> None:
        self._results: Final = results
        self._deferred: Final = deferred
        self._turns: Final = RoundRobin(2)
        self._integer: Final = Countdown()
        self._float: Final = Countdown()

    def holds(self) -> bool:
        return self._integer.holds != EMPTY or self._float.holds != EMPTY

    def shortest_wait(self, otherwise: i64) -> i64:
        integer = min(otherwise, self._integer.cycles) if self._integer.cycles > 0 else otherwise
        return min(integer, self._float.cycles) if self._float.cycles > 0 else integer

    def skip(self, cycles: i64) -> None:
        self._integer.skip(cycles)
        self._float.skip(cycles)

    def step(self, station: Queue) -> bool:
        """Return whether it did more than count down."""
        requests: i64 = (1 if self._integer.step() else 0) | (2 if self._float.step() else 0)
        waiting = station.count
        if station.count > 0:
            divider = self._integer if unit_of(station.at(0)) == uops.DIVIDE else self._float
            if divider.holds == EMPTY:
                uop = station.pop()
                cycles = self._deferred.ask(DIVISION_CYCLES) if cycles_of(uop) == DEFERRED_CYCLES else cycles_of(uop)
                divider.start(with_cycles(uop, 0), cycles)
        winner = self._turns.grant(requests)
        if winner != EMPTY and self._results.has_room:
            self._results.push((self._integer if winner == 0 else self._float).take())
        return requests != 0 or station.count != waiting

    def record(self, tape: Tape) -> None:
        self._turns.record(tape)
        self._integer.record(tape, True)
        self._float.record(tape, True)
