"""Rows of the integer, system and float instructions."""

from collections.abc import Iterator

from coralsim.isa import kinds
from coralsim.isa.operands import (
    BASE,
    BRANCH_TARGET,
    CSR,
    FD,
    FS1,
    FS2,
    FS3,
    IMMEDIATE,
    JUMP_TARGET,
    LOAD_OFFSET,
    PREDECESSORS,
    RD,
    ROUNDING,
    RS1,
    RS2,
    SHIFT_AMOUNT,
    STORE_OFFSET,
    SUCCESSORS,
    UNSIGNED_5,
    UPPER_IMMEDIATE,
    Operand,
)
from coralsim.isa.row import Row
from coralsim.isa.traits import ORDINARY, Traits

LOAD, LOAD_FP, MISC_MEM, OP_IMM, AUIPC, STORE, STORE_FP, OP, LUI = 0x03, 0x07, 0x0F, 0x13, 0x17, 0x23, 0x27, 0x33, 0x37
MADD, MSUB, NMSUB, NMADD, OP_FP, OP_V, BRANCH, JALR, JAL, SYSTEM = (
    0x43, 0x47, 0x4B, 0x4F, 0x53, 0x57, 0x63, 0x67, 0x6F, 0x73,
)  # fmt: skip


def _word(opcode: int, funct3: int = 0, funct7: int = 0, rs2: int = 0) -> int:
    return opcode | funct3 << 12 | rs2 << 20 | funct7 << 25


def _family(
    extension: str, kind: int, operands: tuple[Operand, ...], matches: dict[str, int], traits: Traits = ORDINARY
) -> Iterator[Row]:
    for mnemonic, match in matches.items():
        yield Row(mnemonic, match, operands, kind, extension, mnemonic, traits=traits)


def _accesses(
    extension: str, kind: int, opcode: int, operands: tuple[Operand, ...], funct3s: dict[str, int]
) -> Iterator[Row]:
    for mnemonic, funct3 in funct3s.items():
        yield Row(mnemonic, _word(opcode, funct3), operands, kind, extension, mnemonic, element_bits=8 << (funct3 & 3))


