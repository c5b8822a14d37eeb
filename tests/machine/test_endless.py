"""A loop that cannot end reaches the limit at once, in the state in which running it would."""

import pytest

from coralsim import Machine, Observer

ENDLESS = ["1: j 1b", "la a0, flag; 1: lw a1, 0(a0); beqz a1, 1b", "la t0, 2f; csrw mtvec, t0; 1: .word 0; 2: mret"]


def loaded(body):
    machine = Machine()
    machine.load(f"{body}\n mpause\n .data\nflag: .word 0\n")
    return machine


@pytest.mark.slow
@pytest.mark.parametrize("body", ENDLESS)
def test_skipping_ends_where_running_does(body):
    skipping, watched = loaded(body), loaded(body)
    watched.attach(Observer())
    skipped, run = skipping.run(9_000_001), watched.run(9_000_001)
    assert (skipped.cycles, skipped.instructions) == (run.cycles, run.instructions)
    assert dict(skipping.registers) == dict(watched.registers)
    assert loaded(body).run(10**15).status == "limit"


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "li a1, 9000000; 1: csrr a0, mcycle; sltu a0, a0, a1; bnez a0, 1b",
        "li a1, 3000000; 1: addi a1, a1, -1; bnez a1, 1b",
    ],
)
def test_a_long_loop_is_not_taken_for_an_endless_one(body):
    assert loaded(body).run(10**15).status == "halted"


def test_the_limit_names_a_trap_that_recurs():
    assert "illegal" in str(loaded(ENDLESS[2]).run(5_000).diagnostics[-1])


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("function", ["count", "guarded"])
def test_a_function_may_return_while_the_probe_runs(monkeypatch, function, functional):
    monkeypatch.setattr("coralsim.machine.execution._SLICE_CYCLES", 100)
    machine = Machine(functional=functional)
    machine.load("""
        guarded: la t0, handler; csrw mtvec, t0
        count:   li a1, 0
        1:       addi a1, a1, 1; bne a1, a0, 1b
                 mv a0, a1; ret
        handler: ebreak
    """)
    for trips in range(1, 300):
        probed = machine.call(function, trips)
        assert probed.value == trips and probed == machine.call(function, trips, max_cycles=None)
