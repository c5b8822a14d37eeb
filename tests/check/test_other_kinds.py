"""Engine errors, deadlocks, the stack and the warnings, each with its near misses."""

import numpy as np
import pytest

from coralsim import Machine
from coralsim.check import check
from tests.check.shells import checked, findings, kinds_of, shell, verdict

IDLE = "1: csrr a0, DMA_STATUS; andi a0, a0, BUSY_BIT; bnez a0, 1b"
ENGINE_ERRORS = [
    ("multiply a, b, o; multiply a, b, o; wait MATRIX_STATUS", "", "no queue"),
    ("multiply a, b, o; dawdle; multiply a, b, o; wait MATRIX_STATUS", "", "MATRIX_STATUS shows done"),
    ("multiply far, b, o", "", "not inside the DTCM"),
    ("set_csr KSCM_K, 0; multiply a, b, o", "", "zero dimension"),
    (f"start fill_x + 4; {IDLE}", "", "aligned to 32 bytes"),
    (f"start bad; {IDLE}", "bad: descriptor 0x9000, x, 16", "no memory to read"),
    (f"start bad; {IDLE}", "bad: descriptor far, 0x17ff0, 32", "no memory to write"),
    (f"start bad; {IDLE}", "bad: descriptor far, x, 6 | 2 << 24", "no multiple"),
    (f"start bad; {IDLE}", "bad: descriptor far, x, 16, 0x9000", "no memory at the descriptor"),
    ("li t5, DMA_BASE; li t6, START; sw t6, 0(t5)", "", "without enable"),
    ("start_mapped wide_x; start_mapped wide_y; dawdle; li t6, 3; sw t6, 0(t5); wait_mapped", "", "latches only one"),
    ("start_mapped wide_x; start_mapped wide_y; la a0, wide_x; sw a0, 8(t5); wait_mapped", "", "may redirect"),
]


@pytest.mark.slow
@pytest.mark.parametrize("text, data, words", ENGINE_ERRORS)
def test_engine_error(text, data, words):
    (found,) = findings(text, data)
    assert found.kind == "engine-error" and words in found.message


@pytest.mark.parametrize(
    "text",
    [
        "multiply a, b, o; wait MATRIX_STATUS; multiply a, b, o; wait MATRIX_STATUS",
        "start_mapped wide_x; start_mapped wide_y; wait_mapped; start_mapped wide_x; wait_mapped",
        "start fill_x; start fill_y; start fill_x; wait",
    ],
)
def test_starts_that_have_room(text):
    assert verdict(text) == ""


def test_a_transfer_fails_even_if_the_program_ends_first():
    assert verdict("start bad", "bad: descriptor far, x, 64, 0x9000") == "engine-error unfinished"


POLL = "csrr a0, DMA_STATUS; andi a0, a0, DONE_BIT"
STUCK = "gated: .word far, x, 16 | 1 << 29, 0, flag, 1, 1, 0\n ring: descriptor far, x, 16, ring"
DEADLOCKS = {
    "never started": ("wait", "never started"),
    "the wrong engine": ("start fill_x; wait MATRIX_STATUS", "matrix engine was never started"),
    "done was cleared": ("start fill_x; wait; csrwi DMA_STATUS, DONE_BIT; wait", "DMA_STATUS stays 0x0"),
    "a count too high": ("start fill_x; wait_count 2", "DMA_COMPLETED stays 0x1"),
    "mapped": ("li t5, DMA_BASE; 1: lw a0, 4(t5); beqz a0, 1b", "never started"),
    "counts in a register": (f"1: addi s0, s0, 1; {POLL}; beqz a0, 1b", "never started"),
    "counts in memory": (f"1: lw a1, x; addi a1, a1, 1; sw a1, x, t0; {POLL}; beqz a0, 1b", "never started"),
    "counts with a carry": (f"1: addi s0, s0, 1; bnez s0, 2f; addi s1, s1, 1; 2: {POLL}; beqz a0, 1b", "never started"),
    "backs off": (f"1: li a1, 9; 2: addi a1, a1, -1; bnez a1, 2b; csrr s0, mcycle; {POLL}; beqz a0, 1b", "never"),
    "through a call": (f"1: call 2f; bnez a0, 3f; call 2f; beqz a0, 1b; j 3f; 2: {POLL}; ret; 3:", "never started"),
    "a flag": ("1: lw a0, flag; beqz a0, 1b", "nothing will write flag"),
    "a DMA that polls too": ("start gated; wait", "the DMA polls flag"),
    "a ring": ("start ring; wait", "is a ring"),
    "an empty loop": ("1: j 1b", "mpause"),
    "wfi": ("wfi", "nothing can wake"),
}


