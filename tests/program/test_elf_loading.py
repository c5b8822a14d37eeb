"""ELF files load, or are refused with the cause and the fix."""

import struct

import pytest

from coralsim.errors import CoralsimError
from coralsim.program import load_elf, parse_elf
from tests.assembler.reference import run
from tests.support import CORPUS

SAMPLE = CORPUS / "kernels" / "crc32_vectorized.elf"


def build(folder, source, *flags, link=True):
    (folder / "a.s").write_text(f".globl _start\n_start: {source}\n")
    run("clang", "--target=riscv32", "-march=rv32im", *flags, "-c", folder / "a.s", "-o", folder / "a.o")
    if link:
        run("ld.lld", folder / "a.o", "-o", folder / "a.elf")
    return folder / ("a.elf" if link else "a.o")


def with_second_segment(file_size, memory_size):
    image = bytearray(SAMPLE.read_bytes())
    struct.pack_into("<II", image, 52 + 32 + 16, file_size, memory_size)
    return parse_elf(bytes(image))


def test_sections_and_symbols():
    program = load_elf(SAMPLE)
    assert [section[:2] for section in program.sections] == [(".text", 0), (".rodata", 0xF0), (".data", 0x10000)]
    assert program.symbol("kernel").kind == "function" and program.symbol("kernel").size > 0
    assert program.symbol("out") == ("out", 0x11000, 0, "label", False)
    assert program.describe(0x11004) == "out+0x4"
    assert not [symbol for symbol in program.symbols if symbol.name.startswith("$")]
    with pytest.raises(CoralsimError, match="no symbol 'kernal'; did you mean kernel"):
        program.symbol("kernal")


def test_a_segment_with_no_file_bytes_is_zero_filled_and_costs_nothing():
    assert with_second_segment(0, 0xF0000000).segments[1][:3] == (0x10000, b"", 0xF0000000)


def test_an_empty_segment_is_ignored():
    assert len(with_second_segment(0, 0).segments) == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda image: b"", "is empty"),
        (lambda image: b"MZ" + image, "not an ELF file"),
        (lambda image: image[:20], "truncated"),
        (lambda image: image[:300], "truncated"),
        (lambda image: image[:-1], "truncated"),
        (lambda image: image[:18] + b"\x3e" + image[19:], "built for X86_64, not RISC-V"),
        (lambda image: image[:16] + b"\3" + image[17:], "not a static executable"),
    ],
)
def test_damaged_and_foreign_files(damage, message):
    with pytest.raises(CoralsimError, match=f"^bad.elf .*{message}"):
        parse_elf(damage(SAMPLE.read_bytes()), "bad.elf")


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(CoralsimError, match="absent.elf: No such file"):
        load_elf(tmp_path / "absent.elf")
    with pytest.raises(CoralsimError, match="a folder"):
        load_elf(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        ("nop", ["--target=riscv64", "-march=rv64im"], "RV64"),
        ("li a0, 1; ret", ["-march=rv32imc"], "compressed instructions"),
        ("nop; amoadd.w a0, a1, (a2)", ["-march=rv32ima"], "atomic instructions"),
    ],
)
def test_the_wrong_architecture_names_the_right_one(tmp_path, source, flags, cause):
    with pytest.raises(CoralsimError, match=f"{cause}.*-march=rv32imf_"):
        load_elf(build(tmp_path, source, *flags))


@pytest.mark.slow
def test_an_extension_that_is_allowed_but_unused_does_no_harm(tmp_path):
    assert load_elf(build(tmp_path, ".option norvc; nop", "-march=rv32gc")).symbol("_start")


@pytest.mark.slow
def test_an_object_file_must_be_linked(tmp_path):
    with pytest.raises(CoralsimError, match="relocatable object file; link it"):
        load_elf(build(tmp_path, "nop", link=False))


@pytest.mark.slow
@pytest.mark.parametrize("version", [4, 5])
def test_source_lines_come_from_dwarf(tmp_path, version):
    program = load_elf(build(tmp_path, "nop\n\nret", f"-gdwarf-{version}"))
    assert program.line_at(program.entry + 4) == (str(tmp_path / "a.s"), 4)
