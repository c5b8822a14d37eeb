"""A stage that is cut into tiles, with a route through the DTCM for some of its operands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coralsim.compiler.graph import Shape
from coralsim.compiler.planning.nest import Buffer, Nest, Slots, Task
from coralsim.compiler.planning.parts import Parts
from coralsim.compiler.planning.schedule import Schedule
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target


class Route(NamedTuple):
    """Scratch has no `task`."""

    parts: Parts
    buffer: Buffer
    slots: int = 1
    task: Task | None = None
    core_is_sooner: bool = False
    """Whether the core moves a tile that would otherwise be waited for."""

    @property
    def by_dma(self) -> bool:
        return self.task is not None and self.task.unit == "dma"

    @property
    def way(self) -> str:
        """A word for the way in which the operand reaches the kernel."""
        return "overlapped" if self.slots > 1 or (self.by_dma and self.parts.operand.is_late) else "copied"


@dataclass(frozen=True, eq=False, repr=False)
class Tiling:
    stage: Stage
    target: Target
    tile: Shape
    order: Shape
    """The axes that are cut, outermost first."""
    nest: Nest
    parts: Sequence[Parts]
    routes: Sequence[Route]
    """An operand with none is used where it lies."""

    @property
    def slots(self) -> Slots:
        return {route.buffer: route.slots for route in self.routes}

    @property
    def schedule(self) -> Schedule:
        return Schedule.of(self.nest, self.slots)

    def tile_at(self, step: int) -> tuple[Shape, Shape]:
        """Where it starts, and its shape."""
        start = [0] * len(self.tile)
        for axis, tiles in zip(reversed(self.order), reversed(self.nest.tiles), strict=True):
            step, index = divmod(step, tiles)
            start[axis] = index * self.tile[axis]
        return tuple(start), tuple(map(min, self.tile, map(int.__sub__, self.stage.extents, start)))
