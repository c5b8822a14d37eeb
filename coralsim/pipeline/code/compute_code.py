"""The code of matrix steps and vector kernels."""

from dataclasses import replace

from coralsim.pipeline.code.cursors import Cursor, register_of
from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.spans import Axis, Run
from coralsim.pipeline.language.statements import Kernel, Matmul
from coralsim.pipeline.language.storage import ITEM_BYTES, Window
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets import Target
from coralsim.pipeline.targets.target import ACCUMULATE, UNSIGNED_A, UNSIGNED_B


def _axes_to_find(windows: tuple[Window, ...]) -> list[Axis]:
    moving = [axis for window in windows for start in window.starts for axis in start.axes]
    return moving + [axis for window in windows for span in window.spans for axis in span.ragged]


def signs_of(matmul: Matmul) -> int:
    pairs = zip((UNSIGNED_A, UNSIGNED_B), matmul.inputs, strict=True)
    return sum(bit for bit, window in pairs if window.storage.dtype == "uint8")


def emit_matrix_constants(matmul: Matmul, target: Target, out: Listing) -> None:
    """The operands that are the same in every step."""
    windows = zip("ABO", (*matmul.inputs, matmul.output), strict=True)
    fixed = {f"STRIDE_{name}": window.rows.strides[0] for name, window in windows}
    fixed |= {name: run.size for name, run in zip("MNK", matmul.shape, strict=True) if run.is_fixed}
    for name, value in fixed.items():
        out(f"li t0, {value}")
        target.set_operand(out, name, "t0")


def emit_matrix_set_up(matmul: Matmul, nest: Nest, cursor: Cursor, target: Target, out: Listing) -> None:
    windows, summed = (*matmul.inputs, matmul.output), nest.summed_axes(matmul)
    if len(nest.matmuls) > 1:
        emit_matrix_constants(matmul, target, out)
    cursor.load_axes(_axes_to_find(windows) + summed)
    for name, window in zip("ABO", windows, strict=True):
        cursor.address("a0", window)
        target.set_operand(out, f"ADDR_{name}", "a0")
    for name, run in zip("MNK", matmul.shape, strict=True):
        if not run.is_fixed:
            cursor.size("a0", run)
            target.set_operand(out, name, "a0")
    if summed:
        out(f"mv t0, {register_of(summed[0])}", "accumulate, except in the first step of a sum")
        for axis in summed[1:]:
            out(f"or t0, t0, {register_of(axis)}")
        out("snez t0, t0")
        out.scale("t0", "t0", ACCUMULATE)
        out.add("t0", "t0", signs_of(matmul))
    target.set_operand(out, "MODE", "t0" if summed else signs_of(matmul), "without a start")
    out("ret")


def emit_multiply(matmul: Matmul, target: Target, out: Listing) -> None:
    """Where the core multiplies, t4 has no descriptor to point at, and keeps the return address."""
    if not target.has_engines:
        out("mv t4, ra")
    target.start_multiply(out, signs_of(matmul))
    if not target.has_engines:
        out("mv ra, t4")


def emit_kernel(kernel: Kernel, cursor: Cursor, out: Listing) -> None:
    """Strips of columns go down the rows, so that a repeated row is loaded once for each strip."""
    windows = (*kernel.inputs, kernel.output)
    rows, columns = kernel.output.rows, kernel.output.columns
    widths = [ITEM_BYTES[window.storage.dtype] for window in windows]
    is_flat = rows.size == 1 or all(_is_gapless(window) for window in windows)
    cursor.load_axes(_axes_to_find(windows))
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
