"""Passing over a polling loop's trips leaves all as running them does. An observer makes the machine run them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim import Machine, Observer

WAITS = [
    "1: csrr t0, DMA_COMPLETED; bltu t0, s1, 1b",
    "1: csrr t0, DMA_STATUS; andi t1, t0, DONE_BIT; beqz t1, 1b",
    "1: csrr t0, MATRIX_STATUS; andi t0, t0, BUSY_BIT; nop; nop; bnez t0, 1b",
    "1: csrr t0, DMA_STATUS; addi s2, s2, 1; andi t0, t0, BUSY_BIT; bnez t0, 1b",
    "1: csrr t0, DMA_STATUS; mv s3, s4; mv s4, s5; mv s5, t0; andi t0, t0, BUSY_BIT; bnez t0, 1b",
    "li s6, 40; 1: csrr t0, DMA_STATUS; addi s6, s6, -1; bnez s6, 1b",
]
PROGRAM = """
    li s0, 3; li t0, 48; csrw KSCM_K, t0
    la t0, tile; csrw KSCM_ADDR_A, t0; csrw KSCM_ADDR_B, t0; addi t0, t0, 1024; csrw KSCM_ADDR_O, t0
again:
    la t0, fetch; csrw DMA_DESC_ADDR, t0; csrwi DMA_CTRL, START; csrwi KISA, START; addi s1, s1, 1
    .rept {padding}; sw s1, tile, t2; .endr
    {wait}
    csrr t3, mcycle; csrr t4, minstret; add s7, s7, t3; add s7, s7, t4
    addi s0, s0, -1; bnez s0, again
    mpause
    .data
fetch: .word far, tile, {length}, 0, 0, 0, 0, 0
tile: .zero 2048
    .section .extdata, "aw"
far: .fill 2048, 1, 7
"""


@pytest.mark.slow
@pytest.mark.parametrize("wait", WAITS)
@settings(max_examples=25)
@given(st.integers(0, 5), st.integers(1, 2048), st.integers(1, 90), st.integers(50, 700), st.integers(20, 400))
def test_a_run_ends_as_an_observed_one(wait, padding, length, latency, cycle, steps):
    skipping, observed = (Machine(settings={"dram.latency": latency}) for _ in range(2))
    for machine in skipping, observed:
        machine.load(PROGRAM.format(wait=wait, padding=padding, length=length))
    observed.attach(Observer())
    for act in (lambda each: each.run(until_cycle=cycle), lambda each: each.step(steps), Machine.run):
        assert act(skipping) == act(observed)
        assert dict(skipping.registers) == dict(observed.registers)
        assert skipping.describe_engines() == observed.describe_engines()
        assert skipping.read_bytes("tile", 2048) == observed.read_bytes("tile", 2048)
