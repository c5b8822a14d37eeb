"""Functions that front ends share, as expressions. Those of floats take float32, and may not pass on a NaN."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from coralsim.compiler.graph.expression import FLOAT32, INT32, Expression, load, where
from coralsim.compiler.graph.tensor import Tensor


def centred(tensor: Tensor, zero_point: int = 0, dtype: DTypeLike = INT32) -> Expression:
    """The product of two of these is the term that the fast kernels take."""
    wide = load(tensor).cast(dtype)
    return wide - zero_point if zero_point else wide


def rescale(values: Expression, multiplier: ArrayLike, shift: ArrayLike) -> Expression:
    """An int32 times `multiplier * 2 ** (shift - 31)`, rounded twice as TFLite Micro rounds it.

    `multiplier` is in [0, 2 ** 31) and `shift` in [-31, 30]. Arrays give one of each for each channel.
    """
    left, right = np.maximum(shift, 0), np.maximum(np.negative(shift), 0)
    high = (values << left if left.any() else values).multiply_fraction(np.asarray(multiplier))
    return high.shift_away(right) if right.any() else high


def to_quantized(
    values: Expression, zero_point: int, dtype: DTypeLike, clamp: tuple[int, int] | None = None
) -> Expression:
    """An int32 plus the zero point, as the nearest value of the type within `clamp`."""
    result = (values.add_saturating(zero_point) if zero_point else values).saturate(dtype)
    return result if clamp is None else result.clip(*clamp)


def exp(x: Expression) -> Expression:
    """It is 0 below 2 ** -126.5, and infinite above 2 ** 127.5."""
    power, excess = _exponential(x.clip(-88.0, 89.0))
    return power * (excess + 1.0)


def expm1(x: Expression) -> Expression:
    """exp(x) - 1, which keeps its precision near 0. x must be from -88 to 88."""
    power, excess = _exponential(x)
    return power * excess + (power - 1.0)


def log(x: Expression) -> Expression:
    """A subnormal number counts as about 2 ** -127."""
    bits = x.bits_as(INT32)
    exponent = (bits - int(np.float32(math.sqrt(0.5)).view(INT32))) >> 23
    excess = (bits - (exponent << 23)).bits_as(FLOAT32) - 1.0
    result = exponent.cast(FLOAT32) * math.log(2) + _through_zero(math.log1p, excess, -0.3, 0.42, 9)
    return where(x > 0.0, where(x < math.inf, result, x), where(x < 0.0, math.nan, x - math.inf))


def tanh(x: Expression) -> Expression:
    grown = expm1(x.clip(-10.0, 10.0) * 2.0)
    return grown / (grown + 2.0)


def logistic(x: Expression) -> Expression:
    return 1.0 / (exp(-x) + 1.0)


def erf(x: Expression) -> Expression:
    return with_sign(abs(expm1(_through_zero(_log_erfc, abs(x).minimum(4.0), 0.0, 4.0, 11))), x)


def sin(x: Expression) -> Expression:
    """Beyond 10,000 it loses precision, as `cos` does."""
    turns = (x * (1 / math.pi)).nearest()
    return _sine(x, turns.cast(FLOAT32), turns)


def cos(x: Expression) -> Expression:
    turns = (x * (1 / math.pi) + 0.5).nearest()
    return _sine(x, turns.cast(FLOAT32) - 0.5, turns)


def with_sign(magnitude: Expression, x: Expression) -> Expression:
    """`magnitude`, which is not negative, with the sign of x."""
    return (magnitude.bits_as(INT32) | x.bits_as(INT32) & -(1 << 31)).bits_as(FLOAT32)


def round_even(x: Expression) -> Expression:
    """The nearest whole number, as a float."""
    return where(abs(x) < 2.0**23, x.nearest().cast(FLOAT32), x)


def floor(x: Expression) -> Expression:
    whole = round_even(x)
    return where(whole > x, whole - 1.0, whole)


def ceil(x: Expression) -> Expression:
    whole = round_even(x)
    return where(whole < x, whole + 1.0, whole)


def nearest_away(x: Expression) -> Expression:
    """The nearest int32, with ties away from zero, as C's `round` has them. It saturates at 2 ** 30."""
    return (x * 2.0).cast(INT32).shift_away(1)


def _exponential(x: Expression) -> tuple[Expression, Expression]:
    """exp(x) as `power * (1 + excess)`, where the power is one of two."""
    exponent = (x * (1 / math.log(2))).nearest()
    rest = _less_multiple(x, exponent.cast(FLOAT32), math.log(2), 2)
    return ((exponent + 127) << 23).bits_as(FLOAT32), _through_zero(math.expm1, rest, -0.35, 0.35, 5)


def _sine(x: Expression, multiple: Expression, turns: Expression) -> Expression:
    """The sine of x less that multiple of pi, negated where `turns` is odd."""
    rest = _less_multiple(x, multiple, math.pi, 3)
    result = rest * _polynomial(rest * rest, _fitted(_root_times_its_sine, 0.0, 2.6, 5))
    return (result.bits_as(INT32) ^ turns << 31).bits_as(FLOAT32)


def _less_multiple(x: Expression, multiple: Expression, constant: float, parts: int) -> Expression:
    """The constant is taken in parts. All but the last have few bits, so their products are exact."""
    for index in range(1, parts):
        part = round(constant * 512**index) / 512**index
        x, constant = x - multiple * part, constant - part
    return x - multiple * constant


def _log_erfc(x: float) -> float:
    return math.log(math.erfc(x))


def _root_times_its_sine(square: float) -> float:
    return math.sin(math.sqrt(square)) * math.sqrt(square)


def _through_zero(
    function: Callable[[float], float], x: Expression, low: float, high: float, degree: int
) -> Expression:
    """A function that is 0 at 0, as x times a polynomial, so that small values keep their precision."""
    return x * _polynomial(x, _fitted(function, low, high, degree))


@cache
def _fitted(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """The coefficients of function(x) / x, highest first, through Chebyshev's points. An odd degree has none at 0."""
    points = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1)) * (high - low) / 2 + (high + low) / 2
    return list(np.linalg.solve(np.vander(points), [function(x) / x for x in points]).tolist())


def _polynomial(x: Expression, coefficients: list[float]) -> Expression:
    result = x * coefficients[0] + coefficients[1]
    for each in coefficients[2:]:
        result = result * x + each
    return result
