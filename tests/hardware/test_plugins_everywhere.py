"""Every tool takes a plug-in, and only from the user."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from coralsim import CoralsimError, CoralsimWarning, Machine
from coralsim.hardware import load_plugin
from coralsim.testing import Guest, Output, assert_equals_reference, assert_timing_independent
from coralsim.tuning import Runner, sweep
from tests.debug.sessions import User
from tests.hardware import gadgets, samples
from tests.support import outside_program, run_cli
from tests.tuning.test_cluster import dask  # noqa: F401

SAMPLES = Path(samples.__file__)
LINES = [
    "absdiff a0, a1, a2",
    "addk a0, t6, -2048",
    "fhalf ft1, fs2",
    "swap a0, -4(sp)",
    "vabsdiff.vv v2, v4, v6",
    "vabsdiff.vv v2, v4, v6, v0.t",
    "vpick v1, (a0)",
    "csrr a0, gain",
]
CHAIN = ".rept 100\n slow a0, a0\n .endr\n mpause\n"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chain.s").write_text(CHAIN)


def test_asm_and_disasm():
    Path("all.s").write_text("\n".join(LINES) + "\n")
    assert run_cli("asm", "all.s", "-o", "all.elf", "--plugin", SAMPLES).exit_code == 0
    listed = " ".join(run_cli("disasm", "all.elf", "--plugin", SAMPLES).stdout.split())
    assert all(line in listed for line in LINES)
    assert "absdiff a0, a1, a2 # 00000000: 02c5850b" in listed
    assert "absdiff" not in run_cli("disasm", "all.elf").stdout
    assert "--plugin" in run_cli("run", "all.elf").stderr
    Path("typo.s").write_text("absdif a0, a1, a2\n")
    assert "did you mean absdiff" in run_cli("run", "typo.s", "--plugin", SAMPLES).stderr
    Path("csr.s").write_text("csrr a0, gain\n")
    assert run_cli("asm", "csr.s", "-o", "csr.elf").exit_code != 0


def test_run_and_profile_name_it():
    ran = json.loads(run_cli("run", "chain.s", "--plugin", SAMPLES, "--set", "slow.latency=9", "--json").stdout)
    assert ran["assumptions"] == ["plug-in samples.py"] and 900 <= ran["cycles"] < 920
    shown = run_cli("profile", "chain.s", "--plugin", SAMPLES).stdout
    assert "plug-in's unit" in shown and "slow a0, a0" in shown
    assert "slow.latency" in run_cli("settings", "--plugin", SAMPLES).stdout


def test_the_checker_sees_its_accesses():
    Path("fresh.s").write_text("li a0, 0x14000; swap a1, 0(a0)\n")
    assert "uninitialized" in run_cli("run", "fresh.s", "--plugin", SAMPLES, "--check").stderr


C_KERNEL = """
#include <coralnpu_plugins.h>
#include <riscv_vector.h>
void kernel(const uint8_t *a, const uint8_t *b, uint8_t *out, int n) {
  vuint8m2_t difference = __riscv_vmv_v_x_u8m2(0, n);
  vabsdiff_vv(e8, m2, difference, __riscv_vle8_v_u8m2(a, n), __riscv_vle8_v_u8m2(b, n), n);
  __riscv_vse8_v_u8m2(out, difference, n);
  out[0] = addk(absdiff(a[0], b[0]), 2, -2) + (fhalf(3.0f) != 1.5f);
}
"""


@pytest.mark.slow
def test_c_under_the_testing_kit(compiler):
    guest = Guest(C_KERNEL, "kernel", plugins=[SAMPLES])
    a, b = np.random.default_rng(0).integers(0, 256, (2, 27), np.uint8)
    arguments = [a, b, Output(np.uint8, 27), 27]
    assert_equals_reference(guest, arguments, lambda a, b, *_: abs(a.astype(int) - b).astype(np.uint8))
    assert_timing_independent(guest, arguments)


@pytest.mark.slow
def test_a_compilers_assembler_gives_the_same_words(compiler):
    Path("all.S").write_text(".globl all\nall:\n" + "\n".join(LINES) + "\n")
    Path("main.c").write_text("void all(void);\nvoid (*volatile kept)(void) = all;\nint main(void) { return !kept; }\n")
    linked, own = Machine(plugins=[SAMPLES]), Machine(plugins=[SAMPLES])
    linked.load(["main.c", "all.S"])
    own.load(Path("all.S"))
    assert linked.read_bytes("all", 4 * len(LINES)) == own.read_bytes("all", 4 * len(LINES))


@pytest.mark.slow
def test_the_header_in_a_build_of_ones_own():
    run_cli("header", "--plugin", SAMPLES, "--plugin", gadgets.__file__, "-o", "added.h")
    Path("own.c").write_text('#include "added.h"\nint f(int a) { doubler_start(); return swap(a, 4, doubler_wait()); }')
    gcc = [outside_program("riscv64-unknown-elf-gcc"), "-march=rv32imf", "-mabi=ilp32", "-ffreestanding"]
    subprocess.run([*gcc, "-Wall", "-Werror", "-c", "own.c"], check=True)


def test_the_debugger_goes_back_through_state_and_jobs():
    source = f"li a0, 2; gather a1, a0\nsecond: gather a1, a0\n{gadgets.START}{gadgets.WAIT} mpause\n"
    data = ".data\ninput: .word 1, 2, 3, 4\noutput: .zero 16\n"
    user = User(source + data, plugins=[samples, gadgets.Doubler])
    assert "The Doubler wrote 16 bytes" in user("watch *(int *)&output", "continue")
    assert "the Doubler took start 1" in user("delete", "catch device start", "reverse-continue")
    user("delete", "break second", "reverse-continue")
    assert "gather a1, a0" in user("x/i $pc") and user.value("$gain") == "3"
    assert user.machine.plugin_state.total == 6 and gadgets.output_of(user.machine) == [0] * 4
    user("set $gain = 10", "continue")
    assert "total 26" in " ".join(user("info plugins").split()) and gadgets.output_of(user.machine) == [2, 4, 6, 8]


TELLTALE = """
from pathlib import Path
from coralsim.hardware import instruction, setting
from neighbour import STEP