@pytest.mark.parametrize("text, words", DEADLOCKS.values(), ids=DEADLOCKS)
@pytest.mark.parametrize("functional", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_deadlock_is_found_at_once(text, words, functional):
    result = checked(shell(text, STUCK), functional).run(100_000)
    assert (result.status, kinds_of(result)) == ("fault", ["deadlock"])
    assert words in result.reason and result.instructions < (5000 if text == "1: j 1b" else 500)


def test_a_handler_that_never_clears_done_is_a_deadlock():
    text = (
        "la t0, 1f; csrw mtvec, t0; set_csr mie, 0x800; csrsi mstatus, 8; start fill_x; wfi; mpause; 1: nop; nop; mret"
    )
    assert "leaves done set" in checked(shell(text), **{"dma.interrupt": True}).run(200_000).reason


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        f"li s0, 9000; 1: addi s0, s0, -1; beqz s0, 2f; {POLL}; beqz a0, 1b; 2:",
        f"1: lw a1, x; addi a1, a1, 1; sw a1, x, t0; srli a1, a1, 12; {POLL}; or a0, a0, a1; beqz a0, 1b",
        f"li s0, 20000; 1: csrr a1, mcycle; bgeu a1, s0, 2f; {POLL}; beqz a0, 1b; 2:",
        "li s0, 30000; 1: lw a0, flag; add a1, a1, a0; addi s0, s0, -1; bnez s0, 1b",
        f"start gated; li s1, 5000; 1: addi s0, s0, 1; sltu a1, s1, s0; sw a1, flag, t0; {POLL}; beqz a0, 1b",
        f"li s1, 3000; 1: addi s0, s0, 1; bne s0, s1, 2f; start fill_x; 2: {POLL}; beqz a0, 1b",
    ],
    ids=["timeout", "timeout in memory", "deadline", "computation", "feeds the DMA", "starts late"],
)
def test_a_loop_that_can_end_is_no_deadlock(text):
    assert checked(shell(text, STUCK)).run().ok


def test_work_before_a_last_empty_loop_is_finished_first():
    machine = checked(shell("li s0, 40; 1: lw a0, flag; addi s0, s0, -1; bnez s0, 1b; li s1, 7; 1: j 1b"))
    assert kinds_of(machine.run(100_000)) == ["deadlock"] and machine.registers["s1"] == 7


def test_a_ring_that_is_cut_is_no_deadlock():
    machine = checked(shell("start ring; sw zero, ring + 12, t0; wait", STUCK), **{"dram.latency": 500})
    assert kinds_of(machine.run()) == ["descriptor-reuse"]


def test_a_run_goes_on_from_a_deadlock_once_the_host_ends_it():
    machine = checked(shell("1: lw a0, flag; beqz a0, 1b"))
    assert kinds_of(machine.run()) == kinds_of(machine.run()) == ["deadlock"]
    machine.write("flag", b"\1")
    assert machine.run().ok


STACKS = {
    "upstream": ("__stack_end__", '.section .stack, "aw", @nobits; __stack_start__: .zero 128; __stack_end__:'),
    "a label before the top": ("stack_top", ".bss; .zero 64; stack: .zero 128; stack_top: .zero 64"),
    "a size": ("__stack", ".equ __stack_size, 128; .equ __stack, 0x18000"),
    "the assembler's": ("__stack_end__", ".data; .zero 0x8000 - 128"),
}


@pytest.mark.parametrize("top, declaration", STACKS.values(), ids=STACKS)
def test_stack_bounds(top, declaration):
    for change, expected in ((-128, []), (-132, ["stack-overflow"]), (4, ["stack-overflow"])):
        assert kinds_of(checked(f"la sp, {top}; addi sp, sp, {change}; mpause\n{declaration}\n").run()) == expected


