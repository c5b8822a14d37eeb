"""A user's vector statement: their own assembly, inside loops over strips and rows."""

from dataclasses import replace

from coralsim.compiler.planning.nest import Work
from coralsim.compiler.sizes import ROW_BYTES, ceil_div
from coralsim.pipeline.code.calls import Calls
from coralsim.pipeline.code.cursors import Cursor
from coralsim.pipeline.code.statement import CYCLES_PER_CALL, Cost, StatementCode
from coralsim.pipeline.language.spans import Run
from coralsim.pipeline.language.statements import Kernel
from coralsim.pipeline.language.storage import ITEM_BYTES, Window
from coralsim.pipeline.listing import Listing

_CYCLES_PER_INSTRUCTION = 3


class VectorCode(StatementCode[Kernel]):
    unit, resource = "core", "LSU"

    def cost(self) -> Cost:
        kernel, turns = self.statement, self.steps.times(self.statement)
        widths = [ITEM_BYTES[window.storage.dtype] for window in kernel.windows if not kernel.repeats(window)]
        strips = accesses = moved = 0
        for times, shortfalls in self.steps.tile_kinds(kernel):
            rows, columns = times * kernel.output.rows.size_in(shortfalls), kernel.output.columns.size_in(shortfalls)
            accesses += rows * sum(ceil_div(columns * width, ROW_BYTES) for width in widths)
            strips += rows * ceil_div(columns * kernel.widest, 8 * ROW_BYTES)
            moved += rows * columns * sum(widths)
        cycles = accesses + strips * (len(kernel.body) + 1) * _CYCLES_PER_INSTRUCTION
        return Cost(Work(cycles / turns, CYCLES_PER_CALL, accesses=accesses / turns), moved // ROW_BYTES)

    def emit(self, cursor: Cursor, calls: Calls, out: Listing) -> None:
        out.label(self.statement.name)
        _emit_strips(self.statement, cursor, out)


def _emit_strips(kernel: Kernel, cursor: Cursor, out: Listing) -> None:
    """Strips of columns go down the rows, so that a repeated row is loaded once for each strip."""
    windows = kernel.windows
    rows, columns = kernel.output.rows, kernel.output.columns
    widths = [ITEM_BYTES[window.storage.dtype] for window in windows]
    is_flat = rows.size == 1 or all(_is_gapless(window) for window in windows)
    cursor.load_axes(cursor.axes_of(windows))
    heads = [f"a{index}" for index in range(len(windows))]
    for head, window in zip(heads, windows, strict=True):
        cursor.address(head, window)
    if is_flat and rows.size > 1:
        columns = replace(rows, factor=rows.factor * columns.size)
    cursor.size("a4", columns, "elements" if is_flat else "columns")
    if not is_flat:
        cursor.size("a5", rows, "rows")
    pointers = heads if is_flat else [f"s{index + 1}" for index in range(len(windows))]
    set_type = f"e{8 * kernel.widest}, m8, ta, ma"
    loads = [f"vle{8 * width}.v v{8 * index + 8}, ({pointers[index]})" for index, width in enumerate(widths[:-1])]
    once = [not is_flat and kernel.repeats(window) for window in windows]

    next_strip, next_row = out.fresh("strip"), out.fresh("row")
    out.label(next_strip)
    out(f"vsetvli a6, a4, {set_type}")
    if not is_flat:
        out("; ".join(f"mv {pointer}, {head}" for pointer, head in zip(pointers, heads, strict=True)))
        for load in (load for load, hoisted in zip(loads, once, strict=False) if hoisted):
            out(load)
        out("mv a7, a5")
        out.label(next_row)
        out(f"vsetvli zero, a6, {set_type}")
    for load in (load for load, hoisted in zip(loads, once, strict=False) if not hoisted):
        out(load)
    out.lines += [f"    {line}" for line in kernel.body]
    out(f"vse{8 * widths[-1]}.v v8, ({pointers[-1]})")
    if not is_flat:
        for pointer, window, hoisted in zip(pointers, windows, once, strict=True):
            out.add(pointer, pointer, 0 if hoisted else window.rows.strides[0])
        out(f"addi a7, a7, -1; bnez a7, {next_row}")
    for head, width in zip(heads, widths, strict=True):
        if width > 1:
            out.scale("t0", "a6", width)
        out(f"add {head}, {head}, {'t0' if width > 1 else 'a6'}")
    out(f"sub a4, a4, a6; bnez a4, {next_strip}")


def _is_gapless(window: Window) -> bool:
    columns: Run = window.columns
    return window.rows.size > 1 and columns.is_fixed and window.rows.strides[0] == columns.size * columns.strides[0]
