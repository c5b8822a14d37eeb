"""A hash table of integers that needs no Python object: two for a key, and two for its value."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.memory.unchecked import unchecked_item
from coralsim.timing.state import EMPTY

ENTRY_BYTES: Final = 32
_FIRST_ENTRIES: Final = 64


def _spread(first: i64, second: i64) -> i64:
    """It wraps when compiled and does not otherwise, which changes only where an entry goes."""
    return (first * 0x1E37_79B9_7F4A_7C15 + second * 0x2545_F491_4F6C_DD1D) >> 38


@final
class Table:
    def __init__(self) -> None:
        self.cells = vec[i64]([EMPTY] * (4 * _FIRST_ENTRIES))
        self._mask: i64 = 4 * (_FIRST_ENTRIES - 1)
        self.count: i64 = 0

    def cell(self, index: i64) -> i64:
        """Compiled, it checks no bounds: give it only what `find` returned, or one more."""
        return unchecked_item(self.cells, index)

    def find(self, first: i64, second: i64) -> i64:
        """Where in `cells` the value is, or EMPTY."""
        index: i64 = _spread(first, second) & self._mask
        while True:
            found: i64 = self.cell(index)
            if found == first and self.cell(index + 1) == second:
                return index + 2
            if found == EMPTY:
                return EMPTY
            index = (index + 4) & self._mask

    def add(self, first: i64, second: i64, value: i64, more: i64) -> None:
        if 12 * self.count > self._mask:
            self._grow()
        index: i64 = _spread(first, second) & self._mask
        while self.cells[index] != EMPTY:
            index = (index + 4) & self._mask
        cells = self.cells
        cells[index], cells[index + 1], cells[index + 2], cells[index + 3] = first, second, value, more
        self.count += 1

    def _grow(self) -> None:
        old = self.cells
        self._allocate(len(old) // 2)
        for index in range(0, len(old), 4):
            if old[index] != EMPTY:
                self.add(old[index], old[index + 1], old[index + 2], old[index + 3])

    def clear(self) -> None:
        self._allocate(_FIRST_ENTRIES)

    def _allocate(self, entries: i64) -> None:
        self.cells = vec[i64]([EMPTY] * (4 * entries))
        self._mask, self.count = 4 * (entries - 1), 0
