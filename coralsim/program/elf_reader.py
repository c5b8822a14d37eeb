"""ELF files in: checks that the file is a CoralNPU executable, and reads its segments, sections and symbols."""

import os
import re
import struct
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import Any

from coralsim.config.extensions import PORTABLE_MARCH
from coralsim.errors import CoralsimError
from coralsim.program.model import (
    LineRange,
    Program,
    Section,
    Segment,
    Symbol,
    SymbolKind,
    read_program_file,
)
from coralsim.program.names import decoded_name

ELF_MAGIC = b"\x7fELF"
MARCH = PORTABLE_MARCH
SYMBOL_FORMAT = struct.Struct("<IIIBBH")
SECTION_WRITABLE, SECTION_LOADED, SECTION_EXECUTABLE, SECTION_THREAD_LOCAL = 1, 2, 4, 0x400
SEGMENT_EXECUTABLE = 1
ABSOLUTE_SECTION = 0xFFF1
SYMBOL_KINDS: dict[int, SymbolKind] = {0: "label", 1: "object", 2: "function"}

_REBUILD = f"rebuild it, and the libraries it links, with -march={MARCH} -mabi=ilp32"
_HEADER_BYTES = 52
_THREAD_LOCAL_SYMBOL = 6
_COMPRESSED_FLAG = 1
_ATOMIC_OPCODE = 0x2F
_MAX_NAME_BYTES = 4096
MACHINE_SECTION = ".coralsim.machine"


def load_elf(path: str | os.PathLike[str]) -> Program:
    return parse_elf(read_program_file(path), os.fspath(path))


def parse_elf(image: bytes, name: str = "<elf>") -> Program:
    """The program in the bytes of an ELF file. `name` stands for it in messages."""
    reader = _Reader(image, name)
    sections = reader.sections()
    symbols = tuple(reader.symbols([header for _, header in sections]))
    program = Program(
        entry=reader.header.e_entry,
        segments=reader.segments(),
        sections=tuple(section for section, header in sections if _is_loaded(header)),
        symbols=symbols,
        name=name,
        read_lines=partial(_read_line_table, image, symbols),
        image=image,
        machine_file=next((reader.contents(header) for each, header in sections if each.name == MACHINE_SECTION), b""),
    )
    attributes = b"".join(reader.contents(header) for section, header in sections if _is_attributes(section))
    _refuse_missing_extensions(program, bool(reader.header.e_flags & _COMPRESSED_FLAG), attributes)
    return program


def _is_loaded(header: Any) -> bool:
    template_only = header.sh_flags & SECTION_THREAD_LOCAL and header.sh_type == "SHT_NOBITS"
    return bool(header.sh_flags & SECTION_LOADED and header.sh_size and not template_only)


def _is_attributes(section: Section) -> bool:
    return section.name == ".riscv.attributes" and section.size < _MAX_NAME_BYTES


