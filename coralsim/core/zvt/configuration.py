"""The instructions that set mtype and the size of a multiply. They reach no tile, so mstatus.MS does not stop them."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction, operand_value
from coralsim.core.vector.state import UNSUPPORTED_MTYPE, VectorState, sew_of
from coralsim.core.zvt.tiles import Tiles
from coralsim.isa.mtype import EDGE, MOST_DEPTH, TK_MASK, TK_SHIFT, TM_MASK, TM_SHIFT, WIDEN_MASK
from coralsim.isa.row import Row
from coralsim.isa.vtype import ALTFMT, ELEN, LMUL_MASK, MASK_AGNOSTIC, SEW_MASK, SEW_SHIFT, TAIL_AGNOSTIC, VILL

UNCONFIGURED: Final = "the matrix unit is not configured: run msetmtype first, and again after each vsetvl or vsetvli"


def tiles_of(hart: Hart) -> Tiles:
    tiles = hart.tiles
    assert tiles is not None, "only a machine with Zvt decodes its instructions"
    return tiles


def tm_of(vector: VectorState) -> i64:
    return vector.mtype >> TM_SHIFT


def tn_of(vector: VectorState) -> i64:
    return min(vector.vl, i64(EDGE))


def tk_of(vector: VectorState) -> i64:
    return (vector.mtype & TK_MASK) >> TK_SHIFT


def tew_of(vtype: i64, mtype: i64) -> i64:
    """The width of the elements that a configured unit accumulates in."""
    return sew_of(vtype) << (mtype & WIDEN_MASK) >> 1


def most_depth(vtype: i64) -> i64:
    return i64(MOST_DEPTH) >> ((vtype & SEW_MASK) >> SEW_SHIFT)


def describe_type(vector: VectorState) -> str:
    """The matrix type as msetmtypei would set it: `e8alt, w4`."""
    widening: i64 = i64(1) << (vector.mtype & WIDEN_MASK) >> 1
    return f"e{sew_of(vector.vtype)}{'alt' if vector.vtype & ALTFMT else ''}, w{widening}"


def _set_type(hart: Hart, mtype: i64, vtype: i64) -> None:
    vector = hart.vector
    tiles_of(hart).note_use()
    if mtype & WIDEN_MASK == 0:
        vector.configure(vtype, 0)
    elif mtype & ~(TM_MASK | TK_MASK | WIDEN_MASK) or tew_of(vtype, mtype) > ELEN:
        vector.configure_with_vlmax(UNSUPPORTED_MTYPE, 0, 0)
    else:
        # LMUL is the least at which a group holds a whole row.
        lmul: i64 = (vtype & SEW_MASK) >> SEW_SHIFT
        vector.configure(vtype & ~LMUL_MASK | lmul | TAIL_AGNOSTIC | MASK_AGNOSTIC, 0)
        if vector.vtype != VILL:
            tm: i64 = min(mtype >> TM_SHIFT, i64(EDGE))
            tk: i64 = min((mtype & TK_MASK) >> TK_SHIFT, most_depth(vtype))
            vector.mtype = tm << TM_SHIFT | tk << TK_SHIFT | mtype & WIDEN_MASK


@final
class SetType(Instruction):
    def execute(self, hart: Hart) -> None:
        _set_type(hart, hart.read_x(self.rs1), hart.read_x(self.rs2))


@final
class SetTypeImmediate(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        altfmt, vsew = divmod(operand_value(row, word, "format"), 4)
        self._vtype: Final[i64] = altfmt * ALTFMT | vsew << SEW_SHIFT
        self._mtype: Final[i64] = operand_value(row, word, "widening")

    def execute(self, hart: Hart) -> None:
        _set_type(hart, self._mtype, self._vtype)


@final
class SetColumns(Instruction):
    """msettn. While the unit is not configured it is a vsetvl that keeps vtype, with that one's meanings of x0."""

    def execute(self, hart: Hart) -> None:
        vector = hart.vector
        tiles_of(hart).note_use()
        length: i64 = hart.read_x(self.rs1)
        if vector.mtype == 0 and self.rs1 == 0:
            length = i64(WORD) if self.rd != 0 else vector.vl
        vector.set_length(length)
        hart.write_x(self.rd, vector.vl)


@final
class SetRowsOrDepth(Instruction):
    """msettm and msettk."""

    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self._sets_rows: Final = row.operation == "msettm"

    def execute(self, hart: Hart) -> None:
        vector, tiles = hart.vector, tiles_of(hart)
        size: i64 = 0
        if vector.mtype == 0:
            if not tiles.is_version_0_3:
                self.trap_illegal(hart, f"{self.row.mnemonic} is illegal here: {UNCONFIGURED}")
                return
        elif self._sets_rows:
            size = min(hart.read_x(self.rs1), i64(EDGE))
            vector.mtype = vector.mtype & ~TM_MASK | size << TM_SHIFT
        else:
            size = min(hart.read_x(self.rs1), most_depth(vector.vtype))
            vector.mtype = vector.mtype & ~TK_MASK | size << TK_SHIFT
        vector.vstart = 0
        tiles.note_use()
        hart.write_x(self.rd, size)
