import os
import pty
import select
import signal
import subprocess
import termios
import time

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from coralsim.debug.prompt.terminal import CommandCompleter
from tests.debug.sessions import CALLS, RACY, User
from tests.support import cli_command, run_cli


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


def test_a_script_and_a_pipe_as_windows_saves_them(write):
    guest, text = write("calls.s", CALLS), "\ufeffb inner\r\n# a comment\r\nc\r\np $a0"
    from_script = run_cli("debug", guest, "-x", write("script", text), "--batch")
    from_pipe = run_cli("debug", guest, stdin=text.encode())
    assert from_script.exit_code == from_pipe.exit_code == 0
    assert from_script.stdout == from_pipe.stdout and from_pipe.stdout.endswith("$1 = 3\n")


def test_an_empty_line_repeats_at_the_prompt_but_not_in_a_script(write):
    guest, text = write("calls.s", CALLS), "si\n\n\np $instructions\n"
    assert run_cli("debug", guest, stdin=text).stdout.endswith("= 3\n")
    assert run_cli("debug", guest, "-x", write("script", text)).stdout.endswith("= 1\n")


@pytest.mark.parametrize(
    ("source", "commands", "options", "status"),
    [
        (CALLS, "c", (), 0),
        (CALLS, "si\nquit\nnonsense", (), 0),
        (CALLS, "quit 7", (), 7),
        (CALLS, "nonsense\nc", (), 2),
        (CALLS, "c", ("--max-cycles", 9), 3),
        ("ebreak", "c", (), 1),
        (RACY, "c", ("--check",), 1),
        (RACY, "c", (), 0),
    ],
    ids=range(8),
)
def test_exit_status(write, source, commands, options, status):
    assert run_cli("debug", write("guest.s", source), *options, stdin=commands).exit_code == status


def test_an_error_names_its_line_and_the_rest_still_runs(write, tmp_path):
    script = write("script", f"si\nbraek inner\nsource {tmp_path}/script\nc\n")
    result = run_cli("debug", write("calls.s", CALLS), "-x", script, "--dump", f"total:1={tmp_path}/total")
    assert f"{script}:2: error: there is no command 'braek'; did you mean break?" in result.stderr
    assert "runs itself" in result.stderr and (tmp_path / "total").read_bytes() == b"\6"


def test_source_text_cannot_steer_the_terminal():
    assert User("nop # \x1b[2J [red]\n")("list").endswith("nop # ?[2J [red]")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("reverse-c", ["reverse-continue", "reverse-cycle"]),
        ("i pi", ["pipeline"]),
        ("b ou", ["outer"]),
        ("p 1+$mcy", ["$mcycle", "$mcycleh"]),
        ("catch dma s", ["start"]),
        ("nonsense x", []),
    ],
)
def test_completion(typed, offered):
    completions = CommandCompleter(User(CALLS).session).get_completions(Document(typed), CompleteEvent())
    assert [each.text for each in completions] == offered


@pytest.mark.slow
def test_ctrl_c_stops_the_guest_and_ctrl_d_the_debugger(write, tmp_path):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "XDG_STATE_HOME": str(tmp_path), "TERM": "dumb"}
    command = cli_command("debug", write("spin.s", "1: j 1b"), "--max-cycles", "1e15")
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def wait_for(text, seen=b""):
        while text not in seen:
            assert select.select([ours], [], [], 20)[0], seen
            seen += os.read(ours, 4096)

    try:
        wait_for(b"(coralsim)")
        os.write(ours, b"b *0\rcommands\rsilent\rp 6*7\rdelete\rc\rend\rc\r")
        wait_for(b"= 42")
        process.send_signal(signal.SIGINT)
        wait_for(b"(coralsim) ")
        # The prompt reads Ctrl-D as a key only once it has the terminal in raw mode.
        while termios.tcgetattr(theirs)[3] & termios.ICANON:
            time.sleep(0.01)
        os.write(ours, b"\x04")
        assert process.wait(20) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert "+p 6*7" in (tmp_path / "coralsim" / "debug-history").read_text()
