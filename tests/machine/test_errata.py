"""Each case in which the chip goes wrong ends the run, and nothing near it does."""

import pytest

from coralsim import Machine
from coralsim.check import check
from coralsim.core import errata
from tests.machine.errata_cases import BYTES, CASES, HANDLED, WORDS, masked, moved, port, steps, whole
from tests.support import run_cli

LATER = {"core.revision": "later"}
SOFTWARE_INTERRUPT = (
    "li s1, 1; la t0, 1f; csrw mtvec, t0; csrwi mie, 8; csrsi mstatus, 8; lui a0, 8192; sw s1, 0(a0); wfi; 1:"
)
each_erratum = pytest.mark.parametrize("erratum", CASES, ids=lambda each: each.case)


def loaded(body, preset="chip", settings=None, **options):
    machine = Machine(preset, settings, **options)
    machine.load(whole(body))
    return machine


def run(body, preset="chip", settings=None, checked=False, **options):
    machine = loaded(body, preset, settings, **options)
    if checked:
        check(machine)
    return machine.run(50_000)


def found(result):
    return [(each.details["case"], each.severity) for each in result.diagnostics if each.kind == "erratum"]


def test_every_erratum_that_can_end_a_run_has_cases():
    assert set(CASES) == {each for each in errata.ERRATA if each.gravity != errata.DOUBTFUL}


@each_erratum
@pytest.mark.parametrize("checked", [False, True])
def test_it_ends_the_run_on_the_chip(erratum, checked):
    for body in CASES[erratum].wrong:
        result = run(body, checked=checked)
        assert (result.status, found(result)) == ("fault", [(erratum.case, "error")]), body
        assert erratum.remedy in result.reason


@each_erratum
def test_near_misses_and_the_way_round_raise_no_alarm(erratum):
    for body in CASES[erratum].sound:
        for result in run(body), run(body, checked=True), run(body, "coralnpu", checked=True):
            assert result.ok and not found(result), body


@each_erratum
def test_other_machines_warn_and_only_when_checked(erratum):
    body = CASES[erratum].wrong[0]
    assert found(run(body, "coralnpu", checked=True))[0] == (erratum.case, "warning")
    assert not found(run(body, "coralnpu"))


@each_erratum
def test_the_later_core_has_only_those_that_upstream_has_not_fixed(erratum):
    for body in CASES[erratum].wrong:
        result = run(body, settings=LATER)
        assert found(result) == ([] if erratum.is_fixed else [(erratum.case, "error")]), body
        assert "later core" in result.assumptions


@each_erratum
def test_a_functional_run_sees_all_that_need_no_cycles(erratum):
    expected = ("possible-float-port", "warning") if erratum is errata.FLOAT_PORT else (erratum.case, "error")
    assert found(run(CASES[erratum].wrong[0], functional=True)) == [expected]


@each_erratum
def test_a_snapshot_on_the_way_loses_nothing(erratum, tmp_path):
    body = CASES[erratum].wrong[0]
    expected, machine = run(body), loaded(body)
    machine.step(expected.instructions - 1)
    machine.snapshot().save(tmp_path / "before.zip")
    resumed = Machine.from_snapshot(tmp_path / "before.zip").run(50_000)
    assert (resumed.reason, resumed.cycles) == (expected.reason, expected.cycles)


# Each is harmless until s2, which counts down, is 0.
HOT_LOOPS = {
    errata.FLOAT_PORT: (WORDS, "seqz a0, s2; fmv.w.x f1, a0; fmul.s f3, f1, f1; vfmv.v.f v2, f2"),
    errata.UNSIGNED_MOVE: (BYTES, "addi a0, s2, -1; srai a0, a0, 31; vmv.s.x v1, a0; vmv.x.s a1, v1; sw a1, 0(s1)"),
    errata.UNBOXED_SCALAR: (
        "vsetivli zero, 4, e16, m1, tu, mu;",
        "seqz a0, s2; addi a0, a0, -1; fmv.w.x f0, a0; vfwmaccbf16.vf v2, f0, v1",
    ),
    errata.COLLIDING_STORE: (WORDS, "snez a0, s2; slli a0, a0, 2; ori a0, a0, 2; vsse32.v v1, (s1), a0"),
    errata.LEFT_OVER_MASK: (
        "",
        "snez a0, s2; addi a0, a0, 12; vsetvli zero, a0, e32, m4, tu, mu; vle32.v v8, (s0), v0.t; vse32.v v8, (s1)",
    ),
    errata.SHORT_GATHER: ("", "snez a0, s2; addi a0, a0, 2; vsetvli zero, a0, e32, m1; vluxei32.v v8, (s0), v4"),
    errata.RESERVED_TYPE: ("", "seqz a0, s2; slli a0, a0, 9; vsetvl zero, s0, a0"),
}


