"""ELF files out. pyelftools only reads, so the few structures are packed here."""

import struct
from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from coralsim.config.extensions import ELF_ARCHITECTURE
from coralsim.program.dwarf.writer import c_string
from coralsim.program.elf_reader import (
    ABSOLUTE_SECTION,
    ELF_MAGIC,
    MACHINE_SECTION,
    SECTION_EXECUTABLE,
    SECTION_LOADED,
    SECTION_WRITABLE,
    SEGMENT_EXECUTABLE,
    SYMBOL_FORMAT,
    SYMBOL_KINDS,
)
from coralsim.program.model import Program, Section, Symbol

_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_SEGMENT_HEADER = struct.Struct("<8I")
_SECTION_HEADER = struct.Struct("<10I")
_EXECUTABLE_FILE, _RISCV, _LOAD, _READABLE, _WRITABLE = 2, 243, 1, 4, 2
_PROGBITS, _SYMTAB, _STRTAB, _NOBITS, _ATTRIBUTES = 1, 2, 3, 8, 0x70000003
_FILE_TAG, _ARCHITECTURE_TAG = 1, 5
_FILE_ALIGNMENT = 16
_SYMBOL_TYPES = {kind: number for number, kind in SYMBOL_KINDS.items()}


class _Entry(NamedTuple):
    name: str
    type: int
    data: bytes
    loaded: Section | None = None
    link: int = 0
    info: int = 0


class _Strings:
    def __init__(self) -> None:
        self.data = bytearray(1)

    def add(self, text: str) -> int:
        offset = len(self.data)
        self.data += c_string(text)
        return offset


def write_elf(program: Program, debug_sections: Mapping[str, bytes]) -> bytes:
    """An executable for a program that has one segment for each section."""
    entries = [
        _Entry(section.name, _NOBITS if section.zero_filled else _PROGBITS, segment.data, section)
        for section, segment in zip(program.sections, program.segments, strict=True)
    ]
    entries += [_Entry(name, _PROGBITS, data) for name, data in debug_sections.items()]
    entries += [_Entry(MACHINE_SECTION, _PROGBITS, program.machine_file)] * bool(program.machine_file)
    entries.append(_Entry(".riscv.attributes", _ATTRIBUTES, _attributes()))
    entries += _symbol_table(program, len(entries) + 1)
    names = _Strings()
    name_offsets = [names.add(name) for name in (*(entry.name for entry in entries), ".shstrtab")]
    entries.append(_Entry(".shstrtab", _STRTAB, bytes(names.data)))

    image = bytearray(_HEADER.size + _SEGMENT_HEADER.size * len(program.sections))
    section_headers = bytearray(_SECTION_HEADER.size)
    for index, (entry, name) in enumerate(zip(entries, name_offsets, strict=True)):
        section = entry.loaded or Section(entry.name, 0, len(entry.data), alignment=4 if entry.type == _SYMTAB else 1)
        image += bytes((section.address - len(image)) % _FILE_ALIGNMENT)
        flags = SECTION_LOADED * bool(entry.loaded)
        flags |= SECTION_WRITABLE * section.writable | SECTION_EXECUTABLE * section.executable
        place = (section.address, len(image), section.size)
        entry_size = SYMBOL_FORMAT.size * (entry.type == _SYMTAB)
        section_headers += _SECTION_HEADER.pack(
            name, entry.type, flags, *place, entry.link, entry.info, section.alignment, entry_size
        )
        if entry.loaded:
            access = _READABLE | _WRITABLE * section.writable | SEGMENT_EXECUTABLE * section.executable
            extent = (len(image), section.address, section.address, len(entry.data), section.size)
            offset = _HEADER.size + index * _SEGMENT_HEADER.size
            _SEGMENT_HEADER.pack_into(image, offset, _LOAD, *extent, access, _FILE_ALIGNMENT)
        image += entry.data
    image += bytes(-len(image) % 4)
    _HEADER.pack_into(
        image, 0, ELF_MAGIC + b"\1\1\1", _EXECUTABLE_FILE, _RISCV, 1, program.entry, _HEADER.size, len(image), 0,
        _HEADER.size, _SEGMENT_HEADER.size, len(program.sections), _SECTION_HEADER.size, len(entries) + 1, len(entries),
    )  # fmt: skip
    return bytes(image + section_headers)


def _attributes() -> bytes:
    tags = bytes([_ARCHITECTURE_TAG]) + c_string(ELF_ARCHITECTURE)
    vendor = c_string("riscv") + struct.pack("<BI", _FILE_TAG, 5 + len(tags)) + tags
    return b"A" + struct.pack("<I", 4 + len(vendor)) + vendor


def _symbol_table(program: Program, own_index: int) -> list[_Entry]:
    names = _Strings()
    table = bytearray(SYMBOL_FORMAT.size)
    for symbol in sorted(program.symbols, key=lambda symbol: symbol.is_global):
        info = symbol.is_global << 4 | _SYMBOL_TYPES.get(symbol.kind, 0)
        section = _section_index(program, symbol)
        table += SYMBOL_FORMAT.pack(names.add(symbol.name), symbol.address, symbol.size, info, 0, section)
    first_global = 1 + sum(not symbol.is_global for symbol in program.symbols)
    return [
        _Entry(".symtab", _SYMTAB, bytes(table), link=own_index + 1, info=first_global),
        _Entry(".strtab", _STRTAB, bytes(names.data)),
    ]


def _section_index(program: Program, symbol: Symbol) -> int:
    index = bisect_right(program.sections, symbol.address, key=lambda section: section.address)
    return ABSOLUTE_SECTION if symbol.kind == "constant" or index == 0 else index
