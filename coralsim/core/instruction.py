"""A decoded instruction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from mypy_extensions import i64

from coralsim.config.devices import explain_refusal
from coralsim.core import causes
from coralsim.core.bits import WORD
from coralsim.core.layout import layout_of, registers
from coralsim.isa.row import Row
from coralsim.memory.memory import ITCM, UNMAPPED

if TYPE_CHECKING:
    from coralsim.core.hart import Hart


def operand_value(row: Row, word: int, name: str) -> int:
    """The value of a named operand, or 0 if the row has none."""
    operand = row.operand(name)
    return 0 if operand is None else operand.decode(word)


class Instruction:
    """One word at one address, decoded once. Each family of operations is a subclass that overrides `execute`."""

    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        layout = layout_of(row)
        self.pc: Final = pc
        self.next_pc: Final[i64] = (pc + 4) & WORD
        self.word: Final = word
        self.row: Final = row
        self.layout: Final = layout
        self.kind: Final[i64] = layout.kind
        self.is_vector: Final = layout.is_vector
        self.is_integer: Final = layout.is_integer
        # Register numbers, of whichever file the row says. An operand that the row lacks is 0.
        self.rd: Final[i64] = layout.rd.value(word)
        self.rs1: Final[i64] = layout.rs1.value(word)
        self.rs2: Final[i64] = layout.rs2.value(word)
        self.rs3: Final[i64] = layout.rs3.value(word)
        # As written in assembly, so it may be negative.
        self.imm: Final[i64] = layout.imm.value(word)
        self.csr: Final[i64] = layout.csr.value(word)
        # The bytes of a scalar or float load or store.
        self.access_size: Final[i64] = layout.access_size
        # Whether it reads v0 as a mask or a carry.
        self.masked: Final = layout.reads_v0(word)
        # One bit a register. x0 is in no set.
        self.x_reads: Final[i64] = registers(layout.x_sources, word) & ~1
        self.x_writes: Final[i64] = registers(layout.x_results, word) & ~1
        self.f_reads: Final[i64] = registers(layout.f_sources, word)
        self.f_writes: Final[i64] = registers(layout.f_results, word)
        # For the decoder: the memory's `code_writes` when it last found this word at this address.
        self.fetched_at: i64 = -1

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
