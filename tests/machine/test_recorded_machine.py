"""A compiled network's ELF file runs on the machine that it was made for, unless the user names another."""

import json
from dataclasses import replace

import pytest

from coralsim import CoralsimError, Machine
from coralsim.network import compile_model, example
from coralsim.program import parse_elf
from coralsim.program.elf_writer import write_elf
from coralsim.tuning import Runner, sweep
from tests.support import run_cli

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    network = compile_model(example("tiny"), "chip-vme-prod", {"dtcm.size": "16KiB", "extmem.latency": 5})
    path = tmp_path_factory.mktemp("recorded") / "tiny.elf"
    path.write_bytes(network.elf())
    return path, network.run().cycles


def test_run_gives_the_cycles_that_were_reported_and_shows_the_settings(timed):
    path, cycles = timed
    result = json.loads(run_cli("run", path, "--json").stdout)
    assert (result["cycles"], result["machine"]) == (cycles, "chip-vme-prod")
    assert "chip-vme-prod, dtcm.size=16384, extmem.latency=5" in run_cli("run", path).stdout
    assert "vtmm" in run_cli("disasm", path).stdout


def test_the_user_has_the_last_word(timed):
    path, cycles = timed
    slower, named = Machine(settings={"extmem.latency": 20}), Machine("chip-vme")
    for machine in (slower, named):
        machine.load(path)
    assert slower.config.changes == {"dtcm.size": 16384, "extmem.latency": 20}
    assert slower.run().cycles > cycles
    assert (named.config.preset, named.config.changes) == ("chip-vme", {})


def test_a_sweep_starts_from_it(timed):
    path, cycles = timed
    results = sweep(path, settings={"extmem.latency": [5, 9]}, runner=Runner(jobs=1))
    assert results.best.cycles == cycles


@pytest.mark.parametrize(
    ("recorded", "message"),
    [
        (b"\xff[", "not valid TOML"),
        (b'plugins = ["a.py"]', "no machine file may name"),
        (b"dot.interval = 2", "plug-ins"),
    ],
)
def test_a_record_that_cannot_be_followed_is_refused_unless_a_machine_is_named(timed, recorded, message):
    image = write_elf(replace(parse_elf(timed[0].read_bytes()), machine_file=recorded), {})
    with pytest.raises(CoralsimError, match=message):
        Machine().load(image)
    Machine("chip-vme").load(image)
