"""The ways to run a stage: where each operand is used, and in what tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import permutations, product
from math import inf, prod
from typing import NamedTuple

from coralsim.compiler.graph import Shape
from coralsim.compiler.jobs import CYCLES_PER_JOB, Address, Job
from coralsim.compiler.planning.estimate import Estimate
from coralsim.compiler.planning.nest import Buffer, Nest, Task, Work
from coralsim.compiler.planning.parts import Parts
from coralsim.compiler.planning.plan import Plan, Route
from coralsim.compiler.planning.search import Rungs, improved, largest_tiles, sizes_along
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Move, Target
from coralsim.config import Region

# An operand has no slot if it is used in place, and two if the DMA moves one tile while the core works on another.
SlotCounts = tuple[int, ...]

# A way that cannot gain this much is not looked into.
_WORTHWHILE = 0.985
# Only the operands that cost most to leave in place have all their ways tried.
_MOST_VARIED = 3
# The rows of a tile's job records, which lie in outer memory.
_RECORD_ROWS = 5
_POLLING = 15
# The part of a full tile's cycles that a ragged one takes however small it is.
_FIXED_SHARE = 0.15


class Planner:
    """Without `dma`, the core moves all data."""

    def __init__(self, target: Target, dma: bool = True) -> None:
        self.target, self.dma = target, dma
        self._others = [Planner(replace(target, dma=each, other_dmas=())) for each in target.other_dmas if dma]

    def plans(self, stage: Stage, regions: Sequence[Region], room: int, within: float = inf) -> list[Plan]:
        """The cheapest first, given where each operand lies and the bytes of the DTCM on offer.

        There are none if the stage does not fit, or if it plainly takes more cycles than `within`.
        """
        plans = list(_Tiler(self, stage, regions, room).plans(within))
        for other in self._others:
            plans += [plan for plan in _Tiler(other, stage, regions, room).plans(within) if plan.uses_dma]
        return sorted(plans, key=lambda plan: plan.cycles)

    def overlay(self, code: Address, into: Address, nbytes: int) -> list[Job]:
        """Only the DMA can write the ITCM. All three are multiples of 16, and a `fence.i` must follow."""
        dma = self.target.dma
        return dma.starts([[Move(code, into, nbytes)]])[0] + dma.wait


class _Trip(NamedTuple):
    """The cycles to move one tile of an operand."""

    core: float
    dma: float
    runs: int


class _Tiler:
    def __init__(self, planner: Planner, stage: Stage, regions: Sequence[Region], room: int) -> None:
        self._target, self._dma, self._stage, self._room = planner.target, planner.dma, stage, room
        self._regions, config, row_cycles = regions, planner.target.config, planner.target.core.row_cycles
        self._penalties = [
            operand.accesses * (row_cycles(region) - 1) * (operand.use != "scratch")
            for operand, region in zip(stage.operands, regions, strict=True)
        ]
        self._record_cycles = _RECORD_ROWS * row_cycles(config.extmem)
        self._issuing = 2 * (CYCLES_PER_JOB + row_cycles(config.extmem)) + _POLLING
        self._cycles, self._trip, self._tile = cache(stage.cycles), cache(self._find_trip), cache(self._find_tile)
        self._near_cycles = self._cycles(stage.extents)

    def plans(self, within: float) -> Iterator[Plan]:
        if self._near_cycles >= within:
            return
        written = {operand.tensor.storage for operand in self._stage.operands if operand.use == "written"}
        storages = [operand.tensor.storage for operand in self._stage.operands]
        # The DMA must keep to the very bytes of a tile where the core works on the next ones.
        self._parts = [
            Parts(operand, self._stage.grains, storage in written and storages.count(storage) > 1)
            for operand, storage in zip(self._stage.operands, storages, strict=True)
        ]
        for least, counts in self._ways():
            if least < _WORTHWHILE * within and (plan := self._best(counts)):
                within = min(within, plan.cycles)
                yield plan

    def _ways(self) -> list[tuple[float, SlotCounts]]:
        """Each with the least that it could cost, in that order."""
        costs = [self._least_costs(index) for index in range(len(self._parts))]
        options = [list(each) for each in costs]
        ranked = sorted(range(len(costs)), key=lambda index: (len(costs[index]) == 1, -self._penalties[index]))
        for index in ranked[_MOST_VARIED:]:
            options[index] = [1 if 1 in costs[index] else 0]
        return sorted(
            (self._near_cycles + sum(map(dict.__getitem__, costs, counts)), counts)
            for counts in {*product(*options), tuple(map(min, costs))}
        )

    def _least_costs(self, index: int) -> dict[int, float]:
        """By the number of its slots, for those numbers that could pay."""
        parts, penalty = self._parts[index], self._penalties[index]
        if parts.operand.use == "scratch":
            return {1: 0}
        if self._regions[index] == self._target.config.dtcm:
            return {0: 0}
        costs = {} if parts.operand.near else {0: penalty}
        once = min(self._trip(index, self._stage.extents))
        if parts.operand.near or once < penalty:
            costs[1] = once
        can_overlap = self._dma and parts.axes and not (parts.is_shared and parts.operand.use == "written")
        if can_overlap and min(costs.values()) > 4 * self._issuing:
            costs[2] = 2 * self._issuing
        return costs

    @cached_property
    def _ladders(self) -> list[tuple[list[int], list[Shape]]]:
        """Axes on which the same operands depend share a ladder, which cuts the outer ones first."""
        stage = self._stage
        groups: dict[tuple[bool, ...], list[int]] = {}
        for axis, (extent, grain) in enumerate(zip(stage.extents, stage.grains, strict=True)):
            if extent > grain:
                is_summed = axis == self._summed_axis
                groups.setdefault((is_summed, *(axis in each.axes for each in self._parts)), []).append(axis)
        ladders = []
        for axes in groups.values():
            axes.sort(key=lambda axis: -max([abs(each.tensor.strides[axis]) for each in self._parts], default=0))
            rungs = [tuple(stage.extents[axis] for axis in axes)]
            for at, axis in enumerate(axes):
                sizes = sizes_along(stage.extents[axis], stage.grains[axis])[1:]
                rungs += [(*rungs[-1][:at], size, *rungs[0][at + 1 :]) for size in sizes]
            ladders.append((axes, rungs))
        return sorted(ladders, key=lambda ladder: len(ladder[1])) or [([], [()])]

    @property
    def _summed_axis(self) -> int | None:
        return len(self._stage.extents) - 1 if self._stage.partial_jobs else None

    def _find_tile(self, rungs: Rungs) -> Shape:
        tile = list(self._stage.extents)
        for (axes, sizes), rung in zip(self._ladders, rungs, strict=True):
            for axis, size in zip(axes, sizes[rung], strict=True):
                tile[axis] = size
        return tuple(tile)

    def _best(self, counts: SlotCounts) -> Plan | None:
        extents, slotted = self._stage.extents, [pair for pair in zip(self._parts, counts, strict=True) if pair[1]]

        def fits(tile: Shape) -> bool:
            # A part that never changes needs one slot.
            return self._room >= sum(
                [
                    parts.layout(tile).nbytes * (1 + (count > 1 and any(tile[a] < extents[a] for a in parts.axes)))
                    for parts, count in slotted
                ]
            )

        if 2 not in counts and fits(extents):
            return self._plan(extents, counts)
        lengths = [len(sizes) for _, sizes in self._ladders]
        plan = cache(lambda rungs: self._plan(self._tile(rungs), counts))

        def cost(rungs: Rungs) -> float:
            return plan(rungs).cycles if fits(self._tile(rungs)) else inf

        best = min(largest_tiles(lengths, lambda rungs: fits(self._tile(rungs))), key=cost, default=None)
        return None if best is None else plan(improved(lengths, cost, best, 2) if 2 in counts else best)

    def _find_trip(self, index: int, tile: Shape) -> _Trip:
        parts, ends = self._parts[index], (self._regions[index], self._target.config.dtcm)
        by_core, by_dma = parts.typical_loads(tile, self._stage.extents)
        core, dma = self._target.core, self._target.dma
        dma_cycles = dma.cycles(by_dma, *ends) if self._dma and dma.takes(by_dma) else inf
        return _Trip(core.cycles(by_core, *ends), dma_cycles, by_dma.runs)

    def _plan(self, tile: Shape, counts: SlotCounts) -> Plan:
        stage = self._stage
        tiles = list(map(ceil_div, stage.extents, tile))
        moved = [index for index, count in enumerate(counts) if count and stage.operands[index].use != "scratch"]
        trips = {index: self._trip(index, tile) for index in moved}

        def depth_of(index: int, order: Shape) -> int:
            return max([at + 1 for at, axis in enumerate(order) if axis in self._parts[index].axes], default=0)

        def traffic(order: Shape) -> float:
            return sum(
                [min(trips[index][:2]) * prod([tiles[a] for a in order[: depth_of(index, order)]]) for index in moved]
            )

        order = min(self._orders(tiles), key=traffic)
        routes: list[Route | None] = [None] * len(counts)
        overlapped = [each for index, each in trips.items() if counts[index] > 1 and each.dma < inf]
        longest = max(overlapped, key=lambda each: each.dma, default=None)
        for index, count in enumerate(counts):
            if count:
                parts, depth = self._parts[index], depth_of(index, order)
                buffer = Buffer(parts.operand.name, parts.layout(tile).nbytes, depth)
                routes[index] = self._route(parts, buffer, trips.get(index), count if depth else 1, longest)
        slotted = [route for route in routes if route]
        loads = [route.task for route in slotted if route.task and route.task.is_load]
        stores = [route.task for route in slotted if route.task and not route.task.is_load]
        steps, penalty = (
            prod(tiles),
            sum([each for each, count in zip(self._penalties, counts, strict=True) if not count]),
        )
        filled = prod(
            [round_up(e, g) / round_up(t, g) for e, t, g in zip(stage.extents, tile, stage.grains, strict=True)]
        )
        near = self._cycles(tile) * (_FIXED_SHARE * steps + (1 - _FIXED_SHARE) * filled)
        work = Work((near + penalty + (steps - 1) * self._record_cycles) / steps)
        reads, writes = (tuple(task.buffers[0] for task in tasks) for tasks in (loads, stores))
        kernel = Task(stage.kernel, "core", len(order), reads, writes, work)
        nest = Nest([tiles[axis] for axis in order], [*loads, kernel, *stores])
        cycles = Estimate(nest, {route.buffer: route.slots for route in slotted}).cycles()
        return Plan(stage, cycles, cycles - near, self._target, tile, order, nest, self._parts, routes)

    def _orders(self, tiles: Sequence[int]) -> Iterator[Shape]:
        """Of the axes that are cut, outermost first."""
        summed = self._summed_axis
        last = [summed] if summed is not None and tiles[summed] > 1 else []
        ladders = self._ladders if prod(tiles) > 1 else []
        groups = [cut for axes, _ in ladders if (cut := [a for a in axes if tiles[a] > 1 and a != summed])]
        for ordered in permutations(groups):
            yield (*(axis for group in ordered for axis in group), *last)

    def _route(self, parts: Parts, buffer: Buffer, trip: _Trip | None, slots: int, longest: _Trip | None) -> Route:
        if trip is None:
            return Route(buffer, 1, None)
        core, is_load = trip.core + self._record_cycles / 2, parts.operand.use == "read"
        slots = slots if trip.dma < inf else 1
        by_dma = slots > 1 or trip.dma + self._issuing < core
        held = 0 if self._target.dma.has_queue or slots == 1 else trip.dma * (1 - (trip is longest) / trip.runs)
        work = Work(trip.dma, self._issuing + held, alone=min(core, trip.dma + self._issuing)) if by_dma else Work(core)
        reads, writes = ((), (buffer,)) if is_load else ((buffer,), ())
        task = Task(buffer.name, "dma" if by_dma else "core", buffer.depth, reads, writes, work, True, not is_load)
        return Route(buffer, slots, task, core < trip.dma + self._issuing)
