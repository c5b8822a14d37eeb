"""The least and the greatest value that an integer expression can have."""

from collections.abc import Callable
from itertools import product

import numpy as np

from coralsim.compiler.graph import Expression
from coralsim.compiler.graph.tensor import DType

Range = tuple[int, int]

# A larger constant is not worth a look.
_MOST_SCANNED = 1 << 16
# Each of these takes its extremes at the corners of its operands' ranges.
_AT_CORNERS: dict[str, Callable[..., int]] = {
    "add": int.__add__,
    "subtract": int.__sub__,
    "multiply": int.__mul__,
    "minimum": min,
    "maximum": max,
    "shift_left": lambda value, bits: value << min(max(bits, 0), 64),
    "shift_right": lambda value, bits: value >> max(bits, 0),
    "cast": int,
}


def range_of_type(dtype: DType) -> Range:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def fits(values: Range, dtype: DType) -> bool:
    least, most = range_of_type(dtype)
    return least <= values[0] and values[1] <= most


class Ranges(dict[Expression, Range]):
    """`total` is the range of a reduction's total."""

    def __init__(self, total: Range | None = None) -> None:
        self._total = total

    def __missing__(self, node: Expression) -> Range:
        found = self._unwrapped(node)
        self[node] = found if found and fits(found, node.dtype) else range_of_type(node.dtype)
        return self[node]

    def _unwrapped(self, node: Expression) -> Range | None:
        if node.operation == "number":
            return int(node.value), int(node.value)
        if node.operation == "total":
            return self._total
        if node.operation in ("load", "lookup"):
            data = node.value.distinct().data
            return (int(data.min()), int(data.max())) if data is not None and data.size <= _MOST_SCANNED else None
        if any(each.dtype.kind == "f" for each in node.operands):
            return None
        ranges = [self[each] for each in node.operands]
        if node.operation == "multiply_fraction":
            # The factor is less than 1.
            return -(most := max(map(abs, ranges[0]))), most
        if node.operation not in _AT_CORNERS:
            return None
        corners = [_AT_CORNERS[node.operation](*corner) for corner in product(*ranges)]
        return min(corners), max(corners)
