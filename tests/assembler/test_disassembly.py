"""Disassembly is readable, and assembles back to the same words."""

import random

import pytest

from coralsim.assembler import assemble, assemble_file
from coralsim.config import Config
from coralsim.isa.table import ROWS
from coralsim.program import disassemble, load_elf
from tests.assembler.reference import SAMPLES, code, contents
from tests.support import CORPUS, run_cli


@pytest.mark.parametrize(
    "text",
    [
        "csrr t0, DMA_STATUS",
        "csrwi KISA, 2",
        "csrrw a0, kisa, a1",
        "csrr a0, 0x600",
        "vsetvli t0, zero, e32, mf2, ta, mu",
        "vfwmaccbf16.vv v8, v1, v2, v0.t",
        "bnez a0, .-8",
        "mpause",
        ".word 0x0000202f",
    ],
)
def test_text_is_as_one_would_write_it(text):
    assert disassemble(code(assemble(text))[0]) == text


def test_targets_are_named():
    assembly = assemble("loop: nop; nop; beqz a0, loop + 4")
    assert disassemble(code(assembly)[2], 8, assembly.program) == "beqz a0, loop+0x4"


@pytest.mark.slow
def test_any_word_assembles_back():
    generator = random.Random(2)
    words = [generator.getrandbits(32) for _ in range(1000)]
    for row in ROWS:
        # Aliases show only where operands are 0, 1, all ones or equal.
        for _ in range(8 if row.extension[:2] == "Zv" else 60):
            same = generator.randrange(32)
            choices = (0, 0, 1, -1, 2, 255, same, same, generator.getrandbits(32))
            words.append(row.encode([generator.choice(choices) for _ in row.operands]))
    lines = [disassemble(word) for word in words]
    again = code(assemble("\n".join(lines), Config("coralnpu-highmem")))
    assert [line for line, word, other in zip(lines, words, again, strict=True) if word != other] == []


@pytest.mark.parametrize(
    "path", [CORPUS / "kernels/crc32_vectorized.elf", SAMPLES / "pseudo_instructions.s", SAMPLES / "directives.s"]
)
def test_the_command_prints_a_program_that_assembles_back(path):
    original = load_elf(path) if path.suffix == ".elf" else assemble_file(path).program
    whole, code_only = run_cli("disasm", path, "--data", "--source").stdout, run_cli("disasm", path).stdout
    assert contents(assemble(whole).program) == contents(original)
    assert contents(assemble(code_only).program) == {".text": contents(original)[".text"]}
    assert "_start:" in code_only


@pytest.mark.slow
@pytest.mark.usefixtures("compiler")
def test_c_is_compiled_first(tmp_path):
    (tmp_path / "triple.c").write_text("int triple(int x) { return 3 * x; }\n")
    listed = run_cli("disasm", tmp_path / "triple.c", "--source").stdout
    assert "triple:" in listed and "return 3 * x;" in listed
