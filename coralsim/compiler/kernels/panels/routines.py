"""Routines that leave the int32 sums of rows of inputs and panels of weights. Each reads the weights once, in order.

A panel's lanes are two halves, since one instruction can multiply no more.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product

from coralsim.compiler.builder import ZERO, Builder, Kernel, Scalar, Vector
from coralsim.compiler.graph.expression import INT8, INT16, INT32
from coralsim.compiler.graph.panels import GROUP, PANEL
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.sizes import ceil_div
from coralsim.isa.mtype import EDGE, SUBSET_TILE_SHIFT, TK_SHIFT, TM_SHIFT
from coralsim.isa.vtype import ALTFMT, SEW_SHIFT

_HALF = PANEL // 2
# In a slab, the int16 weights of a pair of inputs lie by half, then by input, then by lane.
_PAIR_BYTES = 4 * PANEL
_TILES = range(0, 16, 4)
_BY_COLUMN = 1 << 24
_WIDENS_TWICE = 2

Pair = Iterator[tuple[int, int, Vector]]
"""For two inputs: the half, which of the two, and the weights in int16."""


class _Stream:
    def __init__(self, build: Builder, is_int4: bool, by_halves: bool = False) -> None:
        self._build, self._weights, self._by_halves = build, build.field("weights"), by_halves
        self._scales = build.field("group_scales") if is_int4 else None

    @contextmanager
    def pairs(self) -> Iterator[Pair]:
        """A loop over the next pairs of inputs, which in int4 are whole groups."""
        build = self._build
        if self._scales is None:
            with build.repeat("pairs"):
                yield self._bytes()
            return
        with build.repeat("groups"):
            scales = _next(build, INT8, PANEL, self._scales)
            with build.repeat(GROUP // 2):
                yield self._nibbles_by_halves(scales) if self._by_halves else self._nibbles(scales)

    def skip_to_next_panel(self) -> None:
        for name, pointer in ("weights", self._weights), ("group_scales", self._scales):
            if pointer:
                self._build.advance(pointer, self._build.field(f"{name}.panels"))

    def _bytes(self) -> Pair:
        """The bus rests for two cycles after each load, so they are as long as can be."""
        build, widened = self._build, []
        both = _next(build, INT8, 2 * PANEL, self._weights)
        # Each is widened while the one before is used.
        for which, half in product(range(2), repeat=2):
            weights = both.part(2 * which + half, _HALF)
            widened.append((half, which, build.vector("vsext.vf2", weights, into=build.new(INT16, _HALF))))
            yield from widened[-2:-1]
        yield widened[-1]

    def _nibbles(self, scales: Vector) -> Pair:
        """There are just enough registers, since the high nibbles are widened where they lie."""
        build = self._build
        pairs, wide = _next(build, INT8, PANEL, self._weights), build.new(INT16, PANEL)
        high = build.vector("vsra", pairs, 4, into=wide.typed(INT8).part(1, PANEL))
        low = build.vector("vsll", pairs, 4)
        build.vector("vwmul", high, scales, into=wide)
        low = build.vector("vsra", low, 4)
        yield from ((half, 1, wide.part(half, _HALF)) for half in range(2))
        wide = build.vector("vwmul", low, scales)
        yield from ((half, 0, wide.part(half, _HALF)) for half in range(2))

    def _nibbles_by_halves(self, scales: Vector) -> Pair:
        """It takes more instructions, but so few between two loads that the next can start when one ends."""
        build = self._build
        for half in range(2):
            pairs = _next(build, INT8, _HALF, self._weights)
            nibbles = build.vector("vsra", build.vector("vsll", pairs, 4), 4), build.vector("vsra", pairs, 4)
            weights = [build.vector("vwmul", each, scales.part(half, _HALF)) for each in nibbles]
            yield from ((half, which, each) for which, each in enumerate(weights))


def _next(build: Builder, dtype: DType, lanes: int, pointer: Scalar) -> Vector:
    value = build.new(dtype, lanes)
    build.load_whole(value, pointer)
    build.advance(pointer, lanes * value.dtype.itemsize)
    return value


def _put(build: Builder, value: Vector, pointer: Scalar) -> None:
    build.store(value, pointer)
    build.advance(pointer, value.lanes * value.dtype.itemsize)


def _two_inputs(build: Builder, pointer: Scalar, size: int = 2) -> Callable[[int], Scalar]:
    """One load brings both. They are taken apart only when asked for, so that later loads do not wait for this one."""
    both = build.load_scalar("lw" if size == 2 else "lh", pointer)
    build.advance(pointer, 2 * size)

    @cache
    def factor(which: int) -> Scalar:
        return build.scalar("srai", both, 8 * size) if which else both if size == 2 else build.scalar("sext.b", both)

    return factor


@cache
def one_row(is_int4: bool, input_size: int, by_halves: bool = False) -> Kernel:
    build = Builder(f"panels.row.int{4 if is_int4 else 8}", "The sums of one row, as its weights stream by.")
    stream, sums = _Stream(build, is_int4, by_halves), build.field("sums")
    with build.repeat("panels"):
        inputs = build.field("input")
        totals = [build.splat(0, INT32, _HALF) for _ in range(2)]
        with stream.pairs() as pair:
            factor = _two_inputs(build, inputs, input_size)
            for half, which, weights in pair:
                build.vector("vwmacc", factor(which), weights, into=totals[half])
        for each in totals:
            _put(build, each, sums)
        stream.skip_to_next_panel()
    return build.finish()


Multiply = Callable[[Builder, Scalar, Scalar], None]
"""Adds to all rows of `sums` their products with the slab, given where their inputs and their sums begin."""


@cache
def many_rows(is_int4: bool, multiply: Multiply) -> Kernel:
    """A slab of a panel is widened into the DTCM, where it serves every row."""
    name = f"panels.{multiply.__name__}.int{4 if is_int4 else 8}"
    build = Builder(name, "The sums of many rows, a slab of weights at a time.")
    stream, sums = _Stream(build, is_int4), build.field("sums")
    with build.repeat("panels"):
        inputs, row, zeros = build.field("input"), build.add(sums), build.splat(0, INT32, _HALF)
        with build.repeat("rows"):
            build.store(zeros, row)
            build.store(zeros, build.add(row, 4 * _HALF))
            build.advance(row, build.field("sums.rows"))
        with build.repeat("slabs"):
            slab = build.field("slab")
            with stream.pairs() as pair:
                for half, which, weights in pair:
                    build.store(weights, build.add(slab, (2 * half + which) * weights.lanes * 2))
                build.advance(slab, _PAIR_BYTES)
            multiply(build, inputs, sums)
            build.advance(inputs, build.scalar("slli", build.field("pairs"), 2))
        build.advance(sums, 4 * PANEL)
    return build.finish()


@contextmanager
def _blocks(build: Builder, inputs: Scalar, sums: Scalar, most: int) -> Iterator[tuple[Scalar, Scalar, Scalar]]:
    """A loop over blocks of rows, with where each one's inputs and sums begin, and how many rows it has."""
    inputs, sums, left = build.add(inputs), build.add(sums), build.field("rows")
    with build.loop(lambda fields: ceil_div(fields["rows"], most)) as again:
        rows = build.scalar("minu", left, most)
        build.scalar("sub", left, rows, into=left)
        yield inputs, sums, rows
        for pointer, name in (inputs, "input.rows"), (sums, "sums.rows"):
            build.advance(pointer, build.scalar("mul", build.field(name), rows))
        build.branch("bne", left, ZERO, again)


