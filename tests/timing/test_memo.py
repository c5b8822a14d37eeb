"""The memo never changes a cycle: it is held against the plain model on programs that branch, trap and use engines."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import CORPUS
from tests.timing.programs import dispatch_trace, loaded

# a0 is a pseudo-random number that changes with every trip, so paths, alignments and lengths vary.
STEPS = [
    "andi t0, a0, 4; beqz t0, 2f; addi a1, a1, 1; 2:",
    "andi t0, a0, 15; add t0, t0, s0; lw a2, 0(t0)",
    "andi t0, a0, 31; add t0, t0, s1; sh a0, 0(t0)",
    "srl t0, a0, a0; divu a3, t0, s2",
    "mul a4, a0, a1",
    "fcvt.s.w f1, a1; fdiv.s f2, f1, f1",
    "call leaf",
    "ecall",
    "andi t0, a0, 15; addi t0, t0, 1; vsetvli zero, t0, e32, m4, ta, ma",
    "andi t0, a0, 12; add t0, t0, s0; vle32.v v8, (t0)",
    "andi t0, a0, 28; vsse32.v v8, (s0), t0",
    "vmv.v.x v12, a0; vmslt.vx v0, v12, a1; vle32.v v16, (s1), v0.t",
    "vid.v v20; vmul.vx v20, v20, a0; vand.vi v20, v20, 12; vluxei32.v v24, (s0), v20",
    "vid.v v20; vmul.vx v20, v20, a0; vand.vi v20, v20, 15; vsuxei32.v v8, (s0), v20",
    "vmv.s.x v0, a0; vse32.v v8, (s0), v0.t; vfredosum.vs v1, v8, v1, v0.t",
    "vmv.s.x v0, a0; vcompress.vm v24, v8, v0; vrgather.vv v16, v8, v24",
    "vmacc.vv v8, v12, v16",
    "vdivu.vx v24, v12, a1",
    "vslidedown.vx v24, v8, a1; vmv.x.s a5, v24",
    "vfredosum.vs v1, v8, v1",
    "csrw DMA_CTRL, START",
    "csrw KISA, START; 2: csrr t0, MATRIX_STATUS; andi t0, t0, BUSY_BIT; bnez t0, 2b",
    "csrr a6, DMA_COMPLETED",
]
PROGRAM = """
    la t0, handler; csrw mtvec, t0; li t0, 0x800; csrw mie, t0; csrsi mstatus, 8
    la t0, descriptor; csrw DMA_DESC_ADDR, t0
    la s0, near; li s1, 0x20000000; li s2, 14; li a0, {seed}
    csrw KSCM_ADDR_A, s0; csrw KSCM_ADDR_B, s0; li t0, 0x16000; csrw KSCM_ADDR_O, t0
    vsetivli zero, 16, e32, m4, ta, ma
1:  li t0, 1664525; mul a0, a0, t0; srli t0, a0, 13; xor a0, a0, t0
    {body}
    addi s2, s2, -1; bnez s2, 1b
    mpause
leaf: ret
handler:
    csrr t5, mcause; bltz t5, 1f
    csrr t5, mepc; addi t5, t5, 4; csrw mepc, t5; mret
1:  csrw DMA_STATUS, DONE_BIT; mret
    .data
descriptor: .word 0x20001000, near + 1024, 128, 0, 0, 0, 0, 0
near: .zero 2048
"""
programs = st.builds(
    lambda steps, seed: PROGRAM.format(body="\n".join(steps), seed=seed),
    st.lists(st.sampled_from(STEPS), min_size=2, max_size=7),
    st.integers(1, 2**31),
)
machines = st.fixed_dictionaries(
    {
        "dram.latency": st.sampled_from([1, 7, 40]),
        "dram.jitter": st.sampled_from([0, 5]),
        "dma.queue_depth": st.sampled_from([0, 2]),
        "dma.interrupt": st.booleans(),
        "dtcm.interleave": st.sampled_from([0, 16]),
    }
)


@pytest.mark.slow
@settings(max_examples=120)
@given(programs, machines)
def test_memo_equals_the_plain_model(source, machine_settings):
    plain, memoized = loaded(source, machine_settings, memo=False), loaded(source, machine_settings)
    expected = dispatch_trace(plain)
    assert dispatch_trace(memoized) == expected
    assert memoized.describe_engines() == plain.describe_engines()
    memoized.reset()
    assert memoized.run().cycles == plain.cycles


@settings(max_examples=6)
@given(programs, machines, st.integers(1, 60))
def test_stopping_and_restoring_moves_no_cycle(source, machine_settings, stride):
    expected = loaded(source, machine_settings, memo=False).run().cycles
    machine = loaded(source, machine_settings)
    while not machine.finished:
        machine.run(until_cycle=machine.cycles + stride)
        snapshot = machine.snapshot()
        machine.step(3)
        machine.restore(snapshot)
    assert machine.cycles == expected


def test_rewritten_code_is_timed_anew():
    source = """
        li s2, 6; la s3, patched; lw s4, slow; li a1, -1; li a2, 1; la t0, loop; jr t0
    slow: divu a0, a1, a2
        .section .extdata, "awx"
    loop: nop
    patched: add a0, a1, a2
        addi s2, s2, -1; li t0, 3; bne s2, t0, 1f; sw s4, 0(s3); fence.i
    1:  bnez s2, loop
        mpause
    """
    fast = {"dram.latency": 1}
    trace = dispatch_trace(loaded(source, fast))
    assert trace == dispatch_trace(loaded(source, fast, memo=False))
    unpatched = loaded(source.replace("divu", "add"), fast).run().cycles
    assert int(trace[-1].split()[0]) > unpatched + 40


unit_sizes = st.fixed_dictionaries(
    {
        "core.instruction_entries": st.sampled_from([8, 12, 16]),
        "core.retirement_entries": st.sampled_from([8, 16, 24]),
        "lsu.queue_entries": st.sampled_from([4, 6]),
        "vector.command_entries": st.sampled_from([8, 12]),
        "vector.uop_entries": st.sampled_from([12, 16]),
        "vector.station_entries": st.sampled_from([4, 8]),
        "vector.reorder_entries": st.integers(8, 16),
    }
)
# The first never fills. The others are emptied often, and the last also rests.
memos = st.sampled_from([(), (30_000,), (30_000, 8)])


def assert_verified(source, machine_settings, memo):
    """A verified run raises at the first step that differs. A plain one, which takes every shortcut, ends alike."""
    verified, plain = loaded(source, machine_settings), loaded(source, machine_settings)
    verified.pipeline.verify_memo(*memo)
    result = verified.run(5_000_000)
    assert result.status == "halted" and plain.run() == result and dict(plain.registers) == dict(verified.registers)


@pytest.mark.slow
@settings(max_examples=60)
@given(programs, machines, unit_sizes, memos)
def test_every_hit_is_worked_out_again_on_random_programs(source, machine_settings, sizes, memo):
    assert_verified(source, machine_settings | sizes, memo)


@pytest.mark.slow
@settings(max_examples=3)
@given(unit_sizes, memos)
def test_every_hit_is_worked_out_again_on_the_corpus(sizes, memo):
    for row in json.loads((CORPUS / "index.json").read_text()):
        assert_verified(CORPUS / f"{row['name']}.elf", {"dram.latency": row["dram_latency"], **sizes}, memo)
