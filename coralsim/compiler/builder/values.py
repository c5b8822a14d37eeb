"""Virtual registers, and the instructions that name them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.sizes import REGISTER_BYTES
from coralsim.isa.row import Row


@dataclass(frozen=True, eq=False)
class Scalar:
    """32 bits in an x register."""

    name: str = ""
    fixed: int | None = None
    """The register that it must be in."""


class Float(Scalar):
    """In a float register, for a `.vf` instruction. Whatever names one dispatches alone in its cycle."""


@dataclass(frozen=True, eq=False)
class Group:
    """Vector registers that are allocated together."""

    registers: int
    fixed: int | None = None


class Vector(NamedTuple):
    """Room for `lanes` elements, `first` registers into a group."""

    group: Group
    dtype: DType
    lanes: int
    first: int = 0

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def registers(self) -> int:
        return min(self.group.registers, registers_for(self.dtype, self.lanes))

    def part(self, index: int, lanes: int) -> "Vector":
        """One of its runs of so many lanes, each of which starts a register."""
        return self._replace(lanes=lanes, first=self.first + index * registers_for(self.dtype, lanes))

    def typed(self, dtype: DTypeLike) -> "Vector":
        """The same bytes, seen as another type."""
        return self._replace(dtype=np.dtype(dtype), lanes=self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize)


def registers_for(dtype: DType, lanes: int) -> int:
    return max(1, lanes * dtype.itemsize // REGISTER_BYTES)


@dataclass(frozen=True, eq=False)
class Label:
    name: str


ZERO, RECORD = Scalar("zero", 0), Scalar("record", 26)

Value = Scalar | Vector
Argument = Value | Label | int | str
Length = Scalar | int
Trips = Callable[[Mapping[str, Any]], float]
"""How often something runs, given the fields of a job."""


class Setting(NamedTuple):
    """The vector configuration that an instruction needs. A load or a store needs no `bits`."""

    length: Length
    lanes: int
    bits: int | None


@dataclass(eq=False)
class Instruction:
    """`text` has `{}` for each of `arguments`. One with a `label` is only a place."""

    text: str
    arguments: tuple[Argument, ...] = ()
    writes: tuple[Value, ...] = ()
    reads: tuple[Value, ...] = ()
    apart: tuple[Value, ...] = ()
    """Sources that may not share a register with the destination."""
    row: Row | None = None
    setting: Setting | None = None
    label: Label | None = None
    target: Label | None = None
    falls_through: bool = True
    unsettles: bool = False
    """Whether it changes the vector configuration in a way of its own."""
    transactions: float = 0
    """The rows of 16 bytes that it accesses."""
    nbytes: int = 4
    section: str = ""
    depth: int = 0
    field: str = ""
    """The field of the job that it loads."""
    comment: str = ""


@dataclass(eq=False)
class Region:
    """Instructions that run together, `trips` times for each time that those around them do."""

    trips: Trips
    items: list["Instruction | Region"] = field(default_factory=list)
    is_loop: bool = False

    def instructions(self) -> list[Instruction]:
        return [each for item in self.items for each in (item.instructions() if isinstance(item, Region) else [item])]
