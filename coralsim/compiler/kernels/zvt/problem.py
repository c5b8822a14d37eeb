"""A product with its axes and types as the unit needs them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coralsim.compiler.graph import Array, Layer, Reduce, Shape, Tensor
from coralsim.compiler.graph.expression import FLOAT32, INT8, INT16, INT32, UINT8
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.kernels.formula import Split, split
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.kernels.zvt import unit

LINES, WIDTH, COLUMNS = -3, -2, -1

# More weights than this are widened as they are needed, so that constants hardly grow.
_MOST_WIDENED = 16 * 1024


@dataclass(frozen=True, eq=False)
class Problem:
    """Every tensor has some outer axes, then lines, width and columns. The factors then have the depth.

    The last axis of the depth is the run, along which the elements of the left factor are neighbours.
    """

    product: Product
    types: tuple[DType, DType]
    """Of the left operands and of the right."""
    is_packed: bool
    """Whether the right operands are made in advance. The bias is then among them."""
    finish: Split
    output: Tensor
    left: Tensor
    right: Tensor
    loads: tuple[Tensor, ...]

    @property
    def shape(self) -> Shape:
        return self.output.shape

    @property
    def outer(self) -> int:
        return len(self.shape) + LINES

    @property
    def depth(self) -> Shape:
        return self.left.shape[len(self.shape) :]

    @property
    def panels(self) -> Tensor:
        """The right factor with no lines and width, and with the outer axes along which it only repeats cut to one."""
        return self.right[(*(slice(None if step else 1) for step in self.right.strides[: self.outer]), 0, 0)]

    @cached_property
    def bias(self) -> Array | None:
        return start if self.is_packed and (start := self.product.start()).any() else None


def is_steady(tensor: Tensor) -> bool:
    """Whether a load is the same in every row."""
    return not any(tensor.strides[LINES:COLUMNS])


def problems_of(layer: Layer) -> Iterator[Problem]:
    if not isinstance(layer, Reduce) or not layer.macs or not (product := Product.of(layer)):
        return
    other = Product.of(layer, swapped=True) if product.weights is None else None
    for each in filter(None, (product, other)):
        if types := _types(each, layer.term.dtype):
            yield _arranged(each, types)


def _arranged(product: Product, types: tuple[DType, DType]) -> Problem:
    is_packed = _can_pack(product, types)
    finish = split(product.finish if is_packed else product.result)
    batch, rows, rank = len(product.batch), len(product.rows), len(product.output.shape)
    order = *range(batch), *range(batch + rows, rank - 1), *range(batch, batch + rows), rank - 1

    def with_lines(tensor: Tensor) -> Tensor:
        return tensor.transposed(*order)[(*[slice(None)] * (rank - 2), *[None] * (rows == 1))]

    output, left, right, *loads = map(with_lines, (product.output, product.left[0], product.right[0], *finish.loads))
    if left.strides[-1] != 1 and left.shape[-1] > 1:
        left, right = (each[(*[slice(None)] * len(each.shape), None)] for each in (left, right))
    return Problem(product, types, is_packed, finish, output, left, right, tuple(loads))


def _types(product: Product, dtype: DType) -> tuple[DType, DType] | None:
    """Bytes stay bytes if their centres can be taken off in advance."""
    left, right, weights = product.left, product.right, product.weights
    types = left.tensor.dtype, right.tensor.dtype
    if dtype != INT32:
        return types if dtype == types[0] == types[1] == FLOAT32 else None
    for tensor, centre in left, right:
        is_byte = tensor.dtype in (INT8, UINT8) and np.iinfo(tensor.dtype).min <= centre <= np.iinfo(tensor.dtype).max
        if not is_byte and (tensor.dtype != INT16 or centre):
            return None
    if INT16 in types:
        return INT16, INT16
    if not right.centre and (not left.centre or _can_pack(product, types)):
        return types
    fits = weights is not None and -128 <= int(weights.min()) - right.centre <= int(weights.max()) - right.centre < 128
    return (types[0], INT8) if fits and _can_pack(product, types) else (INT16, INT16)


def _can_pack(product: Product, types: tuple[DType, DType]) -> bool:
    weights = product.weights
    if weights is None or types[0] != product.left.tensor.dtype:
        return False
    if types[1].itemsize > weights.itemsize and weights.size > _MOST_WIDENED:
        return False
    return types[0] == FLOAT32 or int(np.abs(product.start().astype(np.int64)).max()) <= unit.LARGEST_BIAS
