"""Float arithmetic: F and Zfbfmin."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core import softfloat
from coralsim.core.bits import HALF_BOX, SIGN_BIT, WORD, signed
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction, operand_value
from coralsim.core.softfloat import FLAGS_SHIFT, NEAREST_AWAY
from coralsim.isa.row import Row

_DYNAMIC: Final = 7


class _Float(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self.rounding: Final[i64] = operand_value(row, word, "rm")

    def compute(self, hart: Hart, mode: i64) -> i64:
        """The result, with the flags above it as `softfloat` gives them."""
        raise NotImplementedError

    def execute(self, hart: Hart) -> None:
        mode: i64 = hart.frm if self.rounding == _DYNAMIC else self.rounding
        if mode > NEAREST_AWAY:
            self.trap_rounding(hart, mode)
            return
        result: i64 = self.compute(hart, mode)
        hart.fflags |= result >> FLAGS_SHIFT
        if self.f_writes != 0:
            hart.write_f(self.rd, result)
        else:
            hart.write_x(self.rd, result)

    def trap_rounding(self, hart: Hart, mode: i64) -> None:
        holder = "frm" if self.rounding == _DYNAMIC else "the instruction"
        self.trap_illegal(hart, f"{holder} holds the reserved rounding mode {mode}; the modes are 0 to 4")

    def fused(self, hart: Hart, product_sign: i64, addend_sign: i64, mode: i64) -> i64:
        return softfloat.multiply_add(
            hart.read_f(self.rs1) ^ product_sign, hart.read_f(self.rs2), hart.read_f(self.rs3) ^ addend_sign, mode
        )


@final
class FloatAdd(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.add(hart.read_f(self.rs1), hart.read_f(self.rs2), mode)


@final
class FloatSubtract(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.subtract(hart.read_f(self.rs1), hart.read_f(self.rs2), mode)


@final
class FloatMultiply(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.multiply(hart.read_f(self.rs1), hart.read_f(self.rs2), mode)


@final
class FloatDivide(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.divide(hart.read_f(self.rs1), hart.read_f(self.rs2), mode)


@final
class FloatSquareRoot(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.square_root(hart.read_f(self.rs1), mode)


@final
class MultiplyAdd(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return self.fused(hart, 0, 0, mode)


@final
class MultiplySubtract(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return self.fused(hart, 0, SIGN_BIT, mode)


@final
class NegatedMultiplySubtract(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return self.fused(hart, SIGN_BIT, 0, mode)


@final
class NegatedMultiplyAdd(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return self.fused(hart, SIGN_BIT, SIGN_BIT, mode)


@final
class FloatToSigned(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.to_integer(hart.read_f(self.rs1), 32, True, mode)


@final
class FloatToUnsigned(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.to_integer(hart.read_f(self.rs1), 32, False, mode)


@final
class SignedToFloat(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.from_integer(signed(hart.read_x(self.rs1)), mode)


@final
class UnsignedToFloat(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.from_integer(hart.read_x(self.rs1), mode)


@final
class FloatToBfloat16(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return HALF_BOX | softfloat.to_bfloat16(hart.read_f(self.rs1), mode)


@final
class Bfloat16ToFloat(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.from_bfloat16(softfloat.unbox_bfloat16(hart.read_f(self.rs1)))


@final
class FloatMinimum(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.minimum(hart.read_f(self.rs1), hart.read_f(self.rs2))


@final
class FloatMaximum(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.maximum(hart.read_f(self.rs1), hart.read_f(self.rs2))


@final
class FloatEqual(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.equal(hart.read_f(self.rs1), hart.read_f(self.rs2))


@final
class FloatLess(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.less(hart.read_f(self.rs1), hart.read_f(self.rs2))


@final
class FloatLessOrEqual(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.less_or_equal(hart.read_f(self.rs1), hart.read_f(self.rs2))


@final
class Classify(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return softfloat.classify(hart.read_f(self.rs1))


@final
class CopySign(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return hart.read_f(self.rs1) & ~SIGN_BIT | hart.read_f(self.rs2) & SIGN_BIT


@final
class CopyOppositeSign(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return hart.read_f(self.rs1) & ~SIGN_BIT | ~hart.read_f(self.rs2) & SIGN_BIT


@final
class MultiplySigns(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return hart.read_f(self.rs1) ^ hart.read_f(self.rs2) & SIGN_BIT


@final
class MoveFromFloat(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return hart.read_f(self.rs1)


@final
class MoveToFloat(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return hart.read_x(self.rs1)


@final
class MoveFromHalf(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return ((hart.read_f(self.rs1) & 0xFFFF ^ 0x8000) - 0x8000) & WORD


@final
class MoveToHalf(_Float):
    def compute(self, hart: Hart, mode: i64) -> i64:
        return HALF_BOX | hart.read_x(self.rs1)


FLOAT: Final[dict[str, type[Instruction]]] = {
    "fadd.s": FloatAdd,
    "fsub.s": FloatSubtract,
    "fmul.s": FloatMultiply,
    "fdiv.s": FloatDivide,
    "fsqrt.s": FloatSquareRoot,
    "fmadd.s": MultiplyAdd,
    "fmsub.s": MultiplySubtract,
    "fnmsub.s": NegatedMultiplySubtract,
    "fnmadd.s": NegatedMultiplyAdd,
    "fcvt.w.s": FloatToSigned,
    "fcvt.wu.s": FloatToUnsigned,
    "fcvt.s.w": SignedToFloat,
    "fcvt.s.wu": UnsignedToFloat,
    "fcvt.bf16.s": FloatToBfloat16,
    "fcvt.s.bf16": Bfloat16ToFloat,
    "fmin.s": FloatMinimum,
    "fmax.s": FloatMaximum,
    "feq.s": FloatEqual,
    "flt.s": FloatLess,
    "fle.s": FloatLessOrEqual,
    "fclass.s": Classify,
    "fsgnj.s": CopySign,
    "fsgnjn.s": CopyOppositeSign,
    "fsgnjx.s": MultiplySigns,
    "fmv.x.w": MoveFromFloat,
    "fmv.w.x": MoveToFloat,
    "fmv.x.h": MoveFromHalf,
    "fmv.h.x": MoveToHalf,
}
