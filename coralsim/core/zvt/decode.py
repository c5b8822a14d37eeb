"""From a row of Zvt to its semantics."""

from typing import Final

from mypy_extensions import i64

from coralsim.core.instruction import Instruction
from coralsim.core.zvt import configuration, moves
from coralsim.core.zvt.multiply import TileMultiply
from coralsim.isa import kinds
from coralsim.isa.row import Row

_CONFIGURATION: Final[dict[str, type[Instruction]]] = {
    "msetmtype": configuration.SetType,
    "msetmtypei": configuration.SetTypeImmediate,
    "msettn": configuration.SetColumns,
    "msettm": configuration.SetRowsOrDepth,
    "msettk": configuration.SetRowsOrDepth,
}
_BY_KIND: Final[dict[int, type[Instruction]]] = {
    kinds.TILE_LOAD: moves.TileTransfer,
    kinds.TILE_STORE: moves.TileTransfer,
    kinds.TILE_READ: moves.TileMove,
    kinds.TILE_WRITE: moves.TileMove,
    kinds.TILE_ZERO: moves.TileZero,
    kinds.TILE_DISCARD: moves.TileDiscard,
    kinds.TILE_MULTIPLY: TileMultiply,
}


def decode_zvt(pc: i64, word: i64, row: Row) -> Instruction:
    semantics = _BY_KIND.get(row.kind) or _CONFIGURATION[row.operation]
    return semantics(pc, word, row)
