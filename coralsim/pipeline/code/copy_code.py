"""The code of a copy, and the routines that all copies share."""

from math import prod

from coralsim.pipeline.code.cursors import Cursor
from coralsim.pipeline.language.spans import Run
from coralsim.pipeline.language.statements import Copy
from coralsim.pipeline.listing import Listing

DMA_ROUTINES = """
# Add a descriptor for each of a3 rows of a2 bytes, from a0 to a1, whose rows are a4 and a5 bytes apart: the DMA has no
# strides. A chain is started when it is full, or by dma.start_chain.
dma.add_rows:
    bne     t4, t5, .Lchain_open
    addi    t1, t6, 1 - RING.CHAINS         # the start that last used these descriptors must be over
.Lring_full:
    csrr    t0, DMA_COMPLETED
    blt     t0, t1, .Lring_full
.Lchain_open:
    li      t1, RING.CHAIN_BYTES
    add     t1, t5, t1
.Lnext_row:
    sw      a0, 0(t4)                       # source
    sw      a1, 4(t4)                       # destination
    sw      a2, 8(t4)                       # length, in bursts
    addi    t4, t4, 32
    sw      t4, 12 - 32(t4)                 # next
    add     a0, a0, a4
    add     a1, a1, a5
    addi    a3, a3, -1
    beq     t4, t1, .Lstart
    bnez    a3, .Lnext_row
    ret

dma.start_chain:
    bne     t4, t5, .Lstart
    ret
.Lstart:
    sw      zero, 12 - 32(t4)               # the chain ends here
    csrw    DMA_DESC_ADDR, t5
    csrwi   DMA_CTRL, ENABLE | START
    addi    t6, t6, 1
    li      t1, RING.CHAIN_BYTES
    add     t5, t5, t1
    bne     t5, gp, .Lstarted               # the ring ends where the state begins
    la      t5, dma.ring
.Lstarted:
    mv      t4, t5
    bnez    a3, dma.add_rows
    ret
"""

ZERO_ROUTINE = """
# Clear a3 runs of t1 bytes, the first at t0, that are a4 bytes apart.
pad.clear:
    beqz    t1, .Lcleared
    vsetvli t2, zero, e8, m8, ta, ma
    vmv.v.i v8, 0
.Lnext_run:
    mv      a5, t0
    mv      a6, t1
.Lnext_strip:
    vsetvli t2, a6, e8, m8, ta, ma
    vse8.v  v8, (a5)
    add     a5, a5, t2
    sub     a6, a6, t2
    bnez    a6, .Lnext_strip
    add     t0, t0, a4
    addi    a3, a3, -1
    bnez    a3, .Lnext_run
.Lcleared:
    ret
"""


def emit_copy(copy: Copy, cursor: Cursor, out: Listing) -> None:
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
        out("jal dma.add_rows")
    else:
        again = out.fresh("plane")
        out("mv s1, a0; mv s2, a1; mv s3, a3")
        out.label(again)
        out("mv a0, s1; mv a1, s2; mv a3, s3; jal dma.add_rows")
        out.add("s1", "s1", outer[1].strides[source], "on to the next plane")
        out.add("s2", "s2", outer[1].strides[destination])
        out(f"addi a6, a6, -1; bnez a6, {again}")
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
    """Clear the borders that lie outside the tensor, and move a0 and a1 to the first element that is inside."""
    buffer = copy.output.storage
    out("mv a2, a1")
    for index, run in enumerate(copy.dimensions):
        if not run.overhang:
            continue
        in_tensor, in_buffer = run.strides
        runs = f"li a3, {prod(buffer.shape[:index])}"
        _emit_clipped(run, cursor, out)
        out.scale("t0", "t1", in_buffer)
        out(f"li a4, {run.size * in_buffer}", "clear what is past the end")
        out(f"sub t1, a4, t0; add t0, a2, t0; {runs}; jal pad.clear")
        out.scale("t0", "t3", in_tensor)
        out("add a0, a0, t0", "skip and clear what is before the start")
        out.scale("t1", "t3", in_buffer)
        out(f"add a1, a1, t1; mv t0, a2; {runs}; jal pad.clear")
