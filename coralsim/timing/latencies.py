"""The cycles of the scalar units, from dispatch to the write of the result."""

from typing import Final

from mypy_extensions import i64

from coralsim.core.bits import SIGN_BIT, significant_bits
from coralsim.core.hart import Hart
from coralsim.timing.operation import Operation

_DIVIDER_SETUP: Final = 2
_FLOAT_DIVIDE_SPECIAL: Final = 5

_INFINITY: Final = 0x7F800000


def is_special(value: i64) -> bool:
    """Whether a float32 is zero, infinite or NaN, which a divider answers without iterating."""
    magnitude = value & ~SIGN_BIT
    return magnitude == 0 or magnitude >= _INFINITY


def divider_cycles(hart: Hart, operation: Operation) -> i64:
    """One quotient bit a cycle. It skips all but one of the dividend's leading zeros, except on a division by zero."""
    dividend = hart.read_x(operation.instruction.rs1)
    if dividend & SIGN_BIT and operation.is_signed:
        dividend = (1 << 32) - dividend
    if hart.read_x(operation.instruction.rs2) == 0:
        return _DIVIDER_SETUP + 32
    return _DIVIDER_SETUP + min(32, significant_bits(dividend | 1) + 1)


def float_divider_cycles(hart: Hart, operation: Operation) -> i64:
    first = hart.read_f(operation.instruction.rs1)
    if operation.is_root:
        special = is_special(first) or first & SIGN_BIT != 0
    else:
        special = is_special(first) or is_special(hart.read_f(operation.instruction.rs2))
    return _FLOAT_DIVIDE_SPECIAL if special else operation.cycles
