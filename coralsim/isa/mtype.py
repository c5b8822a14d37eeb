"""The size of Zvt's tiles, and the fields of mtype and of the scalar that names a row or column."""

from typing import Final

# The rows, and the columns, of every tile.
EDGE: Final = 16
TILES: Final = 16
# The most rows of an operand at SEW=8. Each doubling of SEW halves it.
MOST_DEPTH: Final = 4

WIDEN_MASK: Final = 0x3
TK_SHIFT: Final = 5
TK_MASK: Final = 0x7 << TK_SHIFT
TM_SHIFT: Final = 10
TM_MASK: Final = 0x3FFF << TM_SHIFT

SUBSET_TILE_SHIFT: Final = 27
SUBSET_COLUMN: Final = 1 << 24
# The hardware ignores every other bit.
