"""The code of a copy, and of its padding."""

from math import prod

from coralsim.pipeline.code.cursors import Cursor
from coralsim.pipeline.language.spans import Run
from coralsim.pipeline.language.statements import Copy
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets import Target


def _fill_label(word: int) -> str:
    return f"pad.fill_{word:08x}" if word else "pad.clear"


def emit_fill_routine(word: int, out: Listing) -> None:
    run, strip, done = out.fresh("next_run"), out.fresh("next_strip"), out.fresh("filled")
    out.heading("Fill a3 runs of t1 bytes, the first at t0, that are a4 bytes apart.")
    out.label(_fill_label(word))
    out(f"beqz t1, {done}")
    if word:
        out(f"vsetvli t2, zero, e32, m8, ta, ma; li t2, {word:#x}; vmv.v.x v8, t2")
    else:
        out("vsetvli t2, zero, e8, m8, ta, ma; vmv.v.i v8, 0")
    out.label(run)
    out("mv a5, t0; mv a6, t1")
    out.label(strip)
    out(f"vsetvli t2, a6, e8, m8, ta, ma; vse8.v v8, (a5); add a5, a5, t2; sub a6, a6, t2; bnez a6, {strip}")
    out(f"add t0, t0, a4; addi a3, a3, -1; bnez a3, {run}")
    out.label(done)
    out("ret")


def emit_copy(copy: Copy, cursor: Cursor, target: Target, out: Listing) -> None:
    """The stack is not used: a7 keeps the return address, and s1-s3 are free once the addresses are known."""
    source, destination = (0, 1) if copy.is_load else (1, 0)
    out("mv a7, ra")
    cursor.load_axes(copy.in_dram.axes)
    cursor.address("a0", copy.inputs[0])
    cursor.address("a1", copy.output)
    if copy.is_padded:
        _emit_padding(copy, cursor, out)
    outer = copy.runs[1:]
    for register, run, what in zip(("a2", "a3", "a6"), copy.runs, ("bytes in a row", "rows", "planes"), strict=False):
        if run.overhang:
            _emit_clipped(run, cursor, out)
            out("sub t1, t1, t3", f"{what}, as far as they are inside")
            out.scale(register, "t1", run.factor)
        else:
            cursor.size(register, run, what)
    if outer:
        out(f"li a4, {outer[0].strides[source]}; li a5, {outer[0].strides[destination]}", "from row to row")
    else:
        out("li a3, 1", "in one row")
    if len(outer) < 2:
        out("jal copy.rows")
    else:
        again = out.fresh("plane")
        out("mv s1, a0; mv s2, a1; mv s3, a3")
        out.label(again)
        out("mv a0, s1; mv a1, s2; mv a3, s3; jal copy.rows")
        out.add("s1", "s1", outer[1].strides[source], "on to the next plane")
        out.add("s2", "s2", outer[1].strides[destination])
        out(f"addi a6, a6, -1; bnez a6, {again}")
    if target.has_engines:
        out("jal dma.start_chain")
        cursor.load_record("t0", copy.in_dtcm.storage)
        out("sw t6, SLOT.TICKET(t0)", "it is over when DMA_COMPLETED reaches this")
    out("mv ra, a7")


def _emit_clipped(run: Run, cursor: Cursor, out: Listing) -> None:
    """Of the run's span, counted from its start, the indices from t3 up to t1 are inside the tensor."""
    cursor.size("t1", Run(run.span, ()), f"clip {run.span} to 0:{run.limit}")
    cursor.start("t0", run.span)
    out(f"li t2, {run.limit}; sub t2, t2, t0; min t1, t1, t2; neg t3, t0; max t3, t3, zero")


def _emit_padding(copy: Copy, cursor: Cursor, out: Listing) -> None:
    """Fill the borders that lie outside the tensor, and move a0 and a1 to the first element that is inside."""
    buffer, fill = copy.output.storage, _fill_label(copy.pad or 0)
    out("mv a2, a1")
    for index, run in enumerate(copy.dimensions):
        if not run.overhang:
            continue
        in_tensor, in_buffer = run.strides
        runs = f"li a3, {prod(buffer.shape[:index])}"
        _emit_clipped(run, cursor, out)
        out.scale("t0", "t1", in_buffer)
        out(f"li a4, {run.size * in_buffer}", "fill what is past the end")
        out(f"sub t1, a4, t0; add t0, a2, t0; {runs}; jal {fill}")
        out.scale("t0", "t3", in_tensor)
        out("add a0, a0, t0", "skip and fill what is before the start")
        out.scale("t1", "t3", in_buffer)
        out(f"add a1, a1, t1; mv t0, a2; {runs}; jal {fill}")
