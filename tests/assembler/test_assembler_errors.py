"""Bad source is refused with its place and its cause, and runaway source is refused at a stated limit."""

import pickle

import pytest

from coralsim.assembler import AssemblyError, assemble, assemble_file
from coralsim.config import Config
from coralsim.errors import CoralsimError


def refusal(source, **options):
    with pytest.raises(AssemblyError) as caught:
        assemble(source, name="kernel.s", **options)
    return caught.value


def test_an_error_shows_the_place_the_line_and_the_accepted_form():
    error = refusal("_start:\n    lw a0, a1, 8  # load\n")
    assert str(error).splitlines() == [
        "kernel.s:2:12: error: expected an address such as (a0), but found 'a1'; "
        "the form is 'lw rd, offset(rs1)' or 'lw rd, symbol'; did you mean lw a0, 8(a1)?",
        "        lw a0, a1, 8  # load",
        "               ^",
    ]
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


# A ^ in the source marks where the error must point.
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nop; ^adi a0, a0, 1", "no instruction or macro 'adi'; did you mean addi?"),
        ("^vadd v1, v2, v3", "did you mean vadd.v"),
        ("^.wrod 1", "no directive '.wrod'; did you mean .word?"),
        ("^kernel", "a label ends in a colon"),
        ("^ld a0, 0(a1)", "lacks RV64 instructions"),
        ("^amoadd.w a0, a1, (a2)", "lacks atomic instructions"),
        ("^c.addi a0, 1", "-march=rv32imf"),
        ("^add a0, a1", "the operand rs2 is missing; the form is 'add rd, rs1, rs2'"),
        ("mul a0, a0, a0, ^a0", "one operand too many"),
        ("mul a0, ^fa0, a0", "expected an integer register, but found 'fa0'"),
        ("mv ^a0 a1", "is a comma missing?"),
        ("mv ^a0，a1", "write , in place of ，"),
        ("addi a0, a0, ^a0", "expected a number, but found 'a0'"),
        ("add a0, a0, ^a8", "there is no such register"),
        ("lw a0, ^a1", "memory at it is written 0(a1)"),
        ("addi a0, a0, ^2048", "addi takes -2048 to 2047; load it into a register with li"),
        ("lw a0, ^4096(a0)", "the offset 4096 is out of range"),
        ("slli a0, a0, ^32", "takes 0 to 31"),
        ("lui a0, ^0x12345000", "upper 20 bits"),
        ("li a0, ^0x100000000", "takes 32 bits"),
        ("csrw DMA_CTRL, ^32", "takes 0 to 31; load it into a register with li"),
        ("csrr a0, ^DMA_STATE", "did you mean DMA_STATUS?"),
        ("li a0, ^done_bit", "did you mean DONE_BIT?"),
        ("vadd.vv v1, v2, v3, ^v1.t", "the form is 'vadd.vv vd, vs2, vs1[, v0.t]'"),
        ("vle8.v v1, ^4(a0)", "with no offset"),
        ("vsetvli t0, a0, e8, ^m3", "group size"),
        ("fadd.s f0, f0, f0, ^up", "a rounding mode"),
        ("loop: j ^lop", "'lop' is not defined; did you mean loop?"),
        ("j ^1f", "no label '1:' after this line"),
        ("j ^1b\n1:", "did you mean 1f?"),
        ("j ^far\n.section .extdata\nfar:", "use call or tail"),
        ("j ^. + 1", "odd address"),
        ("x: .insn b ^-1, 1, a0, a1, x", "takes 0 to 127"),
        ("same: nop\n^same: nop", "already defined at kernel.s:1"),
        ("nop\n.equ x, y\n.equ ^y, x", "defined in terms of itself"),
        ("li a0, ^(1 + 2", "a ')' is missing"),
        ("li a0, ^09", "a leading 0 means octal"),
        ("^.word 1 / 0", "division by zero"),
        (".byte 1, ^256", "256 does not fit in 8 bits"),
        (".word ^1.5", "'1.5' is not an integer"),
        ('.ascii ^"open', "expected a string"),
        ("x: addi a0, a0, ^%pcrel_lo(x)", "label of the auipc"),
        ("lui a0, ^%high(x)", "%high is not supported"),
        (".word 1, 2\n.org ^4", "cannot move back"),
        ("beqz a0, 1f\n1: .org ^0", "cannot move back"),
        (".space ^a - b\na: nop\nb:", "cannot be negative"),
        ("^.balign 3", "power of two"),
        (".bss\n^.word 1", ".bss can hold only zeros"),
        ("^.if 1\nnop", "no .endif"),
        ("^.endif", "no .if before it"),
        ("^.rept 2\nnop", "no .endr"),
        ("^.macro m\nnop", "no .endm"),
        (".macro m a:req\n.endm\n^m", "the argument a is missing; the form is 'm a'"),
        (".macro m a\n.endm\nm 1, ^2", "one argument too many"),
        (".rept ^later\n.endr\n.equ later, 1", "'later' is not defined"),
        ('^.error "wrong tile"', "wrong tile"),
        ("nop ^/* open", "never ends"),
        ('.include "^absent.s"', "cannot find 'absent.s'"),
        ('^.attribute arch, "rv64gc"', "compiled for RV64"),
        ("#if 1\n^#error no tile\n#endif", "#error no tile"),
        ("^#if 1 +\n#endif", "cannot evaluate"),
        ("^#ifdef X\nnop", "has no #endif"),
        ("^#define", "needs a macro's name"),
        ("#define TWO(a, b) a\n^TWO(1)", "takes 2 argument(s)"),
        ('#include "^absent.h"', "cannot find 'absent.h'"),
    ],
)
def test_errors_name_their_cause_and_place(source, message):
    before = source.partition("^")[0]
    diagnostic = refusal(source.replace("^", "")).diagnostic
    assert message in diagnostic.message
    assert (diagnostic.line, diagnostic.column) == (before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)


