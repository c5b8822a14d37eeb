"""The 32 vector registers as 512 bytes in a row, with working areas behind them.

A place is an offset into that array, so a group of registers is as contiguous as it would be in memory. The loops do
not check their indices. They mask each place with PLACE and each count with COUNT. That changes no legal value, and
keeps every other within the array.
"""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u8

from coralsim.core.bits import WORD, trailing_zeros
from coralsim.isa.vtype import VLENB
from coralsim.memory.pages import move_bytes
from coralsim.memory.unchecked import unchecked_read, unchecked_write

# mypyc makes a constant of no expression that has another module's name in it, and a plain `int` is slow.
_GROUP_BYTES: Final = 128
assert _GROUP_BYTES == 8 * VLENB
REGISTER_BYTES: Final = 4 * _GROUP_BYTES
PLACE: Final = 0x7FF
COUNT: Final = 0xFF

# Each working area has room for a group of eight registers.
ZEROS: Final = REGISTER_BYTES  # in place of an operand that is absent or scalar
STAGING: Final = ZEROS + _GROUP_BYTES
# A loop sees a mask as a byte for each bit, in one of these.
LEFT_MASK: Final = STAGING + _GROUP_BYTES
RIGHT_MASK: Final = LEFT_MASK + _GROUP_BYTES
SELECTOR: Final = RIGHT_MASK + _GROUP_BYTES  # v0
RESULT_MASK: Final = SELECTOR + _GROUP_BYTES


def new_registers() -> vec[u8]:
    return vec[u8](bytes(PLACE + 4 * COUNT + 4))


def element(registers: vec[u8], place: i64, index: i64, size: i64) -> i64:
    return unchecked_read(registers, (place + index * size) & PLACE, size)


def put_element(registers: vec[u8], place: i64, index: i64, size: i64, value: i64) -> None:
    unchecked_write(registers, (place + index * size) & PLACE, size, value)


def fill(registers: vec[u8], place: i64, start: i64, end: i64, size: i64, value: i64) -> None:
    for index in range(start, end):
        put_element(registers, place, index, size, value)


def copy(registers: vec[u8], target: i64, source: i64, size: i64) -> None:
    if size > 0:
        move_bytes(registers, target, registers, source, size)


def mask_bit(registers: vec[u8], place: i64, index: i64) -> bool:
    return element(registers, place, index >> 3, 1) >> (index & 7) & 1 != 0


def find_bit(registers: vec[u8], place: i64, is_set: bool, start: i64, end: i64) -> i64:
    """The first index from `start` at which a mask's bit is as given, or else `end`."""
    while start < end:
        word: i64 = element(registers, place, start >> 5, 4)
        matches: i64 = (word if is_set else word ^ WORD) >> (start & 31)
        if matches != 0:
            return min(start + trailing_zeros(matches), end)
        start = (start | 31) + 1
    return end


def spread_mask(registers: vec[u8], area: i64, mask: i64, bits: i64) -> None:
    """Give each bit a byte of the area, up to a whole byte of the mask. A product moves four at once."""
    for index in range((bits + 7) >> 3):
        byte: i64 = element(registers, mask, index, 1)
        put_element(registers, area, 2 * index, 4, (byte & 15) * 0x0020_4081 & 0x0101_0101)
        put_element(registers, area, 2 * index + 1, 4, (byte >> 4) * 0x0020_4081 & 0x0101_0101)


def pack_mask(registers: vec[u8], mask: i64, area: i64, bits: i64) -> None:
    """The inverse of `spread_mask`."""
    for index in range((bits + 7) >> 3):
        both: i64 = element(registers, area, 2 * index, 4) | element(registers, area, 2 * index + 1, 4) << 4
        put_element(registers, mask, index, 1, both * 0x0102_0408 >> 24)
