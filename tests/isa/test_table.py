"""Every row of the table against LLVM's assembler and Capstone's disassembler."""

import re
import subprocess
from itertools import combinations
from random import Random

import capstone
import pytest

from coralsim.isa import csrs, registers
from coralsim.isa.operands import FENCE_BITS, ROUNDING_MODES, Syntax
from coralsim.isa.table import BY_MNEMONIC, ROWS, find_row
from coralsim.isa.vtype import VTYPE_WORDS
from tests.support import outside_program

FEATURES = "+m,+f,+zbb,+zicsr,+zifencei,+zfbfmin,+zve32f,+zvfbfmin,+zvfbfwma"
REGISTER_NAMES = {Syntax.X: registers.X_NAMES, Syntax.F: registers.F_NAMES, Syntax.V: registers.V_NAMES}


def llvm_words(lines):
    command = [outside_program("llvm-mc"), "-triple=riscv32", f"-mattr={FEATURES}", "-show-encoding"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]
    encodings = re.findall(r"encoding: \[(.*)\]", done.stdout)
    return [int.from_bytes(bytes(int(byte, 16) for byte in each.split(",")), "little") for each in encodings]


def draw_operand(random, operand, edge, vector_registers):
    """A value and its text. `edge` picks one end of the range."""
    value = random.choice(operand.values) if edge is None else operand.values[edge]
    if operand.syntax is Syntax.V:
        value = vector_registers.pop()
    if operand.syntax in REGISTER_NAMES:
        name = REGISTER_NAMES[operand.syntax][value]
        return value, f"({name})" if operand.is_base else name
    if operand.syntax is Syntax.ROUNDING:
        name = random.choice(list(ROUNDING_MODES))
        return ROUNDING_MODES[name], name
    if operand.syntax is Syntax.FENCE_SET:
        return value or 15, "".join(letter for letter, bit in FENCE_BITS.items() if (value or 15) & bit)
    if operand.syntax is Syntax.VTYPE:
        words = [random.choice(list(choices.items())) for choices in VTYPE_WORDS]
        return sum(bits for _, bits in words), ", ".join(name for name, _ in words)
    return value, {Syntax.MASK: "" if value else "v0.t", Syntax.V0: "v0"}.get(operand.syntax, str(value))


def draw_line(random, row, edge):
    # LLVM refuses overlapping operands, and misaligned whole registers.
    is_whole = "whole" in row.operation or row.operation == "vmvr"
    vector_registers = random.sample(range(row.fields, 32, row.fields) if is_whole else range(1, 32), 3)
    drawn = [draw_operand(random, operand, edge, vector_registers) for operand in row.operands]
    operands = ", ".join(text for _, text in drawn if text)
    if row.operand("imm"):
        operands = operands.replace(", (", "(")
    return [value for value, _ in drawn], f"{row.mnemonic} {operands}"


def test_every_row_encodes_as_llvm_does_and_decodes_back():
    random = Random(0)
    rows = [row for row in ROWS if row.extension not in ("CoralNPU", "Zvt")]
    cases = [(row, *draw_line(random, row, edge)) for row in rows for edge in (0, -1, None, None, None, None)]
    for (row, values, line), word in zip(cases, llvm_words([line for _, _, line in cases]), strict=True):
        assert row.encode(values) == word, line
        assert find_row(word) is row, line
        assert list(row.decode(word)) == values, line


def test_mpause():
    assert find_row(0x08000073).mnemonic == "mpause"


def test_no_word_matches_two_rows():
    patterns = [(row.mnemonic, row.match, row.mask) for row in ROWS]
    assert len(BY_MNEMONIC) == len(ROWS)
    assert [name for name, match, mask in patterns if match & ~mask] == []
    assert [(a[0], b[0]) for a, b in combinations(patterns, 2) if (a[1] ^ b[1]) & a[2] & b[2] == 0] == []


@pytest.mark.slow
def test_the_table_lacks_no_vector_or_bit_instruction_that_capstone_knows():
    mode = capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCV_V | capstone.CS_MODE_RISCV_ZBB
    disassembler = capstone.Cs(capstone.CS_ARCH_RISCV, mode)
    vector = [
        0x457 | top << 25 | field << 15 | funct3 << 12
        for top in range(128)
        for field in range(32)
        for funct3 in range(8)
    ]
    others = [
        opcode | 0x400 | top << 20 | funct3 << 12
        for opcode, funct3s in ((0x07, (0, 5, 6)), (0x27, (0, 5, 6)), (0x13, (1, 5)), (0x33, range(8)))
        for funct3 in funct3s
        for top in range(4096)
    ]
    missing = {
        mnemonic
        for word in vector + others
        if find_row(word) is None
        for _, _, mnemonic, _ in disassembler.disasm_lite(word.to_bytes(4, "little"), 0)
    }
    # Capstone also decodes the crypto extensions, Zicond and Zvbb.
    foreign = re.compile(r"aes|sha|sm[34]|czero|vandn|vbrev|vclmul|vc[lt]z|vcpop\.v|vrev8|vro[lr]|vwsll")
    assert sorted(mnemonic for mnemonic in missing if not foreign.match(mnemonic)) == []


def test_register_and_standard_csr_names_have_llvms_numbers():
    unknown_to_llvm = re.compile(r"mcontext\d|mpc|msp|mtype|kisa|kscm\d|tinfo|tcontrol")
    names = [name for name in csrs.CORE_CSRS | csrs.ABSENT_CSRS if not unknown_to_llvm.fullmatch(name)]
    assert [word >> 20 for word in llvm_words([f"csrr a0, {name}" for name in names])] == [
        csrs.CSR_NUMBERS[name] for name in names
    ]
    for template, numbers in (("lui {}, 0", registers.X_NUMBERS), ("fmv.w.x {}, a0", registers.F_NUMBERS)):
        assert [word >> 7 & 31 for word in llvm_words(map(template.format, numbers))] == list(numbers.values())
