"""Sparse storage for a 32-bit address space, with snapshots that share their unchanged pages."""

from typing import Final, final

from librt.vecs import extend, vec
from mypy_extensions import i64, u8, u32

from coralsim.memory.unchecked import (
    unchecked_import,
    unchecked_move,
    unchecked_read,
    unchecked_set_word,
    unchecked_word,
    unchecked_write,
)

# Region bounds are multiples of 1 KiB, so no page lies in two regions.
PAGE_SHIFT: Final = 10
PAGE_SIZE: Final = 1 << PAGE_SHIFT
OFFSET_MASK: Final = PAGE_SIZE - 1

_BLANK: Final = bytes(PAGE_SIZE)


def move_bytes(into: vec[u8], first: i64, source: vec[u8], start: i64, size: i64) -> None:
    assert 0 <= size and 0 <= first <= len(into) - size and 0 <= start <= len(source) - size
    unchecked_move(into, first, source, start, size)


def read_bytes(source: vec[u8], start: i64, size: i64) -> bytes:
    return memoryview(source)[start : start + size].tobytes()


def write_bytes(into: vec[u8], first: i64, source: bytes, start: i64, size: i64) -> None:
    assert 0 <= size and 0 <= first <= len(into) - size and 0 <= start <= len(source) - size
    unchecked_import(into, first, source, start, size)


@final
class Pages:
    """Each page that was ever written has a frame in one pool of bytes. All others read frame 0, which stays zero."""

    def __init__(self) -> None:
        self._blank_frame: Final = vec[u8](_BLANK)
        self.pool: vec[u8] = self._blank_frame[:]
        self._frames: Final[dict[int, int]] = {}
        # The nonzero pages as of the last save or restore, by address, and the pages written since.
        self._saved: dict[int, bytes] = {}
        self._written: Final[set[int]] = set()

    def frame(self, page: i64) -> i64:
        """Where a page begins in the pool, for reading."""
        return self._frames.get(page, 0)

    def writable_frame(self, page: i64) -> i64:
        """The page's frame, which may be written until the next save or restore."""
        self._written.add(page)
        frame: i64 = self.frame(page)
        if frame == 0:
            frame = len(self.pool)
            self.pool = extend(self.pool, self._blank_frame)
            self._frames[page] = frame
        return frame

    def get(self, start: i64, size: i64) -> i64:
        """The value of 1, 2 or 4 bytes that lie within one frame."""
        return unchecked_read(self.pool, start, size)

    def put(self, start: i64, size: i64, value: i64) -> None:
        unchecked_write(self.pool, start, size, value)

    def get_block(self, start: i64, into: vec[u8], first: i64, size: i64) -> None:
        """Bytes that lie within one frame."""
        assert 0 <= size and 0 <= first <= len(into) - size
        unchecked_move(into, first, self.pool, start, size)

    def put_block(self, start: i64, source: vec[u8], first: i64, size: i64) -> None:
        assert 0 <= size and 0 <= first <= len(source) - size
        unchecked_move(self.pool, start, source, first, size)

    def get_words(self, start: i64, into: vec[u32], first: i64, count: i64) -> None:
        assert 0 <= first <= len(into) - count
        for index in range(count):
            unchecked_set_word(into, first + index, u32(self.get(start + 4 * index, 4)))

    def put_words(self, start: i64, source: vec[u32], first: i64, count: i64) -> None:
        assert 0 <= first <= len(source) - count
        for index in range(count):
            self.put(start + 4 * index, 4, i64(unchecked_word(source, first + index)))

    def move(self, target: i64, start: i64, size: i64) -> None:
        """Each of the two ranges lies within one frame."""
        assert 0 <= size
        unchecked_move(self.pool, target, self.pool, start, size)

    def save(self) -> dict[int, bytes]:
        for page in self._written:
            address = page << PAGE_SHIFT
            data = read_bytes(self.pool, self.frame(page), PAGE_SIZE)
            if data == _BLANK:
                self._saved.pop(address, None)
            elif data != self._saved.get(address, _BLANK):
                self._saved[address] = data
        self._written.clear()
        return self._saved.copy()

    def restore(self, saved: dict[int, bytes]) -> list[int]:
        """Return the numbers of the pages that had to be rewritten."""
        stale = set(self._written)
        if saved != self._saved:
            stale.update([address >> PAGE_SHIFT for address in self._saved if address not in saved])
            stale.update([address >> PAGE_SHIFT for address, data in saved.items() if data != self._saved.get(address)])
            self._saved = saved.copy()
        for page in stale:
            frame: i64 = self.writable_frame(page)
            write_bytes(self.pool, frame, saved.get(page << PAGE_SHIFT, _BLANK), 0, PAGE_SIZE)
        self._written.clear()
        return list(stale)
