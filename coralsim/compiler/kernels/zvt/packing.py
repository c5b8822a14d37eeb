"""The routine that makes a panel of a right factor which is known only at run time, or which must be widened."""

from functools import cache
from typing import NamedTuple

from coralsim.compiler.builder import ZERO, Builder, Label
from coralsim.compiler.graph import Shape, Tensor
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.jobs import Address, Job, Routine, Word
from coralsim.compiler.kernels.walk import Access, Cursor, nested, step_fields, strips
from coralsim.compiler.kernels.zvt import unit
from coralsim.compiler.kernels.zvt.panel import Panel
from coralsim.compiler.kernels.zvt.problem import COLUMNS, LINES
from coralsim.compiler.sizes import ceil_div
from coralsim.isa.mtype import EDGE


class _Packing(NamedTuple):
    right: Access
    dtype: DType
    """In the panel."""
    terms: int
    rest: int
    """The terms of a run that do not fill an operand. Zeros follow them."""
    has_runs: bool
    """Whether the terms of a column are neighbours."""
    outer: int
    depth: int


def packer_of(panel: Panel) -> Routine:
    problem, right = panel.problem, panel.problem.right
    access = Access.of("right", right.dtype, right.strides[problem.outer + 2] or 1)
    rest, has_runs = problem.depth[-1] % panel.terms, right.strides[-1] == 1
    return _packer(
        _Packing(access, problem.types[1], panel.terms, rest, has_runs, problem.outer, len(problem.depth) - 1)
    )


def packing_job(panel: Panel, shape: Shape, right: Tensor, into: Tensor) -> Job:
    """The job that packs the right factor for a tile of that shape."""
    problem, steps, tiles = panel.problem, right.byte_strides, ceil_div(shape[COLUMNS], EDGE)
    outer = {f"outer{axis}": size if steps[axis] else 1 for axis, size in enumerate(shape[:LINES])}
    depth = {f"depth{axis}": size for axis, size in enumerate(problem.depth[:-1])}
    counts, lane_step = {**outer, "columns": tiles, **depth, "term": problem.depth[-1]}, steps[len(shape) - 1]
    strides = *steps[: len(outer)], lane_step * EDGE, *steps[len(shape) :]
    fields: dict[str, Word] = {**outer, **depth, "columns": shape[COLUMNS], "tiles": panel.across}
    fields |= step_fields("right", dict(zip(counts, zip(counts.values(), strides, strict=True), strict=True)))
    fields |= {"right.lanes": lane_step, "right.centre": problem.product.right.centre}
    size, strip = panel.terms * EDGE * problem.types[1].itemsize, into.shape[-1]
    levels = {name: (count, step) for (name, count), step in zip(outer.items(), into.strides, strict=False)}
    fields |= step_fields("panel", levels | {"plane": (1, tiles // panel.across * strip + tiles % panel.across * size)})
    fields |= {"panel.operand": panel.across * size, "panel.columns": size - strip}
    fields |= {"panel.strip": strip - panel.across * size, "operands": problem.depth[-1] // panel.terms}
    return packer_of(panel).job(fields, right=Address.of(right), panel=Address.of(into))


@cache
def _packer(packing: _Packing) -> Routine:
    build = Builder("zvt.pack", "The right factor of a product, as the operands that Zvt takes.")
    right, panel = Cursor(build, packing.right), Cursor(build, Access("panel", packing.dtype, 0))
    centre = build.field("right.centre") if packing.right.dtype != packing.dtype else ZERO
    lane_step, operand_step = build.field("right.lanes"), build.field("panel.operand")
    right.hold("term")

    def operand(terms: int) -> None:
        if packing.has_runs and terms == packing.terms:
            value = unit.turned_operand(build, right.pointer, lane_step, packing.right.dtype, terms)
            build.advance(right.pointer, terms * packing.right.dtype.itemsize)
        else:
            value = build.new(packing.right.dtype, packing.terms * EDGE)
            if terms < packing.terms:
                length, build.length = build.length, None
                build.vector("vmv.v", centre, into=value)
                build.length = length
            for term in range(terms):
                right.load(EDGE, value.part(term, EDGE))
                right.step("term")
        unit.store_operand(build, unit.widened(build, value, packing.dtype, centre), panel.pointer, operand_step)

    def run() -> None:
        left = build.field("operands")
        build.branch("beq", left, ZERO, done := Label("done"))
        with build.loop(1) as again:
            build.advance(left, -1)
            operand(packing.terms)
            build.branch("bne", left, ZERO, again)
        build.place(done)
        if packing.rest:
            operand(packing.rest)

    def plane() -> None:
        """A tile's operands lie between those of the others in its strip."""
        tiles_left = build.field("tiles")
        with strips(build, "columns", EDGE, [right, panel]):
            nested(build, {f"depth{index}": 0 for index in range(packing.depth)}, [right], run)
            build.advance(tiles_left, -1)
            with build.aside("beq", tiles_left, ZERO):
                build.field("tiles", tiles_left)
                panel.step("strip")

    nested(build, {f"outer{index}": 0 for index in range(packing.outer)}, [right, panel], plane)
    return build.finish().routine
