"""Memory, and strided views of it. A reshape, a slice, a transpose, a broadcast and a sliding window are all views."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
DType = np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Storage:
    """`size` elements, which equal only themselves. `name` may come from a file, and so is untrusted text."""

    name: str
    dtype: DType
    size: int
    data: Array | None = field(default=None, repr=False)
    """The elements of a constant, or those that state starts with."""
    is_state: bool = False
    """Whether it keeps its elements from one call to the next."""
    is_opaque: bool = False
    """Whether it is a constant that is used as it lies, so that one plan serves all layers that differ only in such."""

    @property
    def is_constant(self) -> bool:
        return self.data is not None and not self.is_state

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True, eq=False)
class Packed(Storage):
    """Constants in a kernel's own layout, which are made only if that kernel is chosen. Equal keys mean equal bytes."""

    key: Hashable = None
    make: Callable[[], Array] = field(default=lambda: np.zeros(0), repr=False)

    @property
    def is_constant(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Packed) and self.key == other.key

    @cached_property
    def _hash(self) -> int:
        return hash(self.key)

    def __hash__(self) -> int:
        return self._hash


def dense_strides(shape: Sequence[int]) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Tensor:
    """Its element `index` is element `offset + index . strides` of the storage. A stride may be 0 or negative."""

    storage: Storage
    shape: Shape
    strides: Shape
    offset: int = 0

    def __post_init__(self) -> None:
        # The stride of an axis of one element means nothing, so equal views must not differ in it.
        if 1 in self.shape:
            strides = tuple(stride * (size != 1) for size, stride in zip(self.shape, self.strides, strict=True))
            object.__setattr__(self, "strides", strides)

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: DTypeLike, name: str = "") -> "Tensor":
        return cls(Storage(name, np.dtype(dtype), prod(shape)), tuple(shape), dense_strides(shape))

    @classmethod
    def over(cls, storage: Storage) -> "Tensor":
        """All its elements, along one axis."""
        return cls(storage, (storage.size,), (1,))

    @classmethod
    def constant(cls, values: ArrayLike, name: str = "", is_opaque: bool = False) -> "Tensor":
        array = np.asarray(values)
        storage = Storage(name, array.dtype, array.size, array.ravel(), is_opaque=is_opaque)
        return cls(storage, array.shape, dense_strides(array.shape))

    @classmethod
    def packed(cls, shape: Sequence[int], dtype: DTypeLike, key: Hashable, make: Callable[[], Array]) -> "Tensor":
        """A constant that `make` packs on demand. Only a stage may use one, since it has no `data`."""
        storage = Packed("", np.dtype(dtype), prod(shape), key=(tuple(shape), key), make=make)
        return cls(storage, tuple(shape), dense_strides(shape))

    @classmethod
    def state(cls, values: Array, name: str = "") -> "Tensor":
        """Memory that outlives a call, and holds `values` at first and after a reset."""
        return cls(
            Storage(name, values.dtype, values.size, values.ravel(), True), values.shape, dense_strides(values.shape)
        )

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def byte_strides(self) -> Shape:
        return tuple(stride * self.dtype.itemsize for stride in self.strides)

    @property
    def data(self) -> Array | None:
        """The elements, if they are constant and not opaque."""
        data = self.storage.data
        return None if data is None or self.storage.is_state or self.storage.is_opaque else self.within(data)

    @property
    def is_dense(self) -> bool:
        """Whether its elements follow each other in order."""
        return self == Tensor(self.storage, self.shape, dense_strides(self.shape), self.offset)

    @property
    def is_whole(self) -> bool:
        return self.size == self.storage.size and self.is_dense

    @property
    def extent(self) -> range:
        """The range from the first to the last element of the storage that it touches."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        before = sum(reach for reach in reaches if reach < 0)
        return range(self.offset + before, self.offset + sum(reaches) - before + 1)

    def within(self, elements: Array) -> Array:
        """This tensor as a NumPy view of the storage's elements."""
        return np.ndarray(self.shape, self.dtype, elements.data, self.offset * self.dtype.itemsize, self.byte_strides)

    def __getitem__(self, index: int | slice | tuple[int | slice | None, ...] | None) -> "Tensor":
        """NumPy's basic indexing, with no `...`."""
        axes = zip(self.shape, self.strides, strict=True)
        kept, offset = [], self.offset
        for each in index if isinstance(index, tuple) else (index,):
            if each is None:
                kept.append((1, 0))
                continue
            size, stride = next(axes)
            if isinstance(each, slice):
                taken = range(size)[each]
                kept.append((len(taken), taken.step * stride))
                offset += taken.start * stride
            else:
                offset += range(size)[each] * stride
        return self._with_axes([*kept, *axes], offset)

    def sliced(self, axis: int, start: int, stop: int, step: int = 1) -> "Tensor":
        return self[(*[slice(None)] * (axis % len(self.shape)), slice(start, stop, step))]

    def transposed(self, *order: int) -> "Tensor":
        """The axes that `order` leaves out follow as they were."""
        order = (*order, *(axis for axis in range(len(self.shape)) if axis not in order))
        return self._with_axes([(self.shape[axis], self.strides[axis]) for axis in order], self.offset)

    def broadcast_to(self, shape: Shape) -> "Tensor":
        if shape == self.shape:
            return self
        if np.broadcast_shapes(self.shape, shape) != shape:
            raise ValueError(f"{self.shape} does not broadcast to {shape}")
        return Tensor(self.storage, shape, (0,) * (len(shape) - len(self.shape)) + self.strides, self.offset)

    def distinct(self) -> "Tensor":
        """This tensor, with each axis along which it only repeats cut to one element."""
        shape = tuple(size if stride else 1 for size, stride in zip(self.shape, self.strides, strict=True))
        return Tensor(self.storage, shape, self.strides, self.offset)

    def windows(self, axis: int, size: int, stride: int = 1, dilation: int = 1) -> "Tensor":
        """`axis` then counts the windows that fit along it, and a new last axis their taps."""
        axes = list(zip(self.shape, self.strides, strict=True))
        length, step = axes[axis]
        axes[axis] = (length - (size - 1) * dilation - 1) // stride + 1, step * stride
        return self._with_axes([*axes, (size, step * dilation)], self.offset)

    def reshaped(self, shape: Sequence[int]) -> "Tensor | None":
        """The same elements in the same order, if a view can give them. `Draft.reshape` copies where none can."""
        assert prod(shape) == self.size
        runs = [(size, stride) for size, (stride,) in merged_axes(self.shape, [self.strides])]
        strides = []
        left = step = 1
        for size in reversed(shape):
            if left == 1 and runs:
                left, step = runs.pop()
            if left % size:
                return None
            strides.append(step)
            left, step = left // size, step * size
        return Tensor(self.storage, tuple(shape), tuple(reversed(strides)), self.offset)

    def _with_axes(self, axes: Sequence[tuple[int, int]], offset: int) -> "Tensor":
        return Tensor(self.storage, tuple(size for size, _ in axes), tuple(stride for _, stride in axes), offset)


def merged_axes(shape: Shape, strides: Iterable[Shape]) -> list[tuple[int, Shape]]:
    """The fewest axes that walk several views of one shape alike: each one's size, and its stride in each view."""
    axes: list[tuple[int, Shape]] = []
    for size, *steps in zip(shape, *strides, strict=False):
        if axes and axes[-1][1] == tuple(size * step for step in steps):
            axes[-1] = axes[-1][0] * size, tuple(steps)
        elif size > 1:
            axes.append((size, tuple(steps)))
    return axes
