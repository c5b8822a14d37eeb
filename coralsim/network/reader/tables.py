"""Functions of one byte, which are worked out here for all 256, and the conversions from and to float32."""

from collections.abc import Callable
from math import inf

import numpy as np

from coralsim.network import fixed_point
from coralsim.network.fixed_point import multiply, rescale, shift_left, shift_right
from coralsim.network.graph import Array, Dequantize, Layer, Lookup, Quantize, Softmax, Tensor
from coralsim.network.reader.node import Node, quantize, require, rescale_by

_BYTES = ("int8", "uint8")
_RELU_LIMITS = {"RELU": (0, inf), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def _centred_bytes(source: Tensor) -> Array:
    """Every value less the zero point, in the order of a table."""
    return np.arange(256, dtype=np.uint8).view(source.dtype).astype(np.int64) - source.zero_point


def _tabulated(
    function: Callable[[Node, Array, Tensor, Tensor], Array], types: tuple[str, ...] = ("int8",)
) -> Callable[[Node], Layer]:
    def lower(node: Node) -> Layer:
        source = node.quantized(0, types)
        output = node.quantized_output(source.shape, types)
        limits = np.iinfo(output.dtype)
        table = np.clip(function(node, _centred_bytes(source), source, output), limits.min, limits.max)
        return Lookup(**node.ends(output, source), table=table.astype(output.dtype))

    return lower


@_tabulated
def relu(node: Node, values: Array, source: Tensor, output: Tensor) -> Array:
    low, high = quantize(np.array(_RELU_LIMITS[node.operator], np.float32), output).tolist()
    scaled = rescale(values, rescale_by(np.float32(source.scale) / np.float32(output.scale)))
    return np.asarray(np.clip(scaled + output.zero_point, low, high))


@_tabulated
def relu6(node: Node, values: Array, source: Tensor, output: Tensor) -> Array:
    # TFLite Micro only clamps here, whatever the output's scale.
    six = int(quantize(np.array(6, np.float32), source))
    return np.asarray(np.clip(values + source.zero_point, source.zero_point, six))


@_tabulated
def leaky_relu(node: Node, values: Array, source: Tensor, output: Tensor) -> Array:
    alpha, scale, output_scale = np.array([node.option("Alpha"), source.scale, output.scale], np.float32)
    leak = rescale(values, rescale_by(scale * abs(alpha) / output_scale)) * (-1 if alpha < 0 else 1)
    return np.where(values < 0, leak, rescale(values, rescale_by(scale / output_scale))) + output.zero_point


@_tabulated
def sigmoid(node: Node, values: Array, source: Tensor, output: Tensor) -> Array:
    """LOGISTIC and TANH, whose outputs have a fixed scale and zero point whatever the file says."""
    to_q4 = rescale_by(min(source.scale * 2**27, 2**29))
    radius = (15 << 27) * 2.0**-to_q4.shift // 1 if source.scale < 8 else 0
    inside = rescale(np.where(abs(values) < radius, values, 0), to_q4)
    if node.operator == "TANH":
        result = shift_right(fixed_point.tanh(inside), 24)
    else:
        require(output.zero_point == -128, "its output's zero point must be -128")
        result = shift_right(fixed_point.logistic(inside), 23) - 128
    return np.select([values <= -radius, values >= radius], [-128, 127], result)


def _sixteen_bits(factor: np.float32) -> tuple[int, int]:
    wide = rescale_by(factor)
    return min((wide.multiplier + (1 << 15)) >> 16, 32767), wide.shift


@_tabulated
def hard_swish(node: Node, values: Array, source: Tensor, output: Tensor) -> Array:
    """x times a gate that rises from 0 at -3 to 1 at 3, all in 16 bits."""
    values, scale = values << 7, np.float32(source.scale) / np.float32(128)
    multiplier, shift = _sixteen_bits(scale / np.float32(output.scale))
    require(shift <= 0, f"its output's scale, {output.scale:g}, is too small beside its input's")
    gate_multiplier, gate_shift = _sixteen_bits(scale / np.float32(3 / 32768))
    gate = multiply(shift_left(values, max(gate_shift - 1, 0), 32767), gate_multiplier, 15)
    gate = shift_left(gate, 1, 32767) if gate_shift > 0 else shift_right(gate, -gate_shift)
    gated = ((gate + 32768) >> 1) * multiply(values, multiplier, 15)
    return shift_right(np.sign(gated) * (abs(gated) >> 15), -shift) + output.zero_point


def _requantized(node: Node, values: Array, source: Tensor, output: Tensor) -> Array:
    return rescale(values, rescale_by(source.scale / output.scale)) + output.zero_point


def quantization(node: Node) -> Layer:
    source = node.input()
    if source.dtype != np.float32:
        return _tabulated(_requantized, _BYTES)(node)
    output = node.quantized_output(source.shape, _BYTES)
    return Quantize(**node.ends(output, source), thresholds=_thresholds(output))


def _thresholds(output: Tensor) -> Array:
    """The least float32 that reaches each value but the lowest, by bisection over all floats in their order."""

    def floats(ranks: Array) -> Array:
        return np.asarray(np.copysign(abs(ranks).astype(np.int32).view(np.float32), ranks), np.float32)

    wanted = np.arange(1, 256) + np.iinfo(output.dtype).min
    enough = np.full(255, np.array(inf, np.float32).view(np.int32), np.int64)
    short = -enough
    for _ in range(32):
        middle = (short + enough) // 2
        reached = quantize(floats(middle), output) >= wanted
        short, enough = np.where(reached, short, middle), np.where(reached, middle, enough)
    return floats(enough)


def dequantization(node: Node) -> Layer:
    source = node.quantized(0, _BYTES)
    output = node.output(source.shape)
    require(output.dtype == np.float32, f"its output is {output.dtype}, not float32")
    return Dequantize(**node.ends(output, source), table=(source.scale * _centred_bytes(source)).astype(np.float32))


def softmax(node: Node) -> Layer:
    source = node.quantized()
    require(source.shape, "its input has no axis")
    output = node.quantized_output(source.shape)
    require(
        (output.scale, output.zero_point) == (1 / 256, -128), "its output must have scale 1/256 and zero point -128"
    )
    factor = node.option("Beta") * source.scale * 2**26
    require(factor > 1, f"beta times its input's scale is {factor / 2**26:g}, and must be more than 2^-26")
    to_q5 = fixed_point.split(min(factor, fixed_point.ONE))
    below = np.arange(256)
    counted = below <= (31 << 26) >> to_q5.shift
    exponentials = fixed_point.exponential(rescale(-below * counted, to_q5), 5) * counted
    return Softmax(**node.ends(output, source), exponentials=exponentials.astype(np.int32))
