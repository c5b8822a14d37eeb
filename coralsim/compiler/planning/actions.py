"""The items of a schedule."""

from dataclasses import dataclass

from coralsim.compiler.planning.nest import Buffer, Task


@dataclass(frozen=True)
class Action:
    """Something done for `task`, in the trips t with t % period == phase."""

    task: Task
    period: int
    phase: int

    def happens_in(self, trip: int) -> bool:
        return trip % self.period == self.phase

    def accompanies(self, other: "Action") -> bool:
        """Whether it happens in every trip in which the other does."""
        return other.period % self.period == 0 and self.happens_in(other.phase)


@dataclass(frozen=True)
class Issue(Action):
    """Run the task, or start it. In trip t it works on step t - lag, so loads that run ahead have a negative lag."""

    lag: int

    def __str__(self) -> str:
        return self.task.name


class SetUp(Action):
    """Write a product's operands, which is safe while the matrix engine works."""

    def __str__(self) -> str:
        return f"set the operands up for {self.task.name}"


@dataclass(frozen=True)
class EngineWait(Action):
    """For the `product` that was started in this trip, or in the one `before`."""

    product: Task
    before: bool

    def __str__(self) -> str:
        return "wait for the matrix engine"


@dataclass(frozen=True)
class DmaWait(Action):
    """For the load into, or the store from, the slot of `buffer` that the task is about to use.

    `issued` is when that transfer was started: the trip, counted from this one, and the place in that trip.
    """

    buffer: Buffer
    for_load: bool
    issued: tuple[int, int]

    def __str__(self) -> str:
        return f"wait until {self.buffer.name} " + ("is loaded" if self.for_load else "has a slot that is stored")
