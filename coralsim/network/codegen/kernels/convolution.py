"""Convolutions and fully connected layers on the vector unit.

Two products of bytes are added in 16 bits before they are widened, which is faster than a widening multiply-add for
each. That overflows only where both weights are -128, which no converter writes; such a layer adds them one by one.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from coralsim.network.codegen.jobs import Job, Routine
from coralsim.network.codegen.kernels import walk
from coralsim.network.codegen.kernels.lowered import Lowered, emit_runs, lowerings
from coralsim.network.codegen.kernels.scaling import SUMS, in_chunks, width
from coralsim.network.codegen.kernels.walk import INPUTS, Walk
from coralsim.network.codegen.stages import Place, Stage, Tile
from coralsim.network.graph import Convolution
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing

# One `lw` brings four factors.
_GRAIN = 4
# Measured, for four factors, by pixels and lanes.
_CYCLES = {(2, 32): 25.1, (1, 32): 14.8, (2, 16): 19.0, (1, 16): 12.0}
_CYCLES_PER_RUN, _CYCLES_PER_WINDOW = 5, 22

# t0 and t1 hold the factors and v0 the first two rows of weights, each loaded a turn ahead. v12 waits to be added.
# The order of the instructions was found by search, and any change to it costs cycles.
_TWO_PIXELS = """
srli t3, t1, 8; {bytes}; vwmul.vx v8, v0, t0; addi a0, a0, 4; {halves}; vwadd.wv v24, v24, v12
{bytes}; vwmul.vx v12, v0, t1; srli t2, t0, 8; vwmacc.vx v8, t2, {second}; srli s5, t1, 24; srli t4, t0, 16
{load} v4, (a3); vwmacc.vx v12, t3, {second}; srli t5, t1, 16; addi a3, a3, {step}; {halves}; vwadd.wv v16, v16, v8
{bytes}; vwmul.vx v8, v4, t4; srli s4, t0, 24; {halves}; vwadd.wv v24, v24, v12; lw t0, 0(a0)
{bytes}; vwmul.vx v12, v4, t5; addi a1, a1, 4; vwmacc.vx v8, s4, {fourth}; lw t1, 0(a1); {load} v0, (a3)
addi a3, a3, {step}; vwmacc.vx v12, s5, {fourth}; {halves}; vwadd.wv v16, v16, v8
"""
_ONE_PIXEL = """
vwmul.vx v8, v0, t0; {load} v4, (a3); srli t4, t0, 16; srli s4, t0, 24; {halves}; vwadd.wv v24, v24, v12
srli t2, t0, 8; {bytes}; vwmacc.vx v8, t2, {second}; addi a0, a0, 4; lw t0, 0(a0); addi a3, a3, {step}
vwmul.vx v12, v4, t4; {halves}; vwadd.wv v16, v16, v8; {load} v0, (a3); {bytes}; vwmacc.vx v12, s4, {fourth}
addi a3, a3, {step}
"""


def stages(layer: Convolution) -> Iterator[Stage]:
    paired = not (layer.weights == -128).any() or not _overflows(layer)
    for lowered in lowerings(layer, 32):
        channels = lowered.output_shape[3]
        for lanes in (32, 16) if channels % 32 in range(1, 17) else (32,):
            odd = lowered.output_shape[1] * lowered.output_shape[2] in range(1, 16, 2)
            for pixels in (2, 1) if odd else (2,):
                yield _stage(lowered, Walk(lanes, pixels, lowered.scaling.steps), paired)


def _overflows(layer: Convolution) -> bool:
    least = layer.weights.reshape(len(layer.weights), -1) == -128
    return bool(np.any(least[:, 1:] & least[:, :-1]))


def _stage(lowered: Lowered, loops: Walk, paired: bool) -> Stage:
    lanes, depth, (rows, runs, _) = loops.lanes, lowered.depth(_GRAIN), lowered.runs
    channels = lowered.output_shape[3]
    chunks = ceil_div(channels, lanes)
    routine = _routine(loops, paired, lowered.levels)
    operands = (
        lowered.source(lowered.pixels * chunks * depth / _GRAIN),
        walk.written(lowered.layer.output, lowered.output_shape, lanes),
        walk.constants(
            chunks,
            loops.record_bytes + depth * lanes,
            lambda: [lowered.scaling.records(lanes, chunks), in_chunks(lowered.matrix(_GRAIN), lanes)],
            ceil_div(lowered.pixels, loops.pixels),
        ),
    )

    def jobs(tile: Tile, places: Sequence[Place]) -> Iterator[Job]:
        source, output, constants = places
        fields = loops.fields(tile, channels, source, lowered.steps(source), output) | lowered.run_fields(
            source, _GRAIN
        )
        yield routine.job(fields | walk.constants_fields(constants), **lowered.scaling.fields, input_chunk=0)

    multiplying = depth / _GRAIN * _CYCLES[loops.pixels, lanes] * (1 if paired else 2)
    cycles = loops.cycles(_CYCLES_PER_WINDOW + rows * runs * _CYCLES_PER_RUN + multiplying)
    name = f"vector {loops.pixels * lowered.group}x{lanes // lowered.group}" + f" in {lanes} lanes" * (
        lowered.group > 1
    )
    extents = lowered.output_shape[1], lowered.output_shape[2], chunks
    return Stage(name, extents, operands, cycles, jobs, lowered.images(len(operands)), loops.pixels)


@cache
def _routine(loops: Walk, paired: bool, levels: int) -> Routine:
    lanes, pointers = loops.lanes, INPUTS[: loops.pixels]
    registers = lanes // 16
    names = {"bytes": width(8, lanes), "halves": width(16, lanes), "step": 2 * lanes}
    names |= {"load": f"vl{2 * registers}re8.v", "second": f"v{registers}", "fourth": f"v{4 + registers}"}

    def paired_run(out: Listing) -> None:
        out("; ".join(f"lw t{index}, 0({pointer})" for index, pointer in enumerate(pointers)))
        out("add a5, a0, a4")
        out.label(again := out.fresh("four_factors"))
        for line in (_TWO_PIXELS if loops.pixels == 2 else _ONE_PIXEL).format(**names).strip().splitlines():
            out(line)
        out(f"bne a0, a5, {again}")

    def single_run(out: Listing) -> None:
        out("add a5, a0, a4")
        out.label(again := out.fresh("factor"))
        out(f"vle8.v v0, (a3); addi a3, a3, {lanes}; {names['halves']}; vsext.vf2 v4, v0")
        for pointer, sums, factor in zip(pointers, SUMS, ("t0", "t1"), strict=False):
            out(f"lb {factor}, 0({pointer}); addi {pointer}, {pointer}, 1; vwmacc.vx {sums}, {factor}, v4")
        out(f"bne a0, a5, {again}")

    def body(out: Listing) -> None:
        out(f"addi a3, s6, {loops.record_bytes}; lw a4, @run_bytes")
        if not paired:
            loops.load_bias(out)
            emit_runs(out, pointers, levels, lambda: single_run(out))
            return
        out(f"{names['load']} v0, (a3); addi a3, a3, {2 * lanes}; vwmul.vx v12, v0, zero")
        loops.load_bias(out)
        if loops.pixels == 1:
            out(f"{names['halves']}; vwmul.vx v24, v12, zero; {names['bytes']}")
        emit_runs(out, pointers, levels, lambda: paired_run(out))
        out(f"{names['halves']}; vwadd.wv v24, v24, v12")
        if loops.pixels == 1:
            out(f"{width(32, lanes)}; vadd.vv v16, v16, v24")

    name = f"convolve{levels}.{loops.suffix}{'' if paired else '.unpaired'}"
    return Routine.of(name, "A convolution, whose window is runs of bytes.", loops.emit(body))
