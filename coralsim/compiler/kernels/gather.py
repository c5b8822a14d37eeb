"""The kernel that moves rows by index."""

from collections.abc import Iterator, Sequence
from functools import cache

from coralsim.compiler.builder import Builder, Kernel, Vector
from coralsim.compiler.graph import Gather, Layer, Shape, Tensor
from coralsim.compiler.graph.tensor import merged_axes
from coralsim.compiler.jobs import Address, Job, Word
from coralsim.compiler.kernels.walk import Access, Cursor, nested, step_fields, strips
from coralsim.compiler.sizes import GROUP_BYTES, ceil_div
from coralsim.compiler.stages import Operand, Stage
from coralsim.compiler.targets import Target


def offer(layer: Layer, target: Target) -> Iterator[Stage]:
    """All is used where it lies: a copy of the table would cost more than it saves, and later rows must win."""
    if not isinstance(layer, Gather):
        return
    table, rows, lanes = layer.table, layer.rows, GROUP_BYTES // layer.table.dtype.itemsize
    *outer, (width, strides) = merged_axes(rows.shape[1:], [table.strides[1:], rows.strides[1:]]) or [(1, (1, 1))]
    accesses = tuple(
        Access.of(name, table.dtype, step or 2) for name, step in zip(("table", "rows"), strides, strict=True)
    )
    kernel = _kernel(accesses, len(outer), layer.scatters)
    counts = {f"outer{index}": size for index, (size, _) in enumerate(outer)} | {"width": width}
    counts["count"] = layer.indices.size
    fields: dict[str, Word] = {**counts, "last": table.shape[0] - 1, "table.row": table.byte_strides[0]}
    fields |= {"indices": Address.of(layer.indices), "indices.count": layer.indices.byte_strides[0]}
    for index, (access, tensor) in enumerate(zip(accesses, (table, rows), strict=True)):
        size = table.dtype.itemsize
        levels = {f"outer{at}": (turns, steps[index] * size) for at, (turns, steps) in enumerate(outer)}
        levels["width"] = ceil_div(width, lanes), strides[index] * size * lanes
        fields |= step_fields(access.name, {"count": (counts["count"], tensor.byte_strides[0]), **levels})
        fields |= {access.name: Address.of(tensor), f"{access.name}.lanes": strides[index] * size}

    def jobs(shape: Shape, parts: Sequence[Tensor]) -> list[Job]:
        return [kernel.routine.job(fields)]

    operands: tuple[Operand, ...] = ()
    yield Stage("gather", (1,), (1,), operands, lambda _: kernel.cycles(counts), jobs, (kernel.routine,), "loads")


@cache
def _kernel(accesses: tuple[Access, Access], outer: int, scatters: bool) -> Kernel:
    build = Builder("scatter" if scatters else "gather", "Rows by index.")
    table, rows = (Cursor(build, each) for each in accesses)
    source, destination = (rows, table) if scatters else (table, rows)
    lanes = GROUP_BYTES // accesses[0].dtype.itemsize
    indices, start, last, row = map(build.field, ("indices", "table", "last", "table.row"))

    def move() -> None:
        with strips(build, "width", lanes, [table, rows]):
            value = source.load(lanes)
            assert isinstance(value, Vector)
            destination.store(value)

    with build.repeat("count"):
        index = build.scalar("min", build.scalar("max", build.load_scalar("lw", indices), 0), last)
        build.add(start, build.scalar("mul", index, row), table.pointer)
        build.advance(indices, build.field("indices.count"))
        nested(build, {f"outer{level}": 0 for level in range(outer)}, [table, rows], move)
        rows.step("count")
    return build.finish()
