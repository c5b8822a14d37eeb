"""Jobs that move bytes: by the core, or by a chain of DMA descriptors."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from coralsim.config import Region
from coralsim.network.codegen.jobs import CYCLES_PER_JOB, Address, Job, Routine, Word, advance
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets import Target
from coralsim.pipeline.targets.target import ROW_BYTES, emit_core_copy

DESCRIPTOR_BYTES = 32
# Below these, the descriptors would be a large part of the data, or the DMA would move single bytes.
_LEAST_DMA_RUN, _LEAST_DMA_ALIGNMENT = 64, 4
# A run shorter than this is cheaper as single bytes along another axis.
_LEAST_RUN = 5


class Axis(NamedTuple):
    extent: int
    source_stride: int
    stride: int


class Move(NamedTuple):
    """Runs of `length` bytes, along `axes`, of which the outermost comes first."""

    source: Address
    destination: Address
    length: int
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, source: Address, destination: Address, axes: Iterable[Axis]) -> "Move":
        """From axes that count bytes. Those that continue each other are joined."""
        joined = [Axis(1, 1, 1)]
        for axis in reversed([each for each in axes if each.extent > 1]):
            inner = joined[-1]
            if (axis.source_stride, axis.stride) == (inner.extent * inner.source_stride, inner.extent * inner.stride):
                joined[-1] = inner._replace(extent=inner.extent * axis.extent)
            else:
                joined.append(axis)
        return cls(source, destination, joined[0].extent, tuple(joined[:0:-1]))

    @property
    def runs(self) -> int:
        return prod(axis.extent for axis in self.axes)

    @property
    def nbytes(self) -> int:
        return self.runs * self.length

    @property
    def alignment(self) -> int:
        strides = (stride for axis in self.axes for stride in axis[1:])
        return gcd(ROW_BYTES, self.source.offset, self.destination.offset, self.length, *strides)

    @property
    def suits_dma(self) -> bool:
        return self.length >= _LEAST_DMA_RUN and self.alignment >= _LEAST_DMA_ALIGNMENT

    def reversed(self) -> "Move":
        axes = tuple(Axis(axis.extent, axis.stride, axis.source_stride) for axis in self.axes)
        return Move(self.destination, self.source, self.length, axes)

    def starts(self, axes: Sequence[Axis]) -> Iterator[tuple[Address, Address]]:
        for index in product(*(range(axis.extent) for axis in axes)):
            yield (
                self.source.plus(sum(i * axis.source_stride for i, axis in zip(index, axes, strict=True))),
                self.destination.plus(sum(i * axis.stride for i, axis in zip(index, axes, strict=True))),
            )

    def core_cycles(self, target: Target, source: Region, destination: Region) -> float:
        return CYCLES_PER_JOB + self.runs * target.core_cost(self.length, self.alignment, source, destination).cycles

    def dma_cycles(self, target: Target, source: Region, destination: Region) -> float:
        return self.runs * target.dma_cost(self.length, self.alignment, source, destination).cycles


def by_core(move: Move) -> Iterator[Job]:
    # The routines have loops for the two longest axes, and the others take a job for each index.
    axes = sorted(move.axes, key=lambda axis: axis.extent)
    routine, inner = _copy(), Axis(move.length, 1, 1)
    if move.length < _LEAST_RUN and axes and axes[-1].extent > move.length:
        routine, inner, axes = _gather(), axes[-1], sorted([*axes[:-1], inner], key=lambda axis: axis.extent)
    *outer, planes, rows = [Axis(1, 0, 0)] * (2 - len(axes)) + axes
    fields: dict[str, Word] = {}
    for name, axis in ("planes", planes), ("rows", rows), ("bytes", inner):
        fields |= {name: axis.extent, f"source_{name}_apart": axis.source_stride, f"{name}_apart": axis.stride}
    for source, destination in move.starts(outer):
        yield routine.job(fields, source=source, destination=destination)


def filling(destination: Address, length: int, value: int) -> Job:
    return _fill().job(destination=destination, bytes=length, value=value)


def descriptors(target: Target, moves: Sequence[Move], first: Address) -> list[tuple[Word, ...]]:
    """A chain, for memory from `first` on."""
    runs = [
        (*ends, target.length_word(each.length, each.alignment)) for each in moves for ends in each.starts(each.axes)
    ]
    return [
        (*run, first.plus(index * DESCRIPTOR_BYTES) if index < len(runs) else 0, 0, 0, 0, 0)
        for index, run in enumerate(runs, 1)
    ]


def dma_routines(target: Target) -> tuple[Routine, Routine]:
    start, wait = Listing(), Listing()
    start("lw a0, @chain")
    target.start_chain(start, "a0")
    start("ret")
    target.wait_for_chain(wait)
    wait("ret")
    return Routine.of("dma.start", "Start a chain of descriptors.", start), Routine.of("dma.wait", "Await it.", wait)


def _planes(out: Listing) -> str:
    out("lw a2, @bytes; lw a4, @source_rows_apart; lw a5, @rows_apart")
    out.label(plane := out.fresh("plane"))
    out("lw a0, @source; lw a1, @destination; lw a3, @rows")
    return plane


def _next_plane(out: Listing, plane: str) -> None:
    more = out.fresh("more")
    out(f"lw t0, @planes; addi t0, t0, -1; bnez t0, {more}; ret")
    out.label(more)
    out("sw t0, @planes")
    advance(out, "source", "source_planes_apart")
    advance(out, "destination", "planes_apart")
    out(f"j {plane}")


@cache
def _copy() -> Routine:
    out = Listing()
    plane = _planes(out)
    emit_core_copy(out)
    _next_plane(out, plane)
    return Routine.of("copy", "Copy planes of rows of bytes.", out)


@cache
def _gather() -> Routine:
    out = Listing()
    out("lw s2, @source_bytes_apart; lw s3, @bytes_apart")
    plane = _planes(out)
    out.label(row := out.fresh("row"))
    out("mv t0, a0; mv t1, a1; mv t2, a2")
    out.label(strip := out.fresh("strip"))
    out("vsetvli t3, t2, e8, m2, ta, ma; vlse8.v v2, (t0), s2; mul t4, t3, s2; mul t5, t3, s3; sub t2, t2, t3")
    out(f"vsse8.v v2, (t1), s3; add t0, t0, t4; add t1, t1, t5; bnez t2, {strip}")
    out(f"add a0, a0, a4; add a1, a1, a5; addi a3, a3, -1; bnez a3, {row}")
    _next_plane(out, plane)
    return Routine.of("gather", "Copy planes of rows of bytes that lie apart.", out)


@cache
def _fill() -> Routine:
    out = Listing()
    out("lw a0, @destination; lw a1, @bytes; lw t0, @value; vsetvli zero, a1, e8, m8, ta, ma; vmv.v.x v8, t0")
    out.label(strip := out.fresh("strip"))
    out(f"vsetvli t0, a1, e8, m8, ta, ma; vse8.v v8, (a0); add a0, a0, t0; sub a1, a1, t0; bnez a1, {strip}; ret")
    return Routine.of("fill", "Set bytes to one value.", out)
