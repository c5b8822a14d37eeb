"""Timing classes: the part of the machine that an instruction occupies.

They are plain integers because the compiled core compares them on every instruction. Their order means nothing:
`traits` says what each is like.
"""

from typing import Final

ALU: Final = 0
MULTIPLY: Final = 1
DIVIDE: Final = 2
BRANCH: Final = 3
JAL: Final = 4
JALR: Final = 5
LOAD: Final = 6
STORE: Final = 7
CSR: Final = 8
FENCE: Final = 9
FENCE_I: Final = 10
ECALL: Final = 11
EBREAK: Final = 12
MRET: Final = 13
WFI: Final = 14
MPAUSE: Final = 15
ILLEGAL: Final = 16

FLOAT_LOAD: Final = 17
FLOAT_STORE: Final = 18
FLOAT_ARITHMETIC: Final = 19  # add, multiply and the fused forms
FLOAT_DIVIDE: Final = 20
FLOAT_SQRT: Final = 21
FLOAT_COMPARE: Final = 22  # comparisons, min and max, sign injection, fclass
FLOAT_CONVERT: Final = 23
FLOAT_MOVE: Final = 24  # fmv.x.w and fmv.w.x

VECTOR_CONFIGURE: Final = 25
VECTOR_LOAD: Final = 26
VECTOR_STORE: Final = 27
VECTOR_ALU: Final = 28  # add, logic, shift, min and max, merge, move, extend, clip
VECTOR_COMPARE: Final = 29  # integer comparisons, vmadc and vmsbc
VECTOR_MASK: Final = 30  # mask logic, vcpop, vfirst, vmsbf and its kin, viota, vid
VECTOR_MULTIPLY: Final = 31  # multiply and multiply-add, vsmul
VECTOR_DIVIDE: Final = 32
VECTOR_REDUCE: Final = 33
VECTOR_PERMUTE: Final = 34  # slides, gathers, vcompress
VECTOR_FLOAT_ARITHMETIC: Final = 35
VECTOR_FLOAT_DIVIDE: Final = 36  # divide and square root
VECTOR_FLOAT_SELECT: Final = 37  # min and max, sign injection, vfclass
VECTOR_FLOAT_COMPARE: Final = 38
VECTOR_FLOAT_CONVERT: Final = 39
VECTOR_FLOAT_ESTIMATE: Final = 40
VECTOR_FLOAT_REDUCE: Final = 41

# Zvt. Its configuration instructions are VECTOR_CONFIGURE.
TILE_LOAD: Final = 42
TILE_STORE: Final = 43
TILE_READ: Final = 44  # a move to vector registers
TILE_WRITE: Final = 45  # a move from them
TILE_ZERO: Final = 46
TILE_DISCARD: Final = 47
TILE_MULTIPLY: Final = 48

# A plug-in's instruction on a unit of its own.
OWN_UNIT: Final = 49
VECTOR_OWN_UNIT: Final = 50
VECTOR_OWN_UNIT_TO_SCALAR: Final = 51
