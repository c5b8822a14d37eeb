"""The ways to lay a product over the tiles, and about how long each takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod
from typing import NamedTuple

from coralsim.compiler.graph import Shape, Tensor
from coralsim.compiler.graph.expression import FLOAT32
from coralsim.compiler.jobs import CYCLES_PER_JOB
from coralsim.compiler.kernels.zvt import unit
from coralsim.compiler.kernels.zvt.panel import Panel
from coralsim.compiler.kernels.zvt.problem import COLUMNS, LINES, WIDTH, Problem, is_steady
from coralsim.compiler.sizes import REGISTER_BYTES, ceil_div, round_up
from coralsim.compiler.stages import Bound
from coralsim.isa.mtype import EDGE

_MOST_TAPS = 20
# Cycles, measured on the timing model.
_ACCESS, _MULTIPLY, _SHIFT, _WIDENING = 2, 4, 3, 6
_LINE_END, _TILES_READ, _STRIP, _BLOCK, _JOB = 10, 30, 30, 15, 50


class Piece(NamedTuple):
    """The rows of one job, which are groups. The first lies `start` rows along the problem's width."""

    start: int
    lines: int
    width: int
    is_upright: bool
    """Whether its lines are the problem's width, and the other way round."""

    def steps(self, line: int, group: int) -> tuple[int, int]:
        """Along its lines and its width, given those along the problem's."""
        return (group, line) if self.is_upright else (line, group)

    def pitch(self, line: int, group: int) -> int:
        """How many rows apart the lines of the left factor start, or 0 if blocks cannot run on from one to the next."""
        line, row = self.steps(line, group)
        pitch = line // row if self.lines > 1 and row and line % row == 0 else 0
        return pitch if self.width <= pitch < round_up(self.width, EDGE) else 0


class Pace(NamedTuple):
    """The epilogue takes so many cycles for so many lanes of a row."""

    lanes: int
    cycles: float


