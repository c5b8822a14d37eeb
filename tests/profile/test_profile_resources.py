"""Units, bytes, the roofline and the experiments, against counts made by hand and against plain runs."""

import pytest

from coralsim import Machine
from coralsim.profile import Comparison, profile
from tests.profile.bottlenecks import (
    BANKS,
    BY_CAUSE,
    START_DMA,
    WAIT_DMA,
    known,
    loop,
    machine_with,
    multiply,
    profile_of,
)
from tests.support import ROOT, outside_program


@pytest.mark.parametrize(
    ("mnemonic", "bits", "peak"), [("vmacc", 8, 32), ("vwmacc", 8, 16), ("vwmul", 16, 8), ("vfmacc", 32, 8)]
)
def test_a_saturated_vector_unit_comes_close_to_the_stated_peak(mnemonic, bits, peak):
    body = "".join(f"{mnemonic}.vv v{destination}, v0, v4\n" for destination in (8, 16, 24))
    use = profile_of(loop(body, 20, f"vsetvli t0, zero, e{bits}, m4, ta, ma")).macs["vector"]
    assert (use.macs, use.peak_per_cycle) == (20 * 3 * 4 * 128 // bits, peak)
    assert 0.9 < use.utilisation <= 1


def test_the_cores_bytes_by_region():
    report = profile_of("""
        la a0, near; la a1, far
        lb t0, 0(a0); sh t0, 0(a0); flw f0, 0(a1); lw t0, 0(zero)
        vsetivli zero, 5, e16, m1, ta, ma
        vle16.v v8, (a1); vlseg2e8.v v8, (a0); vs2r.v v8, (a1)
        li t0, 0b101; vmv.s.x v0, t0; li t0, 64; vsse16.v v8, (a0), t0, v0.t
        vsetivli zero, 3, e32, m1, ta, ma; vmv.v.x v4, a1; vluxei32.v v8, (zero), v4
    """)
    by_core = {region: tuple(agents["core"].values()) for region, agents in report.bytes_by_region.items()}
    assert by_core == {"ITCM": (4, 0), "DTCM": (1 + 10, 2 + 4), "EXTMEM": (4 + 10 + 12, 32), "DDR": (0, 0)}


def test_the_roofline_of_a_fetch_and_a_product():
    report = profile_of(START_DMA + WAIT_DMA + multiply(1), {"dram.latency": 48})
    roof = report.roofline
    assert (roof.unit, roof.operations, roof.dram_bytes) == ("matrix", 2 * 16 * 16 * 128, 4096)
    assert (roof.operations_per_byte, roof.ridge) == (16, 512 / (256 / (48 + 16)))
    assert report.macs["matrix"].utilisation == pytest.approx(128 / report.cycles)
    assert 0.7 < report.dram.utilisation < 1 and roof.roof == "bandwidth"
    assert roof.operations_per_cycle < roof.attainable_operations_per_cycle == 16 * 4


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        (START_DMA + multiply(6, b=BANKS[3]) + WAIT_DMA, "compute"),
        (START_DMA + multiply(1, b=BANKS[3]) + WAIT_DMA, "bandwidth"),
        (START_DMA + WAIT_DMA + multiply(3), "synchronisation"),
        (BY_CAUSE["dram"], "bandwidth"),
        (BY_CAUSE["operand"], "compute"),
    ],
    ids=range(5),
)
def test_the_limit(body, limit):
    assert profile_of(body).roofline.limit == limit


def test_what_if_equals_plain_runs_with_those_settings():
    body = START_DMA + WAIT_DMA + multiply(1, b=BANKS[0]) + "la a0, far; lw a0, 0(a0)"
    report = profile_of(body, {"dram.latency": 30}, what_if=True)
    assert [each.name for each in report.what_if] == [
        "transfers free",
        "compute free",
        "no bank conflicts",
        "fast DRAM",
    ]
    for each in report.what_if:
        plain = machine_with(body, {"dram.latency": 30, **each.settings}).run()
        assert (each.cycles, each.saved) == (plain.cycles, report.cycles - plain.cycles) and each.saved > 0


def test_what_if_keeps_the_inputs_and_the_picked_function():
    body = f"call copy; call copy; {BY_CAUSE['csr']} mpause\ncopy: {START_DMA} {WAIT_DMA} ret"
    machine = machine_with(body)
    machine.write("fetch_4k+8", (1024).to_bytes(4, "little"))
    report = profile(machine, function="copy", what_if=True)
    free = report.what_if[0]
    assert report.dram.bytes == 2048 and free.cycles < 50
    assert free.saved == pytest.approx(report.busy_cycles["dma"], abs=12)


def test_a_what_if_run_that_ends_otherwise_claims_no_saving():
    report = profile_of(START_DMA + "csrr t0, DMA_COMPLETED; beqz t0, 1f; ebreak\n1:", what_if=True)
    assert (report.what_if[0].status, report.what_if[0].saved) == ("fault", None)
    assert "not comparable" in report.text()
    assert profile_of(BY_CAUSE["poll_dma"], what_if=True, max_cycles=300).what_if[0].saved is None


def test_a_comparison_claims_no_speedup_for_a_run_that_failed():
    fast, slow = known("poll_matrix"), known("bank_conflict")
    assert Comparison(slow, fast).speedup == slow.cycles / fast.cycles
    assert Comparison(slow, fast).to_json()["difference"]["cycles_by_cause"]["bank_conflict"] == -512
    failed = Comparison(slow, profile_of("ebreak"))
    assert failed.speedup is None and "not both runs halted" in failed.text()


@pytest.mark.slow
def test_the_timeline_keeps_its_size_and_its_sums_however_long_the_run():
    report = profile_of(BY_CAUSE["sleep"], {"dma.interrupt": True, "dram.latency": 100_000})
    timeline = report.to_json()["timeline"]
    assert report.cycles > 1_600_000 and 512 <= len(timeline["dma"]) <= 1024
    assert sum(timeline["dma"]) == report.result.dma_busy_cycles and max(timeline["dma"]) == timeline["bucket_cycles"]


@pytest.mark.slow
def test_the_serial_gemm_waits_on_the_dma_and_the_double_buffered_one_overlaps():
    outside_program("clang")
    serial, double = (
        profile(ROOT / "firmware" / "examples" / f"gemm_{name}.c") for name in ("serial", "double_buffered")
    )
    assert (serial.bottleneck, serial.time.overlap, serial.roofline.limit) == ("poll_dma", "serial", "synchronisation")
    assert serial.findings[0].message == "The DMA is awaited straight after its start."
    assert "waiting on the DMA" in serial.text() and "dma_wait_all();" in serial.text()
    assert double.time.overlap == "overlapped" and double.time.hidden_share > 0.5 > 0.05 > serial.time.hidden_share
    assert "overlapped" in double.text() and "dma_awaited" not in [each.kind for each in double.findings]
    assert {"main", "gemm", "gemm_kernel"} <= {each.name for each in double.functions}


@pytest.mark.slow
def test_a_program_that_links_and_never_returns_stays_bounded():
    machine = Machine()
    machine.load("_start: jal again\nagain: jal _start\n")
    report = profile(machine, max_cycles=1_000_000)
    assert report.cycles == 1_000_000 == max(each.inclusive for each in report.functions)
