"""IEEE 754 binary32 as RISC-V defines it, in integer arithmetic but for the common sums and products.

Operands are bit patterns in 0..2**32-1. Every operation returns its result in the low 32 bits and the exception flags
that it raised, laid out as in `fflags`, from bit FLAGS_SHIFT up. So nothing here has state, and a vector loop gathers
its flags with one OR. `mode` is a rounding mode as `frm` encodes it.
"""

import math
import struct
from typing import Final

from mypy_extensions import i64, u32

from coralsim.core.bits import significant_bits

NEAREST_EVEN: Final = 0
TOWARD_ZERO: Final = 1
DOWN: Final = 2
UP: Final = 3
NEAREST_AWAY: Final = 4

FLAGS_SHIFT: Final = 32
INEXACT: Final = 1 << FLAGS_SHIFT
UNDERFLOW: Final = 2 << FLAGS_SHIFT
OVERFLOW: Final = 4 << FLAGS_SHIFT
DIVIDE_BY_ZERO: Final = 8 << FLAGS_SHIFT
INVALID: Final = 16 << FLAGS_SHIFT
HOST_UNSURE: Final = 32  # above the flags, before they are shifted

SIGN: Final = 0x8000_0000
MAGNITUDE: Final = 0x7FFF_FFFF
ONE: Final = 0x3F80_0000
INFINITY: Final = 0x7F80_0000
CANONICAL_NAN: Final = 0x7FC0_0000
CANONICAL_BFLOAT16_NAN: Final = 0x7FC0

_FRACTION: Final = 0x7F_FFFF
_HIDDEN_BIT: Final = 0x80_0000
_QUIET_BIT: Final = 0x40_0000
# A finite number is its 24-bit significand times 2 ** (exponent field - _SCALE_BIAS).
_SCALE_BIAS: Final = 150
# Working significands fill this many bits, which leaves room for a carry and a sign.
_WORKING_BITS: Final = 62
_SPARE_BITS: Final = _WORKING_BITS - 24
# The leading zeros of each nonzero 4-bit value, in two bits each.
_LEADING_ZEROS: Final = 0b01_01_01_01_10_10_11_00
# A product of two binary32 numbers is exact in binary64, which has this many more bits.
_DOUBLE_SPARE_BITS: Final = 29
_UNUSUAL: Final = -1


def _double_of(a: i64) -> float:
    """The value of a binary32 pattern."""
    return float(struct.unpack("<f", struct.pack("<I", a))[0])


def _bits_of(double: float) -> i64:
    return i64(struct.unpack("<q", struct.pack("<d", double))[0])


def _nearest_to(double: float) -> u32:
    """The pattern of the binary32 number that the host rounds to, which is the nearest. Any, near overflow."""
    return u32(struct.unpack("<I", struct.pack("<f", double if abs(double) < 2.0**127 else 0.0))[0])


def _is_nan(a: i64) -> bool:
    return a & MAGNITUDE > INFINITY


def _invalid_if_signaling(a: i64) -> i64:
    return INVALID if INFINITY < a & MAGNITUDE < CANONICAL_NAN else 0


def _propagate_nan(a: i64, b: i64) -> i64:
    return CANONICAL_NAN | _invalid_if_signaling(a) | _invalid_if_signaling(b)


def _exponent_field(a: i64) -> i64:
    return (a >> 23) & 0xFF


def _normal_significand(a: i64) -> i64:
    return a & _FRACTION | _HIDDEN_BIT


def exponent_of(a: i64) -> i64:
    """The exponent field of a finite nonzero number once normalized, which is below 1 for a subnormal."""
    return _exponent_field(a) if a & INFINITY != 0 else significant_bits(a & _FRACTION) - 23


def significand_of(a: i64) -> i64:
    """The 24-bit significand that goes with `exponent_of`."""
    fraction: i64 = a & _FRACTION
    return _normal_significand(a) if a & INFINITY != 0 else fraction << (24 - significant_bits(fraction))


def shift_right_sticky(value: i64, count: i64) -> i64:
    """Shift, and set the lowest bit if anything was lost. This treats negative and positive values alike."""
    count = min(count, _WORKING_BITS) & 63
    shifted: i64 = value >> count
    return shifted | i64(shifted << count != value)


def _shift_right_rounding(sign: i64, magnitude: i64, count: i64, mode: i64) -> i64:
    half: i64 = i64(1) << (count - 1)
    if mode == NEAREST_EVEN:
        magnitude += half - 1 + ((magnitude >> count) & 1)
    elif mode == NEAREST_AWAY:
        magnitude += half
    elif mode == (DOWN if sign != 0 else UP):
        magnitude += half + half - 1
    return magnitude >> count


