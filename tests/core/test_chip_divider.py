"""The chip's scalar divider, against what the RTL gave where that is not what IEEE 754 says."""

import pytest

from coralsim import Machine
from coralsim.check import check

# The instruction, its operands, the rounding mode, and the RTL's result and flags.
MEASURED = [
    ("fdiv.s", 0xC2978A4F, 0x3D240000, 0, 0xC4EC8CF8, 0x00),
    ("fdiv.s", 0x000295EF, 0x3F800000, 0, 0x000295EF, 0x02),
    ("fdiv.s", 0x00000008, 0xFE0E5142, 1, 0x80000000, 0x02),
    ("fdiv.s", 0x56CE0EB2, 0xFF800000, 1, 0x80000000, 0x04),
    ("fdiv.s", 0x3C9AB24F, 0x00000078, 0, 0x7F800000, 0x04),
    ("fdiv.s", 0x80000000, 0x80000000, 3, 0x7FC00000, 0x18),
    ("fdiv.s", 0x3F1C0000, 0x3FBF422F, 0, 0x3ED0CE6E, 0x01),
    ("fdiv.s", 0x00FFFFFF, 0x40000000, 0, 0x00000000, 0x03),
    ("fdiv.s", 0x60F0101D, 0x00000001, 1, 0x7F800000, 0x04),
    ("fdiv.s", 0x3F000000, 0xC24449F2, 2, 0xBC26F00A, 0x00),
    ("fdiv.s", 0x117D4E4E, 0x00328319, 2, 0x512078E3, 0x01),
    ("fdiv.s", 0xA89D80CB, 0x422C0000, 2, 0xA5EA6C57, 0x01),
    ("fdiv.s", 0x00001517, 0xEEEA47BA, 2, 0x80000000, 0x02),
    ("fdiv.s", 0xA55A44FC, 0xF94F6D20, 2, 0x00000001, 0x03),
    ("fdiv.s", 0x0000000A, 0xC26DE918, 2, 0x80000000, 0x03),
    ("fdiv.s", 0x3F800000, 0x00000004, 2, 0x7F800000, 0x04),
    ("fdiv.s", 0x432712D7, 0x39513C9C, 3, 0x494C69E2, 0x00),
    ("fdiv.s", 0xF919C8B5, 0x3CCB314A, 3, 0xFBC1C032, 0x01),
    ("fdiv.s", 0x3F62FE89, 0x3F800001, 3, 0x3F62FE87, 0x01),
    ("fdiv.s", 0x0000001F, 0x7F7FFFFF, 3, 0x00000000, 0x02),
    ("fdiv.s", 0x00000077, 0xBEEC0000, 3, 0x80000103, 0x03),
    ("fdiv.s", 0x0000006A, 0x3FC9FB28, 3, 0x00000043, 0x03),
    ("fdiv.s", 0xBF800000, 0x00000001, 3, 0xFF800000, 0x04),
    ("fdiv.s", 0x3FB38724, 0xE9A87C53, 4, 0x9588638E, 0x01),
    ("fdiv.s", 0x00FFFFFF, 0xC0F44B01, 4, 0x80218893, 0x03),
    ("fsqrt.s", 0x000013AE, 0x00000000, 0, 0x1D48C231, 0x00),
    ("fsqrt.s", 0x7F800000, 0x00000000, 1, 0x7F800000, 0x04),
    ("fsqrt.s", 0x3D674B7A, 0x00000000, 0, 0x3E735586, 0x01),
    ("fsqrt.s", 0x44E6D46E, 0x00000000, 2, 0x422BE3E0, 0x01),
    ("fsqrt.s", 0x3E5FF1B4, 0x00000000, 3, 0x3EEF6FAC, 0x00),
    ("fsqrt.s", 0x3E48EC0A, 0x00000000, 3, 0x3EE2CB8E, 0x01),
    ("fsqrt.s", 0x000166F7, 0x00000000, 4, 0x1E565A8A, 0x01),
]


def divide(preset, mnemonic, a, b, mode, checked=False):
    operands = "f0, f1" if mnemonic == "fdiv.s" else "f0"
    machine = Machine(preset)
    machine.load(
        f"li a0, {a}; fmv.w.x f0, a0; li a0, {b}; fmv.w.x f1, a0; fsrmi {mode}\n"
        f"{mnemonic} f2, {operands}; fmv.x.w a0, f2; frflags a1; mpause"
    )
    if checked:
        check(machine)
    result = machine.run()
    assert result.ok
    return machine.hart.read_x(10), machine.hart.read_x(11), [each.details["case"] for each in result.diagnostics]


def test_the_chip_presets_give_the_value_of_the_rtl_and_the_others_do_not():
    for *case, value, flags in MEASURED:
        assert divide("chip", *case) == (value, flags, []) != divide("coralnpu", *case), case


@pytest.mark.parametrize("preset", ["chip", "coralnpu"])
def test_the_checker_warns_where_the_value_differs(preset):
    for *case, value, _ in MEASURED[::3]:
        differs = divide("coralnpu", *case)[0] != value
        assert divide(preset, *case, checked=True)[2] == ["inexact-division"] * differs
