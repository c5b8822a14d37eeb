"""The CSR set, with the values that the RTL's Csr.scala gives."""

import pytest

from coralsim.core.csr_file import NO_SUCH_CSR, read_csr
from coralsim.core.hart import HALTED, Hart
from coralsim.memory.memory import Memory
from tests.core.bare_hart import BareHart

ALL = 0xFFFF_FFFF
SCRATCH = (0x305, *range(0x340, 0x344), 0x7A2, *range(0x7B0, 0x7B4), *range(0x7C0, 0x7C8), 0x7E0, 0x7E1)
READ_ONLY_ZERO = (0x310, 0x344, 0x7A0, 0xC20, 0xC23, 0xF12, 0xF13, 0xF14, *range(0xFC0, 0xFD8, 4))
COUNTERS = (0xB00, 0xB02, 0xB80, 0xB82)
# Each CSR at reset, and after all ones were written.
EXPECTED = {
    **dict.fromkeys(SCRATCH, (0, ALL)),
    **dict.fromkeys(READ_ONLY_ZERO, (0, 0)),
    0x001: (0, 0x1F),
    0x002: (0, 7),
    0x003: (0, 0xFF),
    0x008: (0, 127),
    0x009: (0, 1),
    0x00A: (0, 3),
    0x300: (0x3A00, 0x3A88),
    0x301: (0x4020_1120, 0x4020_1120),
    0x304: (0, 0x888),
    0x7A1: (0x6000_0000, 0x6800_1044),
    0x7A4: (0x0100_0040, 0x0100_0040),
    0xC21: (0x8000_0000, 0x8000_0000),
    0xC22: (16, 16),
    0xF11: (0x426, 0x426),
}


def test_exactly_the_rtls_csrs_exist():
    hart = Hart(Memory())
    assert {number for number in range(4096) if read_csr(hart, number) != NO_SUCH_CSR} == {*EXPECTED, *COUNTERS}


@pytest.mark.parametrize("number", EXPECTED, ids=hex)
def test_reset_value_and_writable_bits(number):
    core = BareHart(f"li t0, -1\ncsrrw a0, {number}, t0\ncsrr a1, {number}\nmpause").run()
    assert core.hart.state == HALTED
    assert tuple(core.values("a0 a1")) == EXPECTED[number]


def test_set_and_clear_return_the_old_value_even_into_their_source():
    core = BareHart("""
        csrwi mscratch, 0b0110
        li a0, 0b1001
        csrrs a0, mscratch, a0
        csrrci a1, mscratch, 0b0101
        csrrsi a2, mscratch, 0
    """).run()
    assert core.values("a0 a1 a2") == [0b0110, 0b1111, 0b1010]


def test_counters_count_what_came_before():
    assert BareHart("nop\nnop\ncsrr a0, minstret\ncsrr a1, mcycle\ncsrr a2, minstret").run().values("a0 a1 a2") == [
        2,
        3,
        4,
    ]


@pytest.mark.parametrize("counter", ["mcycle", "minstret"])
def test_a_written_counter_goes_on_from_that_value_and_carries_into_its_high_half(counter):
    core = BareHart(f"""
        li t0, -2
        csrwi {counter}h, 7
        csrw {counter}, t0
        csrr a0, {counter}
        csrr a1, {counter}h
        csrr a2, {counter}
        csrr a3, {counter}h
    """).run()
    assert core.values("a0 a1 a2 a3") == [ALL - 1, 7, 0, 8]
