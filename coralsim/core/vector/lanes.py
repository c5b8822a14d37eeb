"""The array in which vector elements live, one to a 32-bit lane whatever their width, and loops that move them.

mypyc checks every index, and a loop that may raise is several times slower than one that the C compiler can turn into
SIMD code. So each hot function begins by asserting the array's length and masking its offsets with LANE and its count
with COUNT. The masks change no value; they let the C compiler prove that the checks never fail.
"""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.isa.vtype import VLEN

LANE: Final = 0x1FFF
COUNT: Final = 0xFF
LANES: Final = LANE + 4 * COUNT + 8

# Working areas of VLEN lanes each, in the gap that `first_lane` leaves between the byte view and the bit view.
BROADCAST: Final = 0x400
ZEROS: Final = 0x480
STAGING: Final = 0x500
MEMORY_WORDS: Final = 0x580
# Lane i holds 1 << i, because baseline SIMD cannot shift each lane by its own amount.
_BIT_VALUES: Final = 0x600
# v0 in the bit view.
MASK: Final = 0x1000


def new_lanes() -> vec[u32]:
    lanes = vec[u32]([0] * LANES)
    for bit in range(32):
        lanes[_BIT_VALUES + bit] = 1 << bit
    return lanes


def elements_per_register(bits: i64) -> i64:
    """VLEN // bits for 1, 8, 16 or 32 bits, without a division."""
    return i64(VLEN) if bits == 1 else i64(VLEN // 8) >> (bits >> 4)


def first_lane(register: i64, bits: i64) -> i64:
    """Where a register's elements of one width begin. The next register's follow, so a group is contiguous."""
    return (32 + register) * elements_per_register(bits)


def copy(lanes: vec[u32], target: i64, source: i64, count: i64) -> None:
    assert len(lanes) == LANES
    target &= LANE
    source &= LANE
    for i in range(count & COUNT):
        lanes[target + i] = lanes[source + i]


def fill(lanes: vec[u32], target: i64, value: u32, count: i64) -> None:
    assert len(lanes) == LANES
    target &= LANE
    for i in range(count & COUNT):
        lanes[target + i] = value


def select(lanes: vec[u32], target: i64, selector: i64, if_set: i64, if_clear: i64, count: i64) -> i64:
    """Choose between two sources by lanes of 0 and 1. Return how many were 1."""
    assert len(lanes) == LANES
    target &= LANE
    selector &= LANE
    if_set &= LANE
    if_clear &= LANE
    chosen: u32 = 0
    for i in range(count & COUNT):
        bit = lanes[selector + i]
        chosen += bit
        lanes[target + i] = lanes[if_set + i] & (0 - bit) | lanes[if_clear + i] & (bit - 1)
    return i64(chosen)


def find(lanes: vec[u32], first: i64, value: u32, start: i64, end: i64) -> i64:
    """The first index from `start` whose lane holds the value, or else `end`."""
    assert len(lanes) == LANES
    while start < end and lanes[(first + start) & LANE] != value:
        start += 1
    return start


def unpack(lanes: vec[u32], target: i64, source: i64, words: i64, bits: i64) -> None:
    """Split words into elements of `bits` each, least significant first."""
    assert len(lanes) == LANES
    target &= LANE
    source &= LANE
    words &= COUNT
    if bits == 8:
        for i in range(words):
            word = lanes[source + i]
            lanes[target + 4 * i] = word & 0xFF
            lanes[target + 4 * i + 1] = word >> 8 & 0xFF
            lanes[target + 4 * i + 2] = word >> 16 & 0xFF
            lanes[target + 4 * i + 3] = word >> 24
    elif bits == 16:
        for i in range(words):
            word = lanes[source + i]
            lanes[target + 2 * i] = word & 0xFFFF
            lanes[target + 2 * i + 1] = word >> 16
    elif bits == 32:
        copy(lanes, target, source, words)
    else:
        for i in range(words):
            word = lanes[source + i]
            first: i64 = (target + 32 * i) & LANE
            for bit in range(i64(32)):
                lanes[first + bit] = u32(word & lanes[_BIT_VALUES + bit] != 0)


def pack(lanes: vec[u32], target: i64, source: i64, words: i64, bits: i64) -> None:
    """The inverse of `unpack`."""
    assert len(lanes) == LANES
    target &= LANE
    source &= LANE
    words &= COUNT
    if bits == 8:
        for i in range(words):
            at: i64 = source + 4 * i
            lanes[target + i] = lanes[at] | lanes[at + 1] << 8 | lanes[at + 2] << 16 | lanes[at + 3] << 24
    elif bits == 16:
        for i in range(words):
            lanes[target + i] = lanes[source + 2 * i] | lanes[source + 2 * i + 1] << 16
    elif bits == 32:
        copy(lanes, target, source, words)
    else:
        for i in range(words):
            word: u32 = 0
            at = (source + 32 * i) & LANE
            for bit in range(i64(32)):
                word |= lanes[_BIT_VALUES + bit] & (0 - lanes[at + bit])
            lanes[target + i] = word
