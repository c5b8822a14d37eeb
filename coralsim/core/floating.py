"""Float arithmetic: F and Zfbfmin."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, final

from mypy_extensions import i64

from coralsim.core import chip_divider, softfloat
from coralsim.core.bits import HALF_BOX, SIGN_BIT, WORD, signed
from coralsim.core.instruction import Instruction, operand_value
from coralsim.core.softfloat import FLAGS_SHIFT, NEAREST_AWAY
from coralsim.isa.row import Row
from coralsim.isa.traits import WITHOUT_READ_PORT_0

if TYPE_CHECKING:
    from coralsim.core.hart import Hart

_FUSED: Final = 0
_ADD: Final = 1
_SUBTRACT: Final = 2
_MULTIPLY: Final = 3
_DIVIDE: Final = 4
_SQUARE_ROOT: Final = 5
_TO_SIGNED: Final = 6
_TO_UNSIGNED: Final = 7
_FROM_SIGNED: Final = 8
_FROM_UNSIGNED: Final = 9
_TO_BFLOAT16: Final = 10
_FROM_BFLOAT16: Final = 11
_MINIMUM: Final = 12
_MAXIMUM: Final = 13
_EQUAL: Final = 14
_LESS: Final = 15
_LESS_OR_EQUAL: Final = 16
_CLASSIFY: Final = 17
_COPY_SIGN: Final = 18
_COPY_OPPOSITE_SIGN: Final = 19
_MULTIPLY_SIGNS: Final = 20
_MOVE: Final = 21
_MOVE_FROM_HALF: Final = 22
_MOVE_TO_HALF: Final = 23

# fmt: off
_OPERATIONS: Final = {
    "fmadd.s": _FUSED, "fmsub.s": _FUSED, "fnmsub.s": _FUSED, "fnmadd.s": _FUSED, "fadd.s": _ADD, "fsub.s": _SUBTRACT,
    "fmul.s": _MULTIPLY, "fdiv.s": _DIVIDE, "fsqrt.s": _SQUARE_ROOT, "fcvt.w.s": _TO_SIGNED, "fcvt.wu.s": _TO_UNSIGNED,
    "fcvt.s.w": _FROM_SIGNED, "fcvt.s.wu": _FROM_UNSIGNED, "fcvt.bf16.s": _TO_BFLOAT16, "fcvt.s.bf16": _FROM_BFLOAT16,
    "fmin.s": _MINIMUM, "fmax.s": _MAXIMUM, "feq.s": _EQUAL, "flt.s": _LESS, "fle.s": _LESS_OR_EQUAL,
    "fclass.s": _CLASSIFY, "fsgnj.s": _COPY_SIGN, "fsgnjn.s": _COPY_OPPOSITE_SIGN, "fsgnjx.s": _MULTIPLY_SIGNS,
    "fmv.x.w": _MOVE, "fmv.w.x": _MOVE, "fmv.x.h": _MOVE_FROM_HALF, "fmv.h.x": _MOVE_TO_HALF,
}
# fmt: on

_DYNAMIC_ROUNDING: Final = 7


@final
class FloatArithmetic(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self._operation: Final[i64] = _OPERATIONS[row.operation]
        self._rounding: Final[i64] = operand_value(row, word, "rm")
        self._product_sign: Final[i64] = SIGN_BIT if row.operation in ("fnmsub.s", "fnmadd.s") else 0
        self._addend_sign: Final[i64] = SIGN_BIT if row.operation in ("fmsub.s", "fnmadd.s") else 0
        self.moves_half: Final = self._operation == _MOVE_FROM_HALF or self._operation == _MOVE_TO_HALF
        # A vector instruction that reads the result waits for it, and so finds the port free.
        takes_port = row.operation not in WITHOUT_READ_PORT_0
        self._port_victims: Final[i64] = WORD & ~(i64(1) << self.rs1 | self.f_writes) if takes_port else 0
        # A result for an x register may have to wait for its write port.
        self._is_brief: Final = row.timing_class.cycles == 1 and self.f_writes != 0

    def execute(self, hart: Hart) -> None:
        if not self.try_execute(hart):
            self._trap_rounding(hart)

    def _mode(self, hart: Hart) -> i64:
        return hart.frm if self._rounding == _DYNAMIC_ROUNDING else self._rounding

    def has_reserved_rounding(self, hart: Hart) -> bool:
        return self._mode(hart) > NEAREST_AWAY

    def misrounds_on_chip(self, hart: Hart) -> bool:
        if self._operation != _DIVIDE and self._operation != _SQUARE_ROOT:
            return False
        a, b, mode = hart.read_f(self.rs1), hart.read_f(self.rs2), self._mode(hart)
        return (self._divide(a, b, mode, True) ^ self._divide(a, b, mode, False)) & WORD != 0

    def _divide(self, a: i64, b: i64, mode: i64, as_chip: bool) -> i64:
        if self._operation == _DIVIDE:
            return chip_divider.divide(a, b, mode) if as_chip else softfloat.divide(a, b, mode)
        return chip_divider.square_root(a, mode) if as_chip else softfloat.square_root(a, mode)

    def try_execute(self, hart: Hart) -> bool:
        """False, with nothing done, if it would trap."""
        mode: i64 = self._mode(hart)
        if mode > NEAREST_AWAY:
            return False
        result: i64 = self._compute(hart, mode)
        hart.fflags |= result >> FLAGS_SHIFT
        hart.scalar_fflags |= result >> FLAGS_SHIFT
        hart.float_port_word, hart.float_port_value = self.word, hart.read_f(self.rs1)
        hart.float_port_victims, hart.float_port_is_brief = self._port_victims, self._is_brief
        if self.f_writes != 0:
            hart.write_f(self.rd, result)
        else:
            hart.write_x(self.rd, result)
        return True

    def _trap_rounding(self, hart: Hart) -> None:
        is_dynamic = self._rounding == _DYNAMIC_ROUNDING
        holder, mode = ("frm", hart.frm) if is_dynamic else ("the instruction", self._rounding)
        self.trap_illegal(hart, f"{holder} holds the reserved rounding mode {mode}; the modes are 0 to 4")

    def _compute(self, hart: Hart, mode: i64) -> i64:
        """The result, with the flags above it as `softfloat` gives them."""
        operation: i64 = self._operation
        a: i64 = hart.read_f(self.rs1) if self.f_reads != 0 else hart.read_x(self.rs1)
        b: i64 = hart.read_f(self.rs2)
        if operation == _FUSED:
            return softfloat.multiply_add(a ^ self._product_sign, b, hart.read_f(self.rs3) ^ self._addend_sign, mode)
        if operation == _ADD:
            return softfloat.add(a, b, mode)
        if operation == _SUBTRACT:
            return softfloat.subtract(a, b, mode)
        if operation == _MULTIPLY:
            return softfloat.multiply(a, b, mode)
        if operation == _DIVIDE or operation == _SQUARE_ROOT:
            return self._divide(a, b, mode, hart.has_chip_divider)
        if operation == _TO_SIGNED:
            return softfloat.to_integer(a, 32, True, mode)
        if operation == _TO_UNSIGNED:
            return softfloat.to_integer(a, 32, False, mode)
        if operation == _FROM_SIGNED:
            return softfloat.from_integer(signed(a), mode)
        if operation == _FROM_UNSIGNED:
            return softfloat.from_integer(a, mode)
        if operation == _TO_BFLOAT16:
            return softfloat.to_bfloat16(a, mode) | HALF_BOX
        if operation == _FROM_BFLOAT16:
            return softfloat.from_bfloat16(softfloat.unbox_bfloat16(a))
        if operation == _MINIMUM:
            return softfloat.minimum(a, b)
        if operation == _MAXIMUM:
            return softfloat.maximum(a, b)
        if operation == _EQUAL:
            return softfloat.equal(a, b)
        if operation == _LESS:
            return softfloat.less(a, b)
        if operation == _LESS_OR_EQUAL:
            return softfloat.less_or_equal(a, b)
        if operation == _CLASSIFY:
            return softfloat.classify(a)
        if operation == _COPY_SIGN:
            return a & ~SIGN_BIT | b & SIGN_BIT
        if operation == _COPY_OPPOSITE_SIGN:
            return a & ~SIGN_BIT | ~b & SIGN_BIT
        if operation == _MULTIPLY_SIGNS:
            return a ^ b & SIGN_BIT
        if operation == _MOVE:
            return a
        if operation == _MOVE_FROM_HALF:
            return ((a & 0xFFFF ^ 0x8000) - 0x8000) & WORD
        assert operation == _MOVE_TO_HALF
        return a | HALF_BOX
