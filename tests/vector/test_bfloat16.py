import random

import ml_dtypes
import numpy as np
import pytest

from coralsim.core import softfloat
from tests.vector import exact
from tests.vector.exact import INVALID, MODES, NAN, SIGNALING_NAN
from tests.vector.programs import elements, mask, prepare, run

BOX = 0xFFFF0000


def singles(seed, count):
    """Finite values, half of them at or beside a tie."""
    generator = random.Random(seed)
    drawn = [exact.random_finite(generator) for _ in range(count)]
    return [a & BOX | 0x8000 + generator.choice((-1, 0, 0, 1)) if index % 2 else a for index, a in enumerate(drawn)]


def narrowed_exactly(a, mode):
    bits, flags = exact.rounded(exact.value_of(a), mode, precision=8) if a & ~exact.SIGN else (a, 0)
    return bits >> 16, flags


def test_narrowing_equals_ml_dtypes():
    operands = np.array([*exact.EDGES, *singles(0, 5000)], np.uint32)
    with np.errstate(all="ignore"):
        reference = operands.view(np.float32).astype(ml_dtypes.bfloat16)
        expected = np.where(np.isnan(reference), NAN >> 16, reference.view(np.uint16))
    assert [softfloat.to_bfloat16(a, 0) & 0xFFFFFFFF for a in operands.tolist()] == expected.tolist()


def test_widening_every_value_equals_ml_dtypes():
    halves = np.arange(1 << 16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        reference = halves.view(ml_dtypes.bfloat16).astype(np.float32)
    signaling = np.isnan(reference) & (halves & 0x40 == 0)
    expected = np.where(np.isnan(reference), NAN, reference.view(np.uint32)) + signaling * np.int64(softfloat.INVALID)
    assert [softfloat.from_bfloat16(half) for half in halves.tolist()] == expected.tolist()


@pytest.mark.parametrize("mode", MODES)
def test_narrowing_and_its_flags_are_exact(mode):
    for a in [*exact.FINITE_EDGES, 0x007F8000, 0x007FC000, 0x7F7F8000, *singles(mode, 300)]:
        result = softfloat.to_bfloat16(a, mode)
        assert (result & 0xFFFFFFFF, result >> 32) == narrowed_exactly(a, mode), a


def test_scalar_conversions_box_and_unbox():
    machine = run(
        "fcvt.bf16.s fa1, fa0, rup; fcvt.s.bf16 fa2, fa1; fcvt.s.bf16 fa3, fa0; frflags a0; fcvt.bf16.s fa5, fa4",
        fa0=0x3F800001,
        fa4=SIGNALING_NAN,
    )
    results = [machine.registers[name] for name in ("fa1", "fa2", "fa3", "a0", "fa5", "fflags")]
    assert results == [BOX | 0x3F81, 0x3F810000, NAN, exact.INEXACT, BOX | 0x7FC0, exact.INEXACT | INVALID]


@pytest.mark.parametrize("mode", MODES)
def test_vector_conversions(mode):
    operands = singles(mode, 32)
    machine = run(
        "vsetvli t0, x0, e16, m4, ta, ma; vfncvtbf16.f.f.w v4, v8; vfwcvtbf16.f.f.v v16, v4",
        v8=np.array(operands, np.uint32),
        frm=mode,
    )
    halves, flags = zip(*(narrowed_exactly(a, mode) for a in operands), strict=True)
    assert elements(machine, 4, np.uint16, 4) == list(halves)
    assert elements(machine, 16, np.uint32, 8) == [half << 16 for half in halves]
    assert machine.registers["fflags"] == np.bitwise_or.reduce(flags)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", ["vv v16, v4", "vf v16, fa0"])
def test_widening_multiply_add_rounds_once(mode, form):
    first, second, sums = (np.array(singles(3 * mode + seed, 32), np.uint32) for seed in range(3))
    if "fa0" in form:
        first[:] = 0x3FAB0000
    machine = run(
        f"vsetvli t0, x0, e16, m4, ta, ma; vfwmaccbf16.{form}, v8",
        v4=(first >> 16).astype(np.uint16),
        v8=(second >> 16).astype(np.uint16),
        v16=sums,
        fa0=BOX | 0x3FAB,
        frm=mode,
    )
    operands = zip((first & BOX).tolist(), (second & BOX).tolist(), sums.tolist(), strict=True)
    results, flags = zip(*(exact.fused(a, b, c, mode) for a, b, c in operands), strict=True)
    assert elements(machine, 16, np.uint32, 8) == list(results)
    assert machine.registers["fflags"] == np.bitwise_or.reduce(flags)


def test_widening_multiply_add_equals_ml_dtypes():
    first, second = np.random.default_rng(0).normal(size=(2, 8)).astype(ml_dtypes.bfloat16)
    sums = np.linspace(-3, 3, 8, dtype=np.float32)
    machine = run("vsetivli x0, 8, e16, m1, ta, ma; vfwmaccbf16.vv v4, v1, v2", v1=first, v2=second, v4=sums)
    # A product of two BF16 values is exact in float32.
    assert elements(machine, 4, np.float32, 2) == (sums + first.astype(np.float32) * second.astype(np.float32)).tolist()


def test_an_unboxed_scalar_factor_is_a_quiet_nan():
    machine = run("vsetivli x0, 1, e16, mf2, ta, ma; vfwmaccbf16.vf v4, fa0, v2", fa0=0x3F80)
    assert (elements(machine, 4, np.uint32), machine.registers["fflags"]) == ([NAN, 0, 0, 0], 0)


@pytest.mark.parametrize(("active", "flags"), [(0, 0), (1, INVALID)])
def test_only_an_active_signaling_nan_raises_invalid(active, flags):
    source = "vsetivli x0, 2, e16, mf2, ta, mu; vfwcvtbf16.f.f.v v4, v2, v0.t"
    machine = prepare(source, v0=mask(1, active), v2=np.array([0x3F80, 0x7F81], np.uint16))
    machine.run()
    assert (elements(machine, 4, np.uint32)[:2], machine.registers["fflags"]) == ([exact.ONE, NAN * active], flags)
