"""Programs: what is loaded where, its symbols and source lines, ELF files, and disassembly."""

from coralsim.program.disassembly import disassemble
from coralsim.program.elf_reader import ELF_MAGIC, MARCH, load_elf, parse_elf
from coralsim.program.model import LineRange, Program, Section, Segment, SourceLine, Symbol, read_program_file

__all__ = [
    "ELF_MAGIC",
    "MARCH",
    "LineRange",
    "Program",
    "Section",
    "Segment",
    "SourceLine",
    "Symbol",
    "disassemble",
    "load_elf",
    "parse_elf",
    "read_program_file",
]
