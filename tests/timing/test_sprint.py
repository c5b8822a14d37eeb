"""A sprint is held against the long way, on which each instruction waits for its cycle and the engines keep step."""

import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from coralsim import Machine
from coralsim.check import check
from coralsim.engines.footprint import Ranges
from coralsim.events import Observer
from coralsim.profile import profile

SCALE = int(os.environ.get("CORALSIM_FUZZ_SCALE", "1"))
# a0 changes with every trip. s0 is the core's own data, s1 is in outer memory, and the engines use s3 and s4.
SCALAR_STEPS = [
    "andi t0, a0, 4; beqz t0, 2f; addi a1, a1, 1; 2:",
    "andi t0, a0, 60; add t0, t0, s0; lw a2, 0(t0); add a1, a1, a2; sw a1, 4(t0)",
    "andi t0, a0, 31; add t0, t0, s0; lhu a2, 0(t0); sb a0, 64(t0); add a1, a1, a2",
    "andi t0, a0, 31; add t0, t0, s1; lw a2, 0(t0); sh a0, 0(t0); add a1, a1, a2",
    ".rept 40; lw a2, 0(s0); sw a2, 16(s0); .endr",
    "addi sp, sp, -16; sw a1, 0(sp); call leaf; lw a3, 0(sp); addi sp, sp, 16",
    "lw a2, -64(sp); add a1, a1, a2",
    "fcvt.s.w f1, a1; fmul.s f2, f1, f1; fsw f2, 8(s0); divu a3, a0, s2",
]
STEPS = SCALAR_STEPS + [
    "andi t0, a0, 15; vsetvli zero, t0, e32, m4, ta, ma",
    "vsetivli zero, 16, e8, m1, tu, mu; vadd.vx v8, v8, a0; vsetvli zero, zero, e16, m2, tu, mu; vmul.vv v8, v8, v8",
    "andi t0, a0, 20; add t0, t0, s0; vle32.v v8, (t0); vmacc.vx v16, a0, v8; vse32.v v16, (s0)",
    "andi t0, a0, 20; add t0, t0, s1; vle8.v v8, (t0); vredsum.vs v16, v8, v16; vs2r.v v16, (t0)",
    "csrwi frm, 1; csrr a3, vlenb; csrr a4, vl; add a1, a1, a4",
    # These race with the engines.
    "andi t0, a0, 508; add t0, t0, s3; lw a2, 0(t0); add a1, a1, a2",
    "andi t0, a0, 252; add t0, t0, s4; sw a0, 0(t0)",
    "vl4r.v v24, (s3); vadd.vv v16, v16, v24; addi t0, s4, -16; vs2r.v v16, (t0)",
    "la t0, second; andi t1, a0, 256; add t1, t1, s0; sw t1, 4(t0)",
    "lw a2, 1024(s3); add a1, a1, a2",
]
PROGRAM = """
    la s0, own; li s1, 0x20000000; la s3, filled; la s4, drained; li s5, 5; li a0, {seed}
    la t0, first; csrw DMA_DESC_ADDR, t0
    csrw KSCM_ADDR_A, s4; csrw KSCM_ADDR_B, s4; addi t0, s3, 1024; csrw KSCM_ADDR_O, t0
    vsetivli zero, 16, e32, m4, ta, ma
3:  {start}
    li s2, 25
1:  li t0, 1664525; mul a0, a0, t0; srli t0, a0, 13; xor a0, a0, t0
    {body}
    addi s2, s2, -1; bnez s2, 1b
    addi s5, s5, -1; bnez s5, 3b
    mpause
leaf: ret
    .data
first: .word drained, 0x20001000, 256, second, 0, 0, 0, 0
second: .word 0x20001000, filled, 512, third, 0, 0, 0, 0
third: .word filled, 0x20000010, 64, 0, 0, 0, 0, 0
own: .fill 256, 4, 0x01020304
drained: .fill 64, 4, 0x05060708
filled: .zero 2048
"""
STARTS = ["", "csrw DMA_CTRL, START", "csrw DMA_CTRL, START; csrw KISA, START"]


def programs(steps, starts):
    return st.builds(
        lambda steps, start, seed: PROGRAM.format(body="\n".join(steps), start=start, seed=seed),
        st.lists(st.sampled_from(steps), min_size=1, max_size=5),
        st.sampled_from(starts),
        st.integers(1, 2**31),
    )


def pair(source, machine_settings=None):
    """The second has an observer, and so never sprints."""
    machines = Machine(settings=machine_settings), Machine(settings=machine_settings)
    program = machines[0].load(source)
    machines[1].load(program)
    machines[1].attach(Observer())
    return machines


def outcome(machine):
    result = machine.run()
    return result, machine.hart.save(), machine.hart.memory.save(), machine.describe_engines()


@pytest.mark.slow
@settings(max_examples=50 * SCALE)
@given(programs(STEPS, STARTS), st.sampled_from([1, 20]), st.sampled_from([(1, 0), (4, 0), (4, 16)]))
def test_a_sprint_moves_no_cycle_and_settles_every_race_alike(source, latency, banks):
    fast, slow = pair(source, {"dram.latency": latency, "dtcm.banks": banks[0], "dtcm.interleave": banks[1]})
    assert outcome(fast) == outcome(slow)


@pytest.mark.slow
@settings(max_examples=10 * SCALE)
@given(programs(STEPS, STARTS[:2]))
@example(PROGRAM.format(body="\n".join(SCALAR_STEPS), start="", seed=1))
def test_the_checker_and_the_profiler_find_the_same_in_runs_as_in_single_instructions(source):
    fast, slow = pair(source)
    reports = [profile(machine).to_json() for machine in (fast, slow)]
    assert reports[0] == reports[1]
    fast, slow = pair(source)
    check(fast)
    check(slow)
    assert outcome(fast) == outcome(slow)


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 8)), max_size=40))
def test_ranges_hold_all_that_they_were_given_and_no_more_while_they_have_room(given_ranges):
    ranges, addresses = Ranges(), set()
    for start, size in given_ranges:
        ranges.add(start, start + size)
        addresses.update(range(start, start + size))
    held = {address for address in range(320) if ranges.meets(address, address + 1)}
    assert held == addresses if len(given_ranges) <= 16 else held >= addresses
