"""Arithmetic on 32-bit words, which are held unsigned."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u32

WORD: Final = 0xFFFF_FFFF
SIGN_BIT: Final = 0x8000_0000
# The upper half of an f register that holds a 16-bit value.
HALF_BOX: Final = 0xFFFF_0000


def signed(word: i64) -> i64:
    return (word ^ SIGN_BIT) - SIGN_BIT


def extended(value: i64, sign_bit: i64) -> i64:
    """A value of any width as a number. It is unsigned if `sign_bit` is 0."""
    return (value ^ sign_bit) - sign_bit


def trailing_zeros(value: i64) -> i64:
    """The zeros below the lowest set bit of a positive number."""
    return int(value & -value).bit_length() - 1


def significant_bits(value: i64) -> i64:
    """The bit length of a number that is not negative."""
    return int(value).bit_length()


def quotient(dividend: i64, divisor: i64) -> i64:
    """Rounded toward zero, and all ones for a zero divisor."""
    if divisor == 0:
        return -1
    magnitude = i64(u32(abs(dividend)) // u32(abs(divisor)))
    return magnitude if dividend ^ divisor >= 0 else -magnitude


def count_ones(word: i64) -> i64:
    pairs: i64 = word - (word >> 1 & 0x5555_5555)
    nibbles: i64 = (pairs & 0x3333_3333) + (pairs >> 2 & 0x3333_3333)
    return ((nibbles + (nibbles >> 4)) & 0x0F0F_0F0F) * 0x0101_0101 >> 24 & 0xFF


def put_word(words: vec[u32], index: i64, value: i64) -> None:
    """Store the low 32 bits. mypyc lends a Final attribute to a call, but counts a reference to assign through it."""
    words[index] = u32(value & WORD)
