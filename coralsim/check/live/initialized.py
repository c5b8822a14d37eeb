"""Which bytes were ever loaded or written."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.memory.memory import DDR_BASE, Memory

_ALL: Final = 0xFFFF_FFFF
_BLOCK: Final = 1024
EVERYTHING: Final = (0, 1 << 33)


def _word_for(address: i64) -> i64:
    return DDR_BASE + (address >> 5 << 2)


def _bits_for(start: i64, end: i64) -> i64:
    """The bits that the range covers in the word of the bitmap that has `start`."""
    count: i64 = end - start if end - start < 32 else i64(32)
    return ((i64(1) << count) - 1) << (start & 31) & _ALL


@final
class Initialized:
    """A bit for each byte, kept in a memory of its own, which is sparse and shares pages between its saves."""

    def __init__(self) -> None:
        self.bits: Final = Memory()
        # The start and end of what the program came with. It may be gigabytes of zeros, so it is marked as it is read.
        self.loaded: list[tuple[int, int]] = []

    def mark(self, start: i64, end: i64) -> None:
        while start < end:
            word = _word_for(start)
            old: i64 = self.bits.load(word, 4)
            new: i64 = old | _bits_for(start, end)
            if new != old:
                self.bits.store(word, 4, new)
            start = (start | 31) + 1

    def first_missing(self, start: i64, end: i64) -> i64:
        """The first of these bytes that nothing has given a value, or -1."""
        while start < end:
            missing: i64 = _bits_for(start, end) & ~self.bits.load(_word_for(start), 4)
            if missing == 0:
                start = (start | 31) + 1
                continue
            while missing >> (start & 31) & 1 == 0:
                start += 1
            if not self._mark_loaded(start):
                return start
        return -1

    def _mark_loaded(self, address: i64) -> bool:
        for start, end in self.loaded:
            if start <= address < end:
                self.mark(address, min(i64(end), address + _BLOCK))
                return True
        return False
