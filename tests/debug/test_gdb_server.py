"""The real GDB, and a bare client, against a server that each test starts on a free loopback port."""

import queue
import re
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest

from coralsim.check import check
from coralsim.debug.control.debugger import Debugger
from coralsim.debug.gdb.server import LOOPBACK, serve
from tests.debug.sessions import CALLS, ENGINE_SETTINGS, ENGINES, RACY, User, compiled, loaded, state
from tests.support import cli_command, outside_program, run_cli

slow = pytest.mark.slow


@contextmanager
def serving(machine, checker=None):
    ports = queue.Queue()
    thread = threading.Thread(target=serve, args=(Debugger(machine, 1 << 50, checker), 0, ports.put), daemon=True)
    thread.start()
    yield ports.get(timeout=60)
    thread.join(60)
    assert not thread.is_alive()


def gdb_command(port, commands):
    lines = [f"target remote {LOOPBACK}:{port}", *commands]
    options = ["-nx", "-batch", "-iex", "set debuginfod enabled off"]
    return [outside_program("gdb-multiarch"), *options, *(word for line in lines for word in ("-ex", line))]


def gdb(machine, *commands, checker=None):
    with serving(machine, checker) as port:
        command = gdb_command(port, commands)
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60).stdout


def printed(text):
    return re.findall(r"^\$\d+ = (.*)", text, re.MULTILINE)


@slow
def test_registers_engines_and_reverse_execution():
    machine, plain = loaded(ENGINES, ENGINE_SETTINGS), loaded(ENGINES, ENGINE_SETTINGS)
    text = gdb(
        machine,
        *("watch *(int *) &tile", "c", "delete", "b store", "c", "p $v2.i32", "p $vl", "p $DMA_COMPLETED", "p $s1"),
        *("monitor info matrix", "monitor source /dev/null", "watch *(int *) &sums", "reverse-continue"),
        *("p $v2.i32", "delete", "reverse-continue", "p $pc", "c"),
    )
    assert printed(text) == ["{36, 36, 36, 36}", "8", "2", "3", "{0, 0, 0, 0}", "(void (*)()) 0x0 <_start>"]
    for part in ("The DMA wrote 16 bytes", "The matrix engine wrote", "Old value = 36\nNew value = 0", "M 2, N 16"):
        assert part in text
    assert "The monitor commands are" in text and "No more reverse" in text and "exited normally" in text
    plain.run()
    assert state(machine) == state(plain)


@slow
def test_a_watchpoint_stops_right_after_its_store_and_changes_are_replayed():
    machine = loaded(CALLS)
    text = gdb(
        machine,
        *("watch *(int *) &total", "c", "p $pc", "reverse-continue", "p $pc", "delete", "set $a0 = 40"),
        *("set $v1.u8[1] = 7", "set $fa0 = 2.5", "stepi 3", "reverse-stepi 6", "p $a0", "c"),
    )
    assert [each.split()[-1] for each in printed(text)] == ["<outer+16>", "<outer+12>", "3"]
    assert machine.read_bytes("total", 1)[0] == 43
    assert (machine.registers["v1"][1], machine.registers["fa0"]) == (7, 0x40200000)


@slow
def test_faults_and_findings_are_signals():
    text = gdb(loaded("li a0, 0x7000\nbad: lw a0, (a0)\n mpause"), "c", "p $pc", "reverse-stepi", "c", "c")
    assert text.count("received signal SIGSEGV") == 2 and "terminated with signal SIGSEGV" in text
    assert printed(text)[0].endswith("<bad>") and "where there is no memory" in text
    machine = loaded(RACY)
    assert re.search(r"dma-race.*SIGTRAP.*exited normally", gdb(machine, "c", "c", checker=check(machine)), re.DOTALL)


@slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_our_steps_and_values_are_those_of_gdb(compiler):
    commands = ["b main", "c", *"s s s s s s s s s s s s fin fin n fin n s n n n n u".split(), "p total"]
    user, pcs = User(compiled(compiler, "-O0")), []
    for command in commands:
        user(command)
        pcs.append(hex(user.machine.pc))
    text = gdb(
        loaded(compiled(compiler, "-O0")), *(line for each in commands for line in (each, 'printf "@%#x\\n", $pc'))
    )
    assert re.findall(r"@(\w+)", text)[1:] == pcs[1:]
    assert printed(text) == [user.value("total")]


@slow
def test_ctrl_c_and_detach_through_the_command_line(tmp_path):
    guest = tmp_path / "spin.s"
    guest.write_text("1: beqz a0, 1b\n mpause")
    command = cli_command("run", guest, "--gdb", 0, "--max-cycles", "1e15")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = server.stderr.readline().rpartition(":")[2].strip()
            commands = ["set debug remote on", "c", "set debug remote off", "set $a0 = 1", "detach"]
            with subprocess.Popen(
                gdb_command(port, commands), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            ) as client:
                next(line for line in client.stdout if "wait: enter" in line)
                client.send_signal(signal.SIGINT)
                assert "received signal SIGINT" in client.stdout.read()
            assert server.wait(60) == 0 and "mpause" in server.stdout.read()
        finally:
            server.kill()


def test_bad_packets_get_errors_and_no_host_file_is_served():
    with serving(loaded(CALLS)) as port, socket.create_connection((LOOPBACK, port), timeout=60) as client:

        def ask(payload, reply=b""):
            client.sendall(b"$%s#%02x" % (payload, sum(payload) % 256))
            while not re.search(rb"#..$", reply):
                reply += client.recv(4096)
            return reply[2:-3]

        client.sendall(b"noise$g#00")
        assert client.recv(1) == b"-"
        for packet in (
            b"m7000,4",
            b"pffff",
            b"P1=zz",
            b"P1=00",
            b"M10000,4:00",
            b"G00",
            b"Z2,7000,4",
            b"mffffffffff,4",
        ):
            assert ask(packet) == b"E01"
        assert ask(b"vFile:open:%s,0,0" % __file__.encode().hex().encode()) == b"F-1,2"
        assert ask(b"qNonsense") == b"" and ask(b"m10004,4") == b"09000000"


def test_a_port_in_use_and_options_that_cannot_go_with_gdb(tmp_path):
    guest = tmp_path / "guest.s"
    guest.write_text("mpause")
    with socket.create_server((LOOPBACK, 0)) as taken:
        result = run_cli("run", guest, "--gdb", taken.getsockname()[1])
    assert result.exit_code == 2 and "cannot listen on port" in result.stderr
    assert "--functional" in run_cli("run", guest, "--gdb", 0, "--functional").stderr


@slow
def test_run_under_extended_remote_starts_again():
    with serving(loaded(CALLS)) as port:
        command = gdb_command(
            port, ["b inner", "c", "c", "p/d $s0", "run", "p/d $s0", "delete", "c", "b outer", "run", "p/d $s0"]
        )
        command = [word.replace("target remote", "target extended-remote") for word in command]
        text = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60).stdout
    assert printed(text) == ["2", "3", "3"] and "exited normally" in text
