"""Softmax, in the steps of `reference.softmax`."""

from collections.abc import Iterator, Sequence
from functools import cache

from coralsim.network.codegen.jobs import Job, Routine
from coralsim.network.codegen.kernels import strips
from coralsim.network.codegen.kernels.scaling import width
from coralsim.network.codegen.stages import COLUMNS, Dim, Operand, Place, Stage, Tile
from coralsim.network.graph import Softmax
from coralsim.pipeline.listing import Listing

_LANES = 32
_CYCLES_PER_ROW, _CYCLES_PER_ELEMENT = 300, 4


def stage(layer: Softmax) -> Stage:
    size, length = layer.output.size, layer.output.shape[-1]
    dims = Dim(size // length, length, COLUMNS), Dim(length, 1)
    operands = (
        Operand("input", layer.inputs[0], dims, 3 * size / 16),
        Operand("output", layer.output, dims, size / 16, "written"),
        strips.table_operand(layer.exponentials, 2 * size),
    )

    def jobs(tile: Tile, places: Sequence[Place]) -> Iterator[Job]:
        source, output, table = (place.address for place in places)
        yield _routine().job(input=source, output=output, table=table, rows=len(tile[COLUMNS]), length=length)

    row = _CYCLES_PER_ROW + _CYCLES_PER_ELEMENT * length
    return Stage("softmax", (1, size // length, 1), operands, lambda _, rows, __: rows * row, jobs)


def _along_row(out: Listing, hint: str, *lines: str) -> None:
    """The lines see a strip in v2."""
    out("mv t0, a0; mv t1, a4")
    out.label(again := out.fresh(hint))
    out("vsetvli t2, t1, e8, m2, ta, ma; vle8.v v2, (t0); add t0, t0, t2; sub t1, t1, t2")
    for line in lines:
        out(line)
    out(f"bnez t1, {again}")


def _reciprocal(out: Listing) -> None:
    """From the total in s3 to its reciprocal in s3 and the last shift in s4."""
    out("clz t0, s3; sll s3, s3, t0; srli s3, s3, 1; li s4, 35; sub s4, s4, t0", "s3 is half of 1 + x")
    out(f"vsetivli zero, 1, e32, m1, ta, ma; li t0, {round(-32 / 17 * 2**29)}; li t1, {round(48 / 17 * 2**29)}")
    out(f"vmv.v.x v2, t0; vsmul.vx v2, v2, s3; vadd.vx v2, v2, t1; li t0, {1 << 29}; li t1, 3")
    out.label(again := out.fresh("newton"))
    out("vsmul.vx v3, v2, s3; vrsub.vx v3, v3, t0; vsmul.vv v3, v3, v2; vsadd.vv v3, v3, v3; vsadd.vv v3, v3, v3")
    out(f"vadd.vv v2, v2, v3; addi t1, t1, -1; bnez t1, {again}")
    out("vsadd.vv v2, v2, v2; vmv.x.s s3, v2")
    out("sltiu t0, s4, 32; neg t0, t0; and s3, s3, t0", "a longer shift leaves nothing")


@cache
def _routine() -> Routine:
    out = Listing()
    exponentials = (
        f"{strips.at_least_three('t2')}; vrsub.vx v2, v2, s2; vwmulu.vx v4, v2, s5; {width(32, _LANES)}; "
        "vluxei16.v v8, (a3), v4; vsetvli zero, t2, e32, m8, ta, ma"
    )
    out("lw a0, @input; lw a1, @output; lw a3, @table; lw a4, @length; lw a5, @rows")
    out(f"li s5, 4; li s6, -128; li s7, {1 << 28}")
    out.label(row := out.fresh("row"))
    out("vsetivli zero, 1, e8, m1, ta, ma; vmv.v.i v1, 0; li s3, 0")
    # As unsigned bytes, since the chip's vmv.x.s does not extend a sign.
    _along_row(out, "maximum", "vxor.vx v2, v2, s6; vredmaxu.vs v1, v2, v1")
    out("vsetivli zero, 1, e16, m1, ta, ma; vzext.vf2 v2, v1; vmv.x.s s2, v2; add s2, s2, s6")
    _along_row(
        out,
        "total",
        exponentials,
        "vssra.vi v8, v8, 12; vmv.s.x v1, s3; vredsum.vs v1, v8, v1; vmv.x.s s3, v1; minu s3, s3, s7",
    )
    _reciprocal(out)
    _along_row(
        out,
        "shares",
        exponentials,
        f"vsmul.vx v8, v8, s3; {width(16, _LANES)}; vnclip.wx v4, v8, s4; vsadd.vx v4, v4, s6",
        f"{width(8, _LANES)}; vnclip.wi v2, v4, 0; vse8.v v2, (a1); add a1, a1, t2",
    )
    out(f"add a0, a0, a4; addi a5, a5, -1; bnez a5, {row}; ret")
    return Routine.of("softmax", "For each row: its maximum, the total of its exponentials, and their shares.", out)
