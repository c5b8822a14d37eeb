"""The pipelined vector units, which come in pairs: ALUs, multipliers and float units."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Queue, Tape
from coralsim.timing.vector import uop as uops
from coralsim.timing.vector.results import Results, RoundRobin
from coralsim.timing.vector.uop import HAS_RESULT, unit_of

_FLOAT_STAGES: Final = 3
_ESTIMATE_STAGES: Final = 4


@final
class Alu:
    def __init__(self, results: Results, compares: bool) -> None:
        self._results: Final = results
        self._compares: Final = compares
        self._second_stage: i64 = EMPTY

    def holds(self) -> bool:
        return self._second_stage != EMPTY

    def step(self, station: Queue) -> None:
        if not self._results.has_room:
            return
        finished, self._second_stage = self._second_stage, EMPTY
        if finished != EMPTY:
            self._results.push(finished)
        if station.count == 0 or (unit_of(station.at(0)) == uops.COMPARE and not self._compares):
            return
        uop = station.pop()
        if unit_of(uop) == uops.LOGIC and finished == EMPTY:
            self._results.push(uop)
        elif uop & HAS_RESULT:
            self._second_stage = uop

    def record(self, tape: Tape) -> None:
        self._second_stage = tape.tagged(self._second_stage)


@final
class Multiplier:
    def __init__(self, results: Results) -> None:
        self._results: Final = results
        self._product: i64 = EMPTY

    def holds(self) -> bool:
        return self._product != EMPTY

    def step(self, station: Queue) -> None:
        if self._product != EMPTY:
            if not self._results.has_room:
                return
            self._results.push(self._product)
        self._product = station.pop() if station.count > 0 else i64(EMPTY)

    def record(self, tape: Tape) -> None:
        self._product = tape.tagged(self._product)


@final
class Stages:
    """A pipeline. When its end is blocked, a rigid one stops as a whole; any other closes its gaps."""

    def __init__(self, depth: i64, rigid: bool = False) -> None:
        self._uops: Final = vec[i64]([EMPTY] * depth)
        self._last: Final[i64] = depth - 1
        self._rigid: Final = rigid
        self.count: i64 = 0
        self.accepts = True

    def has_result(self) -> bool:
        uop = self._uops[self._last]
        return uop != EMPTY and uop & HAS_RESULT != 0

    def advance(self, may_leave: bool, results: Results) -> None:
        self.accepts = True
        if self.count == 0:
            return
        stages = self._uops
        if stages[self._last] != EMPTY:
            if may_leave:
                if self.has_result():
                    results.push(stages[self._last])
                stages[self._last] = EMPTY
                self.count -= 1
            elif self._rigid:
                self.accepts = False
                return
        stage = self._last
        while stage > 0:
            if stages[stage] == EMPTY:
                stages[stage] = stages[stage - 1]
                stages[stage - 1] = EMPTY
            stage -= 1
        self.accepts = stages[0] == EMPTY

    def enter(self, uop: i64) -> None:
        self._uops[0] = uop
        self.count += 1

    def record(self, tape: Tape) -> None:
        self.count = tape.number(self.count)
        for stage in range(self._last + 1):
            self._uops[stage] = tape.tagged(self._uops[stage]) if self.count > 0 else i64(EMPTY)


@final
class FloatUnit:
    """Four pipelines behind one result port: arithmetic, selection and comparison, conversion, estimates."""

    def __init__(self, results: Results) -> None:
        self._results: Final = results
        self._pipelines: Final = [Stages(_FLOAT_STAGES) for _ in range(3)] + [Stages(_ESTIMATE_STAGES, True)]
        self._turns: Final = RoundRobin(4)
        self.may_hold = False

    def advance(self) -> None:
        if not self.may_hold:
            return
        self.may_hold = False
        requests: i64 = 0
        index: i64 = 0
        for pipeline in self._pipelines:
            if pipeline.has_result():
                requests |= 1 << index
            index += 1
        winner = self._turns.grant(requests) if self._results.has_room else i64(EMPTY)
        index = 0
        for pipeline in self._pipelines:
            pipeline.advance(index == winner or not requests >> index & 1, self._results)
            self.may_hold = self.may_hold or pipeline.count > 0
            index += 1

    def take(self, station: Queue, may_compare: bool) -> bool:
        if station.count == 0:
            return False
        unit = unit_of(station.at(0))
        if unit == uops.FLOAT_COMPARE and not may_compare:
            return False
        # Comparisons share the pipeline of selections.
        pipeline = self._pipelines[unit - uops.FLOAT_ARITHMETIC - (1 if unit >= uops.FLOAT_COMPARE else 0)]
        if pipeline.accepts:
            pipeline.enter(station.pop())
            self.may_hold = True
        return pipeline.accepts

    def record(self, tape: Tape) -> None:
        for pipeline in self._pipelines:
            pipeline.record(tape)
        self.may_hold = self.may_hold or tape.loading
        self._turns.record(tape)


def step_float_units(station: Queue, first: FloatUnit, second: FloatUnit) -> None:
    """A comparison starts only from the head of the station, and only in the first unit."""
    first.advance()
    second.advance()
    if first.take(station, True):
        second.take(station, False)
    elif second.take(station, False):
        first.take(station, False)
