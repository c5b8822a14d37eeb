import json
import os
import signal
import zipfile

import numpy as np
import pytest

import coralsim
from coralsim import Buffer, Config, CoralsimError, CoralsimWarning, Machine, Observer
from coralsim.assembler import assemble
from coralsim.program import Program, Segment
from tests.support import CORPUS, ROOT

SUM = """
_start:
    la a0, numbers; li a1, 4; call sum; sw a0, total, t0
    mpause
sum:
    li t0, 0
again:
    lw t1, 0(a0); add t0, t0, t1; sw t0, 0(a0); addi a0, a0, 4; addi a1, a1, -1; bnez a1, again
    mv a0, t0
    ret
tenth:
    lw a0, 4(sp); ret
    .data
numbers: .word 1, 2, 3, 4
    .size numbers, 16
total: .word 0
    .size total, 4
    .bss
wiped: .zero 8
"""
MPAUSE = (0x08000073).to_bytes(4, "little")


@pytest.fixture
def machine():
    machine = Machine()
    machine.load(SUM)
    return machine


def test_write_run_read(machine):
    machine.write("numbers", np.array([10, 20, 30, -5], ">i4"))
    result = machine.run()
    assert (result.status, result.ok, result.exit_code, result.assumptions) == ("halted", True, 0, ())
    assert machine.read("total", np.int32).tolist() == [55]
    assert machine.read("numbers", np.int32, (2, 2)).tolist() == [[10, 30], [60, 55]]
    assert machine.read_bytes("numbers + 12") == machine.read_bytes(machine.address_of("total"), 4)
    assert machine.run() == result


