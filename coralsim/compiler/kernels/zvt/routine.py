"""The routine for a product. A block is 16 rows, and it takes the columns in strips of up to four tiles."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from coralsim.compiler.builder import ZERO, Builder, OutOfRegisters, Scalar, Vector
from coralsim.compiler.graph.expression import FLOAT32, INT32
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.jobs import Routine
from coralsim.compiler.kernels.walk import Access, Cursor, nested
from coralsim.compiler.kernels.zvt import unit
from coralsim.compiler.kernels.zvt.epilogue import ROW_TURNS, STYLES, Block, Epilogue, Finish, Style
from coralsim.compiler.sizes import REGISTER_BYTES
from coralsim.isa.mtype import EDGE

Turn = tuple[tuple[tuple[int, int], ...], ...]
"""For each operand of the left factor, the tiles that it adds to, each with the number of its right operand.

Right operands lie in the panel in the order of their numbers. One that comes again is still in its registers.
"""


class Design(NamedTuple):
    """All that a routine depends on."""

    stored: DType
    """The type of the left factor in memory."""
    left: DType
    right: DType
    terms: int
    """Of an operand."""
    turn: Turn
    outer: int
    depth: int
    """How many loops lie around the blocks, and how many around a turn."""
    has_panels: bool
    """Whether the right factor varies along the outer axes."""
    has_bias: bool
    keeps_left: bool
    """Whether a block's left operands are first put in scratch, from where each strip loads them sooner."""
    shifts_left: bool
    """Whether the later left operands of a turn are the first one shifted."""
    finish: Finish


class Built(NamedTuple):
    routine: Routine
    lanes: int
    row_cycles: float
    """To finish and store so many lanes of a row of sums."""


@cache
def routine_for(design: Design) -> Built | None:
    """None if the core has too few registers."""
    styles = [each for each in STYLES if each.lanes <= design.finish.across * EDGE]
    while styles:
        try:
            return _Writer(design, styles[0]).built()
        except OutOfRegisters as lack:
            drops_numbers = not lack.are_vectors and styles[0].holds_numbers
            styles = [each._replace(holds_numbers=False) for each in styles] if drops_numbers else styles[1:]
    return None


class _Writer:
    def __init__(self, design: Design, style: Style) -> None:
        self._design, self._style, finish = design, style, design.finish
        purpose = f"Sums of products on Zvt, in {finish.down} by {finish.across} tiles."
        build = self._build = Builder(f"zvt.{finish.down}x{finish.across}", purpose)
        self._sum = FLOAT32 if design.left == FLOAT32 else INT32
        self._left = Cursor(build, Access("left", design.stored, 0))
        self._panels = [Cursor(build, Access("panel", design.right, 0))] if design.has_panels else []
        self._block = Block(Scalar("rows left"), Scalar("line left"), Scalar("column"))
        self._epilogue = Epilogue(build, finish, style, self._sum, self._block)

    def built(self) -> Built:
        levels = {f"outer{index}": 0 for index in range(self._design.outer)}
        nested(self._build, levels, [self._left, *self._panels, *self._epilogue.cursors.values()], self._blocks)
        kernel = self._build.finish()
        once, twice = (kernel.cycles(defaultdict(lambda: 1, {ROW_TURNS: turns})) for turns in (1, 2))
        return Built(kernel.routine, self._style.lanes, twice - once)

    def _blocks(self) -> None:
        """The rows are all lines end to end, with the gaps between them. A block never starts in a gap."""
        build, design, (rows_left, line_left, column) = self._build, self._design, self._block
        build.field("rows", rows_left)
        build.field("width", line_left)
        with build.loop(1) as next_block:
            if design.keeps_left:
                self._keep_left(build.scalar("minu", rows_left, EDGE))
            panel = build.add(self._panels[0].pointer) if self._panels else build.field("panel")
            build.constant(0, column)
            with build.loop(1) as next_strip:
                bias = panel if design.has_bias else None
                unit.start_sums(build, design.finish.across, design.finish.down, self._sum, bias)
                self._multiply(panel)
                self._epilogue.finish_strip()
                build.branch("bne", column, build.field("columns"), next_strip)
            taken = self._epilogue.end_block()
            build.scalar("sub", rows_left, taken, into=rows_left)
            build.advance(self._left.pointer, build.scalar("mul", taken, build.field("left.lanes")))
            build.branch("blt", ZERO, rows_left, next_block)

    def _each_turn(self, body: Callable[[Callable[[int], Vector]], None]) -> None:
        """`body` gets a way to load each left operand of a turn, in their order."""
        build, design = self._build, self._design
        lane_step = build.constant(design.terms) if design.shifts_left else build.field("left.lanes")
        tap_step = build.field("left.tap") if len(design.turn) > 1 and not design.shifts_left else 0
        cursor = Cursor(build, self._left.access, build.add(self._left.pointer))
        levels = {f"depth{index}": 0 for index in range(design.depth)}
        for level in levels:
            cursor.hold(level)

        def turn() -> None:
            addresses = [cursor.pointer]

            def load(tap: int) -> Vector:
                while len(addresses) <= tap:
                    addresses.append(build.add(addresses[-1], tap_step))
                return unit.turned_operand(build, addresses[tap], lane_step, design.stored, design.terms)

            body(load)

        nested(build, levels, [cursor], turn)

    def _keep_left(self, rows: Scalar) -> None:
        build, design = self._build, self._design
        kept, centre = build.field("kept"), build.field("left.centre") if design.stored != design.left else ZERO

        def turn(load: Callable[[int], Vector]) -> None:
            taps = [tap for tap, products in enumerate(design.turn) if products]
            # A store holds up the loads behind it until it has its data, so they go in pairs.
            for first in range(0, len(taps), 2):
                for each in [load(tap) for tap in taps[first : first + 2]]:
                    operand = unit.widened(build, each, design.left, centre)
                    unit.store_operand(build, operand, kept, operand.registers * REGISTER_BYTES)

        build.length = rows
        self._each_turn(turn)

    def _multiply(self, panel: Scalar) -> None:
        build, design, rows_left = self._build, self._design, self._block.rows_left
        rows = build.constant(unit.SHIFTED_OPERANDS) if design.shifts_left else build.scalar("minu", rows_left, EDGE)

        def shifted(left: Vector) -> Vector:
            build.sets_types, build.length = True, None
            left = build.vector("vsrl", left.typed(INT32), left.bits).typed(left.dtype)
            configure()
            return left

        def turn(load: Callable[[int], Vector]) -> None:
            lefts, rights = list[Vector](), dict[int, Vector]()
            for tap, products in enumerate(design.turn):
                if products:
                    lefts.append(shifted(lefts[-1]) if design.shifts_left and tap else load(tap))
                for tile, number in products:
                    if number not in rights:
                        rights[number] = unit.next_operand(build, panel, design.right, design.terms)
                    unit.multiply(build, tile, lefts[-1], rights[number])

        with unit.multiplying(build, design.left, design.terms, rows) as configure:
            if not design.keeps_left:
                self._each_turn(turn)
                return
            kept = build.field("kept")
            with build.repeat("turns"):
                turn(lambda _: unit.next_operand(build, kept, design.left, design.terms))
