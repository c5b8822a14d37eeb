"""What coralsim accepts beyond clang, the preprocessor, the layout, and source lines."""

import pickle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from coralsim.assembler import assemble, assemble_file
from coralsim.config import Config
from coralsim.isa.table import find_row
from coralsim.program import load_elf, parse_elf
from tests.assembler.reference import SAMPLES, code, contents
from tests.support import run_cli, shared_path

MPAUSE = 0x08000073
WORD = 0xFFFFFFFF


def words(source, **options):
    return code(assemble(source, **options))


@pytest.mark.parametrize(
    ("source", "plain"),
    [
        (
            "ADDI A0, ZERO, 0X1F; .WORD 1; VADD.VV V1, V2, V3, V0.T",
            "addi a0, x0, 31; .word 1; vadd.vv v1, v2, v3, v0.t",
        ),
        ("CSRR a0, MSTATUS; csrr a0, dma_status", "csrr a0, 0x300; csrr a0, 0x801"),
        ("csrr a0, KISA; csrr a0, kisa", "csrr a0, 0x810; csrr a0, 0xfc0"),
        ("csrw DMA_CTRL, ENABLE | START", "csrrwi zero, 0x800, 3"),
        ("li a0, DONE_BIT; csrr a0, KISA; .equ DONE_BIT, 7; .equ KISA, 5", "li a0, 7; csrr a0, 5"),
        (".equ kisa, 0x810; csrr a0, kisa", "csrr a0, 0x810"),
        ("nop; START: .word START", "nop; .word 4"),
        (".ifndef START; .equ START, 9; .endif; .if ERROR_BIT == 4; li a0, START; .endif", "li a0, 9"),
        ("vsetvli t0, zero, e32, m1; vsetvli t0, a0, E8", "vsetvli t0, x0, e32, m1, tu, mu; vsetvli t0, a0, 0"),
        (
            ".equ bias, s4; mask = v0; vle8.v v1, (bias), mask.t; add a0, a0, bias",
            "vle8.v v1, (s4), v0.t; add a0, a0, s4",
        ),
        (".equ bias, 5; add a0, a0, bias", "addi a0, a0, 5"),
        ("li a0, LATER; li a1, end; end: .equ LATER, 0x12345", "li a0, 0x12345; li a1, 12"),
        ("\u00a0\u00a0li\u00a0a0,\u30001\u200b # 注释; nop", "li a0, 1"),
        ("li a0, 'A; li a1, ' '", "li a0, 65; li a1, 32"),
        (".irp a, 1, 2; .irpc b, 34; .byte \\a\\b\\()0 / 10; .endr; .endr", ".byte 13, 14, 23, 24"),
        (".rept 4; .byte \\+; .endr", ".byte 0, 1, 2, 3"),
        (".macro Twice r; ADD \\r, \\r, \\r; .endm; TWICE a0", "add a0, a0, a0"),
        (".macro nop; ret; .endm; nop", "ret"),
        (".bfloat16 1.5, -2; .float16 1, 65520", ".half 0x3fc0, 0xc000, 0x3c00, 0x7c00"),
        ("mpause", ".word 0x08000073"),
    ],
)
def test_friendly_forms(source, plain):
    assert words(source) == words(plain)


def evaluate_logical(instructions, registers):
    for word in instructions:
        row = find_row(word)
        rd, rs, immediate = row.decode(word)
        value = registers[rs]
        registers[rd] = WORD & {
            "rori": lambda value, amount: value >> amount | value << 32 - amount,
            "andi": int.__and__,
            "ori": int.__or__,
            "xori": int.__xor__,
        }[row.mnemonic](value, immediate)
    return registers


