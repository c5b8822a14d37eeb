"""The address map, and every way to reach it.

- The core uses `load`, `store`, `load_block`, `store_block` and `fetch`. These reach devices, wake watchers, are
  reported to the observer, and cannot write the ITCM.
- The engines use `peek`, `poke` and `copy`, and the host `read` and `write`. These reach plain memory, all of it.

Two direct-mapped caches translate a page to its frame, one for reads and one for writes. A page that needs any care
(it is watched, read-only, holds decoded code, or is not yet known to be dirty) is kept out of them, so the fast path
tests for none of that. While it is observed, the core's fast path looks in a third cache, which stays empty.
"""

from collections.abc import Callable
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u8, u32

from coralsim.errors import CoralsimError
from coralsim.memory.pages import OFFSET_MASK, PAGE_SHIFT, PAGE_SIZE, Pages, move_bytes, read_bytes, write_bytes
from coralsim.memory.unchecked import unchecked_item

EXTMEM_BASE: Final = 0x2000_0000
DDR_BASE: Final = 0x8000_0000

# What `region` returns.
UNMAPPED: Final = -1
ITCM: Final = 0
DTCM: Final = 1
EXTMEM: Final = 2
DDR: Final = 3
REGION_NAMES: Final = ("ITCM", "DTCM", "EXTMEM", "DDR")

# What a load gives in place of a value when nothing answers.
BUS_ERROR: Final = -1

_SLOTS: Final = 2048
_REGION_BITS: Final = 2
# Writes to code are noticed in pieces of this many bytes, 32 to a page.
_PIECE_SHIFT: Final[i64] = PAGE_SHIFT - 5


def _flush(translations: vec[i64]) -> None:
    for slot in range(len(translations)):
        translations[slot] = -1


def _translate(translations: vec[i64], address: i64) -> i64:
    """The byte offset in the pool, or -1 on a miss."""
    page: i64 = address >> PAGE_SHIFT
    entry: i64 = unchecked_item(translations, page & (_SLOTS - 1))
    if entry >> (32 + _REGION_BITS) != page:
        return -1
    return entry & 0xFFFF_FFFF | address & OFFSET_MASK


def _translate_within(translations: vec[i64], address: i64, size: i64, region: i64) -> i64:
    """As `_translate`, but also -1 unless the access is aligned and in that region."""
    page: i64 = address >> PAGE_SHIFT
    entry: i64 = unchecked_item(translations, page & (_SLOTS - 1))
    if entry >> 32 != page << _REGION_BITS | region or address & (size - 1) != 0:
        return -1
    return entry & 0xFFFF_FFFF | address & OFFSET_MASK


def _pieces(address: i64, size: i64) -> i64:
    """A bit for each piece of its page that a range touches."""
    first: i64 = (address & OFFSET_MASK) >> _PIECE_SHIFT
    last: i64 = ((address & OFFSET_MASK) + size - 1) >> _PIECE_SHIFT
    return (i64(2) << last) - (i64(1) << first)


def _is_in_one_page(address: i64, size: i64) -> bool:
    return (address & OFFSET_MASK) + size <= PAGE_SIZE


def _left_in_page(address: i64, size: i64) -> i64:
    left: i64 = PAGE_SIZE - (address & OFFSET_MASK)
    return size if size < left else left


@mypyc_attr(allow_interpreted_subclasses=True)
class AccessObserver:
    def on_core_access(self, address: i64, size: i64, is_write: bool) -> None:
        """Called before each load or store by the core that reaches something."""


@final
class _Device:
    def __init__(
        self, start: i64, size: i64, load: Callable[[int, int], int], store: Callable[[int, int, int], bool]
    ) -> None:
        self.start: Final = start
        self.end: Final = start + size
        self.load: Final = load
        self.store: Final = store


