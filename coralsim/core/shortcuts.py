"""An instruction packed into one integer, from which `machine.sprint` can execute the common ones.

It holds only operands. What an operation does is in the functions that the instruction's class calls too.
"""

from typing import Final

from mypy_extensions import i64

from coralsim.core.access import Load, Store
from coralsim.core.control import Branch, Jump
from coralsim.core.floating import FloatArithmetic
from coralsim.core.instruction import Instruction
from coralsim.core.integer import ADD, Arithmetic
from coralsim.core.vector.decode import Configure
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.isa import csrs, kinds
from coralsim.isa.traits import Addressing
from coralsim.isa.vtype import VLENB

# The lowest byte is one of these. Above it are a byte each for rd, rs1 and rs2, and then a signed constant.
UNKNOWN: Final = 0
NONE: Final = 1
PAGE_END: Final = 2
SUM: Final = 3
LOAD_WORD: Final = 4
LOAD_NARROW: Final = 5  # in place of rs2: its size, and SIGNED
LOAD_FLOAT: Final = 6
STORE: Final = 7  # in place of rd: its size
STORE_FLOAT: Final = 8
BRANCH: Final = 9  # in place of rd: its test
JUMP: Final = 10
JUMP_INDIRECT: Final = 11
ADD_TO_PC: Final = 12
FLOAT: Final = 13  # the constant is an index into a list
TIMELESS: Final = 14  # it cannot trap, and needs no cycle
CONFIGURE: Final = 15  # the constant is its request
VECTOR: Final = 16  # the constant is an index too. Its rs1 is x0 unless it reads an x register
VECTOR_ACCESS: Final = 17  # a contiguous one; in place of rd: 1 for a store
COMPUTE: Final = 18  # plus the operation

SIGNED: Final = 4

# These know nothing of time, of interrupts or of errata.
_UNIT_CSRS: Final = (csrs.FRM, csrs.VXSAT, csrs.VXRM, csrs.VL, csrs.VTYPE, csrs.VLENB)
_CONTIGUOUS: Final = (Addressing.UNIT_STRIDE, Addressing.MASK, Addressing.WHOLE_REGISTERS)


def _pack(kind: i64, rd: i64, rs1: i64, rs2: i64, constant: i64) -> i64:
    signed: i64 = (constant & 0xFFFF_FFFF ^ 0x8000_0000) - 0x8000_0000
    return kind | rd << 8 | rs1 << 16 | rs2 << 24 | signed << 32


def of(template: Instruction, index: i64) -> i64:
    """NONE for all whose time can depend on operands, and all that can do more than compute, access or jump."""
    rd, rs1, rs2, imm, size = template.rd, template.rs1, template.rs2, template.imm, template.access_size
    if template.layout.is_timed_by_operands or template.layout.timing_class.uses_tiles:
        return NONE
    if isinstance(template, Arithmetic):
        if template.row.operation == "auipc":
            return _pack(ADD_TO_PC, rd, 0, 0, template.constant)
        return _pack(
            i64(SUM) if template.operation == ADD else COMPUTE + template.operation, rd, rs1, rs2, template.constant
        )
    if isinstance(template, Load):
        if template.kind == kinds.FLOAT_LOAD:
            return _pack(LOAD_FLOAT, rd, rs1, 0, imm) if size == 4 else i64(NONE)
        return _pack(LOAD_WORD if size == 4 else LOAD_NARROW, rd, rs1, size | (SIGNED if template.sign_bit else 0), imm)
    if isinstance(template, Store):
        if template.kind == kinds.FLOAT_STORE:
            return _pack(STORE_FLOAT, size, rs1, rs2, imm) if size == 4 else i64(NONE)
        return _pack(STORE, size, rs1, rs2, imm)
    if isinstance(template, Branch) and imm & 3 == 0:
        return _pack(BRANCH, template.test, rs1, rs2, imm)
    if isinstance(template, Jump):
        return _pack(JUMP if template.kind == kinds.JAL else JUMP_INDIRECT, rd, rs1, 0, imm)
    if isinstance(template, FloatArithmetic):
        return i64(NONE) if template.moves_half else _pack(FLOAT, 0, 0, 0, index)
    if isinstance(template, Configure):
        return _pack(CONFIGURE, rd, rs1, 0, template.request) if template.knows_vlmax else i64(NONE)
    if template.kind == kinds.CSR and template.csr in _UNIT_CSRS:
        # Compilers read vlenb, which never changes, wherever they spill a vector.
        return _pack(SUM, rd, 0, 0, VLENB) if template.csr == csrs.VLENB else i64(TIMELESS)
    if isinstance(template, VectorInstruction):
        if template.row.traits.addressing is None:
            return _pack(VECTOR, 0, rs1 if template.layout.rs1.is_x else i64(0), 0, index)
        if template.row.traits.addressing in _CONTIGUOUS and not template.masked:
            return _pack(VECTOR_ACCESS, i64(template.kind == kinds.VECTOR_STORE), rs1, 0, 0)
    return NONE
