"""What a kernel tells the planner: its loops, and which elements of which operand each turn of them touches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from coralsim.compiler.graph import Shape, Tensor
from coralsim.compiler.jobs import Job, Routine

Bound = Literal["multipliers", "loads", "requantising", "arithmetic", "outer memory", "overhead"]


class Operand(NamedTuple):
    """The first axes of `tensor` are those of the stage, and a tile takes all of any others.

    It has a stride of 0 along an axis that it does not depend on. Axes may overlap, as sliding windows do.
    """

    name: str
    tensor: Tensor
    accesses: float = 0
    """About how many rows of 16 bytes the kernel accesses in all, which is what it costs to leave it far away."""
    use: Literal["read", "written", "scratch"] = "read"
    """Scratch is working space, which each tile gets in the DTCM as if its part had been copied there."""
    near: bool = False
    """Whether the kernel can reach it only in the DTCM."""
    by_grain: bool = False
    """Whether it has one index for each grain of an axis, as constants that are packed by chunk have."""
    hidden_cycles: float | None = None
    """If it streams by in long loads: how much of the wait for each row passes while the kernel works on the last."""
    is_late: bool = False
    """Whether the first jobs of a tile do without it, so that a DMA can bring it to the DTCM while they run."""


class EngineUse(NamedTuple):
    """The operands that the matrix engine works on, by name, which are best kept in different banks."""

    a: str
    b: str
    sums: str
    reading: float
    """The part of the stage's cycles in which it reads both factors."""
    writing: float
    """And that in which the sums are accessed."""


class Preparation(NamedTuple):
    """Jobs that fill scratch before those of a tile. They are left out while the tiles along `axes` stay the same."""

    axes: Shape
    cycles: Callable[[Shape], float]
    """For a tile of that shape. The stage's estimate includes them."""
    jobs: Callable[[Shape, Sequence[Tensor], bool], Iterable[Job]]
    """As the stage's. The flag says whether the tile is the first of its sum."""


@dataclass(frozen=True)
class Stage:
    """One way to compute a layer. Its tiles may run in any order."""

    kernel: str
    """It names the choice in reports and in tuning results."""
    extents: Shape
    grains: Shape
    """Along each axis, a tile starts at a multiple of this."""
    operands: tuple[Operand, ...]
    cycles: Callable[[Shape], float]
    """An estimate for a tile of that shape, with all operands in the DTCM."""
    jobs: Callable[[Shape, Sequence[Tensor]], Iterable[Job]]
    """For a tile of that shape, given its part of each operand.

    A part that was copied to the DTCM has other strides, but elements that were neighbours still are.
    """
    routines: tuple[Routine, ...]
    bound: Bound = "overhead"
    """What takes most of `cycles`."""
    partial_jobs: Callable[[Shape, Sequence[Tensor], bool, bool], Iterable[Job]] | None = None
    """If given, the last axis is summed over. Where it is cut, its tiles run in order and take their jobs from here.

    The flags say whether a tile is the first and the last of its sum. Scratch keeps the sums from one to the next.
    """
    engine: EngineUse | None = None
    divided: Callable[[float], "Stage | None"] | None = None
    """The same, with up to that share of each stream as a late operand. The core and a DMA then both read memory."""
    preparations: tuple[Preparation, ...] = ()