def _overflow(sign: i64, mode: i64, last_place: i64) -> i64:
    toward_zero = mode == TOWARD_ZERO or mode == (UP if sign != 0 else DOWN)
    return sign | (INFINITY - last_place if toward_zero else i64(INFINITY)) | OVERFLOW | INEXACT


def _round_to_precision(sign: i64, exponent: i64, working: i64, mode: i64, precision: i64) -> i64:
    """Round a normalized working significand to `precision` bits, left-aligned in the binary32 layout."""
    spare: i64 = _WORKING_BITS - precision
    tiny = False
    if exponent < 1:
        # RISC-V detects tininess after rounding, as though the exponent had no lower limit.
        tiny = exponent < 0 or _shift_right_rounding(sign, working, spare, mode) >> precision == 0
        working = shift_right_sticky(working, 1 - exponent)
        exponent = 1
    magnitude: i64 = ((exponent - 1) << 23) + (_shift_right_rounding(sign, working, spare, mode) << (24 - precision))
    if magnitude >= INFINITY:
        return _overflow(sign, mode, i64(1) << (24 - precision))
    if working >> spare << spare == working:
        return sign | magnitude
    return sign | magnitude | (INEXACT | UNDERFLOW if tiny else INEXACT)


def round_scaled(sign: i64, scale: i64, significand: i64, mode: i64) -> i64:
    """Round `significand * 2 ** scale`. The significand is positive, and best nearly fills the working bits."""
    while significand >> (_WORKING_BITS - 4) == 0:
        significand <<= 4
        scale -= 4
    leading_zeros: i64 = i64(_LEADING_ZEROS) >> (significand >> (_WORKING_BITS - 5) & 30) & 3
    working: i64 = significand << leading_zeros
    exponent: i64 = scale - leading_zeros + (_WORKING_BITS + 126)
    if mode != NEAREST_EVEN or exponent < 1 or exponent > 253:
        return _round_to_precision(sign, exponent, working, mode, 24)
    # The hidden bit adds the last 1 to the exponent, and a carry out of the significand one more.
    increment: i64 = (1 << (_SPARE_BITS - 1)) - 1 + (working >> _SPARE_BITS & 1)
    magnitude: i64 = ((exponent - 1) << 23) + ((working + increment) >> _SPARE_BITS)
    return sign | magnitude | i64(working & ((1 << _SPARE_BITS) - 1) != 0) << FLAGS_SHIFT


def _with_sign_of(a: i64, magnitude: i64) -> i64:
    negative: i64 = -(a >> 31)
    return (magnitude ^ negative) - negative


def _exact_zero_sum(a: i64, b: i64, mode: i64) -> i64:
    return (a | b) & SIGN if mode == DOWN else a & b & SIGN


def _round_sum(first: i64, first_scale: i64, second: i64, second_scale: i64, mode: i64) -> i64:
    """Add two signed significands of 60 or 61 bits whose low bits are zero."""
    # Which operand is larger, and the sign of the sum, are too random to branch on.
    second_leads: i64 = (first_scale - second_scale) >> 63
    swap: i64 = (first ^ second) & second_leads
    distance: i64 = ((first_scale - second_scale) ^ second_leads) - second_leads
    total: i64 = (first ^ swap) + shift_right_sticky(second ^ swap, distance)
    if total == 0:
        return _exact_zero_sum(0, SIGN, mode)
    negative: i64 = total >> 63
    return round_scaled(negative & SIGN, max(first_scale, second_scale), (total ^ negative) - negative, mode)


def _round_double(bits: i64, mode: i64) -> i64:
    """Narrow a binary64 pattern. _UNUSUAL unless the result is sure to be a normal number."""
    magnitude: i64 = (bits & 0x7FFF_FFFF_FFFF_FFFF) - ((1023 - 127) << 52)
    if magnitude < 1 << 52 or magnitude >= 254 << 52:
        return _UNUSUAL
    sign: i64 = bits >> 32 & SIGN
    inexact = i64(magnitude & ((1 << _DOUBLE_SPARE_BITS) - 1) != 0) << FLAGS_SHIFT
    return sign | _shift_right_rounding(sign, magnitude, _DOUBLE_SPARE_BITS, mode) | inexact


