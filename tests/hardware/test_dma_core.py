"""DmaCore, against the NumPy in upstream's description of it, and against a clocked model of its handshakes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralsim import CoralsimError, Machine
from coralsim.check import check
from tests.compiler.drawn import Maker, agrees

SRAM, DDR, DTCM = 0x2000_0000, 0x8000_0000, 0x10000
BUSY, DONE, ERROR, ALIGN_ERROR, CONFIG_ERROR, TRANSFER_ERROR = 1, 2, 4, 8, 16, 32


def transfer(source, destination, length, width=0, areas=1, control=3):
    values = {8: source, 12: destination, 16: length | width << 24, 20: areas, 24: length // max(areas, 1), 0: control}
    stores = "".join(f"li t0, {value}; sw t0, {offset}(s0)\n" for offset, value in values.items())
    return f"li s0, DMA_CORE_BASE\n{stores} 1: lw a0, 4(s0); andi t0, a0, 1; bnez t0, 1b\n"


def loaded(source, machine="chip", **settings):
    machine = Machine(machine, {"dma_core.enabled": True} | {key.replace("__", "."): settings[key] for key in settings})
    machine.load(source + "mpause")
    return machine


@given(st.integers(1, 16), st.integers(0, 4), st.integers(1, 70), st.booleans())
def test_it_copies_and_de_interleaves(areas, width, elements, inward):
    size = elements << width
    pitch = -(-size // 16) * 16
    source, destination = (SRAM, DTCM) if inward else (DTCM, DDR)
    data = np.random.default_rng(elements).integers(1, 256, areas * size, np.uint8)
    machine = loaded(transfer(source, destination, len(data), width, areas))
    machine.write(source, data)
    check(machine)
    result = machine.run()
    assert (machine.registers["a0"], result.diagnostics) == (DONE, ())
    assert "DmaCore" in result.assumptions
    expected = np.zeros((areas + 1, pitch), np.uint8)
    expected[:areas, :size] = data.reshape(elements, areas, -1).swapaxes(0, 1).reshape(areas, size)
    assert (machine.read(destination, np.uint8, expected.shape) == expected).all()


def clocked_cycles(beats, read_latency, write_latency):
    """Those in which it shows busy. Each register's next value is worked out from the present ones."""
    passes = [min(16, beats - done) for done in range(0, beats, 16)]
    fill, drain = {"pass": 0, "set": False, "sent": []}, {"pass": 0, "sent": []}
    buffer, has_output = "idle", False
    # In cycle 1 the engines take the job.
    for cycle in range(2, 100_000):
        if drain["pass"] == len(passes):
            return cycle
        state, had_output = buffer, has_output
        has_output = state == "draining"
        if fill["pass"] < len(passes):
            count = passes[fill["pass"]]
            if not fill["set"]:
                fill["set"], buffer = (True, "filling") if state == "idle" else (False, buffer)
            elif len(fill["sent"]) < count:
                fill["sent"].append(cycle)
            elif fill["sent"][-1] + read_latency == cycle:
                buffer = "draining"
            elif fill["sent"][-1] + read_latency < cycle:
                fill = {"pass": fill["pass"] + 1, "set": False, "sent": []}
        count = passes[drain["pass"]]
        if len(drain["sent"]) < count and had_output:
            drain["sent"].append(cycle)
            if len(drain["sent"]) == count:
                buffer, has_output = "idle", False
        elif len(drain["sent"]) == count and drain["sent"][-1] + write_latency < cycle:
            drain = {"pass": drain["pass"] + 1, "sent": []}
    raise AssertionError


@given(st.integers(1, 2000), st.integers(1, 15), st.integers(1, 15))
def test_its_cycles(length, read_latency, write_latency):
    settings = {"extmem__latency": read_latency, "dram__latency": write_latency, "dma_core__outstanding": 16}
    machine = loaded(transfer(SRAM, DDR, length), **settings)
    machine.run()
    busy = machine.describe_engines()["devices"]["DmaCore"]["busy_cycles"]
    assert busy == clocked_cycles(-(-length // 16), read_latency, write_latency)


@pytest.mark.parametrize(
    ("code", "status"),
    [
        (transfer(SRAM + 4, DTCM, 64), ERROR | ALIGN_ERROR),
        (transfer(SRAM, DTCM, 0), ERROR | CONFIG_ERROR),
        (transfer(SRAM, DTCM, 68, areas=17), ERROR | CONFIG_ERROR),
        (transfer(SRAM, DTCM, 64, areas=0), ERROR | CONFIG_ERROR),
        (transfer(SRAM, DTCM, 64, control=2), 0),
        (transfer(SRAM, 0x1000, 64), ERROR | TRANSFER_ERROR),
        (transfer(0x6000_0000, DTCM, 64), ERROR | TRANSFER_ERROR),
        (transfer(DTCM + 0x8000 - 16, SRAM, 15, areas=3), ERROR | TRANSFER_ERROR),
        (transfer(SRAM, DTCM, 0) + transfer(SRAM, DTCM, 64), ERROR | CONFIG_ERROR),
        (transfer(SRAM, DTCM, 0) + transfer(SRAM, DTCM, 64, control=11), DONE),
    ],
)
def test_errors_stick_until_they_are_cleared(code, status):
    machine = loaded(code)
    check(machine)
    assert "engine-error" in [each.kind for each in machine.run().diagnostics]
    assert machine.registers["a0"] == status


def test_where_it_is():
    assert loaded("li a0, DMA_CORE_BASE\n").config["dma_core.base"] == 0x32000
    large = loaded("li a0, DMA_CORE_XFER_CFG; lw a1, 0(a0)\n", "chip-highmem")
    large.run()
    assert (large.registers["a0"], large.registers["a1"]) == (0x202014, 1)
    off = Machine("chip")
    off.load("li a0, 0x32004; lw a0, 0(a0)\n")
    assert off.run().status == "fault"
    with pytest.raises(CoralsimError, match="it is a setting of chip"):
        loaded("", "coralnpu")


@pytest.mark.parametrize("seed", range(4))
def test_generated_code_that_uses_it_is_right_and_has_no_race(seed):
    maker = Maker(seed)
    shape = maker.pick((40_000,), (30, 1100), (9, 12, 320))
    one, other = (maker.input((*shape[:-1], shape[-1] + maker.pick(0, 16, 20))) for _ in range(2))
    graph = maker.finish(maker.add(one.sliced(-1, 0, shape[-1]), other.sliced(-1, 0, shape[-1])))
    settings = {"extmem.latency": 20, "extmem.jitter": 9}
    function = maker.pick(None, "model")
    _, with_it = agrees(graph, "chip", settings | {"dma_core.enabled": True}, function=function)
    _, without = agrees(graph, "chip", settings, check=False, function=function)
    assert "DmaCore" in with_it.result.assumptions and with_it.cycles < without.cycles
