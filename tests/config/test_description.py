"""What derives from a machine's description, against the RTL's values and clang."""

import pickle
import subprocess

import pytest

from coralsim import CoralsimError, Machine
from coralsim.config import PRESETS, Config
from coralsim.config.extensions import CORE_NAMES
from coralsim.config.presets import DESCRIPTIONS
from coralsim.core.decoder import decode
from coralsim.core.hart import Hart
from coralsim.isa.csrs import ENGINE_CSRS
from coralsim.isa.table import BY_MNEMONIC, ROWS
from coralsim.memory.memory import Memory
from coralsim.toolchain.compilers import find_compiler


def run(source, preset, **settings):
    machine = Machine(preset, settings)
    machine.load(source + "\n")
    return machine, machine.run()


def test_the_isa_is_spelled_as_the_rtl_has_it():
    assert Config("chip").march == "rv32imf_zicsr_zifencei_zbb_zfbfmin_zve32f_zvl128b_zvfbfmin_zvfbfwma"
    assert run("csrw misa, zero\ncsrr a0, misa", "chip")[0].registers["a0"] == 0x40201120


def test_every_row_is_of_an_extension_that_some_machine_has():
    assert all(any(preset.has(row.extension) for preset in DESCRIPTIONS.values()) for row in ROWS)


def test_an_instruction_of_a_missing_extension_is_illegal():
    hart = Hart(Memory())
    hart.execute(decode(0, BY_MNEMONIC["clz"].match, CORE_NAMES - {"Zbb"}))
    assert hart.trap_cause == 2 and "clz is of Zbb" in hart.trap_message


@pytest.mark.parametrize("preset", ["coralnpu", "chip"])
def test_a_machine_has_the_csrs_that_it_lists(preset):
    machine = Machine(preset)
    for name, number in Config("coralnpu").csrs.items():
        machine.memory.poke(0, 4, BY_MNEMONIC["csrrs"].encode((1, number, 0)))
        machine.hart.execute(machine.inspect.instruction_at(0))
        assert machine.hart.trapped == (name not in machine.config.csrs) == (preset == "chip" and name in ENGINE_CSRS)


def test_an_engine_csr_on_the_chip_names_the_presets_that_have_it():
    result = run("csrwi DMA_CTRL, 3", "chip")[1]
    assert result.diagnostics[0].kind == "illegal-instruction"
    assert "no CSR DMA_CTRL" in result.reason and "coralnpu and coralnpu-highmem" in result.reason


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["coralnpu", "chip"])
def test_assembly_and_c_see_the_same_macros(preset):
    try:
        compiler, config = find_compiler(), Config(preset)
    except CoralsimError:
        pytest.skip("there is no clang")
    command = [*compiler.clang, *compiler.target_flags(config), "-dM", "-E", "-xc", "-"]
    lines = subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout.splitlines()
    for name, value in config.macros.items():
        assert f"#define {name} {value}" in lines or ("bf" in name and compiler.major < 19)
    source = "#if __CORALNPU_ENGINES__ && __riscv_zbb\nli a0, 1\n#endif\nmpause"
    assert run(source, preset)[0].registers["a0"] == config.has_engines


def test_a_chip_is_not_a_released_preset_with_the_same_values():
    chip = Config("chip")
    lookalike = Config("coralnpu", chip)
    assert dict(lookalike) == dict(chip) and lookalike != chip and len({lookalike, chip}) == 2
    assert pickle.loads(pickle.dumps(chip)) == chip == Config("chip-highmem", chip)
    with pytest.raises(CoralsimError, match="other settings"):
        Machine(lookalike).restore(Machine(chip).snapshot())


def test_extmem_follows_the_dram_until_it_is_set():
    slow = {"dram.latency": 50}
    assert [Config(preset, slow)["extmem.latency"] for preset in ("coralnpu", "chip")] == [50, 2]
    assert Config("coralnpu", slow).with_settings({"dram.latency": 7})["extmem.latency"] == 7
    assert Config("coralnpu", {"extmem.latency": 20}).with_settings(slow)["extmem.latency"] == 20


def test_a_setting_of_a_missing_part_is_refused():
    with pytest.raises(CoralsimError, match="dma.interrupt .* chip lacks.* coralnpu and coralnpu-highmem"):
        Config("chip", {"dma.interrupt": True})


@pytest.mark.parametrize("preset", PRESETS)
def test_a_program_that_does_not_fit_is_sent_to_a_machine_of_the_same_kind(preset):
    with pytest.raises(CoralsimError, match=f"even {Config(preset).largest_preset} has"):
        run(".bss\n.space 2 << 20\n.text\nmpause", preset)
    assert Config(Config(preset).largest_preset).extensions == Config(preset).extensions
