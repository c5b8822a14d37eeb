"""Integer arithmetic: RV32I, M and Zbb."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.bits import WORD, count_ones, signed
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction


def _rotate_left(word: i64, count: i64) -> i64:
    return word << count | word >> (32 - count)


def _quotient(dividend: i64, divisor: i64) -> i64:
    """Rounded toward zero, and all ones for a zero divisor."""
    if divisor == 0:
        return -1
    return dividend // divisor if dividend ^ divisor >= 0 else -(-dividend // divisor)


class _Arithmetic(Instruction):
    def first(self, hart: Hart) -> i64:
        return hart.read_x(self.rs1)

    def second(self, hart: Hart) -> i64:
        """The register or the immediate: whichever the row lacks is zero."""
        return hart.read_x(self.rs2) | self.imm & WORD


@final
class LoadUpper(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.imm << 12)


@final
class AddUpperToPc(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.pc + (self.imm << 12))


@final
class AddImmediate(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) + self.imm)


@final
class Add(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) + hart.read_x(self.rs2))


@final
class Subtract(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) - self.second(hart))


@final
class SetLess(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, i64(signed(self.first(hart)) < signed(self.second(hart))))


@final
class SetLessUnsigned(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, i64(self.first(hart) < self.second(hart)))


@final
class And(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) & self.second(hart))


@final
class Or(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) | self.second(hart))


@final
class Xor(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) ^ self.second(hart))


@final
class AndNot(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) & ~self.second(hart))


@final
class OrNot(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) | ~self.second(hart))


@final
class XorNot(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) ^ ~self.second(hart))


@final
class ShiftLeft(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) << (self.second(hart) & 31))


@final
class ShiftRight(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) >> (self.second(hart) & 31))


@final
class ShiftRightSigned(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, signed(self.first(hart)) >> (self.second(hart) & 31))


@final
class RotateLeft(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, _rotate_left(self.first(hart), self.second(hart) & 31))


@final
class RotateRight(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, _rotate_left(self.first(hart), -self.second(hart) & 31))


@final
class Minimum(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a, b = self.first(hart), self.second(hart)
        hart.write_x(self.rd, a if signed(a) < signed(b) else b)


@final
class Maximum(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a, b = self.first(hart), self.second(hart)
        hart.write_x(self.rd, a if signed(a) > signed(b) else b)


@final
class MinimumUnsigned(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a, b = self.first(hart), self.second(hart)
        hart.write_x(self.rd, a if a < b else b)


@final
class MaximumUnsigned(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a, b = self.first(hart), self.second(hart)
        hart.write_x(self.rd, a if a > b else b)


@final
class CountLeadingZeros(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, 32 - i64(int(self.first(hart)).bit_length()))


@final
class CountTrailingZeros(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a = self.first(hart)
        hart.write_x(self.rd, int((a - 1) & ~a & WORD).bit_length())


@final
class CountOnes(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, count_ones(self.first(hart)))


@final
class SignExtendByte(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, (self.first(hart) & 0xFF ^ 0x80) - 0x80)


@final
class SignExtendHalf(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, (self.first(hart) & 0xFFFF ^ 0x8000) - 0x8000)


@final
class ZeroExtendHalf(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, self.first(hart) & 0xFFFF)


@final
class OrCombineBytes(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a = self.first(hart)
        nonzero: i64 = ((a & 0x7F7F_7F7F) + 0x7F7F_7F7F | a) & 0x8080_8080
        hart.write_x(self.rd, (nonzero >> 7) * 0xFF)


@final
class ReverseBytes(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a = self.first(hart)
        hart.write_x(self.rd, a << 24 | (a & 0xFF00) << 8 | a >> 8 & 0xFF00 | a >> 24)


@final
class Multiply(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, signed(self.first(hart)) * self.second(hart))


@final
class MultiplyHigh(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, signed(self.first(hart)) * signed(self.second(hart)) >> 32)


@final
class MultiplyHighMixed(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, signed(self.first(hart)) * self.second(hart) >> 32)


@final
class MultiplyHighUnsigned(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        # The whole product does not fit in 63 bits.
        a, b = self.first(hart), self.second(hart)
        hart.write_x(self.rd, (a * (b >> 16) + (a * (b & 0xFFFF) >> 16)) >> 16)


@final
class Divide(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, _quotient(signed(self.first(hart)), signed(self.second(hart))))


@final
class DivideUnsigned(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        hart.write_x(self.rd, _quotient(self.first(hart), self.second(hart)))


@final
class Remainder(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a, b = signed(self.first(hart)), signed(self.second(hart))
        hart.write_x(self.rd, a - _quotient(a, b) * b)


@final
class RemainderUnsigned(_Arithmetic):
    def execute(self, hart: Hart) -> None:
        a, b = self.first(hart), self.second(hart)
        hart.write_x(self.rd, a - _quotient(a, b) * b)


INTEGER: Final[dict[str, type[Instruction]]] = {
    "lui": LoadUpper,
    "auipc": AddUpperToPc,
    "addi": AddImmediate,
    "add": Add,
    "sub": Subtract,
    "slt": SetLess,
    "slti": SetLess,
    "sltu": SetLessUnsigned,
    "sltiu": SetLessUnsigned,
    "and": And,
    "andi": And,
    "or": Or,
    "ori": Or,
    "xor": Xor,
    "xori": Xor,
    "andn": AndNot,
    "orn": OrNot,
    "xnor": XorNot,
    "sll": ShiftLeft,
    "slli": ShiftLeft,
    "srl": ShiftRight,
    "srli": ShiftRight,
    "sra": ShiftRightSigned,
    "srai": ShiftRightSigned,
    "rol": RotateLeft,
    "ror": RotateRight,
    "rori": RotateRight,
    "min": Minimum,
    "max": Maximum,
    "minu": MinimumUnsigned,
    "maxu": MaximumUnsigned,
    "clz": CountLeadingZeros,
    "ctz": CountTrailingZeros,
    "cpop": CountOnes,
    "sext.b": SignExtendByte,
    "sext.h": SignExtendHalf,
    "zext.h": ZeroExtendHalf,
    "orc.b": OrCombineBytes,
    "rev8": ReverseBytes,
    "mul": Multiply,
    "mulh": MultiplyHigh,
    "mulhsu": MultiplyHighMixed,
    "mulhu": MultiplyHighUnsigned,
    "div": Divide,
    "divu": DivideUnsigned,
    "rem": Remainder,
    "remu": RemainderUnsigned,
}