def vectors(build: Builder, inputs: Scalar, sums: Scalar) -> None:
    """Two rows keep the multipliers busy. A last row alone is taken as both."""
    with _blocks(build, inputs, sums, 2) as (inputs, sums, rows):
        has_second = build.add(rows, -1)

        def both(first: Scalar, name: str) -> list[Scalar]:
            return [build.add(first), build.add(first, build.scalar("mul", build.field(name), has_second))]

        places, half = both(sums, "sums.rows"), build.field("slab")
        with build.repeat(2):
            pointers, slab = both(inputs, "input.rows"), build.add(half)
            totals = [build.load(build.new(INT32, _HALF), each) for each in places]
            with build.repeat("pairs"):
                factors = [_two_inputs(build, each) for each in pointers]
                weights = build.load_whole(build.new(INT16, 2 * _HALF), slab)
                build.advance(slab, _PAIR_BYTES)
                for which, row in product(range(2), repeat=2):
                    build.vector("vwmacc", factors[row](which), weights.part(which, _HALF), into=totals[row])
            for total, place in zip(totals, places, strict=True):
                _put(build, total, place)
            build.advance(half, _PAIR_BYTES // 2)


def tiles(build: Builder, inputs: Scalar, sums: Scalar) -> None:
    """Zvt's four tiles have a panel's lanes as their rows, and 16 rows of inputs as their columns."""

    def move(mnemonic: str, pointer: Scalar, rows: Scalar) -> None:
        build.do("msettn", ZERO, EDGE)
        columns = [build.constant(tile << SUBSET_TILE_SHIFT | _BY_COLUMN) for tile in _TILES]
        pointer, left, step = build.add(pointer), build.add(rows), build.field("sums.rows")
        with build.loop(EDGE) as again:
            for index, column in enumerate(columns):
                build.do(mnemonic, column, build.add(pointer, 4 * EDGE * index)).transactions = 4
                build.advance(column, 1)
            build.advance(pointer, step)
            build.advance(left, -1)
            build.branch("bne", left, ZERO, again)

    build.sets_types = False
    build.do("msetmtype", EDGE << TM_SHIFT | 2 << TK_SHIFT | _WIDENS_TWICE, ALTFMT | 1 << SEW_SHIFT)
    with _blocks(build, inputs, sums, EDGE) as (inputs, sums, rows):
        move("vtle32", sums, rows)
        build.do("msettn", ZERO, rows)
        pointer, stride, slab = build.add(inputs), build.field("input.rows"), build.field("slab")
        with build.repeat("quads"):
            # A multiply takes operands that lie four registers apart, which are inputs 0 and 2, or 1 and 3.
            factors = build.load_segments(INT16, EDGE, 4, pointer, stride)
            for half, which in product(range(2), repeat=2):
                weights = build.new(INT16, 2 * _HALF)
                for pair in range(2):
                    offset = pair * _PAIR_BYTES + (2 * half + which) * 2 * _HALF
                    build.load_whole(weights.part(pair, _HALF), build.add(slab, offset))
                for index in range(2):
                    each = build.do(
                        "vtmms.tvv", f"mt{_TILES[2 * half + index]}", weights.part(index, EDGE), factors[which]
                    )
                    each.reads += (weights, factors[which + 2])
            build.advance(pointer, 8)
            build.advance(slab, 2 * _PAIR_BYTES)
        move("vtse32", sums, rows)
    build.sets_types = True
