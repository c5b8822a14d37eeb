"""The routine for a design: the loops around its turns, and its epilogue."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product
from math import prod

from coralsim.compiler.builder import ZERO, Builder, Kernel, Label, OutOfRegisters, Scalar, Vector
from coralsim.compiler.builder.order import Block
from coralsim.compiler.builder.values import Value
from coralsim.compiler.graph.expression import INT32
from coralsim.compiler.kernels.formula import Formula, Node
from coralsim.compiler.kernels.lowering import Lowering
from coralsim.compiler.kernels.products.design import Design, Load
from coralsim.compiler.kernels.products.factors import Strided, Weights
from coralsim.compiler.kernels.products.sums import Sums
from coralsim.compiler.kernels.products.turn import multiplies, turns
from coralsim.compiler.kernels.walk import Access, Cursor, nested, strips


@cache
def kernel_for(design: Design) -> Kernel | None:
    """None if the core has too few registers."""
    for together in (True, False)[: design.rows]:
        with suppress(OutOfRegisters):
            return _Writer(design, together).kernel()
    return None


class _Writer:
    """With `together`, the epilogue takes all rows at once."""

    def __init__(self, design: Design, together: bool) -> None:
        self._design, self._together, turn = design, together, design.turn
        purpose = f"Sums of products, {design.rows} by {design.lanes} at a time."
        added = design.dot.rows if design.dot else ()
        build = self._build = Builder(f"product.{design.rows}x{design.lanes}", purpose, added)
        self._own = Strided(build, design, design.own, turn.elements, (design.rows - 1) * turn.stride + turn.taps)
        self._source = Strided(build, design, design.shared, design.gather[0]) if design.gather else None
        is_packed = design.weight_bits or design.gather
        self._shared = Weights(build, design) if is_packed else Strided(build, design, design.shared, turn.elements)
        self._sums = Sums(build, design)
        self._output = Cursor(build, design.output)
        loads = design.start, *design.loads
        self._cursors = {each: Cursor(build, each.access) for each in loads if each.home == "tensor"}
        homes = {each.home for each in loads} | {"panel" if design.weight_bits else ""}
        self._packs = {
            each: Cursor(build, Access(each, design.dtype, 0)) for each in ("panel", "records") if each in homes
        }

        # By the innermost loop that moves them.
        self._by_turn = [each.cursor for each in (self._own, self._shared) if isinstance(each, Strided)]
        self._by_row = [self._output, *(cursor for each, cursor in self._cursors.items() if not each.is_steady)]
        self._by_block = self._by_turn + [cursor for name, cursor in self._packs.items() if name == "records"]
        others = [*self._cursors.values(), *self._packs.values(), *([self._source.cursor] if self._source else [])]
        self._all = list(dict.fromkeys(self._by_row + self._by_block + others))
        self._depth = [f"depth{index}" for index in range(design.depth)]
        for each, level in product(self._by_turn, self._depth[-1:]):
            each.hold(level)
        self._word = cache(self._load_word)

    def kernel(self) -> Kernel:
        build, levels = self._build, self._design.levels

        def plane() -> None:
            with strips(build, "width", self._design.lanes, self._all):
                self._length = build.length
                if self._source:
                    self._gather(self._source)
                nested(build, {"lines": 0} if "lines" in levels else {}, self._by_row + self._by_block, self._line)

        nested(build, dict.fromkeys(levels[: levels.index("width")], 0), self._all, plane)
        return build.finish()

    def _gather(self, source: Strided) -> None:
        """Scattered elements are slow to load, so a strip's are first laid side by side for all its blocks."""
        build, (_, loops) = self._build, self._design.gather or (0, 0)
        place = build.field("scratch")

        def move() -> None:
            for parts in source.loads():
                build.store_whole(parts, place)

        nested(build, {f"gather{index}": 0 for index in range(loops)}, [source.cursor], move)

    def _line(self) -> None:
        """Accesses run in order. So that a block's stores hold nothing up, they follow the next block's first loads."""
        build, design, totals = self._build, self._design, self._sums.totals
        build.length = self._length if design.stack == 1 else None
        # Floats, a single row and a depthwise layer wait for their loads, as the estimate finds by itself.
        with build.section("multipliers" * (self._own.are_scalars and design.rows > 1 and design.dtype.kind != "f")):
            first, between, last = turns(build, design, self._own, self._shared, self._sums, self._move_on)
        first_product = next(index for index, each in enumerate(first) if multiplies(each))
        first_sum = next((index for index, each in enumerate(first) if totals[0] in each.writes), len(first))
        with build.kept() as opening:
            if design.gather and isinstance(self._shared, Weights):
                build.field("scratch", self._shared.pointer)
            elif isinstance(self._shared, Weights):
                build.add(self._packs["panel"].pointer, design.offsets["weights"], self._shared.pointer)
            end = build.add(self._own.cursor.pointer, build.field("span")) if design.depth else ZERO
            build.insert(first[:first_product])
            if design.start.home == "panel":
                build.load_whole(totals[-1], self._packs["panel"].pointer)
            starts = self._loaded(design.start, range(len(totals))) if design.start.home != "panel" else None
            build.insert(first[first_product:first_sum])

        def rest() -> list[Vector]:
            self._sums.start(starts)
            build.insert(first[first_sum:])
            if design.depth:
                self._further_turns(self._depth, between, end)
            for load, row in product(design.loads, range(design.rows)):
                if load.home == "records" and self._together:
                    self._word(load, row)
            build.insert(last)
            results = self._results()
            for each in self._by_block * ("rows" in design.levels):
                each.step("rows")
            return results

        has_room = design.group and design.output.dtype.itemsize == 1 and self._together
        if not has_room or "rows" not in design.levels:
            with build.repeat("rows" if "rows" in design.levels else 1):
                build.insert(opening)
                self._store(rest())
            return
        left = build.field("rows")
        build.insert(opening)
        with build.loop(lambda fields: fields["rows"]) as again:
            build.advance(left, -1)
            results = rest()
            build.branch("beq", left, ZERO, done := Label("last"))
            with build.region(lambda fields: 1 - 1 / fields["rows"]):
                build.insert(opening)
                self._store(results)
                build.jump(again)
        build.place(done)
        self._store(results)

    def _move_on(self) -> None:
        for each in self._by_turn:
            each.step(self._depth[-1])

    def _further_turns(self, levels: Sequence[str], turn: Block, end: Scalar) -> None:
        build, pointer, (level, *inner) = self._build, self._own.cursor.pointer, levels
        if not inner:
            with build.loop(lambda fields: fields[level] - 1 / prod(fields[e] for e in self._depth[:-1])) as again:
                build.insert(turn)
                build.branch("bne", pointer, end, again)
            return
        with build.repeat(level):
            self._further_turns(inner, turn, end)
            for each in self._by_turn:
                each.step(level)
            build.add(pointer, build.field("span"), end)

    def _results(self) -> list[Vector]:
        design, values = self._design, self._sums.totals

        def load(some: range, index: int) -> list[Value]:
            return self._loaded(design.loads[index], some)

        with self._build.section("requantising"):
            for index, formula in enumerate(_halves(design.finish)):
                lowering, count = Lowering(self._build, formula), len(values) if self._together and not index else 1
                rows = [range(first, first + count) for first in range(0, len(values), count)]
                lanes = design.lanes * design.stack
                values = [
                    v for some in rows for v in lowering.emit(lanes, partial(load, some), values[some[0] :][:count])
                ]
        return values

    def _load_word(self, load: Load, row: int) -> Scalar:
        words = self._design.in_records
        return self._build.load_scalar("lw", self._packs["records"].pointer, 4 * (row * len(words) + words.index(load)))

    def _loaded(self, load: Load, totals: range) -> list[Value]:
        """For each of those vectors of sums, or for all."""
        build, design, dtype = self._build, self._design, load.access.dtype
        if load.home == "records":
            return [self._word(load, row) for row in totals]
        if load.home == "panel":
            address = build.add(self._packs["panel"].pointer, design.offsets[load.access.name])
            return [build.load_whole(build.new(dtype, design.lanes * design.stack), address)]
        cursor, values = self._cursors[load], list[Value]()
        build.length, length = self._length, build.length
        for _ in totals[: 1 if load.is_steady else None]:
            whole = build.new(dtype, design.lanes * design.stack)
            for part in range(design.stack):
                value = cursor.load(design.lanes, whole.part(part, design.lanes) if load.access.spacing else None)
                if not load.is_steady:
                    cursor.step("rows")
            values.append(whole if load.access.spacing else value)
        build.length = length
        return values

    def _store(self, results: Sequence[Vector]) -> None:
        build, design, output = self._build, self._design, self._output
        build.length, length = self._length, build.length
        rows = [result.part(part, design.lanes) for result in results for part in range(design.stack)]
        if design.stores_segments:
            build.store_segments(rows, output.pointer, build.field("output.lanes"), output.access.rows(design.lanes))
        for row in rows:
            if not design.stores_segments:
                output.store(row)
            output.step("rows")
        build.length = length


def _halves(formula: Formula) -> list[Formula]:
    """A residual sum takes the requantised byte back to 32 bits, and then has registers for only one row at a time."""
    needs: list[set[int]] = []
    for index, node in enumerate(formula):
        needs.append(inside := {index}.union(*(needs[each] for each in node.operands)))
        outside = [each for place, each in enumerate(formula) if place not in inside]
        shared = {place for each in outside for place in each.operands if formula[place].operation != "number"} & inside
        has_total = any(formula[place].operation == "total" for place in inside)
        if node.dtype.itemsize == 1 and has_total and shared == {index} and any(e.dtype == INT32 for e in outside):
            return [formula[: index + 1], (*formula[:index], Node("total", node.dtype), *formula[index + 1 :])]
    return [formula]
