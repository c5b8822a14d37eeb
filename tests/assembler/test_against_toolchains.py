"""The same bytes as clang and lld give without relaxation."""

import json
import random

import pytest

from coralsim.assembler import assemble, assemble_file
from coralsim.config import Config
from coralsim.isa.operands import ROUNDING_MODES, Syntax
from coralsim.isa.table import ROWS
from coralsim.program import disassemble, load_elf, parse_elf
from coralsim.program.portable import spell_for_clang
from tests.assembler.reference import SAMPLES, TARGET, build_with_clang, code, contents, run
from tests.support import CORPUS

pytestmark = pytest.mark.slow


def addresses(program):
    return {symbol.name: (symbol.address, symbol.size) for symbol in program.symbols if symbol.name[:2] != ".L"}


def test_every_corpus_source_gives_the_measured_binary():
    sources = sorted(CORPUS.glob("*/*.s"))
    assert len(sources) == len(json.loads((CORPUS / "index.json").read_text())) == 201
    for source in sources:
        assembly, measured = assemble_file(source), load_elf(source.with_suffix(".elf"))
        assert contents(assembly.program) == contents(measured), source
        assert len(assembly.program.sections) == len(measured.sections)
        assert addresses(assembly.program) == addresses(measured), source
        assert (assembly.program.entry, assembly.warnings) == (measured.entry, ())


@pytest.mark.parametrize("name", ["pseudo_instructions.s", "directives.s"])
def test_hand_written_source(name, tmp_path):
    assembly = assemble_file(SAMPLES / name)
    assert contents(assembly.program) == contents(build_with_clang(SAMPLES / name, tmp_path))
    assert assembly.warnings == ()


def assert_same_program(source, folder):
    ours = parse_elf(assemble_file(source).elf())
    theirs = build_with_clang(source, folder)
    assert addresses(theirs).items() <= addresses(ours).items()
    if ".got" not in contents(ours):
        assert contents(ours) == contents(theirs)
        return
    # lld orders the GOT in its own way, so compare what each load from it finds.
    assert sorted(contents(ours)[".got"][1]) == sorted(contents(theirs)[".got"][1])
    assert resolved_code(ours) == resolved_code(theirs)


def resolved_code(program):
    words = [int.from_bytes(program.read(address, 4), "little") for address in range(0, program.sections[0].size, 4)]
    upper = {}
    for index, word in enumerate(list(words)):
        rd, rs1 = word >> 7 & 31, word >> 15 & 31
        if word & 0x7F == 0x17:
            upper[rd] = 4 * index + (word & 0xFFFFF000)
        elif word & 0x707F == 0x2003 and rs1 in upper:
            address = upper.pop(rs1) + (word >> 20 ^ 0x800) - 0x800
            if (section := program.section_at(address)) and section.name == ".got":
                words[index] = program.read(address, 4)
    return words


@pytest.mark.parametrize(
    "flags",
    [
        "-O0 -g",
        "-O1 -gdwarf-4 -mcmodel=medany",
        "-O2 -fPIC",
        "-O3 -g -ffunction-sections -fdata-sections",
        "-Os -fcommon -fasynchronous-unwind-tables",
    ],
)
def test_clang_output(flags, tmp_path):
    source = tmp_path / "compiled.s"
    run(
        "clang",
        *TARGET,
        "-mno-relax",
        "-ftls-model=local-exec",
        *flags.split(),
        "-S",
        SAMPLES / "everything.c",
        "-o",
        source,
    )
    assert_same_program(source, tmp_path)


def compile_with_gcc(flags, source):
    options = ["-march=rv32imf_zicsr_zbb", "-mabi=ilp32", "-mno-relax", "-ffreestanding", "-ftls-model=local-exec"]
    run("riscv64-unknown-elf-gcc", *options, *flags.split(), "-S", SAMPLES / "everything.c", "-o", source)


@pytest.mark.parametrize(
    "flags", ["-O0 -gdwarf-4", "-O1 -mcmodel=medany -mexplicit-relocs", "-O2 -fPIC", "-O3 -fcommon"]
)
def test_gcc_output(flags, tmp_path):
    compile_with_gcc(flags, tmp_path / "compiled.s")
    assert_same_program(tmp_path / "compiled.s", tmp_path)


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_a_compilers_debug_information_reaches_the_debugger(compiler, tmp_path):
    source, elf = tmp_path / "compiled.s", tmp_path / "ours.elf"
    if compiler == "gcc":
        compile_with_gcc("-O2 -g", source)
    else:
        run("clang", *TARGET, "-O2", "-g", "-S", SAMPLES / "everything.c", "-o", source)
    assembly = assemble_file(source)
    elf.write_bytes(assembly.elf())
    main_line = (SAMPLES / "everything.c").read_text().splitlines().index("int main(void) {") + 1
    for program in (assembly.program, load_elf(elf)):
        file, line = program.line_at(program.symbol("main").address)
        assert file == str(SAMPLES / "everything.c") and main_line <= line <= main_line + 2
    shown = run("gdb-multiarch", "-nx", "-batch", "-ex", "info line main", "-ex", "print record", elf)
    assert 'everything.c" ' in shown.stdout and "<main>" in shown.stdout
    assert "wide = -5, real = 2.5" in shown.stdout


def test_both_objdumps_read_the_elf(tmp_path):
    source, elf = tmp_path / "tiny.s", tmp_path / "tiny.elf"
    source.write_text(
        "_start:\n  li a0, 1\nloop:\n  vadd.vv v1, v2, v3\n  j loop\n.data\nvalue: .word 1\n.bss\n.zero 9"
    )
    elf.write_bytes(assemble_file(source).elf())
    for objdump, instruction in (("llvm-objdump", "\tj\t"), ("riscv64-unknown-elf-objdump", "vadd.vv")):
        shown = run(objdump, "-dlt", elf)
        assert shown.stderr == ""
        for text in ("<loop>:", instruction, "tiny.s:4", "value"):
            assert text in shown.stdout


def test_every_row_disassembles_to_text_that_clang_and_we_assemble_back(tmp_path):
    generator = random.Random(1)
    words = []
    for row in ROWS:
        for _ in range(4):
            values = [
                generator.choice((each.values[0], each.values[-1], generator.choice(each.values)))
                for each in row.operands
            ]
            for index, operand in enumerate(row.operands):
                if operand.syntax is Syntax.ROUNDING:
                    values[index] = generator.choice(list(ROUNDING_MODES.values()))
                if operand.syntax is Syntax.V:
                    # clang refuses overlaps that we leave for the core to trap.
                    values[index] = 8 * min(index + 1, 3)
                if operand.syntax is Syntax.CSR:
                    values[index] = 0x340
            words.append(row.encode(values))
    lines = [disassemble(word) for word in words]
    assert not [line for line in lines if line.startswith(".word")]
    assert code(assemble("\n".join(lines), Config("coralnpu-highmem"))) == words
    source = tmp_path / "rows.s"
    source.write_text(spell_for_clang("\n".join(lines), Config()).replace("mpause", ".word 0x08000073") + "\n")
    run("clang", "--target=riscv32", TARGET[1] + "_v", "-mno-relax", "-c", source, "-o", tmp_path / "rows.o")
    run("llvm-objcopy", "-O", "binary", "-j", ".text", tmp_path / "rows.o", tmp_path / "rows.bin")
    assert (tmp_path / "rows.bin").read_bytes() == b"".join(word.to_bytes(4, "little") for word in words)
