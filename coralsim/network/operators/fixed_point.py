"""The fixed-point arithmetic that defines TFLite Micro's results. Qm.n is an int32 with n bits of fraction."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coralsim.compiler.graph import Array, Expression, Tensor, load, lookup, number, reference, where
from coralsim.compiler.graph.expression import FLOAT32, INT32, INT64
from coralsim.compiler.graph.functions import rescale
from coralsim.network.operators.values import Unsupported, Value, nearest

ONE = 2**31 - 1
"""As near to 1 as Q0.31 comes."""


class Factor(NamedTuple):
    """multiplier * 2 ** (shift - 31)"""

    multiplier: Array
    shift: Array


def split(factors: ArrayLike, limit: float = 2**30 - 1) -> Factor:
    factors = np.asarray(factors, np.float64)
    if (wrong := factors[~((factors >= 0) & (factors < limit))]).size:
        raise Unsupported(f"its scales call for a factor of {wrong[0]:g}, which is outside 0 to {limit:g}")
    fraction, shift = np.frexp(factors)
    multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
    carry, is_kept = multiplier >> 31, shift + (multiplier >> 31) >= -31
    return Factor((multiplier >> carry) * is_kept, (shift + carry) * is_kept)


def short(multiplier: Array) -> Array:
    """A Q0.31 as Q0.15."""
    return np.asarray(np.minimum((multiplier + (1 << 15)) >> 16, 32767))


def scaled(values: Expression, factors: ArrayLike) -> Expression:
    """The values times the factors, as an int32. An int64 meets a shorter multiplier, and is rounded once."""
    if values.dtype != INT64:
        return values if np.all(np.equal(factors, 1)) else rescale(values, *split(factors))
    multiplier, shift = split(factors, 2**13)
    return (values * short(multiplier)).shift_nearest(15 - shift).cast(INT32)


def table_of(function: Callable[[Expression], Expression], arguments: Array) -> Array:
    with np.errstate(all="ignore"):
        values = reference.evaluate(function(load(Tensor.constant(arguments))), reference.Values())
    return np.ascontiguousarray(np.broadcast_to(values, arguments.shape))


def steps_of_bytes(source: Value) -> Array:
    """Every int8 less the zero point, in the order of a table."""
    return np.arange(256, dtype=np.uint8).view(np.int8).astype(np.int32) - source.zero_point


def tabulated(source: Value, function: Callable[[Expression], Expression]) -> Expression:
    """A long function of an int8's steps, which is worked out here for all 256."""
    return lookup(table_of(function, steps_of_bytes(source)), source.raw)


def fraction(value: float, bits: int = 31) -> int:
    return round(value * (1 << bits))


def shifted_left(values: Expression, bits: int) -> Expression:
    """It saturates."""
    for _ in range(bits):
        values = values.add_saturating(values)
    return values


def normalized(values: Expression) -> tuple[Expression, Expression]:
    """A positive int32 shifted left until it is at least 2 ** 30, and by how many bits."""
    # With the bit below its first cleared, it cannot round up to the next power of two.
    exponent = (values & (values >> 1 ^ -1)).cast(FLOAT32).bits_as(INT32) >> 23
    bits = (157 - exponent).minimum(31)
    return values << bits, bits


def exponential(values: Expression, integer_bits: int) -> Expression:
    """exp(x) in Q0.31, for x <= 0 with up to five integer bits."""
    quarter = 1 << 29 - integer_bits
    within_quarter = (values & quarter - 1) - quarter
    # Taylor's series about -1/8 serves [-1/4, 0), and each bit of the rest is one more factor.
    x = (within_quarter << integer_bits) + fraction(1 / 8)
    square = x.multiply_fraction(x)
    higher = square.multiply_fraction(square).shift_away(2) + square.multiply_fraction(x)
    series = x + (higher.multiply_fraction(fraction(1 / 3)) + square).shift_away(1)
    result = series.multiply_fraction(fraction(math.exp(-1 / 8))) + fraction(math.exp(-1 / 8))
    for bit in range(integer_bits + 2):
        is_set = ((within_quarter - values) & quarter << bit).differs(0)
        result = where(is_set, result.multiply_fraction(fraction(math.exp(-(2**bit) / 4))), result)
    return where(values.equals(0), ONE, result)


def _two_over_one_plus(values: Expression) -> Expression:
    """2 / (1 + x) in Q2.29, for x in [0, 1) in Q0.31, by three steps of Newton's method."""
    half_denominator = (values >> 1) + (1 << 30)
    guess = half_denominator.multiply_fraction(fraction(-32 / 17, 29)) + fraction(48 / 17, 29)
    for _ in range(3):
        guess += guess.multiply_fraction((1 << 29) - half_denominator.multiply_fraction(guess)) << 2
    return guess


def one_over_one_plus(values: Expression) -> Expression:
    """1 / (1 + x), for x in [0, 1). Both are Q0.31."""
    return shifted_left(_two_over_one_plus(values), 1)


def reciprocal(normal: Expression) -> Expression:
    """2 ** 30 / x in Q0.31, of what `normalized` gives."""
    return one_over_one_plus((normal - (1 << 30)) << 1)


