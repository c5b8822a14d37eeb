"""Sums of BF16 products by the RISC-V bulk normalization algorithm, with results and flags as in `softfloat`.

Its rounding to odd has two quirks: an overflow gives infinity, and a zero is positive.
"""

from typing import Final

from mypy_extensions import i64

from coralsim.core import softfloat
from coralsim.core.bits import WORD
from coralsim.core.softfloat import INEXACT, INFINITY, INVALID, OVERFLOW, SIGN, TOWARD_ZERO

# Zeros that pad a 16-bit product to the 24 bits of the result, one integer bit more and one guard bit.
_PADDING: Final = 10
# Two exponent biases, and two fractions of 7 bits.
_PRODUCT_SCALE: Final = -2 * (127 + 7) - _PADDING
_EXPONENT_ONES: Final = 0x7F80


def _to_odd(truncated: i64) -> i64:
    """Round to odd, from a result that was rounded toward zero."""
    if truncated & OVERFLOW:
        return truncated & SIGN | INFINITY | OVERFLOW
    return truncated | 1 if truncated & INEXACT else truncated


def _significand(half: i64) -> i64:
    return half & 0x7F | (0x80 if half & _EXPONENT_ONES else 0)


def _reference_exponent(a: i64, b: i64) -> i64:
    """A subnormal factor is not normalized first. A zero product must not push the other aside."""
    if a & 0x7FFF == 0 or b & 0x7FFF == 0:
        return 0
    return max(a >> 7 & 0xFF, i64(1)) + max(b >> 7 & 0xFF, i64(1))


def _aligned_product(a: i64, b: i64, shift: i64) -> i64:
    magnitude: i64 = softfloat.shift_right_sticky(_significand(a) * _significand(b) << _PADDING, shift)
    return -magnitude if (a ^ b) & 0x8000 else magnitude


def _is_finite(half: i64) -> bool:
    return half & _EXPONENT_ONES != _EXPONENT_ONES


def dot_product(a0: i64, b0: i64, a1: i64, b1: i64) -> i64:
    """a0 * b0 + a1 * b1, as binary32."""
    if not (_is_finite(a0) and _is_finite(b0) and _is_finite(a1) and _is_finite(b1)):
        # Truncation keeps a finite product finite, so it has no say in the result.
        first: i64 = softfloat.multiply(a0 << 16, b0 << 16, TOWARD_ZERO)
        second: i64 = softfloat.multiply(a1 << 16, b1 << 16, TOWARD_ZERO)
        return softfloat.add(first & WORD, second & WORD, TOWARD_ZERO) | (first | second) & INVALID
    exponent0, exponent1 = _reference_exponent(a0, b0), _reference_exponent(a1, b1)
    largest: i64 = max(exponent0, exponent1)
    total: i64 = _aligned_product(a0, b0, largest - exponent0) + _aligned_product(a1, b1, largest - exponent1)
    if total == 0:
        return 0
    sign: i64 = SIGN if total < 0 else 0
    return _to_odd(softfloat.round_scaled(sign, largest + _PRODUCT_SCALE - 34, abs(total) << 34, TOWARD_ZERO))


def add_to_odd(a: i64, b: i64) -> i64:
    return _to_odd(softfloat.add(a, b, TOWARD_ZERO))
