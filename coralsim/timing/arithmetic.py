"""The multiplier, the divider and the float unit, and the register write port that they share."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.timing.retirement import FLOAT_WRITE, Retirement
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Queue, Tape

_FLOAT_RESULT_QUEUE: Final = 2


@final
class Countdown:
    """A unit that holds one operation, known by a number, until its cycles are over and its result is taken."""

    def __init__(self) -> None:
        self.holds: i64 = EMPTY
        self.cycles: i64 = 0

    def start(self, operation: i64, cycles: i64) -> None:
        self.holds, self.cycles = operation, cycles

    def step(self) -> bool:
        """Spend a cycle. Return whether the result is ready."""
        if self.cycles > 0:
            self.cycles -= 1
        return self.cycles == 0 and self.holds != EMPTY

    def skip(self, cycles: i64) -> None:
        """Fewer than are left, if it is counting."""
        self.cycles -= cycles if self.cycles > 0 else i64(0)

    def take(self) -> i64:
        operation, self.holds = self.holds, EMPTY
        return operation

    def record(self, tape: Tape, tagged: bool = False) -> None:
        self.holds = tape.tagged(self.holds) if tagged else tape.number(self.holds)
        self.cycles = tape.number(self.cycles)


@final
class Arithmetic:
    """Each unit holds the retirement event of its instruction."""

    def __init__(self, retirement: Retirement) -> None:
        self._retirement: Final = retirement
        self.multiplier_input: i64 = EMPTY
        self._multiplier_output: i64 = EMPTY
        self.divider: Final = Countdown()
        self.float_unit: Final = Countdown()
        self._float_results: Final = Queue(_FLOAT_RESULT_QUEUE)

    def is_quiet(self) -> bool:
        """Whether all that the next cycle can do is count down."""
        if self.multiplier_input != EMPTY or self._multiplier_output != EMPTY or self._float_results.count > 0:
            return False
        return (self.divider.holds == EMPTY or self.divider.cycles > 1) and (
            self.float_unit.holds == EMPTY or self.float_unit.cycles > 1
        )

    def step_integer(self) -> bool:
        """Return whether the shared write port is still free, for the vector unit and then the float unit."""
        product = self._multiplier_output
        self._multiplier_output, self.multiplier_input = self.multiplier_input, EMPTY
        quotient_ready = self.divider.step()
        if product != EMPTY:
            self._retirement.finish(product)
        elif quotient_ready:
            self._retirement.finish(self.divider.take())
        return product == EMPTY and not quotient_ready

    def step_float(self, port_free: bool) -> None:
        results = self._float_results
        has_room = results.count < _FLOAT_RESULT_QUEUE
        if results.count > 0 and port_free:
            self._retirement.finish(results.pop())
        if self.float_unit.step():
            if self.float_unit.holds >= FLOAT_WRITE:
                self._retirement.finish(self.float_unit.take())
            elif has_room:
                results.push(self.float_unit.take())

    def record(self, tape: Tape) -> None:
        self.multiplier_input = tape.number(self.multiplier_input)
        self._multiplier_output = tape.number(self._multiplier_output)
        self.divider.record(tape)
        self.float_unit.record(tape)
        self._float_results.record(tape)