@pytest.mark.parametrize("erratum", HOT_LOOPS, ids=lambda each: each.case)
def test_the_fast_way_through_a_loop_does_not_miss_it(erratum):
    setup, trip = HOT_LOOPS[erratum]
    machine = loaded(f"{setup} li s2, 300\n.p2align 4\n1: addi s2, s2, -1; {trip}; bnez s2, 1b")
    assert found(machine.run()) == [(erratum.case, "error")] and machine.registers["s2"] == 0


def test_a_difference_is_blamed_on_its_source_and_stops_where_it_is_used():
    machine = loaded(f"{BYTES}\nmove: vmv.x.s a0, v1; addi a1, a0, 1\nuse: sw a1, 0(s1)")
    (finding,) = machine.run().diagnostics
    assert (finding.pc, machine.pc) == (machine.address_of("move"), machine.address_of("use"))
    assert machine.read_bytes("out", 4) == bytes(4)


@pytest.mark.parametrize(("rest", "is_wrong"), [("", True), ("sext.b a0, a0", False), ("sb a0, 0(s0)", False)])
def test_a_function_must_not_return_the_difference(rest, is_wrong):
    machine = loaded(f"f: la s0, data; {moved(rest)}; ret")
    assert found(machine.call("f")) == [("vmv-x-s-sign", "error")] * is_wrong


@pytest.mark.parametrize(
    ("body", "case"),
    [
        ("flh f0, 0(s0)", "half-access"),
        (f"{BYTES} csrwi vstart, 1; vadd.vv v1, v2, v3", "vstart-stays"),
        (masked(12, "vadd.vv v8, v8, v8"), "masked-load-tail"),
    ],
)
def test_what_is_left_amiss_at_the_end_counts(body, case):
    assert found(run(body)) == found(loaded(f"f: la s0, data; {body}; ret").call("f")) == [(case, "error")]


def test_a_functional_run_warns_only_of_the_instruction_straight_after():
    assert run(port("fmul.s f3, f1, f1"), functional=True).ok
    assert not found(run(port(f"fdiv.s f3, f1, f1; {steps(1)}"), functional=True))


def test_a_late_trap_that_is_not_resumed_is_a_warning_or_the_fault_itself():
    source = "la t0, 1f; csrw mtvec, t0; sw a0, 64(zero); addi a1, a1, 1; 1: {}"
    halting = run(source.format("mpause"))
    assert halting.ok and found(halting) == [("late-trap", "warning")]
    assert [each.kind for each in run(source.format("ebreak")).diagnostics] == ["store-access-fault"]


@pytest.mark.parametrize(
    ("body", "assumption"),
    [
        (f"{HANDLED} sw a0, 64(zero)", "memory faults"),
        (CASES[errata.STALE_START].sound[0], "vstart"),
        (SOFTWARE_INTERRUPT, "interrupts"),
    ],
)
def test_what_is_not_timed_as_on_the_rtl_is_named(body, assumption):
    assert assumption in run(body).assumptions
    assert run("lw a0, 0(s0)").assumptions == ()


@pytest.mark.parametrize(
    ("silence", "status"), [("erratum", 0), ("erratum@half.s:2", 0), ("@half.s", 0), ("erratum@half.s:1", 1)]
)
def test_a_kind_or_a_place_can_be_silenced(tmp_path, silence, status):
    (tmp_path / "half.s").write_text(whole("flh f0, 0(s0)"))
    assert run_cli("run", tmp_path / "half.s", "--machine", "chip", "--check", "--silence", silence).exit_code == status


def test_a_hang_cannot_be_silenced():
    machine = loaded(CASES[errata.EMPTY_VECTOR].wrong[0])
    check(machine).silence("erratum")
    assert machine.run().status == "fault"


@pytest.mark.parametrize(
    ("preset", "settings", "expected"), [("chip", None, 0x7E), ("chip", LATER, 0x06), ("coralnpu", None, 0x06)]
)
def test_mask_logic_goes_on_into_the_tail_as_on_the_rtl(preset, settings, expected):
    machine = loaded(f"{BYTES} vsetivli zero, 3, e8, m1, tu, mu; vmnot.m v2, v1; vsm.v v2, (s1)", preset, settings)
    assert machine.run().ok and machine.read_bytes("out", 1)[0] == expected


@pytest.mark.parametrize(
    ("access", "offset", "kind"),
    [("vtle32", 1, "misaligned-load"), ("vtse32", 2, "misaligned-store"), ("vtle16", 2, None), ("vtse8", 1, None)],
)
def test_a_tile_access_must_be_aligned(access, offset, kind):
    body = f"msetmtypei e32, w1; li t0, 4; msettn zero, t0; addi a0, s0, {offset}; {access} zero, (a0)"
    assert [each.kind for each in run(body, "chip-vme").diagnostics] == [kind] * (kind is not None)
