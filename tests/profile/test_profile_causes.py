"""Each cause is named where it is the bottleneck, and every cycle is counted once."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim import Machine, Observer
from coralsim.events import DMA, MATRIX
from coralsim.profile import profile
from coralsim.profile.session import profile_with
from coralsim.timing import causes
from tests.engines.guests import timings
from tests.profile.bottlenecks import (
    BANKS,
    BY_CAUSE,
    ENABLE_WAKING,
    MAPPED_COPY,
    START_DMA,
    WAIT_DMA,
    WAIT_MATRIX,
    known,
    loop,
    machine_with,
    multiply,
    profile_of,
    set_matrix,
)
from tests.support import ROOT

# A little of everything: both engines at once, in shared banks, beside the LSU, the vector unit and DRAM.
_MIXED = f"""
    {set_matrix(b=BANKS[0] + 0x800, o=BANKS[1], n=20, k=24)}
    li s10, TRIPS
7:  la t0, short; csrw DMA_DESC_ADDR, t0; csrwi DMA_CTRL, START; csrwi DMA_CTRL, START
    csrwi KISA, START
    call work
    {WAIT_MATRIX} {WAIT_DMA}
    call work
    addi s10, s10, -1; bnez s10, 7b
    mpause
work:
    la a0, far; lw a1, 0(a0); la a0, near; vsetvli t0, zero, e8, m2, ta, ma
    {loop("vle8.v v8, (a0); vmacc.vv v4, v8, v8; sw a1, 0(a0)", 3)}
    ret
    .data
    .balign 32
short: .word far, 0x12000, 300, 0, 0, 0, 0, 0
    .text
