"""fdiv.s and fsqrt.s as the chip's scalar divider gives them, in the manner of `softfloat`.

It works out 27 bits and rounds them with no regard to the remainder. It also swaps the two directed rounding modes,
truncates for ties-to-max, overflows to infinity in every mode, and has ideas of its own about the flags.
"""

import math
from typing import Final

from mypy_extensions import i64

from coralsim.core import softfloat
from coralsim.core.softfloat import (
    CANONICAL_NAN,
    DIVIDE_BY_ZERO,
    DOWN,
    INEXACT,
    INFINITY,
    MAGNITUDE,
    NEAREST_EVEN,
    OVERFLOW,
    SIGN,
    UNDERFLOW,
    UP,
)

_FRACTION_BITS: Final = 26  # of the quotient or root
_BIAS: Final = 127
# It rounds in the 53 bits of a double.
_SPARE_BITS: Final = 29
_HALF: Final = 1 << _SPARE_BITS - 1
_HIDDEN_BIT: Final = 1 << 23


def divide(a: i64, b: i64, mode: i64) -> i64:
    if not (softfloat.is_finite_nonzero(a) and softfloat.is_finite_nonzero(b)):
        result = softfloat.divide(a, b, mode)
        if result & MAGNITUDE == CANONICAL_NAN:
            return result | DIVIDE_BY_ZERO if (a | b) & MAGNITUDE == 0 else result
        return result | OVERFLOW if a & MAGNITUDE == INFINITY or b & MAGNITUDE == INFINITY else result
    quotient: i64 = (softfloat.significand_of(a) << _FRACTION_BITS) // softfloat.significand_of(b)
    return _rounded((a ^ b) & SIGN, softfloat.exponent_of(a) - softfloat.exponent_of(b) + _BIAS, quotient, mode)


def square_root(a: i64, mode: i64) -> i64:
    if a & SIGN != 0 or not softfloat.is_finite_nonzero(a):
        return softfloat.square_root(a, mode) | (OVERFLOW if a == INFINITY else 0)
    power: i64 = softfloat.exponent_of(a) - _BIAS
    radicand: i64 = softfloat.significand_of(a) << 2 * _FRACTION_BITS - 23 + (power & 1)
    root: i64 = i64(math.sqrt(float(radicand)))
    root -= 1 if root * root > radicand else 0
    return _rounded(0, (power >> 1) + _BIAS, root, mode)


def _rounded(sign: i64, exponent: i64, bits: i64, mode: i64) -> i64:
    """The float that the chip rounds `bits` to, which is a number from a half to two."""
    working: i64 = bits << 23 + _SPARE_BITS - _FRACTION_BITS
    if bits >> _FRACTION_BITS == 0:
        working, exponent = working << 1, exponent - 1
    if exponent >= 0xFF:
        return sign | INFINITY | OVERFLOW
    flags: i64 = 0
    if exponent < 1:
        working, exponent, flags = working >> min(1 - exponent, 63), 0, UNDERFLOW
    kept, lost = working >> _SPARE_BITS, working & 2 * _HALF - 1
    if mode == NEAREST_EVEN:
        kept += 1 if lost + (kept & 1) > _HALF else 0
    elif mode == (UP if sign != 0 else DOWN):
        kept += 1 if lost != 0 else 0
    # The carry out of the largest subnormal is lost.
    magnitude: i64 = kept & _HIDDEN_BIT - 1 if exponent == 0 else (exponent - 1 << 23) + kept
    return sign | magnitude | flags | (INEXACT if lost != 0 else 0)
