"""Rewrites a layer as layers that the kernels take: no broadcast, no transposed operand, no depth multiplier."""

from dataclasses import replace
from math import prod

import numpy as np

from coralsim.network import reference
from coralsim.network.graph import (
    Add,
    Convolution,
    Depthwise,
    Layer,
    Lookup,
    MatMul,
    Mean,
    Multiply,
    Piece,
    Pool,
    Rearrange,
    Shape,
    Tensor,
    Weighted,
    Window,
)

# With fewer elements side by side, a mean is faster on a transposed copy.
_LEAST_MEAN_LANES = 8
_MOST_LANES = 32


def simplified(layer: Layer, scratch: int) -> list[Layer]:
    """The last of them writes the layer's output. `scratch` is the room for tiles in the DTCM."""
    before: list[Layer] = []
    if isinstance(layer, (Add, Multiply)):
        layer = _as_lookup(layer) or _broadcast(layer, before)
    elif isinstance(layer, MatMul):
        layer = _untransposed(layer, before)
    elif isinstance(layer, Mean):
        layer = _over_middle_axis(layer, before)
    elif isinstance(layer, Depthwise) and layer.depth_multiplier > 1:
        layer = _without_multiplier(layer, before)
    if isinstance(layer, Weighted) or (isinstance(layer, Pool) and not layer.average):
        layer = _padded_if_wide(layer, scratch, before)
    return [*before, layer]


def _dense(shape: Shape) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _copy(source: Tensor, shape: Shape, piece: Piece, before: list[Layer], fill: int | None = None) -> Tensor:
    output = replace(source, shape=shape, data=None)
    layer = Rearrange(operator="", name="", inputs=(source,), output=output, pieces=(piece,), fill=fill)
    if source.data is not None:
        return replace(output, data=reference.apply(layer, [source.data]))
    before.append(layer)
    return output


def _viewed(source: Tensor, shape: Shape, strides: tuple[int, ...], before: list[Layer]) -> Tensor:
    return _copy(source, shape, Piece(shape, source, 0, strides, 0, _dense(shape)), before)


def _permuted(source: Tensor, shape: Shape, order: list[int], before: list[Layer]) -> Tensor:
    strides = _dense(shape)
    return _viewed(source, tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order), before)


def _as_lookup(layer: Add | Multiply) -> Lookup | None:
    """With one constant value, it is a function of a byte."""
    variable = [each for each in layer.inputs if each.data is None or each.size > 1]
    if len(variable) != 1 or variable[0].size != layer.output.size:
        return None
    every_byte = np.arange(256, dtype=np.uint8).view(np.int8)
    operands = [every_byte if each in variable or each.data is None else each.data.ravel() for each in layer.inputs]
    table = reference.apply(replace(layer, output=replace(layer.output, shape=(256,))), operands)
    return Lookup(operator=layer.operator, name=layer.name, inputs=(variable[0],), output=layer.output, table=table)


def _broadcast(layer: Add | Multiply, before: list[Layer]) -> Layer:
    shape = layer.output.shape

    def whole(tensor: Tensor) -> Tensor:
        own = (*[1] * (len(shape) - len(tensor.shape)), *tensor.shape)
        strides = tuple(stride * (size > 1) for size, stride in zip(own, _dense(own), strict=True))
        return tensor if tensor.size == layer.output.size else _viewed(tensor, shape, strides, before)

    return replace(layer, inputs=tuple(map(whole, layer.inputs)))


def _untransposed(layer: MatMul, before: list[Layer]) -> Layer:
    def plain(tensor: Tensor, transposed: bool) -> Tensor:
        shape = prod(tensor.shape[:-2]), *tensor.shape[-2:]
        return _permuted(tensor, shape, [0, 2, 1], before) if transposed else tensor

    inputs = plain(layer.inputs[0], layer.left_transposed), plain(layer.inputs[1], layer.right_transposed)
    return replace(layer, inputs=inputs, left_transposed=False, right_transposed=False)


def _over_middle_axis(layer: Mean, before: list[Layer]) -> Layer:
    """Afterwards its axes follow each other."""
    source, axes = layer.inputs[0], layer.axes
    shape = source.shape
    if axes and axes[-1] - axes[0] < len(axes):
        lanes = prod(shape[axes[-1] + 1 :])
        if lanes >= min(_LEAST_MEAN_LANES, layer.output.size):
            return layer
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    moved = _permuted(source, (*shape, 1), [len(shape), *axes, *kept], before)
    return replace(layer, inputs=(moved,), axes=tuple(range(len(axes) + 1)))


def _without_multiplier(layer: Depthwise, before: list[Layer]) -> Layer:
    if layer.input_shape[3] == 1:
        return Convolution(**{**vars(layer), "weights": layer.weights.transpose(2, 0, 1)[..., None]})
    repeated = _viewed(layer.inputs[0], (layer.inputs[0].size, layer.depth_multiplier), (1, 0), before)
    return replace(layer, inputs=(repeated,), input_shape=(*layer.input_shape[:3], layer.output_shape[3]))


def _padded_if_wide(layer: Weighted | Pool, scratch: int, before: list[Layer]) -> Layer:
    """Padding is added on the way to the DTCM, unless not even one window fits there."""
    source, window = layer.inputs[0], layer.window
    shape = layer.input_shape if isinstance(layer, Weighted) else source.shape
    spans = ((size - 1) * dilation + 1 for size, dilation in zip(window.size, window.dilation, strict=True))
    channels = shape[3] if isinstance(layer, Convolution) else min(shape[3], _MOST_LANES)
    if not any(window.padding) or 2 * prod(spans) * channels <= scratch:
        return layer
    top, bottom, left, right = window.padding
    wider = shape[0], shape[1] + top + bottom, shape[2] + left + right, shape[3]
    strides = _dense(wider)
    piece = Piece(shape, source, 0, _dense(shape), top * strides[1] + left * strides[2], strides)
    inputs = (_copy(source, wider, piece, before, source.zero_point if isinstance(layer, Weighted) else -128),)
    unpadded = Window(window.size, window.stride, window.dilation)
    if isinstance(layer, Weighted):
        return replace(layer, inputs=inputs, window=unpadded, input_shape=wider)
    return replace(layer, inputs=inputs, window=unpadded)
