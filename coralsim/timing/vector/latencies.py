"""The cycles of each micro-op of the vector instructions whose time depends on their operands."""

from math import sqrt
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.bits import SIGN_BIT, WORD, significant_bits, trailing_zeros
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.core.vector.registers import element as element_at
from coralsim.core.vector.registers import find_bit
from coralsim.isa import kinds
from coralsim.isa.traits import Permutation
from coralsim.timing.latencies import is_special
from coralsim.timing.operation import Operation
from coralsim.timing.vector.split import REGISTER_BYTES, Shape, count_uops
from coralsim.timing.vector.uop import READ_CYCLES_SHIFT

_QUOTIENT_BITS_A_CYCLE: Final = 3
_DIVIDER_LANES: Final = 16
_OLD_DESTINATION: Final = 8
_FLOAT_DIVIDER_OVERHEAD: Final = 6
_FLOAT_DIVIDER_ROUNDS: Final = 7
_FLOAT_ADD_CYCLES: Final = 3
_FLOAT_LANES: Final = 4
_MANTISSA_BITS: Final = 23
_LARGEST_EXPONENT: Final = 128
_SMALLEST_EXPONENT: Final = -150


def _element(hart: Hart, register: i64, index: i64, size: i64) -> i64:
    offset: i64 = (register * REGISTER_BYTES + index * size) & (32 * REGISTER_BYTES - 1)
    return element_at(hart.vector.registers, offset, 0, size)


def _first_source(hart: Hart, operation: Operation, index: i64, size: i64) -> i64:
    """An element of vs1, or the scalar or immediate in its place."""
    if operation.has_vector_source:
        return _element(hart, operation.instruction.rs1, index, size)
    return scalar_source(hart, operation.instruction)


def scalar_source(hart: Hart, instruction: Instruction) -> i64:
    return hart.read_f(instruction.rs1) if instruction.f_reads else hart.read_x(instruction.rs1) | instruction.imm


