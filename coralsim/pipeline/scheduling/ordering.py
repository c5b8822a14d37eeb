"""The order of the statements in one trip of the steady state, and how far ahead or behind each runs."""

from typing import NamedTuple

from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.statements import Copy, Matmul, Statement
from coralsim.pipeline.placing.slots import Counts


class Order(NamedTuple):
    """In trip t, a statement works on step t - lag. Loads have a negative lag."""

    statements: list[Statement]
    lag: dict[Statement, int]


def deferred_statements(nest: Nest, counts: Counts) -> list[Statement]:
    """What follows the last matrix step runs a trip late, under the next one, if its buffers have a slot to spare."""
    if not nest.matmuls:
        return []
    following = nest.statements[nest.statements.index(nest.matmuls[-1]) + 1 :]
    deferred = [each for each in following if not (isinstance(each, Copy) and each.is_load)]
    for buffer in {buffer for statement in deferred for buffer in statement.reads}:
        writer = nest.writer[buffer]
        early_users = {*nest.readers[buffer], *([] if isinstance(writer, Copy) else [writer])} - set(deferred)
        if early_users and counts[buffer] == 1 and nest.times(buffer) > 1:
            return []
    return deferred


def order_statements(nest: Nest, counts: Counts, preload: bool) -> Order:
    deferred = deferred_statements(nest, counts)
    loads = [copy for copy in nest.copies if copy.is_load]
    lag = {statement: int(statement in deferred) for statement in nest.statements}
    needed_now: list[Statement] = []
    ahead: list[Statement] = []
    last: list[Statement] = []
    # The channel works in order, so what is needed soonest goes first.
    for load in sorted(loads, key=nest.period):
        buffer = load.output.storage
        lag[load] = -(counts[buffer] - 1) * nest.period(buffer)
        if nest.times(buffer) > 1 and any(reader in deferred for reader in nest.readers[buffer]):
            last.append(load)
        else:
            (ahead if lag[load] else needed_now).append(load)

    work = [statement for statement in nest.statements if statement not in loads]
    place = 0
    if nest.matmuls and not preload:
        place = work.index(nest.matmuls[0]) + 1
        # A store that is due as often as the loads goes ahead of them: then one wait serves for both.
        while ahead and place < len(work) and _is_ready_store(nest, work[place], lag, nest.period(ahead[0])):
            place += 1
    return Order([*needed_now, *work[:place], *ahead, *work[place:], *last], lag)


def _is_ready_store(nest: Nest, statement: Statement, lag: dict[Statement, int], period: int) -> bool:
    if not isinstance(statement, Copy) or not lag[statement]:
        return False
    return isinstance(nest.writer[statement.reads[0]], Matmul) and nest.period(statement) <= period
