"""Which slots are in use at the same time, and what it costs if they share a bank."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from coralsim.compiler.planning.estimate import Estimate
from coralsim.compiler.planning.nest import Buffer, Task

# The part of a descriptor's time in which it needs its own bank, counted with the waiting that a refusal causes.
_FETCH_CYCLES = 16

# A buffer's slot, or None for the descriptors.
Item = tuple[Buffer, int] | None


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
    nest = estimate.nest
    if engine_cycles := sum(each.work.cycles * nest.times(each) for each in nest.products):
        for each in nest.products:
            yield from _rivalries_of(each, estimate, engine_cycles)


def _rivalries_of(multiply: Task, estimate: Estimate, engine_cycles: float) -> Iterator[Rivalry]:
    nest, slots = estimate.nest, estimate.slots

    def between(first: Buffer, second: Buffer | None, lead: int, **effects: float) -> Iterator[Rivalry]:
        """Buffers that turn over together meet only in slots that are `lead` apart. Others meet in any."""
        ours: list[Item] = [(first, slot) for slot in range(slots[first])]
        theirs: list[Item] = [None] if second is None else [(second, slot) for slot in range(slots[second])]
        pairs = list(product(ours, theirs))
        if second is not None and len(ours) == len(theirs) and nest.period(first) == nest.period(second):
            pairs = [(item, theirs[(slot + lead) % len(theirs)]) for slot, item in enumerate(ours)]
        for one, other in pairs:
            yield Rivalry(one, other, **{name: part / len(pairs) for name, part in effects.items()})

    def share(task: Task, cycles: float) -> float:
        """Of the engine's time, for so many in each turn of the task."""
        return cycles * nest.times(task) / engine_cycles

    reading, writing = share(multiply, multiply.work.reading), share(multiply, multiply.work.accesses)
    a, b, sums = multiply.reads[0], multiply.reads[-1], multiply.writes[0]
    yield from between(a, b, 0, slower=reading)
    yield from between(a, sums, 0, slower=writing)
    yield from between(b, sums, 0, slower=writing)
    moving = {each: share(each, each.work.cycles) for each in estimate.hidden if each.work.cycles}
    for operand, duty, blocking in ((a, reading, reading), (b, reading, reading), (sums, writing, 0)):
        if moving:
            fetching = sum(share(each, each.work.descriptors * _FETCH_CYCLES) for each in moving) / sum(moving.values())
            yield from between(operand, None, 0, hindered=duty * min(fetching, 1), blocked=blocking)
        for transfer, part in moving.items():
            # The one channel is held up in every stretch in which this transfer runs.
            blocked = blocking * min(max(estimate.stretch_steps / nest.period(transfer), part), 1)
            lead = -1 if transfer.is_load or transfer in estimate.deferred else 0
            hindered = duty * part / sum(moving.values())
            yield from between(operand, transfer.buffers[0], lead, hindered=hindered, blocked=blocked)
        for kernel in (each for each in estimate.deferred if each.unit == "core"):
            per_byte = share(kernel, kernel.work.accesses) / sum(buffer.nbytes for buffer in kernel.buffers)
            for buffer in kernel.buffers:
                yield from between(operand, buffer, -1, slower=duty * per_byte * buffer.nbytes)
