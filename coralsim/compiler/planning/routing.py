"""From a stage, a tile and a number of slots for each operand, to a plan with its estimate."""

from collections.abc import Iterable, Sequence
from functools import cache
from math import inf, prod
from typing import NamedTuple

from coralsim.compiler.graph import Shape
from coralsim.compiler.jobs import CYCLES_PER_JOB
from coralsim.compiler.planning.estimate import FIXED_SHARE, Estimate
from coralsim.compiler.planning.nest import Buffer, Nest, Task, Work
from coralsim.compiler.planning.parts import Parts
from coralsim.compiler.planning.plan import Plan
from coralsim.compiler.planning.tiling import Route
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.compiler.stages import Operand, Stage
from coralsim.compiler.targets import Target
from coralsim.config import Region

SlotCounts = tuple[int, ...]
"""An operand has no slot if it is used in place, and two if the DMA moves one tile while the core works on another."""

# The rows of a tile's job records, which lie in outer memory.
_RECORD_ROWS = 5
_POLLING = 15
# Each run may take a descriptor of 32 bytes among the constants, which must be worth so many cycles.
_PRICE_OF_A_RUN = 16


class Trip(NamedTuple):
    """The cycles to move one tile of an operand, by the core and by the DMA, and the runs that it has."""

    core: float
    dma: float
    runs: int

    @property
    def least(self) -> float:
        return min(self.core, self.dma)