"""
SHORT, LONG = (_MIXED.replace("TRIPS", trips) for trips in ("1", "100"))


def assert_adds_up(report, cycles):
    time = report.time
    assert report.cycles == sum(report.cycles_by_cause.values()) == cycles
    assert time.compute + time.transfer + time.waiting == time.total == cycles
    assert sum(each.exclusive for each in report.functions) == sum(each.cycles for each in report.labels) == cycles
    assert all(each.exclusive <= each.inclusive <= cycles for each in report.functions)
    assert min(*report.cycles_by_cause.values(), time.compute, time.transfer, time.waiting, time.hidden) >= 0
    assert all(0 <= busy <= cycles for busy in report.busy_cycles.values())


def test_there_is_a_program_for_every_cause():
    assert set(BY_CAUSE) == set(causes.NAMES)


@pytest.mark.parametrize("cause", BY_CAUSE)
def test_the_known_bottleneck_is_named(cause):
    report = known(cause)
    assert report.result.ok and report.bottleneck == cause
    assert_adds_up(report, report.result.cycles)
    assert bool(report.findings) == (cause != "dispatch")


class Stalls(Observer):
    def __init__(self):
        super().__init__()
        self.cycles = dict.fromkeys(causes.NAMES[1 : causes.POLL_DMA], 0)
        self.on_dram = set()
        self.began = {}
        self.busy = {DMA: set(), MATRIX: set()}

    def on_job_begin(self, cycle, job):
        self.began[job.engine] = cycle

    def on_job_end(self, cycle, job):
        self.busy[job.engine].update(range(self.began[job.engine], cycle))

    def on_stall(self, cycle, pc, cause, cycles):
        self.cycles[causes.NAMES[cause]] += cycles
        if cause == causes.DRAM:
            self.on_dram.update(range(cycle, cycle + cycles))


@pytest.mark.parametrize("cause", ["branch", "dram", "vector_queue", "dma_queue"])
def test_stalls_are_the_timing_models_own(cause):
    machine, stalls = machine_with(BY_CAUSE[cause]), Stalls()
    machine.attach(stalls)
    machine.run()
    assert {name: known(cause).cycles_by_cause[name] for name in stalls.cycles} == stalls.cycles


@pytest.mark.slow
@settings(max_examples=8)
@given(timings)
def test_watching_moves_no_cycle_and_busy_times_are_the_machines(timing):
    plain = machine_with(LONG, timing).run()
    machine, seen = machine_with(LONG, timing), Stalls()
    machine.attach(seen)
    report = profile(machine)
    assert report.time.hidden + report.time.transfer == len(seen.busy[DMA] | seen.on_dram - seen.busy[MATRIX])
    assert report.cycles_by_cause["dram"] == len(seen.on_dram)
    work = next(each for each in report.functions if each.name == "work")
    assert work.inclusive == work.exclusive == profile_of(LONG, timing, function="work").cycles
    assert report.result == plain
    assert_adds_up(report, plain.cycles)
    assert report.instructions == plain.instructions
    assert (report.busy_cycles["dma"], report.busy_cycles["matrix"]) == (
        plain.dma_busy_cycles,
        plain.matrix_busy_cycles,
    )
    assert report.busy_cycles["vector"] == machine.pipeline.vector_busy_cycles
    assert report.conflicts_by_bank == machine.describe_engines()["conflicts_by_bank"]


@pytest.mark.slow
@settings(max_examples=15)
@given(st.tuples(st.just(1), st.integers(1, 300)) | st.tuples(st.just(100), st.integers(1, 30_000)))
def test_two_ranges_make_up_the_run_and_a_limit_is_the_first(case):
    trips, cut = case
    body = SHORT if trips == 1 else LONG
    whole = profile_of(body)
    first, second = profile_of(body, cycles=(None, cut)), profile_of(body, cycles=(cut, None))
    limited = profile_of(body, max_cycles=cut)
    assert limited.result.status == "limit" and first.result == second.result == whole.result
    for report, cycles in ((first, cut), (limited, cut), (second, whole.cycles - cut)):
        assert_adds_up(report, cycles)
    assert first.instructions + second.instructions == whole.instructions
    assert first.dram.bytes + second.dram.bytes == whole.dram.bytes
    assert first.macs["matrix"].macs + second.macs["matrix"].macs == trips * 16 * 20 * 24
    assert {cause: n + second.cycles_by_cause[cause] for cause, n in first.cycles_by_cause.items()} == pytest.approx(
        whole.cycles_by_cause,
        abs=12,  # a trip of a polling loop that is cut short cannot be told to be one
    )
    for unit in ("dma", "matrix"):
        assert first.busy_cycles[unit] + second.busy_cycles[unit] == whole.busy_cycles[unit]


@pytest.mark.parametrize(
    "ending",
    [
        "ebreak",
        "li a0, 0x50000000; lw a0, 0(a0)",
        "li a0, 0x50000000; jr a0",
        ".word 0",
        "wfi",
        "la t0, beats; csrw DMA_DESC_ADDR, t0; csrwi DMA_CTRL, START; csrwi DMA_CTRL, 4; ebreak",
    ],
)
def test_a_run_that_faults_adds_up(ending):
    report = profile_of(START_DMA + "la a0, far; lw a0, 0(a0); addi a0, a0, 1\n" + ending)
    assert report.result.status == "fault"
    assert_adds_up(report, report.result.cycles)
    assert report.busy_cycles["dma"] == report.result.dma_busy_cycles
    assert "ended in a fault" in report.text() and "<svg" in report.html()


def test_ctrl_c_inside_a_stall_leaves_a_report_that_adds_up():
    machine = machine_with(BY_CAUSE["dram"], {"dram.latency": 500})
    report = profile_with(lambda machine, _: machine.run(until_cycle=700), machine, None, None, False, False, None)
    assert report.result.status == "stopped"
    assert_adds_up(report, report.result.cycles)


def test_one_cycle_is_a_profile():
    report = profile("mpause\n")
    assert_adds_up(report, 1)
    assert "1 cycles" in report.text() and "mpause" in report.pipeline() and "<svg" in report.html()


POLLS = {
    "status": START_DMA + WAIT_DMA,
    "completed": START_DMA + "1: csrr t0, DMA_COMPLETED; beqz t0, 1b",
    "memory-mapped": MAPPED_COPY,
    "bytes left": MAPPED_COPY.split("9:")[0] + "1: lw t0, 16(t1); beqz t0, 1b\n1: lw t0, 16(t1); bnez t0, 1b",
    "with a timeout": START_DMA
    + "li a1, 9999\n1: addi a1, a1, -1; beqz a1, 2f; csrr t0, DMA_COMPLETED; beqz t0, 1b\n2:",
    "unoptimised": START_DMA
    + """la sp, near + 64
    1:  call is_busy; bnez a0, 1b; mpause
    is_busy: addi sp, sp, -16; csrr a0, DMA_STATUS; sw a0, 0(sp); lw a0, 0(sp); andi a0, a0, 1; addi sp, sp, 16; ret""",
    "both engines": START_DMA
    + "1: csrr t0, MATRIX_STATUS; csrr t1, DMA_STATUS; or t0, t0, t1; andi t0, t0, 1; bnez t0, 1b",
}


@pytest.mark.parametrize("style", POLLS)
def test_every_style_of_polling_is_found(style):
    report = profile_of(POLLS[style])
    assert report.bottleneck == "poll_dma" and report.time.overlap == "serial"
    assert report.cycles_by_cause["poll_dma"] > 0.85 * report.busy_cycles["dma"]
    assert [each.kind for each in report.findings].count("dma_awaited") == 1


@pytest.mark.parametrize(
    "work",
    ["lw a1, 0(a0); addi a0, a0, 4; add a2, a2, a1", "vadd.vv v1, v2, v3", "mul a2, a2, a2", "addi a2, a2, 1\n" * 70],
)
def test_a_loop_that_works_and_looks_at_the_status_is_not_polling(work):
    before = START_DMA + "la a0, near; vsetvli t0, zero, e8, m1, ta, ma"
    report = profile_of(loop(f"csrr t0, DMA_STATUS\n{work}", 30, before))
    # The first trip cannot know that a load is going to move on.
    assert report.cycles_by_cause["poll_dma"] < 20 and report.time.overlap == "overlapped"


def test_reading_an_idle_engine_is_not_polling():
    assert profile_of(loop("csrr t0, DMA_STATUS; csrr t0, MATRIX_STATUS")).bottleneck == "csr"


@pytest.mark.slow
@settings(max_examples=40)
@given(st.integers(1, 36), st.integers(1, 36), st.integers(1, 40), st.booleans(), st.sampled_from(BANKS[:3]), timings)
def test_conflict_cycles_are_what_a_machine_without_conflicts_saves(m, n, k, accumulate, o, timing):
    body = set_matrix(b=BANKS[0] + 0x600, o=o + 0xC00, m=m, n=n, k=k)
    body += f"{ENABLE_WAKING} csrwi KISA, START | {4 * accumulate}; wfi"
    timing = {**timing, "matrix.interrupt": True}
    report = profile_of(body, timing)
    free = profile_of(body, {**timing, "whatif.no_bank_conflicts": True})
    assert free.cycles_by_cause["bank_conflict"] == 0
    # A job of a few cycles is over before the wfi has begun to sleep.
    assert abs(report.cycles_by_cause["bank_conflict"] - (report.cycles - free.cycles)) <= 2


def test_conflicts_that_the_core_does_not_wait_for_cost_nothing():
    report = profile_of(set_matrix(b=BANKS[0]) + "csrwi KISA, START\n" + BY_CAUSE["operand"] + WAIT_MATRIX)
    assert report.conflicts_by_bank[0] == 128 and report.cycles_by_cause["bank_conflict"] == 0
    assert report.bottleneck == "operand"


def finding(report, kind):
    (found,) = [each for each in report.findings if each.kind == kind]
    return found


def test_a_and_b_in_one_bank():
    first = known("bank_conflict").findings[0]
    assert (first.message, first.cycles, first.assumed) == ("A and B share bank 0.", 4 * 128, True)
    assert "A at 0x10000, B at 0x11000" in first.evidence and "refused 512 accesses" in first.evidence
    assert profile_of(multiply(a=BANKS[3], b=BANKS[3], k=16)).findings[0].message == "A and B share bank 3."


def test_the_core_in_the_matrix_engines_bank():
    stores = "la a0, near; vsetvli t0, zero, e8, m8, ta, ma\n" + "vse8.v v8, (a0)\n" * 8
    report = profile_of(set_matrix(k=256) + "csrwi KISA, START\n" + stores + WAIT_MATRIX)
    assert finding(report, "bank_contention").message.endswith("keep the matrix engine out of bank 0.")


def test_a_copy_within_one_bank():
    copy = "la t0, own; csrw DMA_DESC_ADDR, t0; csrwi DMA_CTRL, START\n" + WAIT_DMA
    report = profile_of(
        copy + ".data; .balign 32; own: .word 0x14000, 0x15000, 4096, 0, 0, 0, 0, 0\n.text", what_if=True
    )
    assert report.bottleneck == "bank_conflict" and finding(report, "bank_contention").cycles == 256
    assert report.what_if[2].saved == pytest.approx(256, abs=5)


def test_direct_dram_names_the_load_and_not_the_instruction_that_waits():
    found = finding(known("dram"), "direct_dram")
    assert found.message == "A loop in _start reads DRAM directly." and "`lw a1, 0(a0)`" in found.evidence
    assert found.cycles == known("dram").cycles_by_cause["dram"]


def test_code_in_dram():
    report = profile_of(f'call slow; mpause\n.section .extdata, "awx"\nslow: {loop("nop", 5)} ret\n.text')
    assert finding(report, "code_in_dram").message == "The instructions of slow are fetched from DRAM."


def test_slow_beats_and_thin_matrix_jobs():
    assert "0.5" in finding(profile_of(MAPPED_COPY), "slow_transfers").evidence
    assert "its 16,384 MACs need 64" in finding(profile_of(multiply(k=16)), "thin_matrix_jobs").evidence
    assert [each.kind for each in known("poll_matrix").findings] == ["poll_matrix"]


@pytest.mark.slow
def test_a_wait_for_the_transfer_before_is_not_a_wait_for_the_one_just_started():
    reports = []
    for defines in ({}, {"SERIAL": "1"}):
        machine = Machine()
        machine.load(ROOT / "asm" / "tile_loop.s", defines=defines)
        reports.append(profile(machine))
    assert [each.time.overlap for each in reports] == ["overlapped", "serial"]
    assert ["dma_awaited" in [found.kind for found in each.findings] for each in reports] == [False, True]
