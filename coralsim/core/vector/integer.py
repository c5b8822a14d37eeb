"""Integer arithmetic, logic and comparisons, on the elements from `start`. `target` is the lane of the first result.

32-bit arithmetic wraps when compiled and does not otherwise, so every result is masked.
"""

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core.bits import quotient
from coralsim.core.vector import operations
from coralsim.core.vector.lanes import COUNT, LANE, LANES, copy, select
from coralsim.core.vector.plan import NO_SCALAR, VectorPlan


def arithmetic(plan: VectorPlan, lanes: vec[u32], target: i64, start: i64, count: i64) -> None:
    assert len(lanes) == LANES
    target &= LANE
    count &= COUNT
    left: i64 = (plan.left + start) & LANE
    right: i64 = (plan.right + start) & LANE
    third: i64 = (plan.third + start) & LANE
    ones, left_sign, right_sign = plan.all_ones, plan.left_sign, plan.right_sign
    match plan.code:
        case operations.MOVE:
            copy(lanes, target, right, count)
        case operations.EXTEND:
            for i in range(count):
                lanes[target + i] = ((lanes[left + i] ^ left_sign) - left_sign) & ones
        case operations.ADD:
            bias = left_sign + right_sign
            for i in range(count):
                lanes[target + i] = ((lanes[left + i] ^ left_sign) + (lanes[right + i] ^ right_sign) - bias) & ones
        case operations.SUBTRACT:
            bias = left_sign - right_sign
            for i in range(count):
                lanes[target + i] = ((lanes[left + i] ^ left_sign) - (lanes[right + i] ^ right_sign) - bias) & ones
        case operations.MULTIPLY:
            for i in range(count):
                product = ((lanes[left + i] ^ left_sign) - left_sign) * ((lanes[right + i] ^ right_sign) - right_sign)
                lanes[target + i] = product & ones
        case operations.MULTIPLY_ADD:
            for i in range(count):
                product = ((lanes[left + i] ^ left_sign) - left_sign) * ((lanes[right + i] ^ right_sign) - right_sign)
                lanes[target + i] = (lanes[third + i] + product) & ones
        case operations.MULTIPLY_SUBTRACT:
            for i in range(count):
                lanes[target + i] = (lanes[third + i] - lanes[left + i] * lanes[right + i]) & ones
        # Flipping the sign bit makes signed elements compare as unsigned ones.
        case operations.MINIMUM:
            for i in range(count):
                lanes[target + i] = min(lanes[left + i] ^ left_sign, lanes[right + i] ^ left_sign) ^ left_sign
        case operations.MAXIMUM:
            for i in range(count):
                lanes[target + i] = max(lanes[left + i] ^ left_sign, lanes[right + i] ^ left_sign) ^ left_sign
        case operations.MERGE:
            select(lanes, target, third, right, left, count)


def logic(plan: VectorPlan, lanes: vec[u32], target: i64, start: i64, count: i64, scalar: i64) -> None:
    assert len(lanes) == LANES
    target &= LANE
    count &= COUNT
    left: i64 = (plan.left + start) & LANE
    right: i64 = (plan.right + start) & LANE
    ones, sign, inversion = plan.all_ones, plan.left_sign, plan.inversion
    shift_mask = u32(plan.left_bits - 1) & 31
    shift = u32(scalar) & shift_mask
    match plan.code:
        case operations.AND:
            for i in range(count):
                lanes[target + i] = (lanes[left + i] & lanes[right + i]) ^ inversion
        case operations.AND_NOT:
            for i in range(count):
                lanes[target + i] = (lanes[left + i] & ~lanes[right + i]) ^ inversion
        case operations.OR:
            for i in range(count):
                lanes[target + i] = (lanes[left + i] | lanes[right + i]) ^ inversion
        case operations.XOR:
            for i in range(count):
                lanes[target + i] = lanes[left + i] ^ lanes[right + i] ^ inversion
        # A shift by one amount has a loop of its own because baseline SIMD has no other kind.
        case operations.SHIFT_LEFT if plan.scalar_kind != NO_SCALAR:
            for i in range(count):
                lanes[target + i] = lanes[left + i] << shift & ones
        case operations.SHIFT_LEFT:
            for i in range(count):
                lanes[target + i] = lanes[left + i] << (lanes[right + i] & shift_mask) & ones
        case operations.SHIFT_RIGHT if plan.scalar_kind != NO_SCALAR:
            for i in range(count):
                lanes[target + i] = (((lanes[left + i] ^ sign) >> shift) - (sign >> shift)) & ones
        case operations.SHIFT_RIGHT:
            for i in range(count):
                shift = lanes[right + i] & shift_mask
                lanes[target + i] = (((lanes[left + i] ^ sign) >> shift) - (sign >> shift)) & ones
        case operations.EQUAL:
            for i in range(count):
                lanes[target + i] = u32(lanes[left + i] == lanes[right + i]) ^ inversion
        case operations.LESS:
            for i in range(count):
                lanes[target + i] = u32(lanes[left + i] ^ sign < lanes[right + i] ^ sign) ^ inversion


def long_arithmetic(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64) -> None:
    """The operations whose intermediate values need more than 32 bits."""
    assert len(lanes) == LANES
    code, sew, ones = plan.code, plan.sew & 63, i64(plan.all_ones)
    left_sign, right_sign = i64(plan.left_sign), i64(plan.right_sign)
    # The mask forms of the carry instructions want the bit above the sum.
    carry_shift: i64 = sew if plan.destination_bits == 1 else i64(0)
    for i in range(start, end):
        left: i64 = (i64(lanes[(plan.left + i) & LANE]) ^ left_sign) - left_sign
        right: i64 = (i64(lanes[(plan.right + i) & LANE]) ^ right_sign) - right_sign
        result: i64
        if code == operations.MULTIPLY_HIGH:
            result = left * right >> sew
        elif code == operations.DIVIDE:
            result = quotient(left, right)
        elif code == operations.REMAINDER:
            result = left - right * quotient(left, right)
        elif code == operations.ADD_WITH_CARRY:
            result = (left + right + i64(lanes[(plan.third + i) & LANE])) >> carry_shift
        else:
            result = (left - right - i64(lanes[(plan.third + i) & LANE])) >> carry_shift
        lanes[(plan.destination + i) & LANE] = u32(result & ones)
