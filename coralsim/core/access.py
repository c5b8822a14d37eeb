"""Scalar and float loads and stores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, final

from mypy_extensions import i64

from coralsim.core.bits import HALF_BOX, WORD, extended
from coralsim.core.instruction import Instruction
from coralsim.isa import kinds
from coralsim.isa.row import Row
from coralsim.memory.memory import BUS_ERROR

if TYPE_CHECKING:
    from coralsim.core.hart import Hart


def effective_address(base: i64, offset: i64) -> i64:
    return (base + offset) & WORD


def sign_bit_of(size: i64, is_signed: bool) -> i64:
    """What `extended` needs for a loaded value."""
    return i64(1) << 8 * size - 1 if is_signed else i64(0)


@final
class Load(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self.sign_bit: Final[i64] = sign_bit_of(self.access_size, row.operation in ("lb", "lh"))
        self._box: Final[i64] = HALF_BOX if row.operation == "flh" else 0

    def execute(self, hart: Hart) -> None:
        address: i64 = effective_address(hart.read_x(self.rs1), self.imm)
        hart.access_address = address
        value: i64 = hart.memory.load(address, self.access_size)
        if value == BUS_ERROR:
            self.trap_access(hart, address, self.access_size, False)
        elif self.kind == kinds.LOAD:
            hart.write_x(self.rd, extended(value, self.sign_bit))
        else:
            hart.write_f(self.rd, value | self._box)


@final
class Store(Instruction):
    def execute(self, hart: Hart) -> None:
        address: i64 = effective_address(hart.read_x(self.rs1), self.imm)
        hart.access_address = address
        value: i64 = hart.read_x(self.rs2) if self.kind == kinds.STORE else hart.read_f(self.rs2)
        if not hart.memory.store(address, self.access_size, value):
            self.trap_access(hart, address, self.access_size, True)
