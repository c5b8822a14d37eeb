"""Integer arithmetic, logic and comparisons.

There is one loop. Each call of it names its operation and its element sizes as constants, and is inlined, so the C
compiler makes of each a loop of SIMD code for that case alone. The loop takes a whole block of elements at a time, and
keeps their results aside until it has read them all. So that code needs no test for overlap, and no second loop for
the last few elements.
"""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u8, u32

from coralsim.core.bits import WORD, extended, quotient
from coralsim.core.vector import operations
from coralsim.core.vector.plan import VectorPlan
from coralsim.core.vector.registers import COUNT, PLACE, SELECTOR, STAGING, copy, element, put_element
from coralsim.memory.unchecked import local_bytes, unchecked_move, unchecked_read, unchecked_write

# Where the results go, how many elements there are, and the scalar source.
Span = tuple[i64, i64, i64]

_BLOCK: Final = 16
_BLOCK_BYTES: Final = 4 * _BLOCK

_KEEPS_SIZE: Final = 0
_WIDENS: Final = 1
_NARROWS: Final = 2
_COMPARES: Final = 3


def _high_product(left: u32, left_sign: u32, right: u32, right_sign: u32) -> u32:
    """It takes the unsigned product, as SIMD can, and then allows for the signs."""
    high = u32(i64(left) * i64(right) >> 32 & WORD)
    return high - (right & (0 - ((left & left_sign) >> 31))) - (left & (0 - ((right & right_sign) >> 31))) & WORD


def _loop(
    code: i64, size: i64, left_size: i64, right_size: i64, plan: VectorPlan, data: vec[u8], block: vec[u8], span: Span
) -> None:
    """`left` and `right` have their sign bits flipped, so they compare as unsigned, and less the sign are extended.

    The results of a last block that is not full stay in `block`, for `_keep_rest`.
    """
    target, count, scalar = span
    lefts, rights, thirds = plan.left, plan.right, plan.third
    ones = u32((i64(1) << 8 * left_size) - 1)
    sign, right_sign, inversion = plan.left_sign & ones, plan.right_sign, plan.inversion
    left_flip, right_flip = sign, right_sign ^ u32(scalar & WORD)
    if (code == operations.LESS or (code == operations.ADD and size == right_size)) and plan.scalar_in_left != 0:
        left_flip, right_flip = (sign ^ u32(scalar & WORD)) & ones, right_sign
    if code != operations.ADD and code != operations.MULTIPLY_ADD:
        right_flip &= ones  # only those two can negate
    shift_mask = u32(8 * left_size - 1)
    count &= COUNT
    while True:
        for i in range(i64(_BLOCK)):
            left = u32(unchecked_read(data, lefts + i * left_size, left_size)) ^ left_flip
            right = u32(unchecked_read(data, rights + i * right_size, right_size)) ^ right_flip
            result: u32
            if code == operations.ADD:
                result = (left - sign) + (right - right_sign)
            elif code == operations.MULTIPLY_ADD:
                result = (left - sign) * (right - right_sign)
                result += u32(unchecked_read(data, thirds + i * size, size))
            elif code == operations.MULTIPLY_HIGH and size < 4:
                result = (left - sign) * (right - right_sign) >> u32(8 * size)
            elif code == operations.MULTIPLY_HIGH:
                result = _high_product(left ^ sign, sign, right ^ right_sign, right_sign)
            elif code == operations.MINIMUM:
                result = min(left, right) ^ sign
            elif code == operations.MAXIMUM:
                result = max(left, right) ^ sign
            elif code == operations.MERGE:
                result = left ^ (left ^ right) & (0 - u32(unchecked_read(data, thirds + i, 1)))
            elif code == operations.AND:
                result = left & right ^ inversion
            elif code == operations.AND_NOT:
                result = left & ~right ^ inversion
            elif code == operations.OR:
                result = (left | right) ^ inversion
            elif code == operations.XOR:
                result = left ^ right ^ inversion
            elif code == operations.EQUAL:
                result = u32(left == right) ^ inversion
            elif code == operations.LESS:
                result = u32(left < right) ^ inversion
            elif code == operations.SHIFT_LEFT or code == operations.SHIFT_LEFT_BY_SCALAR:
                result = left << ((right if code == operations.SHIFT_LEFT else right_flip) & shift_mask)
            else:
                shift = (right if code == operations.SHIFT_RIGHT else right_flip) & shift_mask
                result = (left >> shift) - (sign >> shift)
            unchecked_write(block, i * size, size, i64(result))
        if count < _BLOCK:
            return
        for i in range(i64(_BLOCK)):
            unchecked_write(data, target + i * size, size, unchecked_read(block, i * size, size))
        count -= _BLOCK
        if count == 0:
            return
        target += _BLOCK * size
        lefts += _BLOCK * left_size
        rights += _BLOCK * right_size
        thirds += _BLOCK * (i64(1) if code == operations.MERGE else size)


