"""The waits that a task needs, and which of them others make needless."""

from collections.abc import Mapping

from coralsim.compiler.planning.actions import Action, DmaWait, EngineWait, Issue
from coralsim.compiler.planning.nest import Buffer, Nest, Slots, Task

Lags = Mapping[Task, int]
"""In the order of a trip."""


def dma_waits(task: Task, nest: Nest, slots: Slots, lags: Lags) -> list[Action]:
    """The latest transfer comes first. Transfers are in order among themselves, so they need none."""
    if task.unit == "dma" and not task.fills:
        return []
    due = nest.phase(task) + lags[task]

    def wait(buffer: Buffer, transfer: Task, step: int) -> DmaWait:
        """`step` is that of the transfer, counted from the first of the present tile."""
        period, issued = nest.period(buffer), (step + lags[transfer] - due, list(lags).index(transfer))
        return DmaWait(task, period, due % period, buffer, transfer.is_load, issued)

    waits = [wait(each, nest.writer[each], 0) for each in task.reads if nest.writer[each].unit == "dma"]
    for buffer, store in _earlier_readers(task, nest, slots):
        if store.unit == "dma":
            last_in_tile = nest.period(buffer) - nest.period(store) + nest.phase(store)
            waits.append(wait(buffer, store, last_in_tile - slots[buffer] * nest.period(buffer)))
    return [*sorted(waits, key=lambda each: each.issued, reverse=True)]


def engine_waits(issue: Issue, nest: Nest, slots: Slots) -> list[Action]:
    task = issue.task
    if task.unit == "engine":
        # The engine has no queue, and being idle settles every other hazard too.
        index = nest.products.index(task)
        others = [(nest.products[index - 1], index == 0)]
    else:
        others = [(nest.writer[buffer], issue.lag > 0) for buffer in task.reads]
        others += [(reader, True) for _, reader in _earlier_readers(task, nest, slots)]
    return [EngineWait(task, issue.period, issue.phase, *other) for other in others if other[0].unit == "engine"]


def _earlier_readers(task: Task, nest: Nest, slots: Slots) -> list[tuple[Buffer, Task]]:
    """The tasks that read an earlier tile from a slot that this task overwrites."""
    reused = [buffer for buffer in task.writes if nest.times(buffer) > slots[buffer]]
    return [(buffer, reader) for buffer in reused for reader in nest.readers(buffer)]


def without_needless_waits(trip: list[Action]) -> list[Action]:
    """Drop each wait that an earlier one of the same trip implies."""
    kept: list[Action] = []
    for action in trip:
        if not _is_implied(action, [each for each in kept if isinstance(each, Issue) or each.accompanies(action)]):
            kept.append(action)
    return kept


def steady_waits(trip: list[Action], lags: Lags) -> list[Action]:
    """As `without_needless_waits`, but a trip that always ends with the matrix engine idle also begins so."""
    hopeful = without_needless_waits([each for each in trip if not (isinstance(each, EngineWait) and each.before)])
    for action in reversed(hopeful):
        if isinstance(action, EngineWait) and action.period == 1 and not lags[action.task]:
            return hopeful
        if isinstance(action, Issue) and action.task.unit == "engine":
            break
    return without_needless_waits(trip)


def _is_implied(wait: Action, earlier: list[Action]) -> bool:
    if isinstance(wait, DmaWait):
        # A wait for a store proves nothing in the first trips, when there has been no store.
        return any(isinstance(each, DmaWait) and each.for_load and each.issued >= wait.issued for each in earlier)
    if isinstance(wait, EngineWait):
        for action in reversed(earlier):
            if isinstance(action, EngineWait):
                return True
            if isinstance(action, Issue) and action.task is wait.product and not wait.before:
                break
    return False
