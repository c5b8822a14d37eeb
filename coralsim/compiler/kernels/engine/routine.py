"""The routine that feeds the matrix engine, and finishes one line of sums while the engine works on the next.

A line is some pixels by a chunk of 16 channels. The engine takes one run of their windows at a time and has no queue,
so after each start the core finishes a slice of the line before.
"""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from coralsim.compiler.builder import ZERO, Builder, Kernel, Label, OutOfRegisters, Scalar, Vector
from coralsim.compiler.builder.values import Value
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.kernels.formula import Formula
from coralsim.compiler.kernels.lowering import Lowering
from coralsim.compiler.kernels.walk import Access, Cursor, nested, strips
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.targets.engine import ACCUMULATE, wait_while_busy, write_csrs
from coralsim.engines.matrix import BLOCK

LINE = 2 * BLOCK
"""The most pixels in one."""
PIXEL_BYTES = 4 * BLOCK
AHEAD = 3
"""The pixels past a line whose sums may be loaded, and are not used."""


class Design(NamedTuple):
    """A load of `finish` is in the chunk's record, which begins with the start of the sums, or else has an access."""

    finish: Formula
    loads: tuple[Access | DType, ...]
    output: Access
    levels: int
    """How many loops lead through the runs."""


@cache
def kernel_for(design: Design) -> Kernel | None:
    for pixels, holds_vectors, holds_scalars in product((2, 1), (True, False), (True, False)):
        with suppress(OutOfRegisters):
            return _Writer(design, pixels, holds_vectors).kernel(holds_scalars)
    return None


@cache
def plain_kernel(levels: int) -> Kernel:
    """It takes all columns at once, and leaves the sums as the engine writes them. `levels` is as in a design."""
    build = Builder("engine.plain", "Sums of products, which the matrix engine writes where they belong.")
    sums, a, b = (Cursor(build, Access(name, np.dtype("u1"), 1)) for name in ("sums", "a", "b"))
    write_csrs(build, KSCM_STRIDE_A=build.field("a.pixel"), KSCM_STRIDE_B=build.field("b.row"))
    write_csrs(build, KSCM_N=build.field("width"), KSCM_K=build.field("run"), KSCM_STRIDE_O=build.field("sums.pixel"))
    left, mode = build.field("pixels"), Scalar()

    def run() -> None:
        write_csrs(build, KSCM_ADDR_A=a.pointer, KSCM_ADDR_B=b.pointer)
        _start(build, mode)

    with build.loop(lambda fields: ceil_div(fields["pixels"], fields["line"])) as again:
        pixels = build.scalar("minu", left, build.field("line"))
        write_csrs(build, KSCM_M=pixels, KSCM_ADDR_O=sums.pointer)
        build.field("mode", mode)
        nested(build, {f"depth{level}": 0 for level in range(levels)}, [a, b], run)
        build.scalar("sub", left, pixels, into=left)
        for cursor in sums, a, b:
            cursor.step("lines")
        build.branch("bne", left, ZERO, again)
    wait_while_busy(build, "MATRIX_STATUS")
    return build.finish()


def _start(build: Builder, mode: Scalar) -> None:
    """Later runs add to the sums of this one."""
    wait_while_busy(build, "MATRIX_STATUS")
    write_csrs(build, KISA=mode)
    build.scalar("ori", mode, ACCUMULATE, into=mode)