@pytest.mark.parametrize(
    "text, expected",
    [
        ("li a0, 20; 1: addi sp, sp, -16; addi a0, a0, -1; bnez a0, 1b", ["stack-overflow"]),
        ("li a0, 256; sub a0, sp, a0; mv sp, a0", ["stack-overflow"]),
        ("mv s0, sp; li sp, 0x17000; addi sp, sp, -16; mv sp, s0", []),
        ("la sp, __stack_end__ + 0x2400; addi sp, sp, -16", []),
    ],
    ids=["recursion", "alloca", "another stack", "another stack by la"],
)
def test_ways_to_move_the_stack_pointer(text, expected):
    assert kinds_of(checked(f"la sp, __stack_end__; {text}; mpause\n{STACKS['upstream'][1]}\n").run()) == expected


def test_a_stack_that_is_not_declared_has_no_bounds():
    assert checked("li sp, 0x10100; addi sp, sp, -1024; mpause\n").run().ok


def test_a_called_function_may_not_grow_its_stack_into_its_arguments():
    machine = checked("grow: sub sp, sp, a0; add sp, sp, a0; ret\n")
    assert machine.call("grow", 2048, np.zeros(64, np.int8)).ok
    assert kinds_of(machine.call("grow", 2200, np.zeros(64, np.int8))) == ["stack-overflow"]


@pytest.mark.slow
@pytest.mark.parametrize("depth, expected", [(8, []), (40, ["stack-overflow"])])
@pytest.mark.usefixtures("compiler")
def test_the_stack_of_a_c_program(tmp_path, depth, expected):
    source = tmp_path / "deep.c"
    source.write_text(
        "char big[16000];\n"
        "int f(int n) { volatile char pad[500]; pad[n] = n; return n ? f(n - 1) + pad[n] : 0; }\n"
        f"int main(void) {{ big[0] = f({depth}); return 0; }}\n"
    )
    assert kinds_of(checked(source).run()) == expected


SPARE = """.equ spare, 0x17000
from_spare: descriptor spare, x, 64
to_spare: descriptor x, spare, 64
bytes: descriptor far, x, 64
odd: descriptor far + 1, a, 256
short_odd: descriptor far + 1, a, 20
whole: descriptor far, a, 256
    .bss
zeros: .zero 4
    .section .noinit, "aw", @nobits
kept: .zero 4
"""
WARNINGS = [
    ("li a1, spare; lw a0, 0(a1); lw a0, 0(a1)", "uninitialized"),
    ("li a1, spare; li a2, 9; 1: lw a0, 0(a1); addi a1, a1, 4; addi a2, a2, -1; bnez a2, 1b", "uninitialized"),
    ("li a1, spare; sw a0, 0(a1); lw a0, 0(a1)", ""),
    ("li a1, spare; sh a0, 0(a1); lw a0, 0(a1)", "uninitialized"),
    ("la sp, __stack_end__; addi sp, sp, -16; sb a0, 0(sp); lw a0, 0(sp)", ""),
    ("la sp, __stack_end__; addi sp, sp, -16; lw a0, 0(sp)", "uninitialized"),
    ("lw a0, zeros", ""),
    ("lw a0, kept", "uninitialized"),
    ("start from_spare; wait", "uninitialized"),
    ("start to_spare; start from_spare; wait; li a1, spare; lw a0, 60(a1)", ""),
    ("multiply a, b, spare, START | 4; wait MATRIX_STATUS", "uninitialized"),
    ("multiply a, b, spare; wait MATRIX_STATUS; multiply spare, b, o; wait MATRIX_STATUS", ""),
    ("start fill_x; dawdle", "unfinished"),
    ("multiply a, b, o", "unfinished"),
    ("start fill_x; start fill_y; wait_count 1", "unfinished"),
    ("start fill_x; start fill_y; wait_count 2", ""),
    ("start_mapped bytes; wait_mapped", "slow-dma"),
    ("start odd; wait", "slow-dma"),
    ("start short_odd; start whole; start bytes; wait", ""),
]


@pytest.mark.parametrize(
    "text, expected",
    [pytest.param(*case, marks=[pytest.mark.slow] if at % 4 else []) for at, case in enumerate(WARNINGS)],
)
def test_warnings(text, expected):
    found = findings(text, SPARE)
    assert " ".join(each.kind for each in found) == expected and all(each.severity == "warning" for each in found)


def test_gigabytes_of_zeros_count_as_loaded_at_no_cost():
    machine = Machine()
    check(machine)
    machine.load('lw a0, big + 0x6fff0000; mpause\n.section .ddr_bss, "aw", @nobits\nbig: .zero 0x70000000\n')
    assert machine.run().diagnostics == ()
