"""A tiled loop, with no word of what it computes: tasks that pass tiles to each other through buffers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal, NamedTuple

Worker = Literal["core", "dma", "engine"]


@dataclass(eq=False, slots=True)
class Buffer:
    """Room in the DTCM for a tile of `nbytes`, in each of its slots."""

    name: str
    nbytes: int
    depth: int


class Work(NamedTuple):
    """What one turn of a task costs, on average."""

    cycles: float
    """Of its unit, without bank conflicts."""
    issuing: float = 0
    """Of the core, to set it going."""
    descriptors: float = 0
    """Those that the core writes for it."""
    alone: float | None = None
    """Its cycles when nothing can run beside it, if another unit then does it sooner."""
    reading: float = 0
    """For how many cycles the matrix engine reads the first and the last of `reads`."""
    accesses: float = 0
    """To the banks: a product's for its sums, and a kernel's for all its buffers."""
    steadiness: float = 0
    """The part of a product's accesses to its sums that leave the DMA no gap."""


@dataclass(eq=False, slots=True)
class Task:
    """It runs in the first step of its period, or if it `is_late`, and so needs a sum over that period, in the last."""

    name: str
    unit: Worker
    depth: int
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    work: Work
    is_copy: bool = False
    is_late: bool = False
    fills: bool = False
    """Whether the core writes a border into the slot before the transfer."""

    @property
    def is_load(self) -> bool:
        return self.is_copy and not self.reads

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.reads + self.writes


Slots = Mapping[Buffer, int]


class Nest:
    """`tiles` counts those of each axis, outermost first. Each buffer has one writer, which comes before its readers.

    What is at `depth` d happens once for each tile of the d outermost axes, so once in `period` steps.
    """

    def __init__(self, tiles: Sequence[int], tasks: Sequence[Task]) -> None:
        self.tiles, self.tasks = tiles, tasks
        self._periods = [prod(tiles[depth:]) for depth in range(len(tiles) + 1)]
        self.steps = self._periods[0]
        self.writer = {buffer: task for task in tasks for buffer in task.writes}
        self.transfers = [task for task in tasks if task.unit == "dma"]
        self.products = [task for task in tasks if task.unit == "engine"]

    def period(self, thing: Task | Buffer) -> int:
        return self._periods[thing.depth]

    def times(self, thing: Task | Buffer) -> int:
        """How often a task runs, or how many tiles pass through a buffer."""
        return self.steps // self._periods[thing.depth]

    def phase(self, task: Task) -> int:
        return (self.period(task) - 1) * task.is_late

    def readers(self, buffer: Buffer) -> list[Task]:
        return [task for task in self.tasks if buffer in task.reads]

    def deferred(self, slots: Slots) -> list[Task]:
        """What follows the engine's last product runs a step late, under the next, if its buffers have a spare slot."""
        if not self.products:
            return []
        deferred = [task for task in self.tasks[self.tasks.index(self.products[-1]) + 1 :] if not task.is_load]
        for buffer in {buffer for task in deferred for buffer in task.reads}:
            writer = self.writer[buffer]
            early_users = {*self.readers(buffer), *([] if writer.is_load else [writer])} - set(deferred)
            if early_users and slots[buffer] == 1 and self.times(buffer) > 1:
                return []
        return deferred
