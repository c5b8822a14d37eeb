"""Reductions and mask scans. Each takes the value carried over from the earlier elements, and returns the new one."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core import softfloat
from coralsim.core.vector import operations
from coralsim.core.vector.lanes import COUNT, LANE, LANES, fill, find
from coralsim.core.vector.plan import VectorPlan

NOT_FOUND: Final = 0xFFFF_FFFF


def scan(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64, seen: i64) -> i64:
    """Write a result for each element. `seen` counts set mask bits."""
    assert len(lanes) == LANES
    destination, code = plan.destination, plan.code
    if code == operations.INDEX:
        for i in range(start, end):
            lanes[(destination + i) & LANE] = u32(i)
    elif code == operations.IOTA:
        for i in range(start, end):
            lanes[(destination + i) & LANE] = u32(seen)
            seen += i64(lanes[(plan.left + i) & LANE])
    else:
        fill(lanes, destination + start, 0, end - start)
        if seen == 0:
            first: i64 = find(lanes, plan.left, 1, start, end)
            fill(lanes, destination + start, u32(code != operations.SET_ONLY_FIRST), first - start)
            if first < end:
                lanes[destination + first] = u32(code != operations.SET_BEFORE_FIRST)
                seen = 1
    return seen


def _reduce_floats(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64, total: i64, mode: i64) -> i64:
    """In element order, which the unordered sum is allowed to use too."""
    assert len(lanes) == LANES
    flags: i64 = total
    for i in range(start, end):
        element = i64(lanes[(plan.left + i) & LANE])
        if plan.code == operations.REDUCE_FLOAT_SUM:
            total = softfloat.add(total & 0xFFFF_FFFF, element, mode)
        elif plan.code == operations.REDUCE_FLOAT_MINIMUM:
            total = softfloat.minimum(total & 0xFFFF_FFFF, element)
        else:
            total = softfloat.maximum(total & 0xFFFF_FFFF, element)
        flags |= total
    return total | flags & ~0xFFFF_FFFF


def reduce(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64, carried: i64, mode: i64) -> i64:
    """The running result is in the low 32 bits, below any floating-point flags."""
    assert len(lanes) == LANES
    source: i64 = (plan.left + start) & LANE
    count: i64 = (end - start) & COUNT
    sign = plan.left_sign
    total = u32(carried & 0xFFFF_FFFF)
    match plan.code:
        case operations.REDUCE_SUM | operations.COUNT_SET:
            for i in range(count):
                total += (lanes[source + i] ^ sign) - sign
        case operations.REDUCE_AND:
            for i in range(count):
                total &= lanes[source + i]
        case operations.REDUCE_OR:
            for i in range(count):
                total |= lanes[source + i]
        case operations.REDUCE_XOR:
            for i in range(count):
                total ^= lanes[source + i]
        case operations.REDUCE_MINIMUM:
            total ^= sign
            for i in range(count):
                total = min(total, lanes[source + i] ^ sign)
            total ^= sign
        case operations.REDUCE_MAXIMUM:
            total ^= sign
            for i in range(count):
                total = max(total, lanes[source + i] ^ sign)
            total ^= sign
        case operations.FIND_FIRST:
            first: i64 = find(lanes, plan.left, 1, start, end)
            return min(carried, first) if first < end else carried
        case _:
            return _reduce_floats(plan, lanes, start, end, carried, mode)
    return i64(total & plan.all_ones)
