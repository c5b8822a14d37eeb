"""A plug-in's device: its registers, its jobs and its line, and what the tools see of it."""

import io
import json

import pytest

from coralsim import CoralsimError, Machine
from coralsim.check import check
from coralsim.hardware import Device, PluginError, register
from coralsim.profile import profile
from coralsim.profile.views.perfetto import write_trace
from coralsim.resources import FIRMWARE
from tests.hardware.gadgets import LISTEN, START, WAIT, Doubler, Stack, loaded, output_of
from tests.support import run_cli


@pytest.mark.parametrize("functional", [False, True])
def test_a_job_moves_memory_and_shows_its_results_at_its_end(functional):
    machine = loaded(START, "lw a0, 20(s0); sw s0, 20(s0)", WAIT, "lw a1, 20(s0); lbu a2, 4(s0)", functional=functional)
    machine.run()
    assert output_of(machine) == [2, 4, 6, 8]
    assert [machine.registers[name] for name in ("a0", "a1", "a2")] == [3 * functional, 3, 2]
    assert machine.device("Doubler").total == 3


def busy_cycles(machine):
    machine.run()
    return machine.describe_engines()["devices"]["Doubler"]["busy_cycles"]


def test_its_cycles():
    # Each of the three accesses is one beat, and its response comes a cycle later.
    assert busy_cycles(loaded(START, WAIT, settings={"doubler.cycles": 500})) == 500 + 3 * 2
    # 16 beats, four at a time, each of which holds its place until the cycle after its response.
    far = START.replace("la t0, input", "li t0, 64; sw t0, 16(s0); li t0, 0x80000000")
    assert busy_cycles(loaded(far, WAIT, settings={"dram.latency": 30})) == 100 + 2 * (4 * 31 + 3) + 17
    assert loaded(START, WAIT).run().assumptions == ("devices", "plug-in Doubler")


def test_a_read_gets_what_memory_holds_in_its_cycle():
    machine = loaded(START, "csrr t0, mcycle; li t0, 50; sw t0, input + 4, t1", WAIT)
    machine.run()
    assert output_of(machine) == [2, 52, 6, 8]


def test_a_hook_keeps_state_and_a_look_from_the_host_changes_none():
    machine = loaded("li s1, STACK_TOP; li t0, 5; sw t0, 0(s1); li t0, 6; sw t0, 0(s1); lw a0, 0(s1)")
    machine.run()
    assert [machine.registers["a0"], *(machine.read(0x4009_0008, "u4", 1)[0] for _ in range(2))] == [6, 5, 5]


def test_an_offset_with_no_register_faults():
    assert loaded("li s1, STACK_BASE; lw a0, 12(s1)").run().diagnostics[-1].kind == "load-access-fault"
    handled = loaded("la t0, end; csrw mtvec, t0; li s1, STACK_BASE; lw a0, 6(s1)")
    assert handled.run().ok and handled.registers["mcause"] == 5


def findings(*parts, **options):
    machine = loaded(*parts, **options)
    check(machine)
    return [each.kind for each in machine.run(1_000_000).diagnostics]


HANDLER = """
    la t0, handler; csrw mtvec, t0; csrsi mstatus, 8; j 1f
handler: li t2, 0x0C200004; lw t3, 0(t2); li t4, DONE_BIT; sw t4, 4(s0); sw t3, 0(t2); li s5, 1; mret
1:"""
OTHER = "li s1, STACK_BASE; li t0, START; sw t0, 0(s1)"
DELAY = "li t0, 500; 2: addi t0, t0, -1; bnez t0, 2b"


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(
    ("parts", "kinds"),
    [
        ([START, "lw a0, input", WAIT, "lw a0, output; sw a0, input, t0"], []),
        ([START, DELAY, "lw a0, output", WAIT], ["device-race"]),
        ([START, DELAY, "sw zero, input, t0", WAIT], ["device-race"]),
        ([START, DELAY, "lw t0, 4(s0); lw a0, output", WAIT], ["device-race"]),
        ([START, DELAY, "lw t0, 16(s0); beqz t0, end; lw a0, output", WAIT], ["device-race"]),
        ([START, DELAY, "li t0, START; sw t0, 0(s0)", WAIT], ["engine-error"]),
        ([START, DELAY, "sw zero, 8(s0)", WAIT], ["engine-error"]),
        ([START, DELAY], ["unfinished"]),
        ([START.replace("la t0, input", "li t0, 0x14000"), WAIT], ["uninitialized"]),
        ([START.replace("la t0, input", "li t0, 0x60000000"), WAIT], ["engine-error"]),
        (["li t0, DOUBLER_COUNT; sw zero, 0(t0)", START, WAIT], ["engine-error"]),
        ([LISTEN, START, "wfi; lw a0, output"], []),
        ([LISTEN, HANDLER, START, "2: beqz s5, 2b; lw a0, output"], []),
        ([LISTEN, HANDLER, START, DELAY, "lw a0, output"], ["device-race"]),
        ([LISTEN, START, OTHER, "wfi; lw a0, output", WAIT], ["device-race", "unfinished"]),
        ([LISTEN, "wfi"], ["deadlock"]),
        ([START, "1: lw t0, 4(s0); andi t0, t0, ERROR_BIT; beqz t0, 1b"], ["deadlock"]),
    ],
)
def test_the_checker(parts, kinds, functional):
    assert findings(*parts, functional=functional) == kinds


