"""Whether the stack pointer stays in its bounds."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.instruction import Instruction
from coralsim.isa.kinds import ALU

SP: Final = 2
_SP_BIT: Final = 1 << SP

# What an instruction does with the stack pointer.
STAYS: Final = 0
STRAYS: Final = 1  # below the stack for the first time, but into free memory
OVERFLOWS: Final = 2


@final
class Stack:
    """Only arithmetic on a pointer that was inside can overflow. Setting sp from elsewhere is a change of stacks."""

    def __init__(self) -> None:
        self.floor: i64 = 0  # the end of the live data below the stack
        self.bottom: i64 = 0
        self.top: i64 = -1
        self.derived: i64 = 0  # a bit for each register computed from such a pointer
        self.half_set = False  # by the lui or auipc of an address
        self.has_strayed = False

    def set_bounds(self, floor: i64, bottom: i64, top: i64, pointer: i64) -> None:
        self.floor, self.bottom, self.top = floor, bottom, top
        self.derived = _SP_BIT if bottom <= pointer <= top else 0

    def is_free(self, start: i64, end: i64) -> bool:
        """Whether some of these bytes are between the live data and the stack."""
        return start < self.bottom and end > self.floor

    def occupy(self, start: i64, end: i64) -> None:
        """These bytes hold data now, such as a block from the heap."""
        if self.is_free(start, end):
            self.floor = min(end, self.bottom)

    def concerns(self, word: i64) -> bool:
        """A quick test of an instruction's register fields, whatever its format. It errs toward yes."""
        sources: i64 = (self.derived >> (word >> 15 & 31)) | (self.derived >> (word >> 20 & 31))
        return (sources | (self.derived | _SP_BIT) >> (word >> 7 & 31)) & 1 != 0 or self.half_set

    def follow(self, instruction: Instruction, pointer: i64) -> i64:
        """Follow an instruction that has left `pointer` in sp."""
        is_derived = instruction.kind == ALU and instruction.x_reads & self.derived != 0
        if is_derived:
            self.derived |= instruction.x_writes
        else:
            self.derived &= ~instruction.x_writes
        if instruction.x_writes != _SP_BIT and not self.half_set:
            return STAYS
        is_inside = (self.floor if is_derived else self.bottom) <= pointer <= self.top
        self.half_set = instruction.x_writes == _SP_BIT and instruction.kind == ALU and instruction.x_reads == 0
        if is_inside and not self.half_set:
            self.derived |= _SP_BIT
        elif not is_inside:
            self.derived = 0
        if not is_derived or instruction.x_writes != _SP_BIT:
            return STAYS
        if not is_inside:
            return OVERFLOWS
        if pointer >= self.bottom or self.has_strayed:
            return STAYS
        self.has_strayed = True
        return STRAYS
