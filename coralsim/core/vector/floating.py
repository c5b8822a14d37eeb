"""Floating-point arithmetic and conversions. Each loop returns the flags that it raised, placed as softfloat does."""

from librt.vecs import vec
from mypy_extensions import i64, u8, u32

from coralsim.core import softfloat
from coralsim.core.vector import operations
from coralsim.core.vector.plan import VectorPlan
from coralsim.core.vector.registers import ZEROS, element, put_element
from coralsim.isa.vtype import VLENB
from coralsim.memory.unchecked import local_bytes, unchecked_move, unchecked_read, unchecked_write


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


def _try_on_host(plan: VectorPlan, data: vec[u8], count: i64, scalar: i64) -> u32:
    """Sums, products or multiply-adds of binary32, in one SIMD loop. With HOST_UNSURE, nothing has been written.

    Each operand is a place and the bits to flip in its elements. A sum has a factor of 1, and a product adds -0.
    """
    lefts, left_flip = plan.left, u32(scalar & plan.scalar_in_left ^ plan.product_negation)
    rights, right_flip = plan.right, u32(scalar & plan.scalar_in_right)
    addends, addend_flip = plan.third, u32(plan.addend_negation)
    if plan.code == operations.FLOAT_ADD:
        addends, addend_flip = rights, addend_flip ^ right_flip
        rights, right_flip = i64(ZEROS), u32(softfloat.ONE)
    elif plan.code == operations.FLOAT_MULTIPLY:
        addend_flip = softfloat.SIGN
    results, count = local_bytes(8 * VLENB), min(count, i64(2 * VLENB))
    flags: u32 = 0
    for i in range(count):
        left = u32(unchecked_read(data, lefts + 4 * i, 4)) ^ left_flip
        right = u32(unchecked_read(data, rights + 4 * i, 4)) ^ right_flip
        addend = u32(unchecked_read(data, addends + 4 * i, 4)) ^ addend_flip
        flags |= softfloat.host_flags(left, right, addend)
        unchecked_write(results, 4 * i, 4, i64(softfloat.host_multiply_add(left, right, addend)))
    if flags < softfloat.HOST_UNSURE:
        unchecked_move(data, plan.destination, results, 0, 4 * count)
    return flags


def run(plan: VectorPlan, data: vec[u8], start: i64, end: i64, scalar: i64, mode: i64) -> i64:
    if plan.code <= operations.FLOAT_MULTIPLY and plan.sew == 32 and start == 0 and mode == softfloat.NEAREST_EVEN:
        flags = _try_on_host(plan, data, end, scalar)
        if flags < softfloat.HOST_UNSURE:
            return i64(flags) << softfloat.FLAGS_SHIFT
    return _run_singly(plan, data, start, end, scalar, mode)


def _run_singly(plan: VectorPlan, data: vec[u8], start: i64, end: i64, scalar: i64, mode: i64) -> i64:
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
