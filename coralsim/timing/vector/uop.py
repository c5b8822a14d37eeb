"""A micro-op, packed into one integer so that queues of them are cheap to copy and compare."""

from typing import Final

from mypy_extensions import i64

# Bits 3:0 are the reorder-buffer tag, once it has one. Bits 7:4 name the unit.
ADD: Final = 0  # takes both stages of an ALU
LOGIC: Final = 1  # takes only the first, unless the second is occupied
COMPARE: Final = 2  # only the first ALU can
MULTIPLY: Final = 3
PERMUTE: Final = 4
REDUCE: Final = 5
FLOAT_REDUCE: Final = 6
DIVIDE: Final = 7
FLOAT_DIVIDE: Final = 8
FLOAT_ARITHMETIC: Final = 9
FLOAT_SELECT: Final = 10
FLOAT_COMPARE: Final = 11
FLOAT_CONVERT: Final = 12
FLOAT_ESTIMATE: Final = 13
MEMORY: Final = 14
TILE: Final = 15
UNIT_SHIFT: Final = 4

FIRST: Final = 1 << 8  # of its instruction
LAST: Final = 1 << 9
HAS_RESULT: Final = 1 << 10  # takes a reorder-buffer entry
SENDS_OPERANDS: Final = 1 << 11  # to the LSU
WRITES_V: Final = 1 << 12
WRITES_X: Final = 1 << 13
WRITES_F: Final = 1 << 14
DESTINATION_SHIFT: Final = 15
PORTS_SHIFT: Final = 20  # how many read ports of the register file it takes
CYCLES_SHIFT: Final = 22  # its time in a unit where that varies
READS_SHIFT: Final = 31  # a mask of vector registers

# A permutation's cycles have two parts: those that read registers, above those that issue it.
READ_CYCLES_SHIFT: Final = 5
# The units' numbers are all taken. So a micro-op for a plug-in's unit is a MULTIPLY, whose cycles are otherwise 1, with
# this plus the number of its instruction in their place.
FIRST_OWN_UNIT: Final = 2
# In place of cycles that `Deferred` knows.
DEFERRED_CYCLES: Final = 511
_CYCLE_BITS: Final = 511 << CYCLES_SHIFT


def unit_of(uop: i64) -> i64:
    return uop >> UNIT_SHIFT & 15


def destination_of(uop: i64) -> i64:
    return uop >> DESTINATION_SHIFT & 31


def ports_of(uop: i64) -> i64:
    return uop >> PORTS_SHIFT & 3


def cycles_of(uop: i64) -> i64:
    return uop >> CYCLES_SHIFT & 511


def with_cycles(uop: i64, cycles: i64) -> i64:
    return uop & ~_CYCLE_BITS | cycles << CYCLES_SHIFT


def is_for_own_unit(uop: i64) -> bool:
    return unit_of(uop) == MULTIPLY and cycles_of(uop) >= FIRST_OWN_UNIT


def writes_of(uop: i64) -> i64:
    return 1 << destination_of(uop) if uop & WRITES_V else i64(0)
