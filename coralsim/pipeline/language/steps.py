"""The loop as a flat sequence of steps: in which of them each statement runs, and how long each tile lives."""

from collections.abc import Iterator
from itertools import product
from math import prod

from coralsim.errors import CoralsimError
from coralsim.pipeline.language.loop import Loop
from coralsim.pipeline.language.spans import Axis
from coralsim.pipeline.language.statements import Copy, Matmul, Statement
from coralsim.pipeline.language.storage import Buffer, Storage

MOST_STEPS = 1 << 30


class Steps:
    """Something at `depth` d happens once for each tile of the d outermost axes, so once in a period of steps.

    A statement runs in the first step of its period, or in the last if it is `late`: it needs a sum over that period.
    """

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.axes = list(loop.axes)
        self.statements = list(loop.statements)
        self.copies = [each for each in self.statements if isinstance(each, Copy)]
        self.matmuls = [each for each in self.statements if isinstance(each, Matmul)]
        self.buffers: list[Storage] = list(loop.buffers)
        self.count = prod(axis.tiles for axis in self.axes)
        self.depth: dict[Statement | Storage, int] = {}
        self.writer: dict[Storage, Statement] = {}
        self.readers: dict[Storage, list[Statement]] = {buffer: [] for buffer in self.buffers}
        self._varies_with: dict[Storage, set[Axis]] = {}
        self.late: set[Statement | Storage] = set()
        for statement in self.statements:
            self._place(statement)
        if not self.statements:
            raise CoralsimError("the loop has no statements")
        if unread := [buffer.name for buffer in self.buffers if not self.readers[buffer]]:
            raise CoralsimError(f"nothing reads the buffer {unread[0]}: store it, or leave it out")
        if self.count > MOST_STEPS:
            raise CoralsimError(f"the loop has {self.count:,} steps, and the limit is {MOST_STEPS:,}: use larger tiles")

    def times(self, thing: Statement | Storage) -> int:
        """How often a statement runs, or how many tiles pass through a buffer."""
        return prod([axis.tiles for axis in self.axes[: self.depth[thing]]])

    def summed_axes(self, statement: Statement) -> list[Axis]:
        return self.axes[self.depth[statement.output.storage] : self.depth[statement]]

    def is_held(self, buffer: Storage) -> bool:
        """Whether each of its several tiles stays while those of an input come and go."""
        deepest_load = max((self.depth[copy] for copy in self.copies if copy.is_load), default=0)
        return 0 < self.depth[buffer] < deepest_load

    def tile_kinds(self, statement: Statement) -> Iterator[tuple[int, dict[Axis, int]]]:
        """Each mix of full and ragged tiles: how often it occurs, and by how much each axis is then short."""
        axes = self.axes[: self.depth[statement]]
        choices = [
            [(axis.tiles - 1, 0), (1, axis.tile - axis.last_size)] if axis.extent % axis.tile else [(axis.tiles, 0)]
            for axis in axes
        ]
        for mix in product(*choices):
            yield prod(times for times, _ in mix), {axis: short for axis, (_, short) in zip(axes, mix, strict=True)}

    def _place(self, statement: Statement) -> None:
        axes = set[Axis]().union(*(window.axes for window in statement.windows))
        axes = axes.union(*(self._varies_with[buffer] for buffer in statement.reads))
        self.depth[statement] = _depth_of(axes)
        for buffer in statement.reads:
            self.readers[buffer].append(statement)
            if buffer in self.late:
                self.late.add(statement)
                if self.depth[statement] > self.depth[buffer]:
                    inner = self.axes[self.depth[statement] - 1].name
                    raise CoralsimError(f"{statement}: it runs for each {inner}, before {buffer.name} is complete")
        target = statement.output.storage
        if not isinstance(target, Buffer):
            return
        self.writer[target] = statement
        self._varies_with[target] = statement.output.axes if isinstance(statement, Matmul) else axes
        self.depth[target] = _depth_of(self._varies_with[target])
        summed = self.summed_axes(statement)
        if misplaced := (axes - self._varies_with[target]) ^ set(summed):
            raise CoralsimError(
                f"{statement}: the axes that it sums over must come directly inside those of {target.name}; "
                f"move the axis {min(misplaced).name}"
            )
        if summed or statement in self.late:
            self.late.add(target)


def _depth_of(axes: set[Axis]) -> int:
    return max((axis.depth + 1 for axis in axes), default=0)