@given(st.integers(0, WORD), st.integers(0, WORD), st.integers(0, 31), st.sampled_from([8, 9]))
@example(0x4000, 0x12345678, 0, 8)
@example(0xFF, 0x12345678, 8, 9)
@example(0x80000001, WORD, 0, 8)
def test_a_logical_instruction_takes_any_constant_and_touches_only_its_destination(bits, value, shift, destination):
    constant = bits << shift & WORD
    for mnemonic, expected in (("and", value & constant), ("ori", value | constant), ("xor", value ^ constant)):
        assembly = assemble(f"{mnemonic} x{destination}, x8, {constant:#x}")
        assert evaluate_logical(code(assembly), {8: value}) == {8: value, destination: expected}
        assert len(code(assembly)) <= 7
        assert len(assembly.warnings) == (0x800 <= constant < 0xFFFFF800)


def test_a_wide_constant_is_three_instructions_and_warns_every_time():
    for _ in range(2):
        assembly = assemble("xor s0, s0, 0x4000")
        assert [find_row(word).mnemonic for word in code(assembly)] == ["rori", "xori", "rori"]
        assert "GNU as would refuse it" in str(assembly.warnings[0])


def test_the_articles_listing_assembles_unchanged():
    assembly = assemble_file(shared_path("tile-loop/tile_loop.S"))
    assert [(warning.file[-9:], warning.line) for warning in assembly.warnings] == [
        ("listing.s", 51),
        ("listing.s", 52),
    ]
    assert assembly.program.symbol("slot_b1").address == 0x16000


@pytest.mark.parametrize(
    ("source", "plain"),
    [
        ("#define ADD(r, n) addi r, r, n; nop\nADD(a0,\n  1 + 2)", "addi a0, a0, 3; nop"),
        ("#define LONG li a0, \\\n 5\nLONG", "li a0, 5"),
        ("#define R(n) a##n\n#define S(x) #x\nli R(1), __LINE__\n.ascii S(abcd)", 'li a1, 3; .ascii "abcd"'),
        ("#if defined(__ASSEMBLER__) && __riscv_xlen == 32\nnop\n#else\nbad\n#endif", "nop"),
        ("#ifdef __riscv\n#  if 0\nbad\n#  elif 1\n#    define N 3\n#  endif\n#endif\nli a0, N", "li a0, 3"),
        ("#define N 1\nli a0, N\n#undef N\n#define N 2 # two\nli a0, N // N", "li a0, 1; li a0, 2"),
        ('#define N 1\n.ascii "N//N"', '.ascii "N//N"'),
        ("#define F(x) x\n/* #define N\n#error */ nop # F( isn't /* a call\nnop", "nop; nop"),
        ("#if 1\n# if the tile is ready\n# include the bias\n#\nloop: nop\n#endif", "nop"),
        ('#define N 1\n# 1 "file.c"\n# line 2\n#comment\nli a0, N', "li a0, 1"),
    ],
)
def test_the_preprocessor(source, plain):
    assert words(source) == words(plain)