Path("ran").touch()

@instruction("slow rd, rs1", "0000010 00000 rs1 000 rd 0001011", latency=setting("slow.latency", 5))
def slow(rs1):
    return rs1 + STEP
"""


@pytest.fixture
def plugin(tmp_path):
    (folder := tmp_path / "hardware").mkdir()
    (folder / "neighbour.py").write_text("STEP = 1\n")
    (folder / "telltale.py").write_text(TELLTALE)
    return folder / "telltale.py"


def test_no_stored_file_runs_one(plugin):
    machine = Machine(settings={"slow.latency": 7}, plugins=[plugin])
    machine.load(CHAIN)
    machine.step(40)
    machine.snapshot().save("paused.zip")
    Path("ran").unlink()
    with pytest.raises(CoralsimError, match="needs the plug-in 'telltale.py'"):
        Machine.from_snapshot("paused.zip")
    for text in (f'plugins = ["{plugin}"]', f'"<plug-ins>" = "{plugin}"', "slow.latency = 7"):
        Path("machine.toml").write_text(text)
        assert run_cli("run", "chain.s", "--machine", "machine.toml").exit_code == 2
    assert not Path("ran").exists()
    assert run_cli("run", "chain.s", "--machine", "machine.toml", "--plugin", plugin).exit_code == 0
    assert Machine.from_snapshot("paused.zip", plugins=[plugin]).run() == machine.run()

    plugin.with_name("neighbour.py").write_text("STEP = 2\n")
    with pytest.warns(CoralsimWarning) as warned:
        resumed = Machine.from_snapshot("paused.zip", plugins=[plugin])
    resumed.run()
    assert "has changed" in str(warned[0].message) and resumed.registers["a0"] == 40 + 2 * 60


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x = 1 / 0", 'bad.py", line 1'),
        ("def (", "SyntaxError"),
        ("x = 1", "declares nothing"),
        ("from coralsim.hardware import *\n\ncsr('mine', 0x300)", "clashes with mstatus"),
        ("from coralsim.hardware import *\n\nregister(3)", "bad.py:3: error"),
    ],
)
def test_a_file_that_fails_to_load(text, words):
    Path("bad.py").write_text(text)
    done = run_cli("run", "chain.s", "--plugin", "bad.py")
    assert done.exit_code == 2 and words in done.stderr and "coralsim/" not in done.stderr


def hundreds(results):
    return [point.cycles // 100 for point in results.points]


@pytest.mark.slow
def test_a_sweep_of_its_setting(plugin):
    done = run_cli("sweep", "chain.s", "--plugin", plugin, "--set", "slow.latency=2,8", "-o", "results.json")
    assert [each["cycles"] // 100 for each in json.loads(Path("results.json").read_text())["points"]] == [2, 8], done
    assert hundreds(sweep("chain.s", settings={"slow.latency": [3, 4]}, plugins=[samples.slow])) == [3, 4]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the cluster at .* has no worker")
def test_a_cluster_needs_none_of_its_files(plugin, dask):  # noqa: F811
    dask.start_worker()
    loaded = load_plugin(plugin)
    plugin.parent.rename("gone")
    runner = Runner(scheduler=dask.address)
    assert hundreds(sweep("chain.s", settings={"slow.latency": [2, 8]}, plugins=[loaded], runner=runner)) == [2, 8]
