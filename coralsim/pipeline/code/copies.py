"""A copy and its padding: by a DMA that has a queue to run ahead in, or else by the core."""

from abc import abstractmethod
from math import gcd, prod

from coralsim.compiler.graph import Storage
from coralsim.compiler.graph.expression import UINT8
from coralsim.compiler.jobs import Address
from coralsim.compiler.planning.nest import Work
from coralsim.compiler.sizes import ROW_BYTES, ceil_div
from coralsim.compiler.targets.copying import copy_routine
from coralsim.compiler.targets.dma import BurstDma
from coralsim.compiler.targets.movers import Move, Stride
from coralsim.config import Region
from coralsim.pipeline.code.calls import Calls
from coralsim.pipeline.code.cursors import Cursor
from coralsim.pipeline.code.statement import CYCLES_PER_CALL, Cost, StatementCode
from coralsim.pipeline.language.spans import Run
from coralsim.pipeline.language.statements import Copy
from coralsim.pipeline.language.storage import tensor_sections
from coralsim.pipeline.listing import Listing

_CYCLES_PER_DESCRIPTOR = 9
_ANYWHERE = Address(Storage("", UINT8, 0))

_RING_ROUTINES = """
# Add a descriptor for each of a3 rows of a2 bytes, from a0 to a1, whose rows are a4 and a5 bytes apart: the DMA has no
# strides. A chain is started when it is full, or by dma.start_chain.
copy.rows:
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
    bnez    a3, copy.rows
    ret
"""


class _Copy(StatementCode[Copy]):
    @abstractmethod
    def _cycles(self, move: Move, home: Region) -> tuple[float, int]:
        """What to expect, and the least that it can take."""

    @abstractmethod
    def _emit_move(self, strides: list[tuple[int, int]], cursor: Cursor, calls: Calls, out: Listing) -> None:
        """Of a6 planes of a3 rows of a2 bytes, from a0 to a1. It has strides for rows and planes, if there are such."""

    def cost(self) -> Cost:
        copy, config, turns = self.statement, self.target.config, self.steps.times(self.statement)
        section = tensor_sections(self.steps.loop.tensors, config)[copy.in_dram.storage]
        home = config.region_of_section(section) or config.ddr
        apart = gcd(*(stride for run in copy.runs[1:] for stride in run.strides))

        def cycles_of(length: int, *counts: int) -> tuple[float, int]:
            return self._cycles(Move(_ANYWHERE, _ANYWHERE, length, (Stride(prod(counts), apart, length),)), home)

        cycles, least, rows = 0.0, 0, 0
        for times, shortfalls in self.steps.tile_kinds(copy):
            sizes = [run.size_in(shortfalls) for run in copy.runs]
            inside = [max(size - run.overhang * run.factor, 1) for size, run in zip(sizes, copy.runs, strict=True)]
            cycles += times * cycles_of(*sizes)[0]
            least += times * cycles_of(*inside)[1]
            rows += times * prod(sizes[1:])
        descriptors = rows / turns * (self.unit == "dma")
        return Cost(Work(cycles / turns, CYCLES_PER_CALL + _CYCLES_PER_DESCRIPTOR * descriptors, descriptors), least)

    def support(self) -> list[str]:
        return [_fill_routine(self.statement.pad or 0)] * self.statement.is_padded

    def emit(self, cursor: Cursor, calls: Calls, out: Listing) -> None:
        """The stack is not used: a7 keeps the return address."""
        copy = self.statement
        out.label(copy.name)
        out("mv a7, ra")
        cursor.load_axes(copy.in_dram.axes)
        cursor.address("a0", copy.inputs[0])
        cursor.address("a1", copy.output)
        if copy.is_padded:
            _emit_padding(copy, cursor, out)
        for register, run, what in zip(
            ("a2", "a3", "a6"), copy.runs, ("bytes in a row", "rows", "planes"), strict=False
        ):
            if run.overhang:
                _emit_clipped(run, cursor, out)
                out("sub t1, t1, t3", f"{what}, as far as they are inside")
                out.scale(register, "t1", run.factor)
            else:
                cursor.size(register, run, what)
        if len(copy.runs) == 1:
            out("li a3, 1", "in one row")
        strides = [(run.strides[not copy.is_load], run.strides[copy.is_load]) for run in copy.runs[1:]]
        self._emit_move(strides, cursor, calls, out)


class DmaCopy(_Copy):
    """Descriptors are written as it runs, into a ring of chains."""

    unit, resource = "dma", "DMA"

    def _cycles(self, move: Move, home: Region) -> tuple[float, int]:
        config, dma = self.target.config, self.target.dma
        assert isinstance(dma, BurstDma)
        runs = 0 if config["whatif.free_transfers"] else move.runs
        fetching: int = config["dma.descriptor_cycles"] + 2 * config["dma.tcm_latency"]
        expected, least = dma.run_cycles(move, home, config.dtcm), dma.least_run_cycles(move.length, home)
        return runs * (fetching + expected), runs * (fetching + least)

    def support(self) -> list[str]:
        return [_RING_ROUTINES, *super().support()]

    def _emit_move(self, strides: list[tuple[int, int]], cursor: Cursor, calls: Calls, out: Listing) -> None:
        if strides:
            out("li a4, {}; li a5, {}".format(*strides[0]), "from row to row")
        if len(strides) < 2:
            out("jal copy.rows")
        else:
            out("mv s1, a0; mv s2, a1; mv s3, a3")
            out.label(again := out.fresh("plane"))
            out("mv a0, s1; mv a1, s2; mv a3, s3; jal copy.rows")
            out.add("s1", "s1", strides[1][0], "on to the next plane")
            out.add("s2", "s2", strides[1][1])
            out(f"addi a6, a6, -1; bnez a6, {again}")
        out("jal dma.start_chain")
        cursor.load_record("t0", self.statement.in_dtcm.storage)
        out("sw t6, SLOT.TICKET(t0)", "it is over when DMA_COMPLETED reaches this")
        out("mv ra, a7")


class CoreCopy(_Copy):
    """The core is several times as fast as the chip's DMA."""

    unit, resource = "core", "LSU"

    def _cycles(self, move: Move, home: Region) -> tuple[float, int]:
        core = self.target.core
        dtcm, is_load = self.target.config.dtcm, self.statement.is_load
        per_row = core.read_cycles(home) if is_load else core.row_cycles(home)
        least = int(move.runs * ceil_div(move.length, ROW_BYTES) * per_row)
        return core.cycles(move, *((home, dtcm) if is_load else (dtcm, home))), least

    def _emit_move(self, strides: list[tuple[int, int]], cursor: Cursor, calls: Calls, out: Listing) -> None:
        fields: dict[str, str | int] = {"source": "a0", "destination": "a1", "lanes": "a2", "rows": "a3"}
        fields["planes"] = "a6" if len(strides) > 1 else 1
        for level, (source, destination) in zip(("rows", "planes"), strides, strict=False):
            fields |= {f"source.{level}": source, f"destination.{level}": destination}
        out("mv ra, a7")
        with calls.frame():
            calls.call(copy_routine(0), fields)


def _fill_label(word: int) -> str:
    return f"pad.fill_{word:08x}" if word else "pad.clear"


def _fill_routine(word: int) -> str:
    out = Listing()
    run, strip, done = (f".L{_fill_label(word)}.{place}" for place in ("run", "strip", "done"))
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
    return "\n".join(out.lines)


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
