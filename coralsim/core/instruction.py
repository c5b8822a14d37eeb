"""A decoded instruction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from mypy_extensions import i64

from coralsim.core import causes
from coralsim.core.bits import WORD
from coralsim.isa.operands import Syntax
from coralsim.isa.row import Row
from coralsim.memory.memory import ITCM, UNMAPPED

if TYPE_CHECKING:
    from coralsim.core.hart import Hart


def operand_value(row: Row, word: int, name: str) -> int:
    """The value of a named operand, or 0 if the row has none."""
    operand = row.operand(name)
    return 0 if operand is None else operand.decode(word)


def _register_set(row: Row, word: int, syntax: Syntax, written: bool) -> int:
    registers = 0
    for operand in row.operands:
        if operand.syntax is syntax and (operand.writes if written else operand.reads):
            registers |= 1 << operand.decode(word)
    return registers


class Instruction:
    """One word at one address, decoded once. Each family of operations is a subclass that overrides `execute`."""

    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        self.pc: Final = pc
        self.next_pc: Final[i64] = (pc + 4) & WORD
        self.word: Final = word
        self.row: Final = row
        self.kind: Final[i64] = row.kind
        # Register numbers, of whichever file the row says. An operand that the row lacks is 0.
        self.rd: Final[i64] = operand_value(row, word, "rd")
        self.rs1: Final[i64] = operand_value(row, word, "rs1")
        self.rs2: Final[i64] = operand_value(row, word, "rs2")
        self.rs3: Final[i64] = operand_value(row, word, "rs3")
        # As written in assembly, so it may be negative.
        self.imm: Final[i64] = operand_value(row, word, "imm")
        self.csr: Final[i64] = operand_value(row, word, "csr")
        # The bytes of a scalar or float load or store.
        self.access_size: Final[i64] = row.element_bits >> 3
        # One bit a register. x0 is in no set.
        self.x_reads: Final[i64] = _register_set(row, word, Syntax.X, False) & ~1
        self.x_writes: Final[i64] = _register_set(row, word, Syntax.X, True) & ~1
        self.f_reads: Final[i64] = _register_set(row, word, Syntax.F, False)
        self.f_writes: Final[i64] = _register_set(row, word, Syntax.F, True)

    def execute(self, hart: Hart) -> None:
        """Do the operation. Only `Hart.execute` calls this, with `hart.pc` already at the next instruction."""
        raise NotImplementedError

    def trap_illegal(self, hart: Hart, broken_rule: str) -> None:
        hart.trap(self.pc, causes.ILLEGAL_INSTRUCTION, self.word, broken_rule)

    def trap_access(self, hart: Hart, address: i64, size: i64, is_store: bool) -> None:
        """Trap on a load or store that the memory refused."""
        memory = hart.memory
        access = f"{size}-byte {'store to' if is_store else 'load from'} {address:#x}"
        if memory.region(address, size) == ITCM:
            message = f"{access}: the ITCM, which holds .text and .rodata, is read-only to the core"
        elif memory.region(address) != UNMAPPED:
            message = f"{access} runs past the end of its region: {memory.describe_map()}"
        elif memory.is_device(address):
            message = f"{access}: the device there refuses this access"
        else:
            message = f"{access}, where there is no memory: {memory.describe_map()}"
        hart.trap(self.pc, causes.STORE_FAULT if is_store else causes.LOAD_FAULT, address, message)
