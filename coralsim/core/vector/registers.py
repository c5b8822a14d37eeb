"""The 32 vector registers, each held in four views: as bits, bytes, halves and words.

An instruction works directly on the view of its element width, with nothing to unpack or pack. Writing one view makes
the other three stale, and a stale view is converted only when something next needs it, which kernels seldom do.
Sets of registers are bit masks.
"""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.bits import significant_bits
from coralsim.core.vector.lanes import MASK, copy, elements_per_register, first_lane, new_lanes, pack, unpack
from coralsim.isa.vtype import VLEN, VLENB

WORDS_PER_REGISTER: Final = 4


@final
class Usage:
    """The registers that an instruction reads and writes, by view."""

    def __init__(self, read: dict[int, int], written: int, written_bits: int) -> None:
        # Those of the written view that must be current beforehand, unless the instruction replaces all their elements.
        self.replaceable: Final[i64] = written & ~read.get(written_bits, 0)
        self.lowest_written: Final[i64] = written & -written
        self.elements_per_register_log2: Final[i64] = (VLEN // written_bits).bit_length() - 1
        needed = {**read, written_bits: read.get(written_bits, 0) | written}
        self.needed_bits: Final[i64] = needed.get(1, 0)
        self.needed_bytes: Final[i64] = needed.get(8, 0)
        self.needed_halves: Final[i64] = needed.get(16, 0)
        self.needed_words: Final[i64] = needed.get(32, 0)
        self.spoiled_bits: Final[i64] = 0 if written_bits == 1 else written
        self.spoiled_bytes: Final[i64] = 0 if written_bits == 8 else written
        self.spoiled_halves: Final[i64] = 0 if written_bits == 16 else written
        self.spoiled_words: Final[i64] = 0 if written_bits == 32 else written


def _highest(registers: i64) -> i64:
    return significant_bits(registers) - 1


@final
class RegisterFile:
    def __init__(self) -> None:
        self.lanes: Final = new_lanes()
        self._stale_bits: i64 = 0
        self._stale_bytes: i64 = 0
        self._stale_halves: i64 = 0
        self._stale_words: i64 = 0

    def prepare(self, usage: Usage, replaced_elements: i64) -> None:
        """Ready the views for an instruction that is sure to replace that many leading elements of its destination."""
        narrow: i64 = self._stale_bits & usage.needed_bits | self._stale_bytes & usage.needed_bytes
        if narrow | self._stale_halves & usage.needed_halves | self._stale_words & usage.needed_words != 0:
            self._catch_up(usage, replaced_elements)
        self._stale_bits |= usage.spoiled_bits
        self._stale_bytes |= usage.spoiled_bytes
        self._stale_halves |= usage.spoiled_halves
        self._stale_words |= usage.spoiled_words

    def words_to_read(self, first: i64, count: i64) -> i64:
        """The first lane of the up-to-date word view of some registers."""
        stale: i64 = ((i64(1) << count) - 1) << first & self._stale_words
        if stale != 0:
            self._refresh(0, 0, 0, stale)
        return first_lane(first, 32)

    def lanes_to_replace(self, first: i64, count: i64, bits: i64) -> i64:
        """The first lane of one view of some registers, all of whose elements the caller goes on to write."""
        registers: i64 = ((i64(1) << count) - 1) << first
        self._stale_bits = self._stale_bits & ~registers if bits == 1 else self._stale_bits | registers
        self._stale_bytes = self._stale_bytes & ~registers if bits == 8 else self._stale_bytes | registers
        self._stale_halves = self._stale_halves & ~registers if bits == 16 else self._stale_halves | registers
        self._stale_words = self._stale_words & ~registers if bits == 32 else self._stale_words | registers
        return first_lane(first, bits)

    def move(self, target: i64, source: i64, count: i64) -> None:
        """Copy whole registers in a view that is current, since the copy is most likely wanted in that view."""
        bits: i64 = self._current_view(((i64(1) << count) - 1) << source)
        if bits == 0:
            self.words_to_read(source, count)
            bits = 32
        lane: i64 = first_lane(source, bits)
        copy(self.lanes, self.lanes_to_replace(target, count, bits), lane, count * elements_per_register(bits))

    def mask_bit(self, index: i64) -> bool:
        if self._stale_bits & 1 != 0:
            self._refresh(1, 0, 0, 0)
        return self.lanes[MASK + index] != 0

    def read(self, register: int) -> bytes:
        lane: i64 = self.words_to_read(register, 1)
        return b"".join([int(self.lanes[lane + i]).to_bytes(4, "little") for i in range(WORDS_PER_REGISTER)])

    def write(self, register: int, content: bytes) -> None:
        if not 0 <= register < 32 or len(content) != VLENB:
            raise ValueError(f"v0 to v31 take {VLENB} bytes each, not {len(content)} bytes for v{register}")
        lane: i64 = self.lanes_to_replace(register, 1, 32)
        for i in range(WORDS_PER_REGISTER):
            self.lanes[lane + i] = int.from_bytes(content[4 * i : 4 * i + 4], "little")

    def _catch_up(self, usage: Usage, replaced_elements: i64) -> None:
        whole_registers: i64 = replaced_elements >> usage.elements_per_register_log2
        kept: i64 = ~(((usage.lowest_written << whole_registers) - 1) & usage.replaceable)
        bits: i64 = self._stale_bits & usage.needed_bits & (kept | usage.spoiled_bits)
        bytes_: i64 = self._stale_bytes & usage.needed_bytes & (kept | usage.spoiled_bytes)
        halves: i64 = self._stale_halves & usage.needed_halves & (kept | usage.spoiled_halves)
        words: i64 = self._stale_words & usage.needed_words & (kept | usage.spoiled_words)
        if bits | bytes_ | halves | words != 0:
            self._refresh(bits, bytes_, halves, words)
        self._stale_bits &= ~usage.needed_bits
        self._stale_bytes &= ~usage.needed_bytes
        self._stale_halves &= ~usage.needed_halves
        self._stale_words &= ~usage.needed_words

    def _current_view(self, registers: i64) -> i64:
        """The widest view in which all the registers are current, or 0. The bit view serves only a single one."""
        if self._stale_words & registers == 0:
            return 32
        if self._stale_halves & registers == 0:
            return 16
        if self._stale_bytes & registers == 0:
            return 8
        return i64(registers & (registers - 1) == 0)

    def _refresh(self, bits: i64, bytes_: i64, halves: i64, words: i64) -> None:
        """Bring views up to date by way of the word view. The first three sets hold only stale registers."""
        pending: i64 = (bits | bytes_ | halves | words) & self._stale_words
        while pending != 0:
            register: i64 = _highest(pending)
            bit: i64 = i64(1) << register
            view: i64 = self._current_view(bit)
            pack(self.lanes, first_lane(register, 32), first_lane(register, view), WORDS_PER_REGISTER, view)
            self._stale_words ^= bit
            pending ^= bit
        if bits | bytes_ | halves != 0:
            self._stale_bits &= ~self._unpack(bits, 1)
            self._stale_bytes &= ~self._unpack(bytes_, 8)
            self._stale_halves &= ~self._unpack(halves, 16)

    def _unpack(self, registers: i64, view: i64) -> i64:
        pending: i64 = registers
        while pending != 0:
            register: i64 = _highest(pending)
            unpack(self.lanes, first_lane(register, view), first_lane(register, 32), WORDS_PER_REGISTER, view)
            pending ^= i64(1) << register
        return registers
