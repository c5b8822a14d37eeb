"""The program's words, in flat tables, and a number that tells one content of them from another.

What is remembered about code is remembered under its `version`. Rewriting code gives another version, and writing the
old words back gives the old one, so an overlay that returns finds everything as it left it.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core import shortcuts
from coralsim.core.decoder import decode
from coralsim.core.floating import FloatArithmetic
from coralsim.core.instruction import Instruction
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.plan import NO_PLAN, VectorPlan
from coralsim.isa import kinds
from coralsim.isa.row import Row
from coralsim.isa.table import ROWS
from coralsim.memory.memory import Memory

PAGE_BYTES: Final = 1024
# Each page has one more, which marks its end.
_SLOTS_A_PAGE: Final = PAGE_BYTES // 4 + 1
_RECENT_PAGES: Final = 256
_UNREAD: Final = -1
_EXECUTED: Final = 1 << 32
_MOST_TEMPLATES: Final = 1 << 18
# Far more than can be in use between two calls of `forget_versions`.
_VERSIONS: Final = 1 << 26
_OPCODE_MASK: Final = 0x7F
_JUMP_OPCODES: Final = frozenset(row.match & _OPCODE_MASK for row in ROWS if row.kind in (kinds.JAL, kinds.BRANCH))


def _may_jump(word: i64) -> bool:
    return int(word & _OPCODE_MASK) in _JUMP_OPCODES


@final
class Code:
    def __init__(self, memory: Memory, extensions: frozenset[str], added: tuple[Row, ...] = ()) -> None:
        self._memory: Final = memory
        self._extensions: Final = extensions
        self.added_rows: Final = added
        # For each slot, its word's shortcut, and the word as it was last read.
        self.shortcuts = vec[i64]()
        self._words = vec[i64]()
        # And the plan by which a sprint last ran it, if it is a vector instruction that may run by it again.
        self.plans = vec[VectorPlan]()
        self._first_slots: Final[dict[int, int]] = {}
        # Direct-mapped, in front of that: a page above its first slot.
        self._recent: Final = vec[i64]([-1] * _RECENT_PAGES)
        self._templates: Final[dict[int, Instruction]] = {}
        self._shortcut_of_word: Final[dict[int, int]] = {}
        # The templates that shortcuts name by their index.
        self.floats = vec[FloatArithmetic]()
        self.vectors = vec[VectorInstruction]()
        self._stops: set[int] = set()
        self._guarded_registers: i64 = 0
        self._long_ways: Final[set[int]] = set()
        self.version: i64 = 0
        self._difference = 0  # a hash of how the words differ from what they were when first read
        self._versions: Final[dict[int, int]] = {0: 0}
        self._next_version: i64 = 1
        self._reviewed: i64 = 0

    def slot(self, pc: i64) -> i64:
        """It may replace the tables with longer ones."""
        page: i64 = pc >> 10
        entry: i64 = self._recent[page & (_RECENT_PAGES - 1)]
        first: i64 = entry & 0xFFFF_FFFF if entry >> 32 == page else self._find_page(page)
        return first + (pc >> 2 & (PAGE_BYTES // 4 - 1))

    def _find_page(self, page: i64) -> i64:
        first: i64 = self._first_slots.get(page, -1)
        if first < 0:
            first = self._first_slots[page] = len(self._words)
            for index in range(_SLOTS_A_PAGE):
                self._words = append(self._words, _UNREAD)
                self.plans = append(self.plans, NO_PLAN)
                is_end = index == _SLOTS_A_PAGE - 1
                self.shortcuts = append(self.shortcuts, shortcuts.PAGE_END if is_end else shortcuts.UNKNOWN)
        self._recent[page & (_RECENT_PAGES - 1)] = page << 32 | first
        return first

    def template(self, word: i64) -> Instruction:
        """The word's instruction as it would be at address 0."""
        found = self._templates.get(word)
        if found is None:
            if len(self._templates) == _MOST_TEMPLATES:
                self._templates.clear()
            found = self._templates[word] = decode(0, word, self._extensions, self.added_rows)
        return found

    def executed_word(self, pc: i64) -> i64:
        """The word there, or 0 if there is no memory. From now on the version depends on it."""
        slot = self._read(pc)
        self._words[slot] |= _EXECUTED
        return self._words[slot] & 0xFFFF_FFFF

    def jump_at(self, pc: i64) -> Instruction | None:
        """The template of a branch or jal there. The version depends on no more of a word that is only fetched."""
        slot = self._read(pc)
        word: i64 = self._words[slot] & 0xFFFF_FFFF
        return self.template(word) if _may_jump(word) else None

    def _read(self, pc: i64) -> i64:
        slot = self.slot(pc)
        if self._words[slot] == _UNREAD:
            self._words[slot] = max(self._memory.fetch(pc & ~3), 0)
        return slot

    def prepare(self, pc: i64) -> None:
        """Fill in an UNKNOWN shortcut."""
        word = self.executed_word(pc)
        shortcut: i64 = self._shortcut_of_word.get(word, shortcuts.UNKNOWN)
        if shortcut == shortcuts.UNKNOWN:
            template = self.template(word)
            index: i64 = 0
            if isinstance(template, FloatArithmetic):
                index, self.floats = len(self.floats), append(self.floats, template)
            elif isinstance(template, VectorInstruction):
                index, self.vectors = len(self.vectors), append(self.vectors, template)
            shortcut = self._shortcut_of_word[word] = shortcuts.of(template, index)
        # A run stops only after an instruction that took the long way, which alone has a known cycle.
        is_stop = len(self._stops) > 0 and (pc in self._stops or pc + 4 in self._stops)
        slot = self.slot(pc)
        is_guarded = self._guarded_registers != 0 and self.template(word).x_writes & self._guarded_registers != 0
        self.plans[slot] = NO_PLAN
        self.shortcuts[slot] = i64(shortcuts.NONE) if is_stop or is_guarded or pc in self._long_ways else shortcut

    def guard(self, registers: i64) -> None:
        """No instruction that writes one of these x registers has a shortcut."""
        if registers != self._guarded_registers:
            self._guarded_registers = registers
            for slot in range(len(self.shortcuts)):
                if self.shortcuts[slot] != shortcuts.PAGE_END:
                    self.shortcuts[slot] = shortcuts.UNKNOWN

    def take_long_way(self, pc: i64) -> None:
        """From now on the instruction there has no shortcut."""
        self._long_ways.add(pc)
        slot = self.slot(pc)
        self.shortcuts[slot] = shortcuts.UNKNOWN

    def stop_at(self, addresses: set[int]) -> None:
        for address in addresses ^ self._stops:
            for pc in (address, address - 4):
                slot = self.slot(pc & 0xFFFF_FFFF)
                self.shortcuts[slot] = shortcuts.UNKNOWN
        self._stops = set(addresses)

    def review(self) -> None:
        """Bring the tables and the version up to date. Call it before using them if anything may have written."""
        if self._memory.code_writes != self._reviewed:
            self._review_writes()

    def _review_writes(self) -> None:
        memory = self._memory
        self._reviewed = memory.code_writes
        start, end = memory.take_written_code()
        before = self._difference
        if end - start <= PAGE_BYTES:
            self._review_range(start & ~3, end)
        else:
            for page in list(self._first_slots):
                self._review_range(max(start & ~3, i64(page) << 10), min(end, i64(page + 1) << 10))
        if self._difference != before:
            self.version = self._versions.setdefault(self._difference, self._next_version)
            if self.version == self._next_version:
                self._next_version = (self._next_version + 1) % _VERSIONS

    def _review_range(self, pc: i64, end: i64) -> None:
        while pc < end:
            slot = self.slot(pc)
            known: i64 = self._words[slot]
            old: i64 = known & 0xFFFF_FFFF
            new: i64 = old if known == _UNREAD else max(self._memory.peek(pc, 4), 0)
            if new != old:
                self._words[slot] = new | known & _EXECUTED
                self.shortcuts[slot] = shortcuts.UNKNOWN
                if known & _EXECUTED or _may_jump(old) or _may_jump(new):
                    self._difference ^= _mixed(pc, old, known) ^ _mixed(pc, new, known)
            pc += 4

    @property
    def size(self) -> i64:
        """About the bytes that `forget_versions` frees."""
        return 150 * len(self._versions)

    def forget_versions(self) -> None:
        """When all that was remembered under them is gone."""
        self._versions.clear()
        self._versions[self._difference] = self.version


def _scrambled(value: i64, factor: i64) -> i64:
    for _round in range(i64(4)):
        value = (value ^ value >> 31) * factor & (1 << 62) - 1
    return value ^ value >> 31


def _mixed(pc: i64, word: i64, known: i64) -> int:
    """124 bits, so that two contents never meet by chance."""
    place: i64 = pc << 30 | (word if known & _EXECUTED or _may_jump(word) else i64(0))
    return int(_scrambled(place, 0x3F58_476D_1CE4_E5B9)) << 62 | int(_scrambled(place, 0x14D0_49BB_1331_11EB))
