"""A run that can go to any of its moments: restore a checkpoint before it, and replay.

The machine is deterministic but for the user's changes, so those are recorded, and replayed at their moments.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import coralsim
from coralsim.core.calls import Call, CallStack
from coralsim.debug.replay.checkpoints import Checkpoint, Checkpoints, Moment
from coralsim.debug.replay.outside import Outside
from coralsim.errors import CoralsimError
from coralsim.events import Observer
from coralsim.machine import Machine, Result
from coralsim.machine.execution import FOREVER

BEFORE_START = Moment(-1)
START = Moment(0)
END = Moment(FOREVER - 1)

# Short enough for a replay, and for the wait after Ctrl-C, to feel immediate.
CHECKPOINT_CYCLES = 2_000 if coralsim._UNCOMPILED_BECAUSE else 500_000
# A long replay leaves a checkpoint this many instructions before its goal, as the next goal is usually close by.
_NEAR = CHECKPOINT_CYCLES // 100
_MOST_CALLS = 1 << 15


class Edit(NamedTuple):
    moment: Moment
    apply: Callable[[], None]
    description: str


class Timeline:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.checkpoints = Checkpoints()
        self._hart = machine.hart
        self._stack = self._hart.flow = CallStack(machine.hart, _MOST_CALLS, keeps_registers=True)
        self._outside = Outside(machine.execution.host)
        self._edits: list[Edit] = []
        self._origin = self._save()
        self.checkpoints.add(self._origin)

    @property
    def now(self) -> Moment:
        """At the program's end its last cycle is over too, so that `cycle` is the run's count."""
        return Moment(self._hart.instructions, self._hart.cycle + self.machine.finished)

    @property
    def calls(self) -> list[Call]:
        """The calls in progress, outermost first."""
        return self._stack.calls

    def advance(self, goal: Moment, until: int, limit: int, breakpoints: set[int]) -> tuple[Result, bool]:
        """Run toward `goal` or the cycle `until`, at most as far as the next checkpoint or edit.

        Return also whether the run came to a new instruction. Call `replay_edits` before the next advance.
        """
        machine, hart, now = self.machine, self._hart, self.now
        if now.cycle - self.checkpoints.latest(now).moment.cycle >= CHECKPOINT_CYCLES:
            self.checkpoints.add(self._save())
        next_edit = bisect_right(self._edits, now, key=lambda edit: edit.moment)
        if next_edit < len(self._edits):
            goal = min(goal, self._edits[next_edit].moment)
        until = min(until, (now.cycle // CHECKPOINT_CYCLES + 1) * CHECKPOINT_CYCLES)
        count = goal.instructions - now.instructions
        innermost, cycles_before = self.calls[-1:], machine.execution.runner.cycles
        result = machine.execution.run(count or 1, until if count else min(until, goal.cycle), limit, breakpoints, None)
        if machine.finished:
            return result, False

        # A stop that is not just after an instruction must be at the start of a cycle, or no replay could find it.
        entered = self.calls[-1:]
        interrupted = entered != innermost and any(call.instructions == hart.instructions for call in entered)
        cycles = machine.execution.runner.cycles
        has_waited = cycles > (hart.cycle + 1 if hart.instructions > now.instructions else cycles_before)
        if result.reason == "cycle" or result.status == "limit" or interrupted or has_waited:
            boundary = max(cycles, hart.cycle + interrupted)
            if result.reason in ("observer", "breakpoint"):
                machine.execution.run(1, boundary, FOREVER, set(), None)
            hart.cycle = boundary
        return result, interrupted or hart.instructions > now.instructions

    def replay_edits(self) -> list[Edit]:
        """Make again the changes that the user made at this moment."""
        now = self.now
        first = bisect_left(self._edits, now, key=lambda edit: edit.moment)
        edits = self._edits[first : bisect_right(self._edits, now, key=lambda edit: edit.moment)]
        for edit in edits:
            edit.apply()
        return edits

    def replay_all_edits(self) -> None:
        """Go forward to the last change, after which the machine can run on by itself."""
        if self._edits and self._edits[-1].moment > self.now:
            self.seek(self._edits[-1].moment)

    def seek(self, goal: Moment) -> None:
        """Go to a moment that the run has reached before."""
        checkpoint = self.checkpoints.latest(goal)
        if not checkpoint.moment <= self.now <= goal:
            self._restore(checkpoint)
        if goal.instructions - self.now.instructions > 2 * _NEAR:
            self.replay(Moment(goal.instructions - _NEAR))
            self.checkpoints.add(self._save())
        self.replay(goal)

    def seek_cycle(self, cycle: int) -> None:
        """Go back to the start of a cycle."""
        self._restore(self.checkpoints.latest_before_cycle(cycle))
        if cycle - self.now.cycle > 2 * _NEAR:
            self.replay(END, cycle - _NEAR)
            self.checkpoints.add(self._save())
        self.replay(END, cycle)

    def replay(self, goal: Moment, until: int = FOREVER) -> None:
        """Go forward over every instruction, with no short cut through a checkpoint."""
        while (before := self.now) < goal and before.cycle < until:
            result, _ = self.advance(goal, until, FOREVER, set())
            if self.now != before:
                self.replay_edits()
            elif result.status != "stopped":
                return

    def edit(self, apply: Callable[[], None], description: str) -> None:
        """Change the machine. From here on the run is a new one, so what was known of its future is forgotten."""
        if self.machine.finished:
            raise CoralsimError("the program has ended; go back with reverse-stepi, or start again with restart")
        apply()
        now = self.now
        del self._edits[bisect_right(self._edits, now, key=lambda edit: edit.moment) :]
        self._edits.append(Edit(now, apply, description))
        self._outside.forget_future()
        self.checkpoints.drop_from(now)
        self.checkpoints.add(self._save())

    def restart(self) -> None:
        """Begin a new run of the program as it was loaded."""
        self._edits.clear()
        self._outside.forget_all()
        self.checkpoints.drop_from(START)
        self.checkpoints.add(self._origin)
        self._restore(self._origin)

    @contextmanager
    def excursion(self) -> Iterator[None]:
        """Whatever the block does to the machine is undone."""
        here = self._save()
        try:
            yield
        finally:
            self._restore(here)

    @contextmanager
    def observed_by(self, observer: Observer) -> Iterator[None]:
        self.machine.attach(observer)
        try:
            yield
        finally:
            self.machine.detach(observer)

    def _save(self) -> Checkpoint:
        return Checkpoint(self.now, self.machine.snapshot(), tuple(self.calls), self._outside.position)

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.machine.restore(checkpoint.snapshot)
        self._stack.calls = list(checkpoint.calls)
        self._outside.move_to(checkpoint.outside)
