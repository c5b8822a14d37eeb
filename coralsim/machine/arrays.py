"""NumPy arrays to and from the guest's bytes. NumPy is imported only when an array is asked for."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from coralsim.errors import CoralsimError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


def bytes_of(data: Any) -> bytes:
    """An array in row-major order and little-endian, or anything bytes-like."""
    if hasattr(data, "dtype") and hasattr(data, "tobytes"):
        if data.dtype.hasobject or data.dtype.kind == "U":
            raise CoralsimError(f"an array of dtype {data.dtype} has no layout in the guest; use a numeric dtype")
        swapped = data.dtype.byteorder == ">" or data.dtype.names
        return bytes((data.astype(data.dtype.newbyteorder("<")) if swapped else data).tobytes())
    try:
        return memoryview(data).tobytes()
    except TypeError:
        raise CoralsimError(
            f"a value of type {type(data).__name__} has no size in bytes; "
            "pass bytes, or a NumPy value such as np.array(values, np.int32)"
        ) from None


def read_array(
    read: Callable[[int], bytes], dtype: "DTypeLike", shape: int | Sequence[int] | None, whole_size: int
) -> "NDArray[Any]":
    """An array of the bytes that `read(size)` gives. With no shape, it has `whole_size` bytes."""
    import numpy

    element = numpy.dtype(dtype)
    if element.hasobject or element.itemsize == 0:
        raise CoralsimError(f"the dtype {element} has no layout in the guest; use a numeric dtype")
    if shape is None:
        if whole_size % element.itemsize:
            raise CoralsimError(f"{whole_size} bytes are no whole number of {element}; pass a shape")
        shape = whole_size // element.itemsize
    lengths = [operator.index(length) for length in (shape if isinstance(shape, Sequence) else [shape])]
    if any(length < 0 for length in lengths):
        raise CoralsimError(f"the shape {shape} has a negative length")
    stored = element.newbyteorder("<") if element.byteorder == ">" or element.names else element
    return numpy.frombuffer(read(math.prod(lengths) * element.itemsize), stored).reshape(lengths).astype(element)
