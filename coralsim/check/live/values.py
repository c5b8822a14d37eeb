"""Values that depend on how far an engine had come, and what they would be had it been slower."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction

# For each engine, by its number as an agent, a count of jobs. It is 0 past the end. None is ever changed.
Counts = list[int]
NO_JOBS: Final[Counts] = []


def count_of(counts: Counts, engine: i64) -> i64:
    return counts[engine] if engine < len(counts) else 0


def only(engine: i64, finished: i64) -> Counts:
    return [0] * engine + [finished]


def most_of(one: Counts, other: Counts) -> Counts:
    if len(one) == 0 or len(other) == 0:
        return other if len(one) == 0 else one
    engines: i64 = max(len(one), len(other))
    return [max(count_of(one, engine), count_of(other, engine)) for engine in range(engines)]


class Value:
    """It is `actual` if at least the jobs `needed` had finished. This base, which needs none, is a constant."""

    def __init__(self, actual: i64, needed: Counts = NO_JOBS, size: i64 = 1) -> None:
        self.actual: Final = actual
        self.needed: Final = needed
        self.size: Final = size  # of the whole expression

    def needs(self, engine: i64) -> i64:
        return count_of(self.needed, engine)

    def given(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        """What it would be had `engine` finished no more than that many jobs."""
        return self.actual if finished >= self.needs(engine) else self.otherwise(engine, finished, scratch)

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        return self.actual


@final
class Count(Value):
    """A reading of DMA_COMPLETED."""

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        return (self.actual - self.needs(engine) + finished) & WORD


@final
class Changed(Value):
    """It was `before`, and became `after` when that many jobs had finished."""

    def __init__(self, before: Value, after: Value, finished: Counts) -> None:
        size: i64 = before.size + after.size
        super().__init__(after.actual, most_of(finished, after.needed), size)
        self._before: Final = before
        self._after: Final = after
        self._finished: Final = finished

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        value = self._before if finished < count_of(self._finished, engine) else self._after
        return value.given(engine, finished, scratch)


@final
class Narrowed(Value):
    """What a load of a byte or a halfword makes of `whole`."""

    def __init__(self, actual: i64, whole: Value, load: Instruction) -> None:
        super().__init__(actual, whole.needed, whole.size + 1)
        self._whole: Final = whole
        self._mask: Final[i64] = (i64(1) << 8 * load.access_size) - 1
        self._sign: Final[i64] = i64(0) if load.row.operation.endswith("u") else (self._mask + 1) >> 1

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        return ((self._whole.given(engine, finished, scratch) & self._mask ^ self._sign) - self._sign) & WORD


@final
class Computed(Value):
    """The result of integer arithmetic, or 1 for a branch that is taken."""

    def __init__(self, actual: i64, instruction: Instruction, left: Value, right: Value) -> None:
        super().__init__(actual, most_of(left.needed, right.needed), left.size + right.size)
        self._instruction: Final = instruction
        self._left: Final = left
        self._right: Final = right

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        left = self._left.given(engine, finished, scratch)
        return compute(self._instruction, left, self._right.given(engine, finished, scratch), scratch)


ZERO: Final = Value(0)


def once_finished(before: Value, actual: i64, engine: i64, finished: i64) -> Value:
    return Changed(before, Value(actual), only(engine, finished))


def compute(instruction: Instruction, left: i64, right: i64, scratch: Hart) -> i64:
    """Execute integer arithmetic or a branch on other operands."""
    scratch.write_x(instruction.rs1, left)
    scratch.write_x(instruction.rs2, right)
    scratch.taken = False
    instruction.execute(scratch)
    return i64(1) if scratch.taken else scratch.read_x(instruction.rd)
