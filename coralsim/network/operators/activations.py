"""Functions of one element."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from coralsim.compiler.graph import Expression, lookup, number, where
from coralsim.compiler.graph import functions as floats
from coralsim.compiler.graph.expression import INT16, INT32
from coralsim.compiler.graph.functions import rescale
from coralsim.network.operators import fixed_point
from coralsim.network.operators.fixed_point import scaled, short, split, tabulated
from coralsim.network.operators.node import NUMBERS, REAL, Node, clamped, operator
from coralsim.network.operators.values import nearest, require

_RANGES = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def _of_reals(node: Node, function: Callable[[Expression], Expression]) -> Expression:
    source = node.input()
    output = node.output_like(source)
    if source.dtype == np.int8:
        return tabulated(source, lambda steps: output.from_real(function(steps.cast(np.float32) * source.scale)))
    if source.dtype == INT16 and node.operator in ("EXP", "GELU", "LOG"):
        exact = partial(fixed_point.table_of, function)
        return fixed_point.interpolated(exact, source.raw.cast(INT32), source.scale, 0, output.scale).cast(INT16)
    return output.from_real(function(source.real)) if source.is_quantized else function(source.raw)


def _plain(name: str, function: Callable[[Expression], Expression], types: tuple[str, ...] = REAL) -> None:
    operator(name, types)(lambda node: _of_reals(node, function))


_plain("CEIL", floats.ceil)
_plain("COS", floats.cos)
_plain("EXP", floats.exp)
_plain("FLOOR", floats.floor)
_plain("LOG", floats.log)
_plain("NEG", lambda x: -x, NUMBERS)
_plain("ROUND", floats.round_even)
_plain("SIGN", lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype), NUMBERS)
_plain("SIN", floats.sin)
_plain("SQRT", Expression.sqrt)
_plain("SQUARE", lambda x: x * x, NUMBERS)


@operator("RELU", REAL)
@operator("RELU6", REAL)
@operator("RELU_0_TO_1", REAL)
@operator("RELU_N1_TO_1", REAL)
def relu(node: Node) -> Expression:
    source, reals = node.input(), _RANGES[node.operator]
    output = node.output_like(source)
    # For RELU6 TFLite Micro only clamps, whatever the output's scale.
    if source.is_float or source.is_like(output) or (node.operator == "RELU6" and not source.was_unsigned):
        return clamped(source.raw, source, reals)
    steps, factor = source.steps, source.scale / output.scale
    # Scaling by so much could overflow. TFLite Micro's RELU then wraps, but it has neither of the other two.
    if factor >= 2**15 and node.operator in ("RELU_0_TO_1", "RELU_N1_TO_1"):
        saturating = math.ceil(2**16 / factor)
        steps = steps.maximum(-saturating).minimum(saturating)
    return clamped(output.from_steps(scaled(steps, factor)), output, reals)


@operator("LEAKY_RELU", REAL, "LeakyRelu")
def leaky_relu(node: Node) -> Expression:
    source, alpha = node.input(), node.option("Alpha", 0.0)
    output = node.output_like(source)
    if source.is_float:
        return where(source.raw > 0, source.raw, source.raw * alpha)
    leak = scaled(x := source.steps, source.scale * abs(alpha) / output.scale)
    return output.from_steps(where(x < 0, -leak if alpha < 0 else leak, scaled(x, source.scale / output.scale)))


@operator("ABS", NUMBERS)
def absolute(node: Node) -> Expression:
    source = node.input()
    output = node.output_like(source)
    if not (source.is_quantized and source.scales.size):
        return abs(source.raw)
    return output.from_steps(scaled(abs(source.steps), source.scale / output.scale))


@operator("LOGISTIC", REAL)
@operator("TANH", REAL)
def sigmoid(node: Node) -> Expression:
    """A quantized output has a fixed scale and zero point, whatever the file says."""
    source, is_tanh = node.input(), node.operator == "TANH"
    if source.is_float:
        return floats.tanh(source.raw) if is_tanh else floats.logistic(source.raw)
    if source.dtype == INT16:
        steps = _in_sigmoid_steps(source.steps, source.scale, is_tanh)
        return fixed_point.sigmoid_of_shorts(steps, is_tanh).cast(INT16)
    require(is_tanh or node.output.zero_point == -128, "its output's zero point must be -128")
    to_q4 = split(min(source.scale * 2**27, 2**29))
    radius = int(min((15 << 27) * 2.0 ** -int(to_q4.shift), 256)) if source.scale < 8 else 0

    def function(steps: Expression) -> Expression:
        x = rescale(steps, *to_q4)
        inside = fixed_point.tanh(x).shift_away(24) if is_tanh else fixed_point.logistic(x).shift_away(23) - 128
        return where(steps <= -radius, -128, where(steps >= radius, 127, inside)).saturate(np.int8)

    return tabulated(source, function)


def _in_sigmoid_steps(steps: Expression, scale: float, is_tanh: bool) -> Expression:
    power = math.log2(scale) + 12
    if abs(power - round(power)) < 1e-3 and 0 <= round(power) <= is_tanh:
        return steps * (3 << round(power))
    require(scale < 4, f"its input's scale, {scale:g}, must be less than 4")
    shift = next((bits for bits in range(31) if scale * 3 * 4096 * 2**bits > 32767 / 2), 31)
    return (steps * int(scale * 3 * 4096 * 2**shift)).shift_nearest(shift)


@operator("HARD_SWISH", REAL)
def hard_swish(node: Node) -> Expression:
    """x times a gate that rises from 0 at -3 to 1 at 3. For int8 all of it is in 16 bits."""
    source = node.input()
    if source.dtype != np.int8:
        return _of_reals(node, lambda x: x * (x + 3.0).clip(0.0, 6.0) * (1 / 6))
    output, scale = node.output_like(source), source.scale / 128
    to_output, to_gate = split(scale / output.scale, 1), split(scale / (3 / 32768))

    def function(steps: Expression) -> Expression:
        x, shift = (steps << 7).cast(INT16), int(to_gate.shift)
        gate = fixed_point.shifted_left(x, max(shift - 1, 0)).multiply_fraction(short(to_gate.multiplier))
        wide = fixed_point.shifted_left(gate, 1).cast(INT32) if shift > 0 else gate.cast(INT32).shift_away(-shift)
        gated = ((wide + 32768) >> 1) * x.multiply_fraction(short(to_output.multiplier)).cast(INT32) / 32768
        return output.from_steps(gated.shift_away(-to_output.shift))

    return tabulated(source, function)


@operator("ELU", REAL)
def elu(node: Node) -> Expression:
    source = node.input()
    if source.dtype != np.int8:
        return _of_reals(node, lambda x: where(x < 0, floats.expm1(x.clip(-88.0, 0.0)), x))
    # The last bit of the host's exp reaches the result.
    x = fixed_point.steps_of_bytes(source).astype(np.float32) * np.float32(source.scale)
    reals = np.where(x < 0, np.exp(x.astype(np.float64)).astype(np.float32) - np.float32(1), x)
    steps = nearest(np.nan_to_num(reals * (np.float32(1) / np.float32(node.output.scale))).clip(-512, 512))
    return lookup((steps + node.output.zero_point).clip(-128, 127).astype(np.int8), source.raw)


@operator("GELU", REAL, "Gelu")
def gelu(node: Node) -> Expression:
    if node.option("Approximate"):
        return _of_reals(node, lambda x: x * floats.logistic((x * x * 0.044715 + 1.0) * x * math.sqrt(8 / math.pi)))
    return _of_reals(node, lambda x: x * (floats.erf(x * math.sqrt(0.5)) * 0.5 + 0.5))


@operator("RSQRT", REAL)
def inverse_root(node: Node) -> Expression:
    """A negative integer, at which TFLite Micro stops, gives what 0 does."""
    source = node.input()
    if source.is_float:
        return 1.0 / source.raw.sqrt()
    output = node.output_like(source)
    multiplier, shift = split(1 / (math.sqrt(source.scale) * output.scale))

    def function(steps: Expression) -> Expression:
        root, bits = fixed_point.inverse_root(steps)
        in_q20 = (number(1 << 20, INT32) >> bits).multiply_fraction(root)
        result = output.from_steps(rescale(in_q20, multiplier, max(int(shift) - 20, -31)))
        return where(steps > 0, result, np.iinfo(output.dtype).max)

    return function(source.steps) if source.dtype == INT16 else tabulated(source, function)