def _by_size(code: i64, forms: i64, plan: VectorPlan, data: vec[u8], block: vec[u8], span: Span) -> None:
    """`forms` says which sizes the operation can have, beside those that are all alike."""
    sizes = plan.sizes
    if sizes == 0x111:
        _loop(code, 1, 1, 1, plan, data, block, span)
    elif sizes == 0x222 and forms != _COMPARES:
        _loop(code, 2, 2, 2, plan, data, block, span)
    elif sizes == 0x444 and forms != _COMPARES:
        _loop(code, 4, 4, 4, plan, data, block, span)
    elif forms == _COMPARES:
        if sizes == 0x122:
            _loop(code, 1, 2, 2, plan, data, block, span)
        else:
            _loop(code, 1, 4, 4, plan, data, block, span)
    elif forms == _NARROWS:
        if sizes == 0x121:
            _loop(code, 1, 2, 1, plan, data, block, span)
        else:
            _loop(code, 2, 4, 2, plan, data, block, span)
    elif forms == _WIDENS:
        if sizes == 0x211:
            _loop(code, 2, 1, 1, plan, data, block, span)
        elif sizes == 0x422 or code != operations.ADD:
            _loop(code, 4, 2, 2, plan, data, block, span)
        elif sizes == 0x442:
            _loop(code, 4, 4, 2, plan, data, block, span)
        elif sizes == 0x221:
            _loop(code, 2, 2, 1, plan, data, block, span)
        else:
            _loop(code, 4, 1, 1, plan, data, block, span)


def _keep_rest(plan: VectorPlan, data: vec[u8], block: vec[u8], target: i64, count: i64) -> None:
    rest: i64 = count & (_BLOCK - 1)
    if rest != 0:
        unchecked_move(data, target + (count - rest & COUNT) * plan.size, block, 0, rest * plan.size)


def add(plan: VectorPlan, data: vec[u8], target: i64, count: i64, scalar: i64) -> None:
    block = local_bytes(_BLOCK_BYTES)
    _by_size(operations.ADD, _WIDENS, plan, data, block, (target, count, scalar))
    _keep_rest(plan, data, block, target, count)


def multiply_add(plan: VectorPlan, data: vec[u8], target: i64, count: i64, scalar: i64) -> None:
    block = local_bytes(_BLOCK_BYTES)
    _by_size(operations.MULTIPLY_ADD, _WIDENS, plan, data, block, (target, count, scalar))
    _keep_rest(plan, data, block, target, count)


