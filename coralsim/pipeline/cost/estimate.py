"""The cost model: about how many cycles a loop takes. It ranks tiles and placements, and is never reported."""

from dataclasses import dataclass
from typing import NamedTuple

from coralsim.pipeline.cost.work import Work
from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.statements import Copy, Kernel, Statement
from coralsim.pipeline.placing.slots import Counts
from coralsim.pipeline.scheduling.ordering import deferred_statements
from coralsim.pipeline.targets import Target

# The core's cycles in the code that is emitted.
_PER_CALL = 55
_PER_DESCRIPTOR = 9
_PER_HANDOVER = 25


class Ring(NamedTuple):
    """Room for `chains` chains of up to `length` descriptors, which are used in turn."""

    chains: int
    length: int

    @property
    def descriptors(self) -> int:
        return self.chains * self.length


@dataclass
class _Stretch:
    """The cycles of each unit from one transfer to the next, in `times` like stretches of the run."""

    times: int
    matrix: float = 0
    kernel: float = 0
    hidden_dma: float = 0
    exposed_dma: float = 0
    issuing: float = 0
    descriptors: float = 0
    prefetching: float = 0


class Estimate:
    """With `preload` None, it is whichever comes out faster."""

    def __init__(
        self, nest: Nest, work: dict[Statement, Work], counts: Counts, ring: Ring, preload: bool | None, target: Target
    ) -> None:
        self.has_engines = target.has_engines
        self.nest, self.work, self.counts, self._ring = nest, work, counts, ring
        self.deferred = deferred_statements(nest, counts)
        self.stretch_steps = min(map(nest.period, nest.copies), default=nest.steps)
        periods = sorted({max(nest.period(statement), self.stretch_steps) for statement in nest.statements})
        totals = [nest.steps // period for period in periods]
        self._stretches = [
            self._stretch(period, times - rarer)
            for period, times, rarer in zip(periods, totals, [*totals[1:], 0], strict=True)
        ]
        # The first load and the last store of a buffer have nothing to hide behind.
        self._ends = sum(
            work[each].cycles / nest.times(each)
            for each in nest.statements
            if self.is_hidden(each) or each in self.deferred
        )
        self.preload = self._cycles(True, 0, 0, 0) < self._cycles(False, 0, 0, 0) if preload is None else preload

    def is_hidden(self, statement: Statement) -> bool:
        """Whether it is a transfer that can run under other work."""
        return isinstance(statement, Copy) and self.counts[statement.in_dtcm.storage] > 1

    def cycles(self, slower: float = 0, hindered: float = 0, blocked: float = 0) -> float:
        """The arguments are the parts of the matrix engine's time in which bank conflicts have each effect."""
        return self._cycles(self.preload, slower, hindered, blocked)

    def _cycles(self, preload: bool, slower: float, hindered: float, blocked: float) -> float:
        if not self.has_engines:
            return sum(work.cycles + self.nest.times(each) * _PER_CALL for each, work in self.work.items())
        total = computing = moving = 0.0
        for each in self._stretches:
            matrix = each.matrix * (1 + slower)
            compute = (
                max(matrix, each.kernel + each.issuing) if self.deferred else max(matrix, each.issuing) + each.kernel
            )
            dma = each.hidden_dma + hindered * min(matrix, each.hidden_dma)
            if each.descriptors:
                # While a kernel has the core, the DMA has only the descriptors that are already written.
                dma += each.kernel * max(1 - self._ring.descriptors / each.descriptors, 0)
            # Whichever engine is started second idles until the core gets to it.
            if preload and matrix:
                compute += each.prefetching
            elif each.prefetching and not preload:
                dma += _PER_HANDOVER + _PER_CALL + _PER_DESCRIPTOR * min(each.descriptors / 2, self._ring.length)
            serial = each.exposed_dma + min(blocked, 1) * min(matrix, dma)
            total += each.times * (serial + max(compute, dma))
            computing += each.times * (serial + compute)
            moving += each.times * (serial + dma)
        # If the DMA is the limit, it has nothing to do during the last step.
        return max(total, computing + self._ends, moving + compute / self.stretch_steps)

    def _stretch(self, period: int, times: int) -> _Stretch:
        stretch = _Stretch(times)
        for statement, work in self.work.items():
            if self.nest.period(statement) > period:
                continue
            runs = max(self.stretch_steps // self.nest.period(statement), 1)
            share = runs / self.nest.times(statement)
            cycles, descriptors = share * work.cycles, share * work.descriptors
            issuing = runs * _PER_CALL + descriptors * _PER_DESCRIPTOR
            if isinstance(statement, Kernel):
                stretch.kernel += cycles + issuing
            elif not isinstance(statement, Copy):
                stretch.matrix += cycles + runs * _PER_HANDOVER
                stretch.issuing += issuing
            elif self.is_hidden(statement):
                stretch.hidden_dma += cycles
                stretch.issuing += issuing
                stretch.descriptors += descriptors
                if statement.is_load:
                    # What the ring cannot hold is written only as fast as the DMA makes room.
                    stretch.prefetching += max(issuing, cycles * (1 - self._ring.descriptors / descriptors))
            else:
                stretch.exposed_dma += max(cycles + _PER_CALL + _PER_HANDOVER, issuing)
        return stretch
