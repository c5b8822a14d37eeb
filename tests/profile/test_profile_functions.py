"""Cycles by function. Expected times are measured by the guest itself, or follow from a trace of dispatches."""

from dataclasses import replace

import numpy as np
import pytest

from coralsim import CoralsimError, Machine, Observer
from coralsim.profile import profile
from tests.profile.bottlenecks import ENABLE_WAKING, START_DMA, loop, machine_with, profile_of

STACK = "la sp, near + 1024\n"
SPIN = loop("nop", 30)


def by_name(report):
    return {each.name: each for each in report.functions}


class Dispatches(Observer):
    def __init__(self):
        super().__init__()
        self.cycles = {}

    def on_instruction(self, cycle, pc, word, kind):
        self.cycles.setdefault(pc, []).append(cycle)


def cycles_between(body, first, second):
    """From the first dispatch at one label to the last at another."""
    machine, dispatches = machine_with(body), Dispatches()
    machine.attach(dispatches)
    machine.run()
    return dispatches.cycles[machine.address_of(second)][-1] - dispatches.cycles[machine.address_of(first)][0]


def test_recursion_counts_once():
    body = f"""{STACK} li a0, 6; call down
    back: mpause
    down: beqz a0, bottom
        addi sp, sp, -16; sw ra, 0(sp); addi a0, a0, -1; call down
    again: lw ra, 0(sp); addi sp, sp, 16; ret
    bottom: addi sp, sp, -16; sw ra, 0(sp); call leaf; j again
    leaf: {SPIN} ret"""
    functions = by_name(profile_of(body))
    down, leaf = functions["down"], functions["leaf"]
    assert set(functions) == {"_start", "down", "leaf"} and (down.calls, leaf.calls) == (7, 1)
    assert (
        down.inclusive == down.exclusive + leaf.exclusive == pytest.approx(cycles_between(body, "down", "back"), abs=2)
    )


@pytest.mark.parametrize("jump", ["tail", "j"])
def test_a_tail_call_keeps_its_caller_running_and_returns_for_it(jump):
    body = f"call outer; call other; mpause\nouter: {jump} middle\nother: {SPIN} ret\n"
    body += f"middle: {jump} inner\ninner: {SPIN} ret"
    functions = by_name(profile_of(body))
    inner, middle, outer, other = (functions[name] for name in ("inner", "middle", "outer", "other"))
    assert middle.inclusive == middle.exclusive + inner.exclusive and inner.inclusive == inner.exclusive > 30
    assert outer.inclusive == outer.exclusive + middle.inclusive and other.inclusive == other.exclusive
    assert (outer.calls, middle.calls, inner.calls) == (1, 1, 1)


def test_functions_that_tail_call_each_other():
    body = "li a0, 40; call even; call other; mpause\n"
    body += "".join(
        f"{name}: beqz a0, 1f; addi a0, a0, -1; tail {partner}\n1: ret\n"
        for name, partner in (("even", "odd"), ("odd", "even"))
    )
    functions = by_name(profile_of(body + f"other: {SPIN} ret"))
    assert functions["even"].inclusive == functions["even"].exclusive + functions["odd"].exclusive


@pytest.mark.parametrize("trap", ["interrupt", "ecall"])
def test_a_handler_is_a_function_called_by_whatever_it_interrupts(trap):
    cause, cure = {
        "interrupt": (START_DMA + loop("nop", 700), "csrwi DMA_STATUS, DONE_BIT"),
        "ecall": ("ecall", "csrr t1, mepc; addi t1, t1, 4; csrw mepc, t1"),
    }[trap]
    body = f"""la t0, handler; csrw mtvec, t0; {ENABLE_WAKING} csrsi mstatus, 8
        call victim; call after; mpause
    victim: {cause}
        ret
    after: {SPIN} ret
        .balign 16
    handler: {cure}; jal t0, helper; mret
    helper: nop; jr t0"""
    functions = by_name(profile_of(body, {"dma.interrupt": True}))
    handler, victim = functions["handler"], functions["victim"]
    assert (handler.calls, victim.calls) == (1, 1)
    assert handler.inclusive == handler.exclusive + functions["helper"].exclusive
    assert victim.inclusive == victim.exclusive + handler.inclusive


def test_a_long_jump_ends_the_calls_that_it_abandons():
    body = f"call outer; mpause\nouter: mv s1, ra; la s2, 1f; call inner\n nop\n1: {SPIN} jr s1\n"
    body += "inner: call deep\n ret\ndeep: jr s2"
    functions = by_name(profile_of(body))
    assert functions["inner"].inclusive < 20 < functions["outer"].exclusive


