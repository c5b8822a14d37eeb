"""DWARF out: a line table, and the one compilation unit that leads debuggers to it."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from coralsim.program.dwarf.rows import (
    ADVANCE_LINE,
    ADVANCE_PC,
    ASSEMBLY_LANGUAGE,
    COPY,
    END_SEQUENCE,
    EXTENDED,
    NEGATE_STATEMENT,
    PROLOGUE_END,
    SET_ADDRESS,
    SET_COLUMN,
    SET_FILE,
    LineRow,
    LineSequence,
)

_VERSION = 5
_SET_ADDRESS, _END_SEQUENCE = bytes((EXTENDED, 5, SET_ADDRESS)), bytes((EXTENDED, 1, END_SEQUENCE))
# How many arguments each standard opcode has.
_OPCODE_LENGTHS = bytes((0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1))
_PATH, _FOLDER_INDEX = 1, 2
_FORM_ADDRESS, _FORM_DATA2, _FORM_STRING, _FORM_UDATA, _FORM_OFFSET = 0x01, 0x05, 0x08, 0x0F, 0x17
_COMPILE_UNIT = 0x11
_UNIT_ATTRIBUTES = {
    "stmt_list": (0x10, _FORM_OFFSET),
    "low_pc": (0x11, _FORM_ADDRESS),
    "high_pc": (0x12, _FORM_ADDRESS),
    "language": (0x13, _FORM_DATA2),
    "name": (0x03, _FORM_STRING),
    "comp_dir": (0x1B, _FORM_STRING),
}


def leb128(value: int, *, is_signed: bool = False, size: int = 1) -> bytes:
    """The value in LEB128, padded to at least `size` bytes."""
    bits = (value if value >= 0 else ~value).bit_length() + is_signed
    size = max(size, -(-bits // 7))
    return bytes(value >> 7 * index & 0x7F | (index < size - 1) << 7 for index in range(size))


def c_string(text: str) -> bytes:
    return text.encode(errors="surrogateescape").replace(b"\0", b"?") + b"\0"


class DebugInformation(NamedTuple):
    name: str
    sequences: Sequence[LineSequence]
    # A compiler's own file numbers and debug sections, where the source is its output.
    numbered_files: Mapping[int, str]
    sections: Mapping[str, bytes]

    def build_sections(self) -> dict[str, bytes]:
        sections = {name: data for name, data in self.sections.items() if data and name.startswith(".debug")}
        if (self.sequences or ".debug_info" in sections) and ".debug_line" not in sections:
            sections[".debug_line"] = self._line_table()
            if ".debug_info" not in sections:
                sections |= self._unit()
        return sections

    def _line_table(self) -> bytes:
        numbered = self.numbered_files
        files = [numbered.get(number, numbered.get(1, self.name)) for number in range(max([1, *numbered]) + 1)]
        files += sorted({row.file for rows, _ in self.sequences for row in rows} - set(files))
        header = bytes((1, 1, 1, 0, 1, len(_OPCODE_LENGTHS) + 1)) + _OPCODE_LENGTHS
        header += bytes((1, _PATH, _FORM_STRING, 1)) + c_string(str(Path.cwd()))
        header += bytes((2, _PATH, _FORM_STRING, _FOLDER_INDEX, _FORM_UDATA)) + leb128(len(files))
        header += b"".join(c_string(file) + b"\0" for file in files)
        numbers = {file: number for number, file in enumerate(files)}
        program = b"".join(_line_program(sequence, numbers) for sequence in self.sequences)
        return _with_length(struct.pack("<HBB", _VERSION, 4, 0) + _with_length(header) + program)

    def _unit(self) -> dict[str, bytes]:
        low, high = min(rows[0].address for rows, _ in self.sequences), max(end for _, end in self.sequences)
        abbreviation = bytes((1, _COMPILE_UNIT, 0, *(code for pair in _UNIT_ATTRIBUTES.values() for code in pair)))
        entry = struct.pack("<BIIIH", 1, 0, low, min(high, 0xFFFFFFFF), ASSEMBLY_LANGUAGE)
        entry += c_string(self.name) + c_string(str(Path.cwd()))
        return {
            ".debug_abbrev": abbreviation + bytes(3),
            ".debug_info": _with_length(struct.pack("<HBBI", _VERSION, 1, 4, 0) + entry),
        }


def _with_length(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def _line_program(sequence: LineSequence, numbers: Mapping[str, int]) -> bytes:
    previous = LineRow(sequence.rows[0].address, "", 1)
    code = bytearray(_SET_ADDRESS + struct.pack("<I", previous.address & 0xFFFFFFFF))
    for row in sequence.rows:
        if row.file != previous.file:
            code += bytes([SET_FILE]) + leb128(numbers[row.file])
        if row.column != previous.column:
            code += bytes([SET_COLUMN]) + leb128(row.column)
        code += bytes([NEGATE_STATEMENT] * (row.is_statement != previous.is_statement))
        code += bytes([PROLOGUE_END] * row.ends_prologue)
        code += bytes([ADVANCE_PC]) + leb128(row.address - previous.address)
        code += bytes([ADVANCE_LINE]) + leb128(row.line - previous.line, is_signed=True) + bytes([COPY])
        previous = row
    return bytes(code) + bytes([ADVANCE_PC]) + leb128(sequence.end - previous.address) + _END_SEQUENCE
