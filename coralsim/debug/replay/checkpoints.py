"""Saved states of a run, in bounded memory: close together near the present, and ever sparser away from it."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from coralsim.core.calls import Call
from coralsim.machine.snapshot import Snapshot, unshared_size

MOST_CHECKPOINTS = 64
MOST_BYTES = 128 << 20

_CALL_BYTES = 500


class Moment(NamedTuple):
    """`instructions` have executed, and the engines have done every cycle before `cycle`.

    Just after an instruction, `cycle` is the one in which it dispatched. As a goal, a cycle of 0 stands for that.
    """

    instructions: int
    cycle: int = 0


class Checkpoint(NamedTuple):
    moment: Moment
    snapshot: Snapshot
    calls: tuple[Call, ...]
    outside: tuple[int, int]


class Checkpoints:
    def __init__(self) -> None:
        self._kept: list[Checkpoint] = []
        # What each takes beside the one before it.
        self._sizes: list[int] = []

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def size(self) -> int:
        return sum(self._sizes)

    def latest(self, moment: Moment) -> Checkpoint:
        """The last one that is not after `moment`."""
        return self._kept[bisect_right(self._kept, moment, key=lambda each: each.moment) - 1]

    def latest_before_cycle(self, cycle: int) -> Checkpoint:
        return self._kept[max(bisect_left(self._kept, cycle, key=lambda each: each.moment.cycle) - 1, 0)]

    def add(self, checkpoint: Checkpoint) -> None:
        index = bisect_right(self._kept, checkpoint.moment, key=lambda each: each.moment)
        self._kept.insert(index, checkpoint)
        self._sizes.insert(index, 0)
        self._measure(index)
        self._measure(index + 1)
        while len(self) > MOST_CHECKPOINTS or (self.size > MOST_BYTES and len(self) > 3):
            self._drop_least_useful(checkpoint.moment.cycle)

    def drop_from(self, moment: Moment) -> None:
        index = bisect_left(self._kept, moment, key=lambda each: each.moment)
        del self._kept[index:], self._sizes[index:]

    def _drop_least_useful(self, present: int) -> None:
        """Drop the checkpoint whose loss leaves the smallest gap, measured against its distance from the present."""
        cycles = [each.moment.cycle for each in self._kept]
        index = min(
            range(1, len(cycles) - 1),
            key=lambda at: (cycles[at + 1] - cycles[at - 1]) / (abs(cycles[at] - present) + 1),
        )
        del self._kept[index], self._sizes[index]
        self._measure(index)

    def _measure(self, index: int) -> None:
        if 0 < index < len(self._kept):
            before, checkpoint = self._kept[index - 1 : index + 1]
            new_calls = sum(call.instructions >= before.moment.instructions for call in checkpoint.calls)
            self._sizes[index] = unshared_size(checkpoint.snapshot, before.snapshot) + _CALL_BYTES * new_calls
