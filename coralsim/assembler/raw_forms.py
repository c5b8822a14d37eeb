"""The formats of `.insn`, which spells an instruction out field by field."""

from coralsim.assembler.forms import Form, slot_of
from coralsim.assembler.symbols import REGISTERS
from coralsim.isa import operands
from coralsim.isa.operands import Operand, Syntax

# The major opcodes in numeric order, four apart from 3; a dash is one that has no name.
_OPCODE_NAMES = """
    load load_fp custom_0 misc_mem op_imm auipc op_imm_32 - store store_fp custom_1 amo op lui op_32 -
    madd msub nmsub nmadd op_fp op_v custom_2 - branch jalr - jal system op_ve custom_3
"""
_OPCODES = {name: index * 4 + 3 for index, name in enumerate(_OPCODE_NAMES.split()) if name != "-"}

_OPCODE, _FUNCT2, _FUNCT3, _FUNCT7 = (
    Operand(name, Syntax.IMMEDIATE, ((position, length, 0),))
    for name, position, length in (("opcode", 0, 7), ("funct2", 25, 2), ("funct3", 12, 3), ("funct7", 25, 7))
)
_RD, _RS1, _RS2, _RS3 = operands.RD, operands.RS1, operands.RS2, operands.FS3._replace(syntax=Syntax.X)


def _form(*fields: Operand) -> Form:
    slots = [slot_of(field)._replace(words=REGISTERS if field.syntax is Syntax.X else {}) for field in fields]
    return Form(
        (slot_of(_OPCODE)._replace(words=_OPCODES), *slots),
        lambda *values: [sum(map(Operand.encode, (_OPCODE, *fields), values))],
    )


_R4 = _form(_FUNCT3, _FUNCT2, _RD, _RS1, _RS2, _RS3)
_BRANCH = (_form(_FUNCT3, _RS1, _RS2, operands.BRANCH_TARGET),)
_JUMP = (_form(_RD, operands.JUMP_TARGET),)

RAW_FORMS = {
    "r": (_form(_FUNCT3, _FUNCT7, _RD, _RS1, _RS2), _R4),
    "r4": (_R4,),
    "i": (_form(_FUNCT3, _RD, _RS1, operands.IMMEDIATE), _form(_FUNCT3, _RD, operands.LOAD_OFFSET, operands.BASE)),
    "s": (_form(_FUNCT3, _RS2, operands.STORE_OFFSET, operands.BASE),),
    "b": _BRANCH,
    "sb": _BRANCH,
    "u": (_form(_RD, operands.UPPER_IMMEDIATE),),
    "j": _JUMP,
    "uj": _JUMP,
}