def test_an_error_in_a_macro_shows_the_expansion_and_the_call():
    text = str(refusal(".macro bump amount\n  addi a0, a0, \\amount\n.endm\nnop\nbump 5000"))
    assert text.startswith("kernel.s:2:")
    assert "which expands to: addi a0, a0, 5000" in text
    assert "in macro 'bump', called from kernel.s:5" in text


def test_source_text_cannot_drive_the_terminal():
    assert "\x1b" not in str(refusal("li a0, \x1b[2J"))


def test_a_section_that_does_not_fit_names_the_region_the_excess_and_the_larger_machine():
    source = ".rept 2304\nnop\n.endr"
    message = refusal(source).diagnostic.message
    assert all(text in message for text in (".text", "ITCM", "1024 more", "--machine coralnpu-highmem"))
    assert assemble(source, Config("coralnpu-highmem")).program.sections[0].size == 9216


def doubling(template, levels):
    return "\n".join(template.format(level, level + 1) for level in range(levels))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (".rept 1000000000\nnop\n.endr", "more than 1,000,000 statements"),
        (".rept 1000\n" * 3 + "nop\n" + ".endr\n" * 3, "more than 1,000,000 statements"),
        (".macro again\nagain\n.endm\nagain", "nested more than 1,000 deep"),
        (".macro grow text\ngrow \\text\\text\n.endm\ngrow x", "characters"),
        (".data\n.zero 1 << 40", ".data does not fit in the DTCM"),
        (".org 0x7fffffff", ".text does not fit in the ITCM"),
        (".bss\n.fill 1 << 60, 8", ".bss does not fit"),
        ("nop\n.balign 1 << 30", "does not fit"),
        (".section .ddr_data\n.fill 1 << 28, 4, 1", "stores more than 256 MiB"),
        ("nop\n.section .debug_info\n.zero 1 << 50", "stores more than 256 MiB"),
        ("x: .word " + "x + " * 300 + "1", "more than 200 operators deep"),
        (".word " + "(" * 100_000, "longer than 10,000 characters"),
        (doubling(".equ s{}, s{} + 1", 3000) + "\n.equ s3000, 0\n.word s0", "too long a chain"),
        ("a: .space 4 - (b - a)\nb:", "has not settled"),
        (doubling("#define M{0} M{1} M{1}", 40) + "\nM0", "preprocessor's macros and includes expand to more than"),
        (doubling("#define M{0}(x) M{1}(x##x)", 40) + "\nM0(x)", "preprocessor's macros and includes expand to more"),
        ("#define F(x) x\n" + "F(" * 400 + ")" * 400, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
@pytest.mark.slow
def test_limits(source, message):
    assert message in refusal(source).diagnostic.message


def test_what_only_looks_runaway_assembles():
    assert assemble(".rept 1 << 60\n.endr\n.word " + "(" * 2000 + "1" + ")" * 2000).program.read(0, 1) == b"\1"
    shared = doubling(".equ s{0}, s{1} + s{1}", 30) + "\n.equ s30, 1\n.word s0"
    assert assemble(shared).program.read(0, 4) == (1 << 30).to_bytes(4, "little")
    sparse = assemble("nop\n.section .ddr_bss\nall: .zero 1 << 31")
    assert sparse.program.sections[-1].size == 1 << 31 and len(sparse.elf()) < 2000


@pytest.mark.parametrize(("suffix", "directive"), [("s", ".include"), ("S", "#include")])
def test_an_include_cycle_is_named(tmp_path, suffix, directive):
    (tmp_path / f"a.{suffix}").write_text(f'{directive} "b.inc"\n')
    (tmp_path / "b.inc").write_text(f'nop\n{directive} "a.{suffix}"\n')
    with pytest.raises(AssemblyError, match=f"include cycle: a.{suffix} includes b.inc includes a.{suffix}"):
        assemble_file(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"# nothing\n_start:\n", "is empty"), ("nop".encode("utf-16"), "save it as UTF-8")],
)
def test_files_that_hold_no_program(tmp_path, content, message):
    (tmp_path / "bad.s").write_bytes(content)
    with pytest.raises(CoralsimError, match=message):
        assemble_file(tmp_path / "bad.s")


def test_a_preprocessor_line_in_a_plain_file_is_pointed_out(tmp_path):
    (tmp_path / "plain.s").write_text("#define COUNT 4\nli a0, COUNT\n")
    with pytest.raises(AssemblyError, match=r"ends in \.S"):
        assemble_file(tmp_path / "plain.s")
