"""Which slots are in use at the same time, and what it costs if they share a bank."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from coralsim.pipeline.cost.estimate import Estimate
from coralsim.pipeline.language.statements import Kernel, Matmul
from coralsim.pipeline.language.storage import Storage

# The part of a descriptor's time in which it needs its own bank, counted with the waiting that a refusal causes.
_FETCH_CYCLES = 16

# A buffer's slot, or None for the descriptors.
Item = tuple[Storage, int] | None


class Rivalry(NamedTuple):
    """The arguments of `Estimate.cycles`, if the two are wholly in one bank.

    The matrix engine outranks the DMA. It reads A and B in every cycle, so the DMA is `blocked` in a bank that holds
    all of one. Where the engine comes and goes, as in writing its sums, the DMA is only `hindered`.
    """

    first: Item
    second: Item
    slower: float = 0
    hindered: float = 0
    blocked: float = 0


def rivalries(estimate: Estimate) -> Iterator[Rivalry]:
    matmuls = estimate.nest.matmuls
    if estimate.has_engines and (matrix_cycles := sum(estimate.work[matmul].cycles for matmul in matmuls)):
        for matmul in matmuls:
            yield from _rivalries_of(matmul, estimate, matrix_cycles)


def _rivalries_of(matmul: Matmul, estimate: Estimate, matrix_cycles: float) -> Iterator[Rivalry]:
    nest, work, counts = estimate.nest, estimate.work, estimate.counts

    def between(first: Storage, second: Storage | None, lead: int, **effects: float) -> Iterator[Rivalry]:
        """Buffers that turn over together meet only in slots that are `lead` apart. Others meet in any."""
        ours: list[Item] = [(first, slot) for slot in range(counts[first])]
        theirs: list[Item] = [None] if second is None else [(second, slot) for slot in range(counts[second])]
        pairs = list(product(ours, theirs))
        if second is not None and len(ours) == len(theirs) and nest.period(first) == nest.period(second):
            pairs = [(item, theirs[(slot + lead) % len(theirs)]) for slot, item in enumerate(ours)]
        for one, other in pairs:
            yield Rivalry(one, other, **{name: part / len(pairs) for name, part in effects.items()})

    reading, writing = work[matmul].least / matrix_cycles, work[matmul].accesses / matrix_cycles
    a, b, sums = (window.storage for window in (*matmul.inputs, matmul.output))
    yield from between(a, b, 0, slower=reading)
    yield from between(a, sums, 0, slower=writing)
    yield from between(b, sums, 0, slower=writing)
    copies = [copy for copy in nest.copies if estimate.is_hidden(copy) and work[copy].cycles]
    dma_cycles = sum(work[copy].cycles for copy in copies)
    for operand, duty, blocking in ((a, reading, reading), (b, reading, reading), (sums, writing, 0)):
        if copies:
            fetching = sum(work[copy].descriptors for copy in copies) * _FETCH_CYCLES / dma_cycles
            yield from between(operand, None, 0, hindered=duty * min(fetching, 1), blocked=blocking)
        for copy in copies:
            # The one channel is held up in every stretch in which this transfer runs.
            often = min(max(estimate.stretch_steps / nest.period(copy), work[copy].cycles / matrix_cycles), 1)
            lead = -1 if copy.is_load or copy in estimate.deferred else 0
            part = work[copy].cycles / dma_cycles
            yield from between(operand, copy.in_dtcm.storage, lead, hindered=duty * part, blocked=blocking * often)
        for kernel in (each for each in estimate.deferred if isinstance(each, Kernel)):
            per_byte = work[kernel].accesses / matrix_cycles / sum(buffer.size for buffer in kernel.buffers)
            for buffer in kernel.buffers:
                yield from between(operand, buffer, -1, slower=duty * per_byte * buffer.size)
