"""Upstream's DmaEngine and the SRAM, against the formula measured on the Verilog and the Chisel's byte lanes."""

import pytest

from coralsim.check import check
from tests.engines.guests import DDR, DRAM, DTCM, FIXED_DESTINATION, FIXED_SOURCE, POLL, descriptor, machine_with

SRAM, UART = DRAM, 0x40010000
DESCRIPTOR = SRAM + 0x1000
TRANSFER = f"""
    li s0, 0x40050000
    li t0, {DESCRIPTOR}; sw t0, 8(s0)
    li t0, 3; sw t0, 0(s0)
1:  lw a0, 4(s0); andi t0, a0, 1; bnez t0, 1b
    mpause
"""


def transfer(chain, settings=None, preset="chip", **options):
    machine = machine_with(TRANSFER, settings, preset, **options)
    check(machine)
    machine.write(DESCRIPTOR, chain)
    machine.write(SRAM, bytes(range(1, 129)))
    machine.write(DTCM, b"\xff" * 128)
    return machine, machine.run()


@pytest.mark.parametrize(("sram", "ddr"), [(1, 20), (3, 5)])
@pytest.mark.parametrize(("to", "beat"), [(SRAM + 256, 4), (DDR, 2), (DTCM, 2)])
def test_the_measured_formula(sram, ddr, to, beat):
    _, result = transfer(descriptor(SRAM, to, 64, beat=beat), {"extmem.latency": sram + 1, "dram.latency": ddr})
    write = {DDR: ddr, DTCM: 6}.get(to, sram)
    assert result.ok and result.dma_busy_cycles == 7 + 2 * sram + (64 >> beat) * (7 + sram + write)
    assert set(result.assumptions) == {"SRAM", "devices", "DMA"} | ({"DRAM"} if to == DDR else set())
    assert bool(result.notes) == (ddr != 20 and to != DDR)


@pytest.mark.parametrize("preset", ["chip", "coralnpu"])
@pytest.mark.parametrize(
    ("source", "destination", "expected", "end"),
    [
        (12, 0, [13, 14, 15, 16, 0, 0, 0, 0, 21, 22, 23, 24, 25, 26, 27, 28], "source"),
        (0, 12, [1, 2, 3, 4, 255, 255, 255, 255, 9, 10, 11, 12, 13, 14, 15, 16], "destination"),
    ],
)
def test_a_beat_loses_what_crosses_a_word(preset, source, destination, expected, end):
    machine, result = transfer(descriptor(SRAM + source, DTCM + destination, 16, beat=3), preset=preset)
    assert list(machine.read_bytes(DTCM + destination, 16)) == expected
    assert machine.registers["a0"] == 2
    (found,) = result.diagnostics
    assert found.severity == "error" and f"cross a 16-byte word at its {end}" in found.message


def test_misaligned_beats_within_a_word_are_sound():
    machine, result = transfer(descriptor(SRAM + 1, DTCM + 3, 12, beat=2))
    assert machine.read_bytes(DTCM + 3, 12) == bytes(range(2, 14)) and not result.diagnostics


@pytest.mark.parametrize("functional", [False, True])
def test_the_dma_reaches_devices(functional):
    to_uart = descriptor(
        SRAM + 64, UART + 0x1C, 3, DESCRIPTOR + 32, flags=FIXED_DESTINATION | POLL, poll=(UART + 0x14, 1, 0)
    )
    from_clocks = descriptor(0x40001004, DTCM, 8, beat=2, flags=FIXED_SOURCE)
    machine, result = transfer(to_uart + from_clocks, functional=functional)
    assert (result.output, result.diagnostics) == ("ABC", ())
    assert list(machine.read(DTCM, "uint32", 2)) == [50, 50]


def test_a_transfer_to_a_device_that_is_left_out_names_it():
    machine, result = transfer(descriptor(SRAM, 0x40030000, 4, beat=2))
    assert machine.registers["a0"] == 0x46 and "GPIO, which is not simulated" in result.diagnostics[0].message


@pytest.mark.parametrize(
    "work",
    ["lw a0, 0(s0); sw a0, 64(s0)", "vle8.v v8, (s0); vse8.v v8, (s0)", "jalr s0"],
    ids=["scalar", "vector", "code"],
)
def test_the_core_meets_the_sram_as_it_would_a_dram_of_that_latency(work):
    def cycles(base, preset, **settings):
        source = f"lui s0, {base >> 12}; vsetvli t0, zero, e8, m4; li s1, 5\n1: {work}; addi s1, s1, -1; bnez s1, 1b"
        machine = machine_with(source, {f"{name}.latency": value for name, value in settings.items()}, preset)
        machine.write(base, (0x8067).to_bytes(4, "little"))
        return machine.run().cycles

    assert cycles(SRAM, "chip", dram=90) == cycles(DDR, "coralnpu", dram=2) < cycles(DDR, "chip")
    assert cycles(SRAM, "coralnpu", extmem=9) == cycles(SRAM, "coralnpu", dram=9) == cycles(DDR, "chip", dram=9)


def test_a_run_on_the_articles_engines_says_that_no_chip_has_them():
    assert "no chip" in machine_with("csrwi KSCM_M, 1; mpause").run().notes[0]
    assert not transfer(descriptor(SRAM, DTCM, 16, beat=4), preset="coralnpu")[1].notes


def test_a_dram_latency_that_only_the_sram_could_have_met_is_pointed_out():
    source = f"li t0, {SRAM}; lw a0, 0(t0); mpause"
    assert "extmem.latency" in machine_with(source, {"dram.latency": 99}, "chip").run().notes[0]
    assert not machine_with(source, {"dram.latency": 99}).run().notes
