"""Which loop carries out each operation of the instruction table, and how its operands are arranged.

A loop sees three sources. `left` is vs2, and `right` is vs1 or the scalar. `third` is vd if the instruction
accumulates, or v0 if that is a carry or a selector. Widths come from the table, so one loop serves the single-width,
widening and narrowing forms. An absent source is zero, so a move is a sum, and a product is added to nothing.
"""

from typing import Final, NamedTuple

# The family is the high nibble of a code, and names the function that runs it.
FAMILY: Final = 0xF0

INTEGER: Final = 0x00
ADD: Final = 0x00
MULTIPLY_ADD: Final = 0x01
MINIMUM: Final = 0x02
MAXIMUM: Final = 0x03
MERGE: Final = 0x04
AND: Final = 0x05
AND_NOT: Final = 0x06
OR: Final = 0x07
XOR: Final = 0x08
EQUAL: Final = 0x09
LESS: Final = 0x0A
SHIFT_LEFT: Final = 0x0B
SHIFT_LEFT_BY_SCALAR: Final = 0x0C
SHIFT_RIGHT: Final = 0x0D
SHIFT_RIGHT_BY_SCALAR: Final = 0x0E
MULTIPLY_HIGH: Final = 0x0F

LONG_INTEGER: Final = 0x20
DIVIDE: Final = 0x21
REMAINDER: Final = 0x22
ADD_WITH_CARRY: Final = 0x23
SUBTRACT_WITH_BORROW: Final = 0x24

FIXED_POINT: Final = 0x30
SATURATING_ADD: Final = 0x30
SATURATING_SUBTRACT: Final = 0x31
AVERAGING_ADD: Final = 0x32
AVERAGING_SUBTRACT: Final = 0x33
FRACTIONAL_MULTIPLY: Final = 0x34
SCALE: Final = 0x35
SCALE_BY_SCALAR: Final = 0x36

FLOAT: Final = 0x40
FLOAT_MULTIPLY_ADD: Final = 0x40
FLOAT_ADD: Final = 0x41
FLOAT_MULTIPLY: Final = 0x42
FLOAT_DIVIDE: Final = 0x43
FLOAT_MINIMUM: Final = 0x44
FLOAT_MAXIMUM: Final = 0x45
COPY_SIGN: Final = 0x46
XOR_SIGN: Final = 0x47
FLOAT_EQUAL: Final = 0x48
FLOAT_LESS: Final = 0x49
FLOAT_LESS_OR_EQUAL: Final = 0x4A

FLOAT_UNARY: Final = 0x50
FROM_INTEGER: Final = 0x50
TO_INTEGER: Final = 0x51
TRUNCATE: Final = 0x52
FROM_BFLOAT16: Final = 0x53
TO_BFLOAT16: Final = 0x54
SQUARE_ROOT: Final = 0x55
RECIPROCAL: Final = 0x56
RECIPROCAL_SQUARE_ROOT: Final = 0x57
CLASSIFY: Final = 0x58

PERMUTATION: Final = 0x60
SLIDE_UP: Final = 0x60
SLIDE_DOWN: Final = 0x61
SLIDE_ONE_UP: Final = 0x62
SLIDE_ONE_DOWN: Final = 0x63
GATHER: Final = 0x64

INDEX: Final = 0x70
IOTA: Final = 0x71
SET_BEFORE_FIRST: Final = 0x72
SET_INCLUDING_FIRST: Final = 0x73
SET_ONLY_FIRST: Final = 0x74

# From here on, element i of the destination is not what a loop computes for index i.
REDUCTION: Final = 0x80
REDUCE_SUM: Final = 0x80
REDUCE_AND: Final = 0x81
REDUCE_OR: Final = 0x82
REDUCE_XOR: Final = 0x83
REDUCE_MINIMUM: Final = 0x84
REDUCE_MAXIMUM: Final = 0x85
REDUCE_FLOAT_SUM: Final = 0x86
REDUCE_FLOAT_MINIMUM: Final = 0x87
REDUCE_FLOAT_MAXIMUM: Final = 0x88
COUNT_SET: Final = 0x89
FIND_FIRST: Final = 0x8A

TO_SCALAR: Final = 0x90
FROM_SCALAR: Final = 0x91
COMPRESS: Final = 0x92
WHOLE_MOVE: Final = 0x93

MEMORY: Final = 0xA0
UNIT_STRIDE: Final = 0xA0
FIRST_FAULT: Final = 0xA1
MASK_BYTES: Final = 0xA2
WHOLE_REGISTERS: Final = 0xA3
STRIDED: Final = 0xA4
INDEXED: Final = 0xA5

