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


class Effect(NamedTuple):
    """The arguments of `Estimate.cycles`, if two items are wholly in one bank.

    The matrix engine outranks the DMA. So the DMA is `blocked` in a bank that the engine uses in every cycle, and only
    `hindered` where the engine comes and goes.
    """

    slower: float = 0
    hindered: float = 0
    blocked: float = 0
    steadiness: float = 0
    """The part of the engine's use of the first that leaves the DMA no gap."""
    rarity: float = 1
    """The second needs its bank in one of so many cycles, and so is seldom blocked by a mere part of the first."""


class Rivalry(NamedTuple):
    first: Item
    second: Item
    weight: float
    """How often it is these slots of the two buffers that meet."""
    effect: Effect


def rivalries(estimate: Estimate) -> Iterator[Rivalry]:
    nest = estimate.nest
    if engine_cycles := sum(each.work.cycles * nest.times(each) for each in nest.products):
        for each in nest.products:
            yield from _rivalries_of(each, estimate, engine_cycles)


def _lead(transfer: Task, estimate: Estimate) -> int | None:
    """The distance between the slot that the engine works on and the one that is being moved, if that is known."""
    if transfer not in estimate.deferred:
        return -1 if transfer.is_load else 0
    # A store that follows a kernel starts late in one product, and ends in the next.
    return -1 if estimate.nest.writer[transfer.reads[0]].unit == "engine" else None


def _rivalries_of(multiply: Task, estimate: Estimate, engine_cycles: float) -> Iterator[Rivalry]:
    nest, slots = estimate.nest, estimate.slots

    def between(first: Buffer, second: Buffer | None, lead: int | None, effect: Effect) -> Iterator[Rivalry]:
        """Buffers that turn over together meet only in slots that are `lead` apart. Others meet in any."""
        ours: list[Item] = [(first, slot) for slot in range(slots[first])]
        theirs: list[Item] = [None] if second is None else [(second, slot) for slot in range(slots[second])]
        pairs = list(product(ours, theirs))
        if second and lead is not None and len(ours) == len(theirs) and nest.period(first) == nest.period(second):
            pairs = [(item, theirs[(slot + lead) % len(theirs)]) for slot, item in enumerate(ours)]
        for one, other in pairs:
            yield Rivalry(one, other, 1 / len(pairs), effect)

    def share(task: Task, cycles: float) -> float:
        """The share of the engine's time that so many cycles in each turn of the task make up."""
        return cycles * nest.times(task) / engine_cycles

    reading, writing = share(multiply, multiply.work.reading), share(multiply, multiply.work.accesses)
    a, b, sums = multiply.reads[0], multiply.reads[-1], multiply.writes[0]
    yield from between(a, b, 0, Effect(slower=reading))
    yield from between(a, sums, 0, Effect(slower=writing))
    yield from between(b, sums, 0, Effect(slower=writing))
    moving = {each: share(each, each.work.cycles) for each in estimate.hidden if each.work.cycles}
    fetches = sum(share(each, each.work.descriptors * _FETCH_CYCLES) for each in moving)
    fetching = min(fetches / sum(moving.values()), 1) if moving else 0
    for operand, duty, steadiness in (a, reading, 1), (b, reading, 1), (sums, writing, multiply.work.steadiness):
        if fetching:
            yield from between(operand, None, 0, Effect(0, duty * fetching, duty, steadiness, 1 / fetching))
        for transfer, part in moving.items():
            # The one channel is held up in every stretch in which this transfer runs.
            blocked = duty * min(max(estimate.stretch_steps / nest.period(transfer), part), 1)
            effect = Effect(0, duty * part / sum(moving.values()), blocked, steadiness)
            yield from between(operand, transfer.buffers[0], _lead(transfer, estimate), effect)
        for kernel in (each for each in estimate.deferred if each.unit == "core"):
            per_byte = share(kernel, kernel.work.accesses) / sum(buffer.nbytes for buffer in kernel.buffers)
            for buffer in kernel.buffers:
                yield from between(operand, buffer, -1, Effect(slower=duty * per_byte * buffer.nbytes))
