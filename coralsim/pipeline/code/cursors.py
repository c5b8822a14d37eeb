"""Where a statement stands: its own tile of each axis, and its own slot of each buffer.

Statements run ahead of and behind each other, so each has its own words of state for these.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache

from coralsim.compiler.builder import ZERO, Scalar
from coralsim.pipeline.code.writer import Writer
from coralsim.pipeline.language.spans import Axis, Run, Span
from coralsim.pipeline.language.statements import Statement
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import Buffer, Storage, Window
from coralsim.pipeline.placing.slots import Counts

ADDRESS, TICKET, NEXT = 0, 4, 8
"""In a slot's record: where the slot is, the DMA start that last used it, and the next slot's record."""


def slot_label(buffer: str, slot: int) -> str:
    return f"{buffer}.slot{slot}"


def record_label(buffer: str, slot: int) -> str:
    return f"{buffer}.record{slot}"


class Cursor:
    """It writes code that works out addresses and sizes in the present tile."""

    def __init__(self, build: Writer, statement: Statement, steps: Steps, counts: Counts) -> None:
        self.build, self._statement, self._steps = build, statement, steps
        self._rotating = [buffer for buffer in statement.buffers if counts[buffer] > 1]
        self.position = cache(lambda axis: build.recall(self._word(axis)))
        """Where the tile of an axis starts."""
        self.record = cache(self._find_record)
        """Of a buffer's present slot. Like a position it is loaded once, so it must first be asked for on all paths."""

    def _word(self, of: Axis | Storage) -> str:
        return f"{self._statement.name}.{of.name}"

    def _find_record(self, buffer: Storage) -> Scalar:
        first = record_label(buffer.name, 0)
        return self.build.recall(self._word(buffer), first) if buffer in self._rotating else self.build.address(first)

    def address(self, window: Window, further: Iterable[tuple[Scalar, int]] = ()) -> Scalar:
        """The address of the window's first element, moved `further` by each value times its stride."""
        build, storage, offset = self.build, window.storage, window.offset
        if storage in self._rotating:
            base = build.load_scalar("lw", self.record(storage), ADDRESS)
        else:
            label = slot_label(storage.name, 0) if isinstance(storage, Buffer) else storage.name
            base, offset = build.address(label, offset), 0
        build.last.comment = str(window)
        moving = [(self.position(axis), stride) for axis, stride in window.strides]
        return build.total([(base, 1), *moving, *further], offset)

    def start(self, span: Span) -> Scalar:
        return self.build.total([(self.position(axis), 1) for axis in span.axes], span.offset)

    def size(self, run: Run) -> Scalar:
        build, ragged = self.build, run.span.ragged
        tiles = [build.scalar("minu", build.scalar("sub", e.extent, self.position(e)), e.tile) for e in ragged]
        fixed = run.size - run.factor * sum(axis.tile for axis in ragged)
        return build.total([(tile, run.factor) for tile in tiles], fixed)

    def advance(self) -> None:
        """Count like an odometer. A buffer goes on to its next slot whenever its innermost axis moves."""
        build = self.build
        with ExitStack() as carries:
            for axis in reversed(self._steps.axes[: self._steps.depth[self._statement]]):
                position = self.position(axis)
                turning = [each for each in self._rotating if self._steps.depth[each] == axis.depth + 1]
                # Loads come first, since accesses run in order and a store waits for its data.
                following = [build.load_scalar("lw", record, NEXT) for record in [*map(self.record, turning)]]
                position = build.add(position, axis.tile)
                build.keep(self._word(axis), position)
                for buffer, record in zip(turning, following, strict=True):
                    build.keep(self._word(buffer), record)
                if axis.depth:
                    carries.enter_context(build.aside("bgeu", position, axis.extent))
                    build.keep(self._word(axis), ZERO)
