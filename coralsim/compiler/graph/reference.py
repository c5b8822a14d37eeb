"""What a graph computes, in NumPy. Each run of generated code is compared with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod
from string import ascii_letters

import numpy as np
from numpy.typing import DTypeLike

from coralsim.compiler.graph.expression import INT32, Expression, load, tensors_of
from coralsim.compiler.graph.layers import External, Factor, Gather, Graph, If, Layer, Map, Reduce, While
from coralsim.compiler.graph.tensor import Array, DType, Storage, Tensor

# A layer is computed in parts of at most this many elements.
_MOST_ELEMENTS = 1 << 21


class Values(dict[Storage, Array]):
    """The elements of each storage, which start as its data, or as zeros."""

    def __missing__(self, storage: Storage) -> Array:
        if storage.data is not None and storage.is_constant:
            return storage.data
        self[storage] = np.zeros(storage.size, storage.dtype) if storage.data is None else storage.data.copy()
        return self[storage]

    def of(self, tensor: Tensor) -> Array:
        return tensor.within(self[tensor.storage])


def call(graph: Graph, inputs: Sequence[Array], values: Values | None = None) -> list[Array]:
    """The outputs of one call. Give the same `values` again to keep the state."""
    values = Values() if values is None else values
    for end, array in zip(graph.inputs, inputs, strict=True):
        values.of(end.tensor)[...] = array
    for layer in graph.layers:
        run(layer, values)
    return [values.of(end.tensor).copy() for end in graph.outputs]


def run(layer: Layer, values: Values) -> int:
    """Return the MACs that it took."""

    def block(layers: Sequence[Layer]) -> int:
        return sum(run(each, values) for each in layers)

    match layer:
        case Map():
            _compute(layer, values)
        case Gather():
            indices = values.of(layer.indices).clip(0, layer.table.shape[0] - 1)
            if layer.scatters:
                values.of(layer.table)[indices] = values.of(layer.rows)
            else:
                values.of(layer.rows)[...] = values.of(layer.table)[indices]
        case External():
            block(layer.expected)
        case If():
            return block(layer.blocks[not values.of(layer.flag).item()])
        case While():
            macs = block(layer.blocks[0])
            while values.of(layer.flag).item():
                macs += block(layer.blocks[1] + layer.blocks[0])
            return macs
    return layer.macs


def _compute(layer: Map, values: Values) -> None:
    if isinstance(layer, Reduce) and layer.in_nibbles and layer.in_nibbles[1].distinct().size <= _MOST_ELEMENTS:
        # With its weights unpacked first, it is a product like any other.
        weights = _unpacked(*layer.in_nibbles[1:], values)
        layer = replace(layer, term=layer.term.operands[0] * load(weights).cast(INT32))
    shape, known = layer.output.shape, {}
    terms = prod(layer.depth) if isinstance(layer, Reduce) else 1
    factors = layer.factors if isinstance(layer, Reduce) else None
    largest = max(each.tensor.distinct().size for each in factors) if factors else prod(shape) * terms
    if largest > _MOST_ELEMENTS and prod(shape) > 1:
        axis = shape.index(max(shape))
        for start, stop in (0, shape[axis] // 2), (shape[axis] // 2, shape[axis]):
            _compute(layer.moved(lambda tensor: tensor.sliced(axis, start, stop)), values)  # noqa: B023
        return
    with np.errstate(all="ignore"):
        if isinstance(layer, Reduce):
            combined = _products(factors, layer, values) if factors else _combined(layer, values)
            known = {node: combined for node in layer.result.nodes if node.operation == "total"}
        values.of(layer.output)[...] = evaluate(layer.result, values, known)


def _unpacked(pairs: Tensor, scales: Tensor, values: Values) -> Tensor:
    """In int16, with the lanes still neighbours: NumPy is slow along a last axis of two elements."""
    order = sorted(range(len(pairs.shape) - 1), key=lambda axis: -pairs.strides[axis])
    order.insert(max(0, sum(map(bool, pairs.strides)) - 1), len(order))
    packed, factors = (values.of(each.distinct()).transpose(order) for each in (pairs, scales))
    nibbles = np.concatenate([packed << 4 >> 4, packed >> 4], order.index(len(order) - 1))
    weights = Tensor.constant(nibbles * factors.astype(np.int16))
    return weights.transposed(*np.argsort(order).tolist()).broadcast_to(pairs.shape)


def _combined(layer: Reduce, values: Values) -> Array:
    terms = np.broadcast_to(evaluate(layer.term, values), tensors_of(layer.term)[0].shape)
    axes = tuple(range(len(layer.output.shape), terms.ndim))
    combine: np.ufunc = getattr(np, layer.combine)
    return np.asarray(combine.reduce(terms, axes, np.float64 if terms.dtype.kind == "f" else None)).astype(terms.dtype)


def _products(factors: tuple[Factor, Factor], layer: Reduce, values: Values) -> Array:
    """A float64 holds each sum of narrow integers exactly, and BLAS multiplies only floats."""
    shape, dtype = factors[0].tensor.shape, layer.term.dtype
    is_wide = dtype.kind != "f" and sum(each.tensor.dtype.itemsize for each in factors) > 4
    # BLAS needs its factors in order, which pays only if their elements are used more than once.
    by_blas = all(each.tensor.distinct().size < prod(shape) for each in factors)
    exact: DTypeLike = np.int64 if is_wide else np.float64
    arrays = [
        np.subtract(values.of(tensor.distinct()).squeeze(), centre, dtype=exact, order="C" if by_blas else "K")
        for tensor, centre in factors
    ]
    left, right = (
        "".join(ascii_letters[axis] for axis, step in enumerate(each.tensor.strides) if step) for each in factors
    )
    sizes = [size if ascii_letters[axis] in left + right else 1 for axis, size in enumerate(shape)]
    rank = len(layer.output.shape)
    kept = "".join(letter for letter in ascii_letters[:rank] if letter in left + right)
    sums = np.einsum(f"{left},{right}->{kept}", *arrays, optimize=by_blas)
    sums = sums * (prod(shape[rank:]) // prod(sizes[rank:]))
    return np.asarray(sums if dtype.kind == "f" else sums.astype(np.int64)).astype(dtype).reshape(sizes[:rank])


def evaluate(root: Expression, values: Values, known: Mapping[Expression, Array] | None = None) -> Array:
    """It may have fewer elements than the layer, to which it then broadcasts. `known` stands in for those nodes."""
    found = dict(known or {})
    needed = {root}
    for node in reversed(root.nodes):
        if node in needed and node not in found:
            needed.update(node.operands)
    for node in root.nodes:
        if node in needed and node not in found:
            found[node] = np.asarray(_value(node, [found[each] for each in node.operands], values)).astype(
                node.dtype, copy=False
            )
    return found[root]


def _value(node: Expression, operands: list[Array], values: Values) -> object:
    match node.operation:
        case "number":
            return node.value
        case "load":
            return values.of(node.value.distinct())
        case "lookup":
            return values.of(node.value)[operands[0].view(f"u{operands[0].itemsize}")]
        case "bits":
            return operands[0].view(node.dtype)
        case "cast":
            return _to_int32(operands[0]) if operands[0].dtype.kind == "f" else operands[0]
        case "saturate":
            return _saturated(operands[0].astype(np.int64), node.dtype)
    return _OPERATIONS[node.operation](*operands)


def _saturated(values: Array, dtype: DType) -> Array:
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max)


def _to_int32(values: Array) -> Array:
    return _saturated(np.where(np.isnan(values), np.inf, values).astype(np.float64), INT32).astype(np.int32)


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else np.where(b == 0, -1, (_wide(a) - np.fmod(_wide(a), b)) // b)


def _wide(values: Array) -> Array:
    return values.astype(np.int64)


def _shift_nearest(a: Array, bits: Array | int) -> Array:
    return np.asarray((_wide(a) + (np.int64(1) << bits >> 1)) >> bits)


_OPERATIONS: dict[str, Callable[..., object]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "multiply_add": lambda a, b, c: a.astype(np.float64) * b + c,
    "absolute": np.abs,
    "square_root": np.sqrt,
    "minimum": np.fmin,
    "maximum": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "less": np.less,
    "less_or_equal": np.less_equal,
    "equal": np.equal,
    "unequal": np.not_equal,
    "where": np.where,
    "nearest": lambda a: _to_int32(np.rint(a)),
    "add_saturating": lambda a, b: _saturated(_wide(a) + b, a.dtype),
    "multiply_high": lambda a, b: _wide(a) * b >> 8 * a.itemsize,
    "multiply_fraction": lambda a, b: _saturated(_shift_nearest(_wide(a) * b, 8 * a.itemsize - 1), a.dtype),
    "shift_nearest": _shift_nearest,
    "shift_away": lambda a, bits: _shift_nearest(_wide(a) - ((a < 0) & (bits > 0)), bits),
}
