"""The memory that the engines have yet to read and write.

While the core keeps clear of it, neither can tell which of the two was simulated first. So the core may run ahead, and
leave the engines to catch up.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.engines.dma import DESCRIPTOR_BYTES, Dma, read_descriptor, shape_problem
from coralsim.engines.matrix import Matrix
from coralsim.events import Descriptor
from coralsim.memory.memory import EXTMEM_BASE, ITCM, Memory
from coralsim.memory.unchecked import unchecked_item

_MOST_RANGES: Final = 16
_MOST_DESCRIPTORS: Final = 4096
_BEYOND_MEMORY: Final = 1 << 40


@final
class Ranges:
    """A set of addresses. When it is full it closes its narrowest gap, and so holds more than it was given."""

    def __init__(self) -> None:
        # Each range's start and end, in order, and then one that nothing reaches.
        self._bounds: Final = vec[i64]([_BEYOND_MEMORY] * (2 * _MOST_RANGES + 4))
        self._count: i64 = 0

    def clear(self) -> None:
        self._count = 0
        self._bounds[0] = self._bounds[1] = _BEYOND_MEMORY

    def _first_past(self, address: i64) -> i64:
        """The place of the first range that ends above an address."""
        index: i64 = 0
        while unchecked_item(self._bounds, index + 1) <= address:
            index += 2
        return index

    def meets(self, start: i64, end: i64) -> bool:
        return unchecked_item(self._bounds, self._first_past(start)) < end

    def meets_any(self, other: "Ranges") -> bool:
        for index in range(i64(0), 2 * other._count, 2):
            if self.meets(other._bounds[index], other._bounds[index + 1]):
                return True
        return False

    def add(self, start: i64, end: i64) -> None:
        bounds = self._bounds
        index: i64 = self._first_past(start - 1)
        if bounds[index] > end:
            for place in range(2 * self._count + 1, index - 1, -1):
                bounds[place + 2] = bounds[place]
            bounds[index], bounds[index + 1] = start, end
            self._count += 1
        else:
            bounds[index], bounds[index + 1] = min(bounds[index], start), max(bounds[index + 1], end)
            while bounds[index + 2] <= bounds[index + 1]:
                self._join(index)
        if self._count > _MOST_RANGES:
            self._join(self._before_narrowest_gap())

    def _join(self, index: i64) -> None:
        """A range and the next."""
        bounds = self._bounds
        bounds[index + 1] = max(bounds[index + 1], bounds[index + 3])
        for place in range(index + 2, 2 * self._count):
            bounds[place] = bounds[place + 2]
        self._count -= 1

    def _before_narrowest_gap(self) -> i64:
        best: i64 = 0
        narrowest: i64 = _BEYOND_MEMORY
        for index in range(i64(0), 2 * self._count - 2, 2):
            gap: i64 = self._bounds[index + 2] - self._bounds[index + 1]
            # The core works in the gaps of the DTCM, and seldom in the others.
            gap >>= 8 if self._bounds[index] >= EXTMEM_BASE else 0
            if gap < narrowest:
                best, narrowest = index, gap
        return best


@final
class Footprint:
    def __init__(self, memory: Memory, dma: Dma, matrix: Matrix) -> None:
        self._memory: Final = memory
        self._dma: Final = dma
        self._matrix: Final = matrix
        self._written: Final = Ranges()
        self._used: Final = Ranges()  # read or written
        self._descriptors: Final = Ranges()
        # How many descriptors the last survey read.
        self.effort: i64 = 0

    def forbids(self, address: i64, size: i64, writes: bool) -> bool:
        if writes:
            return self._used.meets(address, address + size)
        return self._written.meets(address, address + size)

    def survey(self) -> bool:
        """Return whether all that the jobs will do is known, and is to move data between plain memories."""
        self._written.clear()
        self._used.clear()
        self._descriptors.clear()
        self.effort = 0
        if len(self._matrix.jobs) > 0:
            job = self._matrix.operands
            self._add(job.a, (job.m - 1) * job.stride_a + job.k, False)
            self._add(job.b, (job.k - 1) * job.stride_b + job.n, False)
            self._add(job.o, (job.m - 1) * job.stride_o + 4 * job.n, True)
        for index, each in enumerate(self._dma.jobs):
            if index == 0:
                is_known = self._add_chain(self._dma.descriptor_address, self._dma.descriptor, each.memory_mapped)
            else:
                is_known = self._add_chain(each.first_descriptor, None, each.memory_mapped)
            if not is_known:
                return False
        return not self._written.meets_any(self._descriptors)

    def _add_chain(self, address: i64, descriptor: Descriptor | None, memory_mapped: bool) -> bool:
        """`descriptor` is the one at `address`, if the DMA has fetched it already."""
        while self.effort < _MOST_DESCRIPTORS:
            self.effort += 1
            if descriptor is None:
                descriptor = read_descriptor(self._memory, address)
                self._descriptors.add(address, address + DESCRIPTOR_BYTES)
                self._used.add(address, address + DESCRIPTOR_BYTES)
            if descriptor is None or descriptor.polls or shape_problem(descriptor, memory_mapped):
                return False
            if not self._add(descriptor.source, descriptor.bytes_read(), False):
                return False
            if not self._add(descriptor.destination, descriptor.bytes_written(), True):
                return False
            if descriptor.next == 0:
                return True
            address, descriptor = descriptor.next, None
        return False

    def _add(self, address: i64, size: i64, is_written: bool) -> bool:
        if size == 0:
            return True
        self._used.add(address, address + size)
        if is_written:
            self._written.add(address, address + size)
        region: i64 = self._memory.region(address, size)
        return region > ITCM or (region == ITCM and not is_written)
