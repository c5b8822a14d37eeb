"""Fixed-point arithmetic: rounding by vxrm, and saturation."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core.vector import operations
from coralsim.core.vector.lanes import COUNT, LANE, LANES
from coralsim.core.vector.plan import NO_SCALAR, Plan

_NEAREST_UP: Final = 0
_NEAREST_EVEN: Final = 1
_DOWN: Final = 2


def _increment(dropped: i64, kept_is_odd: i64, mode: i64) -> i64:
    """What to add to a value so that cutting off the bits in the mask `dropped` rounds it."""
    if mode == _NEAREST_UP:
        return (dropped + 1) >> 1
    if mode == _NEAREST_EVEN:
        return (dropped + kept_is_odd) >> 1
    return i64(0) if mode == _DOWN else dropped & (kept_is_odd - 1)


def _round_off(value: i64, shift: i64, mode: i64) -> i64:
    shift &= 31
    return (value + _increment((i64(1) << shift) - 1, value >> shift & 1, mode)) >> shift


def _scale_by_scalar(plan: Plan, lanes: vec[u32], start: i64, count: i64, amount: i64, mode: i64) -> bool:
    """The last step of nearly every quantized kernel, kept within 32 bits so that it becomes SIMD code.

    Flipping the sign bit biases a signed element into the unsigned range, in which it is shifted and clamped.
    """
    assert len(lanes) == LANES
    target: i64 = (plan.destination + start) & LANE
    source: i64 = (plan.left + start) & LANE
    ones, sign = plan.all_ones, plan.left_sign
    shift = u32(amount & (plan.left_bits - 1)) & 31
    dropped = (u32(1) << shift) - 1
    if_even, if_odd = u32(_increment(i64(dropped), 0, mode)), u32(_increment(i64(dropped), 1, mode))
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


def run(plan: Plan, lanes: vec[u32], start: i64, end: i64, scalar: i64, mode: i64) -> bool:
    """Return whether any element saturated."""
    assert len(lanes) == LANES
    code = plan.code
    if code == operations.SCALE and plan.scalar_kind != NO_SCALAR:
        return _scale_by_scalar(plan, lanes, start, end - start, scalar, mode)
    ones, lowest, highest = i64(plan.all_ones), plan.lowest, plan.highest
    left_sign, right_sign = i64(plan.left_sign), i64(plan.right_sign)
    clamped: i64 = 0
    for i in range(start, end):
        left: i64 = (i64(lanes[(plan.left + i) & LANE]) ^ left_sign) - left_sign
        right: i64 = (i64(lanes[(plan.right + i) & LANE]) ^ right_sign) - right_sign
        exact: i64
        if code == operations.SATURATING_ADD:
            exact = left + right
        elif code == operations.SATURATING_SUBTRACT:
            exact = left - right
        elif code == operations.FRACTIONAL_MULTIPLY:
            exact = _round_off(left * right, plan.sew - 1, mode)
        elif code == operations.SCALE:
            exact = _round_off(left, right & (plan.left_bits - 1), mode)
        else:
            average: i64 = _round_off(left + right if code == operations.AVERAGING_ADD else left - right, 1, mode)
            # An average wraps into range instead of saturating.
            exact = ((average - lowest) & ones) + lowest
        result: i64 = min(max(exact, lowest), highest)
        clamped |= result ^ exact
        lanes[(plan.destination + i) & LANE] = u32(result & ones)
    return clamped != 0
