"""Fixed-point arithmetic: rounding by vxrm, and saturation. Each loop returns whether an element saturated.

The commonest operations are kept within 32 bits, and are inlined for each element size, so that they become SIMD code.
They flip the sign bit, which biases a signed element into the unsigned range.
"""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u8, u32

from coralsim.core.bits import extended
from coralsim.core.vector import operations
from coralsim.core.vector.plan import VectorPlan
from coralsim.core.vector.registers import COUNT, PLACE
from coralsim.memory.unchecked import unchecked_read, unchecked_write

_NEAREST_UP: Final = 0
_NEAREST_EVEN: Final = 1
_DOWN: Final = 2

# The first element, how many there are, the scalar source, and the rounding mode.
Span = tuple[i64, i64, i64, i64]


def _increment(kept_is_odd: i64, mode: i64) -> i64:
    """What to add below the last kept bit so that truncating rounds, as a fraction of 2**31."""
    if mode == _NEAREST_UP:
        return 0x4000_0000
    if mode == _NEAREST_EVEN:
        return 0x3FFF_FFFF + kept_is_odd
    return i64(0) if mode == _DOWN else 0x7FFF_FFFF & (kept_is_odd - 1)


def _add_saturating(size: i64, plan: VectorPlan, data: vec[u8], span: Span) -> bool:
    """Move `left` up or down by as much of `right` as its range has room for, which needs no wider arithmetic."""
    start, count, scalar = span[0], span[1], span[2]
    target: i64 = (plan.destination + start * size) & PLACE
    lefts: i64 = (plan.left + start * size) & PLACE
    rights: i64 = (plan.right + start * size) & PLACE
    ones = u32((i64(1) << 8 * size) - 1)
    sign = plan.left_sign & ones
    right_flip = (sign ^ u32(scalar)) & ones
    # Complementing `left` and the result turns a sum into a difference.
    bias = (sign ^ ones if plan.code == operations.SATURATING_SUBTRACT else sign) & ones
    clamped: u32 = 0
    for i in range(count & COUNT):
        value = u32(unchecked_read(data, lefts + i * size, size)) ^ bias
        addend = u32(unchecked_read(data, rights + i * size, size)) ^ right_flip
        up, down = max(addend, sign) - sign, sign - min(addend, sign)
        step = min(up, ones - value) - min(down, value)
        clamped |= step ^ (addend - sign)
        unchecked_write(data, target + i * size, size, i64((value + step) ^ bias))
    return clamped != 0


def _scale(by_scalar: bool, size: i64, left_size: i64, plan: VectorPlan, data: vec[u8], span: Span) -> bool:
    """The last step of nearly every quantized kernel."""
    start, count, scalar, mode = span
    target: i64 = (plan.destination + start * size) & PLACE
    lefts: i64 = (plan.left + start * left_size) & PLACE
    rights: i64 = (plan.right + start * size) & PLACE
    sign, below, above, amount = plan.left_sign, u32(-plan.lowest), u32(plan.highest), u32(scalar)
    if_even, if_odd = u32(_increment(0, mode)), u32(_increment(1, mode))
    clamped: u32 = 0
    for i in range(count & COUNT):
        shift = (amount if by_scalar else u32(unchecked_read(data, rights + i * size, size))) & u32(8 * left_size - 1)
        value = u32(unchecked_read(data, lefts + i * left_size, left_size))
        increment = (if_even ^ (if_even ^ if_odd) & (0 - (value >> shift & 1))) >> (31 - shift)
        result = ((value ^ sign) >> shift) + (((value & ~(u32(0xFFFF_FFFF) << shift)) + increment) >> shift)
        bias = sign >> shift
        if size < left_size:
            rounded = result
            result = min(max(rounded, max(bias, below) - below), bias + above)
            clamped |= result ^ rounded
        unchecked_write(data, target + i * size, size, i64(result - bias))
    return clamped != 0


def _scale_by_size(by_scalar: bool, plan: VectorPlan, data: vec[u8], span: Span) -> bool:
    if plan.sizes == 0x121:
        return _scale(by_scalar, 1, 2, plan, data, span)
    if plan.sizes == 0x242:
        return _scale(by_scalar, 2, 4, plan, data, span)
    if plan.sizes == 0x444:
        return _scale(by_scalar, 4, 4, plan, data, span)
    if plan.sizes == 0x222:
        return _scale(by_scalar, 2, 2, plan, data, span)
    return _scale(by_scalar, 1, 1, plan, data, span)


def _multiply_fractions(size: i64, plan: VectorPlan, data: vec[u8], span: Span) -> bool:
    """It takes the unsigned product, as SIMD can, and then allows for the signs. Only -1 times -1 saturates."""
    start, count, scalar, mode = span
    target: i64 = (plan.destination + start * size) & PLACE
    lefts: i64 = (plan.left + start * size) & PLACE
    rights: i64 = (plan.right + start * size) & PLACE
    shift: i64 = 8 * size - 1
    sign, factor = u32(i64(1) << shift), u32(scalar)
    if_even, if_odd = u32(_increment(0, mode) >> (31 - shift)), u32(_increment(1, mode) >> (31 - shift))
    clamped: u32 = 0
    for i in range(count & COUNT):
        left = u32(unchecked_read(data, lefts + i * size, size))
        right = u32(unchecked_read(data, rights + i * size, size)) | factor
        kept, dropped = u32(i64(left) * i64(right) >> shift & 0xFFFF_FFFF), left * right & (sign - 1)
        kept -= 2 * ((left & (0 - (right >> u32(shift)))) + (right & (0 - (left >> u32(shift)))))
        increment = if_even ^ (if_even ^ if_odd) & (0 - (kept & 1))
        saturates = u32((left ^ sign) | (right ^ sign) == 0)
        clamped |= saturates
        unchecked_write(data, target + i * size, size, i64(kept + ((dropped + increment) >> u32(shift)) - saturates))
    return clamped != 0


def _average(plan: VectorPlan, data: vec[u8], span: Span) -> None:
    start, count, scalar, mode = span
    size, sign = plan.size, i64(plan.left_sign)
    for i in range(start, start + count):
        left: i64 = extended(unchecked_read(data, (plan.left + i * size) & PLACE, size), sign)
        right: i64 = extended(unchecked_read(data, (plan.right + i * size) & PLACE, size) | scalar, sign)
        total: i64 = left + right if plan.code == operations.AVERAGING_ADD else left - right
        total += _increment(total >> 1 & 1, mode) >> 30
        unchecked_write(data, (plan.destination + i * size) & PLACE, size, total >> 1)


def run(plan: VectorPlan, data: vec[u8], start: i64, count: i64, scalar: i64, mode: i64) -> bool:
    code, size, span = plan.code, plan.size, (start, count, scalar, mode)
    if code == operations.SCALE_BY_SCALAR:
        return _scale_by_size(True, plan, data, span)
    if code == operations.SCALE:
        return _scale_by_size(False, plan, data, span)
    if code == operations.FRACTIONAL_MULTIPLY:
        if size == 4:
            return _multiply_fractions(4, plan, data, span)
        return _multiply_fractions(2, plan, data, span) if size == 2 else _multiply_fractions(1, plan, data, span)
    if code == operations.SATURATING_ADD or code == operations.SATURATING_SUBTRACT:
        if size == 4:
            return _add_saturating(4, plan, data, span)
        return _add_saturating(2, plan, data, span) if size == 2 else _add_saturating(1, plan, data, span)
    _average(plan, data, span)
    return False
