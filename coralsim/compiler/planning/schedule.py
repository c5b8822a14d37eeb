"""When each task runs and what it waits for: a prologue, a steady state and a drain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from coralsim.compiler.planning.actions import Action, DmaWait, EngineWait, Issue, SetUp
from coralsim.compiler.planning.nest import Nest, Slots, Task
from coralsim.compiler.planning.waits import Lags, dma_waits, engine_waits, steady_waits, without_needless_waits


@dataclass(frozen=True)
class Schedule:
    """The prologue ends with trip 0, and the steady state is trips 1 to `steps` - 1. Transfers outlast the drain."""

    steps: int
    prologue: list[Action]
    steady: list[Action]
    drain: list[Action]

    @classmethod
    def of(cls, nest: Nest, slots: Slots, preload: bool = False) -> "Schedule":
        """A buffer with n slots is loaded n - 1 tiles ahead.

        The load is started once the present tile has arrived and its work is under way. With `preload` it is started
        before that, as soon as its slot is free, so the prologue fills all n slots.
        """
        lags = _lags(nest, slots, preload)
        trip = _full_trip(nest, slots, lags, preload)
        steady = steady_waits(trip, lags)
        return cls(
            nest.steps,
            _early_loads(trip) + _first_trip(steady, lags),
            [action for action in steady if (action.phase or action.period) + lead_of(action) < nest.steps],
            _only_trip(nest.steps, [action for action in trip if lags[action.task] > 0]),
        )

    def __iter__(self) -> Iterator[Action]:
        """All that happens, in order."""
        yield from self.prologue
        for trip in range(1, self.steps):
            yield from (each for each in self.steady if each.happens_in(trip) and trip + lead_of(each) < self.steps)
        yield from self.drain

    def __str__(self) -> str:
        lines = ["prologue", *(f"  {action}" for action in self.prologue)]
        if self.steady:
            lines.append(f"steady state, for t from 1 to {self.steps - 1:,}")
            lines += [f"  {self._with_conditions(action)}" for action in self.steady]
        lines += ["drain", *(f"  {action}" for action in self.drain)]
        uses_dma = any(action.task.unit == "dma" for action in self.prologue)
        return "\n".join(lines + ["  wait for the DMA to finish"] * uses_dma)

    def _with_conditions(self, action: Action) -> str:
        conditions = [f"t % {action.period} == {action.phase}"] if action.period > 1 else []
        conditions += [f"t < {self.steps - lead_of(action)}"] if lead_of(action) else []
        return with_step(action) + (f", if {' and '.join(conditions)}" if conditions else "")


def with_step(action: Action) -> str:
    return f"{action}, for step t{-action.lag:+}" if isinstance(action, Issue) and action.lag else str(action)


def lead_of(action: Action) -> int:
    """By how many steps it runs ahead."""
    return max(-action.lag, 0) if isinstance(action, Issue) else 0


def _lags(nest: Nest, slots: Slots, preload: bool) -> Lags:
    deferred = nest.deferred(slots)
    lags = {task: int(task in deferred) for task in nest.tasks}
    needed_now: list[Task] = []
    ahead: list[Task] = []
    last: list[Task] = []
    # The channel works in order, so what is needed soonest goes first.
    for load in sorted((task for task in nest.tasks if task.is_load), key=nest.period):
        (buffer,) = load.writes
        lags[load] = -(slots[buffer] - 1) * nest.period(buffer)
        if nest.times(buffer) > 1 and any(reader in deferred for reader in nest.readers(buffer)):
            last.append(load)
        else:
            (ahead if lags[load] else needed_now).append(load)

    def is_ready_store(task: Task) -> bool:
        is_late_store = task.is_copy and lags[task] and nest.writer[task.reads[0]].unit == "engine"
        return bool(is_late_store) and nest.period(task) <= nest.period(ahead[0])

    work, place = [task for task in nest.tasks if not task.is_load], 0
    if nest.products and not preload:
        place = work.index(nest.products[0]) + 1
        # A store that is due as often as the loads goes ahead of them: then one wait serves for both.
        while ahead and place < len(work) and is_ready_store(work[place]):
            place += 1
    return {task: lags[task] for task in (*needed_now, *work[:place], *ahead, *work[place:], *last)}


def _full_trip(nest: Nest, slots: Slots, lags: Lags, preload: bool) -> list[Action]:
    """The actions of one trip, with a wait for every hazard."""
    trip: list[Action] = []
    prefetches: list[Action] = []
    for task, lag in lags.items():
        period = nest.period(task)
        issue = Issue(task, period, (nest.phase(task) + lag) % period, lag)
        if task.unit == "engine":
            trip.insert(0 if task is nest.products[0] else len(trip), SetUp(task, period, issue.phase))
        waits = dma_waits(task, nest, slots, lags) + engine_waits(issue, nest, slots)
        if lag < 0 and not preload and not nest.products:
            # A kernel occupies the core, so the loads that it is to hide go between its waits and itself.
            prefetches += [*waits, issue]
        else:
            trip += [*waits, *prefetches, issue]
            prefetches = []
    return trip + prefetches


def _only_trip(number: int, trip: list[Action]) -> list[Action]:
    """The actions of one known trip. Nothing in it is conditional, so more of its waits imply others."""
    return without_needless_waits([replace(each, period=1, phase=0) for each in trip if each.happens_in(number)])


def _early_loads(trip: list[Action]) -> list[Action]:
    """The loads of the trips before 0. They keep the order of those trips, on which the waits rely."""
    issues = [action for action in trip if isinstance(action, Issue)]
    early = [(when, place) for place, issue in enumerate(issues) for when in range(issue.lag, 0, issue.period)]
    return [issues[place] for _, place in sorted(early)]


def _first_trip(steady: list[Action], lags: Lags) -> list[Action]:
    """Nothing is deferred to it, and it need not wait for what has not been started."""
    first: list[Action] = []
    for action in _only_trip(0, steady):
        multiplying = any(isinstance(each, Issue) and each.task.unit == "engine" for each in first)
        idle = (
            not action.for_load if isinstance(action, DmaWait) else isinstance(action, EngineWait) and not multiplying
        )
        if lags[action.task] <= 0 and not idle:
            first.append(action)
    return first