def test_arrays_are_written_in_row_major_order(machine):
    machine.write("numbers", np.arange(16, dtype=np.uint8).reshape(4, 4).T)
    assert machine.read("numbers").tolist()[:5] == [0, 4, 8, 12, 1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda machine: machine.write("numbers", np.zeros(4)), "32 bytes to numbers, which has room for 16"),
        (lambda machine: machine.write("numbers+13", bytes(4)), "room for 3"),
        (lambda machine: machine.write("numbers", [1, 2]), "np.array"),
        (lambda machine: machine.write("number", b"1"), "did you mean numbers"),
        (lambda machine: machine.write(0x17FFF, b"12"), "not within one region"),
        (lambda machine: machine.read("wiped"), "states no size"),
        (lambda machine: machine.read("total", np.int64), "pass a shape"),
        (lambda machine: machine.read("total", shape=-1), "negative"),
        (lambda machine: machine.registers["a8"], "no register"),
        (lambda machine: machine.registers.__setitem__("a0", 2**32), "does not fit"),
        (lambda machine: machine.registers.__setitem__("v1", b"short"), "takes 16 bytes"),
        (lambda machine: machine.add_breakpoint("sum+2"), "no instruction"),
        (lambda machine: machine.call("sum", np.zeros(1 << 13)), "no such room"),
        (lambda machine: machine.restore(Machine({"dram.latency": 1}).snapshot()), "other settings"),
        (lambda machine: machine.load("missing file.s"), "cannot read"),
        (lambda machine: Machine().run(), "no program is loaded"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(machine, mistake, message):
    with pytest.raises(CoralsimError, match=message):
        mistake(machine)


def test_registers(machine):
    registers = machine.registers
    registers["x10"], registers["fa0"], registers["V3"], registers["mscratch"] = -1, 1.5, np.arange(4, dtype="<u4"), 9
    registers["zero"] = 1
    assert [registers[name] for name in ("a0", "f10", "mscratch", "zero")] == [2**32 - 1, 0x3FC00000, 9, 0]
    assert np.frombuffer(registers["v3"], "<u4").tolist() == [0, 1, 2, 3]
    assert "a8" not in registers


def test_steps_and_breakpoints_leave_the_run_as_it_was(machine):
    expected = machine.run()
    machine.reset()
    assert machine.step(2).instructions == 2
    address = machine.add_breakpoint("again")
    for left in (4, 3, 2, 1):
        assert (machine.run().reason, machine.pc, machine.registers["a1"]) == ("breakpoint", address, left)
    assert machine.run() == expected


def test_a_breakpoint_at_the_entry_fires_once(machine):
    machine.add_breakpoint("_start")
    assert machine.run().instructions == 0
    assert machine.run().ok


def test_the_limit_is_exact_and_the_run_can_go_on(machine):
    expected = machine.run()
    machine.reset()
    limited = machine.run(expected.cycles - 1)
    assert (limited.status, limited.cycles, limited.diagnostics[0].kind) == ("limit", expected.cycles - 1, "limit")
    assert machine.run(expected.cycles) == expected


def test_functional_mode_gives_the_result_and_no_cycles():
    machine = Machine(functional=True)
    machine.load(CORPUS / "kernels" / "gemv_i8_intrinsics.elf")
    result = machine.run()
    assert (result.ok, result.cycles, result.dma_busy_cycles, machine.cycles) == (True, None, None, None)
    assert machine.read_bytes("out", 2048) == (CORPUS / "kernels" / "gemv_i8_intrinsics.out").read_bytes()


def test_machines_share_nothing(machine):
    other = Machine()
    other.load(machine.program)
    machine.run()
    assert (other.read("numbers", np.int32).tolist(), other.instructions) == ([1, 2, 3, 4], 0)


def test_a_second_load_leaves_nothing_of_the_first(machine):
    machine.run()
    machine.load("li a1, 5")
    assert (machine.run().instructions, machine.registers["a0"], machine.read_bytes(0x10000, 4)) == (2, 0, bytes(4))


def test_a_call_passes_arrays_and_updates_them(machine):
    near, far = np.arange(8, dtype=np.int32), np.arange(8, dtype=np.int32)
    in_dtcm = machine.call("sum", near, 8)
    in_dram = machine.call("sum", Buffer(far, "dram", offset=4), 8)
    assert in_dtcm.value == in_dram.value == 28
    assert near.tolist() == far.tolist() == np.cumsum(range(8)).tolist()
    assert in_dram.cycles > in_dtcm.cycles + 8 * 20
    assert (in_dram.arguments[0] % 32, in_dtcm.assumptions, in_dram.assumptions) == (4, (), ("DRAM",))
    assert machine.call("sum", near, 8).cycles == in_dtcm.cycles
    assert machine.read("numbers", np.int32).tolist() == [1, 2, 3, 4]


def test_arguments_past_the_eighth_are_on_the_stack(machine):
    assert machine.call("tenth", *range(0, -10, -1)).value == -9


@pytest.mark.parametrize(("abi_flags", "first", "second"), [(0, "a0", "a1"), (2, "fa0", "a0")])
def test_a_float_goes_where_the_elfs_abi_wants_it(abi_flags, first, second):
    image = bytearray(assemble("f: ret\n").elf())
    image[36] = abi_flags
    machine = Machine()
    machine.load(bytes(image))
    machine.call("f", np.float32(1.5), 7)
    assert (machine.registers[first], machine.registers[second]) == (0x3FC00000, 7)


def test_a_call_that_faults_has_no_value(machine):
    result = machine.call("sum", 0x30000000, 1)
    assert (result.status, result.value, result.diagnostics[0].symbol) == ("fault", None, "again")


def test_highmem_is_picked_or_named():
    image = assemble(SUM, Config("coralnpu-highmem")).elf()
    machine = Machine(settings={"dram.latency": 3})
    machine.load(image)
    assert (machine.config.preset, machine.config["dram.latency"], machine.run().ok) == ("coralnpu-highmem", 3, True)
    with pytest.raises(CoralsimError, match=r"\.data is at 0x100000.*--machine coralnpu-highmem"):
        Machine("coralnpu").load(image)
    with pytest.raises(CoralsimError, match="read-only ITCM; it fits --machine coralnpu$"):
        Machine("coralnpu-highmem").load(assemble(SUM).elf())


def test_too_much_code_names_the_section_the_region_and_the_excess():
    image = assemble(".zero 9216\n.data\n.word 1", Config(settings={"itcm.size": "16K"})).elf()
    with pytest.raises(CoralsimError, match=r"\.text ends 1,02\d bytes past the 8,192-byte ITCM.*coralnpu-highmem"):
        Machine().load(image)


def test_a_segment_without_bytes_is_zero_filled():
    machine = Machine()
    machine.write(0x10000, b"old")
    machine.load(Program(0, (Segment(0, MPAUSE, 4), Segment(0x10000, b"", 64), Segment(0x80000000, b"", 1 << 31))))
    assert (machine.run().ok, machine.read_bytes(0x10000, 3)) == (True, bytes(3))


def test_ctrl_c_stops_between_instructions(machine):
    class PressControlC(Observer):
        def on_instruction(self, cycle, pc, word, kind):
            if machine.instructions == 3:
                os.kill(os.getpid(), signal.SIGINT)

    machine.load("1: addi a0, a0, 1; j 1b")
    machine.attach(PressControlC())
    with pytest.raises(KeyboardInterrupt):
        machine.run()
    assert machine.instructions > 3
    assert machine.registers["a0"] == (machine.instructions + 1) // 2
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_running_uncompiled_warns_unless_asked_for(monkeypatch):
    monkeypatch.setattr(coralsim, "_UNCOMPILED_BECAUSE", "of a test")
    monkeypatch.delenv("CORALSIM_UNCOMPILED", raising=False)
    with pytest.warns(CoralsimWarning, match="uncompiled.*because of a test"):
        Machine()


def test_a_saved_snapshot_goes_on_exactly(tmp_path):
    machine = Machine({"dram.jitter": 5})
    machine.load(ROOT / "asm" / "tile_loop.s", defines={"SERIAL": 1})
    while not machine.describe_engines()["matrix"]["writing"]:
        machine.step(5)
    machine.snapshot().save(tmp_path / "s")
    twin = Machine.from_snapshot(tmp_path / "s")
    assert twin.run(until_cycle=1500) == machine.run(until_cycle=1500)
    assert twin.read_bytes("out") == machine.read_bytes("out") != bytes(2048)


@pytest.mark.filterwarnings("ignore:.*another timing model")
def test_the_sample_snapshot_of_version_1_opens():
    machine = Machine.from_snapshot(ROOT / "tests" / "samples" / "snapshot-v1.zip")
    engines = machine.describe_engines()
    assert engines["dma"]["busy"] and engines["matrix"]["busy"]
    assert machine.run().ok and machine.cycles == 4850
    fresh = Machine(functional=True)
    fresh.load(ROOT / "asm" / "tile_loop.s")
    fresh.run()
    assert machine.read_bytes("out") == fresh.read_bytes("out")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "version 2.*upgrade"), ({"state": {"pipeline": 0}}, "damaged"), ({"pages": [7]}, "damaged")],
)
def test_a_newer_or_damaged_snapshot_is_refused(machine, tmp_path, change, message):
    machine.snapshot().save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        bad.writestr("state.json", json.dumps({**json.loads(good.read("state.json")), **change}))
        for name in ("output.bin", "memory.bin"):
            bad.writestr(name, good.read(name))
    with pytest.raises(CoralsimError, match=message):
        Machine.from_snapshot(tmp_path / "bad")
    with pytest.raises(CoralsimError, match="not a coralsim snapshot"):
        Machine.from_snapshot(__file__)
