"""The one template for products on the vector unit, as the choices that make a routine of it.

A block is a few rows of sums, each a vector. In a step, one vector of the *shared* factor is multiplied into every row,
by that row's *own* factor. In a convolution the rows are pixels, each with a scalar of its own, and the shared vector
is a weight for each channel. With few channels it is the other way round. In a depthwise layer both are vectors.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from coralsim.compiler.builder import Builder, Scalar, Vector
from coralsim.compiler.graph.expression import INT16
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.kernels.formula import Formula
from coralsim.compiler.kernels.walk import Access
from coralsim.isa.row import Row


class Side(NamedTuple):
    """A factor."""

    access: Access
    is_centred: bool
    """Whether a zero point must be taken off it."""
    has_runs: bool
    """Whether the elements of a turn are neighbours, so that one load brings several."""


class Turn(NamedTuple):
    """The steps of the innermost loop: for each of some elements, each of some taps.

    A row's taps are those of the row before, moved on by `stride`. So neighbouring rows load what they share only once.
    """

    elements: int
    taps: int = 1
    stride: int = 1

    @property
    def tap_order(self) -> list[int]:
        """Taps that share a load follow each other."""
        return sorted(range(self.taps), key=lambda tap: tap % self.stride)

    @property
    def steps(self) -> list[tuple[int, int]]:
        return [(element, tap) for element in range(self.elements) for tap in self.tap_order]


class Load(NamedTuple):
    """An operand of the epilogue, or the start of the sums."""

    access: Access
    home: Literal["tensor", "panel", "records"]
    """Constants are packed, so that one pointer reaches them all: a strip's vectors in a panel, and a row's scalars in
    a record."""
    is_steady: bool
    """Whether it is the same in every row."""


DotCode = Callable[[Builder, Vector, Vector, Scalar], object]


class Dot(NamedTuple):
    """A plug-in's code that adds products to the sums, and the instructions that it may name."""

    code: DotCode
    rows: tuple[Row, ...]


class Design(NamedTuple):
    """All that a routine depends on."""

    lanes: int
    rows: int
    levels: tuple[str, ...]
    """The loops around a block, outermost first. "width" goes over strips, and "rows" over blocks."""
    depth: int
    """How many loops lead through the turns."""
    turn: Turn
    own: Side
    shared: Side
    gather: tuple[int, int] | None
    """If the shared factor is first copied to scratch: the elements of each turn of that, and how many loops."""
    weight_bits: int
    """Of the shared factor, if that is in the panel."""
    group: int
    """How many products of bytes are added in 16 bits before they are widened. With 0, each goes straight to a sum."""
    start: Load
    loads: tuple[Load, ...]
    finish: Formula
    output: Access
    has_neighbouring_rows: bool
    """In the output."""
    dot: Dot | None = None

    @property
    def dtype(self) -> DType:
        return self.start.access.dtype

    @property
    def widens_first(self) -> bool:
        """Whether scratch holds 16 bits for each byte of the shared factor, with its zero point taken off."""
        return bool(self.gather) and not self.group and self.shared.access.dtype.itemsize == 1

    @property
    def packed_dtype(self) -> DType:
        """The type of the shared factor in a panel or in scratch."""
        return INT16 if self.widens_first else self.shared.access.dtype

    @property
    def stack(self) -> int:
        """How many rows lie end to end in one vector. The core takes a long instruction as quickly as a short one."""
        return self.copies if self.rows % 2 == 0 else 1

    @property
    def copies(self) -> int:
        """How often the panel repeats each load, so that rows can be stacked."""
        is_alike = all(each.access.spacing for each in (self.start, *self.loads))
        is_short = self.group and self.weight_bits and self.lanes == 16 and self.own.access.spacing <= 1
        return 2 if is_short and is_alike else 1

    @property
    def spare_registers(self) -> int:
        """Beside the sums, their groups, and what the own factor may take."""
        own = 3 * self.own.access.dtype.itemsize * bool(self.own.access.spacing)
        return 32 - (4 * self.rows + 2 * max(2, self.rows) * bool(self.group) + own) * self.lanes // 16

    @property
    def stores_segments(self) -> bool:
        """Whether one instruction stores all rows of a block."""
        return self.has_neighbouring_rows and 1 < self.rows <= 128 // (self.lanes * self.output.dtype.itemsize)

    @property
    def in_records(self) -> list[Load]:
        return [each for each in (self.start, *self.loads) if each.home == "records"]

    @property
    def offsets(self) -> dict[str, int]:
        """Where each load lies in the panel, and after them the weights."""
        offsets, end = {}, 0
        for each in self.start, *self.loads:
            if each.home == "panel":
                offsets[each.access.name] = end
                end += self.lanes * self.copies * each.access.dtype.itemsize
        return offsets | {"weights": end}
