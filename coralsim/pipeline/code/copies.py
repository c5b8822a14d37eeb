"""A copy and its padding, by whichever mover is quickest."""

from functools import cached_property
from math import prod

import numpy as np

from coralsim.compiler.builder import ZERO, Scalar
from coralsim.compiler.jobs import address_of
from coralsim.compiler.planning.nest import Work
from coralsim.compiler.sizes import GROUP_BYTES
from coralsim.compiler.targets.movers import Move, Stride, StridingMover
from coralsim.config import Region
from coralsim.pipeline.code.cursors import TICKET, Cursor
from coralsim.pipeline.code.statement import CYCLES_PER_CALL, Cost, StatementCode
from coralsim.pipeline.code.writer import Writer
from coralsim.pipeline.language.spans import Run
from coralsim.pipeline.language.statements import Copy

_CYCLES_PER_DESCRIPTOR = 7
_ANYWHERE = address_of("")


class CopyCode(StatementCode[Copy]):
    """Only the context's DMA works beside the core. The routine waits for any other mover."""

    @cached_property
    def mover(self) -> StridingMover:
        """The chip's first DMA is never one: the core is several times as fast."""
        if self.context.dma:
            return self.context.dma
        target, move = self.context.target, self._move([run.size for run in self.statement.runs])
        movers = [e for e in (target.core, *target.other_dmas) if isinstance(e, StridingMover) and e.takes(move)]
        return min(movers, key=lambda each: each.cycles(move, *self._regions))

    @cached_property
    def _regions(self) -> list[Region]:
        return list(map(self.context.region_of, self.statement.windows))

    def _move(self, sizes: list[int]) -> Move:
        """The move of a tile of these sizes, as badly aligned as any of the copy's tiles."""
        start = _ANYWHERE.plus(self.statement.alignment)
        return Move(start, start, sizes[0], (Stride(prod(sizes[1:]), 0, 0),))

    def cost(self) -> Cost:
        copy, steps, mover = self.statement, self.context.steps, self.mover
        cycles, least, rows, turns = 0.0, 0, 0, steps.times(copy)
        for times, shortfalls in steps.tile_kinds(copy):
            sizes = [run.size_in(shortfalls) for run in copy.runs]
            inside = [max(size - run.overhang * run.factor, 1) for size, run in zip(sizes, copy.runs, strict=True)]
            cycles += times * mover.cycles(move := self._move(sizes), *self._regions)
            least += times * mover.least_cycles(move if inside == sizes else self._move(inside), *self._regions)
            rows += times * prod(sizes[1:])
        descriptors = rows / turns * bool(self.context.dma)
        work = Work(cycles / turns, CYCLES_PER_CALL + _CYCLES_PER_DESCRIPTOR * descriptors, descriptors)
        is_core = mover is self.context.target.core
        return Cost("dma" if self.context.dma else "core", work, "LSU" if is_core else "DMA", least)

    def emit(self, build: Writer, cursor: Cursor) -> None:
        copy, skipped, inside = self.statement, list[tuple[Scalar, tuple[int, ...]]](), {}
        if self.context.dma:
            build.add(cursor.record(copy.in_dtcm.storage), TICKET, self.context.dma.ticket)
        for index, run in enumerate(copy.dimensions):
            if run.overhang:
                first, inside[run.span, run.limit] = self._emit_borders(build, cursor, index, run)
                skipped.append((first, run.strides))
        sides = (0, 1) if copy.is_load else (1, 0)
        values: list[Scalar | int] = [
            cursor.address(window, [(first, strides[side]) for first, strides in skipped])
            for window, side in zip(copy.windows, sides, strict=True)
        ]
        length, *counts = (
            build.total([(inside[run.span, run.limit], run.factor)])
            if run.overhang
            else (run.size if run.is_fixed else cursor.size(run))
            for run in copy.runs
        )
        values.append(length)
        for count, run in reversed([*zip(counts, copy.runs[1:], strict=True)]):
            values += [count, *(run.strides[side] for side in sides)]
        cursor.advance()
        build.end_with(self.mover.subroutine(len(counts)), values)

    def _emit_borders(self, build: Writer, cursor: Cursor, index: int, run: Run) -> tuple[Scalar, Scalar]:
        """Fill what lies outside the tensor in that dimension. Return the first index inside, and how many are."""
        assert run.limit is not None
        window, stride, start = self.statement.output, run.strides[1], cursor.start(run.span)
        first, end, borders = ZERO, cursor.size(run), []
        if run.span.offset < 0:
            first = build.scalar("max", build.scalar("sub", 0, start), 0)
            borders.append((ZERO, first))
        if run.span.end > run.limit:
            end = build.scalar("min", end, build.scalar("sub", run.limit, start))
            borders.append((end, build.scalar("sub", run.size, end)))
        for begins, count in borders:
            with build.aside("bne", count, ZERO):
                place, nbytes = cursor.address(window, [(begins, stride)]), build.total([(count, stride)])
                padding = build.splat(self.statement.pad or 0, np.uint32, GROUP_BYTES // 4).typed(np.uint8)
                with build.repeat(prod(window.storage.shape[:index])):
                    with build.strips(nbytes, GROUP_BYTES, [(pointer := build.add(place), 1)]):
                        build.store(padding, pointer)
                    build.advance(place, run.size * stride)
        return first, build.scalar("sub", end, first)
