"""Every row, and the look-ups by mnemonic and by word."""

from functools import cache

from coralsim.isa.row import Row
from coralsim.isa.scalar import SCALAR_ROWS
from coralsim.isa.vector import VECTOR_ROWS
from coralsim.isa.vector_memory import VECTOR_MEMORY_ROWS

ROWS = (*SCALAR_ROWS, *VECTOR_MEMORY_ROWS, *VECTOR_ROWS)
BY_MNEMONIC = {row.mnemonic: row for row in ROWS}


@cache
def _rows_by_mask(opcode: int) -> dict[int, dict[int, Row]]:
    groups: dict[int, dict[int, Row]] = {}
    for row in ROWS:
        if row.match & 0x7F == opcode:
            groups.setdefault(row.mask, {})[row.match] = row
    return groups


def find_row(word: int) -> Row | None:
    """The row that a word encodes. No two rows match one word."""
    for mask, rows in _rows_by_mask(word & 0x7F).items():
        if word & mask in rows:
            return rows[word & mask]
    return None
