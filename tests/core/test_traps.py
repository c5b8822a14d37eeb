"""Traps, halts and interrupts."""

import json

import pytest

from coralsim.config.extensions import MARCH
from coralsim.core.hart import AT_EBREAK, FAULTED, HALTED, RUNNING, WAITING
from tests.core.bare_hart import BareHart

UNTOUCHED = 0x55
PROGRAM = f"""
    la t0, handler + 1  # the mode bits are ignored
    csrw mtvec, t0
    li a0, {UNTOUCHED}
    csrw mtval, a0
    {{}}
here:
    {{}}
    ebreak
handler:
    mpause
"""


@pytest.mark.parametrize(
    ("setup", "instruction", "cause", "value", "words"),
    [
        ("", "ecall", 11, UNTOUCHED, "HTIF"),
        ("li a1, 0x103", "jalr a0, 0(a1)", 0, 0x102, "0x102 is not a multiple of 4"),
        ("", ".word 0x0060056f", 0, 0x1A, "not a multiple of 4"),
        ("", ".word 0x00001363", 0, 0, "not a multiple of 4"),
        ("", ".word 0", 2, 0, "ran off the end"),
        ("", ".word 0xffffffff", 2, 0xFFFFFFFF, "no instruction of"),
        ("", "csrr a0, 0x123", 2, 0, "no CSR 0x123"),
        ("", "csrr a0, 0x900", 2, 0, "no CSR 0x900"),
        ("", "csrr a0, cycle", 2, 0, "use mcycle"),
        ("", "csrr a0, vcsr", 2, 0, "use vxrm and vxsat"),
        ("", "unimp", 2, 0, "unimp"),
        ("csrwi frm, 5", "fcvt.w.s a0, f0", 2, 0xC0007553, "frm holds the reserved rounding mode 5"),
        ("", ".word 0xc0006553", 2, 0xC0006553, "the instruction holds the reserved rounding mode 6"),
        ("", "vmv.x.s a0, v0", 2, 0x42002557, "vill"),
        ("li a1, 0x3000", "lw a0, 4(a1)", 5, 0x3004, "4-byte load from 0x3004, where there is no memory"),
        ("li a1, 0x18000", "lh a0, -1(a1)", 5, 0x17FFF, "past the end"),
        ("li a1, -2", "flw f0, 0(a1)", 5, 0xFFFFFFFE, "past the end"),
        ("li a1, 0x3000", "fsw f0, 0(a1)", 7, 0x3000, "4-byte store to 0x3000"),
        ("", "sb a0, 64(zero)", 7, 64, "read-only"),
    ],
)
def test_a_trap_sets_its_csrs_writes_nothing_and_says_why(setup, instruction, cause, value, words):
    core = BareHart(PROGRAM.format(setup, instruction)).run()
    assert core.hart.state == HALTED
    assert core.values("mcause mtval mepc a0") == [cause, value, core["here"], UNTOUCHED]
    assert words in core.hart.trap_message
    assert core["minstret"] == core.hart.instructions - 1


def test_a_bad_fetch_traps_at_the_target():
    core = BareHart(PROGRAM.format("li a1, 0x4000", "jalr a0, 0(a1)")).run()
    assert core.values("mcause mtval mepc a0") == [1, 0, 0x4000, core["here"] + 4]


@pytest.mark.parametrize(
    ("word", "family"),
    [
        (0x4501_1141, "(C)"),  # c.addi and c.li
        (0x00B6_252F, "(A)"),  # amoadd.w
        (0x20C5_C533, "(Zba)"),  # sh2add
        (0x28C5_9533, "(Zbs)"),  # bset
        (0x0AC5_9533, "(Zbc)"),  # clmul
        (0x0EC5_D533, "(Zicond)"),  # czero.eqz
        (0x02B5_7553, "(D)"),  # fadd.d
        (0x0005_3507, "(D)"),  # fld
        (0x4015_7553, "(D)"),  # fcvt.s.d
        (0x04B5_7553, "(Zfh)"),  # fadd.h
        (0x0015_051B, "RV64"),  # addiw
        (0x0005_B503, "RV64"),  # ld
        (0x0205_7407, "(Zve64x)"),  # vle64.v
    ],
)
def test_an_instruction_of_another_isa_names_it_and_the_right_march(word, family):
    message = BareHart(f".word {word}").run().hart.trap_message
    assert family in message and f"-march={MARCH}" in message


