"""The tiles: 4,096 bytes, which are 16, 8 or 4 matrices according to the width of their elements.

They are held as the four matrices of 32-bit elements, row by row, which is how multiplies use them. A narrower element
is found by way of the specification's byte layout.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8, u32

from coralsim.core.bits import put_word
from coralsim.core.vector import registers
from coralsim.core.zvt.status import DIRTY, ContextStatus
from coralsim.isa.mtype import EDGE, SUBSET_COLUMN, SUBSET_TILE_SHIFT, TILES

if TYPE_CHECKING:
    from coralsim.core.hart import Hart

TILE_WORDS: Final = 256  # as a number, for mypyc to make a constant of
assert TILE_WORDS == EDGE * EDGE
WORDS: Final = 4 * TILE_WORDS


def first_word(tile: i64) -> i64:
    """Where the 32-bit matrix that includes a tile begins."""
    return (tile >> 2 & 3) * TILE_WORDS


def tile_of(subset: i64, bits: i64) -> i64:
    """The tile that a scalar names. The low bits of the number are ignored where there are fewer than 16."""
    return subset >> SUBSET_TILE_SHIFT & TILES - (bits >> 3)


def _first_byte(tile: i64, row: i64, column: i64, bits: i64) -> i64:
    """Where an element is, in bytes from the first word."""
    if bits == 32:
        return (first_word(tile) + row * EDGE + column) << 2
    # The specification lays out each 8-bit tile as 4 x 4 blocks of 16 bytes.
    within: i64 = (row & 3) << 2 | column & 3
    if bits == 16:
        tile |= row >> 1 & 1
        within = (column & 2) << 2 | (row & 1) << 2 | (column & 1) << 1
    wide_row: i64 = (tile & 2) << 2 | row >> 2 << 1 | within >> 3
    wide_column: i64 = column & 12 | (tile & 1) << 1 | within >> 2 & 1
    return (first_word(tile) + wide_row * EDGE + wide_column) << 2 | within & 3


def _byte_in_subset(subset: i64, index: i64, bits: i64) -> i64:
    line: i64 = subset & EDGE - 1
    if subset & SUBSET_COLUMN:
        return _first_byte(tile_of(subset, bits), index, line, bits)
    return _first_byte(tile_of(subset, bits), line, index, bits)


@final
class Tiles:
    def __init__(self, hart: Hart, is_version_0_3: bool) -> None:
        self.is_version_0_3: Final = is_version_0_3
        self.status: Final = ContextStatus(hart)
        self.words: Final = vec[u32]([0] * WORDS)
        # Whether the program has run any instruction of Zvt.
        self.used = False

    def note_use(self) -> None:
        """Every instruction of Zvt counts as a change of vector state."""
        self.used = True
        self.status.vectors = DIRTY

    def element(self, subset: i64, index: i64, bits: i64) -> i64:
        """One element of the row or column that a scalar names."""
        byte: i64 = _byte_in_subset(subset, index, bits)
        return i64(self.words[byte >> 2]) >> ((byte & 3) << 3) & (i64(1) << bits) - 1

    def put_element(self, subset: i64, index: i64, bits: i64, value: i64) -> None:
        byte: i64 = _byte_in_subset(subset, index, bits)
        shift: i64 = (byte & 3) << 3
        kept: i64 = i64(self.words[byte >> 2]) & ~((i64(1) << bits) - 1 << shift)
        put_word(self.words, byte >> 2, kept | value << shift)

    def gather(self, subset: i64, bits: i64, data: vec[u8], place: i64, start: i64, end: i64) -> None:
        """Copy elements of a row or column to a place among the vector registers."""
        for index in range(start, end):
            registers.put_element(data, place, index, bits >> 3, self.element(subset, index, bits))

    def scatter(self, subset: i64, bits: i64, data: vec[u8], place: i64, start: i64, end: i64) -> None:
        for index in range(start, end):
            self.put_element(subset, index, bits, registers.element(data, place, index, bits >> 3))

    def read_subset(self, subset: int, bits: int) -> bytes:
        """A whole row or column, as it would be in memory."""
        return b"".join([int(self.element(subset, i, bits)).to_bytes(bits // 8, "little") for i in range(EDGE)])

    def read(self, tile: int, bits: int) -> bytes:
        """A whole tile, row by row."""
        return b"".join([self.read_subset(tile << SUBSET_TILE_SHIFT | row, bits) for row in range(EDGE)])

    def write(self, tile: int, content: bytes) -> None:
        """The inverse of `read`, for 32-bit elements."""
        for index in range(TILE_WORDS):
            put_word(self.words, first_word(tile) + index, int.from_bytes(content[4 * index : 4 * index + 4], "little"))

    def save(self, hart: Hart) -> dict[str, Any]:
        return {
            "words": list(self.words),
            "mtype": hart.vector.mtype,
            "status": self.status.read(hart),
            "used": self.used,
        }

    def restore(self, hart: Hart, saved: dict[str, Any]) -> None:
        """Call after the float and vector registers have been restored."""
        for index in range(WORDS):
            put_word(self.words, index, saved["words"][index])
        hart.vector.mtype, self.used = saved["mtype"], saved["used"]
        self.status.write(hart, saved["status"])
