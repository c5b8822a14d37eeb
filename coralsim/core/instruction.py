"""A decoded instruction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from mypy_extensions import i64

from coralsim.config.devices import explain_refusal
from coralsim.core import causes
from coralsim.core.bits import WORD
from coralsim.isa.operands import Syntax
from coralsim.isa.row import Row
from coralsim.memory.memory import ITCM, UNMAPPED

if TYPE_CHECKING:
    from coralsim.core.hart import Hart

_X: Final = Syntax.X
_F: Final = Syntax.F


def operand_value(row: Row, word: int, name: str) -> int:
    """The value of a named operand, or 0 if the row has none."""
    operand = row.operand(name)
    return 0 if operand is None else operand.decode(word)


class Instruction:
    """One word at one address, decoded once. Each family of operations is a subclass that overrides `execute`."""

    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        values: dict[str, int] = {}
        # The x registers in the low half, and the f registers above.
        reads = writes = 0
        for operand in row.operands:
            value = values[operand.name] = operand.decode(word)
            if operand.syntax is _X or operand.syntax is _F:
                register = 1 << (value if operand.syntax is _X else 32 + value)
                reads |= register if operand.reads else 0
                writes |= register if operand.writes else 0

        self.pc: Final = pc
        self.next_pc: Final[i64] = (pc + 4) & WORD
        self.word: Final = word
        self.row: Final = row
        self.kind: Final[i64] = row.kind
        self.is_vector: Final = row.timing_class.is_vector
        self.is_integer: Final = row.timing_class.is_integer
        # Register numbers, of whichever file the row says. An operand that the row lacks is 0.
        self.rd: Final[i64] = values.get("rd", 0)
        self.rs1: Final[i64] = values.get("rs1", 0)
        self.rs2: Final[i64] = values.get("rs2", 0)
        self.rs3: Final[i64] = values.get("rs3", 0)
        # As written in assembly, so it may be negative.
        self.imm: Final[i64] = values.get("imm", 0)
        self.csr: Final[i64] = values.get("csr", 0)
        # The bytes of a scalar or float load or store.
        self.access_size: Final[i64] = row.element_bits >> 3
        # Whether it reads v0 as a mask or a carry.
        self.masked: Final = values.get("vm") == 0 or "v0" in values
        # One bit a register. x0 is in no set.
        self.x_reads: Final[i64] = reads & (WORD - 1)
        self.x_writes: Final[i64] = writes & (WORD - 1)
        self.f_reads: Final[i64] = reads >> 32
        self.f_writes: Final[i64] = writes >> 32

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
        elif explain_refusal(address):
            message = f"{access}: {explain_refusal(address)}"
        else:
            message = f"{access}, where there is no memory: {memory.describe_map()}"
        hart.trap(self.pc, causes.STORE_FAULT if is_store else causes.LOAD_FAULT, address, message)