def test_a_trap_with_no_handler_ends_the_run_where_it_happened():
    hart = BareHart("nop\necall").run().hart
    assert (hart.state, hart.pc, hart.trap_cause, hart.instructions) == (FAULTED, 4, 11, 2)


def test_a_handler_may_sit_at_address_zero():
    core = BareHart("mpause\n.globl _start\n_start: csrw mtvec, zero\necall").run()
    assert (core.hart.state, core.hart.pc) == (HALTED, 0)


def test_ebreak_halts_without_trapping_and_keeps_the_trap_that_led_to_it():
    core = BareHart(PROGRAM.format("", "ecall").replace("mpause", "ebreak")).run()
    assert (core.hart.state, core.hart.pc) == (AT_EBREAK, core["handler"])
    assert core.values("mcause mtval mepc") == [25, core["handler"], core["here"]]
    assert (core.hart.in_handler, core.hart.trap_cause) == (True, 11)


def test_a_trap_pushes_the_interrupt_enable_and_mret_pops_it():
    core = BareHart("""
        la t0, handler
        csrw mtvec, t0
        csrsi mstatus, 8
        ecall
        csrr a1, mstatus
        mpause
    handler:
        csrr a0, mstatus
        csrr t0, mepc
        addi t0, t0, 4
        csrw mepc, t0
        mret
    """).run()
    assert core.values("a0 a1") == [0x3A80, 0x3A88]
    assert (core.hart.state, core.hart.in_handler) == (HALTED, False)


SLEEPER = """
    la t0, handler
    csrw mtvec, t0
    li t0, {mie}
    csrw mie, t0
    csrwi mstatus, {mstatus}
before:
    wfi
after:
    mpause
handler:
    csrr a0, mip
    mpause
"""


@pytest.mark.parametrize(
    ("mie", "mstatus", "state", "ends_at", "past"),
    [(0x800, 8, HALTED, "handler", 4), (0x800, 0, HALTED, "after", 0), (0x088, 8, WAITING, "after", 0)],
)
def test_wfi_wakes_on_mip_and_mie_and_traps_only_if_mstatus_allows(mie, mstatus, state, ends_at, past):
    core = BareHart(SLEEPER.format(mie=mie, mstatus=mstatus)).run()
    assert core.hart.state == WAITING
    core.hart.set_pending(0x800)
    assert (core.run().hart.state, core.hart.pc) == (state, core[ends_at] + past)
    if ends_at == "handler":
        assert core.values("mcause mepc a0") == [0x8000_000B, core["after"], 0x800]


@pytest.mark.parametrize("mstatus", [8, 0])
def test_a_pending_interrupt_is_taken_once_enabled_and_never_lets_wfi_sleep(mstatus):
    core = BareHart(SLEEPER.format(mie=-1, mstatus=mstatus))
    core.hart.set_pending(0x800)
    assert core.run().hart.state == HALTED
    assert core["mepc"] == (core["before"] if mstatus else 0)


def test_an_interrupt_that_is_withdrawn_is_not_taken():
    core = BareHart("li t0, -1\ncsrw mie, t0\ncsrwi mstatus, 8\n1: j 1b").run(10)
    core.hart.set_pending(0x800)
    core.hart.set_pending(0)
    assert core.run(10).hart.state == RUNNING


def test_a_hart_saved_as_json_at_any_point_ends_the_same():
    source = PROGRAM.format("csrwi mscratch, 3\ncsrwi mcycle, 9\nfmv.w.x f1, a0\nfsqrt.s f2, f1", "ecall")
    expected = BareHart(source).run().hart.save()
    for count in range(expected["instructions"] + 1):
        other = BareHart("csrwi mcontext0, 1").run()
        first = BareHart(source).run(count)
        other.memory.restore(first.memory.save())
        other.hart.restore(json.loads(json.dumps(first.hart.save())))
        assert other.run().hart.save() == expected