class _Writer:
    """It finishes so many `pixels` at once. If it `holds` them, a chunk's constants stay in registers for a slice."""

    def __init__(self, design: Design, pixels: int, holds: bool) -> None:
        self._design, self._pixels, self._holds = design, pixels, holds
        build = self._build = Builder("engine", "Sums of products, by the matrix engine.")
        accesses = [design.output, *(each for each in design.loads if isinstance(each, Access))]
        self._cursors = {access: Cursor(build, access) for access in accesses}
        self._record, *self._factors = (Cursor(build, Access(name, np.dtype("u1"), 1)) for name in ("record", "a", "b"))
        # Where the line to be finished stands, and how many pixels and channels it has left.
        self._behind = {cursor: Scalar() for cursor in (*self._cursors.values(), self._record)}
        self._sums, self._due, self._channels = Scalar(), build.constant(0), Scalar()

    def kernel(self, holds_scalars: bool) -> Kernel:
        build, (a, b) = self._build, self._factors
        write_csrs(build, KSCM_STRIDE_A=build.field("a.pixel"), KSCM_STRIDE_B=build.field("b.row"))
        write_csrs(build, KSCM_K=build.field("run"), KSCM_STRIDE_O=PIXEL_BYTES)
        sums, step, mode, most = build.field("sums"), build.field("sums.line"), Scalar(), Scalar()
        finishing, done = Label("finish"), Label("done")

        def run() -> None:
            write_csrs(build, KSCM_ADDR_A=a.pointer, KSCM_ADDR_B=b.pointer)
            build.field("slice", most)
            _start(build, mode)
            build.place(finishing)
            self._slice(most, holds_scalars)
            build.branch("beq", mode, ZERO, done)

        with strips(build, "width", BLOCK, [*self._behind, a, b]):
            channels, left = build.length, build.field("pixels")
            assert isinstance(channels, Scalar)
            write_csrs(build, KSCM_N=channels)
            with build.loop(lambda fields: ceil_div(fields["pixels"], fields["line"])) as again:
                write_csrs(build, KSCM_M=build.scalar("minu", left, build.field("line")), KSCM_ADDR_O=sums)
                build.field("mode", mode)
                nested(build, {f"depth{level}": 0 for level in range(self._design.levels)}, [a, b], run)
                pixels = build.scalar("minu", left, build.field("line"))
                build.scalar("sub", left, pixels, into=left)
                build.scalar("and", pixels, build.field("finishes"), into=self._due)
                for source, into in (sums, self._sums), (channels, self._channels):
                    build.add(source, into=into)
                for cursor, pointer in self._behind.items():
                    build.add(cursor.pointer, into=pointer)
                for cursor in (*self._cursors.values(), a, b):
                    cursor.step("lines")
                # Two places take turns, unless the sums of all lines are kept.
                build.advance(sums, step)
                build.scalar("mul", step, build.field("sums.turn"), into=step)
                build.branch("bne", left, ZERO, again)
        # The last line is one more slice, which a mode of 0 marks.
        build.add(self._due, into=most)
        build.constant(0, mode)
        wait_while_busy(build, "MATRIX_STATUS")
        build.jump(finishing)
        build.place(done)
        return build.finish()

    def _slice(self, most: Scalar, holds_scalars: bool) -> None:
        build, pixels, finish = self._build, self._pixels, Lowering(self._build, self._design.finish)
        build.branch("beq", self._due, ZERO, idle := Label("idle"))
        left = build.scalar("minu", most, self._due)
        build.scalar("sub", self._due, left, into=self._due)
        build.length = self._channels
        sums = build.load_whole(build.new(np.int32, pixels * BLOCK), self._sums)
        constant = cache(self._constant) if self._holds else self._constant
        for index, each in enumerate((np.dtype(np.int32), *self._design.loads) * self._holds, -1):
            if not isinstance(each, Access):
                constant(index)
        if holds_scalars:
            finish.hold()
        apart = {cursor: build.field(f"{access.name}.pixel") for access, cursor in self._cursors.items()}

        def trips(fields: Mapping[str, int]) -> float:
            runs = prod(fields[f"depth{level}"] for level in range(self._design.levels))
            lines = ceil_div(fields["pixels"], fields["line"])
            return ceil_div(ceil_div(fields["pixels"], lines), pixels) / runs * bool(fields["finishes"])

        with build.section("requantising"), build.loop(trips) as again:
            # A last pixel alone takes the place of both, and is stored second.
            has_two = build.scalar("slti", build.scalar("slti", left, 2), 1) if pixels > 1 else ZERO
            places = {
                cursor: [first, *(build.add(first, build.scalar("mul", step, has_two)) for _ in range(pixels - 1))]
                for cursor, step in apart.items()
                for first in [self._behind[cursor]]
            }
            build.advance(self._sums, pixels * PIXEL_BYTES)
            build.advance(left, -pixels)

            def load(index: int) -> list[Value]:
                if not isinstance(access := self._design.loads[index], Access):
                    return [constant(index)]
                cursor = self._cursors[access]
                return [_moved(cursor, pointer).load(BLOCK) for pointer in places[cursor]]

            start = constant(-1)
            totals = [build.vector("vadd", sums.part(index, BLOCK), start) for index in range(pixels)]
            results = finish.emit(BLOCK, load, totals)
            # Accesses run in order, so the next sums come before the stores, which wait for their data.
            build.load_whole(sums, self._sums)
            output = self._cursors[self._design.output]
            for index in reversed(range(pixels)):
                _moved(output, places[output][index]).store(results[index % len(results)])
            for cursor, step in apart.items():
                build.add(places[cursor][-1], step, self._behind[cursor])
            build.branch("blt", ZERO, left, again)
        build.length = None
        build.place(idle)

    def _constant(self, index: int) -> Vector:
        """Load -1 is the start of the sums."""
        *before, dtype = np.dtype(np.int32), *self._design.loads[: index + 1]
        assert not isinstance(dtype, Access)
        offset = BLOCK * sum(each.itemsize for each in before if not isinstance(each, Access))
        return self._build.load_whole(
            self._build.new(dtype, BLOCK), self._build.add(self._behind[self._record], offset)
        )


def _moved(cursor: Cursor, pointer: Scalar) -> Cursor:
    other = copy(cursor)
    other.pointer = pointer
    return other
