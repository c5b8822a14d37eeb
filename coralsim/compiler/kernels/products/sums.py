"""The sums of a block, and how products reach them."""

from collections.abc import Sequence

import numpy as np

from coralsim.compiler.builder import Builder, Scalar, Vector
from coralsim.compiler.builder.values import Value
from coralsim.compiler.kernels.products.design import Design


class Sums:
    """A multiplier makes 8 products of bytes at a time, but only 4 that it adds to 32 bits. So products of bytes are
    first added in 16 bits, in groups that cannot overflow, and the ALUs widen those while the multipliers go on.
    """

    def __init__(self, build: Builder, design: Design) -> None:
        self._build, self._design = build, design
        lanes = design.lanes * design.stack
        self.totals = [build.new(design.dtype, lanes) for _ in range(design.rows // design.stack)]
        # Where the first widening is not in a loop, it can take the start from another row.
        self._borrows_start = design.start.home == "panel" and design.group and not design.depth
        self._addends = [self.totals[-1] if self._borrows_start else each for each in self.totals]
        self._groups = [build.new(np.int16, lanes) for _ in range(max(2, len(self.totals)))]
        self._due: tuple[int, int] | None = None

    def start(self, values: Sequence[Value] | None) -> None:
        """With no values, the last total has its start already, and the others take the same."""
        if not self._borrows_start:
            for value, total in zip(values or self.totals[-1:] * (len(self.totals) - 1), self.totals, strict=False):
                self._build.vector("vmv.v", value, into=total)

    def add(self, step: int, row: int, own: Value, shared: Vector) -> None:
        build, design = self._build, self._design
        index, part = divmod(row, design.stack)
        if design.dot and isinstance(own, Scalar):
            design.dot.code(build, self.totals[index], shared, own)
            return
        if not design.group:
            build.vector("vfmacc" if design.dtype.kind == "f" else "vwmacc", own, shared, into=self.totals[index])
            return
        # A single total has two groups, which take turns.
        slot = index if len(self.totals) > 1 else step // design.group % 2
        if self._due and self._due[1] == slot:
            self.settle()
        group = self._groups[slot].part(part, design.lanes)
        if step % design.group:
            build.vector("vwmacc", own, shared, into=group)
        else:
            build.vector("vwmul", shared, own, into=group)
        if row == design.rows - 1:
            self.settle()
            if step % design.group == design.group - 1 or step == len(design.turn.steps) - 1:
                for each in range(index):
                    self._widen(each, each)
                self._due = index, slot

    def settle(self) -> None:
        """The last group is widened only after another has begun, since its products take a while."""
        if self._due:
            self._widen(*self._due)
        self._due = None

    def _widen(self, index: int, slot: int) -> None:
        self._build.vector("vwadd", self._addends[index], self._groups[slot], into=self.totals[index])
        self._addends[index] = self.totals[index]
