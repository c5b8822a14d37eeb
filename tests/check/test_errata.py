"""Each case in which the chip breaks, beside one that differs from it by little and is sound."""

import pytest

from coralsim import Machine
from coralsim.check import check
from coralsim.core import errata
from tests.support import run_cli

BYTES = "vsetivli zero, 8, e8, m1, ta, ma;"
FLOATS = "li a0, {}; fcvt.s.w f0, a0; li a0, {}; fcvt.s.w f1, a0;"
INDEXED = "vsetivli zero, {}, e32, m1, ta, ma; vmv.v.i v4, 0; vmv.v.i v8, 0; {} v8, (s0), v4"
MASKED = "vsetivli zero, {}, e32, m4, ta, mu; vmv.v.i v0, -1; vmv.v.i v8, 0; vle32.v v8, (s0), v0.t"
FLAGS = "vsetivli zero, 4, e32, m1, ta, ma; vid.v v1; vfcvt.f.x.v v1, v1; {} v2, v1, v1; frflags a0"
HANDLER = "la t0, 1f; csrw mtvec, t0; li a0, 0x50000000; {} a0, 0(a0); 1:"
SOFTWARE_INTERRUPT = (
    "li s1, 1; la t0, 1f; csrw mtvec, t0; csrwi mie, 8; csrsi mstatus, 8; lui a0, 8192; sw s1, 0(a0); wfi; 1:"
)
HANGS = {
    errata.EMPTY_VECTOR: tuple(f"vsetivli zero, {vl}, e8, m1, ta, ma; vadd.vv v1, v2, v3" for vl in (0, 1)),
    errata.PAST_THE_END: tuple(f"{BYTES} csrwi vstart, {start}; vadd.vv v1, v2, v3" for start in (8, 0)),
    errata.ILLEGAL_VECTOR: tuple(f"{BYTES} vwadd.vv {vd}, v4, v5" for vd in ("v1", "v2")),
    errata.WHOLE_WITHOUT_TYPE: ("vl1re8.v v1, (s0)", f"{BYTES} vl1re8.v v1, (s0)"),
    errata.HALF_CONVERSION: (
        "vsetivli zero, 4, e16, m1, ta, ma; vfwcvt.f.x.v v2, v1",
        "vsetivli zero, 4, e32, m1, ta, ma; vfcvt.f.x.v v2, v1",
    ),
    errata.SHORT_SCATTER: tuple(INDEXED.format(vl, "vsuxei32.v") for vl in (2, 3)),
    errata.FENCE_TSO: ("fence.tso", "fence rw, rw"),
}
WRONG = {
    errata.SHORT_GATHER: tuple(INDEXED.format(vl, "vluxei32.v") for vl in (2, 3)),
    errata.UNSIGNED_MOVE: tuple(f"{BYTES} vmv.v.i v1, {value}; vmv.x.s a0, v1" for value in (-3, 3)),
    errata.HALF_ACCESS: ("flh f0, 0(s0)", "flw f0, 0(s0)"),
    errata.STALE_START: tuple(f"{BYTES} csrwi vstart, {start}; vadd.vv v1, v2, v3" for start in (1, 0)),
    errata.LATE_TRAP: (HANDLER.format("sw"), HANDLER.format("lw")),
    errata.LOW_QUOTIENT: tuple(FLOATS.format(a, 3) + "fdiv.s f2, f0, f1" for a in (7, 6)),
    errata.LEFT_OVER_MASK: (MASKED.format(12), MASKED.format(13)),
    errata.SILENT_FLAGS: (FLAGS.format("vfdiv.vv"), FLAGS.format("vfadd.vv")),
}
CASES = HANGS | WRONG


def whole(body):
    return f"la s0, data\n{body}\n mpause\n .data\ndata: .zero 256\n"


def run(body, preset, checked=True):
    machine = Machine(preset)
    machine.load(whole(body))
    if checked:
        check(machine)
    return machine.run(10_000)


def found(result):
    return [each for each in result.diagnostics if each.kind == "erratum"]


def test_every_erratum_has_a_case():
    assert set(CASES) == {each for each in vars(errata).values() if isinstance(each, errata.Erratum)}


@pytest.mark.parametrize("erratum", CASES, ids=lambda each: each.case)
def test_the_case_is_reported_and_the_near_miss_is_not(erratum):
    case, near_miss = CASES[erratum]
    for preset, severity in ("chip", "warning" if erratum.is_doubt else "error"), ("coralnpu", "warning"):
        (finding,) = found(run(case, preset))
        assert finding.severity == severity and erratum.remedy in finding.message
        sound = run(near_miss, preset)
        assert sound.ok and not found(sound)


@pytest.mark.parametrize("erratum", CASES, ids=lambda each: each.case)
def test_only_a_hang_ends_an_unchecked_run_and_only_on_the_chip(erratum):
    result = run(CASES[erratum][0], "chip", checked=False)
    assert (result.status == "fault") == bool(found(result)) == (erratum in HANGS)
    assert not found(run(CASES[erratum][0], "coralnpu", checked=False))


@pytest.mark.parametrize(
    ("body", "assumption"),
    [
        (HANDLER.format("lw"), "memory faults"),
        (WRONG[errata.STALE_START][0], "vstart"),
        (SOFTWARE_INTERRUPT, "interrupts"),
    ],
)
def test_what_is_not_timed_as_on_the_rtl_is_named(body, assumption):
    assert assumption in run(body, "chip", checked=False).assumptions
    assert run("lw a0, 0(s0)", "chip", checked=False).assumptions == ()


@pytest.mark.parametrize(
    ("silence", "status"), [("erratum", 0), ("erratum@half.s:2", 0), ("@half.s", 0), ("erratum@half.s:1", 1)]
)
def test_a_kind_or_a_place_can_be_silenced(tmp_path, silence, status):
    (tmp_path / "half.s").write_text(whole("flh f0, 0(s0)"))
    assert run_cli("run", tmp_path / "half.s", "--machine", "chip", "--check", "--silence", silence).exit_code == status
