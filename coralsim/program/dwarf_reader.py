"""DWARF in, through pyelftools: the compilation units and their line tables."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

from elftools.elf.elffile import ELFFile

from coralsim.program.dwarf import ASSEMBLY_LANGUAGE, LineRow, LineSequence
from coralsim.program.elf_reader import decoded_name
from coralsim.program.model import Symbol


def read_units(image: bytes) -> Iterator[Any]:
    """pyelftools raises all kinds of errors on damaged DWARF, here and in whatever is done with a unit."""
    return ELFFile(BytesIO(image)).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False).iter_CUs()


def read_line_sequences(image: bytes, symbols: Iterable[Symbol]) -> list[LineSequence]:
    """Lines only decorate reports, so a damaged table gives those before the damage."""
    at_zero = {symbol.name for symbol in symbols if symbol.address == 0}
    sequences: list[LineSequence] = []
    with suppress(Exception):
        for unit in read_units(image):
            sequences += (each for each in _sequences(unit) if each.rows[0].address or _owns_zero(unit, at_zero))
    return sequences


def _owns_zero(unit: Any, names_at_zero: set[str]) -> bool:
    """A linker moves the lines of a function that it drops to address 0, where this machine has real code."""
    top = unit.get_top_DIE()
    language = top.attributes.get("DW_AT_language")
    if language is None or language.value == ASSEMBLY_LANGUAGE:
        return True
    names = (child.attributes.get("DW_AT_name") for child in top.iter_children())
    return any(name is not None and decoded_name(name.value) in names_at_zero for name in names)


def unit_files(unit: Any) -> dict[int, str]:
    """The paths of a unit's source files, by the numbers that its line table uses."""
    table = unit.dwarfinfo.line_program_for_CU(unit)
    folders = [decoded_name(folder) for folder in table["include_directory"]]
    first_file = 0
    if table["version"] < 5:
        working_folder = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
        folders.insert(0, decoded_name(working_folder.value) if working_folder else "")
        first_file = 1
    return {
        number: os.path.normpath(os.path.join(folders[0], folders[entry.dir_index], decoded_name(entry.name)))  # noqa: PTH118
        for number, entry in enumerate(table["file_entry"], first_file)
    }


def _sequences(unit: Any) -> Iterator[LineSequence]:
    table = unit.dwarfinfo.line_program_for_CU(unit)
    if table is None:
        return
    files = unit_files(unit)
    rows: list[LineRow] = []
    for state in (entry.state for entry in table.get_entries() if entry.state is not None):
        if not state.end_sequence:
            flags = bool(state.is_stmt), bool(state.prologue_end)
            rows.append(LineRow(state.address, files[state.file], state.line, state.column, *flags))
        elif rows:
            yield LineSequence(rows, state.address)
            rows = []
