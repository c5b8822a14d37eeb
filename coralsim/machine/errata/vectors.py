"""The errata that a vector instruction shows by itself. Each test is made just before it executes."""

from typing import Final

from mypy_extensions import i64

from coralsim.core import errata
from coralsim.core.bits import HALF_BOX, WORD, signed
from coralsim.core.errata import Erratum
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.core.softfloat import NEAREST_AWAY
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.registers import element
from coralsim.core.vector.state import sew_of
from coralsim.isa import kinds
from coralsim.isa.operands import Syntax, Width
from coralsim.isa.traits import Addressing
from coralsim.isa.vtype import VILL, VLENB
from coralsim.memory.memory import UNMAPPED

# The field of an access that says how it finds its addresses.
_UNIT_STRIDE: Final = 0
_UNORDERED_INDEXED: Final = 1
_STRIDED: Final = 2
# In a unit-stride load's field of rs2.
_FAULT_ONLY_FIRST: Final = 16


def is_access(instruction: Instruction) -> bool:
    return instruction.kind == kinds.VECTOR_LOAD or instruction.kind == kinds.VECTOR_STORE


def _mode(access: Instruction) -> i64:
    return access.word >> 26 & 3


def _is_indexed(instruction: Instruction) -> bool:
    return is_access(instruction) and _mode(instruction) & 1 != 0


def unusual_case(hart: Hart, instruction: VectorInstruction) -> Erratum | None:
    """The erratum, if any, that an instruction with no usual plan meets."""
    row, state = instruction.row, hart.vector
    is_whole_access = row.traits.addressing is Addressing.WHOLE_REGISTERS
    if state.vtype == VILL:
        return errata.WHOLE_WITHOUT_TYPE if is_whole_access else None
    if isinstance(instruction.judge(hart), str):
        if row.from_start and state.vstart != 0:
            return None
        if hart.frm > NEAREST_AWAY and row.extension != "Zve32x":
            return errata.RESERVED_ROUNDING
        return errata.ILLEGAL_ACCESS if is_access(instruction) else errata.ILLEGAL_VECTOR
    sew: i64 = sew_of(state.vtype)
    if instruction.kind == kinds.VECTOR_FLOAT_CONVERT and sew == 16 and "bf16" not in row.mnemonic:
        return errata.HALF_CONVERSION
    # The RTL shrinks LMUL to fit vl, and cannot decode an indexed access under what that leaves.
    if _is_indexed(instruction) and 0 < state.vl < errata.SHORTEST_INDEXED and sew > 8:
        return errata.SHORT_SCATTER if instruction.kind == kinds.VECTOR_STORE else errata.SHORT_GATHER
    result = row.operands[0]
    if is_whole_access or result.width is Width.WHOLE or result.syntax is not Syntax.V:
        return None
    if state.vl == 0:
        return errata.EMPTY_VECTOR
    if state.vstart >= (1 if result.width is Width.ELEMENT else state.vl):
        return errata.PAST_THE_END
    is_unboxed = instruction.f_reads != 0 and sew == 16 and hart.read_f(instruction.rs1) < HALF_BOX
    return errata.UNBOXED_SCALAR if is_unboxed else None


def access_case(hart: Hart, access: VectorInstruction) -> Erratum | None:
    """The erratum, if any, that a legal load or store meets."""
    if access.kind == kinds.VECTOR_STORE:
        return errata.COLLIDING_STORE if _collides(hart, access) else None
    is_first_fault = _mode(access) == _UNIT_STRIDE and access.word >> 20 & 31 == _FAULT_ONLY_FIRST
    return errata.FIRST_FAULT if is_first_fault and _would_trim(hart, access) else None


def _active(hart: Hart, access: Instruction) -> list[int]:
    state = hart.vector
    return [index for index in range(int(state.vstart), int(state.vl)) if not access.masked or state.mask_bit(index)]


def _would_trim(hart: Hart, load: Instruction) -> bool:
    base, size, memory = hart.read_x(load.rs1), load.access_size * load.row.fields, hart.memory
    if memory.region(base, size * hart.vector.vl) != UNMAPPED:
        return False
    missing = [index for index in _active(hart, load) if memory.region((base + index * size) & WORD, size) == UNMAPPED]
    return len(missing) > 0 and missing[0] != 0


def _collides(hart: Hart, store: VectorInstruction) -> bool:
    """Whether elements that may go in any order bring different values to one byte."""
    mode: i64 = _mode(store)
    stride: i64 = signed(hart.read_x(store.rs2))
    if mode == _STRIDED:
        # The RTL keeps the order under a stride of 0, unless that comes from x0.
        if abs(stride) >= store.access_size * store.row.fields or (stride == 0 and store.rs2 != 0):
            return False
    elif mode != _UNORDERED_INDEXED:
        return False
    plan, registers = store.judge(hart), hart.vector.registers
    if isinstance(plan, str):
        return False
    written: dict[int, int] = {}
    for index in _active(hart, store):
        offset: i64 = index * stride if mode == _STRIDED else element(registers, plan.left, index, plan.left_size)
        for byte in range(plan.segment_bytes):
            field: i64 = plan.destination + byte // plan.size * plan.field_bytes
            value: i64 = element(registers, field, index * plan.size + byte % plan.size, 1)
            if written.setdefault((offset + byte) & WORD, value) != value:
                return True
    return False


def leaves_mask_over(hart: Hart, instruction: Instruction) -> bool:
    """The vector unit sends the LSU a mask for each of a power of two of registers, and the LSU takes too few."""
    if instruction.kind != kinds.VECTOR_LOAD or not instruction.masked or _is_indexed(instruction):
        return False
    registers: i64 = (hart.vector.vl * instruction.access_size + VLENB - 1) // VLENB
    return registers & (registers - 1) != 0


def takes_operands_to_lsu(instruction: Instruction) -> bool:
    """Such an access would be given the mask that was left over."""
    is_masked_load = instruction.kind == kinds.VECTOR_LOAD and instruction.masked
    return instruction.kind == kinds.VECTOR_STORE or is_masked_load or _is_indexed(instruction)
