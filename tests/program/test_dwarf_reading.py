"""Our reader of entries and line programs, against pyelftools' own."""

from io import BytesIO

import pytest
from elftools.elf.elffile import ELFFile

from coralsim.program import parse_elf
from coralsim.program.dwarf.entries import read_units
from coralsim.program.dwarf.lines import read_line_sequences
from tests.debug.sessions import compiled

every_build = pytest.mark.parametrize(
    "build",
    [(compiler, "-O2", f"-gdwarf-{version}") for compiler in ("gcc", "clang") for version in (3, 4, 5)]
    + [("gcc", "-O0"), ("gcc", "-O2", "-flto"), ("clang", "-O0")],
    ids="".join,
)


def oracle_of(image):
    return ELFFile(BytesIO(image)).get_dwarf_info(relocate_dwarf_sections=False)


@every_build
def test_every_entry_has_the_same_place_and_attributes(build):
    image = compiled(*build)
    ours = {offset: entry for unit in read_units(image) if unit.read() for offset, entry in unit.entries.items()}
    theirs = [each for unit in oracle_of(image).iter_CUs() for each in unit.iter_DIEs() if each.tag]
    assert len(ours) == len(theirs) > 30
    for expected in theirs:
        entry = ours[expected.offset]
        assert entry.tag == expected.tag
        assert [each.offset for each in entry.children] == [each.offset for each in expected.iter_children()]
        assert {name: entry.value(name) for name in entry.attributes} == {
            name: each.value for name, each in expected.attributes.items()
        }
        for name in {"DW_AT_type", "DW_AT_abstract_origin"} & entry.attributes.keys():
            assert entry.follow(name).offset == expected.get_DIE_from_attribute(name).offset


@every_build
def test_every_line_has_the_same_address(build):
    image = compiled(*build)
    dwarf = oracle_of(image)
    states = [each.state for unit in dwarf.iter_CUs() for each in dwarf.line_program_for_CU(unit).get_entries()]
    expected = [
        (each.address, each.line, each.column, bool(each.is_stmt), bool(each.prologue_end))
        for each in states
        if each and not each.end_sequence
    ]
    sequences = read_line_sequences(image, parse_elf(image, "sample.elf").symbols)
    assert [(row.address, *row[2:]) for rows, _ in sequences for row in rows] == expected
    assert [end for _, end in sequences] == [each.address for each in states if each and each.end_sequence]


def test_a_damaged_unit_spares_the_lines_before_it():
    image = compiled("gcc", "-O0")
    last = list(oracle_of(image).iter_CUs())[-1]
    at = ELFFile(BytesIO(image)).get_section_by_name(".debug_info")["sh_offset"] + last.cu_die_offset
    symbols = parse_elf(image, "sample.elf").symbols
    whole = read_line_sequences(image, symbols)
    assert len(whole) == 2
    assert read_line_sequences(image[:at] + b"\x7f" + image[at + 1 :], symbols) == whole[:1]
