"""What each layer computes, in NumPy. Tests hold it equal to TFLite Micro, and each run is compared with it."""

from collections.abc import Iterator, Sequence
from functools import singledispatch
from itertools import product

import numpy as np

from coralsim.network import fixed_point
from coralsim.network.fixed_point import rescale
from coralsim.network.graph import (
    ADD_HEADROOM,
    Add,
    Array,
    Clamped,
    Convolution,
    Depthwise,
    Dequantize,
    Graph,
    Layer,
    Lookup,
    MatMul,
    Mean,
    Multiply,
    Pool,
    Quantize,
    Rearrange,
    Reshape,
    Shape,
    Softmax,
    Tensor,
    Weighted,
    Window,
)


def evaluate(graph: Graph, inputs: Sequence[Array]) -> dict[Tensor, Array]:
    """The value of every input and of every layer's output."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    for layer in graph.layers:
        values[layer.output] = apply(layer, [values[each] if each.data is None else each.data for each in layer.inputs])
    return values


def apply(layer: Layer, operands: Sequence[Array]) -> Array:
    result = _compute(layer, *operands)
    if isinstance(layer, Clamped):
        result = np.clip(result, *layer.clamp)
    return np.asarray(result).astype(layer.output.dtype).reshape(layer.output.shape)


@singledispatch
def _compute(layer: Layer, *operands: Array) -> Array:
    """The output's elements in order, in any shape and type, and not yet clamped."""
    raise NotImplementedError(type(layer))


def _centred(values: Array, tensor: Tensor, dtype: type = np.int64) -> Array:
    return values.astype(dtype) - tensor.zero_point


