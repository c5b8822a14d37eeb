"""From a tiling to jobs: fetch, compute and store, with the DMA a step ahead where an operand is overlapped."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from coralsim.config import Region
from coralsim.network.codegen import moves
from coralsim.network.codegen.jobs import Address, Job, Word
from coralsim.network.codegen.memory import Location, Memory, padded
from coralsim.network.codegen.moves import Axis, Move
from coralsim.network.codegen.stages import Operand, Place, Tile
from coralsim.network.codegen.tiling import Tiling, Transport, copies_by_dma, slot_bytes, slot_strides
from coralsim.network.graph import Rearrange
from coralsim.pipeline.targets import Target

DESCRIPTORS = "descriptors"


class _Copy(NamedTuple):
    move: Move
    source: Region
    destination: Region


@dataclass
class _Step:
    tile: Tile
    places: list[Place] = field(default_factory=list)
    # Before the kernel: fills, copies that must be over, then fills and copies for the steps on either side.
    fills: list[Job] = field(default_factory=list)
    fetches: list[_Copy] = field(default_factory=list)
    overlapped: list[_Copy] = field(default_factory=list)
    stores: list[_Copy] = field(default_factory=list)


class Scheduler:
    """It gathers the jobs of one layer after another."""

    def __init__(self, target: Target, memory: Memory, dma: bool) -> None:
        self.target, self.memory, self.dma = target, memory, dma
        self.descriptors: list[tuple[Word, ...]] = []
        self._start, self._wait = moves.dma_routines(target)
        self._jobs: list[Job] = []
        self._moved = 0
        self._dma_is_busy = False

    def finish_layer(self) -> tuple[list[Job], int]:
        """Its jobs, and the bytes that they copy."""
        done, self._jobs, self._moved = (self._jobs, self._moved), [], 0
        return done

    def rearrange(self, layer: Rearrange) -> None:
        output, size = self.memory.locate(layer.output), layer.output.dtype.itemsize
        if layer.fill is not None:
            self._jobs.append(moves.filling(output.address, layer.output.nbytes, layer.fill))
        for piece in layer.pieces:
            source = self.memory.locate(piece.source)
            axes = [
                Axis(extent, source_stride * size, stride * size)
                for extent, source_stride, stride in zip(
                    piece.extents, piece.source_strides, piece.strides, strict=True
                )
            ]
            ends = source.address.plus(piece.source_offset * size), output.address.plus(piece.offset * size)
            self._copy_now([_Copy(Move.of(*ends, [*axes, Axis(size, 1, 1)]), source.region, output.region)])

    def compute(self, tiling: Tiling, scratch: Address) -> None:
        stage = tiling.stage
        turns = [(starts, tile) for starts in stage.starts for tile in tiling.tiles()]
        steps = [_Step(tile) for _, tile in turns]
        for index, (operand, transport) in enumerate(zip(stage.operands, tiling.transports, strict=True)):
            size = padded(slot_bytes(operand, tiling.sizes))
            slots = [scratch.plus(slot * size) for slot in range(transport.slots)]
            scratch = scratch.plus(len(slots) * size)
            self._route(operand, tiling, slots, steps, [starts[index] for starts, _ in turns], transport)
        for step in steps:
            self._await_dma()
            self._jobs += step.fills
            self._copy_now(step.fetches)
            self._copy(step.overlapped, [each.move.suits_dma for each in step.overlapped])
            self._jobs += stage.jobs(step.tile, step.places)
            self._copy_now(step.stores)
        self._await_dma()

    def _route(
        self,
        operand: Operand,
        tiling: Tiling,
        slots: list[Address],
        steps: list[_Step],
        starts: list[int],
        how: Transport,
    ) -> None:
        """Give each step its place for the operand, and the copies that keep that up."""
        strides = slot_strides(operand, tiling.sizes)
        if operand.source is None:
            for step in steps:
                step.places.append(Place(slots[0], strides))
            return
        home = self.memory.locate(operand.source)
        held, copies = None, -1
        borders: dict[Address, object] = {}
        for index, (step, start) in enumerate(zip(steps, starts, strict=True)):
            box = [dim.touched(step.tile) for dim in operand.dims]
            if not slots:
                offset = start + sum(part.start * dim.stride for part, dim in zip(box, operand.dims, strict=True))
                step.places.append(Place(home.address.plus(offset), tuple(dim.stride for dim in operand.dims)))
                continue
            is_new = held != (start, box)
            held, copies = (start, box), copies + is_new
            slot = slots[copies % len(slots)]
            step.places.append(Place(slot, strides))
            if not is_new:
                continue
            move, border = _fetch(operand, box, Location(home.address.plus(start), home.region), slot, strides)
            dtcm, overlaps = self.target.config.dtcm, how is Transport.OVERLAPPED
            if operand.use == "written":
                assert move
                later = overlaps and index + 1 < len(steps)
                (steps[index + 1].overlapped if later else step.stores).append(
                    _Copy(move.reversed(), dtcm, home.region)
                )
                continue
            early = overlaps and index > 0
            issuer = steps[index - early]
            if border and borders.get(slot) != border:
                issuer.fills.append(moves.filling(slot, slot_bytes(operand, tiling.sizes), operand.fill))
            borders[slot] = border
            if move:
                (issuer.overlapped if early else issuer.fetches).append(_Copy(move, home.region, dtcm))

    def _copy_now(self, copies: list[_Copy]) -> None:
        by_dma = [self.dma and not self._dma_is_busy and copies_by_dma(self.target, *each) for each in copies]
        self._copy(copies, by_dma)
        if any(by_dma):
            self._await_dma()

    def _copy(self, copies: list[_Copy], by_dma: Iterable[bool]) -> None:
        chain: list[Move] = []
        rest: list[Job] = []
        for each, is_chained in zip(copies, by_dma, strict=True):
            self._moved += each.move.nbytes
            if is_chained:
                chain.append(each.move)
            else:
                rest += moves.by_core(each.move)
        if chain:
            first = Address(DESCRIPTORS, len(self.descriptors) * moves.DESCRIPTOR_BYTES)
            self.descriptors += moves.descriptors(self.target, chain, first)
            self._jobs.append(self._start.job(chain=first))
            self._dma_is_busy = True
        self._jobs += rest

    def _await_dma(self) -> None:
        if self._dma_is_busy:
            self._jobs.append(self._wait.job())
            self._dma_is_busy = False


def _fetch(
    operand: Operand, box: list[range], home: Location, slot: Address, strides: tuple[int, ...]
) -> tuple[Move | None, object]:
    """The copy of what the operand has of the box, and something that tells apart the borders that are left."""
    source, axes, border = home.address, [], []
    for part, dim, stride in zip(box, operand.dims, strides, strict=True):
        inside = range(max(part.start, 0), min(part.stop, dim.extent))
        source, slot = source.plus(inside.start * dim.stride), slot.plus((inside.start - part.start) * stride)
        axes.append(Axis(len(inside), dim.stride, stride))
        border.append((inside.start - part.start, len(inside), len(part) - len(inside)))
    move = Move.of(source, slot, axes) if all(axis.extent for axis in axes) else None
    return move, border if any(missing for _, _, missing in border) else None
