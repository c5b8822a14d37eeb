"""The ways to put a sum of products on the matrix engine, what they cost, and their jobs."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from coralsim.compiler.builder import Kernel
from coralsim.compiler.graph import Layer, Shape, Tensor
from coralsim.compiler.jobs import Address, Job, Word
from coralsim.compiler.kernels.engine.operands import CENTRES, Pass, Way
from coralsim.compiler.kernels.engine.routine import AHEAD, LINE, PIXEL_BYTES, kernel_for, plain_kernel
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.kernels.walk import Access, step_fields
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.compiler.stages import EngineUse, Preparation, Stage
from coralsim.compiler.targets import Move, Target
from coralsim.compiler.targets.engine import ACCUMULATE, product_cost, signs_of
from coralsim.engines.matrix import BLOCK
from coralsim.isa.csrs import START_BIT

# With more terms than this, a chunk's weights may not fit, and so a way is offered that cuts the sums.
_DEEP = 256
_MOST_DEPTH_AXES, _FEWEST_COLUMNS_IN_A_BATCH = 3, 4
# The core's cycles for each start, in which its accesses to CSRs drain it, and those for which the engine then idles.
_CYCLES_PER_START, _HANDOVER = 30, 20
# To write all the engine's operands, before its first start.
_CYCLES_PER_PLAIN_JOB = 80
# Of the shorter of the engine's time and the core's, this part is not hidden, since they meet in the banks.
_EXPOSED = 0.3
# The scratch that the core fills by copying, and from what.
_COPIES = {"windows": "input", "turned": "weights", "record": "start"}


def offer(layer: Layer, target: Target) -> Iterator[Stage]:
    product = Product.of(layer) if "matrix engine" in target.multipliers else None
    if not product:
        return
    ways = _ways(product)
    # The other factor may be quicker to turn.
    if ways and ways[0].turns and (other := Product.of(layer, swapped=True)):
        ways += _ways(other)
    for way in ways:
        if kernel := plain_kernel(len(way.depth) - 1) if way.is_plain else kernel_for(way.design):
            yield _Tiles(way, kernel, target, way.product is not product).stage()


def _ways(product: Product) -> list[Way]:
    if not _suits(product):
        return []
    left, depth = product.left.tensor, product.depth
    is_direct = (left.strides[-1] == 1 or depth[-1] == 1) and len(depth) <= _MOST_DEPTH_AXES
    is_direct &= min(left.strides[len(product.batch) :][: len(product.rows)]) >= 0
    ways = [Way(product), *[Way(product, cuts=True)] * (prod(depth) > _DEEP)] * is_direct
    ways += [Way(product, gathers=True)] * (not is_direct or len(depth) > 1)
    return [way for way in ways if min(way.addends) >= -128]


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
    def __init__(self, way: Way, kernel: Kernel, target: Target, is_swapped: bool) -> None:
        self._way, self._kernel, self._target, self._is_swapped = way, kernel, target, is_swapped
        self._copied = [into for into, source in _COPIES.items() if into in way.operands and source in way.operands]
        self._preparations = [*map(self._copying, self._copied), *map(self._summing, way.terms)]

    def stage(self) -> Stage:
        way, core = self._way, self._target.core
        multiplying, finishing = self._times(way.extents)
        busy, pixels = max(multiplying, finishing), prod(way.extents[:-2]) * ceil_div(way.extents[-2], BLOCK)
        reading, writing = pixels * prod(way.depth) / BLOCK, pixels * prod(way.depth[:-1]) * 2 * PIXEL_BYTES / BLOCK
        routines = [routine for into in self._copied for routine in core.routines(self._move(into, way.extents))]
        routines += [plain_kernel(len(way.depth) - 1).routine for _ in way.terms]
        words = {"swapped": self._is_swapped, "windows gathered": way.gathers, "sums in parts": way.cuts}
        return Stage(
            ", ".join(["matrix engine", *(word for word, holds in words.items() if holds)]),
            way.extents,
            way.grains,
            tuple(way.operands.values()),
            self._cycles,
            self._jobs,
            (self._kernel.routine, *routines),
            "multipliers" if multiplying > finishing else "requantising",
            self._jobs if way.cuts else None,
            EngineUse(*way.main, min(reading / busy, 1), min(writing / busy, 1)),
            preparations=tuple(self._preparations),
        )

    def _axes_of(self, name: str) -> Shape:
        """The stage's axes that an operand depends on."""
        return tuple(axis for axis in range(len(self._way.extents)) if self._way.operands[name].tensor.strides[axis])

    def _move(self, into: str, shape: Shape) -> Move:
        """For a tile of that shape, as if it lay at home."""
        operands = [self._way.operands[name] for name in (_COPIES[into], into)]
        shape = tuple(map(ceil_div, shape, self._way.grains)) if operands[0].by_grain else shape
        parts = [replace(each.tensor, shape=shape + each.tensor.shape[len(shape) :]) for each in operands]
        return Move.between(*(part.distinct() for part in parts))

    def _copying(self, into: str) -> Preparation:
        core, dtcm = self._target.core, self._target.config.dtcm

        def jobs(_shape: Shape, tensors: Sequence[Tensor], is_first: bool) -> Iterator[Job]:
            parts = dict(zip(self._way.operands, tensors, strict=True))
            # The later parts of a sum add their terms to the record.
            if is_first or into != "record":
                yield from core.jobs(Move.between(parts[_COPIES[into]].distinct(), parts[into].distinct()))

        axes = self._axes_of(self._way.main.b if into == "record" else into)
        return Preparation(axes, lambda shape: core.cycles(self._move(into, shape), dtcm, dtcm), jobs)

    def _summing(self, terms: Pass) -> Preparation:
        """A product with one row or one column, which is made again when its factor changes."""
        is_for_columns = terms.a in CENTRES
        axes = self._axes_of(terms.b if is_for_columns else terms.a)

        def thin(shape: Shape) -> Shape:
            return tuple(size if axis in axes else 1 for axis, size in enumerate(shape[:-1])) + shape[-1:]

        def jobs(shape: Shape, tensors: Sequence[Tensor], is_first: bool) -> Iterator[Job]:
            return self._plain_jobs(terms, thin(shape), tensors, is_for_columns or not is_first)

        return Preparation(axes, lambda shape: self._plain_cycles(thin(shape)), jobs)

    def _pieces(self, shape: Shape) -> tuple[list[_Piece], list[range]]:
        """Those of the two longest axes of rows, and the indices of the other axes, for each of which they repeat."""
        *rows, along = sorted(range(len(self._way.product.batch), len(shape) - 2), key=lambda axis: shape[axis])
        across, pixels, origin = rows[-1] if rows else along, shape[along], (0,) * (len(shape) - 2)
        others = [range(1 if axis in (along, across) else size) for axis, size in enumerate(shape[:-2])]
        if not rows:
            return [_Piece(origin, pixels, min(pixels, BLOCK if self._way.cuts else LINE), along, along)], others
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

    def _engine_cycles(self, shape: Shape, piece: _Piece, columns: int) -> tuple[int, float]:
        """How many starts a piece takes, of so many columns each, and the engine's cycles for them all."""
        runs, share = prod(self._way.depth[:-1]), shape[-1] / self._way.depth[-1]
        starts = piece.lines * runs * ceil_div(shape[-2], columns)
        sizes = ceil_div(piece.pixels, piece.lines), min(shape[-2], columns), shape[-1]
        return starts, starts * (product_cost(self._target.config, sizes, 1 - share / runs).cycles + _HANDOVER)

    def _plain_cycles(self, shape: Shape) -> float:
        pieces, others = self._pieces(shape)
        cycles = sum(_CYCLES_PER_PLAIN_JOB + self._engine_cycles(shape, piece, shape[-2])[1] for piece in pieces)
        return cycles * prod(map(len, others))

    def _times(self, shape: Shape) -> tuple[float, float]:
        """The cycles that the engine and the core each take for a tile."""
        way, (pieces, others) = self._way, self._pieces(shape)
        if way.is_plain:
            return self._plain_cycles(shape), 0
        engine = core = 0.0
        for piece in pieces:
            starts, cycles = self._engine_cycles(shape, piece, BLOCK)
            whole = self._kernel.cycles(self._counts(shape, piece, True))
            bare = self._kernel.cycles(self._counts(shape, piece, False)) if way.cuts else 0
            engine += cycles
            core += starts * _CYCLES_PER_START + shape[-1] / way.depth[-1] * (whole - bare) + bare
        return engine * prod(map(len, others)), core * prod(map(len, others))

    def _cycles(self, shape: Shape) -> float:
        times, preparing = self._times(shape), sum(each.cycles(shape) for each in self._preparations)
        return max(times) + (1 if self._way.cuts else _EXPOSED) * min(times) + preparing

    def _placed_pieces(self, shape: Shape) -> Iterator[_Piece]:
        pieces, others = self._pieces(shape)
        for index, piece in itertools.product(itertools.product(*others), pieces):
            yield piece._replace(first=tuple(map(max, index, piece.first)))

    def _factor_fields(
        self, names: Pass, parts: Mapping[str, Tensor], shape: Shape, piece: _Piece, adds: bool
    ) -> dict[str, Word]:
        a, b = parts[names.a], parts[names.b]
        mode = START_BIT | signs_of(a.dtype, b.dtype) | ACCUMULATE * adds
        return {"mode": mode, **self._walk("a", names.a, a, shape, piece), **self._walk("b", names.b, b, shape, piece)}

    def _plain_jobs(self, names: Pass, shape: Shape, tensors: Sequence[Tensor], adds: bool) -> Iterator[Job]:
        parts = dict(zip(self._way.operands, tensors, strict=True))
        for piece in self._placed_pieces(shape):
            fields = self._factor_fields(names, parts, shape, piece, adds) | self._counts(shape, piece, False)
            fields |= self._walk("sums", names.sums, parts[names.sums], shape, piece)
            yield plain_kernel(len(self._way.depth) - 1).routine.job(fields)

    def _jobs(
        self, shape: Shape, tensors: Sequence[Tensor], is_first: bool = True, is_last: bool = True
    ) -> Iterator[Job]:
        way = self._way
        if way.is_plain:
            yield from self._plain_jobs(way.main, shape, tensors, not is_first)
            return
        parts = dict(zip(way.operands, tensors, strict=True))
        sums = Address.of(parts["sums"])
        accesses = [each.name for each in (way.design.output, *way.design.loads) if isinstance(each, Access)]
        for piece in self._placed_pieces(shape):
            step = PIXEL_BYTES * piece.line
            fields: dict[str, Word] = {"sums": sums, "sums.line": step + PIXEL_BYTES * AHEAD, "sums.turn": -1}
            if way.cuts:
                # Downwards, so that loads past a line meet sums that are complete.
                sums = sums.plus(ceil_div(shape[-2], BLOCK) * piece.lines * step)
                fields = {"sums": sums.plus(-step), "sums.line": -step, "sums.turn": 1}
            fields |= way.finish.numbers | {name: Address.of(parts[name]) for name in way.finish.tables}
            for name in "record", *accesses:
                fields |= self._walk(name, name, parts[name], shape, piece)
            fields |= self._factor_fields(way.main, parts, shape, piece, not is_first)
            yield self._kernel.routine.job(fields | self._counts(shape, piece, is_last))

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