def _taps(window: Window, axis: int, inputs: int, outputs: int) -> Iterator[tuple[int, slice, slice]]:
    """Along rows (0) or columns (1): each tap, the inputs that it reads, and the outputs that it reaches."""
    stride = window.stride[axis]
    for tap in range(window.size[axis]):
        offset = tap * window.dilation[axis] - window.padding[2 * axis]
        first, last = max(0, -(offset // stride)), min(outputs - 1, (inputs - 1 - offset) // stride)
        if first <= last:
            yield tap, slice(first * stride + offset, last * stride + offset + 1, stride), slice(first, last + 1)


@_compute.register(Convolution)
@_compute.register(Depthwise)
def _convolve(layer: Weighted, values: Array) -> Array:
    # A float64 holds every such sum exactly, and only floats are multiplied by BLAS.
    image = _centred(values, layer.inputs[0], np.float64).reshape(layer.input_shape)
    if isinstance(layer, Depthwise):
        image = image.repeat(layer.depth_multiplier, axis=3)
    sums = np.zeros(layer.output_shape)
    axes = (_taps(layer.window, axis, image.shape[axis + 1], sums.shape[axis + 1]) for axis in (0, 1))
    for (row, read_rows, rows), (column, read_columns, columns) in product(*axes):
        read = image[:, read_rows, read_columns]
        if isinstance(layer, Depthwise):
            sums[:, rows, columns] += read * layer.weights[row, column]
        else:
            sums[:, rows, columns] += np.tensordot(read, layer.weights[:, row, column].astype(np.float64), (3, 1))
    scaled = fixed_point.rescale_channels(sums.astype(np.int64) + layer.bias, layer.multipliers, layer.shifts)
    return scaled + layer.output.zero_point


@_compute.register
def _multiply_matrices(layer: MatMul, left: Array, right: Array) -> Array:
    left, right = (
        _centred(values, tensor, np.float64).reshape(-1, *tensor.shape[-2:])
        for values, tensor in zip((left, right), layer.inputs, strict=True)
    )
    left = left.swapaxes(1, 2) if layer.left_transposed else left.reshape(-1, layer.rows, layer.depth)
    right = right.swapaxes(1, 2) if layer.right_transposed else right
    sums = np.stack([left[i] @ right[j] for i, j in layer.batches])
    return rescale(sums.astype(np.int64), layer.rescale) + layer.output.zero_point


def _slide(values: Array, window: Window, shape: Shape, combine: np.ufunc, start: int) -> Array:
    """Combines the taps of each window: along rows, then along columns."""
    for axis in (0, 1):
        values = values.swapaxes(0, axis + 1)
        result = np.full((shape[axis + 1], *values.shape[1:]), start, np.int64)
        for _, read, written in _taps(window, axis, len(values), len(result)):
            combine(result[written], values[read], out=result[written])
        values = result.swapaxes(0, axis + 1)
    return values


@_compute.register
def _pool(layer: Pool, values: Array) -> Array:
    if not layer.average:
        return _slide(values, layer.window, layer.output.shape, np.maximum, -128)
    sums, counts = (
        _slide(each, layer.window, layer.output.shape, np.add, 0) for each in (values, np.ones_like(values[..., :1]))
    )
    return np.asarray(np.sign(sums) * ((np.abs(sums) + counts // 2) // counts))


@_compute.register
def _mean(layer: Mean, values: Array) -> Array:
    sums = _centred(values, layer.inputs[0]).sum(layer.axes, keepdims=True)
    return rescale(sums, layer.rescale) + layer.output.zero_point


@_compute.register
def _add(layer: Add, *operands: Array) -> Array:
    a, b = (
        rescale(_centred(values, tensor) << ADD_HEADROOM, by)
        for values, tensor, by in zip(operands, layer.inputs, layer.input_rescales, strict=True)
    )
    return rescale(a - b if layer.subtract else a + b, layer.rescale) + layer.output.zero_point


@_compute.register
def _multiply(layer: Multiply, a: Array, b: Array) -> Array:
    return rescale(_centred(a, layer.inputs[0]) * _centred(b, layer.inputs[1]), layer.rescale) + layer.output.zero_point


@_compute.register
def softmax(layer: Softmax, values: Array) -> Array:
    """Where a row's exponentials add up to 512 or more, TFLite Micro aborts. Here each of its shares rounds to zero."""
    values = values.astype(np.int64)
    exponentials = layer.exponentials[values.max(-1, keepdims=True) - values].astype(np.int64)
    total = np.minimum(fixed_point.shift_right(exponentials, 12).sum(-1, keepdims=True), 1 << 28)
    length = np.frexp(total)[1].astype(np.int64)
    reciprocal = fixed_point.one_over_one_plus((total << 32 - length) - (1 << 31))
    return np.asarray(
        np.minimum(fixed_point.shift_right(fixed_point.multiply(exponentials, reciprocal), length + 3) - 128, 127)
    )


@_compute.register(Lookup)
@_compute.register(Dequantize)
def _look_up(layer: Lookup | Dequantize, values: Array) -> Array:
    return np.asarray(layer.table[values.view(np.uint8)])


@_compute.register
def _quantize(layer: Quantize, values: Array) -> Array:
    return np.searchsorted(layer.thresholds, values, side="right") + np.iinfo(layer.output.dtype).min


@_compute.register
def _reshape(layer: Reshape, values: Array) -> Array:
    return values


def _places(extents: Shape, offset: int, strides: Sequence[int]) -> Array:
    steps = np.ix_(*(np.arange(extent) * stride for extent, stride in zip(extents, strides, strict=True)))
    return np.asarray(sum(steps, offset))


@_compute.register
def _rearrange(layer: Rearrange, *operands: Array) -> Array:
    sources = {tensor: values.ravel() for tensor, values in zip(layer.inputs, operands, strict=True)}
    result = np.full(layer.output.size, layer.fill or 0, layer.output.dtype)
    for piece in layer.pieces:
        read = sources[piece.source][_places(piece.extents, piece.source_offset, piece.source_strides)]
        result[_places(piece.extents, piece.offset, piece.strides)] = read
    return result
