"""A memory operation as the LSU sees it: a cell for each byte, in element order.

A cell knows its 16-byte row only by a number that counts the rows of this access. So accesses that differ in address
alone are equal, and the memo can reuse one's timing for the other.
"""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from coralsim.memory.unchecked import unchecked_item, unchecked_set
from coralsim.timing.state import EMPTY
from coralsim.timing.targets import ROW_BYTES, Targets

MOST_CELLS: Final = 128
# A set of cells is up to four numbers, each with a bit for this many.
CELLS_A_WORD: Final = 32
_WORDS: Final = MOST_CELLS // CELLS_A_WORD

# The states of a cell.
AWAITS_OPERANDS: Final = 1  # its mask bit, index or store data, from the vector unit
AWAITS_BUS: Final = 2
AWAITS_WRITEBACK: Final = 4  # 3 is the wait for a response, in which no cell begins
_FIRST_REGISTER: Final = AWAITS_WRITEBACK + 1  # among an access's sets of cells

# Flags of an access.
WRITES: Final = 1
VECTOR: Final = 2
IN_ORDER: Final = 4  # each transaction serves only consecutive cells, and no address twice
TILE: Final = 8  # its data comes from the matrix unit or goes to it
DEFERRED: Final = 16  # it has no cells, and stands in for one that `Deferred` holds

# A row's origin is an element of the access, above how many rows it lies past that element's address.
ELEMENT_SHIFT: Final = 4
DEFERRED_ORIGIN: Final = 0xFFFF  # in place of one that `Deferred` knows

# Encoded, an access is its cells and then a header, each 8 bytes. A cell has its row, and then these.
_LANE_SHIFT: Final = 8
_TARGET_SHIFT: Final = 16
_CHUNK_SHIFT: Final = 24
_STATE_SHIFT: Final = 32
_ACTIVE: Final = 1 << 40
_ORIGIN_SHIFT: Final = 48
_ROW_SLOTS: Final = 512
_ROWS_SHIFT: Final = 32  # in the header


def header(flags: i64, chunks: i64, registers: i64, chunks_per_register: i64, rows: i64) -> i64:
    return flags | chunks << 8 | registers << 16 | chunks_per_register << 24 | rows << _ROWS_SHIFT


def active_cell(row: i64, lane: i64, target: i64, origin: i64) -> i64:
    return row | lane << _LANE_SHIFT | target << _TARGET_SHIFT | _ACTIVE | origin << _ORIGIN_SHIFT


def any_cell(chunk: i64, first_state: i64) -> i64:
    return chunk << _CHUNK_SHIFT | first_state << _STATE_SHIFT


