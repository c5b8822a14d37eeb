"""The fixed-point arithmetic that defines TFLite Micro's results, on arrays of int64 that hold int32 values."""

import math

import numpy as np
from numpy.typing import ArrayLike

from coralsim.network.graph import Array, Rescale

ONE = 2**31 - 1
"""As near to 1 as Q0.31 comes."""


def nearest(values: ArrayLike) -> Array:
    """C's `round`, whose ties go away from zero. NumPy's go to even."""
    whole = np.trunc(values)
    return np.asarray(whole + np.trunc(2 * np.subtract(values, whole)))


def split(factor: float) -> Rescale:
    """The multiplier and shift nearest to a factor that is finite and not negative."""
    fraction, shift = math.frexp(factor)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return Rescale(multiplier, shift) if shift >= -31 else Rescale(0, 0)


def wrap(values: Array) -> Array:
    return values.astype(np.int32).astype(np.int64)


def multiply(a: Array, b: Array | int, fraction_bits: int = 31) -> Array:
    """The rounded product of two fractions, which are not both -1."""
    return np.asarray(np.right_shift(a * b + (1 << fraction_bits - 1), fraction_bits))


def shift_right(values: Array, bits: Array | int) -> Array:
    """Division by 2 ** bits, to nearest, ties away from zero."""
    half = (np.int64(1) << bits) >> 1
    return np.asarray((values + half - ((values < 0) & (half > 0))) >> bits)


def shift_left(values: Array, bits: int, most: int = ONE) -> Array:
    """Multiplication by 2 ** bits, which saturates."""
    return np.asarray(np.clip(values << bits, -most - 1, most))


def rescale_channels(values: Array, multipliers: ArrayLike, shifts: ArrayLike) -> Array:
    """`Rescale`, with a multiplier and a shift for each element of the last axis."""
    shifts = np.asarray(shifts, np.int64)
    high = multiply(wrap(values << np.maximum(shifts, 0)), np.asarray(multipliers, np.int64))
    return shift_right(high, np.maximum(-shifts, 0))


def rescale(values: Array, by: Rescale) -> Array:
    return rescale_channels(values, by.multiplier, by.shift)


def _constant(value: float, fraction_bits: int = 31) -> int:
    return round(value * (1 << fraction_bits))


def exponential(values: Array, integer_bits: int) -> Array:
    """exp(x) in Q0.31, for x <= 0 with up to five integer bits."""
    quarter = 1 << 29 - integer_bits
    within_quarter = (values & quarter - 1) - quarter
    # Taylor's series about -1/8 serves [-1/4, 0), and each bit of the rest is one more factor.
    x = (within_quarter << integer_bits) + _constant(1 / 8)
    square = multiply(x, x)
    higher = shift_right(multiply(square, square), 2) + multiply(square, x)
    series = x + shift_right(multiply(higher, _constant(1 / 3)) + square, 1)
    centre = _constant(math.exp(-1 / 8))
    result = centre + multiply(series, centre)
    for bit in range(integer_bits + 2):
        factor = _constant(math.exp(-(2**bit) / 4))
        result = np.where((within_quarter - values) & quarter << bit, multiply(result, factor), result)
    return np.where(values == 0, ONE, result)


def _two_over_one_plus(values: Array) -> Array:
    """2 / (1 + x) in Q2.29, for x in [0, 1) in Q0.31, by three steps of Newton's method."""
    half_denominator = (values + ONE + 1) >> 1
    guess = _constant(48 / 17, 29) + multiply(half_denominator, _constant(-32 / 17, 29))
    for _ in range(3):
        guess = guess + shift_left(multiply(guess, (1 << 29) - multiply(half_denominator, guess)), 2)
    return guess


def one_over_one_plus(values: Array) -> Array:
    """1 / (1 + x), for x in [0, 1). Both are Q0.31."""
    return shift_left(_two_over_one_plus(values), 1)


def logistic(values: Array) -> Array:
    """From Q4.27 to Q0.31."""
    positive = one_over_one_plus(exponential(-np.abs(values), 4))
    return np.select([values > 0, values < 0], [positive, ONE - positive], 1 << 30)


def tanh(values: Array) -> Array:
    """From Q4.27 to Q0.31."""
    positive = shift_left(_two_over_one_plus(exponential(-np.abs(values), 5)) - (1 << 29), 2)
    return np.asarray(np.sign(values) * positive)