LEFT_SIGNED: Final = 0x01
RIGHT_SIGNED: Final = 0x02
SIGNED: Final = LEFT_SIGNED | RIGHT_SIGNED
# `left` and `right` change places.
SWAPPED: Final = 0x04
# `left` and `third` change places: vd is a factor, and vs2 the addend.
OVERWRITES_FACTOR: Final = 0x08
# Complement a mask result, or the sign that vfsgnj copies.
INVERTED: Final = 0x10
NEGATED_PRODUCT: Final = 0x20
NEGATED_ADDEND: Final = 0x40
NEGATED_RIGHT: Final = 0x80

# SIMD shifts all its lanes by one amount much faster than each by its own, so that has loops of its own.
BY_SCALAR: Final = {SHIFT_LEFT: SHIFT_LEFT_BY_SCALAR, SHIFT_RIGHT: SHIFT_RIGHT_BY_SCALAR, SCALE: SCALE_BY_SCALAR}


class Operation(NamedTuple):
    code: int
    traits: int


def _operations(*entries: tuple[str, int, int]) -> dict[str, Operation]:
    return {name: Operation(code, traits) for names, code, traits in entries for name in names.split()}


# fmt: off
OPERATIONS: Final = _operations(
    ("vmv.v vfmv.v vzext", ADD, 0), ("vsext", ADD, LEFT_SIGNED), ("vmerge vfmerge", MERGE, 0),
    ("vadd vwaddu", ADD, 0), ("vwadd", ADD, SIGNED),
    ("vsub vwsubu", ADD, NEGATED_RIGHT), ("vwsub", ADD, SIGNED | NEGATED_RIGHT),
    ("vrsub", ADD, SWAPPED | NEGATED_RIGHT),
    ("vmul vwmulu vmacc vwmaccu", MULTIPLY_ADD, 0), ("vwmul vwmacc", MULTIPLY_ADD, SIGNED),
    ("vwmaccsu", MULTIPLY_ADD, RIGHT_SIGNED), ("vwmulsu vwmaccus", MULTIPLY_ADD, LEFT_SIGNED),
    ("vmadd", MULTIPLY_ADD, OVERWRITES_FACTOR),
    ("vnmsac", MULTIPLY_ADD, NEGATED_RIGHT), ("vnmsub", MULTIPLY_ADD, OVERWRITES_FACTOR | NEGATED_RIGHT),
    ("vminu", MINIMUM, 0), ("vmin", MINIMUM, SIGNED), ("vmaxu", MAXIMUM, 0), ("vmax", MAXIMUM, SIGNED),

    ("vand vmand", AND, 0), ("vmnand", AND, INVERTED), ("vmandn", AND_NOT, 0), ("vmorn", AND_NOT, SWAPPED | INVERTED),
    ("vor vmor", OR, 0), ("vmnor", OR, INVERTED), ("vxor vmxor", XOR, 0), ("vmxnor", XOR, INVERTED),
    ("vsll", SHIFT_LEFT, 0), ("vsrl vnsrl", SHIFT_RIGHT, 0), ("vsra vnsra", SHIFT_RIGHT, LEFT_SIGNED),
    ("vmseq", EQUAL, 0), ("vmsne", EQUAL, INVERTED),
    ("vmsltu", LESS, 0), ("vmslt", LESS, SIGNED), ("vmsgtu", LESS, SWAPPED), ("vmsgt", LESS, SIGNED | SWAPPED),
    ("vmsleu", LESS, SWAPPED | INVERTED), ("vmsle", LESS, SIGNED | SWAPPED | INVERTED),

    ("vmulhu", MULTIPLY_HIGH, 0), ("vmulh", MULTIPLY_HIGH, SIGNED), ("vmulhsu", MULTIPLY_HIGH, LEFT_SIGNED),
    ("vdivu", DIVIDE, 0), ("vdiv", DIVIDE, SIGNED), ("vremu", REMAINDER, 0), ("vrem", REMAINDER, SIGNED),
    ("vadc vmadc", ADD_WITH_CARRY, 0), ("vsbc vmsbc", SUBTRACT_WITH_BORROW, 0),

    ("vsaddu", SATURATING_ADD, 0), ("vsadd", SATURATING_ADD, SIGNED),
    ("vssubu", SATURATING_SUBTRACT, 0), ("vssub", SATURATING_SUBTRACT, SIGNED),
    ("vaaddu", AVERAGING_ADD, 0), ("vaadd", AVERAGING_ADD, SIGNED),
    ("vasubu", AVERAGING_SUBTRACT, 0), ("vasub", AVERAGING_SUBTRACT, SIGNED),
    ("vsmul", FRACTIONAL_MULTIPLY, SIGNED), ("vssrl vnclipu", SCALE, 0), ("vssra vnclip", SCALE, SIGNED),

    ("vfadd", FLOAT_ADD, 0), ("vfsub", FLOAT_ADD, NEGATED_ADDEND), ("vfrsub", FLOAT_ADD, SWAPPED | NEGATED_ADDEND),
    ("vfmul", FLOAT_MULTIPLY, 0), ("vfdiv", FLOAT_DIVIDE, 0), ("vfrdiv", FLOAT_DIVIDE, SWAPPED),
    ("vfmacc vfwmaccbf16", FLOAT_MULTIPLY_ADD, 0),
    ("vfmsac", FLOAT_MULTIPLY_ADD, NEGATED_ADDEND),
    ("vfnmsac", FLOAT_MULTIPLY_ADD, NEGATED_PRODUCT),
    ("vfnmacc", FLOAT_MULTIPLY_ADD, NEGATED_PRODUCT | NEGATED_ADDEND),
    ("vfmadd", FLOAT_MULTIPLY_ADD, OVERWRITES_FACTOR),
    ("vfmsub", FLOAT_MULTIPLY_ADD, OVERWRITES_FACTOR | NEGATED_ADDEND),
    ("vfnmsub", FLOAT_MULTIPLY_ADD, OVERWRITES_FACTOR | NEGATED_PRODUCT),
    ("vfnmadd", FLOAT_MULTIPLY_ADD, OVERWRITES_FACTOR | NEGATED_PRODUCT | NEGATED_ADDEND),
    ("vfmin", FLOAT_MINIMUM, 0), ("vfmax", FLOAT_MAXIMUM, 0),
    ("vfsgnj", COPY_SIGN, 0), ("vfsgnjn", COPY_SIGN, INVERTED), ("vfsgnjx", XOR_SIGN, 0),
    ("vmfeq", FLOAT_EQUAL, 0), ("vmfne", FLOAT_EQUAL, INVERTED),
    ("vmflt", FLOAT_LESS, 0), ("vmfgt", FLOAT_LESS, SWAPPED),
    ("vmfle", FLOAT_LESS_OR_EQUAL, 0), ("vmfge", FLOAT_LESS_OR_EQUAL, SWAPPED),

    ("vfcvt.f.xu vfwcvt.f.xu", FROM_INTEGER, 0), ("vfcvt.f.x vfwcvt.f.x", FROM_INTEGER, SIGNED),
    ("vfcvt.xu.f vfncvt.xu.f", TO_INTEGER, 0), ("vfcvt.x.f vfncvt.x.f", TO_INTEGER, SIGNED),
    ("vfcvt.rtz.xu.f vfncvt.rtz.xu.f", TRUNCATE, 0), ("vfcvt.rtz.x.f vfncvt.rtz.x.f", TRUNCATE, SIGNED),
    ("vfwcvtbf16.f.f", FROM_BFLOAT16, 0), ("vfncvtbf16.f.f", TO_BFLOAT16, 0),
    ("vfsqrt", SQUARE_ROOT, 0), ("vfrec7", RECIPROCAL, 0), ("vfrsqrt7", RECIPROCAL_SQUARE_ROOT, 0),
    ("vfclass", CLASSIFY, 0),

    ("vslideup", SLIDE_UP, 0), ("vslidedown", SLIDE_DOWN, 0),
    ("vslide1up vfslide1up", SLIDE_ONE_UP, 0), ("vslide1down vfslide1down", SLIDE_ONE_DOWN, 0),
    ("vrgather vrgatherei16", GATHER, 0), ("vcompress", COMPRESS, 0), ("vmvr", WHOLE_MOVE, 0),
    ("vmv.x.s", TO_SCALAR, SIGNED), ("vfmv.f.s", TO_SCALAR, 0), ("vmv.s.x vfmv.s.f", FROM_SCALAR, 0),

    ("vid", INDEX, 0), ("viota", IOTA, 0),
    ("vmsbf", SET_BEFORE_FIRST, 0), ("vmsif", SET_INCLUDING_FIRST, 0), ("vmsof", SET_ONLY_FIRST, 0),

    ("vredsum vwredsumu", REDUCE_SUM, 0), ("vwredsum", REDUCE_SUM, SIGNED),
    ("vredand", REDUCE_AND, 0), ("vredor", REDUCE_OR, 0), ("vredxor", REDUCE_XOR, 0),
    ("vredminu", REDUCE_MINIMUM, 0), ("vredmin", REDUCE_MINIMUM, SIGNED),
    ("vredmaxu", REDUCE_MAXIMUM, 0), ("vredmax", REDUCE_MAXIMUM, SIGNED),
    ("vfredosum vfredusum", REDUCE_FLOAT_SUM, 0),
    ("vfredmin", REDUCE_FLOAT_MINIMUM, 0), ("vfredmax", REDUCE_FLOAT_MAXIMUM, 0),
    ("vcpop", COUNT_SET, 0), ("vfirst", FIND_FIRST, 0),

    ("load_unit store_unit", UNIT_STRIDE, 0), ("load_first_fault", FIRST_FAULT, 0),
    ("load_mask store_mask", MASK_BYTES, 0), ("load_whole store_whole", WHOLE_REGISTERS, 0),
    ("load_strided store_strided", STRIDED, 0), ("load_indexed store_indexed", INDEXED, 0),
)
# fmt: on
