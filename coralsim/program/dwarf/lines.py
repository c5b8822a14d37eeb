"""DWARF in: the line tables."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial

from coralsim.program.dwarf.entries import DwarfUnit, read_units, signed, unsigned
from coralsim.program.dwarf.rows import (
    ADD_CONSTANT,
    ADVANCE_FIXED,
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
from coralsim.program.model import Symbol
from coralsim.program.names import decoded_name


def read_line_sequences(image: bytes, symbols: Iterable[Symbol]) -> list[LineSequence]:
    """Lines only decorate reports, so a damaged table gives those before the damage."""
    at_zero = {symbol.name for symbol in symbols if symbol.address == 0}
    sequences: list[LineSequence] = []
    with suppress(Exception):
        for unit in read_units(image):
            owns_zero = cache(partial(_owns_zero, unit, at_zero))
            sequences += (each for each in _sequences(unit) if each.rows[0].address or owns_zero())
    return sequences


def _owns_zero(unit: DwarfUnit, names_at_zero: set[str]) -> bool:
    """A linker moves the lines of a function that it drops to address 0, where this machine has real code."""
    if unit.top.attributes.get("DW_AT_language", ASSEMBLY_LANGUAGE) == ASSEMBLY_LANGUAGE:
        return True
    named = (child for child in unit.read().children if "DW_AT_name" in child.attributes)
    return any(decoded_name(child.value("DW_AT_name")) in names_at_zero for child in named)


def unit_files(unit: DwarfUnit) -> dict[int, str]:
    """The paths of a unit's source files, by the numbers that its line table uses."""
    table = unit.header.dwarfinfo.line_program_for_CU(unit.header)
    folders = [decoded_name(folder) for folder in table["include_directory"]]
    first_file = 0
    if table["version"] < 5:
        has_folder = "DW_AT_comp_dir" in unit.top.attributes
        folders.insert(0, decoded_name(unit.top.value("DW_AT_comp_dir")) if has_folder else "")
        first_file = 1
    return {
        number: os.path.normpath(os.path.join(folders[0], folders[entry.dir_index], decoded_name(entry.name)))  # noqa: PTH118
        for number, entry in enumerate(table["file_entry"], first_file)
    }


def _sequences(unit: DwarfUnit) -> Iterator[LineSequence]:
    table = unit.header.dwarfinfo.line_program_for_CU(unit.header)
    if table is None:
        return
    files, data = unit_files(unit), unit.section("line")
    first_special, step, spread = table["opcode_base"], table["minimum_instruction_length"], table["line_range"]
    advances = [(each // spread * step, table["line_base"] + each % spread) for each in range(256 - first_special)]
    at, end = table.program_start_offset, table.program_end_offset
    initial = 0, 1, 1, 0, bool(table["default_is_stmt"]), False
    address, file, line, column, is_statement, ends_prologue = initial
    rows: list[LineRow] = []
    while at < end:
        opcode = data[at]
        at += 1
        if opcode >= first_special or opcode == COPY:
            if opcode != COPY:
                size, lines = advances[opcode - first_special]
                address, line = address + size, line + lines
            rows.append(LineRow(address, files[file], line, column, is_statement, ends_prologue))
            ends_prologue = False
        elif opcode == ADVANCE_FIXED:
            address += data[at] | data[at + 1] << 8
            at += 2
        elif opcode == ADVANCE_LINE:
            lines, at = signed(data, at)
            line += lines
        elif opcode == SET_COLUMN:
            column, at = unsigned(data, at)
        elif opcode == ADVANCE_PC:
            size, at = unsigned(data, at)
            address += size * step
        elif opcode == SET_FILE:
            file, at = unsigned(data, at)
        elif opcode == NEGATE_STATEMENT:
            is_statement = not is_statement
        elif opcode == PROLOGUE_END:
            ends_prologue = True
        elif opcode == ADD_CONSTANT:
            address += advances[-1][0]
        elif opcode == EXTENDED:
            size, at = unsigned(data, at)
            if data[at] == SET_ADDRESS:
                address = int.from_bytes(data[at + 1 : at + size], "little")
            elif data[at] == END_SEQUENCE:
                if rows:
                    yield LineSequence(rows, address)
                rows = []
                address, file, line, column, is_statement, ends_prologue = initial
            at += size
        else:
            for _ in range(table["standard_opcode_lengths"][opcode - 1]):
                _, at = unsigned(data, at)