@final
class IntegerDivider:
    """Every lane divides, masked-off and tail ones too. A lane answers at once if its operands are its last ones."""

    def __init__(self) -> None:
        # For each lane, its dividend above its signs, and then its divisor.
        self._remembered: Final = vec[i64]([0] * (2 * _DIVIDER_LANES))
        # What that becomes if the instruction last looked at goes on to execute.
        self._afterwards: Final = vec[i64]([0] * (2 * _DIVIDER_LANES))

    def commit(self) -> None:
        for index in range(i64(2 * _DIVIDER_LANES)):
            self._remembered[index] = self._afterwards[index]

    def save(self) -> list[int]:
        pairs = zip(list(self._remembered)[::2], list(self._remembered)[1::2], strict=True)
        return [(int(first) >> 2 << 32 | int(divisor)) << 2 | int(first) & 3 for first, divisor in pairs]

    def restore(self, saved: list[int]) -> None:
        for lane, operands in enumerate(saved):
            self._remembered[2 * lane] = operands >> 34 << 2 | operands & 3
            self._remembered[2 * lane + 1] = operands >> 2 & 0xFFFF_FFFF

    def cycles(self, hart: Hart, operation: Operation, shape: Shape, count: i64) -> list[int]:
        instruction, is_signed = operation.instruction, operation.is_signed
        size = shape.element_bytes
        lanes = REGISTER_BYTES // size
        full: i64 = 1 << 8 * size
        remembered = self._afterwards
        for index in range(i64(2 * _DIVIDER_LANES)):
            remembered[index] = self._remembered[index]
        cycles: list[int] = []
        for index in range(count):
            longest: i64 = 0
            for lane in range(lanes):
                dividend = _element(hart, instruction.rs2, index * lanes + lane, size)
                divisor = _first_source(hart, operation, index * lanes + lane, size) & full - 1
                # Half of the lanes are as narrow as the element; the rest are borrowed from the wider sizes.
                is_narrowest = size == 4 or lane < lanes // 2
                overflows = is_signed and is_narrowest and dividend == full // 2 and divisor == full - 1
                signs: i64 = 0
                if is_signed and dividend >= full // 2:
                    dividend, signs = full - dividend, 3
                if is_signed and divisor >= full // 2:
                    divisor, signs = full - divisor, signs ^ 1
                first: i64 = dividend << 2 | signs
                if divisor == 0 or overflows:
                    first = divisor = 0
                place: i64 = 2 * (_DIVIDER_LANES - lanes + lane)
                if divisor != 0 and (first != remembered[place] or divisor != remembered[place + 1]):
                    longest = max(longest, significant_bits(dividend))
                remembered[place], remembered[place + 1] = first, divisor
            cycles.append(1 + (longest + _QUOTIENT_BITS_A_CYCLE - 1) // _QUOTIENT_BITS_A_CYCLE)
        return cycles


def _normalized(value: i64) -> tuple[i64, i64]:
    """The exponent and the 24-bit significand of a finite float32 that is not zero."""
    exponent = value >> _MANTISSA_BITS & 0xFF
    significand = value & (1 << _MANTISSA_BITS) - 1
    if exponent != 0:
        return exponent - 127, significand | 1 << _MANTISSA_BITS
    shift = _MANTISSA_BITS + 1 - significant_bits(significand)
    return -126 - shift, significand << shift


def _float_divider_rounds(first: i64, second: i64, is_root: bool) -> i64:
    """A round gives four bits, the first of them two after the point. One more round sees that nothing remains."""
    if is_special(first) or (first & SIGN_BIT != 0 if is_root else is_special(second)):
        return 1
    exponent, significand = _normalized(first)
    divisor_exponent, divisor = _normalized(first if is_root else second)
    if not is_root and not _SMALLEST_EXPONENT <= exponent - divisor_exponent <= _LARGEST_EXPONENT:
        return 1
    for rounds in range(i64(1), i64(_FLOAT_DIVIDER_ROUNDS - 1)):
        bits = 4 * rounds - 2
        if is_root:
            # The radicand is below 2**52, where the truncated root of a double is the exact integer root.
            scaled: i64 = significand << (exponent & 1) + 2 * bits
            root: i64 = i64(sqrt(float(scaled >> _MANTISSA_BITS)))
            exact = root * root << _MANTISSA_BITS == scaled
        else:
            exact = (significand << bits) % divisor == 0
        if exact:
            return rounds + 1
    return _FLOAT_DIVIDER_ROUNDS


def _float_divide(hart: Hart, operation: Operation, index: i64) -> i64:
    instruction = operation.instruction
    rounds: i64 = 0
    for element in range(index * _FLOAT_LANES, (index + 1) * _FLOAT_LANES):
        first, second = _element(hart, instruction.rs2, element, 4), _first_source(hart, operation, element, 4)
        if operation.is_reversed:
            first, second = second, first
        rounds = max(rounds, _float_divider_rounds(first, second, operation.is_root))
    return _FLOAT_DIVIDER_OVERHEAD + rounds


def _float_reduce(hart: Hart, instruction: Instruction, index: i64) -> i64:
    """One element after another, in order. An inactive one still takes a cycle."""
    cycles: i64 = 0
    for element in range(index * _FLOAT_LANES, (index + 1) * _FLOAT_LANES):
        active = element < hart.vector.vl and (not instruction.masked or hart.vector.mask_bit(element))
        cycles += _FLOAT_ADD_CYCLES if active else 1
    return cycles


def _permute(hart: Hart, operation: Operation, shape: Shape, count: i64) -> list[int]:
    """Each cycle reads the register that the first unfilled lane names. A lane that takes zero or the scalar is filled
    in the first cycle, and wastes that cycle's read if it is the first lane."""
    row, size = operation.instruction.row, shape.element_bytes
    lanes, vlmax = REGISTER_BYTES // size, shape.declared_bytes // size
    slides, upward = row.traits.permutation is not Permutation.GATHER, row.traits.permutation is Permutation.SLIDE_UP
    by_one, wide_indices = row.traits.by_one, row.element_bits == 16
    cycles: list[int] = []
    for index in range(count):
        registers: i64 = 0
        reads: i64 = 0
        for element in range(index * lanes, (index + 1) * lanes):
            if wide_indices:
                # A register holds eight indices, so with byte elements both halves of a micro-op follow the same ones.
                source = _first_source(hart, operation, 8 * index + element % 8 if size == 1 else element, 2)
            else:
                source = i64(1) if by_one else _first_source(hart, operation, element, size)
            if slides:
                source = element - source if upward else element + source
                if upward and size == 4:
                    # The RTL subtracts bytes in 34 bits, so with words an offset near 2**32 reads the source after all.
                    source &= WORD
            in_range = 0 <= source < vlmax
            # Sliding up, a lane below the offset is filled from the old destination.
            register = i64(_OLD_DESTINATION) if upward and not in_range else source >> trailing_zeros(lanes) & 7
            if element == index * lanes or upward or (in_range and not (by_one and element == shape.vl - 1)):
                reads += ~registers >> register & 1
                registers |= 1 << register
        cycles.append(1 | reads << READ_CYCLES_SHIFT)
    return cycles


def _compress(hart: Hart, instruction: Instruction, shape: Shape, count: i64) -> list[int]:
    """It finds one selected element a cycle, and takes one more to keep the rest of a register that is not full."""
    lanes = REGISTER_BYTES // shape.element_bytes
    registers, mask, vl = hart.vector.registers, instruction.rs1 * REGISTER_BYTES, shape.vl
    element = find_bit(registers, mask, True, 0, vl)
    cycles: list[int] = []
    for index in range(count):
        found: i64 = 0
        register: i64 = -1
        shares_register = False
        while found < lanes and element < vl:
            shares_register = shares_register or element // lanes == register
            found, register = found + 1, element // lanes
            element = find_bit(registers, mask, True, element + 1, vl)
        # Behind another micro-op the reads start a cycle late, and catch up when two elements share a register.
        lags = index > 0 and found > 0 and not shares_register
        cycles.append(min(found + 1, lanes) | (2 if lags else 1) << READ_CYCLES_SHIFT)
    return cycles


def operand_cycles(hart: Hart, operation: Operation, divider: IntegerDivider) -> list[int]:
    """Empty if the operands do not matter. If it `reads_operands`, ask before the instruction executes."""
    instruction = operation.instruction
    shape, kind = Shape(hart.vector), instruction.kind
    count = count_uops(instruction, shape)
    if kind == kinds.VECTOR_DIVIDE:
        return divider.cycles(hart, operation, shape, count)
    if kind == kinds.VECTOR_FLOAT_DIVIDE:
        return [_float_divide(hart, operation, index) for index in range(count)]
    if kind == kinds.VECTOR_FLOAT_REDUCE:
        return [_float_reduce(hart, instruction, index) for index in range(count)]
    if kind != kinds.VECTOR_PERMUTE:
        return []
    if instruction.row.traits.permutation is Permutation.COMPRESS:
        return _compress(hart, instruction, shape, count)
    return _permute(hart, operation, shape, count)
