"""The cost model: about how many cycles a nest takes. It ranks tiles and placements, and is never reported."""

from dataclasses import dataclass

from coralsim.compiler.planning.nest import Nest, Slots, Task
from coralsim.compiler.targets.dma import Ring

FIXED_SHARE = 0.15
"""The part of a full tile's cycles that a ragged one takes, however small it is."""

# For the core to see that a unit is idle, and to start it again.
_HANDOVER = 25
# Setting a transfer up takes as long as writing so many descriptors.
_SET_UP = 6
NO_RING = Ring()


@dataclass(slots=True)
class _Stretch:
    """The cycles of each unit from one transfer to the next, in `times` like stretches of the run."""

    times: int
    engine: float = 0
    core: float = 0
    hidden_dma: float = 0
    exposed_dma: float = 0
    issuing: float = 0
    descriptors: float = 0
    prefetching: float = 0
    first_chain: float = 0


class Estimate:
    """With `preload` None, it is whichever comes out faster."""

    def __init__(self, nest: Nest, slots: Slots, ring: Ring = NO_RING, preload: bool | None = False) -> None:
        self.nest, self.slots, self._ring = nest, slots, ring
        self.deferred = nest.deferred(slots)
        self.hidden = [task for task in nest.transfers if slots[task.buffers[0]] > 1]
        """The transfers that can run under other work."""
        self.stretch_steps = min(map(nest.period, nest.transfers), default=nest.steps)
        periods = sorted({max(nest.period(task), self.stretch_steps) for task in nest.tasks})
        totals = [nest.steps // period for period in periods]
        self._stretches = [
            self._stretch(period, times - rarer)
            for period, times, rarer in zip(periods, totals, [*totals[1:], 0], strict=True)
        ]
        # The first load and the last store of a buffer have nothing to hide behind.
        self._ends = sum([task.work.alone or task.work.cycles for task in {*self.hidden, *self.deferred}])
        self.preload = self._cycles(True, 0, 0, 0) < self._cycles(False, 0, 0, 0) if preload is None else preload

    def cycles(self, slower: float = 0, hindered: float = 0, blocked: float = 0) -> float:
        """The arguments are the parts of the matrix engine's time in which bank conflicts have each effect."""
        return self._cycles(self.preload, slower, hindered, blocked)

    def _cycles(self, preload: bool, slower: float, hindered: float, blocked: float) -> float:
        total = computing = moving = 0.0
        for each in self._stretches:
            engine = each.engine * (1 + slower)
            # The core starts each product, so only the first runs beside its other work.
            first = engine / self.stretch_steps
            compute = max(first, each.core + each.issuing) if self.deferred else max(first, each.issuing) + each.core
            compute += engine - first
            dma = each.hidden_dma + hindered * min(engine, each.hidden_dma)
            if each.descriptors:
                # While a kernel has the core, the DMA has only the descriptors that are already written.
                dma += each.core * max(1 - self._ring.descriptors / each.descriptors, 0)
            # Whichever unit is started second idles until the core gets to it.
            if preload and engine:
                compute += each.prefetching
            elif each.prefetching and not preload:
                dma += _HANDOVER + each.first_chain
            serial = each.exposed_dma + min(blocked, 1) * min(engine, dma)
            total += each.times * (serial + max(compute, dma))
            computing += each.times * (serial + compute)
            moving += each.times * (serial + dma)
        # If the DMA is the limit, it has nothing to do during the last step.
        return max(total, computing + self._ends, moving + compute / self.stretch_steps)

    def _stretch(self, period: int, times: int) -> _Stretch:
        stretch = _Stretch(times)
        for task in self.nest.tasks:
            if (own := self.nest.period(task)) <= period:
                self._add(stretch, task, max(self.stretch_steps // own, 1))
        return stretch

    def _add(self, stretch: _Stretch, task: Task, runs: int) -> None:
        cycles, issuing, descriptors = task.work[:3]
        if task.unit == "core":
            stretch.core += runs * (cycles + issuing)
        elif task.unit == "engine":
            stretch.engine += runs * (cycles + _HANDOVER)
            stretch.issuing += issuing
        else:
            # The DMA starts when the core has written the first chain, and is held up by what the ring cannot hold.
            first_chain = issuing * min(1, (self._ring.length + _SET_UP) / (descriptors + _SET_UP))
            if task not in self.hidden:
                stretch.exposed_dma += max(cycles + first_chain + _HANDOVER, issuing)
                return
            stretch.hidden_dma += cycles
            stretch.issuing += issuing
            stretch.descriptors += descriptors
            if task.is_load:
                unwritten = 1 - self._ring.descriptors / descriptors if descriptors else 0
                stretch.prefetching += max(issuing, cycles * unwritten)
                stretch.first_chain = stretch.first_chain or first_chain
