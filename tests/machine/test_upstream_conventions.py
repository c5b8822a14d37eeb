import errno
import struct
import subprocess

import pytest

from coralsim import Machine
from coralsim.machine.host import CLOSE, EXIT, LSEEK, MOST_OUTPUT_BYTES, OPENAT, READ, WRITE
from tests.support import outside_program

TEXT = 0x11000
CREATE = 0x42
HTIF = """
host_call:
    la t0, request; sw t0, tohost, t1; li t0, 1; sw t0, tohost_ready, t1
1:  lw t0, fromhost_ready; beqz t0, 1b
    sw zero, fromhost_ready, t1; lw a0, request
    ret
    .data
request: .zero 64
tohost: .zero 8
tohost_ready: .zero 8
fromhost: .zero 8
fromhost_ready: .zero 8
"""


def host(**options):
    machine = Machine(**options)
    machine.load(HTIF)
    return machine


def ask(machine, *words):
    """Upstream's guest sign-extends every word, pointers too."""
    machine.write("request", struct.pack(f"<{len(words)}q", *words))
    return machine.call("host_call")


def open_file(machine, name, flags=0):
    machine.write(TEXT, name.encode() + b"\0")
    return ask(machine, OPENAT, -100, TEXT, len(name) + 1, flags)


def run(source):
    machine = Machine()
    machine.load(source)
    return machine.run()


@pytest.mark.parametrize(
    ("stored", "ending", "expected"),
    [
        (0, "mpause", ("halted", 0, "main returned 0")),
        (-3, "ebreak", ("fault", -3, "main returned -3")),
        (0x0BADD00D, "ebreak", ("fault", None, "the program gave up with ebreak before main returned")),
    ],
)
def test_the_exit_status_is_in_ret_not_in_a0(stored, ending, expected):
    result = run(f"li t0, {stored}; sw t0, _ret, t1; li a0, 99; {ending}\n.data\n_ret: .word 0")
    assert (result.status, result.exit_code, result.reason) == expected


def test_a_trap_that_a_default_handler_turns_into_ebreak_is_reported_where_it_happened():
    result = run("la t0, handler; csrw mtvec, t0\nculprit: sw t0, 0(zero)\nhandler: ebreak")
    (diagnostic,) = result.diagnostics
    assert (diagnostic.kind, diagnostic.symbol, diagnostic.details) == ("store-access-fault", "culprit", {"mcause": 7})


@pytest.mark.parametrize(("value", "status", "code"), [(1, "halted", 0), (11, "fault", 5), (-1, "fault", -1)])
def test_an_odd_tohost_ends_a_riscv_test(value, status, code):
    result = run(f"li t0, {value}; sw t0, tohost, t1\n1: j 1b\n.data\ntohost: .zero 8")
    assert (result.status, result.exit_code) == (status, code)


def test_the_guest_prints_reads_and_exits():
    machine = host(stdin=b"input")
    machine.write(0x80000000, "héllo".encode())
    printed = ask(machine, WRITE, 1, -(2**31), 6)
    assert (printed.value, printed.output) == (6, "héllo")
    assert (ask(machine, READ, 0, TEXT, 100).value, machine.read_bytes(TEXT, 6)) == (5, b"input\0")
    assert ask(machine, WRITE, 1, 0x30000000, 4).value == -errno.EFAULT
    assert ask(machine, WRITE, 9, TEXT, 4).value == -errno.EBADF
    assert "no call 1234" in ask(machine, 1234).diagnostics[0].message
    assert ask(machine, EXIT, 7).exit_code == 7


def test_output_is_bounded():
    result = ask(host(), WRITE, 1, 0x80000000, 2**31 - 1)
    assert (len(result.output), result.diagnostics[0].kind, result.ok) == (MOST_OUTPUT_BYTES, "output", True)


def test_replaying_from_a_snapshot_does_not_repeat_output():
    heard = []
    machine = host(on_output=heard.append)
    machine.write(TEXT, b"once")
    machine.write("request", struct.pack("<4q", WRITE, 1, TEXT, 4))
    machine.prepare_call("host_call")
    before = machine.snapshot()
    machine.run()
    machine.restore(before)
    assert machine.result.output == ""
    assert (machine.run().output, heard) == ("once", [b"once"])


def test_files_inside_the_named_folder(tmp_path):
    machine = host(files=tmp_path)
    file = open_file(machine, "data.bin", CREATE).value
    machine.write(TEXT, b"0123456789")
    assert ask(machine, WRITE, file, TEXT, 10).value == 10
    assert ask(machine, LSEEK, file, -4, 2).value == 6
    assert (ask(machine, READ, file, TEXT, 100).value, machine.read_bytes(TEXT, 4)) == (4, b"6789")
    assert [ask(machine, CLOSE, file).value for _ in range(2)] == [0, -errno.EBADF]
    assert (tmp_path / "data.bin").read_bytes() == b"0123456789"
    assert open_file(machine, "absent").value == -errno.ENOENT


def test_no_file_opens_unless_a_folder_is_named(tmp_path):
    result = open_file(host(), str(tmp_path / "new"), CREATE)
    assert (result.value, list(tmp_path.iterdir())) == (-errno.EACCES, [])
    assert "--files" in result.diagnostics[0].message


@pytest.mark.parametrize(
    "name", ["../secret", "{outside}/secret", "link", "door/secret", "dangling", "../inside2/x", "."]
)
def test_no_name_leads_out_of_the_folder(tmp_path, name):
    inside = tmp_path / "inside"
    inside.mkdir()
    (tmp_path / "inside2").mkdir()
    (tmp_path / "secret").write_text("kept")
    for link, target in (("link", "secret"), ("door", "."), ("dangling", "new")):
        (inside / link).symlink_to(tmp_path / target)
    assert open_file(host(files=inside), name.format(outside=tmp_path), CREATE | 0x200).value == -errno.EACCES
    assert (tmp_path / "secret").read_text() == "kept"
    assert not (tmp_path / "new").exists()


PRINTF = r"""
#include <stdint.h>
#include <stdio.h>
volatile uint64_t tohost, fromhost;
static int put(char letter, FILE *file) {
    volatile char kept = letter;
    volatile uint64_t request[8] = {64, 1, (uintptr_t)&kept, 1};
    tohost = (uintptr_t)request;
    while (!fromhost) {}
    fromhost = 0;
    return letter;
}
static FILE console = FDEV_SETUP_STREAM(put, NULL, NULL, _FDEV_SETUP_WRITE);
FILE *const stdout = &console;
void _exit(int status) { tohost = status << 1 | 1; for (;;) {} }
int main(void) { printf("%s %d %.2f\n", "answer", 42, 2.5); return 3; }
"""


@pytest.mark.slow
def test_printf_from_a_stock_toolchain(tmp_path):
    (tmp_path / "hello.c").write_text(PRINTF)
    layout = "-Wl,--defsym=__flash=0,--defsym=__flash_size=1M,--defsym=__ram=0x100000,--defsym=__ram_size=1M"
    flags = ["--specs=picolibc.specs", "--crt0=hosted", "-march=rv32im", "-mabi=ilp32", "-O2", layout]
    subprocess.run([outside_program("riscv64-unknown-elf-gcc"), *flags, "hello.c"], cwd=tmp_path, check=True)
    result = run(tmp_path / "a.out")
    assert (result.output, result.exit_code) == ("answer 42 2.50\n", 3)