class Router:
    """`regions` says where each operand lies."""

    def __init__(self, stage: Stage, regions: Sequence[Region], target: Target, dma: bool) -> None:
        self._stage, self._regions, self._target, self._dma = stage, regions, target, dma
        row_cycles, operands = target.core.row_cycles, stage.operands
        self.parts = [Parts(each, stage.grains, _may_be_overwritten(each, operands)) for each in operands]
        self.penalties = [each.accesses * self._wait(each, at) for each, at in zip(operands, regions, strict=True)]
        """What it costs to use each operand where it lies."""
        self.issuing = 2 * (CYCLES_PER_JOB + row_cycles(target.config.extmem)) + _POLLING
        """The core's cycles to start a transfer and to wait for it."""
        self._record_cycles = _RECORD_ROWS * row_cycles(target.config.extmem)
        self._cycles, self.trip = cache(stage.cycles), cache(self._find_trip)

    def _wait(self, operand: Operand, region: Region) -> float:
        """The cycles that each access of the operand waits in that region."""
        if operand.hidden_cycles is None:
            return self._target.core.row_cycles(region) - 1
        return max(0, self._target.core.read_cycles(region) - 1 - operand.hidden_cycles)

    def _find_trip(self, index: int, tile: Shape) -> Trip:
        parts, core, dma = self.parts[index], self._target.core, self._target.dma
        load, ends = parts.typical_load(tile, self._stage.extents, tile), (self._regions[index], core.config.dtcm)
        ends, widened = ends if parts.operand.use == "read" else ends[::-1], parts.for_dma(load)
        by_dma = dma.cycles(widened, *ends) if self._dma and dma.takes(widened) else inf
        return Trip(core.cycles(load, *ends), by_dma, load.runs)

    def plan(self, tile: Shape, counts: SlotCounts, orders: Iterable[Shape]) -> Plan:
        """The plan for this tile, in whichever of the orders moves least."""
        stage, slotted = self._stage, [index for index, count in enumerate(counts) if count]
        tiles = list(map(ceil_div, stage.extents, tile))
        trips = {index: self.trip(index, tile) for index in slotted if stage.operands[index].use != "scratch"}

        preparing = [(each.axes, each.cycles(tile)) for each in stage.preparations]
        renewals = [(self.parts[index].axes, trip.least) for index, trip in trips.items()]

        def total(costs: Iterable[tuple[Sequence[int], float]], order: Shape) -> float:
            """The sum of costs that are each paid whenever the tile along some axes changes."""
            return sum([cycles * prod([tiles[axis] for axis in _outer_axes(axes, order)]) for axes, cycles in costs])

        order = min(orders, key=lambda each: total((*renewals, *preparing), each))
        depths = {index: len(_outer_axes(self.parts[index].axes, order)) for index in slotted}
        overlapped = {index for index in trips if counts[index] > 1 and trips[index].dma < inf and depths[index]}
        longest = max(overlapped, key=lambda index: trips[index].dma, default=None)
        routes = []
        for index in slotted:
            parts = self.parts[index]
            route = Route(parts, Buffer(parts.operand.name, parts.layout(tile).nbytes, depths[index]))
            routes.append(
                self._moved(route, trips[index], index in overlapped, index == longest) if index in trips else route
            )
        steps = prod(tiles)
        left_out = sum([cycles for _, cycles in preparing]) - total(preparing, order) / steps
        near = (self._cycles(tile) - left_out) * self._full_tiles(tile, steps)
        far = sum([penalty for penalty, count in zip(self.penalties, counts, strict=True) if not count])
        work = Work((near + far + (steps - 1) * self._record_cycles) / steps)
        loads, stores = ([e.task for e in routes if e.task and e.task.is_load == way] for way in (True, False))
        reads, writes = (tuple([task.buffers[0] for task in tasks]) for tasks in (loads, stores))
        kernel = Task(stage.kernel, "core", len(order), reads, writes, work)
        nest = Nest([tiles[axis] for axis in order], [*loads, kernel, *stores])
        cycles = Estimate(nest, {route.buffer: route.slots for route in routes}).cycles()
        return Plan(stage, self._target, tile, order, nest, self.parts, routes, cycles, cycles - near)

    def _full_tiles(self, tile: Shape, steps: int) -> float:
        """The number of full tiles that would take the same time."""
        axes = zip(self._stage.extents, tile, self._stage.grains, strict=True)
        full_tiles = prod([round_up(extent, grain) / round_up(size, grain) for extent, size, grain in axes])
        return FIXED_SHARE * steps + (1 - FIXED_SHARE) * full_tiles

    def _moved(self, route: Route, trip: Trip, is_overlapped: bool, is_longest: bool) -> Route:
        issuing = self.issuing + self._target.dma.start_cycles + _PRICE_OF_A_RUN * (trip.runs - 1)
        by_core, awaited = trip.core + self._record_cycles / 2, trip.dma + issuing
        if route.parts.operand.is_late and trip.dma < inf:
            # It arrives while the tile's first jobs run.
            trip, awaited = trip._replace(dma=0), issuing
        by_dma, buffer, is_load = is_overlapped or awaited < by_core, route.buffer, route.parts.operand.use == "read"
        held = trip.dma * (1 - is_longest / trip.runs) if is_overlapped and not self._target.dma.has_queue else 0
        work = Work(trip.dma, issuing + held, alone=min(by_core, awaited)) if by_dma else Work(by_core)
        reads, writes = ((), (buffer,)) if is_load else ((buffer,), ())
        name = f"{'load' if is_load else 'store'} {buffer.name}"
        task = Task(name, "dma" if by_dma else "core", buffer.depth, reads, writes, work, True, not is_load)
        return Route(route.parts, buffer, 1 + is_overlapped, task, by_core < awaited)


def _outer_axes(axes: Sequence[int], order: Shape) -> Shape:
    """The axes for each of whose tiles something that depends on `axes` is needed anew."""
    return order[: max([at + 1 for at, axis in enumerate(order) if axis in axes], default=0)]


def _may_be_overwritten(operand: Operand, operands: Sequence[Operand]) -> bool:
    """The output may share its storage, or have been given its memory because the two are alike."""
    tensor, storage = operand.tensor, operand.tensor.storage
    return (operand.use == "read" and not storage.is_constant) and any(
        output.storage is storage or (output.storage.nbytes, output.strides) == (storage.nbytes, tensor.strides)
        for output in (each.tensor for each in operands if each.use == "written")
    )
