"""The waits that a statement needs, and which of them others make needless."""

from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.statements import Copy, Matmul, Statement
from coralsim.pipeline.language.storage import Storage
from coralsim.pipeline.placing.slots import Counts
from coralsim.pipeline.scheduling.actions import Action, DmaWait, Issue, MatrixWait
from coralsim.pipeline.scheduling.ordering import Order


def dma_waits(statement: Statement, nest: Nest, counts: Counts, order: Order) -> list[Action]:
    """The latest transfer comes first. Transfers are in order among themselves, so a plain copy needs none."""
    if isinstance(statement, Copy) and not statement.is_padded:
        return []
    due = nest.phase(statement) + order.lag[statement]

    def wait(buffer: Storage, copy: Statement, step: int) -> DmaWait:
        """`step` is that of the copy, counted from the first of the present tile."""
        period, issued = nest.period(buffer), (step + order.lag[copy] - due, order.statements.index(copy))
        return DmaWait(statement, period, due % period, buffer, copy is nest.writer[buffer], issued)

    waits = [wait(each, nest.writer[each], 0) for each in statement.reads if isinstance(nest.writer[each], Copy)]
    target = statement.output.storage
    for store in _earlier_readers(statement, nest, counts):
        if isinstance(store, Copy):
            last_in_tile = nest.period(target) - nest.period(store) + nest.phase(store)
            waits.append(wait(target, store, last_in_tile - counts[target] * nest.period(target)))
    return [*sorted(waits, key=lambda each: each.issued, reverse=True)]


def matrix_waits(issue: Issue, nest: Nest, counts: Counts) -> list[Action]:
    statement = issue.statement
    if isinstance(statement, Matmul):
        # The engine has no queue, and being idle settles every other hazard too.
        index = nest.matmuls.index(statement)
        jobs: list[tuple[Statement, bool]] = [(nest.matmuls[index - 1], index == 0)]
    else:
        jobs = [(nest.writer[buffer], issue.lag > 0) for buffer in statement.reads]
        jobs += [(reader, True) for reader in _earlier_readers(statement, nest, counts)]
    return [MatrixWait(statement, issue.period, issue.phase, *job) for job in jobs if isinstance(job[0], Matmul)]


def _earlier_readers(statement: Statement, nest: Nest, counts: Counts) -> list[Statement]:
    """Those that read an earlier tile from the slot that this one overwrites."""
    target = statement.output.storage
    return nest.readers[target] if target in counts and nest.times(target) > counts[target] else []


def without_needless_waits(trip: list[Action]) -> list[Action]:
    """Drop each wait that an earlier one of the same trip implies."""
    kept: list[Action] = []
    for action in trip:
        if not _is_implied(action, [each for each in kept if isinstance(each, Issue) or each.accompanies(action)]):
            kept.append(action)
    return kept


def steady_waits(trip: list[Action], order: Order) -> list[Action]:
    """As `without_needless_waits`, but a trip that always ends with the matrix engine idle also begins so."""
    hopeful = without_needless_waits([each for each in trip if not (isinstance(each, MatrixWait) and each.before)])
    for action in reversed(hopeful):
        if isinstance(action, MatrixWait) and action.period == 1 and not order.lag[action.statement]:
            return hopeful
        if isinstance(action, Issue) and isinstance(action.statement, Matmul):
            break
    return without_needless_waits(trip)


def _is_implied(wait: Action, earlier: list[Action]) -> bool:
    if isinstance(wait, DmaWait):
        # A wait for a store proves nothing in the first trips, when there has been no store.
        return any(isinstance(each, DmaWait) and each.for_load and each.issued >= wait.issued for each in earlier)
    if isinstance(wait, MatrixWait):
        for action in reversed(earlier):
            if isinstance(action, MatrixWait):
                return True
            if isinstance(action, Issue) and action.statement is wait.job and not wait.before:
                break
    return False
