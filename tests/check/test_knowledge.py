"""What a status, a count or an interrupt proves: no more than the program would have waited for."""

import pytest

from tests.check.shells import verdict

TWO = "start fill_x; start fill_y; dawdle;"
BOTH = "start fill_x; multiply a, b, o; dawdle;"
READINGS = {
    "a count proves that many": (f"{TWO} wait_count 1; lw a0, x; wait", ""),
    "and no more": (f"{TWO} wait_count 1; lw a0, y; wait", "dma-race"),
    "the whole count": (f"{TWO} wait_count 2; lw a0, y", ""),
    "a count of nothing": (f"{TWO} wait_count 0; lw a0, x; wait", "dma-race"),
    "a count that was set": (f"set_csr DMA_COMPLETED, 40; {TWO} wait_count 41; lw a0, x; lw a0, y; wait", "dma-race"),
    "a difference that wraps": (
        f"set_csr DMA_COMPLETED, -1; {TWO} 1: li a1, 1; csrr a0, DMA_COMPLETED; sub a1, a0, a1; bltz a1, 1b; lw a0, y",
        "",
    ),
    "a status that decides nothing": ("start fill_x; dawdle; csrr a0, DMA_STATUS; lw a0, x; wait", "dma-race"),
    "a test of the wrong bit": (
        "start fill_x; dawdle; 1: csrr a0, DMA_STATUS; andi a0, a0, ERROR_BIT; bnez a0, 1b; lw a0, x; wait",
        "dma-race",
    ),
    "a status from before the start": (
        "start fill_y; 1: csrr a0, DMA_STATUS; andi a1, a0, DONE_BIT; beqz a1, 1b;"
        "start fill_x; beqz a0, 1b; lw a0, x; wait",
        "dma-race",
    ),
    "a mask that the test overwrites": (
        "start fill_x; 1: li a1, 2; csrr a0, DMA_STATUS; and a1, a1, a0; beqz a1, 1b; lw a0, x",
        "",
    ),
    "a reading kept in memory": (
        f"{TWO} la s0, flag; 1: csrr a0, DMA_COMPLETED; sw a0, 0(s0); li a0, 0;"
        "lbu a1, 0(s0); beqz a1, 1b; lw a0, x; wait",
        "",
    ),
    "proves no more there": (
        f"{TWO} la s0, flag; 1: csrr a0, DMA_COMPLETED; sw a0, 0(s0); lw a1, 0(s0); beqz a1, 1b; lw a0, y; wait",
        "dma-race",
    ),
    "a jump by table": (
        "start fill_x; 1: csrr a0, DMA_COMPLETED; slli a0, a0, 2; la a1, 2f; add a0, a0, a1; jr a0; 2: j 1b; lw a0, x",
        "",
    ),
    "a reading that passes through a float": (
        "start fill_x; 1: csrr a0, DMA_COMPLETED; fmv.w.x fa0, a0; fmv.x.w a0, fa0; beqz a0, 1b; lw a0, x",
        "",
    ),
    "both engines in one test": (
        f"{BOTH} 1: csrr a0, DMA_STATUS; csrr a1, MATRIX_STATUS; or a0, a0, a1;"
        "andi a0, a0, 1; bnez a0, 1b; lw a0, x; lw a0, o",
        "",
    ),
    "bytes left prove nothing": ("start_mapped wide_x; 1: lw a0, 16(t5); bnez a0, 1b; lw a0, y - 4; wait", "dma-race"),
}

MASKED = "set_csr mie, 0x800;"
HANDLED = "la t0, handler; csrw mtvec, t0; set_csr mie, 0x800; csrsi mstatus, 8;"
HANDLER = """
    .text
handler:
    lw t3, flag; addi t3, t3, 1; sw t3, flag, t4
    csrwi DMA_STATUS, DONE_BIT
    mret
"""
INTERRUPTS = {
    "wfi": (f"{MASKED} start fill_x; wfi; lw a0, x", ""),
    "before the wfi": (f"{MASKED} start fill_x; dawdle; lw a0, x; wfi", "dma-race"),
    "mip": ("start fill_x; 1: csrr a0, mip; beqz a0, 1b; lw a0, x", ""),
    "mip that decides nothing": ("start fill_x; dawdle; csrr a0, mip; lw a0, x; wait", "dma-race"),
    "a handler's flag": (f"{HANDLED} start fill_x; 1: lw a0, flag; beqz a0, 1b; lw a0, x", ""),
    "a handler's register": (f"{HANDLED} start fill_x; 1: beqz t3, 1b; lw a0, x", ""),
    "a handler that nobody awaits": (
        f"{HANDLED} start fill_x; dawdle; lw a0, x; 1: lw a0, flag; beqz a0, 1b",
        "dma-race",
    ),
    "a flag from the time before": (
        f"{HANDLED} start fill_x; 1: lw a0, flag; beqz a0, 1b; start fill_y; dawdle;"
        "1: lw a0, flag; beqz a0, 1b; lw a0, y;"
        "li a1, 2; 1: lw a0, flag; bne a0, a1, 1b",
        "dma-race",
    ),
    "the other engine has no interrupt": (
        f"{MASKED} {BOTH} wfi; lw a0, x; lw a0, o; wait MATRIX_STATUS",
        "matrix-race",
    ),
}


