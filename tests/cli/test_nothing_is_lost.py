"""No output replaces an input, and no likely mistake in --load or -D passes in silence."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.support import cli_command, run_cli, run_cli_process

PROGRAM = '.include "part.inc"\nmpause\n.data\nmatrix: .zero 64\nnext_one: .word 7\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.s").write_text(PROGRAM)
    Path("part.inc").write_text("nop\n")
    Path("kernel.s").write_text("nop\n")
    Path("m.toml").write_text("version = 1")
    np.save("in.npy", np.zeros(64, np.int8))


@pytest.mark.parametrize(
    "command",
    [
        "asm -o kernel.s t.s",
        "asm t.s -o part.inc",
        "run t.s --trace part.inc",
        "run t.s --load matrix=in.npy --trace in.npy",
        "run t.s --dump matrix:4=x --dump next_one:4=./x",
        "run t.s --dump matrix:4=x --dispatch-trace x",
        "run t.s --stdin kernel.s --dump matrix:4=kernel.s",
        "profile t.s --machine m.toml --html m.toml",
        "profile t.s --against kernel.s --svg kernel.s",
        "gemm 16 16 16 --machine m.toml -o m.toml",
    ],
)
def test_outputs_leave_inputs_alone(command):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    done = run_cli(*command.split())
    assert done.exit_code == 2 and "name another" in done.stderr
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_header_is_an_input_too(compiler):
    Path("my table.def").write_text("0")
    Path("k.c").write_text('int main(void) { return\n#include "my table.def"\n; }')
    assert "would replace the input" in run_cli("asm", "k.c", "-o", "my table.def").stderr


def test_sigterm_leaves_no_partial_file():
    Path("t.s").write_text("1: addi a0, a0, 1; j 1b")
    process = subprocess.Popen(cli_command("run", "t.s", "--trace", "trace"))
    while not list(Path().glob(".trace*")) and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 143 and not list(Path().glob("*trace*"))


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        (np.zeros(64, np.int8), 0, ""),
        (np.arange(64), 2, "would overwrite next_one"),
        (np.zeros(66, np.int8), 0, "would overwrite next_one"),
        (np.zeros(16, np.float32), 0, "float32"),
        (np.zeros(20, np.int8), 0, "only a part of the 64 bytes of matrix"),
        (b"1,2,3,4\r\n" * 7, 2, "is text"),
    ],
)
def test_doubtful_data(data, status, words):
    name = "in.csv" if isinstance(data, bytes) else "in.npy"
    Path(name).write_bytes(data) if isinstance(data, bytes) else np.save(name, data)
    done = run_cli("run", "t.s", "--load", f"matrix={name}")
    assert done.exit_code == status and words in done.stderr and bool(words) == bool(done.stderr)


def test_c_says_what_type_it_expects(compiler):
    Path("k.c").write_text("signed char m[4][16] = {1}; volatile float f; int main(void) { f += m[1][1]; }")
    np.save("in.npy", np.zeros(16, np.float32))
    assert "float32, but m holds signed char" in run_cli("run", "k.c", "--load", "m=in.npy").stderr


@pytest.mark.parametrize("name", ["k.S", "k.c"])
def test_a_define_that_changes_nothing(name, compiler):
    use = "li a0, TILE" if name == "k.S" else "int tile = TILE; int main(void) {}"
    Path(name).write_text(f"#ifndef TILE\n#define TILE 2\n#endif\n{use}\n")
    assert run_cli("run", name, "-DTILE=2").stderr == ""
    assert "-D TILES=2 changes nothing" in run_cli("profile", name, "--against", "-DTILES=2").stderr


def test_a_name_that_the_terminal_cannot_show():
    Path("内核.s").write_text("ebreak")
    for command in "run", "profile", "disasm":
        done = run_cli_process(command, "内核.s", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, errors="replace")
        assert "Traceback" not in done.stderr and done.returncode in (0, 1)
