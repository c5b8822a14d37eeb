"""A memory operation as the LSU sees it: a cell for each byte, in element order.

A cell knows its 16-byte row only by a number that counts the rows of this access. So accesses that differ in address
alone are equal, and the memo can reuse one's timing for the other.
"""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr, u8

from coralsim.timing.buses import ROW_BYTES, Buses

MOST_CELLS: Final = 128

# The states of a cell.
DONE: Final = 0
AWAITS_OPERANDS: Final = 1  # its mask bit, index or store data, from the vector unit
AWAITS_BUS: Final = 2
AWAITS_RESPONSE: Final = 3
AWAITS_WRITEBACK: Final = 4

# Flags of an access.
WRITES: Final = 1
VECTOR: Final = 2
IN_ORDER: Final = 4  # each transaction serves only consecutive cells, and no address twice
TILE: Final = 8  # its data comes from the matrix unit or goes to it

_HEADER_BYTES: Final = 12
_ROW: Final = 0
_LANE: Final = 1
_TARGET: Final = 2
_CHUNK: Final = 3
_FIRST_STATE: Final = 4
_ACTIVE: Final = 5
_CELL_BYTES: Final = 6


@final
@mypyc_attr(acyclic=True)
class Access:
    def __init__(self, encoded: bytes) -> None:
        self.encoded: Final = encoded
        self._table: Final = vec[u8](encoded)
        # The retirement event of its end.
        self.event: Final[i64] = read_i64_le(encoded, 0)
        flags: i64 = encoded[8]
        self.writes: Final = flags & WRITES != 0
        self.is_vector: Final = flags & VECTOR != 0
        self.is_tile: Final = flags & TILE != 0
        self.in_order: Final = flags & IN_ORDER != 0
        # The vector unit sends operands in chunks, one a micro-op, and takes back whole registers.
        self.chunks: Final[i64] = encoded[9]
        self.registers: Final[i64] = encoded[10]
        self.chunks_per_register: Final[i64] = encoded[11]
        self.cells: Final[i64] = (len(encoded) - _HEADER_BYTES) // _CELL_BYTES

    def row(self, cell: i64) -> i64:
        return i64(self._table[_HEADER_BYTES + _CELL_BYTES * cell + _ROW])

    def lane(self, cell: i64) -> i64:
        """The cell's byte within its row."""
        return i64(self._table[_HEADER_BYTES + _CELL_BYTES * cell + _LANE])

    def target(self, cell: i64) -> i64:
        return i64(self._table[_HEADER_BYTES + _CELL_BYTES * cell + _TARGET])

    def chunk(self, cell: i64) -> i64:
        return i64(self._table[_HEADER_BYTES + _CELL_BYTES * cell + _CHUNK])

    def first_state(self, cell: i64) -> i64:
        return i64(self._table[_HEADER_BYTES + _CELL_BYTES * cell + _FIRST_STATE])

    def is_active(self, cell: i64) -> bool:
        return i64(self._table[_HEADER_BYTES + _CELL_BYTES * cell + _ACTIVE]) != 0


@final
class AccessBuilder:
    def __init__(
        self, buses: Buses, event: i64, flags: i64, chunks: i64 = 0, registers: i64 = 0, chunks_per_register: i64 = 0
    ) -> None:
        self._buses: Final = buses
        self._writer: Final = BytesWriter()
        self._rows = vec[i64](capacity=MOST_CELLS)
        self._row_number: i64 = 0
        self._target: i64 = 0
        # A load's timing does not depend on which bytes of a row it takes, unless it must take them in order.
        self._lane_mask: Final[i64] = ROW_BYTES - 1 if flags & (WRITES | IN_ORDER) else 0
        write_i64_le(self._writer, event)
        for field in (flags, chunks, registers, chunks_per_register):
            self._put(field)

    def add(self, address: i64, chunk: i64, first_state: i64, active: bool) -> None:
        if active:
            self._find_row(address & 0xFFFFFFFF & -ROW_BYTES)
        self._put(self._row_number if active else 0)
        self._put(address & self._lane_mask if active else 0)
        self._put(self._target if active else 0)
        self._put(chunk)
        self._put(first_state)
        self._put(1 if active else 0)

    def _find_row(self, row: i64) -> None:
        count: i64 = len(self._rows)
        if count > 0 and self._rows[self._row_number] == row:
            return
        number: i64 = 0
        while number < count and self._rows[number] != row:
            number += 1
        if number == count:
            self._rows = append(self._rows, row)
        self._row_number, self._target = number, self._buses.target(row)

    def _put(self, field: i64) -> None:
        self._writer.append(u8(field))

    def finish(self) -> bytes:
        return self._writer.getvalue()