@final
@mypyc_attr(acyclic=True)
class Rows:
    """All of an access that follows from its addresses and its mask: which cells are active, and where each goes."""

    def __init__(self, most_cells: i64, most_rows: i64) -> None:
        self.count: i64 = 0
        self._cells: Final = vec[i64]([0] * most_cells)
        # Sets of cells: the active ones, and then each row's.
        self._sets: Final = vec[i64]([0] * (_WORDS * (1 + most_rows)))

    def clear(self) -> None:
        self.count = 0
        self._clear_last_set()

    def add_row(self) -> i64:
        self.count += 1
        self._clear_last_set()
        return self.count - 1

    def _clear_last_set(self) -> None:
        for word in range(i64(_WORDS)):
            self._sets[_WORDS * self.count + word] = 0

    def activate(self, cell: i64, encoded: i64) -> None:
        word, bit = cell >> 5, i64(1) << (cell & 31)
        self._cells[cell] = encoded
        self._sets[word] |= bit
        self._sets[_WORDS * (1 + (encoded & 0xFF)) + word] |= bit

    def encoded(self, cell: i64) -> i64:
        """This and the next four are of an active cell."""
        return self._cells[cell]

    def row(self, cell: i64) -> i64:
        return self._cells[cell] & 0xFF

    def lane(self, cell: i64) -> i64:
        """The cell's byte within its row."""
        return self._cells[cell] >> _LANE_SHIFT & 0xFF

    def target(self, cell: i64) -> i64:
        return self._cells[cell] >> _TARGET_SHIFT & 0xFF

    def origin(self, cell: i64) -> i64:
        return self._cells[cell] >> _ORIGIN_SHIFT

    def active(self, word: i64) -> i64:
        return self._sets[word]

    def of_row(self, row: i64, word: i64) -> i64:
        return self._sets[_WORDS * (1 + row) + word]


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
        self.is_deferred: Final = head & DEFERRED != 0
        # The vector unit sends operands in chunks, one a micro-op, and takes back whole registers.
        registers, chunks_per_register = head >> 16 & 0xFF, max(head >> 24 & 0xFF, 1)
        self.chunks: Final[i64] = head >> 8 & 0xFF
        self.registers: Final[i64] = registers
        words: i64 = (cells + CELLS_A_WORD - 1) // CELLS_A_WORD
        self.words: Final[i64] = words
        # Sets of cells: those that begin in each state; each register's, and one more; each chunk's.
        first_chunk: i64 = _FIRST_REGISTER + registers + 1
        self._first_chunk: Final[i64] = first_chunk
        sets = vec[i64]([0] * ((first_chunk + max(registers * chunks_per_register, 1)) * words))
        rows = Rows(cells, head >> _ROWS_SHIFT)
        rows.count = head >> _ROWS_SHIFT
        for index in range(cells):
            cell: i64 = read_i64_le(encoded, 8 * index)
            word, bit, chunk = index >> 5, i64(1) << (index & 31), cell >> _CHUNK_SHIFT & 0xFF
            sets[(cell >> _STATE_SHIFT & 7) * words + word] |= bit
            sets[(_FIRST_REGISTER + chunk // chunks_per_register) * words + word] |= bit
            sets[(first_chunk + chunk) * words + word] |= bit
            if cell & _ACTIVE:
                rows.activate(index, cell)
        self._sets: Final = sets
        self.rows: Final = rows

    def beginning_in(self, state: i64, word: i64) -> i64:
        return self._sets[state * self.words + word]

    def of_register(self, register: i64, word: i64) -> i64:
        return self._sets[(_FIRST_REGISTER + register) * self.words + word]

    def of_chunk(self, chunk: i64, word: i64) -> i64:
        return self._sets[(self._first_chunk + chunk) * self.words + word]

    def encoded_with(self, rows: Rows) -> bytes:
        """Of a blank: an access with no active cell."""
        writer = BytesWriter()
        for index in range(self.cells):
            cell: i64 = read_i64_le(self.encoded, 8 * index)
            if rows.active(index >> 5) >> (index & 31) & 1:
                state: i64 = AWAITS_OPERANDS if cell >> _STATE_SHIFT == AWAITS_OPERANDS else AWAITS_BUS
                cell = rows.encoded(index) | any_cell(cell >> _CHUNK_SHIFT & 0xFF, state)
            write_i64_le(writer, cell)
        write_i64_le(writer, read_i64_le(self.encoded, 8 * self.cells) | rows.count << _ROWS_SHIFT)
        return writer.getvalue()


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
            self.size += 600 + 3 * len(encoded) + 8 * _WORDS * found.rows.count
        return found

    def number_of(self, access: Access) -> i64:
        is_known = 0 <= access.number < len(self.all) and self.all[access.number] is access
        return access.number if is_known else self.of(access.encoded).number

    def clear(self) -> None:
        self._by_content.clear()
        self.all.clear()
        self.size = 0


@final
class RowFinder:
    """Fills in `Rows`: `begin`, and then `add` the active cells."""

    def __init__(self, targets: Targets) -> None:
        self._targets: Final = targets
        # A hash table of this access's rows: each has the access's stamp above its address, and then its cell.
        self._found: Final = vec[i64]([0] * (2 * _ROW_SLOTS))
        self._stamp: i64 = 0
        self._row: i64 = EMPTY
        self._row_cell: i64 = 0
        self._chunks_of_row: i64 = 0
        self._lane_mask: i64 = 0
        self._thins = False

    def begin(self, rows: Rows, flags: i64, thins: bool) -> None:
        """`thins` leaves out each cell that follows another of its row and chunk, as the two would fare alike."""
        rows.clear()
        self._stamp = (self._stamp + (1 << 32)) & (1 << 62) - 1
        self._row = EMPTY
        self._thins = thins and not flags & IN_ORDER
        # Which bytes of a row it takes matters only if it must take them in order, or may write one twice.
        self._lane_mask = ROW_BYTES - 1 if flags & IN_ORDER or (flags & WRITES and not thins) else 0

    def add(self, rows: Rows, cell: i64, size: i64, chunk: i64, address: i64, element: i64, start: i64) -> None:
        """`size` consecutive cells of an element. `start` is the address by which `Addresses` knows that."""
        end: i64 = address + size
        while address < end:
            row: i64 = address & 0xFFFF_FFF0
            if row != self._row:
                self._find_row(rows, row, element << ELEMENT_SHIFT | (address >> 4) - (start >> 4))
            if not (self._thins and self._chunks_of_row >> chunk & 1):
                self._chunks_of_row |= i64(1) << chunk
                rows.activate(cell, self._row_cell | (address & self._lane_mask) << _LANE_SHIFT)
            step: i64 = ROW_BYTES - (address & (ROW_BYTES - 1)) if self._thins else i64(1)
            cell, address = cell + step, address + step

    def _find_row(self, rows: Rows, row: i64, origin: i64) -> None:
        found, key = self._found, self._stamp | row
        slot: i64 = ((row >> 4) * 0x9E3779B1 >> 19) & (2 * _ROW_SLOTS - 2)
        while unchecked_item(found, slot) != key:
            if unchecked_item(found, slot) & ~0xFFFF_FFFF == self._stamp:
                slot = (slot + 2) & (2 * _ROW_SLOTS - 2)
            else:
                unchecked_set(found, slot, key)
                unchecked_set(found, slot + 1, active_cell(rows.add_row(), 0, self._targets.target(row), origin))
        self._row, self._row_cell, self._chunks_of_row = row, unchecked_item(found, slot + 1), 0


def encode_stand_in(flags: i64) -> bytes:
    writer = BytesWriter()
    write_i64_le(writer, header(flags | DEFERRED, 0, 0, 0, 0))
    return writer.getvalue()


def encode_scalar(writes: bool, targets: list[int], is_scattered: bool = False) -> bytes:
    """All the bytes in one row fare alike, so one cell stands for them. A scattered row is an element of its own."""
    writer = BytesWriter()
    for row, target in enumerate(targets):
        origin = row << ELEMENT_SHIFT if is_scattered else row
        write_i64_le(writer, active_cell(row, 0, target, origin) | any_cell(0, AWAITS_BUS))
    write_i64_le(writer, header(WRITES if writes else 0, 0, 0, 0, len(targets)))
    return writer.getvalue()
