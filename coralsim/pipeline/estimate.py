"""The cost model: about how many cycles a loop takes. It ranks tiles and placements, and is never reported."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from coralsim.pipeline.nest import Nest
from coralsim.pipeline.ordering import deferred_statements
from coralsim.pipeline.slots import Counts
from coralsim.pipeline.statements import Copy, Kernel, Statement
from coralsim.pipeline.storage import Storage
from coralsim.pipeline.work import Work

# The core's cycles in the code that is emitted.
_PER_CALL = 55
_PER_DESCRIPTOR = 9
_PER_HANDOVER = 25

# A buffer's slot, or None for the descriptors.
Item = tuple[Storage, int] | None


class Rivalry(NamedTuple):
    """If two items share a bank, the matrix engine is `slower`, and the DMA is `blocked`, for this part of the time."""

    first: Item
    second: Item
    slower: float
    blocked: float


@dataclass
class _Trip:
    """The cycles of each unit in `times` like stretches of the run."""

    times: int
    matrix: float = 0
    kernel: float = 0
    hidden_dma: float = 0
    exposed_dma: float = 0
    issuing: float = 0
    descriptors: float = 0


class Estimate:
    def __init__(self, nest: Nest, work: dict[Statement, Work], counts: Counts, ring_descriptors: int) -> None:
        self._nest, self._work, self._counts, self._ring = nest, work, counts, ring_descriptors
        self._deferred = deferred_statements(nest, counts)
        # Steps in which no transfer is due only lengthen the stretch that hides one.
        self._stretch = min(map(nest.period, nest.copies), default=nest.steps)
        periods = sorted({max(nest.period(statement), self._stretch) for statement in nest.statements})
        stretches = [nest.steps // period for period in periods]
        self._trips = [
            self._trip(period, times - rarer)
            for period, times, rarer in zip(periods, stretches, [*stretches[1:], 0], strict=True)
        ]
        # The first load and the last store of a buffer have nothing to hide behind.
        self._ends = sum(
            work[each].cycles / nest.times(each)
            for each in nest.statements
            if self._is_hidden(each) or each in self._deferred
        )

    def cycles(self, slower: float = 0, blocked: float = 0) -> float:
        total, computing = 0.0, 0.0
        for trip in self._trips:
            matrix = trip.matrix * (1 + slower)
            core = trip.kernel + trip.issuing
            compute = max(matrix, core) if self._deferred else max(matrix, trip.issuing) + trip.kernel
            # While a kernel has the core, the DMA has only the descriptors that are already written.
            unfed = trip.kernel * max(1 - self._ring / trip.descriptors, 0) if trip.descriptors else 0
            dma = trip.hidden_dma + unfed
            lost = min(blocked, 1) * min(matrix, dma)
            total += trip.times * (trip.exposed_dma + max(compute, dma) + lost + _PER_HANDOVER)
            computing += trip.times * (trip.exposed_dma + compute + lost)
        return max(total + (computing / self._nest.steps), computing + self._ends)

    def _is_hidden(self, statement: Statement) -> bool:
        return isinstance(statement, Copy) and self._counts[statement.in_dtcm.storage] > 1

    def _trip(self, period: int, times: int) -> _Trip:
        trip = _Trip(times)
        for statement, work in self._work.items():
            if self._nest.period(statement) > period:
                continue
            runs = max(self._stretch // self._nest.period(statement), 1)
            share = runs / self._nest.times(statement)
            issuing = runs * _PER_CALL + share * work.descriptors * _PER_DESCRIPTOR
            if isinstance(statement, Kernel):
                trip.kernel += share * work.cycles + issuing
            elif not isinstance(statement, Copy):
                trip.matrix += share * work.cycles + runs * _PER_HANDOVER
                trip.issuing += issuing
            elif self._is_hidden(statement):
                trip.hidden_dma += share * work.cycles
                trip.issuing += issuing
                trip.descriptors += share * work.descriptors
            else:
                trip.exposed_dma += max(share * work.cycles + _PER_CALL, issuing)
        return trip

    def rivalries(self) -> Iterator[Rivalry]:
        """The matrix engine reads A and B in every cycle and outranks the DMA, which gets nothing of their banks."""
        nest, work = self._nest, self._work
        matrix_cycles = sum(work[matmul].cycles for matmul in nest.matmuls)
        for matmul in nest.matmuls if matrix_cycles else ():
            share, writing = work[matmul].cycles / matrix_cycles, work[matmul].accesses / matrix_cycles
            a, b, sums = (window.storage for window in (*matmul.inputs, matmul.output))
            yield from self._pairs(a, b, 0, share, 0)
            for operand in (a, b):
                yield from self._pairs(operand, sums, 0, writing, 0)
            for operand, duty in ((a, share), (b, share), (sums, writing / 2)):
                if any(map(self._is_hidden, nest.copies)):
                    count = self._counts[operand]
                    yield from (Rivalry((operand, slot), None, 0, duty / count) for slot in range(count))
                for statement in nest.statements:
                    if isinstance(statement, Copy) and self._is_hidden(statement):
                        lead = -1 if statement.is_load else -int(statement in self._deferred)
                        often = min(
                            max(self._stretch / nest.period(statement), work[statement].cycles / matrix_cycles), 1
                        )
                        yield from self._pairs(operand, statement.in_dtcm.storage, lead, 0, duty * often)
                    elif isinstance(statement, Kernel) and statement in self._deferred:
                        moved = sum(buffer.size for buffer in statement.buffers)
                        for buffer in statement.buffers:
                            taken = work[statement].accesses / matrix_cycles * buffer.size / moved
                            yield from self._pairs(operand, buffer, -1, duty * taken, 0)

    def _pairs(self, first: Storage, second: Storage, lead: int, slower: float, blocked: float) -> Iterator[Rivalry]:
        """Buffers that turn over together meet only in slots that are `lead` apart. Others meet in any."""
        counts, period = self._counts, self._nest.period
        pairs = list(product(range(counts[first]), range(counts[second])))
        if counts[first] == counts[second] and period(first) == period(second):
            pairs = [(slot, (slot + lead) % counts[first]) for slot in range(counts[first])]
        for one, other in pairs:
            yield Rivalry((first, one), (second, other), slower / len(pairs), blocked / len(pairs))