def test_defines_and_include_folders(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/once.h").write_text('#pragma once\n#include "guarded.h"\nfirst: nop\n')
    (tmp_path / "include/guarded.h").write_text('#ifndef G\n#define G 2\n#include "guarded.h"\n#endif\n')
    (tmp_path / "main.S").write_text('#include <once.h>\n#include "once.h"\n#warning slow\nli REG, G + N\n')
    (tmp_path / "main.s").write_text(".ifdef N\nnop\nli REG, 2 + N\n.endif\n")
    for name in ("main.S", "main.s"):
        options = ["-I", tmp_path / "include", "-D", "REG=a1", "-DN"]
        result = run_cli("asm", tmp_path / name, "-o", tmp_path / "out.elf", *options)
        assert ("main.S:3:1: warning: #warning slow" in result.stderr) == (name == "main.S")
        assert load_elf(tmp_path / "out.elf").segments[0].data == assemble("nop; li a1, 3").program.segments[0].data


@pytest.mark.parametrize("suffix", [".s", ".S"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.rstrip().encode(),
        lambda text: "# 注释\n".encode("gbk") + text.encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, save, suffix):
    (tmp_path / f"saved{suffix}").write_bytes(save((SAMPLES / "directives.s").read_text(encoding="utf-8")))
    saved = assemble_file(tmp_path / f"saved{suffix}", include_dirs=[SAMPLES])
    assert contents(saved.program) == contents(assemble_file(SAMPLES / "directives.s").program)


@pytest.mark.parametrize(("machine", "dtcm"), [("coralnpu", 0x10000), ("coralnpu-highmem", 0x100000)])
def test_sections_follow_the_memory_map_whatever_their_order_in_the_source(machine, dtcm):
    names = ".ddr_bss .ddr_data .extbss .extdata .bss .mine .dtcm_data .sdata .rodata.str .text.hot".split()
    source = "".join(f".section {name}\n.zero 4\n" for name in names) + "ret"
    assert [section[:2] for section in assemble(source, Config(machine)).program.sections] == [
        (".text", 0), (".rodata", 16),
        (".data", dtcm), (".dtcm_data", dtcm + 16), (".mine", dtcm + 32), (".bss", dtcm + 48),
        (".extdata", 0x20000000), (".extbss", 0x20000010), (".ddr_data", 0x80000000), (".ddr_bss", 0x80000010),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("last", "halts"),
    [("nop", True), ("call _start", True), ("bnez a0, _start", True), ("j _start; end:", False), ("mpause", False)],
)
def test_a_halt_follows_code_that_can_run_off_its_end(last, halts):
    program = assemble(
        f"_start: nop; .balign 16; .fill {3 - ('call' in last)}, 4, 0x13; {last}; .rodata; .word 1"
    ).program
    assert program.sections[0].size == 32
    assert program.read(32, 4) == (MPAUSE if halts else 1).to_bytes(4, "little")


def test_a_halt_follows_a_last_label_that_is_jumped_to():
    assert assemble("beqz a0, done; ret; done:").program.read(8, 4) == MPAUSE.to_bytes(4, "little")


def test_code_may_fill_the_itcm_to_its_last_byte():
    assert assemble(".fill 2047, 4, 0x13; mpause").warnings == ()
    assert "no room for a halt" in assemble(".fill 2048, 4, 0x13").warnings[0].message


def test_the_linkers_symbols_exist_when_used():
    source = ".word __bss_start, __bss_end, __stack_end__, __global_pointer$, _ret; .data; .word 1; .bss; .zero 20"
    assert words(source) == [0x10010, 0x10024, 0x18000, 0x10800, 0x10030]


def test_symbols_and_lines_survive_the_elf_file_and_pickling(tmp_path):
    source = tmp_path / "lines.s"
    source.write_text(
        ".macro two\nnop\nnop\n.endm\n"
        "helper: ret\n.type helper, @function\n.size helper, . - helper\n"
        ".globl _start\n_start: two\n\n.rept 2\ncall helper\nnop\n.endr\n.equ LIMIT, -1\n"
    )
    assembly = assemble_file(source)
    for program in (assembly.program, parse_elf(assembly.elf()), pickle.loads(pickle.dumps(assembly.program))):
        assert program.entry == 4
        assert set(program.symbols) == {
            ("helper", 0, 4, "function", False), ("_start", 4, 0, "label", True), ("LIMIT", WORD, 0, "constant", False)
        }  # fmt: skip
        assert [program.line_at(address).line for address in range(0, 36, 4)] == [5, 9, 9, 12, 12, 13, 12, 12, 13]
        assert program.line_at(36) is None
        assert program.source_lines(program.line_at(0).file)[4] == "helper: ret"
        assert [program.describe(address) for address in (0, 12, 0x4000)] == ["helper", "_start+0x8", "0x4000"]


def test_a_failed_command_leaves_files_alone(tmp_path):
    source, output = tmp_path / "a.s", tmp_path / "a.elf"
    output.write_text("precious")
    source.write_text("lw a0, a1, 8\n")
    result = run_cli("asm", source, "-o", output)
    assert (result.exit_code, output.read_text()) == (2, "precious")
    assert result.stderr.startswith(f"{source}:1:8: error:")
    source.write_text("nop\n")
    assert (run_cli("asm", source, "-o", source).exit_code, source.read_text()) == (2, "nop\n")
