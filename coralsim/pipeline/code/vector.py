"""A user's vector statement: their own assembly, inside loops over strips and rows."""

from dataclasses import replace

import numpy as np

from coralsim.compiler.builder import ZERO, Scalar, Vector
from coralsim.compiler.builder.values import Group, Setting
from coralsim.compiler.planning.nest import Work
from coralsim.compiler.sizes import GROUP_BYTES, ROW_BYTES, ceil_div
from coralsim.pipeline.code.cursors import Cursor
from coralsim.pipeline.code.statement import CYCLES_PER_CALL, Cost, StatementCode
from coralsim.pipeline.code.writer import Writer
from coralsim.pipeline.language.statements import Kernel
from coralsim.pipeline.language.storage import Window

_CYCLES_PER_INSTRUCTION = 3
# What the manual promises to a body: t0-t2, and its operands in v8, v16 and v24.
_TEMPORARIES = tuple(Scalar(fixed=number) for number in (5, 6, 7))
_GROUPS = tuple(Group(8, fixed=number) for number in (8, 16, 24))


class VectorCode(StatementCode[Kernel]):
    def cost(self) -> Cost:
        kernel, context, turns = self.statement, self.context, self.context.steps.times(self.statement)
        windows = [window for window in self.windows if not kernel.repeats(window)]
        widths = [window.storage.item_bytes for window in windows]
        paces = [context.target.core.row_cycles(context.region_of(window)) for window in windows]
        strips = accesses = moved = 0
        for times, shortfalls in context.steps.tile_kinds(kernel):
            rows, columns = times * kernel.output.rows.size_in(shortfalls), kernel.output.columns.size_in(shortfalls)
            accesses += rows * sum(
                ceil_div(columns * e, ROW_BYTES) * pace for e, pace in zip(widths, paces, strict=True)
            )
            strips += rows * ceil_div(columns * kernel.widest, GROUP_BYTES)
            moved += rows * columns * sum(widths)
        cycles = accesses + strips * (len(kernel.body) + 1) * _CYCLES_PER_INSTRUCTION
        return Cost("core", Work(cycles / turns, CYCLES_PER_CALL, accesses=accesses / turns), "LSU", moved // ROW_BYTES)

    def emit(self, build: Writer, cursor: Cursor) -> None:
        """Strips of columns go down the rows, so that a repeated row is loaded once for each strip."""
        kernel, windows, lanes = self.statement, self.windows, GROUP_BYTES // self.statement.widest
        rows, columns = kernel.output.rows, kernel.output.columns
        is_flat = rows.size == 1 or all(map(_is_gapless, windows))
        if is_flat and rows.size > 1:
            columns = replace(rows, factor=rows.factor * columns.size)
        heads = [(cursor.address(window), window.storage.item_bytes) for window in windows]
        groups = [*_GROUPS[: len(kernel.inputs)], _GROUPS[0]]
        values = [Vector(group, np.dtype(e.storage.dtype), lanes) for group, e in zip(groups, windows, strict=True)]
        if is_flat:
            with build.strips(cursor.size(columns), lanes, heads):
                self._emit_strip(build, [(value, head) for value, (head, _) in zip(values, heads, strict=True)])
        else:
            height = cursor.size(rows)
            with build.strips(cursor.size(columns), lanes, heads):
                operands, steps, left = [], [], build.add(height)
                for window, value, (head, _) in zip(windows, values, heads, strict=True):
                    if kernel.repeats(window):
                        build.load(value, head)
                    else:
                        operands.append((value, build.add(head)))
                        steps.append(build.constant(window.rows.strides[0]))
                with build.loop(1) as again:
                    self._emit_strip(build, operands)
                    for (_, pointer), step in zip(operands, steps, strict=True):
                        build.advance(pointer, step)
                    build.advance(left, -1)
                    build.branch("bne", left, ZERO, again)
        cursor.advance()

    def _emit_strip(self, build: Writer, operands: list[tuple[Vector, Scalar]]) -> None:
        *inputs, (result, place) = operands
        for value, pointer in inputs:
            build.load(value, pointer)
        body = build.text("\n    ".join(self.statement.body))
        assert build.length
        body.writes, body.setting = _TEMPORARIES, Setting(build.length, result.lanes, 8 * self.statement.widest)
        build.store(result, place)
        # The body may have changed the element width, which a store does not mind.
        build.last.unsettles = True


def _is_gapless(window: Window) -> bool:
    columns = window.columns
    return window.rows.size > 1 and columns.is_fixed and window.rows.strides[0] == columns.size * columns.strides[0]
