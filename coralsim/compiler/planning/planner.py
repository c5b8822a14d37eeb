"""The ways to run a stage: where each operand is used, and in what tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import permutations, product
from math import inf

from coralsim.compiler.graph import Shape
from coralsim.compiler.jobs import Address, Job
from coralsim.compiler.planning.plan import Plan
from coralsim.compiler.planning.routing import Router, SlotCounts
from coralsim.compiler.planning.search import Rungs, improved, largest_tiles, sizes_along
from coralsim.compiler.planning.sharing import shared_with_dma
from coralsim.compiler.stages import Operand, Stage
from coralsim.compiler.targets import Move, Target
from coralsim.config import Region

# A way that cannot gain this much is not looked into.
_WORTHWHILE = 0.985
# Only the operands that cost most to leave in place have all their ways tried.
_MOST_VARIED = 3


class Planner:
    """Without `dma`, the core moves all data."""

    def __init__(self, target: Target, dma: bool = True) -> None:
        self.target, self.dma = target, dma
        self._others = [replace(target, dma=each) for each in target.other_dmas if dma]

    def plans(self, stage: Stage, regions: Sequence[Region], room: int, within: float = inf) -> list[Plan]:
        """The cheapest first, given where each operand lies and the bytes of the DTCM on offer.

        There are none if the stage does not fit, or if it plainly takes more cycles than `within`.
        """
        if (near_cycles := stage.cycles(stage.extents)) >= within:
            return []
        plans = list(_Search(stage, regions, room, self.target, self.dma).plans(near_cycles, within))
        for other in self._others:
            plans += [e for e in _Search(stage, regions, room, other, True).plans(near_cycles, within) if e.uses_dma]
        for target in [self.target, *self._others] if self.dma else []:
            if shared := shared_with_dma(stage, regions, room, target):
                plans += _Search(*shared, room, target, True).plans(shared[0].cycles(stage.extents), within)
        return sorted(plans, key=lambda plan: plan.cycles)

    def overlay(self, code: Address, into: Address, nbytes: int) -> list[Job]:
        """The jobs that have the DMA bring code to the ITCM.

        All three are multiples of 16, and a `fence.i` must follow.
        """
        dma = self.target.dma
        return [*dma.starts([[Move(code, into, nbytes)]])[0], dma.wait]


class _Search:
    def __init__(self, stage: Stage, regions: Sequence[Region], room: int, target: Target, dma: bool) -> None:
        self._stage, self._room, self._dma = stage, room, dma
        self._is_near = [region == target.config.dtcm for region in regions]
        self._router = Router(stage, regions, target, dma)
        self._parts, self._penalties, self._tile = self._router.parts, self._router.penalties, cache(self._find_tile)

    def plans(self, near_cycles: float, within: float) -> Iterator[Plan]:
        for least, counts in self._ways():
            if near_cycles + least < _WORTHWHILE * within and (plan := self._best(counts)):
                within = min(within, plan.cycles)
                yield plan

    def _ways(self) -> list[tuple[float, SlotCounts]]:
        """Each with the least that it could add to the cycles, in that order."""
        costs = [self._least_costs(index) for index in range(len(self._parts))]
        options = [list(each) for each in costs]
        ranked = sorted(range(len(costs)), key=lambda index: (len(costs[index]) == 1, -self._penalties[index]))
        for index in ranked[_MOST_VARIED:]:
            options[index] = [1 if 1 in costs[index] else 0]
        return sorted(
            (sum(map(dict.__getitem__, costs, counts)), counts)
            for counts in {*product(*options), tuple(map(min, costs))}
            if not self._could_race(counts)
        )

    def _could_race(self, counts: SlotCounts) -> bool:
        """A kernel loads past the input that it uses in place, where the DMA could be storing."""
        pairs = list(zip(self._parts, counts, strict=True))
        is_exposed = any(parts.is_shared and not count for parts, count in pairs)
        return is_exposed and any(parts.operand.use == "written" and count > 1 for parts, count in pairs)

    def _least_costs(self, index: int) -> dict[int, float]:
        """An operand's least cost for each number of slots that could pay."""
        parts, penalty = self._parts[index], self._penalties[index]
        if parts.operand.use == "scratch":
            return {1: 0}
        if parts.operand.is_late:
            return {1: self._router.issuing}
        if parts.operand is self._awaited:
            return {0: penalty}
        if self._is_near[index]:
            return {0: 0}
        costs = {} if parts.operand.near else {0: penalty}
        once = self._router.trip(index, self._stage.extents).least
        if parts.operand.near or once < penalty:
            costs[1] = once
        can_overlap = self._dma and parts.axes
        if can_overlap and min(costs.values()) > 4 * self._router.issuing:
            costs[2] = 2 * self._router.issuing
        return costs

    @cached_property
    def _awaited(self) -> Operand | None:
        """The stream that must stay in place, since the late operands arrive while the core waits for it."""
        streams = [each for each in self._stage.operands if each.hidden_cycles is not None]
        early = [each for each in streams if not each.is_late]
        return max(early, key=lambda each: each.accesses) if len(early) < len(streams) else None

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

    def _plan(self, tile: Shape, counts: SlotCounts) -> Plan:
        """Each ladder's axes stay together, and a sum runs innermost."""
        cut = [axis for axis, extent in enumerate(self._stage.extents) if tile[axis] < extent]
        last = [axis for axis in cut if axis == self._summed_axis]
        groups = [[a for a in axes if a in cut and a not in last] for axes, _ in self._ladders] if cut else []
        orders = permutations(filter(None, groups))
        return self._router.plan(tile, counts, ((*(a for axes in order for a in axes), *last) for order in orders))
