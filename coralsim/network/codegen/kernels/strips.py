"""The loop of the kernels that treat all elements alike."""

from collections.abc import Iterator, Mapping, Sequence

from coralsim.core.errata import SHORTEST_INDEXED
from coralsim.network.codegen.jobs import Job, Routine, Word
from coralsim.network.codegen.memory import Packed
from coralsim.network.codegen.stages import COLUMNS, Dim, Operand, Place, Stage, Tile
from coralsim.network.graph import Array, Layer, Tensor
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing

# Tiles are cut at multiples of this many elements.
_UNIT = 128


def routine(name: str, purpose: str, sizes: Sequence[int], lanes: int, held: Mapping[str, str], body: str) -> Routine:
    """`sizes` are the bytes in an element of each input and of the output, to which a0, a1... point.

    `held` gives the field that each of those registers holds. `body` starts with bytes as the elements.
    """
    out = Listing()
    pointers = [f"a{index}" for index in range(len(sizes))]
    for register, field in {**{each: f"pointer_{each}" for each in pointers}, "a7": "count", **held}.items():
        out(f"lw {register}, @{field}")
    out.label(again := out.fresh("strip"))
    out(f"vsetvli t6, a7, e8, m{lanes // 16}, ta, ma; sub a7, a7, t6")
    for line in body.strip().splitlines():
        out(line)
    out("; ".join(f"addi {each}, {each}, {lanes * size}" for each, size in zip(pointers, sizes, strict=True)))
    out(f"bnez a7, {again}; ret")
    return Routine.of(name, purpose, out)


def at_least_three(count: str) -> str:
    """The chip cannot gather fewer wide elements. This lengthens a strip of bytes, and changes t4."""
    return f"li t4, {SHORTEST_INDEXED}; maxu t4, t4, {count}; vsetvli zero, t4, e8, m2, ta, ma"


def table_operand(table: Array, accesses: float) -> Operand:
    return Operand("table", Packed(table.nbytes, table.tobytes), (Dim(table.nbytes, 1),), accesses)


def stage(
    layer: Layer, kernel: Routine, cycles: float, fields: Mapping[str, Word], table: Operand | None = None
) -> Stage:
    """`cycles` are for an element."""
    size = layer.output.size

    def flat(name: str, tensor: Tensor) -> Operand:
        unit = _UNIT * tensor.dtype.itemsize
        dims = (Dim(tensor.nbytes, 1, COLUMNS, unit, unit),)
        return Operand(name, tensor, dims, tensor.nbytes / 16, "written" if name == "output" else "read")

    tensors = [*map(flat, ("input", "second input"), layer.inputs), flat("output", layer.output)]

    def jobs(tile: Tile, places: Sequence[Place]) -> Iterator[Job]:
        pointers = {f"pointer_a{index}": place.address for index, place in enumerate(places)}
        count = min(size, tile[COLUMNS].stop * _UNIT) - tile[COLUMNS].start * _UNIT
        yield kernel.job({**fields, **pointers}, count=count, table=places[-1].address)

    operands = (*tensors, table) if table else tuple(tensors)
    return Stage(kernel.name, (1, ceil_div(size, _UNIT), 1), operands, lambda _, n, __: n * _UNIT * cycles, jobs)