def _add_doubles(first: float, second: float, mode: i64) -> i64:
    """Rounding twice does no harm unless the first lands on a binary32 number, or halfway between two."""
    total = first + second
    bits: i64 = _bits_of(total)
    if bits & ((1 << (_DOUBLE_SPARE_BITS - 1)) - 1) == 0 and (total - first != second or total - second != first):
        return _UNUSUAL
    # A host may be set to read subnormal numbers as zero.
    return i64(_UNUSUAL) if first == 0.0 or second == 0.0 else _round_double(bits, mode)


def _add_terms(a: i64, a_exponent: i64, b: i64, b_exponent: i64, mode: i64) -> i64:
    """Add two signed 24-bit significands."""
    return _round_sum(a << 37, a_exponent - (_SCALE_BIAS + 37), b << 37, b_exponent - (_SCALE_BIAS + 37), mode)


def _add_unusual(a: i64, b: i64, mode: i64) -> i64:
    if _is_nan(a) or _is_nan(b):
        return _propagate_nan(a, b)
    if a & MAGNITUDE == INFINITY:
        return i64(CANONICAL_NAN | INVALID) if a ^ b == SIGN else a
    if a & MAGNITUDE == 0:
        return _exact_zero_sum(a, b, mode) if b & MAGNITUDE == 0 else b
    if b & MAGNITUDE == INFINITY:
        return b
    if b & MAGNITUDE == 0:
        return a
    first: i64 = _with_sign_of(a, significand_of(a))
    return _add_terms(first, exponent_of(a), _with_sign_of(b, significand_of(b)), exponent_of(b), mode)


def add(a: i64, b: i64, mode: i64) -> i64:
    result: i64 = _add_doubles(_double_of(a), _double_of(b), mode)
    return _add_unusual(a, b, mode) if result == _UNUSUAL else result


def subtract(a: i64, b: i64, mode: i64) -> i64:
    return add(a, b ^ SIGN, mode)


def is_finite_nonzero(a: i64) -> bool:
    return 0 < a & MAGNITUDE < INFINITY


def _special_product(a: i64, b: i64) -> i64:
    """The product when a factor is zero, infinite or NaN."""
    if _is_nan(a) or _is_nan(b):
        return _propagate_nan(a, b)
    if a & MAGNITUDE != INFINITY and b & MAGNITUDE != INFINITY:
        return (a ^ b) & SIGN
    if a & MAGNITUDE == 0 or b & MAGNITUDE == 0:
        return CANONICAL_NAN | INVALID
    return (a ^ b) & SIGN | INFINITY


def _round_product(sign: i64, product: i64, exponents: i64, mode: i64) -> i64:
    return round_scaled(sign, exponents - (2 * _SCALE_BIAS + 13), product << 13, mode)


def _multiply_unusual(a: i64, b: i64, mode: i64) -> i64:
    if not (is_finite_nonzero(a) and is_finite_nonzero(b)):
        return _special_product(a, b)
    return _round_product((a ^ b) & SIGN, significand_of(a) * significand_of(b), exponent_of(a) + exponent_of(b), mode)


def multiply(a: i64, b: i64, mode: i64) -> i64:
    result: i64 = _round_double(_bits_of(_double_of(a) * _double_of(b)), mode)
    return _multiply_unusual(a, b, mode) if result == _UNUSUAL else result


def _add_to_product(product: i64, exponents: i64, addend: i64, exponent: i64, mode: i64) -> i64:
    """Add a signed 24-bit significand to the signed product of two."""
    scale: i64 = exponents - (2 * _SCALE_BIAS + 13)
    return _round_sum(product << 13, scale, addend << 37, exponent - (_SCALE_BIAS + 37), mode)


def _multiply_add_unusual(a: i64, b: i64, c: i64, mode: i64) -> i64:
    if not (is_finite_nonzero(a) and is_finite_nonzero(b)):
        special: i64 = _special_product(a, b)
        return add(special & 0xFFFF_FFFF, c, mode) | special & INVALID
    if c & MAGNITUDE == 0:
        return multiply(a, b, mode)
    if c & MAGNITUDE >= INFINITY:
        return add(0, c, mode)
    product: i64 = _with_sign_of(a ^ b, significand_of(a) * significand_of(b))
    return _add_to_product(
        product, exponent_of(a) + exponent_of(b), _with_sign_of(c, significand_of(c)), exponent_of(c), mode
    )


def multiply_add(a: i64, b: i64, c: i64, mode: i64) -> i64:
    """a * b + c with one rounding. For the negated forms, flip the SIGN of `a`, of `c`, or of both."""
    result: i64 = _add_doubles(_double_of(a) * _double_of(b), _double_of(c), mode)
    return _multiply_add_unusual(a, b, c, mode) if result == _UNUSUAL else result


