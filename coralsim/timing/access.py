"""A memory operation as the LSU sees it: a cell for each byte, in element order.

A cell knows its 16-byte row only by a number that counts the rows of this access. So accesses that differ in address
alone are equal, and the memo can reuse one's timing for the other.
"""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from coralsim.timing.state import EMPTY
from coralsim.timing.targets import ROW_BYTES, Targets

MOST_CELLS: Final = 128
# A set of cells is up to four numbers, each with a bit for this many.
CELLS_A_WORD: Final = 32

# The states of a cell.
DONE: Final = 0
AWAITS_OPERANDS: Final = 1  # its mask bit, index or store data, from the vector unit
AWAITS_BUS: Final = 2
AWAITS_WRITEBACK: Final = 4  # 3 is the wait for a response, in which no cell begins

# Flags of an access.
WRITES: Final = 1
VECTOR: Final = 2
IN_ORDER: Final = 4  # each transaction serves only consecutive cells, and no address twice
TILE: Final = 8  # its data comes from the matrix unit or goes to it

# A row's origin is an element of the access, above how many rows it lies past that element's address.
ELEMENT_SHIFT: Final = 4

# Encoded, an access is its cells and then a header, each 8 bytes. A cell has its row, and then these.
_LANE_SHIFT: Final = 8
_TARGET_SHIFT: Final = 16
_CHUNK_SHIFT: Final = 24
_STATE_SHIFT: Final = 32
_ACTIVE: Final = 1 << 40
_ORIGIN_SHIFT: Final = 48
_ROW_SLOTS: Final = 512


def header(flags: i64, chunks: i64, registers: i64, chunks_per_register: i64, rows: i64) -> i64:
    return flags | chunks << 8 | registers << 16 | chunks_per_register << 24 | rows << 32


def active_cell(row: i64, lane: i64, target: i64, origin: i64) -> i64:
    return row | lane << _LANE_SHIFT | target << _TARGET_SHIFT | _ACTIVE | origin << _ORIGIN_SHIFT


def any_cell(chunk: i64, first_state: i64) -> i64:
    return chunk << _CHUNK_SHIFT | first_state << _STATE_SHIFT


@final
@mypyc_attr(acyclic=True)
class Access:
    def __init__(self, encoded: bytes) -> None:
        self.encoded: Final = encoded
        self.number: i64 = EMPTY  # among the `KnownAccesses`
        cells: i64 = len(encoded) // 8 - 1
        head: i64 = read_i64_le(encoded, 8 * cells)
        self.cells: Final[i64] = cells
        self.writes: Final = head & WRITES != 0
        self.is_vector: Final = head & VECTOR != 0
        self.is_tile: Final = head & TILE != 0
        self.in_order: Final = head & IN_ORDER != 0
        # The vector unit sends operands in chunks, one a micro-op, and takes back whole registers.
        self.chunks: Final[i64] = head >> 8 & 0xFF
        self.registers: Final[i64] = head >> 16 & 0xFF
        self.chunks_per_register: Final[i64] = head >> 24 & 0xFF
        words: i64 = (cells + CELLS_A_WORD - 1) // CELLS_A_WORD
        self.words: Final[i64] = words
        # Sets of cells: the active ones, in DONE's place; those that begin in each state; each chunk's; each row's.
        first_chunk: i64 = AWAITS_WRITEBACK + 1
        first_row: i64 = first_chunk + max((head >> 16 & 0xFF) * (head >> 24 & 0xFF), 1)
        self._first_row: Final[i64] = first_row
        size: i64 = (first_row + (head >> 32)) * words
        sets = vec[i64](capacity=size)
        for _ in range(size):
            sets = append(sets, 0)
        for index in range(cells):
            cell: i64 = read_i64_le(encoded, 8 * index)
            word: i64 = index >> 5
            bit: i64 = i64(1) << (index & 31)
            sets[(cell >> _STATE_SHIFT & 7) * words + word] |= bit
            sets[(first_chunk + (cell >> _CHUNK_SHIFT & 0xFF)) * words + word] |= bit
            if cell & _ACTIVE:
                sets[word] |= bit
                sets[(first_row + (cell & 0xFF)) * words + word] |= bit
        self._sets: Final = sets

    def row(self, cell: i64) -> i64:
        return read_i64_le(self.encoded, 8 * cell) & 0xFF

    def lane(self, cell: i64) -> i64:
        """The cell's byte within its row."""
        return read_i64_le(self.encoded, 8 * cell) >> _LANE_SHIFT & 0xFF

    def target(self, cell: i64) -> i64:
        return read_i64_le(self.encoded, 8 * cell) >> _TARGET_SHIFT & 0xFF

    def origin(self, cell: i64) -> i64:
        return read_i64_le(self.encoded, 8 * cell) >> _ORIGIN_SHIFT

    def active(self, word: i64) -> i64:
        return self._sets[word]

    def beginning_in(self, state: i64, word: i64) -> i64:
        return self._sets[state * self.words + word]

    def of_chunk(self, chunk: i64, word: i64) -> i64:
        return self._sets[(AWAITS_WRITEBACK + 1 + chunk) * self.words + word]

    def of_row(self, row: i64, word: i64) -> i64:
        return self._sets[(self._first_row + row) * self.words + word]


