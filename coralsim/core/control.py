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


def _trap_misaligned(hart: Hart, pc: i64, target: i64, mtval: i64) -> None:
    message = (
        f"the target {target:#x} is not a multiple of 4; "
        f"if the program has compressed instructions, rebuild it with -march={MARCH}"
    )
    hart.trap(pc, causes.MISALIGNED_TARGET, mtval, message)


def relation_holds(tests_equality: bool, flip: i64, a: i64, b: i64) -> bool:
    return a == b if tests_equality else a ^ flip < b ^ flip


@final
class Branch(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self._target: Final[i64] = (pc + self.imm) & WORD
        self.tests_equality: Final = row.operation in ("beq", "bne")
        self.taken_when: Final = row.operation in ("beq", "blt", "bltu")
        # Flipping both sign bits turns signed order into unsigned order.
        self.flip: Final[i64] = SIGN_BIT if row.operation in ("blt", "bge") else 0

    def execute(self, hart: Hart) -> None:
        holds = relation_holds(self.tests_equality, self.flip, hart.read_x(self.rs1), hart.read_x(self.rs2))
        hart.taken = holds == self.taken_when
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
        target: i64 = (hart.read_x(self.rs1) + self.offset) & (WORD - 1)
        if target & 3 != 0:
            _trap_misaligned(hart, self.pc, target, target)
        else:
            if hart.flow is not None:
                hart.flow.on_jump(self, target)
            hart.write_x(self.rd, self.next_pc)
            hart.pc = target
