import gzip
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support import CORPUS, cli_command, run_cli, run_cli_process

ELF = CORPUS / "scalar" / "branch_over_store.elf"
DOUBLE = """
    la a0, values; vsetivli zero, 4, e32, m2, ta, ma
    vle32.v v2, (a0); vadd.vv v2, v2, v2; vse32.v v2, (a0)
    .data
values: .word 1, 2, 3, 4
    .size values, 16
"""
HELLO = """
    la t0, request; sw t0, tohost, t1
    .data
request: .word 64, 0, 1, 0, text, 0, 2, 0; .zero 32
tohost: .zero 8
text: .ascii "hi"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in {"double.s": DOUBLE, "hello.s": HELLO, "spin.s": "spin: j spin"}.items():
        (tmp_path / name).write_text(source)
    return tmp_path


def test_the_dispatch_trace_and_the_dump_equal_the_rtls(folder):
    run = run_cli("run", ELF, "--json", "--dispatch-trace", "trace", "--dump", "out:2048=out")
    assert (run.exit_code, json.loads(run.stdout)["cycles"]) == (0, 1085)
    assert (folder / "trace").read_bytes() == gzip.decompress(ELF.with_suffix(".dispatch.gz").read_bytes())
    assert (folder / "out").read_bytes() == ELF.with_suffix(".out").read_bytes()


def test_load_and_dump_take_arrays_and_bytes(folder):
    np.save("in.npy", np.asfortranarray([[5, 6], [7, 8]], ">i4"))
    (folder / "raw").write_bytes(b"\x64")
    loads = ["--load", "values=in.npy", "--load", "0x1000c=raw"]
    assert run_cli("run", "double.s", *loads, "--dump", "values=out.npy").exit_code == 0
    assert np.load("out.npy").view("<i4").tolist() == [10, 12, 14, 200]


def test_the_trace_shows_what_each_instruction_wrote():
    lines = run_cli("run", "double.s", "--trace", "-").stdout.splitlines()
    doubled = "0x00000008000000060000000400000002"
    assert "a0=0x00010000" in lines[1]
    assert "vadd.vv v2, v2, v2" in lines[4]
    assert f"v2={doubled}" in lines[4]
    assert lines[5].endswith(f"[0x10000]={doubled}")
    assert lines[-1].endswith("mpause")


def test_guest_output_is_printed_or_put_in_the_json():
    assert run_cli("run", "hello.s").stdout.startswith("hi\nhalted")
    assert run_cli("run", "hello.s", "-q").stdout == "hi"
    report = json.loads(run_cli("run", "hello.s", "--json", "--functional").stdout)
    assert (report["output"], report["cycles"], report["status"], report["diagnostics"]) == ("hi", None, "halted", [])


def test_the_summary_says_when_timing_is_assumed():
    assert "assumed" not in run_cli("run", ELF).stdout
    assert "assumed" in run_cli("run", next(CORPUS.glob("dram/load*.elf"))).stdout


def test_a_fault_names_its_cause_and_place(folder):
    (folder / "bad.s").write_text("nop\nkernel: nop\n  vadd.vv v1, v2, v3\n")
    run = run_cli("run", "bad.s")
    assert run.exit_code == 1
    for part in ("illegal-instruction", "vill", "pc 0x8", "kernel+0x4", "bad.s:3", "vadd.vv v1, v2, v3"):
        assert part in run.stderr
    (diagnostic,) = json.loads(run_cli("run", "bad.s", "--json").stdout)["diagnostics"]
    assert (diagnostic["kind"], diagnostic["pc"]) == ("illegal-instruction", 8)


@pytest.mark.parametrize("limit", ["1000", "1,000", "1e3", "0x3e8"])
def test_an_endless_loop_meets_the_limit(limit):
    run = run_cli("run", "spin.s", "--json", "--max-cycles", limit)
    report = json.loads(run.stdout)
    assert (run.exit_code, report["status"], report["cycles"]) == (3, "limit", 1000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.elf"], "No such file"),
        (["empty.elf"], "is empty"),
        (["short.elf"], "truncated"),
        (["picture.png"], "picture.png"),
        (["."], "a folder"),
        (["double.s", "--set", "dram.speed=1"], "no setting"),
        (["double.s", "--machine", "highmem"], "chip-highmem"),
        (["double.s", "--machine", "missing.toml"], "No such file"),
        (["double.s", "--max-cycles", "0"], "positive count"),
        (["double.s", "--max-cycles", "2M"], "positive count"),
        (["double.s", "--load", "values"], "WHERE=FILE"),
        (["double.s", "--load", "values=short.elf"], "room for 16"),
        (["double.s", "--load", "values=objects.npy"], "not a .npy file of numbers"),
        (["double.s", "--dump", "value:4=other"], "did you mean values"),
        (["double.s", "--dump", "values:1M=other"], "not within one region"),
        (["double.s", "--dump", "values:4=missing/other"], "cannot write"),
        (["double.s", "--trace", "double.s"], "would replace the input"),
        (["double.s", "--functional", "--dispatch-trace", "other"], "no cycles"),
        (["double.s", "--files", "double.s"], "not a folder"),
    ],
    ids=str,
)
def test_bad_input_gets_a_message_and_damages_nothing(folder, arguments, message):
    (folder / "empty.elf").touch()
    (folder / "short.elf").write_bytes(ELF.read_bytes()[:200])
    (folder / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (folder / "kept").write_text("old")
    np.save("objects.npy", np.array([{}]))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    run = run_cli("run", "--dump", "0x10000:4=kept", *arguments)
    assert run.exit_code == 2
    assert message in run.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_output_keeps_its_link_and_its_permissions(folder):
    (folder / "target").touch(0o600)
    (folder / "link").symlink_to("target")
    run_cli("run", "double.s", "--dump", "values:1=link")
    assert ((folder / "target").read_bytes(), (folder / "target").stat().st_mode & 0o777) == (b"\2", 0o600)


def test_a_mistyped_command_gets_a_suggestion():
    assert "did you mean run?" in run_cli("rnu").stderr
    assert "compiled" in run_cli("--version").stdout


@pytest.mark.slow
def test_a_dump_can_go_down_a_pipe():
    assert run_cli_process("run", "double.s", "--dump", "values:1=/dev/stdout", text=False).stdout == b"\2"


@pytest.mark.slow
def test_a_terminal_shows_progress_and_ctrl_c_says_where_the_run_stood():
    terminal, inner = pty.openpty()
    Path("spin.s").write_text("spin: addi a0, a0, 1; add a1, a1, a0; j spin")  # a simpler one would end at once
    command = cli_command("run", "spin.s", "--max-cycles", "1e10")
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=inner, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        os.close(inner)
        shown = b""
        while b"at spin" not in shown:
            shown += os.read(terminal, 4096)
        process.send_signal(signal.SIGINT)
        while b"spin.s:1" not in shown:
            shown += os.read(terminal, 4096)
        assert b"interrupted" in process.stdout.read()
    os.close(terminal)
    assert process.returncode == 130
