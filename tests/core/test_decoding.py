"""Decoded instructions: what they tell timing, and that they follow writes to their code."""

import pytest

from coralsim.core.decoder import decode
from coralsim.core.hart import HALTED, RUNNING
from coralsim.isa.table import ROWS
from tests.core.bare_hart import BareHart

ADD_TWO = 0x0025_0513  # addi a0, a0, 2


def registers(*numbers):
    return sum(1 << number for number in numbers)


def test_every_row_has_semantics():
    extensions = frozenset(row.extension for row in ROWS)
    assert [row.mnemonic for row in ROWS if decode(0, row.match, extensions).row is not row] == []


@pytest.mark.parametrize(
    ("line", "x_reads", "x_writes", "f_reads", "f_writes"),
    [
        ("add x1, x2, x3", (2, 3), (1,), (), ()),
        ("add x0, x0, x3", (3,), (), (), ()),
        ("sw x5, 12(x6)", (5, 6), (), (), ()),
        ("csrrwi x7, mscratch, 9", (), (7,), (), ()),
        ("fmadd.s f0, f1, f2, f31", (), (), (1, 2, 31), (0,)),
        ("fsw f4, 0(x31)", (31,), (), (4,), ()),
        ("feq.s x8, f9, f10", (), (8,), (9, 10), ()),
        ("vlse8.v v1, (x2), x3", (2, 3), (), (), ()),
        ("vfmacc.vf v1, f2, v3", (), (), (2,), ()),
        ("vcpop.m x4, v5", (), (4,), (), ()),
    ],
)
def test_hazard_sets(line, x_reads, x_writes, f_reads, f_writes):
    instruction = BareHart(line).code.at(0)
    found = (instruction.x_reads, instruction.x_writes, instruction.f_reads, instruction.f_writes)
    assert found == tuple(registers(*numbers) for numbers in (x_reads, x_writes, f_reads, f_writes))


def test_the_hart_tells_what_the_last_instruction_did():
    core = BareHart("beq zero, zero, 1f\n1: bne zero, zero, 1b\nlb a0, 3(zero)\nsb a0, 5(zero)")
    assert (core.run(1).hart.taken, core.hart.pc) == (True, 4)
    assert (core.run(1).hart.taken, core.hart.pc) == (False, 8)
    assert (core.run(1).hart.access_address, core.hart.trapped) == (3, False)
    assert (core.run(1).hart.access_address, core.hart.trapped) == (5, True)


def test_a_store_changes_code_in_dram_that_has_run():
    core = BareHart(f"""
        la t0, routine
        lw t1, 0(t0)
        sw t1, 0(t0)
        jalr t0
        li t1, {ADD_TWO}
        sw t1, 0(t0)
        fence.i
        jalr t0
        mpause
        .section .extdata, "awx"
    routine:
        addi a0, a0, 16
        ret
    """).run()
    assert (core.hart.state, core["a0"]) == (HALTED, 18)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda memory: memory.write(2, b"\x25"),
        lambda memory: memory.poke(0, 4, ADD_TWO),
        lambda memory: memory.copy(0, 8, 4),
    ],
    ids=["host", "poke", "copy"],
)
def test_the_host_the_dma_and_a_restore_change_code_that_has_run(rewrite):
    core = BareHart(f"1: addi a0, a0, 1\nj 1b\n.word {ADD_TWO}").run(2)
    saved = core.memory.save()
    rewrite(core.memory)
    assert core.run(2)["a0"] == 3
    core.memory.restore(saved)
    assert (core.run(2)["a0"], core.hart.state) == (4, RUNNING)


def test_a_restore_keeps_the_decoded_form_of_unchanged_code():
    core = BareHart("li t0, 0x10000\nsw t0, 0(t0)")
    saved, first = core.memory.save(), core.code.at(0)
    core.run().memory.restore(saved)
    assert core.code.at(0) is first and core.memory.load(0x10000, 4) == 0
