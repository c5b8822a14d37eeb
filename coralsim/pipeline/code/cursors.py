"""Where each statement stands: its own tile of each axis, and its own slot of each buffer.

Statements run ahead of and behind each other, so none of this is shared. It is kept in the DTCM, at offsets from gp.
"""

from collections.abc import Iterable, Sequence

from coralsim.pipeline.language.spans import Axis, Run, Span
from coralsim.pipeline.language.statements import Statement
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import Storage, Window
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.placing.slots import Counts


def slot_label(buffer: str, slot: int) -> str:
    return f"{buffer}.slot{slot}"


def record_label(buffer: str, slot: int) -> str:
    return f"{buffer}.record{slot}"


def register_of(axis: Axis) -> str:
    return f"s{axis.depth + 1}"


class Cursor:
    def __init__(self, statement: Statement, steps: Steps, counts: Counts, out: Listing) -> None:
        self.statement, self._steps, self._counts, self._out = statement, steps, counts, out
        self._axes = steps.axes[: steps.depth[statement]]
        self._rotating = [buffer for buffer in statement.buffers if counts[buffer] > 1]

    def fields(self) -> dict[str, str]:
        """The name of each word, and its first value."""
        starts = {self._field(axis): "0" for axis in self._axes}
        return starts | {self._field(buffer): record_label(buffer.name, 0) for buffer in self.statement.buffers}

    def _field(self, of: Axis | Storage) -> str:
        return f"{self.statement.name}.{of.name}"

    @staticmethod
    def axes_of(windows: Sequence[Window]) -> list[Axis]:
        """Those on which their places in their buffers, or their sizes, depend."""
        moving = [axis for window in windows for start in window.starts for axis in start.axes]
        return moving + [axis for window in windows for span in window.spans for axis in span.ragged]

    def load_axes(self, axes: Iterable[Axis]) -> None:
        for axis in sorted(set(axes)):
            self._out(f"lw {register_of(axis)}, {self._field(axis)}(gp)", f"where the tile of {axis.name} starts")

    def load_record(self, target: str, buffer: Storage, comment: str = "") -> None:
        self._out(f"lw {target}, {self._field(buffer)}(gp)", comment)

    def address(self, target: str, window: Window) -> None:
        """Of the window's first element. It uses t0 and t2."""
        out, storage = self._out, window.storage
        placed = list(zip(window.starts, storage.strides, strict=True))
        offset = sum(start.offset * stride for start, stride in placed)
        if storage in self._rotating:
            self.load_record(target, storage, str(window))
            out(f"lw {target}, SLOT.ADDRESS({target})")
            out.add(target, target, offset)
        else:
            symbol = slot_label(storage.name, 0) if storage in self._counts else storage.name
            out(f"la {target}, {symbol}{f'{offset:+}' if offset else ''}", str(window))
        for start, stride in placed:
            for axis in start.axes:
                if stride > 1:
                    out.scale("t0", register_of(axis), stride)
                out(f"add {target}, {target}, {'t0' if stride > 1 else register_of(axis)}")

    def start(self, target: str, span: Span) -> None:
        self._out.add(target, register_of(span.axes[0]) if span.axes else "zero", span.offset)
        for axis in span.axes[1:]:
            self._out(f"add {target}, {target}, {register_of(axis)}")

    def size(self, target: str, run: Run, comment: str = "") -> None:
        """In the present tile. It uses t0 and t2."""
        out, ragged = self._out, run.span.ragged
        if not ragged:
            out(f"li {target}, {run.size}", comment)
            return
        for axis in ragged:
            into = target if axis is ragged[0] else "t0"
            out(f"li {into}, {axis.extent}", comment if into == target else "")
            out(f"sub {into}, {into}, {register_of(axis)}; li t2, {axis.tile}")
            out(f"minu {into}, {into}, t2", f"the last tile of {axis.name} is short")
            if into != target:
                out(f"add {target}, {target}, t0")
        out.add(target, target, run.span.size - sum(axis.tile for axis in ragged))
        out.scale(target, target, run.factor)

    def advance_and_return(self) -> None:
        """Count like an odometer. A buffer goes on to its next slot whenever its innermost axis moves."""
        out, done = self._out, self._out.fresh("moved")
        for axis in reversed(self._axes):
            for buffer in self._rotating:
                if self._steps.depth[buffer] == axis.depth + 1:
                    self.load_record("t0", buffer, f"on to the next slot of {buffer.name}")
                    out(f"lw t0, SLOT.NEXT(t0); sw t0, {self._field(buffer)}(gp)")
            out(f"lw t0, {self._field(axis)}(gp)", f"on to the next tile of {axis.name}")
            out.add("t0", "t0", axis.tile)
            out(f"sw t0, {self._field(axis)}(gp)")
            if axis.depth:
                out(f"li t1, {axis.extent}; bltu t0, t1, {done}; sw zero, {self._field(axis)}(gp)")
        if len(self._axes) > 1:
            out.label(done)
        out("ret")
