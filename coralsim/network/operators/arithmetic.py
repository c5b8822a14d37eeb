"""Sums, products and quotients of elements."""

from functools import reduce
from operator import add, mul, sub

import numpy as np

from coralsim.compiler.graph import Expression, Tensor, load, lookup, where
from coralsim.compiler.graph import functions as floats
from coralsim.compiler.graph.expression import FLOAT32, INT32
from coralsim.compiler.graph.functions import rescale
from coralsim.network.operators import fixed_point
from coralsim.network.operators.fixed_point import scaled, split
from coralsim.network.operators.node import NARROW, NUMBERS, REAL, Node, operator
from coralsim.network.operators.values import Format, Value, require


def _aligned(a: Value, b: Value, headroom: int) -> tuple[Expression, Expression, float]:
    """Both in steps of one scale, and that scale."""
    common = 2 * max(a.scale, b.scale)
    left, right = (scaled(each.steps << headroom if headroom else each.steps, each.scale / common) for each in (a, b))
    return left, right, common / 2**headroom


@operator("ADD", NUMBERS, "Add")
@operator("SUB", NUMBERS, "Sub")
def add_or_subtract(node: Node) -> Expression:
    (a, b), combine = node.operands(), add if node.operator == "ADD" else sub
    output = node.output_like(a)
    if not a.is_quantized:
        return node.activated(combine(a.raw, b.raw))
    left, right, scale = _aligned(a, b, 20 if a.dtype.itemsize == 1 else 15)
    return node.activated(output.from_steps(rescale(combine(left, right), *split(scale / output.scale, 1))))


@operator("MUL", NUMBERS, "Mul")
def multiply(node: Node) -> Expression:
    a, b = node.operands()
    output = node.output_like(a)
    if not a.is_quantized:
        return node.activated(a.raw * b.raw)
    return node.activated(output.from_steps(scaled(a.steps * b.steps, a.scale * b.scale / output.scale)))


@operator("SQUARED_DIFFERENCE", NUMBERS)
def squared_difference(node: Node) -> Expression:
    a, b = node.operands()
    output = node.output_like(a)
    left, right, scale = _aligned(a, b, 7 * (a.dtype.itemsize == 1)) if a.is_quantized else (a.raw, b.raw, 1)
    square = (difference := left - right) * difference
    return output.from_steps(scaled(square, scale * scale / output.scale)) if a.is_quantized else square


@operator("DIV", NARROW, "Div")
def divide(node: Node) -> Expression:
    a, b = node.operands()
    output = node.output_like(a)
    if a.dtype != np.int8:
        return node.activated(output.from_real(a.real / b.real) if a.is_quantized else a.raw / b.raw)
    # A reciprocal times the dividend at its fullest. For a divisor of 0, at which TFLite Micro aborts, it takes 1.
    multiplier, shift = split(a.scale / (b.scale * output.scale))
    divisors = np.maximum(abs(fixed_point.steps_of_bytes(b)), 1)
    inverses = fixed_point.table_of(lambda x: fixed_point.reciprocal(fixed_point.normalized(x)[0]), divisors)
    dividend = where(b.steps < 0, -a.steps, a.steps)
    headroom = lookup(31 - np.frexp(np.arange(256))[1], dividend ^ dividend >> 31)
    bits = (headroom + lookup(np.frexp(divisors)[1] - 1, b.raw) - shift).maximum(0)
    quotient = (dividend << headroom).multiply_fraction(lookup(inverses, b.raw)).multiply_fraction(multiplier)
    return node.activated(output.from_steps(where(bits > 31, 0, quotient.shift_away(bits.minimum(31)))))


