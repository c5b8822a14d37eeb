"""Every row, and the look-ups by mnemonic and by word."""

from functools import cache

from coralsim.isa.row import Row
from coralsim.isa.scalar import SCALAR_ROWS
from coralsim.isa.vector import VECTOR_ROWS
from coralsim.isa.vector_memory import VECTOR_MEMORY_ROWS
from coralsim.isa.zvt import ZVT_0_3, ZVT_0_3_ROWS, ZVT_ROWS

ROWS = (*SCALAR_ROWS, *VECTOR_MEMORY_ROWS, *VECTOR_ROWS, *ZVT_ROWS)
BY_MNEMONIC = {row.mnemonic: row for row in ROWS}


def replacing_rows(extensions: frozenset[str]) -> dict[str, Row]:
    """The rows that a machine with an older version of an extension has in place of the usual ones, by mnemonic."""
    return {row.mnemonic: row for row in ZVT_0_3_ROWS} if ZVT_0_3 in extensions else {}


@cache
def _rows_by_opcode(extensions: frozenset[str]) -> dict[int, list[Row]]:
    groups: dict[int, list[Row]] = {}
    for row in (BY_MNEMONIC | replacing_rows(extensions)).values():
        groups.setdefault(row.match & 0x7F, []).append(row)
    return groups


@cache
def _rows_by_mask(opcode: int, extensions: frozenset[str]) -> list[tuple[int, dict[int, Row]]]:
    """The mask with the most rows is first."""
    groups: dict[int, dict[int, Row]] = {}
    for row in _rows_by_opcode(extensions).get(opcode, ()):
        groups.setdefault(row.mask, {})[row.match] = row
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def find_row(word: int, extensions: frozenset[str] = frozenset(), added: tuple[Row, ...] = ()) -> Row | None:
    """The row that a word encodes, even in an extension that the machine lacks. No two rows match one word.

    `added` are the rows of plug-ins, which may take the encodings of such an extension.
    """
    for row in added:
        if word & 0x7F == row.match & 0x7F and word & row.mask == row.match:
            return row
    for mask, rows in _rows_by_mask(word & 0x7F, extensions):
        if word & mask in rows:
            return rows[word & mask]
    return None
