"""A product of two activations, each with a zero point."""

from collections.abc import Iterator, Sequence
from functools import cache

from coralsim.network.codegen.jobs import Job, Routine, advance
from coralsim.network.codegen.kernels import walk
from coralsim.network.codegen.kernels.scaling import SUMS, Scaling, width
from coralsim.network.codegen.kernels.walk import INPUTS, Walk
from coralsim.network.codegen.stages import COLUMNS, Dim, Operand, Place, Stage, Tile, chunked
from coralsim.network.graph import MatMul
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing

_CYCLES_PER_FACTOR = 13


def stage(layer: MatMul) -> Stage:
    (left, right), rows, depth, columns = layer.inputs, layer.rows, layer.depth, layer.columns
    scaling = Scaling.of(layer, columns, 0, layer.rescale.multiplier, layer.rescale.shift)
    loops = Walk(32 if columns > 16 else 16, 2, scaling.steps)
    lanes, count = loops.lanes, len(layer.batches) * rows
    chunks = ceil_div(columns, lanes)
    operands = (
        Operand("left", left, (Dim(rows, depth, COLUMNS), Dim(depth, 1)), count * depth * chunks),
        Operand("right", right, (Dim(depth, columns), chunked(columns, lanes)), count * depth * chunks * lanes / 32),
        walk.written(layer.output, (len(layer.batches), 1, rows, columns), lanes),
        walk.scales(scaling, lanes, count / 2),
    )

    def jobs(tile: Tile, places: Sequence[Place]) -> Iterator[Job]:
        a, b, output, constants = places
        yield _routine(loops).job(
            loops.fields(tile, columns, a, (0, a.strides[0]), output) | walk.constants_fields(constants),
            **scaling.fields,
            input_chunk=0,
            right=b.address,
            right_rows_apart=b.strides[0],
            depth=depth,
            left_zero_point=left.zero_point,
            right_zero_point=right.zero_point,
        )

    repeats = [(i * rows * depth, j * depth * columns, n * rows * columns, 0) for n, (i, j) in enumerate(layer.batches)]
    cycles = loops.cycles(depth * _CYCLES_PER_FACTOR)
    return Stage(f"vector 2x{lanes}", (1, rows, chunks), operands, cycles, jobs, repeats, 2)


@cache
def _routine(loops: Walk) -> Routine:
    def body(out: Listing) -> None:
        out("lw a3, @right; lw a4, @right_rows_apart; lw a5, @depth; lw s4, @left_zero_point; lw s5, @right_zero_point")
        loops.load_bias(out)
        out("add a5, a0, a5")
        out.label(again := out.fresh("factor"))
        out("vle8.v v2, (a3); add a3, a3, a4")
        out("; ".join(f"lb t{i}, 0({pointer}); addi {pointer}, {pointer}, 1" for i, pointer in enumerate(INPUTS)))
        out(f"vwsub.vx v4, v2, s5; {width(16, loops.lanes)}")
        out("; ".join(f"sub t{i}, t{i}, s4; vwmacc.vx {sums}, t{i}, v4" for i, sums in enumerate(SUMS)))
        out(f"{width(8, loops.lanes)}; bne a0, a5, {again}")
        out(f"bnez s8, {(more := out.fresh('same_chunk'))}")
        advance(out, "right", loops.lanes)
        out.label(more)

    return Routine.of(f"matmul.{loops.suffix}", "A pixel is a row of the left matrix.", loops.emit(body))
