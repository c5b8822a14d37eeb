"""The ways to cut a stage into tiles that fit in the DTCM, each with an estimate of its cycles."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import product
from math import prod

from coralsim.config import Region
from coralsim.network.codegen.jobs import CYCLES_PER_JOB, Address
from coralsim.network.codegen.memory import padded
from coralsim.network.codegen.moves import Axis, Move
from coralsim.network.codegen.stages import CHUNKS, COLUMNS, ROWS, Operand, Sizes, Stage, Tile
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.targets import Target

_PIXELS_FIRST, _CHUNKS_FIRST = (ROWS, COLUMNS, CHUNKS), (CHUNKS, ROWS, COLUMNS)
# The DMA overlaps nothing unless there are several steps.
_LEAST_OVERLAPPED_STEPS = 4
_FILLED_PER_CYCLE = 10


class Transport(Enum):
    """How an operand gets to the kernel."""

    IN_PLACE = "in place"
    COPIED = "copied"
    OVERLAPPED = "overlapped"

    @property
    def slots(self) -> int:
        return {"in place": 0, "copied": 1, "overlapped": 2}[self.value]


@dataclass(frozen=True)
class Tiling:
    stage: Stage
    sizes: Sizes
    order: Sizes
    """The axes, outermost first."""
    transports: tuple[Transport, ...]
    cycles: float

    def __str__(self) -> str:
        """It names the choice in tuning results."""
        moved = [
            f"{operand.name} {transport.value}"
            for operand, transport in zip(self.stage.operands, self.transports, strict=True)
            if transport.slots and operand.source
        ]
        tiles = [] if self.sizes == self.stage.extents else ["tiles of {}x{}x{}".format(*self.sizes)]
        return ", ".join([self.stage.kernel, *tiles, *["chunks first"] * (self.order == _CHUNKS_FIRST), *moved])

    def tiles(self) -> Iterator[Tile]:
        cuts = [
            [range(start, min(start + size, extent)) for start in range(0, extent, size)]
            for size, extent in zip(self.sizes, self.stage.extents, strict=True)
        ]
        for turn in product(*(cuts[axis] for axis in self.order)):
            rows, columns, chunks = (turn[self.order.index(axis)] for axis in _PIXELS_FIRST)
            yield rows, columns, chunks


def slot_strides(operand: Operand, sizes: Sizes) -> tuple[int, ...]:
    reaches = [dim.reach(sizes) for dim in operand.dims]
    return tuple(prod(reaches[index + 1 :]) for index in range(len(reaches)))


def slot_bytes(operand: Operand, sizes: Sizes) -> int:
    return prod([dim.reach(sizes) for dim in operand.dims])


def copies_by_dma(target: Target, move: Move, source: Region, destination: Region) -> bool:
    """Whether the DMA is faster even if the core waits for it."""
    return (
        move.suits_dma
        and source != destination
        and 2 * CYCLES_PER_JOB + move.dma_cycles(target, source, destination)
        < move.core_cycles(target, source, destination)
    )


class Tiler:
    """`regions` says where each operand lies."""

    def __init__(self, stage: Stage, regions: Sequence[Region], room: int, target: Target, dma: bool) -> None:
        self.stage, self.regions, self.room, self.target, self.dma = stage, regions, room, target, dma
        self._copy_costs: dict[tuple[int, Sizes], tuple[float, float | None]] = {}

    def tilings(self) -> Iterator[Tiling]:
        rows, columns, chunks = self.stage.extents
        chunk_sizes = {_even(chunks, min(chunks, 1 << power)) for power in range(chunks.bit_length() + 1)}
        for transports in product(*map(self._transports, self.stage.operands, self.regions)):
            for chunk_size in sorted(chunk_sizes, reverse=True) if any(each.slots for each in transports) else [chunks]:
                most = self._most_pixels(transports, chunk_size)
                counts = {most}
                if Transport.OVERLAPPED in transports:
                    counts.add(min(most, ceil_div(rows * columns, _LEAST_OVERLAPPED_STEPS)))
                for sizes in sorted({self._sizes(count, chunk_size) for count in counts if count}):
                    both_cut = chunk_size < chunks and sizes[:2] != (rows, columns)
                    for order in (_PIXELS_FIRST, _CHUNKS_FIRST)[: 1 + both_cut]:
                        if (cycles := self._estimate(sizes, order, transports)) is not None:
                            yield Tiling(self.stage, sizes, order, transports, cycles)

    def _transports(self, operand: Operand, region: Region) -> list[Transport]:
        if region == self.target.config.dtcm:
            return [Transport.COPIED if operand.pads or not operand.source else Transport.IN_PLACE]
        reachable = not operand.pads and not operand.near
        return [*[Transport.IN_PLACE] * reachable, Transport.COPIED, *[Transport.OVERLAPPED] * self.dma]

    def _most_pixels(self, transports: Sequence[Transport], chunks: int) -> int:
        rows, columns, _ = self.stage.extents
        slotted = [(each, how.slots) for each, how in zip(self.stage.operands, transports, strict=True) if how.slots]

        def need(sizes: Sizes) -> int:
            return sum([slots * padded(slot_bytes(operand, sizes)) for operand, slots in slotted])

        if need((1, columns, chunks)) <= self.room:
            return columns * bisect_right(range(1, rows + 1), self.room, key=lambda n: need((n, columns, chunks)))
        return bisect_right(range(1, columns), self.room, key=lambda n: need((1, n, chunks)))

    def _sizes(self, pixels: int, chunks: int) -> Sizes:
        rows, columns, _ = self.stage.extents
        if pixels >= columns:
            return _even(rows, pixels // columns), columns, chunks
        grain = min(self.stage.grain, pixels)
        return 1, _even(ceil_div(columns, grain), pixels // grain) * grain, chunks

    def _estimate(self, sizes: Sizes, order: Sizes, transports: Sequence[Transport]) -> float | None:
        """None if an operand cannot be overlapped as asked."""
        stage = self.stage
        counts = [ceil_div(extent, size) for extent, size in zip(stage.extents, sizes, strict=True)]
        repeats = len(stage.starts)
        steps = repeats * prod(counts)
        cuts = [((size, extent // size), (extent % size, 1)) for extent, size in zip(stage.extents, sizes, strict=True)]
        computing = steps * CYCLES_PER_JOB + repeats * sum(
            stage.cycles(rows, columns, chunks) * a * b * c
            for (rows, a), (columns, b), (chunks, c) in product(*cuts)
            if rows and columns and chunks
        )
        waited, overlapped = 0.0, 0.0
        for index, (operand, transport) in enumerate(zip(stage.operands, transports, strict=True)):
            if not transport.slots:
                computing += operand.accesses * (self.target.row_cycles(self.regions[index]) - 1)
            elif operand.source:
                axes = [dim.axis for dim in operand.dims]
                depth = max((at + 1 for at, axis in enumerate(order) if axis in axes and counts[axis] > 1), default=0)
                copies = repeats * prod(counts[axis] for axis in order[:depth])
                direct, by_dma = self._copy_cost(index, sizes)
                if operand.pads:
                    waited += min(copies, 3) * (CYCLES_PER_JOB + slot_bytes(operand, sizes) / _FILLED_PER_CYCLE)
                if transport is Transport.COPIED:
                    waited += copies * direct
                elif by_dma is None or copies == 1:
                    return None
                else:
                    waited += direct
                    overlapped += (copies - 1) * by_dma
        if overlapped:
            computing += 2 * steps * CYCLES_PER_JOB
        return waited + max(computing, overlapped + computing / steps)

    def _copy_cost(self, index: int, sizes: Sizes) -> tuple[float, float | None]:
        """For one tile: if the core waits, and for the DMA alone if it can."""
        if (index, sizes) not in self._copy_costs:
            operand, ends = self.stage.operands[index], (self.regions[index], self.target.config.dtcm)
            strides = slot_strides(operand, sizes)
            axes = [
                Axis(min(dim.reach(sizes), dim.extent), dim.stride, stride)
                for dim, stride in zip(operand.dims, strides, strict=True)
            ]
            # These stand for the alignment of all tiles.
            origin = sum(dim.origin * stride for dim, stride in zip(operand.dims, strides, strict=True))
            move = Move.of(Address(""), Address("", origin), axes)
            by_dma = move.dma_cycles(self.target, *ends) if self.dma and move.suits_dma else None
            direct = move.core_cycles(self.target, *ends)
            if by_dma is not None and copies_by_dma(self.target, move, *ends):
                direct = by_dma + 2 * CYCLES_PER_JOB
            self._copy_costs[index, sizes] = direct, by_dma
        return self._copy_costs[index, sizes]


def _even(extent: int, most: int) -> int:
    """The least size that needs no more tiles than `most` does."""
    return ceil_div(extent, ceil_div(extent, most))
