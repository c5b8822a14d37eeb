"""Sparse storage for a 32-bit address space, with snapshots that share their unchanged pages."""

from typing import Final, final

from librt.strings import read_u32_le
from librt.vecs import extend, vec
from mypy_extensions import i64, u32

# Region bounds are multiples of 1 KiB, so no page lies in two regions.
PAGE_SHIFT: Final = 10
PAGE_SIZE: Final = 1 << PAGE_SHIFT
PAGE_WORDS: Final = PAGE_SIZE // 4
OFFSET_MASK: Final = PAGE_SIZE - 1

_BLANK: Final = bytes(PAGE_SIZE)


@final
class Pages:
    """Each page that was ever written has a frame in one pool of words. All others read frame 0, which stays zero."""

    def __init__(self) -> None:
        self._blank_frame: Final = vec[u32]([0] * PAGE_WORDS)
        self.words: vec[u32] = self._blank_frame[:]
        self._frames: Final[dict[int, int]] = {}
        # The nonzero pages as of the last save or restore, by address, and the pages written since.
        self._saved: dict[int, bytes] = {}
        self._written: Final[set[int]] = set()

    def frame(self, page: i64) -> i64:
        """The index in `words` of a page's first word, for reading."""
        return self._frames.get(page, 0)

    def writable_frame(self, page: i64) -> i64:
        """The same, for writing until the next save or restore."""
        self._written.add(page)
        frame: i64 = self.frame(page)
        if frame == 0:
            frame = len(self.words)
            self.words = extend(self.words, self._blank_frame)
            self._frames[page] = frame
        return frame

    def read(self, start: i64, size: i64) -> bytes:
        """Bytes of the pool, from a byte offset."""
        return memoryview(self.words).cast("B")[start : start + size].tobytes()

    def write(self, start: i64, data: bytes, first: i64, size: i64) -> None:
        """Put `data[first : first + size]` at a byte offset in the pool."""
        words = self.words
        end: i64 = start + size
        while start < end:
            if start & 3 == 0 and start + 4 <= end:
                words[start >> 2] = read_u32_le(data, first)
                start += 4
                first += 4
            else:
                self.put(start, 1, data[first])
                start += 1
                first += 1

    def get(self, start: i64, size: i64) -> i64:
        """The value of bytes that lie within one word of the pool."""
        index: i64 = start >> 2
        word: i64 = i64(self.words[index])
        if size == 4:
            return word
        return word >> ((start & 3) << 3) & ((i64(1) << (size << 3)) - 1)

    def put(self, start: i64, size: i64, value: i64) -> None:
        index: i64 = start >> 2
        if size < 4:
            shift: i64 = (start & 3) << 3
            lanes: i64 = ((i64(1) << (size << 3)) - 1) << shift
            value = i64(self.words[index]) & ~lanes | (value & 0xFFFF_FFFF) << shift & lanes
        self.words[index] = u32(value & 0xFFFF_FFFF)

    def save(self) -> dict[int, bytes]:
        for page in self._written:
            address = page << PAGE_SHIFT
            data = self.read(self.frame(page) * 4, PAGE_SIZE)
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
            self.write(self.writable_frame(page) * 4, saved.get(page << PAGE_SHIFT, _BLANK), 0, PAGE_SIZE)
        self._written.clear()
        return list(stale)
