"""Branches and jumps."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core import causes
from coralsim.core.bits import WORD, signed
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.isa.table import MARCH


class _Transfer(Instruction):
    def branch(self, hart: Hart, taken: bool) -> None:
        hart.taken = taken
        if self.imm & 3 != 0:
            # The RTL checks at dispatch, before it knows whether the branch is taken.
            self.trap_misaligned(hart, (self.pc + self.imm) & WORD, 0)
        elif taken:
            hart.pc = (self.pc + self.imm) & WORD

    def jump(self, hart: Hart, target: i64) -> None:
        if target & 3 != 0:
            self.trap_misaligned(hart, target, target)
        else:
            hart.write_x(self.rd, self.next_pc)
            hart.pc = target

    def trap_misaligned(self, hart: Hart, target: i64, mtval: i64) -> None:
        message = (
            f"the target {target:#x} is not a multiple of 4; "
            f"if the program has compressed instructions, rebuild it with -march={MARCH}"
        )
        hart.trap(self.pc, causes.MISALIGNED_TARGET, mtval, message)


@final
class BranchEqual(_Transfer):
    def execute(self, hart: Hart) -> None:
        self.branch(hart, hart.read_x(self.rs1) == hart.read_x(self.rs2))


@final
class BranchUnequal(_Transfer):
    def execute(self, hart: Hart) -> None:
        self.branch(hart, hart.read_x(self.rs1) != hart.read_x(self.rs2))


@final
class BranchLess(_Transfer):
    def execute(self, hart: Hart) -> None:
        self.branch(hart, signed(hart.read_x(self.rs1)) < signed(hart.read_x(self.rs2)))


@final
class BranchNotLess(_Transfer):
    def execute(self, hart: Hart) -> None:
        self.branch(hart, signed(hart.read_x(self.rs1)) >= signed(hart.read_x(self.rs2)))


@final
class BranchLessUnsigned(_Transfer):
    def execute(self, hart: Hart) -> None:
        self.branch(hart, hart.read_x(self.rs1) < hart.read_x(self.rs2))


@final
class BranchNotLessUnsigned(_Transfer):
    def execute(self, hart: Hart) -> None:
        self.branch(hart, hart.read_x(self.rs1) >= hart.read_x(self.rs2))


@final
class Jump(_Transfer):
    def execute(self, hart: Hart) -> None:
        self.jump(hart, (self.pc + self.imm) & WORD)


@final
class JumpToRegister(_Transfer):
    def execute(self, hart: Hart) -> None:
        self.jump(hart, (hart.read_x(self.rs1) + self.imm) & (WORD - 1))


CONTROL: Final[dict[str, type[Instruction]]] = {
    "beq": BranchEqual,
    "bne": BranchUnequal,
    "blt": BranchLess,
    "bge": BranchNotLess,
    "bltu": BranchLessUnsigned,
    "bgeu": BranchNotLessUnsigned,
    "jal": Jump,
    "jalr": JumpToRegister,
}
