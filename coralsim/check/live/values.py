"""Values that depend on how far an engine had come, and what they would be had it been slower."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.events import DMA


class Value:
    """It is `actual` if at least `dma` and `matrix` jobs had finished. This base, with 0 for both, is a constant."""

    def __init__(self, actual: i64, dma: i64 = 0, matrix: i64 = 0, size: i64 = 1) -> None:
        self.actual: Final = actual
        self.dma: Final = dma
        self.matrix: Final = matrix
        self.size: Final = size  # of the whole expression

    def needs(self, engine: i64) -> i64:
        return self.dma if engine == DMA else self.matrix

    def given(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        """What it would be had `engine` finished no more than that many jobs."""
        return self.actual if finished >= self.needs(engine) else self.otherwise(engine, finished, scratch)

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        return self.actual


@final
class Count(Value):
    """A reading of DMA_COMPLETED."""

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        return (self.actual - self.dma + finished) & WORD


@final
class Changed(Value):
    """It was `before`, and became `after` when that many jobs had finished."""

    def __init__(self, before: Value, after: Value, dma: i64, matrix: i64) -> None:
        size: i64 = before.size + after.size
        super().__init__(after.actual, max(dma, after.dma), max(matrix, after.matrix), size)
        self._before: Final = before
        self._after: Final = after
        self._dma: Final = dma
        self._matrix: Final = matrix

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        value = self._before if finished < (self._dma if engine == DMA else self._matrix) else self._after
        return value.given(engine, finished, scratch)


@final
class Narrowed(Value):
    """What a load of a byte or a halfword makes of `whole`."""

    def __init__(self, actual: i64, whole: Value, load: Instruction) -> None:
        super().__init__(actual, whole.dma, whole.matrix, whole.size + 1)
        self._whole: Final = whole
        self._mask: Final[i64] = (i64(1) << 8 * load.access_size) - 1
        self._sign: Final[i64] = i64(0) if load.row.operation.endswith("u") else (self._mask + 1) >> 1

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        return ((self._whole.given(engine, finished, scratch) & self._mask ^ self._sign) - self._sign) & WORD


@final
class Computed(Value):
    """The result of integer arithmetic, or 1 for a branch that is taken."""

    def __init__(self, actual: i64, instruction: Instruction, left: Value, right: Value) -> None:
        super().__init__(actual, max(left.dma, right.dma), max(left.matrix, right.matrix), left.size + right.size)
        self._instruction: Final = instruction
        self._left: Final = left
        self._right: Final = right

    def otherwise(self, engine: i64, finished: i64, scratch: Hart) -> i64:
        left = self._left.given(engine, finished, scratch)
        return compute(self._instruction, left, self._right.given(engine, finished, scratch), scratch)


ZERO: Final = Value(0)


def once_finished(before: Value, actual: i64, engine: i64, finished: i64) -> Value:
    return Changed(before, Value(actual), finished if engine == DMA else i64(0), i64(0) if engine == DMA else finished)


def compute(instruction: Instruction, left: i64, right: i64, scratch: Hart) -> i64:
    """Execute integer arithmetic or a branch on other operands."""
    scratch.write_x(instruction.rs1, left)
    scratch.write_x(instruction.rs2, right)
    scratch.taken = False
    instruction.execute(scratch)
    return i64(1) if scratch.taken else scratch.read_x(instruction.rd)
