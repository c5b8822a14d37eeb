"""Reductions and mask scans. Each takes the value carried over from the earlier elements, and returns the new one."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u8, u32

from coralsim.core import softfloat
from coralsim.core.vector import operations
from coralsim.core.vector.plan import VectorPlan
from coralsim.core.vector.registers import COUNT, PLACE, element, fill, find_bit, put_element
from coralsim.memory.unchecked import unchecked_read

NOT_FOUND: Final = 0xFFFF_FFFF


def scan(plan: VectorPlan, data: vec[u8], start: i64, end: i64, seen: i64) -> i64:
    """Write a result for each element. `seen` counts set mask bits."""
    destination, code, size = plan.destination, plan.code, plan.size
    if code == operations.INDEX:
        for i in range(start, end):
            put_element(data, destination, i, size, i)
    elif code == operations.IOTA:
        for i in range(start, end):
            put_element(data, destination, i, size, seen)
            seen += element(data, plan.left, i, 1)
    else:
        fill(data, destination, start, end, 1, 0)
        if seen == 0:
            first: i64 = find_bit(data, plan.left_mask, True, start, end)
            fill(data, destination, start, first, 1, i64(code != operations.SET_ONLY_FIRST))
            if first < end:
                put_element(data, destination, first, 1, i64(code != operations.SET_BEFORE_FIRST))
                seen = 1
    return seen


def _reduce_floats(plan: VectorPlan, data: vec[u8], start: i64, end: i64, total: i64, mode: i64) -> i64:
    """Reduce in element order, which the unordered sum is allowed to use too."""
    flags: i64 = total
    for i in range(start, end):
        value: i64 = element(data, plan.left, i, 4)
        if plan.code == operations.REDUCE_FLOAT_SUM:
            total = softfloat.add(total & 0xFFFF_FFFF, value, mode)
        elif plan.code == operations.REDUCE_FLOAT_MINIMUM:
            total = softfloat.minimum(total & 0xFFFF_FFFF, value)
        else:
            total = softfloat.maximum(total & 0xFFFF_FFFF, value)
        flags |= total
    return total | flags & ~0xFFFF_FFFF


def _reduce_integers(size: i64, plan: VectorPlan, data: vec[u8], start: i64, end: i64, carried: i64) -> i64:
    """It is inlined for each element size, so that the commonest become SIMD code."""
    source: i64 = (plan.left + start * size) & PLACE
    count: i64 = (end - start) & COUNT
    code, sign = plan.code, plan.left_sign
    total = u32(carried & 0xFFFF_FFFF)
    if code == operations.REDUCE_SUM or code == operations.COUNT_SET:
        for i in range(count):
            total += (u32(unchecked_read(data, source + i * size, size)) ^ sign) - sign
    elif code == operations.REDUCE_MINIMUM or code == operations.REDUCE_MAXIMUM:
        # Flipping the sign bit gives unsigned order, and flipping all bits reverses it.
        flip = sign if code == operations.REDUCE_MINIMUM else sign ^ 0xFFFF_FFFF
        total ^= flip
        for i in range(count):
            total = min(total, u32(unchecked_read(data, source + i * size, size)) ^ flip)
        total ^= flip
    else:
        for i in range(start, end):
            value = u32(element(data, plan.left, i, size))
            if code == operations.REDUCE_AND:
                total &= value
            else:
                total = total | value if code == operations.REDUCE_OR else total ^ value
    return i64(total & plan.all_ones)


def reduce(plan: VectorPlan, data: vec[u8], start: i64, end: i64, carried: i64, mode: i64) -> i64:
    """The running result is in the low 32 bits, below any floating-point flags."""
    if plan.code == operations.FIND_FIRST:
        first: i64 = find_bit(data, plan.left_mask, True, start, end)
        return min(carried, first) if first < end else carried
    if plan.is_float:
        return _reduce_floats(plan, data, start, end, carried, mode)
    if plan.left_size == 4:
        return _reduce_integers(4, plan, data, start, end, carried)
    if plan.left_size == 2:
        return _reduce_integers(2, plan, data, start, end, carried)
    return _reduce_integers(1, plan, data, start, end, carried)