# fmt: off
SCALAR_ROWS = (
    *_family("I", kinds.ALU, (RD, UPPER_IMMEDIATE), {"lui": LUI, "auipc": AUIPC}),
    *_family("I", kinds.ALU, (RD, RS1, IMMEDIATE), {
        "addi": _word(OP_IMM, 0), "slti": _word(OP_IMM, 2), "sltiu": _word(OP_IMM, 3),
        "xori": _word(OP_IMM, 4), "ori": _word(OP_IMM, 6), "andi": _word(OP_IMM, 7),
    }),
    *_family("I", kinds.ALU, (RD, RS1, SHIFT_AMOUNT), {
        "slli": _word(OP_IMM, 1), "srli": _word(OP_IMM, 5), "srai": _word(OP_IMM, 5, 0x20),
    }),
    *_family("I", kinds.ALU, (RD, RS1, RS2), {
        "add": _word(OP, 0), "sub": _word(OP, 0, 0x20), "slt": _word(OP, 2), "sltu": _word(OP, 3),
        "xor": _word(OP, 4), "or": _word(OP, 6), "and": _word(OP, 7),
        "sll": _word(OP, 1), "srl": _word(OP, 5), "sra": _word(OP, 5, 0x20),
    }),
    *_family("I", kinds.JAL, (RD, JUMP_TARGET), {"jal": JAL}),
    *_family("I", kinds.JALR, (RD, LOAD_OFFSET, BASE), {"jalr": JALR}),
    *_family("I", kinds.BRANCH, (RS1, RS2, BRANCH_TARGET), {
        "beq": _word(BRANCH, 0), "bne": _word(BRANCH, 1), "blt": _word(BRANCH, 4), "bge": _word(BRANCH, 5),
        "bltu": _word(BRANCH, 6), "bgeu": _word(BRANCH, 7),
    }),
    *_accesses("I", kinds.LOAD, LOAD, (RD, LOAD_OFFSET, BASE), {"lb": 0, "lh": 1, "lw": 2, "lbu": 4, "lhu": 5}),
    *_accesses("I", kinds.STORE, STORE, (RS2, STORE_OFFSET, BASE), {"sb": 0, "sh": 1, "sw": 2}),
    *_family("I", kinds.FENCE, (PREDECESSORS, SUCCESSORS), {"fence": MISC_MEM}),
    *_family("I", kinds.FENCE, (), {"fence.tso": 0x8330000F}),
    *_family("I", kinds.ECALL, (), {"ecall": 0x00000073}),
    *_family("I", kinds.EBREAK, (), {"ebreak": 0x00100073}),

    *_family("Zifencei", kinds.FENCE_I, (), {"fence.i": _word(MISC_MEM, 1)}),
    *_family("Zicsr", kinds.CSR, (RD, CSR, RS1), {"csrrw": _word(SYSTEM, 1)}, Traits(always_writes=True)),
    *_family("Zicsr", kinds.CSR, (RD, CSR, RS1), {"csrrs": _word(SYSTEM, 2), "csrrc": _word(SYSTEM, 3)}),
    *_family("Zicsr", kinds.CSR, (RD, CSR, UNSIGNED_5), {"csrrwi": _word(SYSTEM, 5)}, Traits(always_writes=True)),
    *_family("Zicsr", kinds.CSR, (RD, CSR, UNSIGNED_5), {"csrrsi": _word(SYSTEM, 6), "csrrci": _word(SYSTEM, 7)}),
    *_family("Machine", kinds.MRET, (), {"mret": 0x30200073}),
    *_family("Machine", kinds.WFI, (), {"wfi": 0x10500073}),
    *_family("CoralNPU", kinds.MPAUSE, (), {"mpause": 0x08000073}),

    *_family("M", kinds.MULTIPLY, (RD, RS1, RS2), {
        "mul": _word(OP, 0, 1), "mulh": _word(OP, 1, 1), "mulhsu": _word(OP, 2, 1), "mulhu": _word(OP, 3, 1),
    }),
    *_family("M", kinds.DIVIDE, (RD, RS1, RS2), {"div": _word(OP, 4, 1), "rem": _word(OP, 6, 1)}, Traits(signed=True)),
    *_family("M", kinds.DIVIDE, (RD, RS1, RS2), {"divu": _word(OP, 5, 1), "remu": _word(OP, 7, 1)}),

    *_family("Zbb", kinds.ALU, (RD, RS1, RS2), {
        "xnor": _word(OP, 4, 0x20), "orn": _word(OP, 6, 0x20), "andn": _word(OP, 7, 0x20),
        "min": _word(OP, 4, 5), "minu": _word(OP, 5, 5), "max": _word(OP, 6, 5), "maxu": _word(OP, 7, 5),
        "rol": _word(OP, 1, 0x30), "ror": _word(OP, 5, 0x30),
    }),
    *_family("Zbb", kinds.ALU, (RD, RS1, SHIFT_AMOUNT), {"rori": _word(OP_IMM, 5, 0x30)}),
    *_family("Zbb", kinds.ALU, (RD, RS1), {
        "clz": _word(OP_IMM, 1, 0x30, 0), "ctz": _word(OP_IMM, 1, 0x30, 1), "cpop": _word(OP_IMM, 1, 0x30, 2),
        "sext.b": _word(OP_IMM, 1, 0x30, 4), "sext.h": _word(OP_IMM, 1, 0x30, 5), "zext.h": _word(OP, 4, 4),
        "orc.b": _word(OP_IMM, 5, 0x14, 7), "rev8": _word(OP_IMM, 5, 0x34, 0x18),
    }),

    *_accesses("F", kinds.FLOAT_LOAD, LOAD_FP, (FD, LOAD_OFFSET, BASE), {"flw": 2}),
    *_accesses("F", kinds.FLOAT_STORE, STORE_FP, (FS2, STORE_OFFSET, BASE), {"fsw": 2}),
    *_family("F", kinds.FLOAT_ARITHMETIC, (FD, FS1, FS2, ROUNDING), {
        "fadd.s": _word(OP_FP, 0, 0x00), "fsub.s": _word(OP_FP, 0, 0x04), "fmul.s": _word(OP_FP, 0, 0x08),
    }),
    *_family("F", kinds.FLOAT_ARITHMETIC, (FD, FS1, FS2, FS3, ROUNDING), {
        "fmadd.s": MADD, "fmsub.s": MSUB, "fnmsub.s": NMSUB, "fnmadd.s": NMADD,
    }, Traits(fused=True)),
    *_family("F", kinds.FLOAT_DIVIDE, (FD, FS1, FS2, ROUNDING), {"fdiv.s": _word(OP_FP, 0, 0x0C)}),
    *_family("F", kinds.FLOAT_SQRT, (FD, FS1, ROUNDING), {"fsqrt.s": _word(OP_FP, 0, 0x2C)}, Traits(root=True)),
    *_family("F", kinds.FLOAT_COMPARE, (FD, FS1, FS2), {
        "fsgnj.s": _word(OP_FP, 0, 0x10), "fsgnjn.s": _word(OP_FP, 1, 0x10), "fsgnjx.s": _word(OP_FP, 2, 0x10),
        "fmin.s": _word(OP_FP, 0, 0x14), "fmax.s": _word(OP_FP, 1, 0x14),
    }),
    *_family("F", kinds.FLOAT_COMPARE, (RD, FS1, FS2), {
        "fle.s": _word(OP_FP, 0, 0x50), "flt.s": _word(OP_FP, 1, 0x50), "feq.s": _word(OP_FP, 2, 0x50),
    }),
    *_family("F", kinds.FLOAT_COMPARE, (RD, FS1), {"fclass.s": _word(OP_FP, 1, 0x70)}),
    *_family("F", kinds.FLOAT_CONVERT, (RD, FS1, ROUNDING), {
        "fcvt.w.s": _word(OP_FP, 0, 0x60, 0), "fcvt.wu.s": _word(OP_FP, 0, 0x60, 1),
    }),
    *_family("F", kinds.FLOAT_CONVERT, (FD, RS1, ROUNDING), {
        "fcvt.s.w": _word(OP_FP, 0, 0x68, 0), "fcvt.s.wu": _word(OP_FP, 0, 0x68, 1),
    }),
    *_family("F", kinds.FLOAT_MOVE, (RD, FS1), {"fmv.x.w": _word(OP_FP, 0, 0x70)}),
    *_family("F", kinds.FLOAT_MOVE, (FD, RS1), {"fmv.w.x": _word(OP_FP, 0, 0x78)}),

    *_accesses("Zfbfmin", kinds.FLOAT_LOAD, LOAD_FP, (FD, LOAD_OFFSET, BASE), {"flh": 1}),
    *_accesses("Zfbfmin", kinds.FLOAT_STORE, STORE_FP, (FS2, STORE_OFFSET, BASE), {"fsh": 1}),
    *_family("Zfbfmin", kinds.FLOAT_CONVERT, (FD, FS1, ROUNDING), {
        "fcvt.s.bf16": _word(OP_FP, 0, 0x20, 6), "fcvt.bf16.s": _word(OP_FP, 0, 0x22, 8),
    }),
    *_family("Zfbfmin", kinds.FLOAT_MOVE, (RD, FS1), {"fmv.x.h": _word(OP_FP, 0, 0x72)}),
    *_family("Zfbfmin", kinds.FLOAT_MOVE, (FD, RS1), {"fmv.h.x": _word(OP_FP, 0, 0x7A)}),
)
# fmt: on
