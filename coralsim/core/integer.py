"""Integer arithmetic: RV32I, M and Zbb."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, final

from mypy_extensions import i64

from coralsim.core.bits import WORD, count_ones, quotient, signed
from coralsim.core.instruction import Instruction
from coralsim.isa.row import Row

if TYPE_CHECKING:
    from coralsim.core.hart import Hart

ADD: Final = 0
_SUBTRACT: Final = 1
_AND: Final = 2
_OR: Final = 3
_XOR: Final = 4
_SHIFT_LEFT: Final = 5
_SHIFT_RIGHT: Final = 6
_SHIFT_RIGHT_SIGNED: Final = 7
_MULTIPLY: Final = 8
_LESS: Final = 9
_LESS_UNSIGNED: Final = 10
_MINIMUM: Final = 11
_MAXIMUM: Final = 12
_MINIMUM_UNSIGNED: Final = 13
_MAXIMUM_UNSIGNED: Final = 14
_AND_NOT: Final = 15
_OR_NOT: Final = 16
_XOR_NOT: Final = 17
_ROTATE_LEFT: Final = 18
_ROTATE_RIGHT: Final = 19
_LEADING_ZEROS: Final = 20
_TRAILING_ZEROS: Final = 21
_COUNT_ONES: Final = 22
_EXTEND_BYTE: Final = 23
_EXTEND_HALF: Final = 24
_LOW_HALF: Final = 25
_NONZERO_BYTES: Final = 26
_REVERSE_BYTES: Final = 27
_HIGH_PRODUCT: Final = 28
_HIGH_PRODUCT_MIXED: Final = 29
_HIGH_PRODUCT_UNSIGNED: Final = 30
_DIVIDE: Final = 31
_DIVIDE_UNSIGNED: Final = 32
_REMAINDER: Final = 33
_REMAINDER_UNSIGNED: Final = 34

# fmt: off
_OPERATIONS: Final = {
    "add": ADD, "addi": ADD, "lui": ADD, "auipc": ADD, "sub": _SUBTRACT, "and": _AND, "andi": _AND, "or": _OR,
    "ori": _OR, "xor": _XOR, "xori": _XOR, "sll": _SHIFT_LEFT, "slli": _SHIFT_LEFT, "srl": _SHIFT_RIGHT,
    "srli": _SHIFT_RIGHT, "sra": _SHIFT_RIGHT_SIGNED, "srai": _SHIFT_RIGHT_SIGNED, "mul": _MULTIPLY, "slt": _LESS,
    "slti": _LESS, "sltu": _LESS_UNSIGNED, "sltiu": _LESS_UNSIGNED, "min": _MINIMUM, "max": _MAXIMUM,
    "minu": _MINIMUM_UNSIGNED, "maxu": _MAXIMUM_UNSIGNED, "andn": _AND_NOT, "orn": _OR_NOT, "xnor": _XOR_NOT,
    "rol": _ROTATE_LEFT, "ror": _ROTATE_RIGHT, "rori": _ROTATE_RIGHT, "clz": _LEADING_ZEROS, "ctz": _TRAILING_ZEROS,
    "cpop": _COUNT_ONES, "sext.b": _EXTEND_BYTE, "sext.h": _EXTEND_HALF, "zext.h": _LOW_HALF, "orc.b": _NONZERO_BYTES,
    "rev8": _REVERSE_BYTES, "mulh": _HIGH_PRODUCT, "mulhsu": _HIGH_PRODUCT_MIXED, "mulhu": _HIGH_PRODUCT_UNSIGNED,
    "div": _DIVIDE, "divu": _DIVIDE_UNSIGNED, "rem": _REMAINDER, "remu": _REMAINDER_UNSIGNED,
}
# fmt: on


def _rotate_left(word: i64, count: i64) -> i64:
    return word << count | word >> (32 - count)


def compute(operation: i64, a: i64, b: i64) -> i64:
    """Only the low 32 bits of the result count. Addition, the most common by far, is left to the caller."""
    if operation == _SUBTRACT:
        return a - b
    if operation == _AND:
        return a & b
    if operation == _OR:
        return a | b
    if operation == _XOR:
        return a ^ b
    if operation == _SHIFT_LEFT:
        return a << (b & 31)
    if operation == _SHIFT_RIGHT:
        return a >> (b & 31)
    if operation == _SHIFT_RIGHT_SIGNED:
        return signed(a) >> (b & 31)
    if operation == _MULTIPLY:
        return signed(a) * b
    if operation == _LESS:
        return i64(signed(a) < signed(b))
    if operation == _LESS_UNSIGNED:
        return i64(a < b)
    if operation == _MINIMUM:
        return a if signed(a) < signed(b) else b
    if operation == _MAXIMUM:
        return a if signed(a) > signed(b) else b
    if operation == _MINIMUM_UNSIGNED:
        return a if a < b else b
    if operation == _MAXIMUM_UNSIGNED:
        return a if a > b else b
    if operation == _AND_NOT:
        return a & ~b
    if operation == _OR_NOT:
        return a | ~b
    if operation == _XOR_NOT:
        return a ^ ~b
    if operation == _ROTATE_LEFT:
        return _rotate_left(a, b & 31)
    if operation == _ROTATE_RIGHT:
        return _rotate_left(a, -b & 31)
    if operation == _LEADING_ZEROS:
        return 32 - i64(int(a).bit_length())
    if operation == _TRAILING_ZEROS:
        return count_ones((a - 1) & ~a & WORD)
    if operation == _COUNT_ONES:
        return count_ones(a)
    if operation == _EXTEND_BYTE:
        return (a & 0xFF ^ 0x80) - 0x80
    if operation == _EXTEND_HALF:
        return (a & 0xFFFF ^ 0x8000) - 0x8000
    if operation == _LOW_HALF:
        return a & 0xFFFF
    if operation == _NONZERO_BYTES:
        return ((((a & 0x7F7F_7F7F) + 0x7F7F_7F7F | a) & 0x8080_8080) >> 7) * 0xFF
    if operation == _REVERSE_BYTES:
        return a << 24 | (a & 0xFF00) << 8 | a >> 8 & 0xFF00 | a >> 24
    if operation == _HIGH_PRODUCT:
        return signed(a) * signed(b) >> 32
    if operation == _HIGH_PRODUCT_MIXED:
        return signed(a) * b >> 32
    if operation == _HIGH_PRODUCT_UNSIGNED:
        # The whole product does not fit in 63 bits.
        return (a * (b >> 16) + (a * (b & 0xFFFF) >> 16)) >> 16
    if operation == _DIVIDE:
        return quotient(signed(a), signed(b))
    if operation == _DIVIDE_UNSIGNED:
        return quotient(a, b)
    if operation == _REMAINDER:
        return a - quotient(signed(a), signed(b)) * signed(b)
    assert operation == _REMAINDER_UNSIGNED
    return a - quotient(a, b) * b


@final
class Arithmetic(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self.operation: Final[i64] = _OPERATIONS[row.operation]
        constant: i64 = self.imm
        if row.operation == "lui":
            constant <<= 12
        elif row.operation == "auipc":
            constant = pc + (constant << 12)
        self.constant: Final[i64] = constant & WORD

    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.result(hart.read_x(self.rs1), hart.read_x(self.rs2)))

    def result(self, a: i64, b: i64) -> i64:
        # A register that the row lacks is x0, and a constant that it lacks is 0.
        b |= self.constant
        return a + b if self.operation == ADD else compute(self.operation, a, b)
