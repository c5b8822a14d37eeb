"""From a vector instruction to its micro-ops: one for each register of its widest operand."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.instruction import Instruction
from coralsim.core.layout import Field
from coralsim.core.vector.state import VectorState, lmul_eighths_of, sew_of
from coralsim.core.zvt.configuration import tn_of
from coralsim.isa import kinds
from coralsim.timing.vector import uop as uops

REGISTER_BYTES: Final = 16
_SMALLEST_GROUP_BYTES: Final = 4

_UNITS: Final = {
    kinds.VECTOR_ALU: uops.LOGIC,
    kinds.VECTOR_MASK: uops.LOGIC,
    kinds.VECTOR_COMPARE: uops.COMPARE,
    kinds.VECTOR_MULTIPLY: uops.MULTIPLY,
    kinds.VECTOR_DIVIDE: uops.DIVIDE,
    kinds.VECTOR_REDUCE: uops.REDUCE,
    kinds.VECTOR_PERMUTE: uops.PERMUTE,
    kinds.VECTOR_FLOAT_ARITHMETIC: uops.FLOAT_ARITHMETIC,
    kinds.VECTOR_FLOAT_DIVIDE: uops.FLOAT_DIVIDE,
    kinds.VECTOR_FLOAT_SELECT: uops.FLOAT_SELECT,
    kinds.VECTOR_FLOAT_COMPARE: uops.FLOAT_COMPARE,
    kinds.VECTOR_FLOAT_CONVERT: uops.FLOAT_CONVERT,
    kinds.VECTOR_FLOAT_ESTIMATE: uops.FLOAT_ESTIMATE,
    kinds.VECTOR_FLOAT_REDUCE: uops.FLOAT_REDUCE,
    kinds.VECTOR_OWN_UNIT: uops.MULTIPLY,
    kinds.VECTOR_OWN_UNIT_TO_SCALAR: uops.MULTIPLY,
}
_POPULATION_BITS_A_CYCLE: Final = 8


@final
class Shape:
    """The vector configuration as the hardware applies it: it shrinks LMUL to the smallest that holds vl elements."""

    def __init__(self, vector: VectorState, for_tiles: bool = False) -> None:
        self.vl: Final[i64] = tn_of(vector) if for_tiles else vector.vl
        self.element_bytes: Final[i64] = sew_of(vector.vtype) // 8
        self.declared_bytes: Final[i64] = lmul_eighths_of(vector.vtype) * REGISTER_BYTES // 8
        group_bytes: i64 = _SMALLEST_GROUP_BYTES
        while group_bytes < self.vl * self.element_bytes:
            group_bytes *= 2
        self.group_bytes: Final[i64] = group_bytes


def registers_for(size: i64) -> i64:
    return max(1, size // REGISTER_BYTES)


def pack(unit: i64, flags: i64, destination: i64, reads: i64, ports: i64, cycles: i64) -> i64:
    fields = unit << uops.UNIT_SHIFT | destination << uops.DESTINATION_SHIFT | ports << uops.PORTS_SHIFT
    return fields | flags | cycles << uops.CYCLES_SHIFT | reads << uops.READS_SHIFT


def _unit(instruction: Instruction) -> i64:
    traits = instruction.row.traits
    if traits.counts_mask_bits:
        return uops.REDUCE
    if traits.uses_adder:
        return uops.ADD
    return _UNITS[instruction.kind]


def _eighths(instruction: Instruction, operand: Field, shape: Shape) -> i64:
    """The size of an operand's elements in eighths of SEW, or 0 if it is one register whatever LMUL is."""
    if operand.has_encoded_width:
        return instruction.row.element_bits // shape.element_bytes
    is_group = operand.is_v and not (operand.holds_mask or operand.is_one_element)
    return operand.eighths_of_sew if is_group else i64(0)


def _widest(instruction: Instruction, shape: Shape) -> i64:
    widest: i64 = 0
    for operand in instruction.layout.fields:
        widest = max(widest, _eighths(instruction, operand, shape))
    return widest


def count_uops(instruction: Instruction, shape: Shape) -> i64:
    if instruction.layout.fields[0].is_whole_registers:
        return instruction.row.fields
    return registers_for(shape.group_bytes * _widest(instruction, shape) // 8)


def _fixed_cycles(instruction: Instruction, shape: Shape) -> i64:
    """The cycles for which a reduction's micro-op holds the head of its station."""
    own_unit = instruction.row.own_unit
    if own_unit is not None:
        return uops.FIRST_OWN_UNIT + own_unit.instruction
    if instruction.row.traits.scans_mask:
        return max(1, shape.group_bytes // shape.element_bytes // _POPULATION_BITS_A_CYCLE)
    return instruction.row.traits.issue_cycles


def split_arithmetic(instruction: Instruction, shape: Shape, cycles: list[int]) -> vec[i64]:
    """`cycles` has each micro-op's time where that depends on the operands, and is otherwise empty."""
    unit, count, widest = _unit(instruction), count_uops(instruction, shape), _widest(instruction, shape)
    traits, accumulates = instruction.row.traits, instruction.layout.timing_class.accumulates
    compares = unit == uops.COMPARE or unit == uops.FLOAT_COMPARE
    # These merge their result into the old destination themselves.
    merges = compares or (instruction.masked and traits.merges_when_masked)
    split = vec[i64]()
    for index in range(count):
        is_last = index == count - 1
        flags: i64 = (uops.FIRST if index == 0 else 0) | (uops.LAST if is_last else 0)
        has_result = is_last or not accumulates
        flags |= uops.HAS_RESULT if has_result else 0
        destination: i64 = instruction.rd
        reads: i64 = 1 if instruction.masked or traits.awaits_v0 else 0
        ports: i64 = 0
        for operand in instruction.layout.fields:
            if not operand.is_v:
                if operand.writes:
                    flags |= uops.WRITES_X if operand.is_x else uops.WRITES_F
                continue
            eighths = _eighths(instruction, operand, shape)
            register: i64 = operand.value(instruction.word) + (index * eighths // widest if eighths else i64(0))
            if operand.writes:
                destination = register
                flags |= uops.WRITES_V if has_result else 0
                is_read = operand.reads or (merges and is_last)
            elif operand.name == "rs2":
                # A permutation reads this source through a port of its own.
                is_read = unit != uops.PERMUTE
            else:
                is_read = eighths != 0 or index == 0
            if is_read:
                reads |= 1 << register
                ports += 1
        time: i64 = i64(cycles[index]) if cycles else _fixed_cycles(instruction, shape)
        split = append(split, pack(unit, flags, destination, reads, ports, time))
    return split
