"""The stage for a design: its operands, and the jobs that cover a tile with blocks."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from math import prod
from typing import NamedTuple

from coralsim.compiler.builder import Kernel
from coralsim.compiler.graph import Shape, Tensor
from coralsim.compiler.jobs import Address, Job, Word
from coralsim.compiler.kernels.formula import Split
from coralsim.compiler.kernels.products.design import Design
from coralsim.compiler.kernels.products.panel import panel_for, records_for
from coralsim.compiler.kernels.products.routine import kernel_for
from coralsim.compiler.kernels.products.way import LINES, ROWS, WIDTH, Way
from coralsim.compiler.kernels.walk import step_fields
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.stages import Operand, Stage

# The share of a whole strip's time that is saved where half its lanes are unused.
_SAVED_BY_HALF = 0.2
# With so few rows, and such a depth, a row that is made twice costs more than a second routine.
_FEW_AND_ODD, _DEEP = range(3, 26, 2), 64


class _Piece(NamedTuple):
    """Of a tile, for one job. Its corner and its steps are in lines and rows of the tile."""

    design: Design
    lines: int
    blocks: int
    corner: tuple[int, int] = (0, 0)
    line_step: tuple[int, int] = (1, 0)
    row_step: tuple[int, int] = (0, 1)


def _pieces(design: Design, tile: Shape, is_exact: bool) -> list[_Piece]:
    """The rows that are left over in each line make blocks across the lines, or else have a routine of their own.

    If it `is_exact`, so has a last single row.
    """
    lines, rows, _ = tile[LINES:]
    (blocks, rest), (across, last) = divmod(rows, design.rows), divmod(lines, design.rows)
    pieces, done, turned = [_Piece(design, lines, blocks)], rows - rest, ((0, 1), (1, 0))
    if design.turn.taps > 1 or "lines" not in design.levels:
        pieces.append(_Piece(design._replace(rows=rest), lines, rest and 1, (0, done)))
    elif rest:
        pieces.append(_Piece(design, rest, across, (0, done), *turned))
        # An output may be made again, unless it has overwritten something that it is made from.
        may_repeat = all(each.home != "tensor" for each in design.loads) and (design.depth or design.turn.elements > 1)
        if is_exact:
            pieces.append(_Piece(design._replace(rows=1), last, 1, (lines - 1, done)))
        elif last and may_repeat and blocks and (last <= rest or not across):
            pieces.append(_Piece(design, last, 1, (lines - last, rows - design.rows)))
        elif last and may_repeat and across:
            pieces.append(_Piece(design, rest, 1, (lines - design.rows, done), *turned))
        else:
            # All rows of each of these blocks are the same one.
            pieces += [_Piece(design, rest, 1, (lines - 1 - line, done), (0, 1), (0, 0)) for line in range(last)]
    return [each for each in pieces if each.lines and each.blocks]


def stage_for(way: Way, design: Design, finish: Split) -> Stage | None:
    """None if the core has too few registers."""
    is_exact = design.rows == 2 and prod(way.shape[LINES:WIDTH]) in _FEW_AND_ODD and prod(way.depth) >= _DEEP
    designs = dict.fromkeys(each.design for each in _pieces(design, way.shape, is_exact))
    kernels = {each: kernel for each in designs if (kernel := kernel_for(each))}
    return _Blocks(way, design, finish, kernels, is_exact).stage() if len(kernels) == len(designs) else None


class _Blocks:
    def __init__(self, way: Way, design: Design, finish: Split, kernels: dict[Design, Kernel], is_exact: bool) -> None:
        self._way, self._design, self._finish, self._kernels = way, design, finish, kernels
        self._pieces = partial(_pieces, design, is_exact=is_exact)
        self._rank, self._operands = len(way.shape), list(self._find_operands())
        self._loops = {"own": _loops("depth", way.depth, design.turn.elements)}
        self._loops["shared"] = self._loops["own"]
        if design.gather:
            self._loops["shared"] = _loops("gather", way.shared.tensor.shape[self._rank : -1], design.gather[0])

    def stage(self) -> Stage:
        way, design, shape = self._way, self._design, self._way.shape
        kind = "depthwise" if design.own.access.spacing else "product" + " across" * (design.output.spacing > 1)
        name = f"{kind} {design.rows}x{design.lanes}" + f", {design.turn.taps} taps" * (design.turn.taps > 1)
        name += f", {design.group} at once" * (design.group > 2) + ", gathered" * way.gathers
        name += ", int4" * (design.weight_bits == 4)
        grains = (*[1] * (self._rank + ROWS), design.rows, design.lanes)
        first = self._pieces(shape)[0]
        bound = self._kernels[first.design].bound(self._counts(shape, first))
        routines = tuple(each.routine for each in self._kernels.values())
        return Stage(name, shape, grains, tuple(self._operands), cache(self._cycles), self._jobs, routines, bound)

    def _find_operands(self) -> Iterator[Operand]:
        way, design, turn = self._way, self._design, self._design.turn
        used = min(design.lanes, way.shape[WIDTH])
        vectors = prod(way.shape[:WIDTH]) * ceil_div(way.shape[WIDTH], used)
        steps = vectors / design.rows * prod(way.depth) * way.taps
        places = ((design.rows - 1) * turn.stride + turn.taps) / turn.taps
        yield Operand("output", way.output, vectors * design.output.rows(used), "written")
        shared = steps * design.rows / prod(way.shape[LINES:WIDTH]) if design.gather else steps
        for side, factor, loads in (design.own, way.own, steps * places), (design.shared, way.shared, shared):
            if side is design.own or not design.weight_bits:
                at_once = min(turn.elements, 4 // side.access.dtype.itemsize) if side.has_runs else 1
                yield Operand(side.access.name, factor.tensor, loads * side.access.rows(used) / at_once)
        for load, tensor in zip((design.start, *design.loads), way.loads, strict=True):
            if load.home == "tensor":
                yield Operand(load.access.name, tensor, vectors * load.access.rows(used))
        if panel := panel_for(way, design):
            yield Operand("panel", panel, vectors / design.rows * panel.shape[-1] / 16, by_grain=True)
        if records := records_for(way, design):
            yield Operand("records", records, vectors * records.shape[-1])
        if design.gather:
            room = Tensor.empty((way.depth[0] * design.lanes,), design.packed_dtype)
            yield Operand("scratch", room.broadcast_to((*way.shape, room.size)), use="scratch")
        for name, table in self._finish.tables.items():
            yield Operand(name, table.broadcast_to((*way.shape, table.size)), prod(way.shape) / 2)

    def _counts(self, shape: Shape, piece: _Piece) -> dict[str, int]:
        counts = dict(zip(self._design.levels, shape[:LINES], strict=False))
        counts |= {"width": shape[WIDTH], "lines": piece.lines, "rows": piece.blocks}
        return counts | {level: turns for loops in self._loops.values() for level, (_, turns, _) in loops.items()}

    def _cycles(self, shape: Shape) -> float:
        design, pieces = self._design, self._pieces(shape)
        strips, is_half = ceil_div(shape[WIDTH], design.lanes), 0 < shape[WIDTH] % design.lanes <= design.lanes / 2
        cycles = sum(self._kernels[each.design].cycles(self._counts(shape, each)) for each in pieces)
        return cycles * (1 - _SAVED_BY_HALF * (is_half and design.stack == 1) / strips)

    def _jobs(self, shape: Shape, parts: Sequence[Tensor]) -> Iterator[Job]:
        for piece in self._pieces(shape):
            counts = self._counts(shape, piece)
            fields: dict[str, Word] = {**counts, **self._finish.numbers}
            fields |= {"own.centre": self._way.own.centre, "shared.centre": self._way.shared.centre}
            for operand, part in zip(self._operands, parts, strict=True):
                fields |= self._walk(operand.name, part, piece, counts)
            yield self._kernels[piece.design].routine.job(fields)

    def _walk(self, name: str, part: Tensor, piece: _Piece, counts: dict[str, int]) -> dict[str, Word]:
        """The fields that lead through an operand."""
        design, depth = piece.design, part.byte_strides[self._rank :]
        *outer, line, row, lane = part.byte_strides[: self._rank]
        corner, line, row = (a * line + b * row for a, b in (piece.corner, piece.line_step, piece.row_step))
        fields: dict[str, Word] = {name: Address.of(part).plus(corner), f"{name}.lanes": lane}
        levels = {level: (counts[level], stride) for level, stride in zip(design.levels, outer, strict=False)}
        levels["width"] = ceil_div(counts["width"], design.lanes), lane * (design.lanes if name != "panel" else 1)
        if name not in (*self._loops, "records"):
            # These move with each row, and the factors with each block.
            levels |= {"lines": (piece.lines, line)} if "lines" in design.levels else {}
            return fields | step_fields(name, levels | {"rows": (piece.blocks * design.rows, row)})
        if name != "shared" or not design.gather:
            inner = {"lines": (piece.lines, line), "rows": (piece.blocks, row * design.rows)}
            levels |= {level: each for level, each in inner.items() if level in design.levels}
        for level, (axis, turns, step) in self._loops.get(name, {}).items():
            levels[level] = turns, depth[axis] * step
            fields |= {"span": turns * step * depth[axis]} if name == "own" else {}
        if name in self._loops:
            fields |= {f"{name}.element": depth[-2], f"{name}.place": depth[-1] if design.turn.taps > 1 else row}
        return fields | step_fields(name, levels)


def _loops(name: str, depth: Shape, elements: int) -> dict[str, tuple[int, int, int]]:
    """For each loop over a depth: its axis, its turns, and the elements of each."""
    steps = [*[1] * (len(depth) - 1), elements]
    loops = [(axis, ceil_div(size, steps[axis]), steps[axis]) for axis, size in enumerate(depth) if size > steps[axis]]
    return {f"{name}{index}": each for index, each in enumerate(loops)}
