"""What the host gives a program reaches it as it was meant, or is refused."""

import dataclasses
import json
import re

import numpy as np
import pytest

from coralsim import CoralsimError, Machine
from coralsim.machine.execution import WRITTEN_AGAIN
from tests.support import run_cli

CLEARING = """
_start: la a0, __bss_start; la a1, __bss_end
1:      sw zero, 0(a0); addi a0, a0, 4; bltu a0, a1, 1b
"""
IN_PLACE = "_start: lw a0, given; addi a0, a0, 1; sw a0, given, t0\n"
REST = "call {name}; mpause\n{name}: lw a0, given; ret\n.bss\ngiven: .zero 8\n"
TYPED = """
#include <stdint.h>
#include <stdio.h>
int in[4]; float reals[4]; int8_t bytes[16]; char text[16]; __bf16 halves[4]; struct { int32_t all[4]; } wrapped;
int early;
__attribute__((constructor)) static void construct(void) { early = *(volatile int *)in; }
int main(void) { printf("%d %d %s", in[0], early, text); }
"""
SEVENS = np.full(4, 7, np.int32)


def given(source):
    machine = Machine()
    machine.load(source)
    machine.write("given", np.int32(7))
    return machine


def test_an_input_outlives_start_up_code_and_moves_no_cycle(tmp_path):
    source = CLEARING + REST.format(name="main")
    machine, plain = given(source), Machine()
    plain.load(source)
    result = machine.run()
    assert (machine.registers["a0"], result.notes, result.cycles) == (7, (WRITTEN_AGAIN,), plain.run().cycles)
    for steps in range(result.instructions):
        machine = given(source)
        machine.step(steps)
        machine.snapshot().save(tmp_path / "state.zip")
        resumed = Machine.from_snapshot(tmp_path / "state.zip")
        assert resumed.run().cycles == result.cycles and resumed.registers["a0"] == 7


def test_an_input_may_come_during_start_up_and_is_there_at_a_breakpoint_on_main():
    machine = Machine()
    machine.load(CLEARING + REST.format(name="main"))
    machine.step(2)
    machine.write("given", b"\7\1")
    machine.write("given+1", b"\0")
    machine.add_breakpoint("main")
    assert machine.run().reason == "breakpoint" and machine.read_bytes("given", 2) == b"\7\0"


@pytest.mark.parametrize("name", ["main", "kernel"])
def test_what_start_up_code_does_with_an_input_stays(name):
    machine = given(IN_PLACE + "la a1, __bss_end\n" + REST.format(name=name))
    assert machine.run().notes == () and machine.registers["a0"] == 8


def test_with_no_main_a_wiped_input_is_refused():
    source = CLEARING + REST.format(name="kernel")
    with pytest.raises(CoralsimError, match="input at given would be lost"):
        given(source).run()
    assert given(source).call("kernel").value == 7
    program, stripped = given(source).program, Machine()
    stripped.load(dataclasses.replace(program, symbols=()))
    stripped.write(program.symbol("given").address, b"\7")
    with pytest.raises(CoralsimError, match="would be lost"):
        stripped.run()


@pytest.mark.parametrize("clears", [True, False])
def test_a_flat_image_that_would_wipe_an_input_is_refused(clears, tmp_path):
    program = given((CLEARING if clears else "_start:\n") + REST.format(name="kernel")).program
    (tmp_path / "flat.bin").write_bytes(program.segments[0].data)
    machine = Machine()
    machine.load(tmp_path / "flat.bin")
    machine.write(program.symbol("given").address, b"\7")
    if clears:
        with pytest.raises(CoralsimError, match="would be lost"):
            machine.run()
    else:
        assert machine.run().ok and machine.registers["a0"] == 7