@final
class Memory:
    """Sizes and `dtcm_base` are multiples of 1 KiB. Addresses and values are unsigned; a size is 1, 2 or 4."""

    def __init__(
        self,
        itcm_size: i64 = 0x2000,
        dtcm_base: i64 = 0x10000,
        dtcm_size: i64 = 0x8000,
        extmem_size: i64 = 0x40_0000,
        ddr_size: i64 = 0x8000_0000,
    ) -> None:
        self.itcm_size: Final = itcm_size
        self.dtcm_base: Final = dtcm_base
        self.dtcm_size: Final = dtcm_size
        self.extmem_size: Final = extmem_size
        self.ddr_size: Final = ddr_size
        self._pages: Final = Pages()
        # An entry is the page number and its region above bit 32, and the byte offset of its frame below.
        self._readable: Final = vec[i64]([-1] * _SLOTS)
        self._writable: Final = vec[i64]([-1] * _SLOTS)
        # An observed core must miss in those, so this is added to every address that it looks up.
        self._blinkers: i64 = 0
        self._devices: Final[list[_Device]] = []
        self._watchers: Final[dict[int, Callable[[], None]]] = {}
        self._watched_pages: Final[set[int]] = set()
        self._fetched_pieces: Final[dict[int, int]] = {}  # by page
        # How often anything has written where code was fetched. What was decoded holds as long as this stands still.
        self.code_writes: i64 = 0
        self.fetch_end: i64 = 1 << 32  # the core has no way to code from here on
        self._written_code_start: i64 = 1 << 32
        self._written_code_end: i64 = 0
        self._observer: AccessObserver | None = None

    def region(self, address: i64, size: i64 = 1) -> i64:
        """The one region that holds all of a range, or UNMAPPED."""
        end: i64 = address + size
        if address >= self.dtcm_base and end <= self.dtcm_base + self.dtcm_size:
            return DTCM
        if address >= 0 and end <= self.itcm_size:
            return ITCM
        if address >= EXTMEM_BASE and end <= EXTMEM_BASE + self.extmem_size:
            return EXTMEM
        return DDR if address >= DDR_BASE and end <= DDR_BASE + self.ddr_size else UNMAPPED

    def describe_map(self) -> str:
        starts = (0, int(self.dtcm_base), EXTMEM_BASE, DDR_BASE)
        sizes = (int(self.itcm_size), int(self.dtcm_size), int(self.extmem_size), int(self.ddr_size))
        spans = zip(REGION_NAMES, starts, sizes, strict=True)
        return ", ".join([f"{name} {start:#x}-{start + size - 1:#x}" for name, start, size in spans if size])

    # Hooks. They are wiring, not state, so a restore leaves them alone.

    def attach_device(
        self, start: i64, size: i64, load: Callable[[int, int], int], store: Callable[[int, int, int], bool]
    ) -> None:
        """Map registers outside every region: `load(offset, size)` and `store(offset, size, value)`.

        They signal a bus error with BUS_ERROR and False.
        """
        self._devices.append(_Device(start, size, load, store))

    def has_device(self, address: i64) -> bool:
        return self._device_at(address, 1) is not None

    def watch(self, address: i64, watcher: Callable[[], None]) -> None:
        """Call `watcher` after each store by the core that covers the byte at `address`."""
        self._watchers[address] = watcher
        self._watched_pages.add(address >> PAGE_SHIFT)
        _flush(self._writable)

    def is_watched(self, address: int, size: int) -> bool:
        return any(address <= watched < address + size for watched in self._watchers)

    def clear_watches(self) -> None:
        self._watchers.clear()
        self._watched_pages.clear()

    def observe(self, observer: AccessObserver | None) -> None:
        self._observer = observer
        self._blinkers = 0 if observer is None else 1 << 32

    # The core.

    def load(self, address: i64, size: i64) -> i64:
        """The value at any alignment, or BUS_ERROR."""
        start: i64 = _translate(self._readable, address | self._blinkers)
        if start < 0 or not _is_in_one_page(address, size):
            return self._load_slowly(address, size)
        return self._pages.get(start, size)

    def store(self, address: i64, size: i64, value: i64) -> bool:
        """Store the low bytes of `value` at any alignment. False is a bus error, and then nothing was written."""
        start: i64 = _translate(self._writable, address | self._blinkers)
        if start < 0 or not _is_in_one_page(address, size):
            return self._store_slowly(address, size, value)
        self._pages.put(start, size, value)
        return True

    def load_block(self, address: i64, into: vec[u8], first: i64, size: i64) -> bool:
        """Fill `into[first : first + size]` as one access.

        False if the range is not all in one region. Nothing has happened then: go element by element.
        """
        start: i64 = _translate(self._readable, address | self._blinkers)
        if start < 0 or not _is_in_one_page(address, size):
            return self._load_block_slowly(address, into, first, size)
        self._pages.get_block(start, into, first, size)
        return True

    def store_block(self, address: i64, source: vec[u8], first: i64, size: i64) -> bool:
        """The inverse of `load_block`."""
        start: i64 = _translate(self._writable, address | self._blinkers)
        if start < 0 or not _is_in_one_page(address, size):
            return self._store_block_slowly(address, source, first, size)
        self._pages.put_block(start, source, first, size)
        return True

    def fetch(self, address: i64) -> i64:
        """The aligned word at `address`, or BUS_ERROR. From now on, a write to it counts in `code_writes`."""
        word: i64 = self.peek(address, 4) if address < self.fetch_end else i64(BUS_ERROR)
        if word != BUS_ERROR:
            page: i64 = address >> PAGE_SHIFT
            known: i64 = self._fetched_pieces.get(page, 0)
            if known & _pieces(address, 4) == 0:
                self._fetched_pieces[page] = known | _pieces(address, 4)
                self._writable[page & (_SLOTS - 1)] = -1
        return word

    # The core, while nothing observes it.

    def try_load(self, address: i64, size: i64, region: i64) -> i64:
        """`load`, if it is aligned, in that region and needs no care. Otherwise -1, and nothing has happened."""
        start: i64 = _translate_within(self._readable, address, size, region)
        return i64(-1) if start < 0 else self._pages.get(start, size)

    def try_store(self, address: i64, size: i64, value: i64, region: i64) -> bool:
        start: i64 = _translate_within(self._writable, address, size, region)
        if start >= 0:
            self._pages.put(start, size, value)
        return start >= 0

    def place_of(self, address: i64, size: i64, writes: bool) -> i64:
        """What `move_at` needs, if a range is in one page and needs no care. Otherwise -1."""
        start: i64 = _translate(self._writable, address) if writes else _translate(self._readable, address)
        return start if _is_in_one_page(address, size) else i64(-1)

    def move_at(self, place: i64, data: vec[u8], first: i64, size: i64, writes: bool) -> None:
        """`store_block` or `load_block`."""
        if writes:
            self._pages.put_block(place, data, first, size)
        else:
            self._pages.get_block(place, data, first, size)

    def is_plain(self, address: i64, size: i64, writes: bool) -> bool:
        """Whether a range of up to a page is in one region, and the core's access to it would need no care."""
        if writes and (_translate(self._writable, address) < 0 or _translate(self._writable, address + size - 1) < 0):
            return False
        return self.region(address, size) != UNMAPPED

    # The engines.

    def peek(self, address: i64, size: i64) -> i64:
        """The value of up to 4 bytes at any alignment, or BUS_ERROR."""
        start: i64 = _translate(self._readable, address)
        if start | address >= 0 and _is_in_one_page(address, size) and size != 3:
            return self._pages.get(start, size)
        return self._peek_slowly(address, size)

    def _peek_slowly(self, address: i64, size: i64) -> i64:
        if self.region(address, size) == UNMAPPED:
            return BUS_ERROR
        value: i64 = 0
        for index in range(size):
            value |= self._pages.get(self._locate(address + index), 1) << 8 * index
        return value

    def poke(self, address: i64, size: i64, value: i64) -> bool:
        start: i64 = _translate(self._writable, address)
        if start | address >= 0 and _is_in_one_page(address, size) and size != 3:
            self._pages.put(start, size, value)
            return True
        return self._poke_slowly(address, size, value)

    def _poke_slowly(self, address: i64, size: i64, value: i64) -> bool:
        if self.region(address, size) == UNMAPPED:
            return False
        if _is_in_one_page(address, size) and size != 3:
            self._pages.put(self._locate_for_write(address, size), size, value)
        else:
            for index in range(size):
                self._pages.put(self._locate_for_write(address + index, 1), 1, value >> 8 * index)
        return True

    def peek_words(self, address: i64, size: i64, into: vec[u32], first: i64) -> None:
        """Fill `into` from `first` with a mapped range. The rest of the last word is not defined."""
        count: i64 = (size + 3) >> 2
        start: i64 = _translate(self._readable, address)
        if start >= 0 and _is_in_one_page(address, 4 * count):
            self._pages.get_words(start, into, first, count)
            return
        for index in range(count):
            into[first + index] = u32(self._peek_slowly(address + 4 * index, min(size - 4 * index, 4)))

    def poke_words(self, address: i64, source: vec[u32], first: i64, count: i64) -> None:
        """Write words to a range that is known to be mapped."""
        start: i64 = self.place_of(address, 4 * count, True)
        if start >= 0:
            self._pages.put_words(start, source, first, count)
            return
        for index in range(count):
            self._poke_slowly(address + 4 * index, 4, i64(source[first + index]))

    def try_copy(self, destination: i64, source: i64, size: i64) -> bool:
        """`copy`, if each range is in one page and needs no care."""
        start, target = _translate(self._readable, source), _translate(self._writable, destination)
        if start | target | source | destination < 0:
            return False
        if not (_is_in_one_page(source, size) and _is_in_one_page(destination, size)):
            return False
        self._pages.move(target, start, size)
        return True

    def copy(self, destination: i64, source: i64, size: i64) -> bool:
        """Copy as memmove does. False, with nothing written, unless each range is all in one region."""
        if self.region(source, size) == UNMAPPED or self.region(destination, size) == UNMAPPED:
            return False
        if source < destination < source + size:
            self.write(destination, self.read(source, size))
            return True
        while size > 0:
            run: i64 = _left_in_page(source, _left_in_page(destination, size))
            target: i64 = self._locate_for_write(destination, run)
            move_bytes(self._pages.pool, target, self._pages.pool, self._locate(source), run)
            destination += run
            source += run
            size -= run
        return True

    # The host.

    def read(self, address: int, size: int) -> bytes:
        self._require(address, size)
        pieces: list[bytes] = []
        cursor: i64 = address
        end: i64 = address + size
        while cursor < end:
            run: i64 = _left_in_page(cursor, end - cursor)
            pieces.append(read_bytes(self._pages.pool, self._locate(cursor), run))
            cursor += run
        return b"".join(pieces)

    def write(self, address: int, data: bytes) -> None:
        self._require(address, len(data))
        start: i64 = address
        size: i64 = len(data)
        done: i64 = 0
        while done < size:
            run: i64 = _left_in_page(start + done, size - done)
            first: i64 = self._locate_for_write(start + done, run)
            write_bytes(self._pages.pool, first, data, done, run)
            done += run

    def save(self) -> dict[int, bytes]:
        """The nonzero 1 KiB pages by address. A page that has not changed is the same object in successive saves."""
        _flush(self._writable)
        return self._pages.save()

    def restore(self, saved: dict[int, bytes]) -> None:
        """Rewrite the pages that differ from a save."""
        _flush(self._readable)
        _flush(self._writable)
        for page in self._pages.restore(saved):
            if page in self._fetched_pieces:
                self._note_code_write(page << PAGE_SHIFT, PAGE_SIZE)

    def _note_code_write(self, address: i64, size: i64) -> None:
        self.code_writes += 1
        self._written_code_start = min(self._written_code_start, address)
        self._written_code_end = max(self._written_code_end, address + size)

    def take_written_code(self) -> tuple[i64, i64]:
        """A range that holds all writes to code since the last call."""
        start, end = self._written_code_start, self._written_code_end
        self._written_code_start, self._written_code_end = 1 << 32, 0
        return start, end

    def _require(self, address: int, size: int) -> None:
        if not (0 <= address <= address + size <= 1 << 32) or self.region(address, size) == UNMAPPED:
            raise CoralsimError(f"{size} bytes at {address:#x} are not within one region: {self.describe_map()}")

    def _locate(self, address: i64) -> i64:
        """The byte offset in the pool of a mapped address."""
        start: i64 = _translate(self._readable, address)
        if start >= 0:
            return start
        page: i64 = address >> PAGE_SHIFT
        frame: i64 = self._pages.frame(page)
        self._readable[page & (_SLOTS - 1)] = self._tag(address) | frame
        return frame | address & OFFSET_MASK

    def _tag(self, address: i64) -> i64:
        return (address >> PAGE_SHIFT << _REGION_BITS | self.region(address, 1)) << 32

    def _locate_for_write(self, address: i64, size: i64) -> i64:
        start: i64 = _translate(self._writable, address)
        if start >= 0:
            return start
        page: i64 = address >> PAGE_SHIFT
        slot: i64 = page & (_SLOTS - 1)
        frame: i64 = self._pages.writable_frame(page)
        tag: i64 = self._tag(address)
        if self._readable[slot] == tag:  # it still leads to the blank frame
            self._readable[slot] = tag | frame
        fetched: i64 = self._fetched_pieces.get(page, 0)
        if fetched & _pieces(address, size) != 0:
            self._note_code_write(address, size)
        if fetched == 0 and address >= self.itcm_size and page not in self._watched_pages:
            self._writable[slot] = tag | frame
        return frame | address & OFFSET_MASK

    def _load_block_slowly(self, address: i64, into: vec[u8], first: i64, size: i64) -> bool:
        if self.region(address, size) == UNMAPPED:
            return False
        self._report(address, size, False)
        done: i64 = 0
        while done < size:
            run: i64 = _left_in_page(address + done, size - done)
            move_bytes(into, first + done, self._pages.pool, self._locate(address + done), run)
            done += run
        return True

    def _store_block_slowly(self, address: i64, source: vec[u8], first: i64, size: i64) -> bool:
        if self.region(address, size) <= ITCM:
            return False
        self._report(address, size, True)
        done: i64 = 0
        while done < size:
            run: i64 = _left_in_page(address + done, size - done)
            start: i64 = self._locate_for_write(address + done, run)
            move_bytes(self._pages.pool, start, source, first + done, run)
            done += run
        self._wake_watchers(address, size)
        return True

    def _device_at(self, address: i64, size: i64) -> _Device | None:
        for device in self._devices:
            if device.start <= address and address + size <= device.end:
                return device
        return None

    def _load_slowly(self, address: i64, size: i64) -> i64:
        if self.region(address, size) != UNMAPPED:
            self._report(address, size, False)
            return self.peek(address, size)
        device = self._device_at(address, size)
        if device is None:
            return BUS_ERROR
        self._report(address, size, False)
        return device.load(address - device.start, size)

    def _store_slowly(self, address: i64, size: i64, value: i64) -> bool:
        if self.region(address, size) > ITCM:
            self._report(address, size, True)
            self.poke(address, size, value)
            self._wake_watchers(address, size)
            return True
        device = self._device_at(address, size)
        if device is None:
            return False
        self._report(address, size, True)
        return device.store(address - device.start, size, value & ((i64(1) << (size << 3)) - 1))

    def _report(self, address: i64, size: i64, is_write: bool) -> None:
        observer = self._observer
        if observer is not None:
            observer.on_core_access(address, size, is_write)

    def _wake_watchers(self, address: i64, size: i64) -> None:
        if _is_in_one_page(address, size) and _translate(self._writable, address) >= 0:
            return
        for watched, watcher in self._watchers.items():
            if address <= watched < address + size:
                watcher()
