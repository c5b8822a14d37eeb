"""Zfbfmin, which QEMU 7.2 lacks, against ml_dtypes and exact arithmetic."""

import ml_dtypes
import numpy as np
import pytest

from coralsim.core.decoder import decode
from coralsim.core.hart import Hart
from coralsim.isa.operands import ROUNDING_MODES
from coralsim.isa.table import BY_MNEMONIC
from coralsim.memory.memory import Memory

BOX, INEXACT, UNDERFLOW, OVERFLOW, INVALID = 0xFFFF_0000, 1, 2, 4, 16
UPPER_HALVES = [0, 1, 0x7E, 0x7F, 0x80, 0x7F7E, 0x7F7F, *range(0x81, 0x7F7E, 0x123)]
LOWER_HALVES = [0, 1, 0x7FFF, 0x8000, 0x8001, 0xBFFF, 0xC000, 0xFFFF]
FINITE = [sign | upper << 16 | lower for sign in (0, 1 << 31) for upper in UPPER_HALVES for lower in LOWER_HALVES]


def convert(mnemonic, mode, operands):
    hart = Hart(Memory())
    instruction = decode(0, BY_MNEMONIC[mnemonic].encode((1, 2, ROUNDING_MODES[mode])))
    results = []
    for operand in operands:
        hart.f[2], hart.fflags = operand, 0
        hart.execute(instruction)
        results.append((hart.f[1], hart.fflags))
    return results


def test_narrowing_to_nearest_equals_ml_dtypes():
    expected = np.array(FINITE, np.uint32).view(np.float32).astype(ml_dtypes.bfloat16).view(np.uint16)
    assert [value for value, _ in convert("fcvt.bf16.s", "rne", FINITE)] == [BOX | int(half) for half in expected]


@pytest.mark.parametrize("mode", ["rne", "rtz", "rdn", "rup", "rmm"])
def test_narrowing_picks_the_right_neighbour_and_raises_the_right_flags(mode):
    def rounded(magnitude, negative, spare_bits):
        kept, lost = divmod(magnitude, 1 << spare_bits)
        half = 1 << spare_bits - 1
        away = {
            "rne": lost + (kept & 1) > half,
            "rmm": lost >= half,
            "rtz": False,
            "rdn": negative,
            "rup": not negative,
        }
        return kept + bool(lost and away[mode])

    for operand, (value, flags) in zip(FINITE, convert("fcvt.bf16.s", mode, FINITE), strict=True):
        negative, magnitude = divmod(operand, 1 << 31)
        expected = rounded(magnitude, negative, 16)
        # Tininess is judged after rounding to the full eight bits, one more than the largest subnormals have.
        tiny = rounded(magnitude, negative, 15) < 0x100
        inexact = INEXACT | UNDERFLOW * tiny | OVERFLOW * (expected == 0x7F80)
        assert (value, flags) == (BOX | negative << 15 | expected, inexact if operand & 0xFFFF else 0), hex(operand)


def test_narrowing_infinities_and_nans():
    operands = [0x7F80_0000, 0xFF80_0000, 0xFFC1_2345, 0x7F80_0001]
    expected = [(BOX | 0x7F80, 0), (BOX | 0xFF80, 0), (BOX | 0x7FC0, 0), (BOX | 0x7FC0, INVALID)]
    assert convert("fcvt.bf16.s", "rtz", operands) == expected


def test_widening_is_exact_and_an_unboxed_operand_is_nan():
    halves = [sign | half for sign in (0, 0x8000) for half in (*UPPER_HALVES, 0x7F80)]
    expected = np.array(halves, np.uint16).view(ml_dtypes.bfloat16).astype(np.float32).view(np.uint32)
    assert convert("fcvt.s.bf16", "rne", [BOX | half for half in halves]) == [(value, 0) for value in expected]
    nans = convert("fcvt.s.bf16", "rne", [BOX | 0xFFC1, BOX | 0x7F81, 0x3F80])
    assert nans == [(0x7FC0_0000, 0), (0x7FC0_0000, INVALID), (0x7FC0_0000, 0)]
