"""Floating-point arithmetic and conversions. Each loop returns the flags that it raised, placed as softfloat does."""

from librt.vecs import vec
from mypy_extensions import i64, u8

from coralsim.core import softfloat
from coralsim.core.vector import operations
from coralsim.core.vector.plan import VectorPlan
from coralsim.core.vector.registers import element, put_element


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


def _unary(plan: VectorPlan, value: i64, mode: i64) -> i64:
    match plan.code:
        case operations.FROM_INTEGER:
            return softfloat.from_integer((value ^ i64(plan.left_sign)) - i64(plan.left_sign), mode)
        case operations.TO_INTEGER:
            return softfloat.to_integer(value, plan.destination_bits, plan.lowest < 0, mode)
        case operations.TRUNCATE:
            return softfloat.to_integer(value, plan.destination_bits, plan.lowest < 0, softfloat.TOWARD_ZERO)
        case operations.FROM_BFLOAT16:
            return softfloat.from_bfloat16(value)
        case operations.TO_BFLOAT16:
            return softfloat.to_bfloat16(value, mode)
        case operations.SQUARE_ROOT:
            return softfloat.square_root(value, mode)
        case operations.RECIPROCAL:
            return softfloat.reciprocal_estimate(value, mode)
        case operations.RECIPROCAL_SQUARE_ROOT:
            return softfloat.reciprocal_square_root_estimate(value)
    return softfloat.classify(value)


def _multiply_add(size: i64, plan: VectorPlan, data: vec[u8], start: i64, end: i64, scalar: i64, mode: i64) -> i64:
    # A BF16 factor is the top half of the binary32 with the same value.
    widening: i64 = 32 - 8 * size
    flags: i64 = 0
    for i in range(start, end):
        left: i64 = element(data, plan.left, i, size) << widening ^ plan.product_negation
        right: i64 = (element(data, plan.right, i, size) | scalar) << widening
        addend: i64 = element(data, plan.third, i, 4) ^ plan.addend_negation
        result: i64 = softfloat.multiply_add(left, right, addend, mode)
        flags |= result
        put_element(data, plan.destination, i, 4, result)
    return flags


def run(plan: VectorPlan, data: vec[u8], start: i64, end: i64, scalar: i64, mode: i64) -> i64:
    code = plan.code
    if code == operations.FLOAT_MULTIPLY_ADD:
        if plan.sew == 32:
            return _multiply_add(4, plan, data, start, end, scalar, mode)
        return _multiply_add(2, plan, data, start, end, scalar, mode)
    flags: i64 = 0
    for i in range(start, end):
        result: i64
        if code >= operations.FLOAT_UNARY:
            result = _unary(plan, element(data, plan.left, i, plan.left_size), mode)
        else:
            left: i64 = element(data, plan.left, i, 4) | scalar & plan.scalar_in_left
            right: i64 = element(data, plan.right, i, 4) | scalar & plan.scalar_in_right
            if code == operations.FLOAT_ADD:
                result = softfloat.add(left, right ^ plan.addend_negation, mode)
            elif code == operations.FLOAT_MULTIPLY:
                result = softfloat.multiply(left, right, mode)
            else:
                result = _other_binary(plan, left, right, mode)
        flags |= result
        put_element(data, plan.destination, i, plan.size, result)
    return flags