LABELS = f"""
    call kernel
    la t0, indirect; jalr t0
    mpause
kernel: mv s1, ra; li a0, 10; j test
trip:   call leaf; addi a0, a0, -1
test:   bnez a0, trip
done:   {SPIN} jr s1
leaf:   ret
indirect: {SPIN} ret
"""


def test_labels_inside_a_function_belong_to_it():
    report = profile_of(LABELS)
    functions = by_name(report)
    assert set(functions) == {"_start", "kernel", "leaf", "indirect"}
    labels = {each.name: each.cycles for each in report.labels if each.function == "kernel"}
    assert set(labels) == {"kernel", "trip", "test", "done"} and sum(labels.values()) == functions["kernel"].exclusive


def test_a_picked_function_has_its_inclusive_cycles_and_a_label_runs_to_the_next():
    whole = profile_of(LABELS)
    kernel = profile_of(LABELS, function="kernel")
    assert kernel.cycles == sum(kernel.cycles_by_cause.values()) == by_name(whole)["kernel"].inclusive
    assert {each.name for each in kernel.functions if each.exclusive} == {"kernel", "leaf"}
    trip = next(each.cycles for each in whole.labels if each.name == "trip")
    assert profile_of(LABELS, function="trip").cycles == trip + by_name(whole)["leaf"].inclusive
    both = [profile_of(LABELS, function="leaf", cycles=part).cycles for part in ((0, 50), (50, None))]
    assert sum(both) == by_name(whole)["leaf"].inclusive


def test_a_picked_function_has_only_its_own_traffic():
    body = f"call first; call second; mpause\nfirst: {START_DMA} 1: csrr t0, DMA_COMPLETED; beqz t0, 1b; ret\n"
    body += "second: la a0, far; lh a0, 0(a0); ret"
    assert [profile_of(body, function=name).dram.bytes for name in ("first", "second")] == [4096, 2]


def test_a_stripped_program_has_functions_by_address():
    program = machine_with(LABELS).program
    report = profile(replace(program, symbols=(), read_lines=tuple))
    assert by_name(report)[hex(program.symbol("leaf").address)].calls == 10
    assert not report.lines and "Instruction" in report.text()


def test_a_prepared_call():
    machine = Machine()
    machine.load(f"sum: {loop('lw t0, 0(a0); addi a0, a0, 4', 8)} ret")
    machine.prepare_call("sum", np.arange(8, dtype=np.int32))
    report = profile(machine, what_if=True)
    assert report.result.ok and [(each.name, each.inclusive) for each in report.functions] == [("sum", report.cycles)]
    assert report.bytes_by_region["DTCM"]["core"] == {"read": 32, "written": 0}


def test_lines_and_disassembly():
    report = profile(
        "_start: li a0, 9\nagain: addi a0, a0, -1\n  divu a1, a0, a0; add a1, a1, a1\n  bnez a0, again\n  mpause\n"
    )
    assert (report.lines[0].line, report.lines[0].text) == (3, "divu a1, a0, a0; add a1, a1, a1")
    assert sum(each.cycles for each in report.lines) == report.cycles
    assert [each.executed for each in report.disassembly] == [1, 9, 9, 9, 9, 1]
    assert "again:" in report.annotated() and ":2  again: addi a0, a0, -1" in report.annotated()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"function": "kernal"}, "did you mean kernel"),
        ({"function": "near"}, "near is not code"),
        ({"function": "indirect", "cycles": (0, 5)}, "indirect never ran in those cycles"),
        ({"cycles": (90000, None)}, "no cycle 90,000 to profile: the run ended at cycle"),
        ({"cycles": (9, 9)}, "no cycles from 9 up to 9"),
        ({"cycles": "1:2"}, "no range of cycles"),
        ({"cycles": (50, 60), "max_cycles": 50}, "ends the run before cycle 50"),
        ({"cycles": (1, 9), "what_if": True}, "other work in a what-if run"),
    ],
)
def test_bad_picks(options, message):
    with pytest.raises(CoralsimError, match=message):
        profile_of(LABELS, **options)


def test_a_machine_must_be_timed_and_at_its_start():
    machine = machine_with(LABELS)
    machine.step(3)
    with pytest.raises(CoralsimError, match="already run"):
        profile(machine)
    machine.reset()
    assert profile(machine).result.ok
    with pytest.raises(CoralsimError, match="functional"):
        profile(Machine(functional=True))
