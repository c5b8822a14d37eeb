"""What a kernel tells the tiler: its loops, and which bytes of which operand each turn of them touches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from coralsim.network.codegen.jobs import Address, Job
from coralsim.network.codegen.memory import Packed
from coralsim.network.graph import Tensor

# The axes: the output's rows and columns, and its channels in chunks.
ROWS, COLUMNS, CHUNKS = range(3)
Sizes = tuple[int, int, int]
Tile = tuple[range, range, range]


class Dim(NamedTuple):
    """Turn `i` of the loop over `axis` touches `span` elements from `origin + i * step`; with no axis, all do."""

    extent: int
    stride: int
    axis: int | None = None
    step: int = 1
    span: int = 1
    origin: int = 0
    pads: bool = False
    """Whether what lies beyond the extent is read, as the operand's `fill`."""

    def reach(self, turns: Sizes) -> int:
        if self.axis is None:
            return self.extent
        reach = (turns[self.axis] - 1) * self.step + self.span
        return reach if self.pads else min(reach, self.extent)

    def touched(self, tile: Tile) -> range:
        if self.axis is None:
            return range(self.extent)
        first = self.origin + tile[self.axis].start * self.step
        stop = first + (len(tile[self.axis]) - 1) * self.step + self.span
        return range(first, stop if self.pads else min(stop, self.extent))


@dataclass(frozen=True)
class Operand:
    """There are at most three `dims`, with strides in bytes, and the last is dense."""

    name: str
    source: Tensor | Packed | None
    """None for working space."""
    dims: tuple[Dim, ...]
    accesses: float = 0
    """About how many rows of 16 bytes the kernel accesses in all, which is what it costs to leave it far away."""
    use: Literal["read", "written"] = "read"
    fill: int = 0
    near: bool = False
    """Whether the kernel can reach it only in the DTCM."""

    @property
    def pads(self) -> bool:
        return any(dim.pads for dim in self.dims)


class Place(NamedTuple):
    """Where a kernel finds its part of an operand."""

    address: Address
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Stage:
    """One way to compute a layer, or a part of one."""

    kernel: str
    extents: Sizes
    operands: tuple[Operand, ...]
    cycles: Callable[[int, int, int], float]
    """An estimate for a tile of that size, with all operands in the DTCM."""
    jobs: Callable[[Tile, Sequence[Place]], Iterable[Job]]
    repeats: Sequence[tuple[int, ...]] = ()
    """If it runs on several images: for each, the offset in bytes of each operand."""
    grain: int = 1
    """The columns that it works on at once."""

    @property
    def starts(self) -> Sequence[tuple[int, ...]]:
        return self.repeats or [(0,) * len(self.operands)]


def chunked(extent: int, size: int, stride: int = 1) -> Dim:
    return Dim(extent, stride, CHUNKS, size, size)