@operator("FLOOR_DIV", ("int32", "float32"))
@operator("FLOOR_MOD", ("int32", "float32"))
def floor_divide(node: Node) -> Expression:
    a, b = (each.raw for each in node.operands())
    if a.dtype == FLOAT32:
        # The divisor in two halves, whose products are exact, shows a quotient that was rounded up to a whole number.
        quotient, upper = floats.floor(a / b), (b.bits_as(INT32) & -4096).bits_as(FLOAT32)
        rest = a - quotient * upper - quotient * (b - upper)
    else:
        rest = a - (quotient := a / b) * b
    is_over = rest.differs(0) & ((rest < 0) ^ (b < 0))
    return where(is_over, quotient - 1, quotient) if node.operator == "FLOOR_DIV" else where(is_over, rest + b, rest)


@operator("POW", ("float32",))
def power(node: Node) -> Expression:
    a, b = node.operands()
    if b.tensor.data is not None and len(only := np.unique(b.tensor.data)) == 1 and only[0] in range(1, 9):
        return reduce(mul, [load(a.tensor.broadcast_to(node.broadcast(a.shape, b.shape)))] * int(only[0]))
    size = where(b.raw.equals(0), 1.0, floats.exp(floats.log(abs(a.raw)) * b.raw))
    negated = where(
        floats.round_even(b.raw).equals(b.raw), where((b.raw.cast(INT32) & 1).equals(1), -size, size), np.nan
    )
    return where(a.raw < 0, negated, size)


@operator("MAXIMUM", NUMBERS)
@operator("MINIMUM", NUMBERS)
def extreme(node: Node) -> Expression:
    a, b = node.operands()
    return a.raw.apply(node.operator.lower(), b.raw)


def _from_sum(steps: Expression, source: Value, output: Format) -> Expression:
    # TFLite Micro starts such a sum at minus the zero point.
    halves = (steps - source.zero_point) << 19
    return output.from_steps(rescale(halves, *split(source.scale / output.scale / 2**19, 1)))


@operator("ADD_N", ("int8", "int32", "float32"))
def add_all(node: Node) -> Expression:
    first, *others = node.inputs()
    require(all(each.is_like(first) and each.shape == first.shape for each in others), "its inputs must be alike")
    total = first.steps if first.is_quantized else first.raw
    for index, each in enumerate(others, 1):
        total += each.steps if first.is_quantized else each.raw
        if index % 4 == 0:
            total = load(node.draft.map(total))
    return _from_sum(total, first, node.output_like(first)) if first.is_quantized else total


@operator("CUMSUM", ("int8", "int32", "float32"), "Cumsum")
def running_sum(node: Node) -> Expression:
    """Each pass adds the sums twice as far back as the last did."""
    source = node.input()
    axis = node.axis(node.integers(1, "axis", 1)[0], len(source.shape))
    length, is_reversed = source.shape[axis], node.option("Reverse")

    def earlier(sums: Tensor, by: int) -> Tensor:
        widths = [(0, 0)] * len(source.shape)
        widths[axis] = (0, by) if is_reversed else (by, 0)
        return node.draft.pad(sums, widths, 0).sliced(axis, by * is_reversed, by * is_reversed + length)

    sums = node.draft.map(source.steps) if source.is_quantized else source.tensor
    sums = earlier(sums, 1) if node.option("Exclusive") else sums
    for power in range((length - 1).bit_length()):
        sums = node.draft.map(load(sums) + earlier(sums, 1 << power))
    return _from_sum(load(sums), source, node.output_like(source)) if source.is_quantized else load(sums)


@operator("PRELU", REAL)
def parametric_relu(node: Node) -> Expression:
    source = node.input()
    slope, output = node.input(1, ["float32"] if source.is_float else ["int8", "int16"]), node.output_like(source)
    node.broadcast(source.shape, slope.shape)
    if source.is_float:
        return where(source.raw < 0, source.raw * slope.raw, source.raw)
    leak = scaled((x := source.steps) * slope.steps, source.scale * slope.scale / output.scale)
    return output.from_steps(where(x < 0, leak, scaled(x, source.scale / output.scale)))
