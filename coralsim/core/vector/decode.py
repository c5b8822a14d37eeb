"""From a vector row to its semantics."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.core.layout import ABSENT
from coralsim.core.vector import arithmetic, operations
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.state import VectorState, vlmax_of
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


# A request is a vtype, above which are its VLMAX, and where the length comes from: one of these, or else the immediate.
_FROM_REGISTER: Final = 32
_LONGEST: Final = 33
_UNCHANGED: Final = 34
_VLMAX_SHIFT: Final = 12
_LENGTH_SHIFT: Final = 20


def _length(state: VectorState, request: i64, register: i64) -> i64:
    source: i64 = request >> _LENGTH_SHIFT
    if source == _UNCHANGED:
        return state.vl
    return register if source == _FROM_REGISTER else i64(WORD) if source == _LONGEST else source


def configure(state: VectorState, request: i64, register: i64) -> i64:
    """Return the new vl. `register` is the value of rs1."""
    vtype: i64 = request & (1 << _VLMAX_SHIFT) - 1
    state.configure_with_vlmax(vtype, request >> _VLMAX_SHIFT & 0xFF, _length(state, request, register))
    return state.vl


@final
class Configure(Instruction):
    """vsetvli, vsetivli and vsetvl."""

    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self._vtype: Final[i64] = self.layout.vtype.value(word)
        self._has_vtype: Final = self.layout.vtype is not ABSENT
        # What altfmt and the bits above it do depends on the machine.
        self.knows_vlmax: Final = self._has_vtype and self._vtype < ALTFMT
        source: i64 = _FROM_REGISTER if self.rs1 != 0 else _LONGEST if self.rd != 0 else _UNCHANGED
        if self.layout.imm is not ABSENT:
            source = self.imm
        self.request: Final[i64] = self._vtype | vlmax_of(self._vtype) << _VLMAX_SHIFT | source << _LENGTH_SHIFT

    def execute(self, hart: Hart) -> None:
        state, register = hart.vector, hart.read_x(self.rs1)
        if self.knows_vlmax:
            configure(state, self.request, register)
        else:
            state.configure(self.vtype_asked(hart), _length(state, self.request, register))
        hart.write_x(self.rd, state.vl)

    def vtype_asked(self, hart: Hart) -> i64:
        return self._vtype if self._has_vtype else hart.read_x(self.rs2)


def decode_vector(pc: i64, word: i64, row: Row) -> Instruction:
    if row.kind == kinds.VECTOR_CONFIGURE:
        return Configure(pc, word, row)
    if row.sews == ():
        return VectorInstruction(pc, word, row)  # legal under no vtype, so it never runs
    code = operations.OPERATIONS[row.operation].code
    semantics = _BY_CODE.get(code) or _BY_FAMILY.get(code & operations.FAMILY, arithmetic.Elementwise)
    return semantics(pc, word, row)
