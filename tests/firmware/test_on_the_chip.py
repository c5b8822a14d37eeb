"""coralnpu.h, the examples and `init` on the chip, whose DMA has no CSRs, no queue and no bursts."""

import runpy
from functools import cache

import numpy as np
import pytest
from hypothesis import strategies as st

from coralsim import Buffer, CoralsimError, Machine
from coralsim.check import check
from coralsim.config import Config
from coralsim.testing import Guest, Output, alignments, assert_equals_reference, for_all, tensors, timings
from coralsim.toolchain import compile_text
from tests.support import run_cli

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("compiler")]

SOURCE = r"""
#include <coralnpu.h>

static dma_descriptor chain[4];
static volatile char near[4096] DTCM_DATA;

void copy(const char *from, char *to, int size) { dma_wait(dma_memcpy(to, from, size)); }
void copy_in_rows(const char *from, char *to, int size) {
    dma_descriptor *end = dma_describe_rows(chain, to, size / 3 * 2, from, size / 3 * 2, size / 3, 2);
    end = dma_describe(end, to + size / 3, from + size / 3, size / 3);
    dma_wait(dma_start_chain(chain, dma_describe(end, to + size / 3 * 3, from + size / 3 * 3, size % 3)));
}
void copy_in_pieces(const char *from, char *to, int size) {
    for (int done = 0; done < size; done += 37) dma_memcpy(to + done, from + done, size - done < 37 ? size - done : 37);
    dma_wait_all();
}

int tickets(const char *far) {
    dma_wait(0);
    dma_ticket empty = dma_memcpy(near, far, 0), first = dma_memcpy(near, far, 16);
    dma_ticket second = dma_memcpy(near + 16, far, 4000);
    dma_wait(first);
    bool all_is_well = empty == 1 && first == 2 && second == 3 && dma_done(0) && dma_done(first) && !dma_done(second);
    int seen = near[15];
    while (!dma_done(second)) {}
    return all_is_well * (seen + near[4015]);
}

int no_wait(const char *far) { return dma_memcpy(near, far, 16), near[0]; }
int wrong_ticket(const char *far) {
    dma_ticket first = dma_memcpy(near, far, 16);
    dma_memcpy(near + 16, far, 16);
    dma_wait(first);
    return near[16];
}
void early_descriptor(const char *far) {
    dma_start_chain(chain, dma_describe(chain, near, far, 16));
    dma_wait(dma_start_chain(chain, dma_describe(chain, near + 16, far, 16)));
}
void failed_start(const char *far) { dma_memcpy(near, 0x60000000, 4), dma_wait(dma_memcpy(near, far, 4)); }
"""


@cache
def image(preset):
    return compile_text(SOURCE, "source.c", Config(preset), {}, ())


@cache
def guest(function):
    return Guest(image("chip"), function, machine="chip")


def call(preset, function, *arguments):
    machine = Machine(preset)
    machine.load(image(preset))
    check(machine)
    return machine.call(function, *arguments)


@pytest.mark.parametrize("function", ["copy", "copy_in_rows", "copy_in_pieces"])
@for_all(data=st.data(), size=st.integers(0, 150), timing=timings(6), examples=40)
def test_a_copy_of_any_length_and_alignment(function, data, size, timing):
    places = data.draw(st.permutations(["dtcm", "dram"]))
    source = Buffer(data.draw(tensors(np.uint8, size)), places[0], data.draw(alignments()))
    arguments = source, Output(np.uint8, size, places[1], data.draw(alignments())), size
    assert_equals_reference(guest(function), arguments, lambda source, _: source, timing=timing)


def test_ragged_ends_leave_the_body_its_wide_beats():
    result = call("chip", "copy", Buffer(bytes(4001), "dram", 3), Buffer(bytes(4001), "dtcm", 19), 4001)
    head, body, tail = 13, 249, 1
    assert result.dma_busy_cycles == pytest.approx(3 * (6 + 2 * 6) + 14 * (head + body + tail), abs=5)
    assert not result.diagnostics


@pytest.mark.parametrize("preset", ["chip", "coralnpu"])
@pytest.mark.parametrize(
    ("function", "errors"),
    [
        ("tickets", []),
        ("no_wait", ["dma-race"]),
        ("wrong_ticket", ["dma-race"]),
        ("early_descriptor", ["descriptor-reuse"]),
        ("failed_start", ["engine-error", "ebreak"]),
    ],
)
def test_tickets_and_checking_are_the_same_on_both_kinds_of_machine(preset, function, errors):
    result = call(preset, function, Buffer(np.full(4096, 21, np.int8), "dram"))
    assert list(dict.fromkeys(each.kind for each in result.diagnostics if each.severity == "error")) == errors
    assert errors or (result.value, result.diagnostics) == (42, ())


@pytest.mark.parametrize("use", ["matrix_start(0, 0, 0)", "matrix_shape(1, 2, 3)", "matrix_wait()"])
def test_the_matrix_functions_do_not_build(use):
    with pytest.raises(CoralsimError, match="(?s)<source>:2.*the chip has no matrix engine.*--machine coralnpu"):
        Machine("chip").load(f"#include <coralnpu.h>\nint main(void) {{ {use}; }}")


@pytest.mark.parametrize("shell", ["shell.c", "shell.s"])
def test_init_starts_a_project_for_the_chip(tmp_path, shell):
    result = run_cli("init", tmp_path, "--machine", "chip", *["--assembly"] * (shell == "shell.s"))
    assert f"coralsim run {shell} --machine chip" in result.stdout
    assert run_cli("run", tmp_path / shell, "--machine", "chip", "--check").exit_code == 0
    module = runpy.run_path(tmp_path / "test_shell.py")
    module["test_sixteen_tiles_meet_their_budget"]()
    values = np.arange(1029).astype(np.int8)
    for offset in (0, 4, 7):
        arguments = Buffer(values, "dram", offset), Output(np.int8, 1029, "dram"), 1029, 24
        run = assert_equals_reference(module["shell"], arguments, module["reference"])
        assert run.machine.config.preset == "chip"
