"""IEEE 754 rounding from its definition, in exact rational arithmetic."""

import math
import random
from fractions import Fraction

NEAREST_EVEN, TOWARD_ZERO, DOWN, UP, NEAREST_AWAY = MODES = range(5)
INEXACT, UNDERFLOW, OVERFLOW, DIVIDE_BY_ZERO, INVALID = 1, 2, 4, 8, 16
SIGN, INFINITY, NAN, SIGNALING_NAN, ONE = 0x80000000, 0x7F800000, 0x7FC00000, 0x7F800001, 0x3F800000

_EDGES = (0, 1, 2, 0x7FFFFF, 0x800000, 0x800001, 0x3F000000, 0x3F7FFFFF, ONE, ONE + 1, 0x3FC00000, 0x7F7FFFFF)
FINITE_EDGES = [sign | bits for bits in _EDGES for sign in (0, SIGN)]
EDGES = [*FINITE_EDGES, INFINITY, SIGN | INFINITY, NAN, SIGN | NAN | 5, SIGNALING_NAN]


def random_finite(generator: random.Random):
    """Biased toward the ends of the range, toward each other, and toward long runs of ones and zeros."""
    exponent = generator.choice([generator.randrange(255), generator.randrange(3), generator.randrange(120, 135)])
    run = (1 << generator.randrange(24)) - (1 << generator.randrange(24))
    fraction = generator.choice([generator.getrandbits(23), run & 0x7FFFFF])
    return generator.getrandbits(1) << 31 | exponent << 23 | fraction


def random_moderate(generator: random.Random):
    """Far from both ends of the range, or zero. Few bits are set, so that sums are often exact, or ties."""
    if generator.random() < 0.1:
        return generator.choice((0, SIGN))
    return random_finite(generator) & (SIGN | 0x7FFFFF) | generator.randrange(110, 145) << 23


def value_of(bits):
    field, fraction = bits >> 23 & 0xFF, bits & 0x7FFFFF
    magnitude = (fraction | (0x800000 if field else 0)) * Fraction(2) ** (max(field, 1) - 150)
    return -magnitude if bits & SIGN else magnitude


def to_whole(value, mode):
    if mode == NEAREST_AWAY:
        return math.floor(abs(value) + Fraction(1, 2)) * (-1 if value < 0 else 1)
    return {NEAREST_EVEN: round, TOWARD_ZERO: math.trunc, DOWN: math.floor, UP: math.ceil}[mode](value)


def _binade(value):
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    return exponent if abs(value) >= Fraction(2) ** exponent else exponent - 1


def _to_multiple(value, exponent, mode):
    return to_whole(value / Fraction(2) ** exponent, mode) * Fraction(2) ** exponent


def rounded(value, mode, precision=24):
    """The binary32 pattern of a nonzero value at some precision, and the flags."""
    sign = SIGN if value < 0 else 0
    unbounded = _to_multiple(value, _binade(value) - precision + 1, mode)
    if abs(unbounded) >= 2**128:
        stays_finite = mode in (TOWARD_ZERO, UP if sign else DOWN)
        return sign | INFINITY - (stays_finite << 24 - precision), OVERFLOW | INEXACT
    result = _to_multiple(value, max(_binade(value), -126) - precision + 1, mode)
    flags = 0 if result == value else INEXACT | (UNDERFLOW if _binade(unbounded) < -126 else 0)
    exponent = max(_binade(result), -126) if result else -126
    return sign | (exponent + 126 << 23) + int(abs(result) / Fraction(2) ** (exponent - 23)), flags


def rounded_sum(first, first_sign, second, second_sign, mode):
    """The signs decide that of a zero result."""
    if first + second:
        return rounded(first + second, mode)
    return (first_sign if first_sign == second_sign else SIGN if mode == DOWN else 0), 0


def fused(a, b, c, mode):
    return rounded_sum(value_of(a) * value_of(b), (a ^ b) & SIGN, value_of(c), c & SIGN, mode)