def test_a_race_names_the_device_and_both_places():
    machine = loaded(START, "early: lw a0, output", WAIT)
    check(machine)
    (race,) = machine.run().diagnostics
    assert race.symbol.startswith("early") and race.details["owner"]["symbol"] == "start+0x4"
    assert "while the Doubler may still write there" in race.message


def test_a_poll_of_an_idle_device_reaches_the_limit_at_once():
    result = loaded("li s0, DOUBLER_BASE; 1: lw t0, 4(s0); beqz t0, 1b").run()
    assert (result.status, result.cycles) == ("limit", 20_000_000_000)


def test_a_snapshot_in_every_cycle_of_a_job(tmp_path):
    parts = [LISTEN, START, "csrr t0, mcycle; sw t0, input, t1; wfi"]
    whole = loaded(*parts, settings={"doubler.cycles": 20})
    ended = whole.run()
    for cycle in range(ended.cycles - 45, ended.cycles):
        whole.reset()
        whole.run(until_cycle=cycle)
        whole.snapshot().save(tmp_path / "paused.zip")
        resumed = Machine.from_snapshot(tmp_path / "paused.zip", plugins=[Doubler, Stack])
        assert (resumed.run().cycles, whole.run().cycles) == (ended.cycles, ended.cycles)
        assert output_of(resumed) == output_of(whole) and resumed.device("Doubler").total == 3


def test_the_profile_shows_it():
    report = profile(loaded(START, WAIT, settings={"doubler.cycles": 1000}), trace=True)
    assert report.busy_cycles["device Doubler"] == sum(report.timeline.busy["device Doubler"]) == 1006
    assert report.bottleneck == "poll_device" and report.time.compute >= 1006
    assert report.bytes_by_region["DTCM"]["devices"] == {"read": 32, "written": 16}
    write_trace(report, stream := io.BytesIO())
    assert [each["dur"] for each in json.loads(stream.getvalue())["traceEvents"] if each["name"] == "job"] == [1006]


def test_an_exception_in_a_job_shows_its_traceback_and_the_start():
    machine = loaded("li t0, DOUBLER_COUNT; li t1, 1; sw t1, 0(t0)", START, WAIT)
    with pytest.raises(PluginError, match=r"(?s)Doubler failed for .* in start\+0x4.*gadgets.py.*ZeroDivisionError"):
        machine.run()
    assert output_of(machine) == [0] * 4


@pytest.mark.parametrize(
    ("options", "body", "words"),
    [
        ({"base": 0x4008_0010}, {}, "Other, at 0x40080010, overlaps the device Doubler"),
        ({"base": 0x4005_0000}, {}, "overlaps the DMA"),
        ({"base": 0x10000}, {}, "overlaps the DTCM"),
        ({"base": 0x6000_0000, "line": 3}, {}, "Other and the device Doubler both have the line 3"),
        ({"base": 0x6000_0000}, {"on_write_contrl": print}, "did you mean .?control"),
        ({"base": 0x6000_0000}, {"start": register(8)}, "named start"),
    ],
)
def test_a_wrong_declaration(options, body, words):
    with pytest.raises(CoralsimError, match=words):
        Machine(plugins=[Doubler, type("Other", (Device,), body, **options)])


@pytest.mark.slow
def test_the_example_from_c(compiler):
    folder = FIRMWARE / "plugins"
    done = run_cli("run", folder / "fir.c", "--plugin", folder / "fir.py", "--machine", "chip", "--check", "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["diagnostics"]) == (0, [])
    by_core, by_device = (int(result["output"].split()[index]) for index in (1, 4))
    assert 1024 * 32 // 16 < by_device < by_core // 4
