"""From a vector row to its semantics."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction, operand_value
from coralsim.core.vector import arithmetic, operations
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.state import vlmax_of
from coralsim.core.vector.transfer import VectorAccess
from coralsim.isa import kinds
from coralsim.isa.row import Row
from coralsim.isa.vtype import ALTFMT

_BY_CODE: Final[dict[int, type[Instruction]]] = {
    operations.COUNT_SET: arithmetic.MaskReduction,
    operations.FIND_FIRST: arithmetic.MaskReduction,
    operations.TO_SCALAR: arithmetic.ToScalar,
    operations.FROM_SCALAR: arithmetic.FromScalar,
    operations.COMPRESS: arithmetic.Compress,
    operations.WHOLE_MOVE: arithmetic.WholeRegisterMove,
}
_BY_FAMILY: Final[dict[int, type[Instruction]]] = {
    operations.REDUCTION: arithmetic.Reduction,
    operations.MEMORY: VectorAccess,
}


@final
class Configure(Instruction):
    """vsetvli, vsetivli and vsetvl."""

    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self._vtype: Final[i64] = operand_value(row, word, "vtype")
        self._vlmax: Final[i64] = vlmax_of(self._vtype)
        self._has_vtype: Final = row.operand("vtype") is not None
        # Whether altfmt is legal depends on the machine.
        self._has_vlmax: Final = self._has_vtype and self._vtype & ALTFMT == 0
        self._has_length: Final = row.operand("imm") is not None

    def execute(self, hart: Hart) -> None:
        length: i64
        if self.rs1 != 0:
            length = hart.read_x(self.rs1)
        elif self._has_length:
            length = self.imm
        else:
            length = i64(WORD) if self.rd != 0 else hart.vector.vl
        if self._has_vlmax:
            hart.vector.configure_with_vlmax(self._vtype, self._vlmax, length)
        else:
            hart.vector.configure(self._vtype if self._has_vtype else hart.read_x(self.rs2), length)
        if self.rd != 0:
            hart.write_x(self.rd, hart.vector.vl)


def decode_vector(pc: i64, word: i64, row: Row) -> Instruction:
    if row.kind == kinds.VECTOR_CONFIGURE:
        return Configure(pc, word, row)
    if row.sews == ():
        return VectorInstruction(pc, word, row)  # legal under no vtype, so it never runs
    code = operations.OPERATIONS[row.operation].code
    semantics = _BY_CODE.get(code) or _BY_FAMILY.get(code & operations.FAMILY, arithmetic.Elementwise)
    return semantics(pc, word, row)
