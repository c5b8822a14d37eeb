"""The size of the vector registers, and the fields of vtype."""

from typing import Final

VLEN: Final = 128
VLENB: Final = VLEN // 8
ELEN: Final = 32
SEWS: Final = (8, 16, 32)

LMUL_MASK: Final = 0x07
SEW_SHIFT: Final = 3
SEW_MASK: Final = 0x38
TAIL_AGNOSTIC: Final = 0x40
MASK_AGNOSTIC: Final = 0x80
# Only with Zvt: a multiply's second operand is signed, or BF16.
ALTFMT: Final = 0x100
VILL: Final = 0x80000000

# The words of `e8, m1, ta, ma` in their order, each with its bits. Not every combination is legal.
VTYPE_WORDS: Final = (
    {"e8": 0x00, "e16": 0x08, "e32": 0x10, "e64": 0x18},
    {"m1": 0, "m2": 1, "m4": 2, "m8": 3, "mf8": 5, "mf4": 6, "mf2": 7},
    {"tu": 0, "ta": TAIL_AGNOSTIC},
    {"mu": 0, "ma": MASK_AGNOSTIC},
)
