"""The description of a tiled loop, as a user writes it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from coralsim.errors import CoralsimError
from coralsim.isa.csrs import ENGINE_CONSTANTS, ENGINE_CSRS
from coralsim.pipeline.language.spans import Axis, Span, as_span, positive
from coralsim.pipeline.language.statements import Copy, Kernel, Matmul, Statement
from coralsim.pipeline.language.storage import ITEM_BYTES, Buffer, Storage, Tensor, Window

MOST_AXES = 6
MOST_STATEMENTS = 32


class Loop:
    """A nest of tiled axes, and statements over them, in order.

    A statement runs when a tile that it depends on changes, so what an inner axis does not affect is hoisted out of it.
    Each buffer has one writer.
    """

    def __init__(self, title: str = "A tiled loop") -> None:
        self.title = title
        self.axes: list[Axis] = []
        self.tensors: list[Tensor] = []
        self.buffers: list[Buffer] = []
        self.statements: list[Statement] = []
        self._names: set[str] = set()

    def __str__(self) -> str:
        lines = [self.title]
        lines += [f"  tensor {tensor.name}: {tensor}" for tensor in self.tensors]
        lines += [f"  buffer {buffer.name}: {buffer}" for buffer in self.buffers]
        lines += [f"  for {axis.name} in {axis.tiles:,} tiles of {axis.tile}, to {axis.extent}" for axis in self.axes]
        return "\n".join(lines + [f"    {statement}" for statement in self.statements])

    def axis(self, name: str, extent: int, tile: int = 1) -> Span:
        """Add a loop inside those so far, over `range(extent)` in tiles, of which the last may be short."""
        extent, tile = positive(extent, f"the extent of {name}"), positive(tile, f"the tile of {name}")
        self._claim(name)
        if tile >= extent:
            return Span(0, extent)
        if len(self.axes) == MOST_AXES:
            raise CoralsimError(f"{name} is one axis too many: a loop has at most {MOST_AXES}")
        self.axes.append(Axis(len(self.axes), name, extent, tile))
        return Span(0, 1, (self.axes[-1],))

    def tensor(self, name: str, dtype: Any, shape: Sequence[int] | int) -> Tensor:
        """A row-major array in DRAM."""
        extents = shape if isinstance(shape, Sequence) else (shape,)
        spans = tuple(Span(0, positive(extent, f"a dimension of {name}")) for extent in extents)
        self.tensors.append(Tensor(*self._declare(name, dtype, spans)))
        return self.tensors[-1]

    def buffer(self, name: str, dtype: Any, spans: Sequence[Span | range] | Span | range) -> Buffer:
        """Room in the DTCM for the elements at these indices. It is indexed by them too."""
        given = (spans,) if isinstance(spans, Span | range) else spans
        if isinstance(given, int) or any(isinstance(span, int) for span in given):
            raise CoralsimError(f"{name} takes the indices that it holds, as axes or ranges: write range(n) for n")
        self.buffers.append(Buffer(*self._declare(name, dtype, tuple(map(as_span, given)))))
        return self.buffers[-1]

    def copy(self, source: Window | Storage, destination: Window | Storage, *, pad: bool | float = False) -> None:
        """Load a buffer or store one. What lies outside the tensor is loaded as `pad`, where True stands for zero."""
        origin, target = self._window(source), self._window(destination)
        name = f"{'load' if isinstance(target.storage, Buffer) else 'store'}_{target.storage.name}"
        self._add(Copy(self._unused(name), (origin,), target, _padding(pad, target.storage)))

    def matmul(self, a: Window | Buffer, b: Window | Buffer, output: Buffer, *, taps: int = 1) -> None:
        """Sum `a @ b` over the axes that `output` lacks, which must be the innermost.

        With `taps`, that many neighbouring rows of `a` form each row of the left matrix, as in a convolution.
        """
        target = self._window(output)
        name = self._unused(f"multiply_{target.storage.name}")
        self._add(Matmul(name, (self._window(a), self._window(b)), target, positive(taps, "taps")))

    def vector(self, name: str, body: str, inputs: Sequence[Window | Buffer], output: Buffer) -> None:
        """Run the assembly `body` on each strip of elements.

        It finds its inputs in v8, v16 and v24, under the vtype of the widest operand at m8, and leaves its result in
        v8. It may change the element width but not vl, and may use t0-t2 and any vector register. An input of one
        dimension is repeated for every row, and must be left as it is.
        """
        lines = tuple(line.strip() for line in body.strip().splitlines())
        self._claim(name)
        self._add(Kernel(name, tuple(map(self._window, inputs)), self._window(output), lines))

    def _claim(self, name: str) -> str:
        if not isinstance(name, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
            raise CoralsimError(f"{name!r} cannot be a name: start with a letter, and use letters, digits and _")
        if name in ENGINE_CSRS or name in ENGINE_CONSTANTS:
            raise CoralsimError(f"the generated code needs the name {name} for the engines; choose another")
        if name in self._names:
            raise CoralsimError(f"the loop already has something called {name}")
        self._names.add(name)
        return name

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "_again"
        return self._claim(name)

    def _declare(self, name: str, dtype: Any, spans: tuple[Span, ...]) -> tuple[str, str, tuple[Span, ...]]:
        type_name = getattr(dtype, "__name__", str(dtype))
        if type_name not in ITEM_BYTES:
            raise CoralsimError(f"{name} cannot have the type {dtype!r}; the types are {', '.join(ITEM_BYTES)}")
        if not spans:
            raise CoralsimError(f"{name} needs at least one dimension")
        return self._claim(name), type_name, spans

    def _window(self, operand: Window | Storage) -> Window:
        window = operand[...] if isinstance(operand, Storage) else operand
        known = isinstance(window, Window) and window.storage in (*self.tensors, *self.buffers)
        if not known or not window.axes <= set(self.axes):
            raise CoralsimError(f"{window} is not a tensor or a buffer of this loop, indexed by its axes")
        return window

    def _add(self, statement: Statement) -> None:
        statement.validate()
        written = [each.output.storage for each in self.statements]
        read = [window.storage for each in (*self.statements, statement) for window in each.inputs]
        target = statement.output.storage
        if unwritten := [buffer.name for buffer in statement.reads if buffer not in written]:
            raise CoralsimError(f"{statement}: nothing has written {unwritten[0]} yet")
        if isinstance(target, Buffer) and (target in written or statement.output.spans != target.spans):
            raise CoralsimError(f"{statement}: one statement must write all of {target.name}; use another buffer")
        if both := [tensor.name for tensor in self.tensors if tensor in read and tensor in (*written, target)]:
            raise CoralsimError(f"{statement}: {both[0]} cannot be both loaded and stored, as loads run ahead")
        if len(self.statements) == MOST_STATEMENTS:
            raise CoralsimError(f"{statement}: a loop has at most {MOST_STATEMENTS} statements")
        self.statements.append(statement)


def _padding(pad: bool | float, storage: Storage) -> int | None:
    """A word of such elements."""
    if pad is None or isinstance(pad, bool | np.bool_):
        return 0 if pad else None
    dtype = np.dtype(storage.dtype).newbyteorder("<")
    is_number = isinstance(pad, int | float | np.integer | np.floating)
    if not is_number or not (dtype.kind == "f" or (np.iinfo(dtype).min <= pad <= np.iinfo(dtype).max and pad % 1 == 0)):
        raise CoralsimError(f"{storage.name} holds {storage.dtype}, so it cannot be padded with {pad!r}")
    return int.from_bytes(np.full(4 // dtype.itemsize, pad, dtype).tobytes(), "little")
