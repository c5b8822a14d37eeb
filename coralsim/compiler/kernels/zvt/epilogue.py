"""From the tiles to the output: each row of sums goes to registers, through the layer's formula, and to memory.

Scalar registers are scarce here, so what is needed only once for a line is worked out again rather than kept.
"""

from collections.abc import Sequence
from typing import NamedTuple

from coralsim.compiler.builder import ZERO, Builder, Label, Scalar, Vector
from coralsim.compiler.builder.values import Instruction, Value
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.kernels.formula import Formula
from coralsim.compiler.kernels.lowering import Lowering
from coralsim.compiler.kernels.walk import Access, Cursor
from coralsim.compiler.kernels.zvt import unit
from coralsim.isa.mtype import EDGE

# The low bits of what names a row of sums count the rows, and have room for a gap past the last.
_ROW_BITS = 4 * EDGE - 1
ROW_TURNS = "row turns"
"""For the estimate, how often the loop over rows of sums runs."""


class Finish(NamedTuple):
    formula: Formula
    accesses: tuple[Access, ...]
    """The output, and then the formula's loads."""
    steady: frozenset[Access]
    """Those that are the same in every row."""
    fixed: frozenset[Access]
    """Those that are the same along the outer axes too."""
    across: int
    down: int
    """The tiles of a block. With two down, those have the even rows and the odd ones, and a row means such a pair."""


class Style(NamedTuple):
    lanes: int
    overlaps: bool
    """Whether the next row of sums is read while this one is finished."""
    holds_loads: bool
    holds_numbers: bool = True


STYLES = Style(2 * EDGE, True, True), Style(2 * EDGE, False, True), Style(EDGE, True, True), Style(EDGE, False, False)
"""Each needs fewer vector registers than the one before."""


class Block(NamedTuple):
    rows_left: Scalar
    line_left: Scalar
    """How many rows are to go from its first: in all, and in that line."""
    column: Scalar