@final
class KnownAccesses:
    """One object and one number for each distinct access."""

    def __init__(self) -> None:
        self._by_content: Final[dict[bytes, Access]] = {}
        self.all: Final[list[Access]] = []
        self.size: i64 = 0  # about the bytes that they take

    def of(self, encoded: bytes) -> Access:
        found = self._by_content.get(encoded)
        if found is None:
            found = self._by_content[encoded] = Access(encoded)
            found.number = len(self.all)
            self.all.append(found)
            self.size += 400 + 2 * len(encoded)
        return found

    def number_of(self, access: Access) -> i64:
        is_known = 0 <= access.number < len(self.all) and self.all[access.number] is access
        return access.number if is_known else self.of(access.encoded).number

    def clear(self) -> None:
        self._by_content.clear()
        self.all.clear()
        self.size = 0


@final
class AccessBuilder:
    """`begin`, `add` each cell, and `finish`."""

    def __init__(self, targets: Targets) -> None:
        self._targets: Final = targets
        self._writer: Final = BytesWriter()
        # A hash table of this access's rows: each has the access's stamp above its address, and then its cell.
        self._rows: Final = vec[i64]([0] * (2 * _ROW_SLOTS))
        self._stamp: i64 = 0
        self._row_count: i64 = 0
        self._row: i64 = EMPTY
        self._row_cell: i64 = 0
        self._chunks_of_row: i64 = 0
        self._lane_mask: i64 = 0
        self._thins = False

    def begin(self, flags: i64, thins: bool) -> None:
        """`thins` leaves out each cell that follows another of its row and chunk, as the two would fare alike."""
        self._writer.truncate(0)
        self._stamp = (self._stamp + (1 << 32)) & (1 << 62) - 1
        self._row_count, self._row = 0, EMPTY
        self._thins = thins and not flags & IN_ORDER
        # Which bytes of a row it takes matters only if it must take them in order, or may write one twice.
        self._lane_mask = ROW_BYTES - 1 if flags & IN_ORDER or (flags & WRITES and not thins) else 0

    def add(self, address: i64, element: i64, start: i64, chunk: i64, first_state: i64) -> None:
        """An active cell. `start` is the address by which `Addresses` knows that element."""
        row: i64 = address & 0xFFFF_FFF0
        if row != self._row:
            self._find_row(row, element << ELEMENT_SHIFT | (address >> 4) - (start >> 4))
        if self._thins and self._chunks_of_row >> chunk & 1:
            self.add_inactive(chunk, i64(AWAITS_WRITEBACK) if first_state == AWAITS_BUS else first_state)
            return
        self._chunks_of_row |= i64(1) << chunk
        lane: i64 = (address & self._lane_mask) << _LANE_SHIFT
        write_i64_le(self._writer, self._row_cell | lane | any_cell(chunk, first_state))

    def add_inactive(self, chunk: i64, first_state: i64) -> None:
        write_i64_le(self._writer, any_cell(chunk, first_state))

    def _find_row(self, row: i64, origin: i64) -> None:
        rows, key = self._rows, self._stamp | row
        slot: i64 = ((row >> 4) * 0x9E3779B1 >> 19) & (2 * _ROW_SLOTS - 2)
        while rows[slot] != key:
            if rows[slot] & ~0xFFFF_FFFF == self._stamp:
                slot = (slot + 2) & (2 * _ROW_SLOTS - 2)
            else:
                rows[slot], rows[slot + 1] = key, active_cell(self._row_count, 0, self._targets.target(row), origin)
                self._row_count += 1
        self._row, self._row_cell, self._chunks_of_row = row, rows[slot + 1], 0

    def finish(self, flags: i64, chunks: i64 = 0, registers: i64 = 0, chunks_per_register: i64 = 0) -> bytes:
        write_i64_le(self._writer, header(flags, chunks, registers, chunks_per_register, self._row_count))
        return self._writer.getvalue()


def encode_scalar(writes: bool, targets: list[int], is_scattered: bool = False) -> bytes:
    """All the bytes in one row fare alike, so one cell stands for them. A scattered row is an element of its own."""
    writer = BytesWriter()
    for row, target in enumerate(targets):
        origin = row << ELEMENT_SHIFT if is_scattered else row
        write_i64_le(writer, active_cell(row, 0, target, origin) | any_cell(0, AWAITS_BUS))
    write_i64_le(writer, header(WRITES if writes else 0, 0, 0, 0, len(targets)))
    return writer.getvalue()
