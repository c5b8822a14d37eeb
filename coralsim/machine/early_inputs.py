"""Inputs that the host writes before start-up code has run, where that code would wipe them.

Start-up code clears .bss, and under some linker scripts it also copies .data from ROM. Such inputs are held, and are
written again when the core reaches the first constructor or `main`.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from coralsim.config import Region
from coralsim.events import CORE, Observer
from coralsim.memory.memory import Memory
from coralsim.program import Program, Section

_CONSTRUCTOR_TABLE = re.compile(r"\.(pre)?init[._]array")
_BSS = (".bss", ".sbss")


class EarlyInput(NamedTuple):
    address: int
    content: bytes


def after_start_up(program: Program) -> set[int]:
    """The addresses at which start-up code may hand over to the program. Empty if it has no `main` to call."""
    main = program.find_symbol("main")
    if main is None or main.address == program.entry:
        return set()
    tables = [program.read(each.address, each.size & -4) for each in _constructor_tables(program)]
    constructors = {address for table in tables for (address,) in struct.iter_unpack("<I", table)}
    return {main.address, *constructors} - {0, program.entry}


def _constructor_tables(program: Program) -> Iterator[Section]:
    return (section for section in program.sections if _CONSTRUCTOR_TABLE.match(section.name))


def exposed_parts(program: Program, address: int, content: bytes) -> Iterator[EarlyInput]:
    """The parts of a write that lie in sections which start-up code may fill."""
    has_main = program.find_symbol("main") is not None
    if not program.sections:
        # A flat image does not say where its .bss is, so any input may lie there.
        yield EarlyInput(address, content)
    for section in program.sections:
        start, end = max(address, section.address), min(address + len(content), section.address + section.size)
        if start < end and (_is_left_to_start_up(program, section) if has_main else section.name in _BSS):
            yield EarlyInput(start, content[start - address : end - address])


def _is_left_to_start_up(program: Program, section: Section) -> bool:
    is_loaded_in_place = any(0 <= section.address - each.address < len(each.data) for each in program.segments)
    return section.writable and (section.zero_filled or not is_loaded_in_place)


def write_again(inputs: list[EarlyInput], program: Program, memory: Memory) -> bool:
    """Put back what start-up code has wiped, and say if there was any. What it has worked on in place stays."""
    wiped = [each for each in inputs if _is_wiped(each, program, memory)]
    for address, content in wiped:
        memory.write(address, content)
    return any(content.strip(b"\0") for _, content in wiped)


def _is_wiped(early: EarlyInput, program: Program, memory: Memory) -> bool:
    now, section = memory.read(early.address, len(early.content)), program.section_at(early.address)
    if section is not None and not section.zero_filled:
        return now != early.content
    return not now.strip(b"\0")


def may_clear_bss_unseen(program: Program) -> bool:
    """Whether the program has no `main`, and yet may clear .bss: it is stripped, or has symbols for .bss's ends."""
    names = [symbol.name.lower() for symbol in program.symbols]
    return program.find_symbol("main") is None and (not names or any("bss" in name for name in names))


def bss_around(early: EarlyInput, program: Program, dtcm: Region) -> Section | None:
    """What start-up code would clear with this input. If no section tells, the input stands for it in the DTCM."""
    if program.sections or not dtcm.holds(early.address):
        return program.section_at(early.address)
    return Section(".bss", early.address, len(early.content))


class BssClearing(Observer):
    """Stops a trial run once the core has either read .bss, or stored over as many bytes as it has."""

    def __init__(self, section: Section) -> None:
        super().__init__()
        self._span = range(section.address, section.address + section.size)
        self._stored = 0

    @property
    def is_complete(self) -> bool:
        # A loop that clears whole words may leave out the last bytes.
        return self._stored >= max(len(self._span) - 3, 1)

    def on_access(self, cycle: int, agent: int, pc: int, address: int, size: int, is_write: bool) -> None:
        if address in self._span:
            self._stored += size if is_write and agent == CORE else 0
            if not is_write or self.is_complete:
                self.stop()