def inverse_root(values: Expression) -> tuple[Expression, Expression]:
    """1 / sqrt(x) of an int32, as a Q0.31 and the bits by which to shift that right."""
    pairs = (normalized(values)[1] >> 1) - 1
    x = where(pairs < 0, values >> 2, values << (pairs.maximum(0) << 1))
    half, guess = (x >> 1).shift_away(1), number(1 << 28, INT32)
    for _ in range(5):
        cube = shifted_left(guess.multiply_fraction(guess).multiply_fraction(guess), 6)
        guess = shifted_left(guess.multiply_fraction(3 << 27) - half.multiply_fraction(cube), 3)
    root = guess.multiply_fraction(fraction(math.sqrt(0.5))) << (pairs - 11).maximum(0)
    return where(values <= 1, ONE, root), (11 - pairs).maximum(0)


def logarithm(values: Expression) -> Expression:
    """log(x) from Q12.19 to Q5.26, for x >= 1. A rational function serves x scaled to about 2 ** -0.25."""
    root_half, fourth_root = fraction(math.sqrt(0.5)), 2**0.25
    normal, bits = normalized(values)
    other_bits = normalized(values.multiply_fraction(root_half))[1]
    other = where(other_bits > bits, ONE, normal)
    scaled = shifted_left(normal.multiply_fraction(root_half), 1).minimum(other)
    power = (((11 - bits) << 25) + (1 << 23)).maximum(((12 - other_bits) << 25) - (1 << 23))
    centre = fraction(1 / fourth_root)
    mean, offset = (scaled - centre).shift_nearest(1) + centre, (scaled - centre) << 1
    square = offset.multiply_fraction(offset)
    cubic = offset.multiply_fraction(square).multiply_fraction(fraction(11 / 240 * fourth_root))
    slope = offset + square.multiply_fraction(fraction(fourth_root / 20)) + fraction(2 / fourth_root - fourth_root)
    inverse = one_over_one_plus(mean.multiply_fraction(slope) + offset.multiply_fraction(fraction(fourth_root / 4)))
    rest = (offset.multiply_fraction(scaled) + cubic).shift_away(6).multiply_fraction(inverse)
    return shifted_left(power.multiply_fraction(fraction(math.log(2))) + rest, 1)


def logistic(values: Expression) -> Expression:
    """The logistic function, from Q4.27 to Q0.31."""
    positive = one_over_one_plus(exponential(-abs(values), 4))
    return where(values.equals(0), 1 << 30, where(values > 0, positive, ONE - positive))


def tanh(values: Expression) -> Expression:
    """The hyperbolic tangent, from Q4.27 to Q0.31."""
    positive = shifted_left(_two_over_one_plus(exponential(-abs(values), 5)) - (1 << 29), 2)
    return values.clip(-1, 1) * positive


def _sigmoid_knots(last: int) -> Array:
    """One lookup gives a point's height, and in the lower ten bits the rise to the next."""
    # The points that TFLite Micro puts one step higher, since its chords lie below the curve.
    raised = [0x800011009020440005C0467BAEFA7BD110 >> index & 1 for index in range(255)]
    heights = np.rint(65536 / (1 + np.exp(-np.arange(255) / 24))).astype(int) + raised
    return np.append(heights << 10 | np.diff(heights, append=65535), last << 10).astype(np.int32)


_LOGISTIC_KNOTS, _TANH_KNOTS = (Tensor.constant(_sigmoid_knots(last), "sigmoid") for last in (65534, 65535))


def sigmoid_of_shorts(values: Expression, is_tanh: bool) -> Expression:
    """The logistic function or tanh, from steps of 1 / (3 * 4096) to Q0.15, both as int32."""
    bits = 8 if is_tanh else 9
    size = abs(values).minimum(255 << bits)
    knot = lookup(_TANH_KNOTS if is_tanh else _LOGISTIC_KNOTS, size >> bits)
    above_half = ((knot >> 10) << bits) + (size & (1 << bits) - 1) * (knot & 1023) - (1 << 15 + bits)
    result = where(values < 0, -above_half - 1, above_half).shift_nearest(8 if is_tanh else 10)
    return result if is_tanh else result + (1 << 14)


def interpolated(
    function: Callable[[Array], Array], values: Expression, scale: float, zero_point: int, output_scale: float
) -> Expression:
    """A function from one int16 to another, by 512 chords that are found in float32. Both are given as int32."""
    single = np.float32
    first, last = single(scale) * single(-32768 - zero_point), single(scale) * single(32767 - zero_point)
    step = (last - first) / single(512)
    gain = single(65536) / (single(output_scale) * single(32767) - single(output_scale) * single(-32768))
    places = first + np.arange(513, dtype=single) * step
    heights, middles = function(places) * gain, nearest(function(places[:-1] + step / single(2)) * gain)
    errors = nearest((heights[1:] + nearest(heights[:-1])) / single(2)) - middles
    table = np.append(nearest(heights[:-1]) - nearest(errors / 2), nearest(function(np.array([last])) * gain))
    table = np.where(np.isnan(table), np.where(heights > 0, 32767, -32768), table).clip(-32768, 32767).astype(np.int32)
    knot = lookup(table[:-1] << 16 | np.diff(table) & 0xFFFF, (values >> 7) + 256)
    return (knot >> 16) + (((knot << 16) >> 16) * (values & 127)).shift_nearest(7)
