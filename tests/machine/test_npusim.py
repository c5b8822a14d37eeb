"""The stand-ins for upstream's Python simulator and CoralFlow fixture."""

import numpy as np
import pytest

from coralsim import Config, CoralsimError, CoralsimWarning, Machine
from coralsim.assembler import assemble
from coralsim.npusim import Architecture, CoralNPUV2Simulator, coralflow_test
from tests.support import CORPUS

ADD = """
_start:
    la a0, first; la a1, second; lw a2, target
    vsetivli zero, 16, e8, m1, ta, ma
    vle8.v v1, (a0); vle8.v v2, (a1); vadd.vv v1, v1, v2; vse8.v v1, (a2)
    mpause
spin: j spin
broken: ebreak
    .data
first: .zero 16
second: .zero 16
target: .word 0
"""


@pytest.fixture(params=["coralnpu", "coralnpu-highmem"])
def upstream(request, tmp_path):
    (tmp_path / "add.elf").write_bytes(assemble(ADD, Config(request.param)).elf())
    simulator = CoralNPUV2Simulator()
    names = ["first", "second", "target", "spin", "broken", "absent"]
    entry, symbols = simulator.get_elf_entry_and_symbol(str(tmp_path / "add.elf"), names)
    simulator.load_program(str(tmp_path / "add.elf"), entry)
    simulator.write_ptr(symbols["target"], 0x20000000)
    return simulator, entry, symbols


def test_npusim_runs_a_kernel_twice(upstream):
    simulator, entry, symbols = upstream
    values = np.arange(16, dtype=np.uint8)
    for factor in (2, 3):
        simulator.write_register("pc", entry)
        simulator.write_memory(symbols["first"], values)
        simulator.write_memory(symbols["second"], (values * factor).view(np.uint32))
        simulator.run()
        simulator.wait()
        np.testing.assert_array_equal(simulator.read_memory(0x20000000, 16), values * (factor + 1))
    assert symbols["absent"] == 0
    with pytest.raises(TypeError, match="data must be a numpy array"):
        simulator.write_memory(0x1000, [1])


def test_npusim_steps_breaks_and_halts(upstream):
    simulator, entry, symbols = upstream
    simulator.set_sw_breakpoint(entry)
    simulator.run()
    simulator.wait()
    assert simulator.read_register("pc") == hex(entry)
    simulator.clear_sw_breakpoint(entry)
    assert simulator.step(3) == 3
    simulator.write_register("t0", 0xDEADBEEF)
    assert simulator.read_register("t0") == "0xdeadbeef"
    simulator.write_register("pc", symbols["spin"])
    simulator.run()
    simulator.halt()
    assert simulator.read_register("pc") == hex(symbols["spin"])
    simulator.write_register("pc", symbols["broken"])
    simulator.run()
    with pytest.warns(CoralsimWarning, match="ebreak"):
        simulator.wait()


def test_npusim_counts_the_rtls_cycles():
    simulator = CoralNPUV2Simulator(highmem_ld=False)
    simulator.load_program(CORPUS / "vector" / "add_chain_m1.elf")
    simulator.run()
    simulator.wait()
    assert simulator.get_cycle_count() == 408


def elf_of(folder, source, preset="coralnpu-highmem"):
    (folder / "program.elf").write_bytes(assemble(source, Config(preset)).elf())
    return folder / "program.elf"


def test_a_fault_during_a_step_is_told_once(upstream, recwarn):
    simulator, _, symbols = upstream
    simulator.write_ptr(symbols["target"], 0x30000000)
    assert 0 < simulator.step(1000) < 1000
    assert simulator.step(1000) == 0
    (warning,) = recwarn
    assert "store-access-fault" in str(warning.message) and warning.filename == __file__