def sampled(cases):
    return [
        pytest.param(*case, id=name, marks=[pytest.mark.slow] if at % 3 != 1 else [])
        for at, (name, case) in enumerate(cases.items())
    ]


@pytest.mark.parametrize("text, expected", sampled(READINGS))
def test_readings(text, expected):
    assert verdict(text) == expected


@pytest.mark.parametrize("text, expected", sampled(INTERRUPTS))
def test_interrupts(text, expected):
    assert verdict(text, HANDLER, **{"dma.interrupt": True}) == expected


SHARED_LINE = {"dma.interrupt": True, "matrix.interrupt": True}


def test_a_shared_interrupt_line_does_not_say_which_engine_finished():
    assert verdict(f"{MASKED} {BOTH} wfi; lw a0, x; wait; wait MATRIX_STATUS", **SHARED_LINE) == "dma-race"


@pytest.mark.slow
def test_one_status_tells_the_engines_on_a_shared_line_apart():
    text = f"""{MASKED} {BOTH} li s0, 2
    1:  wfi
        csrr a0, MATRIX_STATUS; andi a0, a0, DONE_BIT; beqz a0, 2f
        lw a0, o; csrwi MATRIX_STATUS, DONE_BIT; j 3f
    2:  lw a0, x; csrwi DMA_STATUS, DONE_BIT
    3:  addi s0, s0, -1; bnez s0, 1b"""
    assert verdict(text, **SHARED_LINE) == ""


@pytest.mark.slow
def test_a_handler_that_runs_the_whole_pipeline():
    handler = """.text
    handler:
        csrwi DMA_STATUS, DONE_BIT
        lw t3, x
        lw t3, flag; addi t3, t3, 1; sw t3, flag, t4
        beq t3, s1, 1f
        la t3, fill_x; csrw DMA_DESC_ADDR, t3; csrwi DMA_CTRL, START
    1:  mret"""
    text = f"{HANDLED} li s1, 70; start fill_x; 1: lw a0, flag; bne a0, s1, 1b; lw a0, x"
    assert verdict(text, handler, **{"dma.interrupt": True}) == ""


@pytest.mark.slow
@pytest.mark.parametrize("flag, expected", [("flag", ""), ("flag + 1", "dma-race")])
def test_each_flag_of_a_handler_proves_only_its_own_engine(flag, expected):
    handler = """.text
    handler:
        csrr t3, DMA_STATUS; andi t3, t3, DONE_BIT; beqz t3, 1f
        csrw DMA_STATUS, t3; sb t3, flag, t4; mret
    1:  csrwi MATRIX_STATUS, DONE_BIT; li t3, 1; sb t3, flag + 1, t4; mret"""
    text = f"{HANDLED} {BOTH} 1: lbu a0, {flag}; beqz a0, 1b; lw a0, x; 1: lh a0, flag; li a1, 0x102; bne a0, a1, 1b"
    assert verdict(text, handler, **SHARED_LINE) == expected


def test_a_job_that_a_handler_starts_carries_what_the_handler_saw():
    handler = ".text\n handler: csrwi DMA_STATUS, DONE_BIT; csrwi KISA, START; mret"
    operands = "la t0, x; csrw KSCM_ADDR_A, t0; csrw KSCM_ADDR_B, t0; la t0, o; csrw KSCM_ADDR_O, t0;"
    text = f"{HANDLED} {operands} start fill_x; wait MATRIX_STATUS; sw zero, x, t0"
    assert verdict(text, handler, **{"dma.interrupt": True}) == ""


@pytest.mark.slow
def test_a_handler_knows_what_it_waited_for_the_time_before():
    handler = """.text
    handler:
        csrwi DMA_STATUS, DONE_BIT; addi s0, s0, 1; beq s0, s1, 1f
        start fill_x
    1:  multiply a, b, o; wait MATRIX_STATUS; mret"""
    text = f"{HANDLED} li s1, 3; start fill_x; 1: bne s0, s1, 1b; lw a0, o"
    assert verdict(text, handler, **{"dma.interrupt": True}) == ""
