"""The ways to put a sum of products on the matrix engine, what they cost, and their jobs."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from coralsim.compiler.builder import Kernel
from coralsim.compiler.graph import Layer, Shape, Tensor
from coralsim.compiler.jobs import Address, Job, Word
from coralsim.compiler.kernels.engine.operands import CENTRES, Way
from coralsim.compiler.kernels.engine.routine import AHEAD, LINE, PIXEL_BYTES, kernel_for
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.kernels.walk import Access, step_fields
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.compiler.stages import EngineUse, Stage
from coralsim.compiler.targets import Move, Target
from coralsim.compiler.targets.engine import ACCUMULATE, product_cost, signs_of
from coralsim.engines.matrix import BLOCK
from coralsim.isa.csrs import START_BIT

# With more terms than this, a chunk's weights may not fit, and so a way is offered that cuts the sums.
_DEEP = 256
_MOST_DEPTH_AXES, _FEWEST_COLUMNS_IN_A_BATCH = 3, 4
# The core's cycles for each start, in which its accesses to CSRs drain it, and those for which the engine then idles.
_CYCLES_PER_START, _HANDOVER = 30, 20
# Of the shorter of the engine's time and the core's, this part is not hidden, since they meet in the banks.
_EXPOSED = 0.3


def offer(layer: Layer, target: Target) -> Iterator[Stage]:
    product = Product.of(layer) if "matrix engine" in target.multipliers else None
    if not product or not _suits(product):
        return
    left, depth = product.left.tensor, product.depth
    is_direct = (left.strides[-1] == 1 or depth[-1] == 1) and len(depth) <= _MOST_DEPTH_AXES
    is_direct &= min(left.strides[len(product.batch) :][: len(product.rows)]) >= 0
    ways = [Way(product), *[Way(product, cuts=True)] * (prod(depth) > _DEEP)] * is_direct
    for way in ways + [Way(product, gathers=True)] * (not is_direct or len(depth) > 1):
        if min(way.addends) >= -128 and (kernel := kernel_for(way.design)):
            yield _Tiles(way, kernel, target).stage()


def _suits(product: Product) -> bool:
    left, right, rank = product.left.tensor, product.right.tensor, len(product.output.shape)
    terms = range(rank, len(left.shape))
    # To the engine, a stride of 0 means that rows are packed.
    walked = [*((left, a) for a in (*range(len(product.batch), rank - 1), *terms)), *((right, a) for a in terms)]
    return (
        len(product.columns) == 1
        and (not product.batch or product.columns[0] >= _FEWEST_COLUMNS_IN_A_BATCH)
        and {left.dtype.name, right.dtype.name} <= {"int8", "uint8"}
        and all(node.dtype == "int32" for node in product.result.nodes if node.operation == "total")
        and all(tensor.strides[axis] or tensor.shape[axis] == 1 for tensor, axis in walked)
    )


class _Piece(NamedTuple):
    """What one job takes of a tile: `pixels` from `first` on, in lines that lie `along` one axis and `across` one."""

    first: Shape
    pixels: int
    line: int
    along: int
    across: int

    @property
    def lines(self) -> int:
        return ceil_div(self.pixels, self.line)


class _Tiles:
    def __init__(self, way: Way, kernel: Kernel, target: Target) -> None:
        self._way, self._kernel, self._target = way, kernel, target

    def stage(self) -> Stage:
        way = self._way
        moves = self._copies({name: operand.tensor for name, operand in way.operands.items()})
        multiplying, finishing = self._times(way.extents)
        busy, pixels = max(multiplying, finishing), prod(way.extents[:-2]) * ceil_div(way.extents[-2], BLOCK)
        reading, writing = pixels * prod(way.depth) / BLOCK, pixels * prod(way.depth[:-1]) * 2 * PIXEL_BYTES / BLOCK
        return Stage(
            "matrix engine" + ", windows gathered" * way.gathers + ", sums in parts" * way.cuts,
            way.extents,
            way.grains,
            tuple(way.operands.values()),
            self._cycles,
            self._jobs,
            (self._kernel.routine, *(routine for move in moves for routine in self._target.core.routines(move))),
            "multipliers" if multiplying > finishing else "requantising",
            self._jobs if way.cuts else None,
            EngineUse(*way.passes[0], "sums", min(reading / busy, 1), min(writing / busy, 1)),
        )

    @staticmethod
    def _copies(parts: Mapping[str, Tensor]) -> list[Move]:
        pairs = [(source, into) for source, into in (("input", "windows"), ("weights", "turned")) if into in parts]
        return [Move.between(parts[source].distinct(), parts[into].distinct()) for source, into in pairs]

    def _pieces(self, shape: Shape) -> tuple[list[_Piece], list[range]]:
        """Those of the two longest axes of rows, and the indices of the other axes, for each of which they repeat."""
        *rows, along = sorted(range(len(self._way.product.batch), len(shape) - 2), key=lambda axis: shape[axis])
        across, pixels, origin = rows[-1] if rows else along, shape[along], (0,) * (len(shape) - 2)
        others = [range(1 if axis in (along, across) else size) for axis, size in enumerate(shape[:-2])]
        if not rows:
            return [_Piece(origin, pixels, min(pixels, BLOCK if self._way.keeps_sums else LINE), along, along)], others
        return [
            _Piece((*origin[:along], start, *origin[along + 1 :]), line * shape[across], line, along, across)
            for start in range(0, pixels, LINE)
            for line in [min(pixels - start, LINE)]
        ], others

    def _counts(self, shape: Shape, piece: _Piece, finishes: bool) -> dict[str, int]:
        runs = self._way.depth[:-1]
        counts = {"width": shape[-2], "run": shape[-1], "pixels": piece.pixels, "line": piece.line}
        counts |= {"slice": round_up(ceil_div(piece.line, prod(runs)), 2), "finishes": -finishes}
        return counts | {f"depth{level}": each for level, each in enumerate(runs)}

    def _times(self, shape: Shape) -> tuple[float, float]:
        """Of the engine and of the core, for a tile."""
        way, (pieces, others) = self._way, self._pieces(shape)
        runs, share = prod(way.depth[:-1]) * len(way.passes), shape[-1] / way.depth[-1]
        engine = core = 0.0
        for piece in pieces:
            starts = piece.lines * runs * ceil_div(shape[-2], BLOCK)
            sizes = ceil_div(piece.pixels, piece.lines), min(shape[-2], BLOCK), shape[-1]
            engine += starts * (product_cost(self._target.config, sizes, 1 - share / runs).cycles + _HANDOVER)
            whole = self._kernel.cycles(self._counts(shape, piece, True))
            bare = self._kernel.cycles(self._counts(shape, piece, False)) if way.keeps_sums else 0
            core += starts * _CYCLES_PER_START + share * (whole - bare) + bare * len(way.passes)
        return engine * prod(map(len, others)), core * prod(map(len, others))

    def _cycles(self, shape: Shape) -> float:
        way, dtcm, times = self._way, self._target.config.dtcm, self._times(shape)
        cycles = max(times) + (1 if way.keeps_sums else _EXPOSED) * min(times)
        if way.gathers or way.turns:
            tensors = {name: operand.tensor for name, operand in way.operands.items() if not operand.by_grain}
            parts = {name: replace(each, shape=shape + each.shape[len(shape) :]) for name, each in tensors.items()}
            cycles += sum(self._target.core.cycles(move, dtcm, dtcm) for move in self._copies(parts))
        return cycles

    def _jobs(
        self, shape: Shape, tensors: Sequence[Tensor], is_first: bool = True, is_last: bool = True
    ) -> Iterator[Job]:
        way, (pieces, others) = self._way, self._pieces(shape)
        parts = dict(zip(way.operands, tensors, strict=True))
        for move in self._copies(parts):
            yield from self._target.core.jobs(move)
        sums = Address.of(parts["sums"])
        accesses = [each.name for each in (way.design.output, *way.design.loads) if isinstance(each, Access)]
        for index, piece in itertools.product(itertools.product(*others), pieces):
            piece, step = piece._replace(first=tuple(map(max, index, piece.first))), PIXEL_BYTES * piece.line
            fields: dict[str, Word] = {"sums": sums, "sums.line": step + PIXEL_BYTES * AHEAD, "sums.turn": -1}
            if way.keeps_sums:
                # Downwards, so that loads past a line meet sums that are complete.
                sums = sums.plus(ceil_div(shape[-2], BLOCK) * piece.lines * step)
                fields = {"sums": sums.plus(-step), "sums.line": -step, "sums.turn": 1}
            fields |= way.finish.numbers | {name: Address.of(parts[name]) for name in way.finish.tables}
            for name in "record", *accesses:
                fields |= self._walk(name, name, parts[name], shape, piece)
            for number, (a, b) in enumerate(way.passes, 1):
                fields |= self._walk("a", a, parts[a], shape, piece) | self._walk("b", b, parts[b], shape, piece)
                fields |= self._counts(shape, piece, is_last and number == len(way.passes))
                mode = START_BIT | signs_of(parts[a].dtype, parts[b].dtype) | ACCUMULATE * (number > 1 or not is_first)
                yield self._kernel.routine.job(fields, mode=mode)

    def _walk(self, cursor: str, name: str, part: Tensor, shape: Shape, piece: _Piece) -> dict[str, Word]:
        """The fields of a cursor over an operand."""
        way, rank = self._way, len(shape)
        strides = part.byte_strides if name not in CENTRES else (0,) * (rank + len(way.depth))
        *rows, lane, term = strides[:rank]
        if way.operands[name].by_grain:
            chunk, term = lane, BLOCK
        else:
            chunk, term = BLOCK * lane, strides[-1] if way.gathers else term
        levels = {"width": (ceil_div(shape[-2], BLOCK), chunk)}
        if cursor != "record":
            levels["lines"] = piece.lines, rows[piece.across] * (piece.line if piece.across == piece.along else 1)
        if cursor in ("a", "b"):
            levels |= {f"depth{level}": (runs, strides[rank + level]) for level, runs in enumerate(way.depth[:-1])}
        own = {"pixel": 1, "row": 1} if name in CENTRES else {"pixel": rows[piece.along], "row": term, "lanes": lane}
        first = Address.of(part).plus(sum(map(int.__mul__, piece.first, rows)))
        return {cursor: first, **step_fields(cursor, levels), **{f"{cursor}.{key}": own[key] for key in own}}
