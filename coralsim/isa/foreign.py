"""Why a word that matches no row is illegal. Most often the program was built for another ISA."""

from coralsim.config.extensions import MARCH
from coralsim.isa.scalar import LOAD, LOAD_FP, MADD, MSUB, NMADD, NMSUB, OP, OP_FP, OP_IMM, OP_V, STORE, STORE_FP

_ATOMIC, _OP_IMM_32, _OP_32, _OP_VE = 0x2F, 0x1B, 0x3B, 0x77
_CUSTOM = (0x0B, 0x2B, 0x5B, 0x7B)
_DOUBLE, _HALF = "a double-precision instruction (D)", "a half-precision instruction (Zfh)"


def _foreign_family(word: int) -> str | None:
    opcode, funct3, rs2, funct7 = word & 0x7F, word >> 12 & 7, word >> 20 & 31, word >> 25
    if word & 3 != 3:
        return "a compressed instruction (C)"
    if opcode == _ATOMIC:
        return "an atomic instruction (A)"
    if opcode in (_OP_IMM_32, _OP_32) or (opcode, funct3) in ((LOAD, 3), (LOAD, 6), (STORE, 3)):
        return "an RV64 instruction"
    if opcode == OP and funct7 == 0x10 and funct3 in (2, 4, 6):
        return "a shift-and-add instruction (Zba)"
    if opcode in (OP, OP_IMM) and (funct7, funct3) in ((0x14, 1), (0x24, 1), (0x24, 5), (0x34, 1)):
        return "a single-bit instruction (Zbs)"
    if opcode == OP and funct7 == 0x05:
        return "a carry-less multiply (Zbc)"
    if opcode == OP and funct7 == 0x07 and funct3 in (5, 7):
        return "a conditional zero (Zicond)"
    is_tile_access = funct3 == 7 and word >> 28 & 1
    if opcode in (LOAD_FP, STORE_FP) and not is_tile_access:
        return {3: _DOUBLE, 7: "a vector access with 64-bit elements or indices (Zve64x)"}.get(funct3)
    if opcode in (OP_FP, MADD, MSUB, NMSUB, NMADD):
        narrows_to_single = opcode == OP_FP and funct7 == 0x20
        return {1: _DOUBLE, 2: _HALF}.get(rs2 if narrows_to_single else funct7 & 3)
    return None


def explain_illegal(word: int) -> str:
    if word == 0:
        return "the word is 0: execution ran off the end of the code, or jumped to where there is none"
    if word & 0x7F in _CUSTOM:
        return f"{word:#010x} is no instruction of {MARCH}; its opcode is for custom use, and `--plugin` can add it"
    family = _foreign_family(word)
    if family is not None:
        return f"{word:#010x} is data, or {family}, which this core lacks; build with -march={MARCH}"
    if word & 0x7F in (OP_V, _OP_VE, LOAD_FP, STORE_FP):
        return f"{word:#010x} is a reserved vector encoding, or from a vector extension that this core lacks"
    return f"{word:#010x} is no instruction of {MARCH}"
