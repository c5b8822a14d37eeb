"""Operators that scale each row by a sum over it."""

from collections.abc import Callable

import numpy as np

from coralsim.compiler.graph import Array, Expression, Tensor, load, lookup, total, where
from coralsim.compiler.graph import functions as floats
from coralsim.compiler.graph.expression import FLOAT32, INT16, INT32, UINT8
from coralsim.compiler.graph.functions import rescale
from coralsim.compiler.graph.layers import Combination
from coralsim.network.operators import fixed_point
from coralsim.network.operators.fixed_point import Factor, scaled, split, table_of
from coralsim.network.operators.node import REAL, Node, operator
from coralsim.network.operators.values import Value, require

_LONGEST_SUM = 4095
"""Of exponentials in Q12.19."""
# For so few elements, a layer of its own costs more than computing a row's value for each.
_FEW = 16


def _rows(node: Node) -> Value:
    source = node.input()
    require(source.shape, "its input has no axis")
    return source


def _of_row(node: Node, combine: Combination, term: Expression, result: Expression | None = None) -> Expression:
    """For each element, what its row comes to."""
    rows = node.draft.reduce(combine, term, 1, result)
    return load(rows[(*[slice(None)] * len(rows.shape), None)])


def _kept(node: Node, result: Expression) -> Expression:
    """Computed once for a row, rather than for each of its elements."""
    return load(node.draft.map(result))


def _exponentials(node: Node, source: Value, beta: float) -> tuple[Expression, Array, Expression, Factor]:
    """For int8: how far each element is below its row's largest, and a table from that to its exponential in Q0.31.

    Then each row's sum of those in Q12.19, and the factor from a step to Q5.26.
    """
    factor = beta * source.scale * 2**26
    require(factor > 1, f"beta times its input's scale is {factor / 2**26:g}, and must be more than 2^-26")
    to_q5, distances = split(min(factor, fixed_point.ONE), 2**31), np.arange(256, dtype=INT32)
    is_counted = distances <= (31 << 26) >> to_q5.shift
    table = table_of(lambda x: fixed_point.exponential(rescale(x, *to_q5), 5), -distances * is_counted) * is_counted
    terms, largest = Tensor.constant(table_of(lambda x: x.shift_away(12), table)), _of_row(node, "maximum", source.raw)
    sums = None
    for start in range(0, source.shape[-1], _LONGEST_SUM):
        below = (largest - source.tensor.sliced(-1, start, start + _LONGEST_SUM)).bits_as(UINT8)
        part = _of_row(node, "add", lookup(terms, below))
        sums = part if sums is None else _kept(node, sums.add_saturating(part))
    assert sums is not None
    return (largest - source.raw).bits_as(UINT8), table, sums, to_q5


@operator("SOFTMAX", REAL, "Softmax")
def softmax(node: Node) -> Expression:
    source, output, beta = _rows(node), node.output, node.option("Beta", 0.0)
    if source.is_float:
        below = source.raw - _of_row(node, "maximum", source.raw)
        powers = _kept(node, floats.exp(below if beta == 1 else below * beta))
        return powers * _of_row(node, "add", powers, 1.0 / total(FLOAT32))
    if source.dtype == INT16:
        return _softmax_of_shorts(node, source, beta)
    bits = 8 * output.dtype.itemsize
    require(
        output.is_quantized and abs(output.scale * 2**bits - 1) < 1e-3 and output.zero_point == -(2**bits) // 2,
        f"its output must have the scale 2^-{bits}, and the lowest zero point",
    )
    below, table, sums, _ = _exponentials(node, source, beta)
    normal, headroom = fixed_point.normalized(sums)
    # Where a row's exponentials add up to 512 or more, TFLite Micro aborts. Here each of its shares rounds to zero.
    shift = 42 - bits - headroom
    inverse, shift = where(shift > 31, 0, fixed_point.reciprocal(normal)), shift.minimum(31)
    if source.tensor.size > _FEW:
        inverse, shift = _kept(node, inverse), _kept(node, shift)
    return output.from_steps(lookup(table, below).multiply_fraction(inverse).shift_nearest(shift))


def _in_float32(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: function(x.astype(np.float64)).astype(np.float32)


def _softmax_of_shorts(node: Node, source: Value, beta: float) -> Expression:
    require(source.shape[-1] <= 65536, "its rows are longer than 65,536")
    below = source.raw.cast(INT32) - _of_row(node, "maximum", source.raw).cast(INT32)
    below = (scaled(below, source.scale * beta / (10 / 65535)) + 32767).clip(-32768, 32767)
    powers = _kept(
        node, fixed_point.interpolated(_in_float32(np.exp), below, 10 / 65535, 32767, 2 / 65535).cast(INT16)
    ).cast(INT32)
    normal, headroom = fixed_point.normalized(_of_row(node, "add", powers))
    excess = (normal.shift_nearest(14) - (3 << 15)).minimum(32767)
    inverse = _kept(node, fixed_point.interpolated(lambda x: 1 / (1 + x), excess, 1 / 65535, -32768, 2 / 65535))
    return (powers * inverse).shift_nearest(_kept(node, 30 - headroom)).saturate(INT16)


@operator("LOG_SOFTMAX", REAL)
def log_softmax(node: Node) -> Expression:
    source = _rows(node)
    output = node.output_like(source)
    if source.dtype != np.int8:
        below = source.real - _of_row(node, "maximum", source.real)
        return output.from_real(below - _kept(node, floats.log(_of_row(node, "add", floats.exp(below)))))
    require((output.scale, output.zero_point) == (1 / 16, 127), "its output must have scale 1/16 and zero point 127")
    below, _, sums, to_q5 = _exponentials(node, source, 1)
    logarithm, steps = _kept(node, fixed_point.logarithm(sums)), -below.cast(INT32)
    lowest = scaled(logarithm + -(2**31), 2.0 ** (31 - to_q5.shift) / to_q5.multiplier)
    is_counted = steps > _kept(node, lowest.maximum(-((31 << 26) >> to_q5.shift) - 1))
    return where(is_counted, output.from_steps((rescale(steps, *to_q5) - logarithm).shift_away(22)), -128)


@operator("L2_NORMALIZATION", ("int8", "float32"))
def l2_normalization(node: Node) -> Expression:
    source = _rows(node)
    if source.is_float:
        return source.raw * _of_row(node, "add", source.raw * source.raw, 1.0 / total(FLOAT32).sqrt().maximum(1e-6))
    root, bits = fixed_point.inverse_root(_of_row(node, "add", source.steps * source.steps))
    root, bits = _kept(node, root), _kept(node, bits - 7)
    # For uint8, LiteRT multiplies by 128 first, and so rounds once more.
    left, right = (7, bits + 7) if source.was_unsigned else ((-bits).maximum(0), bits.maximum(0))
    result = (source.steps << left).multiply_fraction(root).shift_away(right)
    return result.saturate(np.int8)
