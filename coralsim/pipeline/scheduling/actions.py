"""The items of a schedule."""

from dataclasses import dataclass

from coralsim.pipeline.language.statements import Statement
from coralsim.pipeline.language.storage import Storage


@dataclass(frozen=True)
class Action:
    """Something done for `statement`, in the trips t with t % period == phase."""

    statement: Statement
    period: int
    phase: int

    @property
    def in_steady_state(self) -> str:
        return str(self)

    def happens_in(self, trip: int) -> bool:
        return trip % self.period == self.phase

    def accompanies(self, other: "Action") -> bool:
        """Whether it happens in every trip in which the other does."""
        return other.period % self.period == 0 and self.happens_in(other.phase)


@dataclass(frozen=True)
class Issue(Action):
    """Run a kernel, or start a copy or a matrix step."""

    lag: int

    def __str__(self) -> str:
        return str(self.statement)

    @property
    def in_steady_state(self) -> str:
        return f"{self}, for step t{-self.lag:+}" if self.lag else str(self)


class SetUp(Action):
    """Write a product's operands, which is safe while the matrix engine works."""

    def __str__(self) -> str:
        return f"set the operands up for {self.statement.name}"


@dataclass(frozen=True)
class MatrixWait(Action):
    """For the job that `job` started in this trip, or in the one `before`."""

    job: Statement
    before: bool

    def __str__(self) -> str:
        return "wait for the matrix engine"


@dataclass(frozen=True)
class DmaWait(Action):
    """For the load into, or the store from, the slot of `buffer` that the statement is about to use.

    `issued` is when that transfer was started: the trip, counted from this one, and the place in that trip.
    """

    buffer: Storage
    for_load: bool
    issued: tuple[int, int]

    def __str__(self) -> str:
        return f"wait until {self.buffer.name} " + ("is loaded" if self.for_load else "has a slot that is stored")
