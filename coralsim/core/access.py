"""Scalar and float loads and stores."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.bits import HALF_BOX, WORD
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.memory.memory import BUS_ERROR


class _Access(Instruction):
    """Subclasses pass the size as a constant, so that the C compiler can specialize the memory's fast path."""

    def load(self, hart: Hart, size: i64) -> i64:
        address: i64 = (hart.read_x(self.rs1) + self.imm) & WORD
        hart.access_address = address
        value: i64 = hart.memory.load(address, size)
        if value == BUS_ERROR:
            self.trap_access(hart, address, size, False)
        return value

    def store(self, hart: Hart, size: i64, value: i64) -> None:
        address: i64 = (hart.read_x(self.rs1) + self.imm) & WORD
        hart.access_address = address
        if not hart.memory.store(address, size, value):
            self.trap_access(hart, address, size, True)


@final
class LoadByte(_Access):
    def execute(self, hart: Hart) -> None:
        value = self.load(hart, 1)
        if value != BUS_ERROR:
            hart.write_x(self.rd, (value ^ 0x80) - 0x80)


@final
class LoadByteUnsigned(_Access):
    def execute(self, hart: Hart) -> None:
        value = self.load(hart, 1)
        if value != BUS_ERROR:
            hart.write_x(self.rd, value)


@final
class LoadHalf(_Access):
    def execute(self, hart: Hart) -> None:
        value = self.load(hart, 2)
        if value != BUS_ERROR:
            hart.write_x(self.rd, (value ^ 0x8000) - 0x8000)


@final
class LoadHalfUnsigned(_Access):
    def execute(self, hart: Hart) -> None:
        value = self.load(hart, 2)
        if value != BUS_ERROR:
            hart.write_x(self.rd, value)


@final
class LoadWord(_Access):
    def execute(self, hart: Hart) -> None:
        value = self.load(hart, 4)
        if value != BUS_ERROR:
            hart.write_x(self.rd, value)


@final
class LoadFloat(_Access):
    def execute(self, hart: Hart) -> None:
        value = self.load(hart, 4)
        if value != BUS_ERROR:
            hart.write_f(self.rd, value)


@final
class LoadHalfFloat(_Access):
    def execute(self, hart: Hart) -> None:
        value = self.load(hart, 2)
        if value != BUS_ERROR:
            hart.write_f(self.rd, HALF_BOX | value)


@final
class StoreByte(_Access):
    def execute(self, hart: Hart) -> None:
        self.store(hart, 1, hart.read_x(self.rs2))


@final
class StoreHalf(_Access):
    def execute(self, hart: Hart) -> None:
        self.store(hart, 2, hart.read_x(self.rs2))


@final
class StoreWord(_Access):
    def execute(self, hart: Hart) -> None:
        self.store(hart, 4, hart.read_x(self.rs2))


@final
class StoreFloat(_Access):
    def execute(self, hart: Hart) -> None:
        self.store(hart, self.access_size, hart.read_f(self.rs2))


ACCESS: Final[dict[str, type[Instruction]]] = {
    "lb": LoadByte,
    "lbu": LoadByteUnsigned,
    "lh": LoadHalf,
    "lhu": LoadHalfUnsigned,
    "lw": LoadWord,
    "flw": LoadFloat,
    "flh": LoadHalfFloat,
    "sb": StoreByte,
    "sh": StoreHalf,
    "sw": StoreWord,
    "fsw": StoreFloat,
    "fsh": StoreFloat,
}
