"""A move of bytes, and what the planner asks of anything that can make one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from coralsim.compiler.builder import ZERO, Builder, Scalar
from coralsim.compiler.graph import Tensor
from coralsim.compiler.jobs import Address, Job, Routine
from coralsim.compiler.sizes import ROW_BYTES
from coralsim.config import Config, Region


class Stride(NamedTuple):
    """How many things, and how many bytes apart they are at each end of a move."""

    times: int
    source: int
    destination: int

    def fields(self, name: str) -> dict[str, int]:
        """The fields that a job needs for the loop of that name."""
        return {name: self.times, f"source.{name}": self.source, f"destination.{name}": self.destination}


class Move(NamedTuple):
    """Runs of `length` bytes along `axes`, of which the outermost comes first."""

    source: Address
    destination: Address
    length: int
    axes: tuple[Stride, ...] = ()

    @classmethod
    def of(cls, source: Address, destination: Address, item_bytes: int, axes: Iterable[Stride]) -> "Move":
        """Axes that continue each other are joined."""
        joined = [Stride(item_bytes, 1, 1)]
        for axis in reversed([each for each in axes if each.times > 1]):
            times, inner_source, inner_destination = joined[-1]
            if axis.source == times * inner_source and axis.destination == times * inner_destination:
                joined[-1] = Stride(times * axis.times, inner_source, inner_destination)
            else:
                joined.append(axis)
        return cls(source, destination, joined[0].times, tuple(joined[:0:-1]))

    @classmethod
    def between(cls, source: Tensor, into: Tensor) -> "Move":
        """The two have one shape and type."""
        axes = sorted(map(Stride, into.shape, source.byte_strides, into.byte_strides), key=lambda axis: -abs(axis[2]))
        return cls.of(Address.of(source), Address.of(into), into.dtype.itemsize, axes)

    @property
    def runs(self) -> int:
        return prod([axis.times for axis in self.axes])

    @property
    def nbytes(self) -> int:
        return self.runs * self.length

    @property
    def alignment(self) -> int:
        """The alignment of the starts of its runs, at both ends."""
        strides = [stride for axis in self.axes for stride in axis[1:]]
        return gcd(ROW_BYTES, self.source.offset, self.destination.offset, *strides)

    def reversed(self) -> "Move":
        axes = tuple(Stride(axis.times, axis.destination, axis.source) for axis in self.axes)
        return Move(self.destination, self.source, self.length, axes)

    def starts(self, axes: Sequence[Stride]) -> Iterator[tuple[Address, Address]]:
        for index in product(*(range(axis.times) for axis in axes)):
            yield (
                self.source.plus(sum(at * axis.source for at, axis in zip(index, axes, strict=True))),
                self.destination.plus(sum(at * axis.destination for at, axis in zip(index, axes, strict=True))),
            )


class Mover(ABC):
    """The core, or a DMA."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def takes(self, move: Move) -> bool:
        """The core makes the moves that a DMA does not take."""
        return True

    @abstractmethod
    def cycles(self, move: Move, source: Region, destination: Region) -> float:
        """An estimate, in which the addresses stand only for their alignment."""

    @abstractmethod
    def routines(self, move: Move) -> tuple[Routine, ...]:
        """All that the jobs for this move may name."""

    def latency(self, region: Region) -> int:
        """The latency of a memory outside the core."""
        return int(self.config["extmem.latency" if region == self.config.extmem else "dram.latency"])


class Dma(Mover):
    """One that works beside the core. To add one, write a subclass and give it to its machines in `target_of`."""

    name = ""
    """For the names of plans, where a machine has several DMAs."""
    has_queue = True
    """Otherwise the core waits out each run of a batch but the last."""
    counts_starts = False
    """Whether it takes more starts while it works and counts those that end, so that a loop can run far ahead."""

    @property
    def start_cycles(self) -> int:
        """The cycles for which a start holds the core, beside its job and one poll."""
        return 0

    @abstractmethod
    def starts(self, batches: Sequence[Sequence[Move]]) -> list[list[Job]]:
        """For each batch, jobs that let earlier batches end and then start its moves, in any order."""

    @abstractmethod
    def emit_wait(self, build: Builder) -> None:
        """Until it is idle."""

    def emit_take_over(self, build: Builder) -> None:
        """Before generated code runs inside other firmware, which may have left it running."""
        self.emit_wait(build)

    @cached_property
    def wait(self) -> Job:
        self.emit_wait(build := Builder("dma.wait", f"Wait until {self.name or 'the DMA'} is idle."))
        return build.finish().routine.job()


def wait_on_register(build: Builder, registers: Scalar, status: int, busy: int) -> None:
    """While that bit is set in the register at the offset `status`."""
    with build.loop(1) as again:
        build.branch("bne", build.scalar("andi", build.load_scalar("lw", registers, status), busy), ZERO, again)


EmitRun = Callable[[Scalar, Scalar], None]
"""It writes the code for one run, from a source to a destination, and changes neither."""


class StridingMover(Mover):
    """One that the core steps through the runs of a move, so that addresses and sizes need be known only by then."""

    @abstractmethod
    def runs(self, build: Builder, length: Scalar, counts: Sequence[Scalar]) -> AbstractContextManager[EmitRun]:
        """The code before and after the runs of a move, which has these counts along its axes."""

    @abstractmethod
    def least_cycles(self, move: Move, source: Region, destination: Region) -> int:
        """It never takes fewer."""

    def subroutine(self, axes: int) -> Routine:
        """It takes a move with so many axes in its `arguments`. Only a DMA that counts starts is left running."""
        names = ["source", "destination", "bytes", *["runs", "step at the source", "step at the destination"] * axes]
        build = Builder("move", f"Move bytes. From a0 on: {', '.join(names)}.")
        source, destination, length, *strides = arguments(len(names))
        with self.runs(build, length, strides[::3]) as run:
            each_run(build, (source, destination), [strides[at : at + 3] for at in range(0, len(strides), 3)], run)
        if isinstance(self, Dma) and not self.counts_starts:
            self.emit_wait(build)
        return build.finish().routine


def arguments(count: int) -> list[Scalar]:
    """The registers from a0 on."""
    return [Scalar(fixed=10 + index) for index in range(count)]


def each_run(build: Builder, ends: Sequence[Scalar], axes: Sequence[Sequence[Scalar]], run: EmitRun) -> None:
    """Each axis is a `Stride` in registers. It uses up the two `ends`, and the count of the outermost axis."""
    if not axes:
        run(*ends)
        return
    (left, *steps), *inner = axes
    with build.loop(1) as again:
        build.advance(left, -1)
        starts = [build.add(end) for end in ends] if inner else ends
        each_run(build, starts, [(build.add(times), *apart) for times, *apart in inner], run)
        for end, step in zip(ends, steps, strict=True):
            build.advance(end, step)
        build.branch("bne", left, ZERO, again)


def axis_fields(build: Builder, name: str) -> list[Scalar]:
    return [build.field(each) for each in Stride(1, 0, 0).fields(name)]
