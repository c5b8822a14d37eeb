"""Generated code is a few routines and a table of jobs for them, so that a large model fits in an 8 KiB ITCM.

A job is a record of words: its routine, its own size, and that routine's fields. A routine finds the record at s10 and
never writes it. It may change every register but s10, s11, sp, gp and tp, and leaves `vxrm` at 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from coralsim.compiler.graph import Storage, Tensor

HEADER_BYTES = 8
MOST_RECORD_BYTES = 256
CYCLES_PER_JOB = 25
"""To reach a routine and come back, beside loading its fields."""

SLACK = 64
"""Kernels may load this far past an operand, so nothing that an engine is writing may lie there."""


class Address(NamedTuple):
    """So many bytes into a storage, which lies at a multiple of 16."""

    storage: Storage
    offset: int = 0

    @classmethod
    def of(cls, tensor: Tensor) -> "Address":
        return cls(tensor.storage, tensor.offset * tensor.dtype.itemsize)

    def plus(self, offset: int) -> "Address":
        return Address(self.storage, self.offset + offset)


Word = int | Address


@dataclass(frozen=True, eq=False)
class Symbol(Storage):
    """What lies at the label of its name."""


def address_of(label: str) -> Address:
    return Address(Symbol(label, np.dtype(np.uint8), 0))


@dataclass(frozen=True, eq=False)
class Table(Storage):
    """Constant words, some of which are addresses. It lies at a multiple of 32, as descriptors must."""

    words: list[Word] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, name: str, size: int) -> "Table":
        """Its maker then appends the words, which may point into it."""
        return cls(name, np.dtype(np.uint32), size)

    @property
    def is_constant(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Routine:
    """`lines` is assembly that can lie at any address. Its labels begin with `.L`, and need be unique in it alone."""

    name: str
    purpose: str
    lines: tuple[str, ...] = field(repr=False)
    fields: tuple[str, ...]
    nbytes: int

    def __eq__(self, other: object) -> bool:
        """Equal code is emitted once."""
        return self is other or (isinstance(other, Routine) and self.lines == other.lines)

    def __hash__(self) -> int:
        return self.nbytes

    builder: Any = field(default=None, repr=False)
    """What wrote it, for the search that reorders its instructions."""

    def job(self, values: Mapping[str, Word] | None = None, /, **more: Word) -> "Job":
        """Values that it has no field for are left out."""
        given = {**(values or {}), **more}
        return Job(self, tuple(given[name] for name in self.fields))


class Job(NamedTuple):
    routine: Routine
    values: tuple[Word, ...]

    @property
    def nbytes(self) -> int:
        return HEADER_BYTES + 4 * len(self.values)
