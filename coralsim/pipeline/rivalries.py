"""Which slots are in use at the same time, and what it costs if they share a bank."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from coralsim.pipeline.estimate import Estimate
from coralsim.pipeline.statements import Copy, Kernel, Matmul
from coralsim.pipeline.storage import Storage

# A buffer's slot, or None for the descriptors.
Item = tuple[Storage, int] | None


class Rivalry(NamedTuple):
    """The arguments of `Estimate.cycles`, if the two are wholly in one bank.

    The matrix engine outranks the DMA. It reads A and B in every cycle, which leaves the DMA `blocked` in their banks,
    and writes its sums now and then, by which the DMA is only `hindered`.
    """

    first: Item
    second: Item
    slower: float = 0
    hindered: float = 0
    blocked: float = 0


def rivalries(estimate: Estimate) -> Iterator[Rivalry]:
    matmuls = estimate.nest.matmuls
    if matrix_cycles := sum(estimate.work[matmul].cycles for matmul in matmuls):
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

    reading, writing = work[matmul].cycles / matrix_cycles, work[matmul].accesses / matrix_cycles
    a, b, sums = (window.storage for window in (*matmul.inputs, matmul.output))
    yield from between(a, b, 0, slower=reading)
    yield from between(a, sums, 0, slower=writing)
    yield from between(b, sums, 0, slower=writing)
    for operand, duty, effect in ((a, reading, "blocked"), (b, reading, "blocked"), (sums, writing, "hindered")):
        if any(map(estimate.is_hidden, nest.copies)):
            yield from between(operand, None, 0, **{effect: duty})
        for statement in nest.statements:
            if isinstance(statement, Copy) and estimate.is_hidden(statement):
                # The one channel is held up in every stretch in which this transfer runs.
                often = max(estimate.stretch_steps / nest.period(statement), work[statement].cycles / matrix_cycles)
                lead = 0 if not statement.is_load and statement not in estimate.deferred else -1
                yield from between(operand, statement.in_dtcm.storage, lead, **{effect: duty * min(often, 1)})
            elif isinstance(statement, Kernel) and statement in estimate.deferred:
                per_byte = work[statement].accesses / matrix_cycles / sum(each.size for each in statement.buffers)
                for buffer in statement.buffers:
                    yield from between(operand, buffer, -1, slower=duty * per_byte * buffer.size)