class _Reader:
    """Uses pyelftools' structure definitions alone: importing its `ELFFile` brings in all of DWARF, which is slow."""

    def __init__(self, image: bytes, name: str) -> None:
        from elftools.elf.structs import ELFStructs

        self.image = image
        self.name = name
        if not image:
            raise self.refuse("is empty")
        if not image.startswith(ELF_MAGIC):
            raise self.refuse("is not an ELF file; a flat image of memory runs if its file name ends in .bin")
        self.slice(0, _HEADER_BYTES, "the ELF header")
        is_64_bit, is_big_endian = image[4] == 2, image[5] == 2
        self.structs: Any = ELFStructs(little_endian=not is_big_endian, elfclass=32)
        self.structs.create_basic_structs()
        self.header: Any = self.structs.Elf_Ehdr.parse(image[:4] + b"\1\1" + image[6:_HEADER_BYTES])
        if self.header.e_machine != "EM_RISCV":
            machine = str(self.header.e_machine).removeprefix("EM_")
            raise self.refuse(f"was built for {machine}, not RISC-V; use a riscv32 toolchain and {_REBUILD}")
        if is_64_bit:
            raise self.refuse(f"was built for RV64, and the CoralNPU is RV32; {_REBUILD}")
        if is_big_endian:
            raise self.refuse(f"is big-endian, and the CoralNPU is little-endian; {_REBUILD}")
        if self.header.e_type == "ET_REL":
            raise self.refuse("is a relocatable object file; link it into an executable first (leave out -c)")
        if self.header.e_type != "ET_EXEC":
            raise self.refuse("is not a static executable; link it with -static, and without -pie or -shared")
        self.structs.create_advanced_structs("ET_EXEC", "EM_RISCV")

    def refuse(self, reason: str) -> CoralsimError:
        return CoralsimError(f"{self.name} {reason}")

    def slice(self, offset: int, size: int, what: str) -> bytes:
        if size and offset + size > len(self.image):
            raise self.refuse(
                f"is truncated or damaged: {what} ends at byte {offset + size:,}, but the file has {len(self.image):,}"
            )
        return self.image[offset : offset + size]

    def contents(self, section_header: Any) -> bytes:
        return self.slice(section_header.sh_offset, section_header.sh_size, "a section")

    def table(self, layout: Any, offset: int, count: int, entry_size: int, what: str) -> list[Any]:
        if count and entry_size != layout.sizeof():
            raise self.refuse(f"is damaged: {what} has entries of {entry_size} bytes, not {layout.sizeof()}")
        stream = BytesIO(self.slice(offset, count * entry_size, what))
        return [layout.parse_stream(stream) for _ in range(count)]

    def segments(self) -> tuple[Segment, ...]:
        elf = self.header
        headers = self.table(self.structs.Elf_Phdr, elf.e_phoff, elf.e_phnum, elf.e_phentsize, "the segment table")
        if any(header.p_type == "PT_INTERP" for header in headers):
            raise self.refuse("is linked dynamically; link it with -static, for bare metal")
        loaded = [header for header in headers if header.p_type == "PT_LOAD" and header.p_memsz]
        if not loaded:
            raise self.refuse("has nothing to load")
        segments = []
        copied = 0
        for header in loaded:
            what = f"the segment at {header.p_paddr:#x}"
            data = self.slice(header.p_offset, header.p_filesz, what)
            copied += len(data)
            if header.p_filesz > header.p_memsz or header.p_paddr + header.p_memsz > 1 << 32:
                raise self.refuse(f"is damaged: {what} has an impossible size")
            if copied > 4 * len(self.image):
                raise self.refuse("is damaged: its segments load the same bytes over and over")
            segments.append(Segment(header.p_paddr, data, header.p_memsz, bool(header.p_flags & SEGMENT_EXECUTABLE)))
        return tuple(segments)

    def sections(self) -> list[tuple[Section, Any]]:
        elf = self.header
        headers = self.table(self.structs.Elf_Shdr, elf.e_shoff, elf.e_shnum, elf.e_shentsize, "the section table")
        names = self.contents(headers[elf.e_shstrndx]) if elf.e_shstrndx < len(headers) else b""
        return [(_section(header, _string(names, header.sh_name)), header) for header in headers]

    def symbols(self, headers: list[Any]) -> Iterator[Symbol]:
        table = next((header for header in headers if header.sh_type == "SHT_SYMTAB"), None)
        if table is None:
            return
        if table.sh_link >= len(headers) or table.sh_size % SYMBOL_FORMAT.size:
            raise self.refuse("is damaged: its symbol table cannot be read")
        names = self.contents(headers[table.sh_link])
        # There is one thread, and it uses the thread-locals where they were loaded.
        thread_base = min((each.sh_addr for each in headers if each.sh_flags & SECTION_THREAD_LOCAL), default=0)
        # Unpacked directly, as a C library brings thousands of symbols and pyelftools is slow over each.
        for name_offset, address, size, info, _, section in SYMBOL_FORMAT.iter_unpack(self.contents(table)):
            # LLVM gives every row of a line table a label of this one name.
            if names.startswith(b".L0 ", name_offset):
                continue
            name = _string(names, name_offset)
            kind = SYMBOL_KINDS.get(info & 15)
            if info & 15 == _THREAD_LOCAL_SYMBOL:
                kind, address = "object", thread_base + address
            marks_code_or_data = name == "$d" or name.startswith(("$x", "$d."))
            if name and kind and section and not marks_code_or_data:
                yield Symbol(name, address, size, "constant" if section == ABSOLUTE_SECTION else kind, info >> 4 != 0)


def _section(header: Any, name: str) -> Section:
    return Section(
        name,
        header.sh_addr,
        header.sh_size,
        executable=bool(header.sh_flags & SECTION_EXECUTABLE),
        writable=bool(header.sh_flags & SECTION_WRITABLE),
        zero_filled=header.sh_type == "SHT_NOBITS",
        alignment=header.sh_addralign or 1,
    )


def _string(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset, offset + _MAX_NAME_BYTES)
    return decoded_name(table[offset:end]) if end >= 0 else ""


def _refuse_missing_extensions(program: Program, may_be_compressed: bool, attributes: bytes) -> None:
    """A -march that is too wide does no harm by itself (riscv-tests use rv32g), so look for the instructions too."""
    may_be_atomic = re.search(rb"rv32\w*_(a\d|zaamo|zalrsc)", attributes) is not None
    if not (may_be_compressed or may_be_atomic):
        return
    code = [section for section in program.sections if section.executable]
    for segment in program.segments:
        if not segment.executable:
            continue
        for offset in range(0, len(segment.data), 4):
            first_byte, address = segment.data[offset], segment.address + offset
            if may_be_compressed and first_byte & 3 != 3 and any(segment.data[offset : offset + 4]):
                found = "compressed instructions (the C extension)"
            elif may_be_atomic and first_byte & 0x7F == _ATOMIC_OPCODE:
                found = "atomic instructions (the A extension)"
            else:
                continue
            if not code or any(0 <= address - section.address < section.size for section in code):
                raise CoralsimError(
                    f"{program.name} has {found}, which the CoralNPU lacks, first at {program.describe(address)}; "
                    f"{_REBUILD}"
                )


def _read_line_table(image: bytes, symbols: tuple[Symbol, ...]) -> Iterator[LineRange]:
    from coralsim.program.dwarf.lines import read_line_sequences
    from coralsim.program.dwarf.rows import line_ranges

    return line_ranges(read_line_sequences(image, symbols))