@pytest.fixture(scope="module")
def typed(compiler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    (folder / "a.c").write_text(TYPED)
    assert run_cli("asm", folder / "a.c", "-o", folder / "a.elf").exit_code == 0
    return folder / "a.elf"


def load(program, tmp_path, where, name, content):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    else:
        with (tmp_path / name).open("wb") as stream:
            np.save(stream, content)
    return run_cli("run", program, "--load", f"{where}={tmp_path / name}", "--json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "name", "content", "output"),
    [
        ("in", "a.npy", SEVENS, "7 7 "),
        ("in", "a.dat", SEVENS, "7 7 "),
        ("in", "a.npy", SEVENS.view(np.uint8), "7 7 "),
        ("in", "a.bin", np.array([49, 32, 50, 10], np.int32).tobytes(), "49 49 "),
        ("text", "a.txt", b"1, 2, 3\n".ljust(16, b"\0"), "0 0 1, 2, 3\n"),
        ("halves", "a.npy", np.ones(4, np.uint16), "0 0 "),
    ],
)
def test_a_load_reaches_constructors_and_main(typed, tmp_path, where, name, content, output):
    done = load(typed, tmp_path, where, name, content)
    assert (done.exit_code, json.loads(done.stdout)["output"], done.stderr) == (0, output, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "name", "content", "message"),
    [
        ("in", "a.npy", SEVENS.astype(np.float32), r"float32, but in holds int; .*astype\(np.int32\)"),
        ("in", "a.npy", SEVENS.astype(np.uint8), "uint8, but in holds int"),
        ("in+8", "a.npy", SEVENS.astype(np.int16), "int16, but in holds int"),
        ("reals", "a.npy", SEVENS, "int32, but reals holds float"),
        ("wrapped", "a.npy", np.array([1, 2]), "int64, but wrapped holds int32_t"),
        ("bytes", "a.npy", SEVENS, "int32, but bytes holds int8_t"),
        ("halves", "a.npy", np.ones(4, np.float16), "bits as uint16"),
        ("in", "a.csv", b"7,7,7,7\r\n", "is text"),
        ("in", "a.bin", b"7 7 7 7 7 7 7 7\n", "is text"),
        ("in", "a.txt", b"seven", "is text"),
        ("bytes", "a.txt", b"7", "is text"),
        ("bytes", "a.csv", "x\n1\n2\n".encode("utf-16"), "is text"),
        ("reals", "a", b"\xef\xbb\xbf# x\n1.5\nnan\n2\n", "is text"),
    ],
)
def test_text_or_another_element_type_is_refused(typed, tmp_path, where, name, content, message):
    done = load(typed, tmp_path, where, name, content)
    assert done.exit_code == 2 and re.search(message, done.stderr), done.stderr


@pytest.mark.slow
def test_python_is_held_to_the_same_types(typed):
    machine = Machine()
    machine.load(typed)
    with pytest.raises(CoralsimError, match="reals holds float"):
        machine.write("reals", SEVENS)
    machine.write("reals", SEVENS.tobytes())
    machine.write("in", SEVENS)
    assert machine.run().output == "7 7 "


def test_where_a_symbol_has_no_type_the_file_may_show_the_mistake(tmp_path):
    source = tmp_path / "a.s"
    source.write_text("mpause\n.data\ngiven: .zero 64\n")
    assert "is text" in load(source, tmp_path, "given", "a.json", b"[1, 2]").stderr
    assert load(source, tmp_path, "given", "a.npy", np.arange(4)).exit_code == 2


STORES_77 = bytes.fromhex("b7020100 1303d004 23a06200 73000008")
COPIES_A_WORD = bytes.fromhex("b7020100 03a34200 23a06200 73000008").ljust(0x10004, b"\0") + b"\x4d"


@pytest.mark.parametrize("image", [STORES_77, COPIES_A_WORD], ids=["code", "code and data"])
def test_a_flat_image_runs(tmp_path, image):
    (tmp_path / "a.bin").write_bytes(image)
    done = run_cli("run", tmp_path / "a.bin", "--machine", "chip", "--dump", f"0x10000:4={tmp_path / 'out'}")
    assert done.exit_code == 0 and (tmp_path / "out").read_bytes() == b"\x4d\0\0\0"


@pytest.mark.parametrize(
    ("image", "message"), [(b"", "is empty"), (bytes(64), "no instruction"), (STORES_77 * 1000, "chip-highmem")]
)
def test_a_file_that_is_no_flat_image_is_refused(tmp_path, image, message):
    (tmp_path / "a.bin").write_bytes(image)
    done = run_cli("run", tmp_path / "a.bin", "--machine", "chip")
    assert done.exit_code == 2 and message in done.stderr


def test_a_flat_image_of_another_name_is_told_how_to_run(tmp_path):
    (tmp_path / "firmware").write_bytes(STORES_77)
    done = run_cli("run", tmp_path / "firmware")
    assert done.exit_code == 2 and "ends in .bin" in done.stderr


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# to do\n"])
def test_an_empty_machine_file_is_refused(tmp_path, text):
    (tmp_path / "m.toml").write_text(text, encoding="utf-8")
    with pytest.raises(CoralsimError, match="is empty"):
        Machine(tmp_path / "m.toml")