def others(plan: VectorPlan, data: vec[u8], target: i64, count: i64, scalar: i64) -> None:
    block, span = local_bytes(_BLOCK_BYTES), (target, count, scalar)
    match plan.code:
        case operations.MULTIPLY_HIGH:
            _by_size(operations.MULTIPLY_HIGH, _KEEPS_SIZE, plan, data, block, span)
        case operations.MINIMUM:
            _by_size(operations.MINIMUM, _KEEPS_SIZE, plan, data, block, span)
        case operations.MAXIMUM:
            _by_size(operations.MAXIMUM, _KEEPS_SIZE, plan, data, block, span)
        case operations.MERGE:
            _by_size(operations.MERGE, _KEEPS_SIZE, plan, data, block, span)
        case operations.AND:
            _by_size(operations.AND, _KEEPS_SIZE, plan, data, block, span)
        case operations.AND_NOT:
            _loop(operations.AND_NOT, 1, 1, 1, plan, data, block, span)
        case operations.OR:
            _by_size(operations.OR, _KEEPS_SIZE, plan, data, block, span)
        case operations.XOR:
            _by_size(operations.XOR, _KEEPS_SIZE, plan, data, block, span)
        case operations.EQUAL:
            _by_size(operations.EQUAL, _COMPARES, plan, data, block, span)
        case operations.LESS:
            _by_size(operations.LESS, _COMPARES, plan, data, block, span)
        case operations.SHIFT_LEFT:
            _by_size(operations.SHIFT_LEFT, _KEEPS_SIZE, plan, data, block, span)
        case operations.SHIFT_LEFT_BY_SCALAR:
            _by_size(operations.SHIFT_LEFT_BY_SCALAR, _KEEPS_SIZE, plan, data, block, span)
        case operations.SHIFT_RIGHT:
            _by_size(operations.SHIFT_RIGHT, _NARROWS, plan, data, block, span)
        case operations.SHIFT_RIGHT_BY_SCALAR:
            _by_size(operations.SHIFT_RIGHT_BY_SCALAR, _NARROWS, plan, data, block, span)
    _keep_rest(plan, data, block, target, count)


def run(plan: VectorPlan, data: vec[u8], target: i64, count: i64, scalar: i64) -> None:
    """The two that kernels use most have functions of their own, which have less to set up."""
    if plan.code == operations.MULTIPLY_ADD:
        multiply_add(plan, data, target, count, scalar)
    elif plan.code == operations.ADD:
        add(plan, data, target, count, scalar)
    else:
        others(plan, data, target, count, scalar)


def run_from(plan: VectorPlan, data: vec[u8], start: i64, end: i64, scalar: i64) -> None:
    run(plan, data, i64(STAGING) if start != 0 else plan.destination, end, scalar)
    if start != 0:
        skipped: i64 = start * plan.size
        copy(data, plan.destination + skipped, STAGING + skipped, end * plan.size - skipped)


def _keep_selected(size: i64, data: vec[u8], target: i64, start: i64, count: i64) -> i64:
    target &= PLACE
    selectors: i64 = (SELECTOR + start) & PLACE
    results: i64 = (STAGING + start * size) & PLACE
    selected: u32 = 0
    for i in range(count & COUNT):
        bit = u32(unchecked_read(data, selectors + i, 1))
        old = u32(unchecked_read(data, target + i * size, size))
        new = u32(unchecked_read(data, results + i * size, size))
        unchecked_write(data, target + i * size, size, i64(old ^ (old ^ new) & (0 - bit)))
        selected += bit
    return i64(selected)


def run_masked(plan: VectorPlan, data: vec[u8], start: i64, count: i64, scalar: i64) -> i64:
    """Return how many elements were active. No flags are raised, so it is quickest to compute all and then choose."""
    run(plan, data, STAGING, start + count, scalar)
    target: i64 = plan.destination + start * plan.size
    if plan.size == 1:
        return _keep_selected(1, data, target, start, count)
    if plan.size == 2:
        return _keep_selected(2, data, target, start, count)
    return _keep_selected(4, data, target, start, count)


def run_long(plan: VectorPlan, data: vec[u8], start: i64, end: i64, scalar: i64) -> None:
    """Division, and the operations whose carry needs more than 32 bits."""
    code, sew, size = plan.code, plan.sew & 63, plan.left_size
    left_sign, right_sign = i64(plan.left_sign), i64(plan.right_sign)
    for i in range(start, end):
        left: i64 = extended(element(data, plan.left, i, size), left_sign)
        right: i64 = extended(element(data, plan.right, i, size) | scalar, right_sign)
        result: i64
        if code == operations.DIVIDE:
            result = quotient(left, right)
        elif code == operations.REMAINDER:
            result = left - right * quotient(left, right)
        else:
            right += element(data, plan.third, i, 1)
            result = left + right if code == operations.ADD_WITH_CARRY else left - right
            if plan.destination_bits == 1:
                result = result >> sew & 1
        put_element(data, plan.destination, i, plan.size, result)
