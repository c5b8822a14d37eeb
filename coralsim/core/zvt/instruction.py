"""What the instructions that reach a tile share: when they are illegal."""

from typing import Final

from mypy_extensions import i64

from coralsim.core import softfloat
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction, operand_value
from coralsim.core.vector.legality import why_vill
from coralsim.core.vector.state import VectorState
from coralsim.core.zvt.configuration import UNCONFIGURED, tew_of, tiles_of
from coralsim.core.zvt.status import OFF
from coralsim.core.zvt.tiles import Tiles
from coralsim.isa import kinds
from coralsim.isa.mtype import WIDEN_MASK
from coralsim.isa.row import Row
from coralsim.isa.vtype import VILL


class TileInstruction(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        # 0 where a scalar names the tile.
        self.tile: Final[i64] = operand_value(row, word, "mtd")
        self.is_float: Final = row.operation.startswith("vtfmm")
        # The vtype and mtwiden for which `adapt` last succeeded.
        self._setting: i64 = -1

    def adapt(self, vector: VectorState) -> str | None:
        """Work out what follows from vtype and mtwiden. If the instruction is illegal under them, say why."""
        return None

    def run(self, hart: Hart, vector: VectorState, tiles: Tiles) -> None:
        """Do the work of a legal instruction. This resets vstart unless it traps."""
        raise NotImplementedError

    def execute(self, hart: Hart) -> None:
        vector, tiles = hart.vector, tiles_of(hart)
        setting: i64 = vector.vtype << 2 | vector.mtype & WIDEN_MASK
        is_usual = tiles.status.tiles != OFF and vector.vstart == 0 and hart.frm <= softfloat.NEAREST_AWAY
        if setting != self._setting or not is_usual:
            rule = self._broken_rule(hart, vector, tiles) or self.adapt(vector)
            if rule is not None:
                self.trap_illegal(hart, f"{self.row.mnemonic} is illegal here: {rule}")
                return
            self._setting = setting
        tiles.note_use()
        self.run(hart, vector, tiles)

    def _broken_rule(self, hart: Hart, vector: VectorState, tiles: Tiles) -> str | None:
        if tiles.status.tiles == OFF:
            return "mstatus.MS, in bits 30:29, is Off"
        if vector.mtype == 0 and self._needs_configuration(tiles):
            return f"{UNCONFIGURED}; {why_vill(vector.requested_vtype)}" if vector.vtype == VILL else UNCONFIGURED
        if vector.vtype == VILL:
            return why_vill(vector.requested_vtype)
        if self.row.from_start and vector.vstart != 0:
            return f"it cannot resume part-way, and vstart is {vector.vstart}"
        if self.is_float and hart.frm > softfloat.NEAREST_AWAY:
            return f"frm holds the reserved rounding mode {hart.frm}; the modes are 0 to 4"
        bits: i64 = tew_of(vector.vtype, vector.mtype)
        if self.tile != 0 and self.tile % (bits >> 3) != 0:
            return f"with {bits}-bit elements there is no mt{self.tile}: a tile's number is a multiple of {bits >> 3}"
        return None

    def _needs_configuration(self, tiles: Tiles) -> bool:
        if self.kind == kinds.TILE_MULTIPLY or self.kind == kinds.TILE_ZERO:
            return True
        return self.kind != kinds.TILE_DISCARD and not tiles.is_version_0_3