@dataclass(frozen=True, eq=False)
class Way:
    problem: Problem
    panel: Panel
    is_upright: bool
    keeps_left: bool

    def __str__(self) -> str:
        panel = self.panel
        notes = {
            f"{panel.down} by {panel.across} tiles": True,
            f"{panel.group} rows as one": panel.is_joined,
            "upright": self.is_upright,
            "left kept": self.keeps_left,
            "left shifted": panel.shifts_left,
            "16 bits": self.problem.types[0].itemsize == 2,
            "swapped": self.problem.output.strides[COLUMNS] > 1,
        }
        return ", ".join(["Zvt", *filter(notes.get, notes)])

    def pieces(self, shape: Shape) -> list[Piece]:
        """If groups do not fill the width, one more ends with it and computes some rows again."""
        lines, (groups, rest) = shape[LINES], divmod(shape[WIDTH], self.panel.group)
        whole = Piece(0, groups, lines, True) if self.is_upright else Piece(0, lines, groups, False)
        return [whole, *[Piece(shape[WIDTH] - self.panel.group, 1, lines, True)] * bool(rest)]

    def left_steps(self, left: Tensor) -> tuple[int, int]:
        """The bytes to the left factor's next line, and to its next group."""
        line, row = left.byte_strides[self.problem.outer :][:2]
        return line, row * self.panel.group

    def blocks(self, piece: Piece) -> int:
        """One that would start in a gap starts with the next line."""
        pitch, start, count = piece.pitch(*self.left_steps(self.problem.left)), 0, 1
        if not pitch:
            return piece.lines * ceil_div(piece.width, EDGE)
        if pitch == piece.width:
            return ceil_div(piece.lines * pitch, EDGE)
        while 0 < (start := start + EDGE) % pitch < piece.width and start < piece.lines * pitch:
            count += 1
        return ceil_div(count * piece.lines, min(ceil_div(start, pitch), piece.lines))

    def left_rows(self, piece: Piece) -> float:
        """How many rows of memory a left operand touches."""
        left, steps = self.problem.left, self.left_steps(self.problem.left)
        spanned = (piece.lines - 1) * (piece.pitch(*steps) or piece.width) + piece.width
        lanes, size = spanned / self.blocks(piece), self.panel.terms * left.dtype.itemsize
        straddling = (size - gcd(size, *steps, *left.byte_strides[self.problem.outer + 2 : -1])) / REGISTER_BYTES
        return min(
            lanes * (1 + straddling), (lanes - 1) * abs(piece.steps(*steps)[1]) / REGISTER_BYTES + 1 + straddling
        )

    @cached_property
    def lefts(self) -> int:
        """How many operands a block loads from the left factor, for one strip or for all."""
        return prod(self.panel.loops) * (1 if self.panel.shifts_left else sum(map(bool, self.panel.turn)))

    @property
    def kept_bytes(self) -> int:
        return self.keeps_left * self.lefts * self.panel.terms * EDGE * self.problem.types[0].itemsize

    @property
    def least_scratch(self) -> int:
        return self.kept_bytes + (0 if self.problem.is_packed else self.panel.tensor.shape[-1])

    def packed_operands(self, shape: Shape) -> int:
        """The number of operands that a job makes of the right factor."""
        planes = prod(size for size, step in zip(shape[:LINES], self.problem.right.strides, strict=False) if step)
        return planes * ceil_div(shape[COLUMNS], EDGE) * prod(self.panel.loops)

    @cached_property
    def right_rows(self) -> float:
        """How many rows of memory one of those comes from."""
        right = self.problem.right
        step = abs(right.byte_strides[self.problem.outer + 2])
        return EDGE if right.strides[-1] == 1 else self.panel.terms * min(max(step, 1), EDGE)

    def vectors(self, shape: Shape, lanes: int) -> int:
        """How many turns of the epilogue a group takes."""
        panel = self.panel
        strips, rest = divmod(shape[COLUMNS] * panel.group // panel.down, panel.across * EDGE)
        return panel.down * (strips * ceil_div(panel.across * EDGE, lanes) + ceil_div(rest, lanes))

    @property
    def usual_pace(self) -> Pace:
        lanes = min(self.panel.across, 2) * EDGE
        return Pace(lanes, 10 + lanes / 4 + lanes * (self.problem.output.strides[COLUMNS] > 1))

    def cycles(self, shape: Shape, pace: Pace) -> dict[Bound, float]:
        problem, panel = self.problem, self.panel
        planes, strips, turns = prod(shape[:LINES]), ceil_div(shape[COLUMNS], panel.strip), prod(panel.loops)
        operand = panel.terms * problem.types[0].itemsize + _ACCESS
        multiplying = turns * sum(map(len, panel.turn)) * min(panel.terms, 2) * _MULTIPLY
        rights = turns * (panel.rights * operand + panel.shifts_left * _SHIFT)
        loads = requantising = overhead = 0.0
        for piece in self.pieces(shape):
            blocks = planes * self.blocks(piece)
            left = self.left_rows(piece) + panel.terms * problem.left.dtype.itemsize + _ACCESS
            if self.keeps_left:
                loads += (
                    blocks * self.lefts * (left + operand + 1 + _WIDENING * (problem.left.dtype != problem.types[0]))
                )
            loads += blocks * strips * max(self.lefts * (operand if self.keeps_left else left) + rights, multiplying)
            rows = planes * piece.lines * (piece.width * pace.cycles + _LINE_END)
            requantising += self.vectors(shape, pace.lanes) * (rows + blocks * _TILES_READ)
            overhead += CYCLES_PER_JOB + _JOB + blocks * (_BLOCK + strips * (_STRIP + panel.down * _LINE_END))
        if not problem.is_packed:
            accessing = operand if problem.right.strides[-1] == 1 else panel.terms * _ACCESS
            loads += self.packed_operands(shape) * (self.right_rows + accessing + operand + 1)
            overhead += CYCLES_PER_JOB + _JOB
        return {"loads": loads, "requantising": requantising, "overhead": overhead}


def ways_of(problem: Problem) -> Iterator[Way]:
    must_keep = problem.left.dtype != problem.types[0]
    for panel in _panels(problem):
        may_keep = problem.shape[COLUMNS] > 2 * panel.strip and not panel.shifts_left
        if panel.taps <= _MOST_TAPS and panel.rights:
            for is_upright in sorted({False, problem.shape[LINES] > 1}):
                for keeps_left in sorted({must_keep, must_keep or may_keep}):
                    yield Way(problem, panel, is_upright, keeps_left)


def _panels(problem: Problem) -> Iterator[Panel]:
    *_, lines, width, columns = problem.shape
    needed = ceil_div(columns, EDGE)
    is_one_row = lines * width == 1 and problem.is_packed and problem.types[0].itemsize == 1
    for across in [needed] if needed <= unit.TILES else range(2, unit.TILES + 1):
        yield Panel(problem, across)
        if is_one_row:
            yield Panel(problem, across, shifts_left=True)
    # A row that is computed twice must not see its own first result.
    may_repeat = lines > 1 and all(map(is_steady, problem.loads))
    groups = [group for group in range(2, min(width, unit.TILES * EDGE) + 1) if may_repeat or width % group == 0]
    if needed > 1 and 2 in groups:
        yield Panel(problem, 2, 2)
    is_exact = problem.types[0] != FLOAT32 or columns % EDGE == 0
    if problem.is_packed and is_exact and all(can_join(each) for each in (problem.output, *problem.loads)):
        groups = [group for group in groups if group * columns <= unit.TILES * EDGE]
        fullest = {ceil_div(group * columns, EDGE): group for group in groups}
        for group in sorted({*fullest.values(), *[each for each in groups if width % each == 0][-2:]}):
            yield Panel(problem, ceil_div(group * columns, EDGE), group, is_joined=True)


def runs_on(tensor: Tensor) -> bool:
    """Whether each row goes on where the one before ended."""
    return tensor.shape[COLUMNS] == 1 or tensor.strides[WIDTH] == tensor.shape[COLUMNS] * tensor.strides[COLUMNS]


def can_join(tensor: Tensor) -> bool:
    """A constant that is the same in every row can be repeated."""
    return runs_on(tensor) or (is_steady(tensor) and tensor.data is not None)
