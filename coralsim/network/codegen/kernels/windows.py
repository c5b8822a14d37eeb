"""Layers in which each channel has a window of its own: depthwise convolutions, pools and means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, product
from math import prod
from typing import Literal

import numpy as np

from coralsim.network import fixed_point
from coralsim.network.codegen.jobs import Job, Routine
from coralsim.network.codegen.kernels import walk
from coralsim.network.codegen.kernels.scaling import RESULTS, SUMS, Scaling, emit_clamp, in_chunks, width
from coralsim.network.codegen.kernels.walk import INPUTS, Walk
from coralsim.network.codegen.stages import Dim, Operand, Place, Stage, Tile, chunked
from coralsim.network.graph import Array, Clamped, Depthwise, Mean, Pool, Shape, Window
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing

Kind = Literal["depthwise", "sum", "maximum"]

# An average is scaled up by this many bits, and so is exact, ties too, for a window of under 2 ** 20 taps.
_AVERAGE_BITS = 22
_UNROLLED_COLUMNS = 3


@dataclass(frozen=True)
class _Sweep:
    """The whole output, or the rows and columns in `part`, whose first window is at `corner` in the input."""

    kind: Kind
    layer: Clamped
    input_shape: Shape
    output_shape: Shape
    window: Window
    scaling: Scaling | None
    weights: Array | None = None
    part: tuple[range, range] | None = None
    corner: tuple[int, int] = (0, 0)


def depthwise(layer: Depthwise) -> list[Stage]:
    channels = layer.output_shape[3]
    weights = layer.weights.reshape(-1, channels)
    bias = layer.bias - layer.inputs[0].zero_point * weights.sum(0, dtype=np.int64)
    scaling = Scaling.of(layer, channels, bias, layer.multipliers, layer.shifts)
    return _stages(_Sweep("depthwise", layer, layer.input_shape, layer.output_shape, layer.window, scaling, weights))


def maximum(layer: Pool) -> list[Stage]:
    return _stages(_Sweep("maximum", layer, layer.inputs[0].shape, layer.output.shape, layer.window, None))


def mean(layer: Mean) -> list[Stage]:
    shape, first, last = layer.inputs[0].shape, layer.axes[0], layer.axes[-1] + 1
    rows, taps, channels = prod(shape[:first]), prod(shape[first:last]), prod(shape[last:])
    bias = -layer.inputs[0].zero_point * taps
    scaling = Scaling.of(layer, channels, bias, layer.rescale.multiplier, layer.rescale.shift)
    return _stages(_Sweep("sum", layer, (1, rows, taps, channels), (1, rows, 1, channels), Window((1, taps)), scaling))


def average(layer: Pool) -> list[list[Stage]]:
    """A part for each size of window that the borders leave."""
    shape, channels = layer.inputs[0].shape, layer.output.shape[3]
    parts = []
    for (rows, top, height), (columns, left, breadth) in product(_clipped(layer, 0), _clipped(layer, 1)):
        factor = fixed_point.split(2**_AVERAGE_BITS / (height * breadth))
        scaling = Scaling.of(layer, channels, 0, factor.multiplier, factor.shift)
        scaling = replace(scaling, right=scaling.right + _AVERAGE_BITS, zero_point=0)
        window = Window((height, breadth), layer.window.stride)
        sweep = _Sweep("sum", layer, shape, layer.output.shape, window, scaling, None, (rows, columns), (top, left))
        parts.append(_stages(sweep))
    return parts


def _clipped(layer: Pool, axis: int) -> Iterator[tuple[range, int, int]]:
    """Outputs whose windows are alike, where the first of those starts, and their size."""
    window, extent = layer.window, layer.inputs[0].shape[axis + 1]

    def start(index: int) -> int:
        return index * window.stride[axis] - window.padding[2 * axis]

    def cut(index: int) -> tuple[int, int]:
        return max(0, -start(index)), max(0, start(index) + window.size[axis] - extent)

    for (before, after), alike in groupby(range(layer.output.shape[axis + 1]), cut):
        indexes = list(alike)
        yield range(indexes[0], indexes[-1] + 1), start(indexes[0]) + before, window.size[axis] - before - after


def _stages(sweep: _Sweep) -> list[Stage]:
    _, rows, columns, channels = sweep.output_shape
    # Where the stride is 1, neighbouring pixels read neighbouring bytes, and can share a register.
    can_group = sweep.window.stride[1] == 1 and sweep.part is None
    groups = [group for group in range(2, 32 // channels + 1) if can_group and columns % group == 0]
    return [
        _stage(sweep, group, lanes, pixels)
        for group in (1, *groups[-1:])
        for lanes in ((32, 16) if channels * group % 32 in range(1, 17) else (32,))
        for pixels in ((2, 1) if rows * columns // group in range(1, 16, 2) else (2,))
    ]


def _stage(sweep: _Sweep, group: int, lanes: int, pixels: int) -> Stage:
    layer, window = sweep.layer, sweep.window
    scaling = sweep.scaling and sweep.scaling.repeated(group)
    loops = Walk(lanes, pixels, scaling.steps if scaling else None)
    shape = *sweep.output_shape[:2], sweep.output_shape[2] // group, sweep.output_shape[3] * group
    rows, columns = sweep.part or (range(shape[1]), range(shape[2]))
    taps, chunks = prod(window.size), ceil_div(shape[3], lanes)
    count = shape[0] * len(rows) * len(columns)

    down, across = walk.sliding(sweep.input_shape, window)
    down = down._replace(origin=down.origin + sweep.corner[0])
    across = across._replace(
        origin=across.origin + sweep.corner[1], step=across.step * group, span=across.span + group - 1
    )
    depth = chunked(shape[3], lanes) if group == 1 else Dim(sweep.input_shape[3], 1)
    fill = layer.inputs[0].zero_point if scaling else -128
    output = walk.written(layer.output, shape, lanes, (rows.start, columns.start))
    operands = [
        Operand("input", layer.inputs[0], (down, across, depth), count * taps * ceil_div(shape[3], 16), fill=fill),
        replace(output, accesses=count * ceil_div(shape[3], 16)),
    ]
    if scaling and (weights := sweep.weights) is not None:
        operands.append(
            walk.constants(
                chunks,
                loops.record_bytes + taps * lanes,
                lambda: [scaling.records(lanes, chunks), in_chunks(np.tile(weights, group), lanes)],
                count / pixels,
            )
        )
    elif scaling:
        operands.append(walk.scales(scaling, lanes, count / pixels))
    unrolled = window.size[1] if window.size[1] <= _UNROLLED_COLUMNS else 0
    routine = _routine(sweep.kind, loops, unrolled, layer.clamp != (-128, 127) and not scaling)

    def jobs(tile: Tile, places: Sequence[Place]) -> Iterator[Job]:
        source, strides = places[0], places[0].strides
        fields = loops.fields(tile, shape[3], source, (strides[0] * down.step, strides[1] * across.step), places[1])
        fields |= walk.constants_fields(places[2]) if scaling else {"constants": 0, "chunk_bytes": 0}
        apart = strides[1] * window.dilation[1]
        yield routine.job(
            fields | (scaling.fields if scaling else {"least": layer.clamp[0], "most": layer.clamp[1]}),
            input_chunk=lanes,
            window_rows=window.size[0],
            window_columns=window.size[1],
            taps_apart=apart,
            window_skip=strides[0] * window.dilation[0] - window.size[1] * apart,
        )

    loads = pixels + (sweep.kind == "depthwise")
    cycles = loops.cycles(10 + taps * max(6, loads * (2 + lanes // 16)))
    name = f"{sweep.kind} {pixels * group}x{lanes // group}" + f" in {lanes} lanes" * (group > 1)
    repeats = walk.images(shape[0], prod(sweep.input_shape[1:]), prod(shape[1:]), *[0] * (len(operands) - 2))
    return Stage(name, (len(rows), len(columns), chunks), tuple(operands), cycles, jobs, repeats, pixels)


@cache
def _routine(kind: Kind, loops: Walk, unrolled: int, clamps: bool) -> Routine:
    lanes, pixels = loops.lanes, range(loops.pixels)
    taken, products = ("v2", "v0") if kind == "maximum" else ("v4", "v6"), ("v8", "v12")

    def tap(out: Listing) -> None:
        if kind == "depthwise":
            out(f"vle8.v v2, (a3); addi a3, a3, {lanes}")
        for index in pixels:
            out(f"vle8.v {taken[index]}, ({INPUTS[index]}); add {INPUTS[index]}, {INPUTS[index]}, a4")
        if kind == "maximum":
            out("; ".join(f"vmax.vv {RESULTS[i]}, {RESULTS[i]}, {taken[i]}" for i in pixels))
            return
        widen = "vwmul.vv {}, {}, v2" if kind == "depthwise" else "vwadd.vx {}, {}, zero"
        out("; ".join(widen.format(products[i], taken[i]) for i in pixels))
        out(width(16, lanes))
        out("; ".join(f"vwadd.wv {SUMS[i]}, {SUMS[i]}, {products[i]}" for i in pixels))
        out(width(8, lanes))

    def body(out: Listing) -> None:
        out("lw t6, @window_rows; lw a4, @taps_apart; lw a5, @window_skip")
        if kind == "maximum":
            out("li t0, -128; " + "; ".join(f"vmv.v.x {RESULTS[i]}, t0" for i in pixels))
        else:
            out(f"addi a3, s6, {loops.record_bytes}")
            loops.load_bias(out)
        out.label(row := out.fresh("window_row"))
        for _ in range(unrolled):
            tap(out)
        if not unrolled:
            out("lw a7, @window_columns")
            out.label(again := out.fresh("tap"))
            tap(out)
            out(f"addi a7, a7, -1; bnez a7, {again}")
        out("; ".join(f"add {INPUTS[i]}, {INPUTS[i]}, a5" for i in pixels))
        out(f"addi t6, t6, -1; bnez t6, {row}")
        if clamps:
            emit_clamp(out, RESULTS[: loops.pixels])

    name = f"{kind}{unrolled or ''}.{loops.suffix}{'.clamped' * clamps}"
    return Routine.of(name, "Each channel combines the taps of its own window.", loops.emit(body))
