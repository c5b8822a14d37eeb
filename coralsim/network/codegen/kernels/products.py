"""Convolutions on a matrix unit: it leaves a tile's int32 sums in the DTCM, and the vector unit scales them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from coralsim.network.codegen.jobs import CYCLES_PER_JOB, Job, Routine
from coralsim.network.codegen.kernels import walk
from coralsim.network.codegen.kernels.lowered import Lowered, lowerings
from coralsim.network.codegen.kernels.scaling import SUMS, width
from coralsim.network.codegen.kernels.units import Engine, Tiles, Unit
from coralsim.network.codegen.kernels.walk import INPUTS, Walk
from coralsim.network.codegen.stages import COLUMNS, ROWS, Dim, Operand, Place, Stage, Tile
from coralsim.network.graph import Array, Convolution
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets import Target

_WIDTHS = (16, 32, 64)


def stages(layer: Convolution, target: Target) -> Iterator[Stage]:
    if target.has_engines or target.config.has("Zvt"):
        unit = Engine(target) if target.has_engines else Tiles()
        for lowered in lowerings(layer, 32):
            for columns in _WIDTHS:
                if columns // 2 < max(lowered.output_shape[3], _WIDTHS[0]):
                    yield _stage(lowered, unit, columns)


def _stage(lowered: Lowered, unit: Unit, breadth: int) -> Stage:
    """A chunk is `breadth` channels."""
    _, rows, columns, channels = lowered.output_shape
    loops = Walk(min(breadth, 32), 2, lowered.scaling.steps)
    chunks, within = ceil_div(channels, breadth), breadth // loops.lanes
    records, depth = within * loops.record_bytes, lowered.depth(unit.grain)

    def packed() -> list[Array]:
        scales = lowered.scaling.records(loops.lanes, chunks * within).reshape(chunks, -1)
        return [scales, unit.pack(lowered.matrix(unit.grain), breadth)]

    constants = walk.constants(
        chunks, records + depth * breadth, packed, lowered.output_shape[0] * rows * ceil_div(columns, 16)
    )
    operands = (
        lowered.source(lowered.pixels * chunks * depth / 8, unit.near),
        walk.written(lowered.layer.output, lowered.output_shape, breadth),
        replace(constants, near=unit.near, accesses=constants.accesses + lowered.pixels * chunks * records / 32),
        Operand("sums", None, (Dim(rows, 0, ROWS), Dim(columns, 0, COLUMNS), Dim(4 * breadth, 1))),
    )
    multiply = unit.routine(breadth, lowered.levels)

    def jobs(tile: Tile, places: Sequence[Place]) -> Iterator[Job]:
        source, output, weights, sums = places
        row_step, column_step = lowered.steps(source)
        for index, chunk in enumerate(tile[2]):
            record = weights.address.plus(index * weights.strides[0])
            yield multiply.job(
                lowered.run_fields(source, unit.grain),
                input=source.address,
                input_step=column_step,
                input_rows_apart=row_step,
                weights=record.plus(records),
                sums=sums.address,
                sums_rows_apart=sums.strides[0],
                rows=len(tile[ROWS]),
                columns=len(tile[COLUMNS]),
                channels=min(breadth, channels - chunk * breadth),
            )
            part = tile[ROWS], tile[COLUMNS], range(chunk * within, (chunk + 1) * within)
            result = Place(output.address.plus(index * breadth), output.strides)
            yield _scale(loops).job(
                loops.fields(part, channels, sums, (sums.strides[0], sums.strides[1]), result),
                **lowered.scaling.fields,
                constants=record,
                chunk_bytes=loops.record_bytes,
                input_chunk=4 * loops.lanes,
            )

    scaling = loops.cycles(loops.lanes)

    def cycles(rows: int, columns: int, chunks: int) -> float:
        multiplying = rows * unit.row_cycles(lowered, columns, breadth)
        return chunks * (2 * CYCLES_PER_JOB + multiplying + scaling(rows, columns, within))

    name = f"{unit.name} by {breadth}" + f" for {lowered.group} pixels" * (lowered.group > 1)
    return Stage(name, (rows, columns, chunks), operands, cycles, jobs, lowered.images(len(operands)), 16)


@cache
def _scale(loops: Walk) -> Routine:
    def body(out: Listing) -> None:
        out("vle32.v v8, (s6)", "the bias")
        out("; ".join(f"vle32.v {sums}, ({pointer})" for sums, pointer in zip(SUMS, INPUTS, strict=True)))
        out(width(32, loops.lanes))
        out("; ".join(f"vadd.vv {sums}, {sums}, v8" for sums in SUMS))

    return Routine.of(f"scale.{loops.suffix}", "From a matrix unit's sums to bytes.", loops.emit(body))
