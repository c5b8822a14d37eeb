"""Tensors in DRAM, buffers in the DTCM, and windows on either."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod
from types import EllipsisType

from coralsim.compiler.sizes import ROW_BYTES, round_up
from coralsim.config import Config, Region
from coralsim.errors import CoralsimError
from coralsim.pipeline.language.spans import Axis, Run, Span, as_span, merge

ITEM_BYTES = {"int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "int32": 4, "uint32": 4, "float32": 4}
TENSOR_ALIGNMENT = 64

Index = Span | range | int | slice | EllipsisType


@dataclass(frozen=True, eq=False)
class Storage:
    """A row-major array, indexed by the `spans` that it holds."""

    name: str
    dtype: str
    spans: tuple[Span, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(span.size for span in self.spans)

    @property
    def item_bytes(self) -> int:
        return ITEM_BYTES[self.dtype]

    @cached_property
    def size(self) -> int:
        """Its size in bytes."""
        return prod(self.shape) * self.item_bytes

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return tuple(prod(self.shape[index + 1 :]) * self.item_bytes for index in range(len(self.spans)))

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"

    def __getitem__(self, indices: Index | tuple[Index, ...]) -> "Window":
        """`:` is all of a dimension, and `...` alone is everything."""
        if indices is ...:
            return Window(self, self.spans)
        given = indices if isinstance(indices, tuple) else (indices,)
        if len(given) != len(self.spans):
            raise CoralsimError(f"{self.name} is {self}, so it takes {len(self.spans)} indices, not {len(given)}")
        return Window(self, tuple(self._span(index, whole) for index, whole in zip(given, self.spans, strict=True)))

    def _span(self, index: Index, whole: Span) -> Span:
        if index == slice(None):
            return whole
        if isinstance(index, slice | EllipsisType):
            raise CoralsimError(f"in an index of {self.name}, write : for a whole dimension, or range(start, stop)")
        return as_span(index)


class Tensor(Storage):
    """An array in DRAM, whose name is a symbol of the program."""


class Buffer(Storage):
    """Room in the DTCM for one tile, in each of its slots."""


@dataclass(frozen=True)
class Window:
    storage: Storage
    spans: tuple[Span, ...]

    def __str__(self) -> str:
        if isinstance(self.storage, Buffer) and self.spans == self.storage.spans:
            return self.storage.name
        return f"{self.storage.name}[{', '.join(map(str, self.spans))}]"

    @property
    def axes(self) -> set[Axis]:
        return {axis for span in self.spans for axis in span.axes}

    @cached_property
    def starts(self) -> list[Span]:
        """Each span, counted from the first element that the storage holds."""
        return [
            Span(span.offset - held.offset, span.length, tuple(axis for axis in span.axes if axis not in held.axes))
            for span, held in zip(self.spans, self.storage.spans, strict=True)
        ]

    @property
    def offset(self) -> int:
        """The offset in bytes of its first element, in the first step."""
        return sum(start.offset * stride for start, stride in zip(self.starts, self.storage.strides, strict=True))

    @property
    def strides(self) -> list[tuple[Axis, int]]:
        """The axes that move it in its storage, each with the bytes to an index."""
        pairs = zip(self.starts, self.storage.strides, strict=True)
        return [(axis, stride) for start, stride in pairs for axis in start.axes]

    @property
    def alignment(self) -> int:
        """The alignment that its first element has in every step."""
        return gcd(ROW_BYTES, self.offset, *(axis.tile * stride for axis, stride in self.strides))

    @property
    def is_inside(self) -> bool:
        return all(
            set(held.axes) <= set(span.axes) and not start.overhang(held.length)
            for span, start, held in zip(self.spans, self.starts, self.storage.spans, strict=True)
        )

    @cached_property
    def columns(self) -> Run:
        return Run(self.spans[-1], self.storage.strides[-1:])

    @cached_property
    def rows(self) -> Run:
        """All dimensions but the last, as the rows of a matrix."""
        leading = zip(self.spans[:-1], self.storage.strides, strict=False)
        runs = merge(reversed([Run(span, (stride,)) for span, stride in leading if span.size > 1]))
        if len(runs) > 1:
            raise CoralsimError(f"the rows of {self} are not evenly spaced in every tile, so it is not a matrix")
        return runs[0] if runs else Run(Span(0, 1), (self.storage.size,))


def tensor_regions(tensors: list[Tensor], config: Config, gap: int = 0) -> dict[Storage, Region]:
    """Each goes in the EXTMEM while there is room, and otherwise in the DDR. `gap` bytes follow each."""
    free = {region: region.size for region in (config.extmem, config.ddr)}
    regions: dict[Storage, Region] = {}
    for tensor in tensors:
        size = round_up(tensor.size + gap, TENSOR_ALIGNMENT)
        region = next((each for each, room in free.items() if size <= room), None)
        if region is None:
            raise CoralsimError(
                f"{tensor.name} is {tensor}, or {tensor.size:,} bytes, and the DRAM has room left for "
                f"{max(free.values()):,}: use a smaller shape"
            )
        free[region] -= size
        regions[tensor] = region
    return regions
