"""Floating-point arithmetic and conversions. Each loop returns the flags that it raised, placed as softfloat does."""

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core import softfloat
from coralsim.core.vector import operations
from coralsim.core.vector.lanes import LANE, LANES
from coralsim.core.vector.plan import VectorPlan


def _other_binary(plan: VectorPlan, left: i64, right: i64, mode: i64) -> i64:
    match plan.code:
        case operations.FLOAT_DIVIDE:
            return softfloat.divide(left, right, mode)
        case operations.FLOAT_MINIMUM:
            return softfloat.minimum(left, right)
        case operations.FLOAT_MAXIMUM:
            return softfloat.maximum(left, right)
        case operations.COPY_SIGN:
            return left & softfloat.MAGNITUDE | (right ^ i64(plan.inversion) << 31) & softfloat.SIGN
        case operations.XOR_SIGN:
            return left ^ right & softfloat.SIGN
        case operations.FLOAT_EQUAL:
            return softfloat.equal(left, right) ^ i64(plan.inversion)
        case operations.FLOAT_LESS:
            return softfloat.less(left, right)
    return softfloat.less_or_equal(left, right)


def _unary(plan: VectorPlan, element: i64, mode: i64) -> i64:
    match plan.code:
        case operations.FROM_INTEGER:
            return softfloat.from_integer((element ^ i64(plan.left_sign)) - i64(plan.left_sign), mode)
        case operations.TO_INTEGER:
            return softfloat.to_integer(element, plan.destination_bits, plan.lowest < 0, mode)
        case operations.TRUNCATE:
            return softfloat.to_integer(element, plan.destination_bits, plan.lowest < 0, softfloat.TOWARD_ZERO)
        case operations.FROM_BFLOAT16:
            return softfloat.from_bfloat16(element)
        case operations.TO_BFLOAT16:
            return softfloat.to_bfloat16(element, mode)
        case operations.SQUARE_ROOT:
            return softfloat.square_root(element, mode)
        case operations.RECIPROCAL:
            return softfloat.reciprocal_estimate(element, mode)
        case operations.RECIPROCAL_SQUARE_ROOT:
            return softfloat.reciprocal_square_root_estimate(element)
    return softfloat.classify(element)


def _multiply_add(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64, mode: i64) -> i64:
    assert len(lanes) == LANES
    # A BF16 factor is the top half of the binary32 with the same value.
    widening: i64 = (32 - plan.sew) & 16
    flags: i64 = 0
    for i in range(start, end):
        left: i64 = i64(lanes[(plan.left + i) & LANE]) << widening ^ plan.product_negation
        right: i64 = i64(lanes[(plan.right + i) & LANE]) << widening
        addend: i64 = i64(lanes[(plan.third + i) & LANE]) ^ plan.addend_negation
        result: i64 = softfloat.multiply_add(left, right, addend, mode)
        flags |= result
        lanes[(plan.destination + i) & LANE] = u32(result & 0xFFFF_FFFF)
    return flags


def run(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64, mode: i64) -> i64:
    assert len(lanes) == LANES
    code = plan.code
    if code == operations.FLOAT_MULTIPLY_ADD:
        return _multiply_add(plan, lanes, start, end, mode)
    flags: i64 = 0
    for i in range(start, end):
        left = i64(lanes[(plan.left + i) & LANE])
        right = i64(lanes[(plan.right + i) & LANE])
        result: i64
        if code == operations.FLOAT_ADD:
            result = softfloat.add(left, right ^ plan.addend_negation, mode)
        elif code == operations.FLOAT_MULTIPLY:
            result = softfloat.multiply(left, right, mode)
        elif code < operations.FLOAT_UNARY:
            result = _other_binary(plan, left, right, mode)
        else:
            result = _unary(plan, left, mode)
        flags |= result
        lanes[(plan.destination + i) & LANE] = u32(result & 0xFFFF_FFFF)
    return flags