def host_multiply_add(a: u32, b: u32, c: u32) -> u32:
    """The result of `multiply_add` under NEAREST_EVEN, unless `host_flags` has HOST_UNSURE.

    Neither has a branch, so a loop of them becomes SIMD code.
    """
    return _nearest_to(_double_of(i64(a)) * _double_of(i64(b)) + _double_of(i64(c)))


def host_flags(a: u32, b: u32, c: u32) -> u32:
    """As in `fflags`. It is unsure where `_add_doubles` is, except that it knows a zero from a subnormal number."""
    first, second = _double_of(i64(a)) * _double_of(i64(b)), _double_of(i64(c))
    total = first + second
    bits: i64 = _bits_of(total)
    high, dropped = u32(bits >> 32 & MAGNITUDE), u32(bits & (1 << _DOUBLE_SPARE_BITS) - 1)
    is_rounded = u32(total - first != second) | u32(total - second != first)
    is_rounded_twice = is_rounded & u32(dropped & (1 << _DOUBLE_SPARE_BITS - 1) - 1 == 0)
    is_extreme = u32(high != 0) & (u32(high < (1023 - 126) << 20) | u32(high >= (1023 + 127) << 20))
    is_subnormal = u32(min(min(a - 1 & MAGNITUDE, b - 1 & MAGNITUDE), c - 1 & MAGNITUDE) < _FRACTION)
    return u32(dropped != 0) | (is_rounded_twice | is_extreme | is_subnormal) * HOST_UNSURE


def divide(a: i64, b: i64, mode: i64) -> i64:
    sign: i64 = (a ^ b) & SIGN
    if not (is_finite_nonzero(a) and is_finite_nonzero(b)):
        if _is_nan(a) or _is_nan(b):
            return _propagate_nan(a, b)
        if a & MAGNITUDE == b & MAGNITUDE:
            return CANONICAL_NAN | INVALID
        if a & MAGNITUDE == INFINITY:
            return sign | INFINITY
        return sign | INFINITY | DIVIDE_BY_ZERO if b & MAGNITUDE == 0 else sign
    dividend: i64 = significand_of(a) << 37
    divisor: i64 = significand_of(b)
    quotient: i64 = dividend // divisor
    return round_scaled(
        sign, exponent_of(a) - exponent_of(b) - 60, quotient << 23 | i64(quotient * divisor != dividend), mode
    )


def square_root(a: i64, mode: i64) -> i64:
    if _is_nan(a):
        return _propagate_nan(a, 0)
    if a & MAGNITUDE == 0 or a == INFINITY:
        return a
    if a & SIGN != 0:
        return CANONICAL_NAN | INVALID
    exponent: i64 = exponent_of(a)
    shift: i64 = 28 - (exponent & 1)
    # Below 2**52, the truncated root of a double is the exact integer root.
    radicand: i64 = significand_of(a) << shift
    root: i64 = i64(math.sqrt(float(radicand)))
    return round_scaled(
        0, ((exponent - _SCALE_BIAS - shift) >> 1) - 35, root << 35 | i64(root * root != radicand), mode
    )


def _rank(a: i64) -> i64:
    """An integer that orders numbers as their values do, with both zeros equal."""
    return _with_sign_of(a, a & MAGNITUDE)


def equal(a: i64, b: i64) -> i64:
    if _is_nan(a) or _is_nan(b):
        return _invalid_if_signaling(a) | _invalid_if_signaling(b)
    return i64(_rank(a) == _rank(b))


def less(a: i64, b: i64) -> i64:
    return i64(INVALID) if _is_nan(a) or _is_nan(b) else i64(_rank(a) < _rank(b))


def less_or_equal(a: i64, b: i64) -> i64:
    return i64(INVALID) if _is_nan(a) or _is_nan(b) else i64(_rank(a) <= _rank(b))


def _number_among(a: i64, b: i64) -> i64:
    """The minimum or maximum when an operand is NaN."""
    number: i64 = b if _is_nan(a) else a
    return (i64(CANONICAL_NAN) if _is_nan(number) else number) | _invalid_if_signaling(a) | _invalid_if_signaling(b)


def minimum(a: i64, b: i64) -> i64:
    if _is_nan(a) or _is_nan(b):
        return _number_among(a, b)
    return a if _rank(a) - (a >> 31) < _rank(b) - (b >> 31) else b