class Epilogue:
    """Its cursors stay at the first row of a block and the first column, until `end_block`."""

    def __init__(self, build: Builder, finish: Finish, style: Style, dtype: DType, block: Block) -> None:
        self._build, self._finish, self._style, self._dtype, self._block = build, finish, style, dtype, block
        self.cursors = {each: Cursor(build, each) for each in finish.accesses if each not in finish.fixed}
        self._moving = [each for each in finish.accesses if each not in finish.steady]
        self._lowering = Lowering(build, finish.formula)
        self._row, self._line_end, self._length = Scalar("row"), Scalar("line end"), Scalar("length")

    def finish_strip(self) -> None:
        """The block's column moves past it."""
        build, column = self._build, self._block.column
        self._next_tile = build.constant(unit.NEXT_TILE) if self._style.lanes > EDGE else ZERO
        if self._style.holds_numbers:
            self._lowering.hold()
        build.constant(unit.FIRST_ROW, self._row)
        if self._finish.down == 1:
            self._tiles()
            return
        with build.loop(1) as odd_rows:
            self._tiles()
            build.branch("bgeu", self._row, 2 * unit.NEXT_TILE, done := Label("done"))
            build.constant(unit.FIRST_ROW + 2 * unit.NEXT_TILE, self._row)
            build.scalar("andi", build.add(column, -1), -2 * EDGE, into=column)
            self._move_by_a_row("add")
            build.jump(odd_rows)
        build.place(done)
        self._move_by_a_row("sub")

    def end_block(self) -> Scalar:
        """Move on to where the rows of the last tiles ended, and return how many rows that is."""
        build = self._build
        column = build.scalar("sub", self._block.column, self._length)
        for each in self._moving:
            offset = self._offset(each, column)
            build.scalar("sub", self._walkers[each].pointer, offset, into=self.cursors[each].pointer)
        if self._finish.down > 1:
            self._move_by_a_row("sub")
        build.scalar("sub", self._line_end, self._row, into=self._block.line_left)
        return build.scalar("andi", self._row, _ROW_BITS)

    def _move_by_a_row(self, mnemonic: str) -> None:
        for each in self._moving:
            pointer = self.cursors[each].pointer
            self._build.scalar(mnemonic, pointer, self._build.field(f"{each.name}.odd"), into=pointer)

    def _offset(self, access: Access, column: Scalar) -> Scalar:
        if access.spacing != 1:
            return self._build.scalar("mul", column, self._build.field(f"{access.name}.lanes"))
        return self._build.scalar("slli", column, access.dtype.itemsize // 2) if access.dtype.itemsize > 1 else column

    def _tiles(self) -> None:
        """Those across a strip, as many at a time as the lanes take."""
        build, column, lanes, across = self._build, self._block.column, self._style.lanes, self._finish.across
        with build.loop(1) as next_tiles:
            length = build.scalar("minu", build.scalar("sub", build.field("columns"), column), lanes, into=self._length)
            if across * EDGE % lanes:
                is_last = build.scalar("sltu", unit.NEXT_TILE, self._row)
                build.scalar("minu", length, build.scalar("srl", lanes, is_last), into=length)
            build.length = length
            self._walkers = {each: self._walker(each) for each in self._finish.accesses}
            self._rows()
            build.advance(column, length)
            if across * EDGE > lanes:
                build.branch("beq", column, build.field("columns"), done := Label("done"))
                following = build.add(self._row, lanes // EDGE * unit.NEXT_TILE)
                if self._finish.down > 1:
                    build.branch("beq", build.scalar("andi", column, 2 * EDGE - 1), ZERO, done)
                else:
                    build.branch("bgeu", following, across * unit.NEXT_TILE, done)
                build.scalar("andi", following, ~_ROW_BITS, into=self._row)
                build.jump(next_tiles)
                build.place(done)

    def _walker(self, access: Access) -> Cursor:
        build = self._build
        first = self.cursors[access].pointer if access in self.cursors else build.field(access.name)
        walker = Cursor(build, access, build.add(first, self._offset(access, self._block.column)))
        if access in self._moving and self._style.holds_numbers:
            walker.hold("rows")
        return walker

    def _rows(self) -> None:
        """The core starts instructions in order, so those of two rows alternate and fill each other's waits."""
        build, row, line_end, sums = self._build, self._row, self._line_end, Builder.new(self._dtype, self._style.lanes)

        def block_end() -> Scalar:
            return build.add(build.scalar("andi", row, ~_ROW_BITS), build.scalar("minu", self._block.rows_left, EDGE))

        stop = build.scalar("minu", build.add(row, self._block.line_left, line_end), block_end())
        first, middle, last, store = self._steps(sums)
        with build.kept() as read:
            unit.read_sums(build, sums, row, self._next_tile, self._length)
        is_in_the_way = any(_touches(each, store[-1].reads) for each in first)
        build.insert(read + first)
        build.jump(started := Label("started"))
        with build.loop(lambda fields: fields[ROW_TURNS]) as next_row:
            build.insert(read + last + (store + first if is_in_the_way else first + store))
            build.place(started)
            build.advance(row, 1)
            build.insert(middle)
            build.branch("bne", row, stop, next_row)
        build.branch("bne", row, line_end, done := Label("done"))
        for each in self._moving:
            self._walkers[each].step("lines")
        build.advance(row, build.field("gap"))
        build.add(row, build.field("width"), line_end)
        build.scalar("minu", line_end, block_end(), into=stop)
        build.branch("bltu", row, stop, next_row)
        build.place(done)
        build.insert(last + store)

    def _steps(self, sums: Vector) -> tuple[list[Instruction], ...]:
        """A row's work in four parts. The last two need neither its sums nor its cursors."""
        build, lanes, (output, *inputs) = self._build, self._style.lanes, self._walkers.values()
        held = [each for each in inputs if each.access in self._finish.steady and self._style.holds_loads]
        loaded = {each: each.load(lanes) for each in held}
        with build.kept() as stepping:
            address = build.add(output.pointer)
            loaded |= {each: each.load(lanes) for each in inputs if each.access in self._moving}
            for access in self._moving:
                self._walkers[access].step("rows")
        with build.kept() as code:
            (result,) = self._lowering.emit(lanes, lambda n: [loaded.get(inputs[n]) or inputs[n].load(lanes)], [sums])
            if result.group is sums.group:
                result = build.vector("vmv.v", result)
        with build.kept() as store:
            Cursor(build, output.access, address).store(result)
        uses = [index + 1 for index, each in enumerate(code) if _touches(each, [sums])] or [0]
        stepped = [value for each in stepping for value in each.writes]
        starts = 0 if any(_touches(each, stepped) for each in code[: uses[0]]) else uses[0]
        # A residual sum widens the row again, and leaves no room for the next until that is over.
        wide = [index for index, each in enumerate(code, 1) if _writes(each, 32) and lanes > EDGE]
        narrowings = (index for index, each in enumerate(code, 1) if index >= max(uses + wide) and _writes(each, 16))
        ends = next(narrowings, len(code)) if self._style.overlaps else len(code)
        # A load waits for the store of the row before, and holds up all behind it.
        needed = next((index for index, each in enumerate(code) if _touches(each, stepped)), starts)
        loads = min((starts + max(needed, starts)) // 2, ends)
        return code[:starts], code[starts:loads] + stepping + code[loads:ends], code[ends:], store


def _touches(instruction: Instruction, values: Sequence[Value]) -> bool:
    def owners(some: Sequence[Value]) -> set[object]:
        return {each.group if isinstance(each, Vector) else each for each in some}

    return bool(owners(instruction.reads + instruction.writes) & owners(values))


def _writes(instruction: Instruction, bits: int) -> bool:
    return any(isinstance(each, Vector) and each.bits == bits for each in instruction.writes)