@pytest.mark.parametrize("preset", ["coralnpu", "coralnpu-highmem"])
def test_a_load_keeps_earlier_writes_and_breakpoints(tmp_path, preset):
    source = "li a0, 0x20000000; lw a0, 0(a0); lw a1, given; lw a2, cleared; nop; mpause"
    elf = elf_of(tmp_path, source + "\n.data\ngiven: .word 0\n.bss\ncleared: .zero 4", preset)
    simulator = CoralNPUV2Simulator()
    _, symbols = simulator.get_elf_entry_and_symbol(elf, ["given", "cleared"])
    for address in (0x20000000, *symbols.values()):
        simulator.write_word(address, np.uint32(7))
    simulator.set_sw_breakpoint(24)
    simulator.load_program(elf)
    simulator.run()
    simulator.wait()
    assert [simulator.read_register(name) for name in ("pc", "a0", "a1", "a2")] == ["0x18", "0x7", "0x0", "0x0"]


def test_settings_change_the_map_that_highmem_ld_names(tmp_path):
    simulator = CoralNPUV2Simulator(highmem_ld=True, settings={"dtcm.size": "2MiB"})
    simulator.load_program(elf_of(tmp_path, ADD))
    assert (simulator.machine.config.dtcm.start, simulator.machine.config.dtcm.size) == (0x100000, 2 << 20)


@pytest.mark.parametrize(("highmem", "preset"), [(True, "chip-highmem"), (True, "chip"), (False, "chip")])
def test_the_fourth_architecture_has_zvt_on_either_map(tmp_path, highmem, preset):
    simulator = CoralNPUV2Simulator(highmem, True, True, Architecture.kM4)
    simulator.load_program(elf_of(tmp_path, ADD, preset))
    config = simulator.machine.config
    assert (config.preset, config.regions) == ("chip-vme", Config(preset).regions)


def test_an_unknown_architecture_is_refused():
    assert CoralNPUV2Simulator(False, True, True, Architecture.kV2).get_cycle_count() == 0
    with pytest.raises(CoralsimError, match="no model of the architecture kM5"):
        CoralNPUV2Simulator(architecture="kM5")


FLOW = ADD + "sums: .zero 16\n.size sums, 16"


def test_a_coralflow_test_runs_as_often_as_it_likes(tmp_path):
    elf, cycles = elf_of(tmp_path, FLOW, "chip"), []

    @coralflow_test(highmem=False)
    async def add(fixture):
        await fixture.load_elf_and_lookup_symbols(elf, ["first", "second", "target", "sums"], optional_symbols=["no"])
        await fixture.write_ptr("target", "sums")
        await fixture.write("first", np.arange(16, dtype=np.int8))
        for word in (0x01010101, -1):
            await fixture.write_word("second", word, offset=4)
            cycles.append(await fixture.run_to_halt(timeout_cycles=1000))
        assert list(await fixture.read("sums", dtype=np.int8)) == [0, 1, 2, 3, 3, 4, 5, 6, *range(8, 16)]
        assert (await fixture.read("sums", dtype=np.int16, shape=(2, 1), offset=2)).tolist() == [[0x302], [0x403]]
        assert await fixture.read_word("sums") == 0x03020100 and not fixture.has_symbol("no")

    add()
    machine = Machine()
    machine.load(elf)
    machine.write("target", np.uint32(machine.address_of("sums")))
    assert cycles == [machine.run().cycles] * 2


@pytest.mark.parametrize(
    ("source", "symbols", "limits", "error", "message"),
    [
        ("sw a0, 0(zero)", [], {}, CoralsimError, "store-access-fault"),
        ("1: j 1b", [], {"timeout_cycles": 100}, TimeoutError, "100"),
        ("1: j 1b", [], {"timeout_sec": 0}, TimeoutError, "timeout_sec"),
        ("mpause", ["absent"], {}, ValueError, "no symbol absent"),
    ],
)
def test_a_coralflow_test_fails_with_its_program(tmp_path, source, symbols, limits, error, message):
    @coralflow_test
    async def run(fixture):
        await fixture.load_elf_and_lookup_symbols(elf_of(tmp_path, source), symbols)
        await fixture.run_to_halt(**limits)

    with pytest.raises(error, match=message):
        run()