def maximum(a: i64, b: i64) -> i64:
    if _is_nan(a) or _is_nan(b):
        return _number_among(a, b)
    return a if _rank(a) - (a >> 31) > _rank(b) - (b >> 31) else b


def classify(a: i64) -> i64:
    """The result of `fclass`."""
    magnitude: i64 = a & MAGNITUDE
    if magnitude > INFINITY:
        return 0x200 if a & _QUIET_BIT != 0 else 0x100
    distance_from_zero: i64 = i64(magnitude != 0) + i64(magnitude >= _HIDDEN_BIT) + i64(magnitude == INFINITY)
    return i64(0x08) >> distance_from_zero if a & SIGN != 0 else i64(0x10) << distance_from_zero


def from_integer(value: i64, mode: i64) -> i64:
    """Convert a number, not a bit pattern: sign-extend a signed operand first."""
    if value == 0:
        return 0
    magnitude: i64 = abs(value)
    shift: i64 = _WORKING_BITS - significant_bits(magnitude)
    return round_scaled(value >> 63 & SIGN, -shift, magnitude << shift, mode)


def to_integer(a: i64, bits: i64, signed: bool, mode: i64) -> i64:
    """Convert to the bit pattern of an integer of 32 bits or fewer, saturating."""
    all_ones: i64 = (i64(1) << bits) - 1
    highest: i64 = all_ones >> 1 if signed else all_ones
    lowest: i64 = ~highest if signed else i64(0)
    if a & MAGNITUDE == 0:
        return 0
    if _is_nan(a):
        return highest | INVALID
    exponent: i64 = exponent_of(a)
    if exponent <= _SCALE_BIAS + 8:
        quarters: i64 = shift_right_sticky(significand_of(a) << 10, _SCALE_BIAS + 8 - exponent)
        value: i64 = _with_sign_of(a, _shift_right_rounding(a & SIGN, quarters, 2, mode))
        if lowest <= value <= highest:
            return value & all_ones | i64(quarters & 3 != 0) << FLAGS_SHIFT
    return (lowest & all_ones if a & SIGN != 0 else highest) | INVALID


def to_bfloat16(a: i64, mode: i64) -> i64:
    """Narrow to a 16-bit pattern, which the caller NaN-boxes if it goes to an f register."""
    if _is_nan(a):
        return CANONICAL_BFLOAT16_NAN | _invalid_if_signaling(a)
    if not is_finite_nonzero(a):
        return a >> 16
    rounded: i64 = _round_to_precision(a & SIGN, exponent_of(a), significand_of(a) << _SPARE_BITS, mode, 8)
    return (rounded >> 16) & 0xFFFF | rounded >> FLAGS_SHIFT << FLAGS_SHIFT


def from_bfloat16(half: i64) -> i64:
    """Widen a 16-bit pattern."""
    return _propagate_nan(half << 16, 0) if _is_nan(half << 16) else half << 16


def unbox_bfloat16(register: i64) -> i64:
    """The BF16 operand in an f register, which counts as NaN unless its upper half is all ones."""
    return register & 0xFFFF if register >> 16 == 0xFFFF else i64(CANONICAL_BFLOAT16_NAN)


def reciprocal_estimate(a: i64, mode: i64) -> i64:
    """The result of `vfrec7`."""
    if not is_finite_nonzero(a):
        return divide(ONE, a, mode)
    exponent: i64 = 253 - exponent_of(a)
    if exponent > 254:
        return _overflow(a & SIGN, mode, 1)
    # The specification's table holds the rounded reciprocal of the middle of each of 128 intervals.
    middle: i64 = significand_of(a) >> 15 | 1
    significand: i64 = ((i64(1 << 17) // middle + 1) >> 1) << 16
    if exponent < 1:
        return a & SIGN | significand >> (1 - exponent)
    return a & SIGN | exponent << 23 | significand & _FRACTION


def reciprocal_square_root_estimate(a: i64) -> i64:
    """The result of `vfrsqrt7`."""
    if a & SIGN != 0 or not is_finite_nonzero(a):
        root: i64 = square_root(a, NEAREST_EVEN)
        return divide(ONE, root & 0xFFFF_FFFF, NEAREST_EVEN) | root & INVALID
    exponent: i64 = exponent_of(a)
    # As above, with 64 intervals for odd exponents and 64 for even ones.
    middle: i64 = (significand_of(a) >> 16 | 1) << (~exponent & 1)
    significand: i64 = i64(math.sqrt(8388608.0 / float(middle)) + 0.5) << 16
    return (380 - exponent) >> 1 << 23 | significand & _FRACTION
