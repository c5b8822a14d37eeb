"""Convolutions, pools and matrix products."""

from math import prod

import numpy as np
from tflite import Padding

from coralsim.network.graph import Array, Convolution, Depthwise, Layer, MatMul, Pool, Rescale, Shape, Tensor, Window
from coralsim.network.reader.elementwise import broadcast
from coralsim.network.reader.node import Node, Unsupported, check_size, require, rescale_by

_Image = tuple[int, int, int, int]
_WIDEST_WINDOW = 32767


def _image(shape: Shape, what: str) -> _Image:
    require(len(shape) == 4, f"its {what} must have four axes, not the shape {shape}")
    return shape[0], shape[1], shape[2], shape[3]


def _window(node: Node, image: _Image, size: tuple[int, int], channels: int) -> tuple[Window, _Image]:
    """The window, and the shape of the output."""
    stride = node.option("StrideH"), node.option("StrideW")
    dilation = node.option("DilationHFactor", 1), node.option("DilationWFactor", 1)
    spans = [(taps - 1) * step + 1 for taps, step in zip(size, dilation, strict=True)]
    require(
        all(1 <= each <= _WIDEST_WINDOW for each in (*size, *stride, *dilation, *spans)),
        f"its window {size}, stride {stride} and dilation {dilation} must span from 1 to {_WIDEST_WINDOW}",
    )
    require(node.option("Padding") in (Padding.SAME, Padding.VALID), "its padding is neither SAME nor VALID")
    counts, padding = [], []
    for length, span, step in zip(image[1:3], spans, stride, strict=True):
        count = (length - (1 if node.option("Padding") == Padding.SAME else span)) // step + 1
        require(count > 0, f"its window spans {span}, and its input only {length}")
        beyond = max((count - 1) * step + span - length, 0)
        counts.append(count)
        padding += [beyond // 2, beyond - beyond // 2]
    top, bottom, left, right = padding
    return Window(size, stride, dilation, (top, bottom, left, right)), (image[0], counts[0], counts[1], channels)


def _channel_rescales(node: Node, source: Tensor, output: Tensor, channels: int, axis: int) -> list[Rescale]:
    stored = node.stored(1)
    require(
        len(stored.scales) == 1 or (len(stored.scales), stored.channel_axis) == (channels, axis),
        f"its weights need one scale, or one for each of the {channels} output channels",
    )
    require(not stored.zero_points.any(), "its weights must be symmetric, with zero points of 0")
    rescales = [rescale_by(source.scale * scale / output.scale) for scale in stored.scales.tolist()]
    return rescales * (channels // len(rescales))


def _product_rescale(left: Tensor, right: Tensor, output: Tensor) -> Rescale:
    # Where there is one scale, TFLite Micro rounds the product to float32. For a convolution it does not.
    return rescale_by(float(np.float32(left.scale) * np.float32(right.scale)) / output.scale)


def _channel_fields(node: Node, rescales: list[Rescale]) -> tuple[Array, Array, Array]:
    """The bias, the multipliers and the shifts."""
    bias = node.constant(2, "bias", "int32").ravel() if node.has(2) else np.zeros(len(rescales), np.int32)
    require(len(bias) == len(rescales), f"it has {len(bias)} biases for {len(rescales)} channels")
    return (
        bias,
        np.array([each.multiplier for each in rescales], np.int32),
        np.array([each.shift for each in rescales], np.int32),
    )


def convolution(node: Node) -> Layer:
    source, weights = node.quantized(), node.constant(1, "weights", "int8")
    image, (first, rows, columns, last) = _image(source.shape, "input"), _image(weights.shape, "weights")
    depthwise = node.operator == "DEPTHWISE_CONV_2D"
    channels = last if depthwise else first
    groups = image[3] if depthwise else image[3] // last
    require(
        (first == 1 if depthwise else image[3] % last == 0) and channels % groups == 0,
        f"weights of {weights.shape} do not suit an input of {image}",
    )
    window, shape = _window(node, image, (rows, columns), channels)
    output = node.quantized_output(shape)
    bias, multipliers, shifts = _channel_fields(
        node, _channel_rescales(node, source, output, channels, 3 if depthwise else 0)
    )
    return (Depthwise if depthwise else Convolution)(
        **node.ends(output, source),
        clamp=node.clamp(output),
        input_shape=image,
        output_shape=shape,
        window=window,
        weights=weights[0] if depthwise else _ungrouped(weights, groups),
        groups=1 if depthwise else groups,
        bias=bias,
        multipliers=multipliers,
        shifts=shifts,
    )


def _ungrouped(weights: Array, groups: int) -> Array:
    """The weights over all input channels, with zeros for those of other groups."""
    if groups == 1:
        return weights
    channels, rows, columns, depth = weights.shape
    check_size("a grouped convolution's weights", (*weights.shape, groups))
    spread = np.zeros((channels, rows, columns, groups, depth), np.int8)
    spread[np.arange(channels), :, :, np.arange(channels) // (channels // groups)] = weights
    return spread.reshape(channels, rows, columns, -1)


def _pointwise(node: Node, source: Tensor, output: Tensor, weights: Array, rescales: list[Rescale]) -> Layer:
    channels, depth = weights.shape
    bias, multipliers, shifts = _channel_fields(node, rescales)
    return Convolution(
        **node.ends(output, source),
        clamp=node.clamp(output),
        input_shape=(1, 1, source.size // depth, depth),
        output_shape=(1, 1, source.size // depth, channels),
        window=Window(),
        weights=np.ascontiguousarray(weights).reshape(channels, 1, 1, depth),
        bias=bias,
        multipliers=multipliers,
        shifts=shifts,
    )


def _symmetric(weights: Tensor) -> Array | None:
    """Constant weights less their zero point, if that is still int8."""
    if weights.data is None or not weights.zero_point:
        return weights.data
    centred = weights.data.astype(np.int16) - weights.zero_point
    return centred.astype(np.int8) if -128 <= centred.min() and centred.max() <= 127 else None


def fully_connected(node: Node) -> Layer:
    source, weights = node.quantized(), node.input(1)
    require(not node.option("WeightsFormat"), "its weights are shuffled")
    require(
        len(weights.shape) == 2 and source.size % weights.shape[1] == 0,
        f"weights of {weights.shape} do not suit an input of {source.shape}",
    )
    channels, depth = weights.shape
    rows = source.size // depth
    kept = node.option("KeepNumDims") and source.shape[-1:] == (depth,)
    output = node.quantized_output((*source.shape[:-1], channels) if kept else (rows, channels), any_layout=True)
    if len(node.stored(1).scales) > 1:
        rescales = _channel_rescales(node, source, output, channels, 0)
        return _pointwise(node, source, output, node.constant(1, "weights", "int8"), rescales)
    rescale = _product_rescale(source, node.quantized(1), output)
    if (symmetric := _symmetric(weights)) is not None:
        return _pointwise(node, source, output, symmetric, [rescale] * channels)
    if node.has(2) and node.constant(2, "bias", "int32").any():
        raise Unsupported("with a bias, its weights must be constant and symmetric")
    return MatMul(
        **node.ends(output, source, weights),
        clamp=node.clamp(output),
        rows=rows,
        depth=depth,
        columns=channels,
        batches=((0, 0),),
        left_transposed=False,
        right_transposed=True,
        rescale=rescale,
    )


def batch_matmul(node: Node) -> Layer:
    left, right = node.quantized(0), node.quantized(1)
    mismatch = f"it cannot multiply {left.shape} by {right.shape}"
    require(len(left.shape) >= 2 and len(right.shape) >= 2 and not node.has(2), mismatch)
    left_transposed, right_transposed = bool(node.option("AdjX")), bool(node.option("AdjY"))
    rows, depth = left.shape[-2:][:: -1 if left_transposed else 1]
    right_depth, columns = right.shape[-2:][:: -1 if right_transposed else 1]
    require(depth == right_depth, mismatch)
    stacks = left.shape[:-2], right.shape[:-2]
    output = node.quantized_output((*broadcast(*stacks), rows, columns))
    rescale = _product_rescale(left, right, output)
    if prod(stacks[1]) == 1 and not left_transposed and (weights := _symmetric(right)) is not None:
        weights = weights.reshape(right.shape[-2:])
        return _pointwise(node, left, output, weights if right_transposed else weights.T, [rescale] * columns)
    require(output.size <= rows * columns << 16, "it has more than 65,536 matrices")
    pairs = np.broadcast(*(np.arange(prod(stack)).reshape(stack) for stack in stacks))
    return MatMul(
        **node.ends(output, left, right),
        rows=rows,
        depth=depth,
        columns=columns,
        batches=tuple((int(i), int(j)) for i, j in pairs),
        left_transposed=left_transposed,
        right_transposed=right_transposed,
        rescale=rescale,
    )


def pool(node: Node) -> Layer:
    source = node.quantized()
    image = _image(source.shape, "input")
    window, shape = _window(node, image, (node.option("FilterHeight"), node.option("FilterWidth")), image[3])
    output = node.quantized_output(shape)
    require(
        abs(source.scale - output.scale) <= 1e-6 and source.zero_point == output.zero_point,
        "its input and output must have the same scale and zero point",
    )
    return Pool(
        **node.ends(output, source), clamp=node.clamp(output), window=window, average=node.operator != "MAX_POOL_2D"
    )
