"""Branches and jumps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, final

from mypy_extensions import i64

from coralsim.config.extensions import MARCH
from coralsim.core import causes
from coralsim.core.bits import SIGN_BIT, WORD
from coralsim.core.instruction import Instruction
from coralsim.isa.row import Row

if TYPE_CHECKING:
    from coralsim.core.hart import Hart

# A branch tests for equality or for less than, and is taken if that holds or if it does not.
_EQUALITY: Final = 1
_HOLDS: Final = 2
_SIGNED: Final = 4
_TESTS: Final = {
    "beq": _EQUALITY | _HOLDS, "bne": _EQUALITY, "blt": _SIGNED | _HOLDS, "bge": _SIGNED, "bltu": _HOLDS, "bgeu": 0,
}  # fmt: skip


def _trap_misaligned(hart: Hart, pc: i64, target: i64, mtval: i64) -> None:
    message = (
        f"the target {target:#x} is not a multiple of 4; "
        f"if the program has compressed instructions, rebuild it with -march={MARCH}"
    )
    hart.trap(pc, causes.MISALIGNED_TARGET, mtval, message)


def is_taken(test: i64, a: i64, b: i64) -> bool:
    # Flipping both sign bits turns signed order into unsigned order.
    flip: i64 = SIGN_BIT if test & _SIGNED else 0
    return (a == b if test & _EQUALITY else a ^ flip < b ^ flip) == (test & _HOLDS != 0)


def jump_target(base: i64, offset: i64) -> i64:
    return (base + offset) & (WORD - 1)


@final
class Branch(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self._target: Final[i64] = (pc + self.imm) & WORD
        self.test: Final[i64] = _TESTS[row.operation]

    def execute(self, hart: Hart) -> None:
        hart.taken = is_taken(self.test, hart.read_x(self.rs1), hart.read_x(self.rs2))
        if self._target & 3 != 0:
            # The RTL checks at dispatch, before it knows whether the branch is taken.
            _trap_misaligned(hart, self.pc, self._target, 0)
        elif hart.taken:
            hart.pc = self._target


@final
class Jump(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self.offset: Final[i64] = pc + self.imm if row.operation == "jal" else self.imm

    def execute(self, hart: Hart) -> None:
        target: i64 = jump_target(hart.read_x(self.rs1), self.offset)
        if target & 3 != 0:
            _trap_misaligned(hart, self.pc, target, target)
        else:
            if hart.flow is not None:
                hart.flow.on_jump(self, target)
            hart.write_x(self.rd, self.next_pc)
            hart.pc = target
