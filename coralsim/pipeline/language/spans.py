"""Ranges of indices that move with the loop, and how a window of them lies in memory."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from coralsim.compiler.sizes import ceil_div
from coralsim.errors import CoralsimError


def positive(value: Any, what: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise CoralsimError(f"{what} must be a whole number of at least 1, not {value!r}")
    return operator.index(value)


class Axis(NamedTuple):
    """One loop of the nest, of which depth 0 is the outermost."""

    depth: int
    name: str
    extent: int
    tile: int

    @property
    def tiles(self) -> int:
        return ceil_div(self.extent, self.tile)

    @property
    def last_size(self) -> int:
        return self.extent - (self.tiles - 1) * self.tile


@dataclass(frozen=True)
class Span:
    """The indices that one dimension covers in a step. A sum of spans covers every sum of their indices.

    So `i` is the present tile of axis i, `i + 1` is the same shifted, and `i + range(-1, 2)` has a halo.
    """

    offset: int
    length: int
    axes: tuple[Axis, ...] = ()

    def __add__(self, other: "Span | range | int") -> "Span":
        added = as_span(other)
        if set(self.axes) & set(added.axes):
            raise CoralsimError(f"cannot add {self} and {added}: an index may use each axis only once")
        return Span(self.offset + added.offset, self.length + added.length - 1, tuple(sorted(self.axes + added.axes)))

    __radd__ = __add__

    def __sub__(self, amount: int) -> "Span":
        return self + -amount

    def __str__(self) -> str:
        fixed = f"{self.offset}:{self.offset + self.length}" if self.length > 1 else str(self.offset)
        names = [axis.name for axis in self.axes]
        if names and fixed != "0":
            names.append(f"({fixed})" if self.length > 1 else fixed)
        return "+".join(names).replace("+-", "-") or fixed

    @property
    def size(self) -> int:
        """Its size in a full tile."""
        return self.length + sum(axis.tile - 1 for axis in self.axes)

    @property
    def ragged(self) -> tuple[Axis, ...]:
        """The axes whose last tile makes it shorter."""
        return tuple(axis for axis in self.axes if axis.extent % axis.tile)

    @property
    def end(self) -> int:
        """One past the highest index of any step."""
        return self.offset + self.length + sum(axis.extent - 1 for axis in self.axes)

    def overhang(self, extent: int) -> int:
        """The most indices that any step can have outside a dimension of this extent."""
        return max(-self.offset, 0) + max(self.end - extent, 0)


def as_span(index: Span | range | int) -> Span:
    if isinstance(index, Span):
        return index
    if isinstance(index, range) and index.step == 1 and index:
        return Span(index.start, len(index))
    if hasattr(index, "__index__"):
        return Span(operator.index(index), 1)
    raise CoralsimError(f"an index is an axis, a number, a range with step 1, or a sum of these; not {index!r}")


@dataclass(frozen=True)
class Run:
    """`factor` items for each index of `span`, `strides` bytes apart in each of the memories concerned."""

    span: Span
    strides: tuple[int, ...]
    factor: int = 1
    limit: int | None = None  # the extent of the dimension, where the span could reach outside it

    @property
    def overhang(self) -> int:
        return 0 if self.limit is None else self.span.overhang(self.limit)

    @property
    def size(self) -> int:
        return self.span.size * self.factor

    @property
    def is_fixed(self) -> bool:
        return not self.span.ragged and not self.overhang

    def size_in(self, shortfalls: Mapping[Axis, int]) -> int:
        """Its size in a step whose tiles are short by these amounts."""
        return self.size - self.factor * sum(shortfalls.get(axis, 0) for axis in self.span.axes)

    def matches(self, other: "Run") -> bool:
        """Whether the two are of one size in every step."""
        same_edges = self.span.ragged == other.span.ragged and (self.factor == other.factor or not self.span.ragged)
        return self.size == other.size and same_edges


def merge(runs: Iterable[Run]) -> list[Run]:
    """The same items in the fewest nested runs. Both lists have the innermost first."""
    merged: list[Run] = []
    for run in runs:
        inner = merged[-1] if merged else None
        if inner and run.size == 1 and run.is_fixed:
            continue
        if inner and inner.is_fixed and run.strides == tuple(inner.size * stride for stride in inner.strides):
            merged[-1] = replace(run, strides=inner.strides, factor=run.factor * inner.size)
        else:
            merged.append(run)
    return merged
