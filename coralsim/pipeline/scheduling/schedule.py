"""Pass 3: the prologue, the steady state and the drain."""

from dataclasses import dataclass, replace

from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.statements import Matmul
from coralsim.pipeline.placing.slots import Counts
from coralsim.pipeline.scheduling.actions import Action, DmaWait, Issue, MatrixWait, SetUp
from coralsim.pipeline.scheduling.ordering import Order, order_statements
from coralsim.pipeline.scheduling.waits import dma_waits, matrix_waits, steady_waits, without_needless_waits


@dataclass(frozen=True)
class Schedule:
    """The prologue ends with trip 0, and the steady state is trips 1 to `steps` - 1."""

    steps: int
    prologue: list[Action]
    steady: list[Action]
    drain: list[Action]
    uses_dma: bool

    def __str__(self) -> str:
        lines = ["prologue", *(f"  {action}" for action in self.prologue)]
        if self.steady:
            lines.append(f"steady state, for t from 1 to {self.steps - 1:,}")
            lines += [f"  {self._with_conditions(action)}" for action in self.steady]
        lines += ["drain", *(f"  {action}" for action in self.drain)]
        return "\n".join(lines + ["  wait for the DMA to finish"] * self.uses_dma)

    def _with_conditions(self, action: Action) -> str:
        lag = action.lag if isinstance(action, Issue) else 0
        conditions = [f"t % {action.period} == {action.phase}"] if action.period > 1 else []
        conditions += [f"t < {self.steps + lag}"] if lag < 0 else []
        return action.in_steady_state + (f", if {' and '.join(conditions)}" if conditions else "")


def schedule_loop(nest: Nest, counts: Counts, preload: bool, has_engines: bool) -> Schedule:
    """A buffer with n slots is loaded n - 1 tiles ahead.

    The load is started once the present tile has arrived and its work is under way. With `preload` it is started
    before that, as soon as its slot is free, so the prologue fills all n slots.
    """
    order = order_statements(nest, counts, preload)
    trip = _full_trip(nest, counts, order, preload)
    if not has_engines:
        trip = [action for action in trip if not isinstance(action, DmaWait | MatrixWait)]
    steady = steady_waits(trip, order)
    late = [action for action in trip if order.lag[action.statement] > 0]
    return Schedule(
        nest.steps,
        _early_loads(trip) + _first_trip(steady, order),
        [action for action in steady if _recurs(action, nest.steps)],
        _only_trip(nest.steps, late),
        has_engines,
    )


def _full_trip(nest: Nest, counts: Counts, order: Order, preload: bool) -> list[Action]:
    """With a wait for every hazard."""
    trip: list[Action] = []
    prefetches: list[Action] = []
    for statement in order.statements:
        period, lag = nest.period(statement), order.lag[statement]
        issue = Issue(statement, period, (nest.phase(statement) + lag) % period, lag)
        if isinstance(statement, Matmul):
            trip.insert(0 if statement is nest.matmuls[0] else len(trip), SetUp(statement, period, issue.phase))
        waits = dma_waits(statement, nest, counts, order) + matrix_waits(issue, nest, counts)
        if lag < 0 and not preload and not nest.matmuls:
            # A kernel occupies the core, so the loads that it is to hide go between its waits and itself.
            prefetches += [*waits, issue]
        else:
            trip += [*waits, *prefetches, issue]
            prefetches = []
    return trip + prefetches


def _only_trip(number: int, trip: list[Action]) -> list[Action]:
    """In a known trip nothing is conditional, so more waits imply others."""
    return without_needless_waits([replace(each, period=1, phase=0) for each in trip if each.happens_in(number)])


def _early_loads(trip: list[Action]) -> list[Action]:
    """Those of the trips before 0, in the order of those trips, on which the waits rely."""
    issues = [action for action in trip if isinstance(action, Issue)]
    early = [(when, place) for place, issue in enumerate(issues) for when in range(issue.lag, 0, issue.period)]
    return [issues[place] for _, place in sorted(early)]


def _first_trip(steady: list[Action], order: Order) -> list[Action]:
    """Nothing is deferred to it, and it need not wait for what has not been started."""
    first: list[Action] = []
    for action in _only_trip(0, steady):
        multiplying = any(isinstance(each, Issue) and isinstance(each.statement, Matmul) for each in first)
        idle = (
            not action.for_load if isinstance(action, DmaWait) else isinstance(action, MatrixWait) and not multiplying
        )
        if order.lag[action.statement] <= 0 and not idle:
            first.append(action)
    return first


def _recurs(action: Action, steps: int) -> bool:
    ahead = -min(action.lag, 0) if isinstance(action, Issue) else 0
    return (action.phase or action.period) + ahead < steps
