"""Faults that users reported in other simulators. Each program checks itself, and ends in ebreak on a wrong value."""

from pathlib import Path

import pytest

from coralsim.machine import Machine

PROGRAMS = sorted(Path(__file__).parent.glob("*.s"))


@pytest.mark.parametrize("functional", [False, True], ids=["timed", "functional"])
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_the_program_passes_its_own_checks(path, functional):
    machine = Machine(functional=functional)
    machine.load(path)
    result = machine.run()
    assert result.ok, result.reason


def test_a_wrong_value_would_be_noticed():
    machine = Machine()
    machine.load((PROGRAMS[0].parent / "division_edges.s").read_text().replace("expect a0, 41", "expect a0, 42"))
    assert machine.run().status == "fault"


@pytest.mark.parametrize("value", [0x7FF, 0x800, 0xFFF, 0x12345800, 0x7FFFF800, 0x7FFFFFFF, 0x80000000, 0xFFFFF7FF])
def test_li_and_hi_lo_carry_into_the_upper_part(value):
    machine = Machine()
    machine.load(f"li a0, {value}\nlui a1, %hi({value})\naddi a1, a1, %lo({value})\n")
    assert machine.run().ok
    assert [machine.hart.x[number] for number in (10, 11)] == [value, value]


@pytest.mark.parametrize(
    ("setup", "reason"), [("", "run vsetvli first"), ("vsetvli t0, zero, e64, m1, ta, ma", "SEW=64")]
)
def test_a_vector_instruction_under_vill_says_why(setup, reason):
    machine = Machine()
    machine.load(f"{setup}\nvadd.vv v1, v2, v3\n")
    result = machine.run()
    assert result.status == "fault"
    assert reason in " ".join([result.reason, *(diagnostic.message for diagnostic in result.diagnostics)])
