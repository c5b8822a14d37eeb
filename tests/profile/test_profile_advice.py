"""Each program has one problem. The advice must name it, and promise no more than curing it gives."""

import pickle

import pytest

from coralsim import Machine
from coralsim.profile import profile
from tests.profile.bottlenecks import known, loop, profile_of
from tests.support import run_cli

WORDS = "la a0, near; li a1, 64; vsetvli t0, zero, e32, m{}, ta, ma"
# The loop, what sets its pace, the instruction to blame, and the loop with that mended.
PACES = {
    "chain": (
        "vmul.vv v1, v1, v2; vmul.vv v1, v1, v3",
        1,
        "A dependency",
        "vmul.vv v1",
        "vmul.vv v4, v1, v2; vmul.vv v5, v1, v3",
    ),
    "divider": ("vadd.vv v8, v12, v12; vdivu.vv v16, v20, v24", 4, "divider", "vdivu.vv", "vadd.vv v8, v12, v12"),
    "strides": ("vlse32.v v8, (a0), a1; vadd.vv v16, v20, v20", 4, "the LSU", "vlse32.v", "vadd.vv v16, v20, v20"),
    "gather": (
        "vrgather.vv v8, v12, v16; vadd.vv v20, v24, v24",
        4,
        "permutation",
        "vrgather",
        "vadd.vv v20, v24, v24",
    ),
    "products": ("vmul.vx v8, v16, a1; vmul.vx v24, v16, a1", 8, "multipliers", "vmul.vx", "nop; nop"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", PACES)
def test_what_sets_the_pace_of_a_vector_loop(case):
    body, lmul, cause, culprit, mended = PACES[case]
    report, cured = (profile_of(loop(each, 300, WORDS.format(lmul))) for each in (body, mended))
    first = report.findings[0]
    assert cause in first.message and first.evidence.startswith(f"`{culprit}") and "300 trips" in first.evidence
    assert first.cycles == pytest.approx(report.cycles - cured.cycles, rel=0.25)


DOT = "lb t0, 0(a0); lb t1, 1(a0); addi a0, a0, 1; mul t0, t0, t1; add a2, a2, t0"
INDEXING = "mul t0, s11, a1; add t0, t0, a0; lb t1, 0(t0); xor a2, a2, t1"


@pytest.mark.parametrize(
    ("body", "is_named"),
    [(DOT, True), ("flw f0, 0(a0); fmadd.s f2, f0, f0, f2", True), (INDEXING, False), (f"{DOT}; vmv.v.i v1, 0", False)],
)
def test_a_scalar_loop_that_multiplies_and_adds(body, is_named):
    report = profile_of(loop(body, 100, "la a0, near; li a1, 3; vsetvli t0, zero, e8, m1, ta, ma"))
    assert ("scalar_macs" in [each.kind for each in report.findings]) == is_named


def test_a_memory_stall_is_charged_to_its_access():
    body = "lb t0, 0(a0); vle32.v v8, (a0); vmacc.vx v16, t0, v8"
    report = profile_of(loop(body, 20, "la a0, far; vsetvli t0, zero, e32, m8, ta, ma"))
    waits = {each.text.split()[0]: each.cycles_by_cause.get("dram", 0) for each in report.disassembly}
    assert waits["vle32.v"] == pytest.approx(8 * waits["lb"], rel=0.1) and not waits["vmacc.vx"]
    assert "waits for `vle32.v" in report.findings[0].evidence


EXPERIMENTS = {
    "shared_bank": "no bank conflicts",
    "bank_contention": "no bank conflicts",
    "dma_awaited": "transfers free",
    "poll_matrix": "compute free",
    "direct_dram": "fast DRAM",
}


@pytest.mark.slow
@pytest.mark.parametrize("options", [("--fused",), ("--placement", "one-bank"), ("--buffers", "1")])
def test_cycles_at_stake_are_no_more_than_the_what_if_run_saves(tmp_path, options):
    assert run_cli("gemm", 192, 192, 192, *options, "-o", tmp_path / "gemm.s").exit_code == 0
    findings = [each for each in profile(tmp_path / "gemm.s").findings if each.kind in EXPERIMENTS]
    saved = {each.name: each.saved for each in profile(tmp_path / "gemm.s", what_if=True).what_if}
    assert findings and all(each.cycles <= 1.1 * saved[EXPERIMENTS[each.kind]] for each in findings)


LAYERS = """
    li a0, 30; call layer; li a0, 10; call layer; call leaf; mpause
layer: mv s1, ra; 1: call leaf; addi a0, a0, -1; bnez a0, 1b; jr s1
leaf: ret
"""


def test_calls_one_by_one_and_as_a_tree():
    report = profile_of(LAYERS)
    first, second = report.calls_to("layer")
    assert first.cycles + second.cycles == profile_of(LAYERS, function="layer").cycles
    assert first.cycles == pytest.approx(3 * second.cycles, rel=0.1)
    assert [each.function for each in report.calls_from("_start")] == ["layer", "layer", "leaf"]
    paths = [(each.depth, each.function, each.calls) for each in report.call_tree]
    assert paths == [(0, "_start", 1), (1, "layer", 2), (2, "leaf", 40), (1, "leaf", 1)]
    assert "Call tree" in report.text() and "leaf: " in report.html()


def test_a_report_can_be_pickled():
    report = known("poll_dma")
    copy = pickle.loads(pickle.dumps(report))
    assert (copy.to_json(), copy.text(), copy.html()) == (report.to_json(), report.text(), report.html())


def test_the_chips_sram_is_not_called_dram():
    machine = Machine("chip", {"extmem.latency": 9})
    machine.load(loop("lw a1, 0(a0); add a2, a2, a1", 50, "li a0, 0x20000000") + "mpause")
    report = profile(machine, what_if=True)
    assert "reads SRAM" in report.findings[0].message and report.what_if[-1].saved == 50 * 8
