"""The routine for a design."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product
from math import prod

from coralsim.compiler.builder import ZERO, Builder, Kernel, Label, OutOfRegisters, Scalar, Vector
from coralsim.compiler.builder.order import depends
from coralsim.compiler.builder.values import Instruction, Value
from coralsim.compiler.kernels.lowering import Lowering
from coralsim.compiler.kernels.products.design import Design
from coralsim.compiler.kernels.products.factors import Strided, Weights
from coralsim.compiler.kernels.products.sums import Sums
from coralsim.compiler.kernels.walk import Access, Cursor, nested, strips
from coralsim.isa import kinds

Code = list[Instruction]

# A scalar is loaded so many steps before its first use.
_LOOKAHEAD = 2


@cache
def kernel_for(design: Design) -> Kernel | None:
    """None if the core has too few registers."""
    holds = together = True
    while True:
        try:
            return _Writer(design, holds, together).kernel()
        except OutOfRegisters as lack:
            import os

            os.environ.get("KN") and print("  lack", lack, holds, together, design.rows, design.lanes, design.turn)
            if not (together if lack.are_vectors else holds):
                return None
            holds, together = holds and lack.are_vectors, together and not lack.are_vectors


class _Writer:
    """With `holds`, numbers and steps stay in registers. With `together`, the epilogue takes all rows at once."""

    def __init__(self, design: Design, holds: bool, together: bool) -> None:
        self._design, self._together = design, together
        purpose = f"Sums of products, {design.rows} by {design.lanes} at a time."
        build = self._build = Builder(f"product.{design.rows}x{design.lanes}", purpose)
        turn = design.turn
        self._own = Strided(build, design, design.own, (design.rows - 1) * turn.stride + turn.taps)
        self._shared = Weights(build, design) if design.weight_bits else Strided(build, design, design.shared, 1)
        self._factors = [each for each in (self._own, self._shared) if isinstance(each, Strided)]
        self._sums, self._finish = Sums(build, design), Lowering(build, design.finish)
        loads = design.start, *design.loads
        self._cursors = {each: Cursor(build, each.access) for each in loads if not each.is_packed}
        self._output = Cursor(build, design.output)
        self._by_row = [self._output, *(cursor for each, cursor in self._cursors.items() if not each.is_steady)]
        self._by_block = [each.cursor for each in self._factors]
        self._by_strip = [cursor for each, cursor in self._cursors.items() if each.is_steady]
        if design.weight_bits or any(each.is_packed for each in loads):
            self._panel = Cursor(build, Access("panel", design.dtype, 0))
            self._by_strip.append(self._panel)
        self._depth = [f"depth{index}" for index in range(design.depth)]
        for each, level in product(self._by_block, self._depth[-1 - holds :]):
            each.hold(level)
        self._span = build.field("span") if holds and design.depth else None
        if holds and "rows" in design.levels:
            self._finish.hold()
            for each in self._by_row + self._by_block:
                each.hold("rows")

    def kernel(self) -> Kernel:
        build, levels = self._build, self._design.levels
        moving = self._by_row + self._by_block

        def plane() -> None:
            with strips(build, "width", self._design.strip, moving + self._by_strip):
                self._length = build.length
                nested(build, {"lines": 0} if "lines" in levels else {}, moving, self._line)

        nested(build, dict.fromkeys(levels[: levels.index("width")], 0), moving + self._by_strip, plane)
        return build.finish()

    def _line(self) -> None:
        """Accesses run in order. So that a block's stores hold nothing up, they follow the next block's first loads."""
        build, design = self._build, self._design
        build.length = self._length if design.stack == 1 else None
        first, between, last_steps = self._turn()
        first_sum = next((n for n, each in enumerate(first) if self._sums.totals[0] in each.writes), len(first))
        first_product = next(n for n, each in enumerate(first) if _multiplies(each))
        has_room = design.group and design.output.dtype.itemsize == 1 and self._together
        with build.kept() as opening:
            if isinstance(self._shared, Weights):
                build.add(self._panel.pointer, design.offsets["weights"], self._shared.pointer)
            end = build.add(self._own.cursor.pointer, self._span or build.field("span")) if design.depth else ZERO
            build.insert(first[:first_product])
            if design.start.is_packed:
                build.load_whole(self._sums.totals[-1], self._panel.pointer)
            build.insert(first[first_product:first_sum])

        def rest() -> list[Vector]:
            totals = self._sums.totals
            self._sums.start(None if design.start.is_packed else self._loaded(len(totals), -1))
            build.insert(first[first_sum:])
            if design.depth:
                self._further_turns(self._depth, between, end)
            build.insert(last_steps)
            results = self._results()
            for each in self._by_block * ("rows" in design.levels):
                each.step("rows")
            return results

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
            build.branch("beq", left, ZERO, last := Label("last"))
            with build.region(lambda fields: 1 - 1 / fields["rows"]):
                build.insert(opening)
                self._store(results)
                build.jump(again)
        build.place(last)
        self._store(results)

    def _turn(self) -> tuple[Code, Code, Code]:
        """The first turn but for its end; from there to the same place in the next turn; and the end of the last.

        So a turn's first loads pass the end of the one before, and yet nothing is loaded for a turn that never comes.
        """
        build, steps = self._build, len(self._design.turn.steps)
        last = min(_LOOKAHEAD - steps % 2, steps // 2, steps - self._design.turn.taps) * self._own.are_scalars
        with build.kept() as scalars:
            self._own.prefetch(self._owned(range(1)))
        with build.kept() as vector:
            self._shared.value(0)
        with build.kept() as body:
            self._steps(range(steps - last))
            if self._depth:
                self._own.carry(self._owned(range(steps - last, steps)))
                if isinstance(self._shared, Strided):
                    self._shared.carry([(step, 0) for step in range(steps - last, steps)])
                for each in self._by_block:
                    each.step(self._depth[-1])
        with build.kept() as end:
            self._steps(range(steps - last, steps))
        with build.kept() as widening:
            self._sums.settle()
        products = [index for index, each in enumerate(end) if _multiplies(each)]
        early = len(end) - _independent(vector, end[::-1])
        early = max(early, *products[-1:], 0) if self._shared.has_room_ahead else len(end)
        late = _independent(widening, body) * self._own.are_scalars
        between = scalars + end[:early] + vector + end[early:] + body[:late] + widening + body[late:]
        return scalars + vector + body, between, end + widening

    def _owned(self, steps: range) -> list[tuple[int, int]]:
        """The element and the place of each row's own factor, in each of those steps."""
        turn, rows = self._design.turn, range(self._design.rows)
        return [
            (element, row * turn.stride + tap) for element, tap in turn.steps[steps.start : steps.stop] for row in rows
        ]

    def _steps(self, steps: range) -> None:
        design = self._design
        for step in steps:
            self._own.prefetch(self._owned(range(step + 1, step + 1 + _LOOKAHEAD)))
            shared = self._shared.value(step)
            assert isinstance(shared, Vector)
            for row, wanted in enumerate(self._owned(range(step, step + 1))):
                if row == design.rows - 1 and step + 1 < len(design.turn.steps) and self._shared.has_room_ahead:
                    self._shared.value(step + 1)
                self._sums.add(step, row, self._own.value(*wanted), shared)

    def _further_turns(self, levels: Sequence[str], turn: Sequence[Instruction], end: Scalar) -> None:
        build, pointer = self._build, self._own.cursor.pointer
        level, *inner = levels
        if not inner:
            with build.loop(
                lambda fields: fields[level] - 1 / prod(fields[each] for each in self._depth[:-1])
            ) as again:
                build.insert(turn)
                build.branch("bne", pointer, end, again)
            return
        with build.repeat(level):
            self._further_turns(inner, turn, end)
            for each in self._by_block:
                each.step(level)
            build.add(pointer, self._span or build.field("span"), end)

    def _results(self) -> list[Vector]:
        design, totals = self._design, self._sums.totals
        results: list[Vector] = []
        with self._build.section("requantising"):
            for some in [totals] if self._together else [[each] for each in totals]:
                results += self._finish.emit(design.lanes * design.stack, partial(self._loaded, len(some)), some)
        return results

    def _loaded(self, vectors: int, index: int) -> list[Value]:
        """For so many vectors of sums, one of the epilogue's loads, or with -1 the start."""
        build, design = self._build, self._design
        load = (*design.loads, design.start)[index]
        dtype = load.access.dtype
        if load.is_packed:
            address = build.add(self._panel.pointer, design.offsets[load.access.name])
            return [build.load_whole(build.new(dtype, design.lanes * design.stack), address)]
        cursor, length, values = self._cursors[load], build.length, list[Value]()
        build.length = self._length
        for _ in range(1 if load.is_steady else vectors):
            whole = build.new(dtype, design.lanes * design.stack)
            for part in range(design.stack):
                value = cursor.load(design.lanes, whole.part(part, design.lanes) if load.access.spacing else None)
                if not load.is_steady:
                    cursor.step("rows")
            values.append(whole if load.access.spacing else value)
        build.length = length
        return values

    def _store(self, results: Sequence[Vector]) -> None:
        build, design = self._build, self._design
        build.length, length = self._length, build.length
        for result, part in product(results, range(design.stack)):
            self._output.store(result.part(part, design.lanes))
            self._output.step("rows")
        build.length = length


def _multiplies(each: Instruction) -> bool:
    return bool(each.row and each.row.kind in (kinds.VECTOR_MULTIPLY, kinds.VECTOR_FLOAT_ARITHMETIC))


def _independent(code: Code, others: Code) -> int:
    """How many of the others it can pass."""
    return next((n for n, other in enumerate(others) if any(depends(each, other) for each in code)), len(others))
