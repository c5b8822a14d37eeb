"""Fixed-point arithmetic: rounding by vxrm, and saturation. Each loop returns whether an element saturated.

The commonest operations are kept within 32 bits, so that they become SIMD code. They flip the sign bit, which biases a
signed element into the unsigned range.
"""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core.vector import operations
from coralsim.core.vector.lanes import COUNT, LANE, LANES
from coralsim.core.vector.plan import NO_SCALAR, VectorPlan

_NEAREST_UP: Final = 0
_NEAREST_EVEN: Final = 1
_DOWN: Final = 2


def _increment(kept_is_odd: i64, mode: i64) -> i64:
    """What to add below the last kept bit so that truncating rounds, as a fraction of 2**32."""
    if mode == _NEAREST_UP:
        return 0x8000_0000
    if mode == _NEAREST_EVEN:
        return 0x7FFF_FFFF + kept_is_odd
    return i64(0) if mode == _DOWN else 0xFFFF_FFFF & (kept_is_odd - 1)


def _add_saturating(plan: VectorPlan, lanes: vec[u32], start: i64, count: i64) -> bool:
    """Move `left` up or down by as much of `right` as its range has room for, which needs no wider arithmetic."""
    assert len(lanes) == LANES
    target: i64 = (plan.destination + start) & LANE
    left: i64 = (plan.left + start) & LANE
    right: i64 = (plan.right + start) & LANE
    ones, sign = plan.all_ones, plan.left_sign
    # Complementing `left` and the result turns a sum into a difference.
    bias = sign ^ ones if plan.code == operations.SATURATING_SUBTRACT else sign
    clamped: u32 = 0
    for i in range(count & COUNT):
        value, addend = lanes[left + i] ^ bias, lanes[right + i] ^ sign
        up, down = max(addend, sign) - sign, sign - min(addend, sign)
        step = min(up, ones - value) - min(down, value)
        clamped |= step ^ (addend - sign)
        lanes[target + i] = (value + step) ^ bias
    return clamped != 0


def _scale_by_scalar(plan: VectorPlan, lanes: vec[u32], start: i64, count: i64, amount: i64, mode: i64) -> bool:
    """The last step of nearly every quantized kernel."""
    assert len(lanes) == LANES
    target: i64 = (plan.destination + start) & LANE
    source: i64 = (plan.left + start) & LANE
    ones, sign = plan.all_ones, plan.left_sign
    shift = u32(amount & (plan.left_bits - 1)) & 31
    dropped = (u32(1) << shift) - 1
    if_even, if_odd = u32(_increment(0, mode) >> (32 - i64(shift))), u32(_increment(1, mode) >> (32 - i64(shift)))
    bias = sign >> shift
    lowest, highest = u32(max(i64(bias) + plan.lowest, 0)), u32(min(i64(bias) + plan.highest, 0xFFFF_FFFF))
    clamped: u32 = 0
    for i in range(count & COUNT):
        element = lanes[source + i]
        increment = if_even ^ (if_even ^ if_odd) & (0 - (element >> shift & 1))
        rounded = ((element ^ sign) >> shift) + (((element & dropped) + increment) >> shift)
        result = min(max(rounded, lowest), highest)
        clamped |= result ^ rounded
        lanes[target + i] = (result - bias) & ones
    return clamped != 0


def _round_long(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64, mode: i64) -> bool:
    assert len(lanes) == LANES
    code, ones, lowest, highest = plan.code, i64(plan.all_ones), plan.lowest, plan.highest
    sign, shift_mask = i64(plan.left_sign), plan.left_bits - 1
    if_even, if_odd = _increment(0, mode), _increment(1, mode)
    clamped: i64 = 0
    for i in range(start, end):
        value: i64 = (i64(lanes[(plan.left + i) & LANE]) ^ sign) - sign
        right = i64(lanes[(plan.right + i) & LANE])
        shift: i64 = 1
        if code == operations.SCALE:
            shift = right & shift_mask & 31
        elif code == operations.FRACTIONAL_MULTIPLY:
            value *= (right ^ sign) - sign
            shift = shift_mask & 31
        elif code == operations.AVERAGING_ADD:
            value += (right ^ sign) - sign
        else:
            value -= (right ^ sign) - sign
        increment: i64 = if_even ^ (if_even ^ if_odd) & -(value >> shift & 1)
        rounded: i64 = (value + (increment >> (32 - shift))) >> shift
        result: i64 = min(max(rounded, lowest), highest)
        if code == operations.AVERAGING_SUBTRACT:
            result = rounded  # it wraps
        clamped |= result ^ rounded
        lanes[(plan.destination + i) & LANE] = u32(result & ones)
    return clamped != 0


def run(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64, scalar: i64, mode: i64) -> bool:
    if plan.code == operations.SCALE and plan.scalar_kind != NO_SCALAR:
        return _scale_by_scalar(plan, lanes, start, end - start, scalar, mode)
    if plan.code == operations.SATURATING_ADD or plan.code == operations.SATURATING_SUBTRACT:
        return _add_saturating(plan, lanes, start, end - start)
    return _round_long(plan, lanes, start, end, mode)
