"""The checker through the machine's life, on the command line, and on real programs."""

import json
import tracemalloc
import warnings

import numpy as np
import pytest

from coralsim import Machine
from coralsim.check import check
from tests.check.shells import checked, kinds_of, shell
from tests.support import CORPUS, ROOT, run_cli, shared_path

RACY = shell("start fill_x; start fill_y; wait_count 1; here: lw a0, x; lw a0, y; wait")
READS_SPARE = "li a1, 0x17000; lw a0, 0(a1); mpause\n"


def test_it_follows_load_and_reset_and_is_attached_once():
    machine = Machine()
    checker = check(machine)
    assert check(machine) is checker
    machine.load(RACY)
    first = machine.run()
    assert kinds_of(first) == ["dma-race"] and first.status == "halted" and not first.ok
    machine.reset()
    assert machine.run() == first
    machine.load(shell("lw a0, y"))
    assert machine.run().ok
    checker.detach()
    machine.load(RACY)
    assert machine.run().ok


def test_writes_count_whether_they_come_before_it_or_after_until_a_reset():
    machine = Machine()
    machine.load(READS_SPARE)
    machine.write(0x17000, b"ab")
    check(machine)
    machine.write(0x17002, b"cd")
    assert kinds_of(machine.run()) == []
    machine.reset()
    assert kinds_of(machine.run()) == ["uninitialized"]


def test_each_call_begins_afresh_on_the_same_memory():
    machine = checked(shell("racy: start fill_x; lw a0, x; ret\n put: sw a0, 0(a0); ret\n get: lw a0, 0(a0); ret"))
    assert kinds_of(machine.call("racy")) == kinds_of(machine.call("racy")) == ["dma-race", "unfinished"]
    assert machine.call("get", machine.address_of("x")).diagnostics == ()
    assert machine.call("get", np.ones(1, np.int32)).diagnostics == ()
    machine.call("put", 0x15000)
    assert machine.call("get", 0x15000).diagnostics == ()
    assert kinds_of(machine.call("get", 0x15004)) == ["uninitialized"]


def test_a_snapshot_at_any_instruction_restores_it():
    machine = checked(RACY, functional=True)
    snapshots = []
    while not machine.finished:
        snapshots.append(machine.snapshot())
        result = machine.step()
    for snapshot in snapshots:
        machine.restore(snapshot)
        assert machine.run() == result


def test_it_can_join_a_run_under_way():
    machine = Machine(settings={"dram.latency": 100})
    machine.load(RACY)
    machine.add_breakpoint("here")
    machine.run()
    other = Machine.from_snapshot(machine.snapshot())
    for each in (machine, other):
        check(each)
        assert [found.details["data"] for found in each.run().diagnostics] == ["y"]


def test_stop_on_error():
    machine = checked(RACY)
    check(machine).stop_on_error = True
    result = machine.run()
    assert (result.status, result.pc) == ("stopped", result.diagnostics[0].pc + 4)
    assert machine.run().status == "halted"


def test_reports_of_a_kind_are_limited():
    result = checked(shell("start fill_x; la a1, x\n" + "lw a0, 0(a1)\n" * 120 + "wait"), functional=True).run()
    assert len(result.diagnostics) == 100 and "the last" in result.diagnostics[-1].message


@pytest.mark.slow
def test_memory_stays_flat():
    data = "step: descriptor far, x, 16"
    text = "la s0, step; 1: lw a0, 0(s0); addi a0, a0, 16; sw a0, 0(s0); start step; start fill_y; wait; j 1b"
    machine = checked(shell(text, data + "\n.section .extdata\n.zero 1 << 20"), functional=True)
    machine.step(10_000)
    tracemalloc.start()
    machine.step(150_000)
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 100_000 and machine.result.diagnostics == ()


def test_command_line(tmp_path):
    source = tmp_path / "racy.s"
    source.write_text(RACY)
    assert run_cli("run", source).exit_code == 0
    result = run_cli("run", source, "--check")
    assert result.exit_code == 1 and "error: dma-race" in result.stderr and "1 error" in result.stdout
    (found,) = json.loads(run_cli("run", source, "--check", "--json").stdout)["diagnostics"]
    assert found["details"]["owner"]["start"] == 2


def test_a_warning_leaves_the_exit_status_alone_and_a_load_prevents_it(tmp_path):
    source, data = tmp_path / "reads.s", tmp_path / "data.bin"
    source.write_text(READS_SPARE)
    data.write_bytes(b"abcd")
    result = run_cli("run", source, "--check")
    assert result.exit_code == 0 and "warning: uninitialized" in result.stderr
    assert run_cli("run", source, "--check", "--load", f"0x17000={data}").stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize("defines, expected", [({}, []), ({"RACY": 1}, ["dma-race"])])
def test_the_tile_loop_of_the_article(defines, expected):
    with warnings.catch_warnings(action="ignore"):
        program = Machine().load(shared_path("tile-loop/tile_loop.S"), defines=defines)
    for latency in (1, 20, 500):
        assert kinds_of(checked(program, **{"dram.latency": latency}).run()) == expected


@pytest.mark.slow
@pytest.mark.parametrize("source", ["asm/tile_loop.s", "firmware/examples/gemm_double_buffered.c"])
@pytest.mark.usefixtures("compiler")
def test_examples_are_clean_and_keep_their_cycles(source):
    machine = Machine()
    program = machine.load(ROOT / source)
    assert checked(program).run() == machine.run() and machine.result.ok


@pytest.mark.slow
def test_the_corpus_has_no_error_and_keeps_its_cycles():
    for row in json.loads((CORPUS / "index.json").read_text()):
        result = checked(CORPUS / f"{row['name']}.elf", **{"dram.latency": row["dram_latency"]}).run()
        assert result.ok and result.cycles == row["cycles"], row["name"]
