"""Pieces of guest programs that drive the engines."""

import struct
from functools import cache

from hypothesis import strategies as st

from coralsim import Config, Machine
from coralsim.assembler import assemble

DTCM, DRAM, DDR = 0x10000, 0x20000000, 0x80000000
BANK = 0x2000
DESCRIPTORS = DTCM + 0x7000
BUSY, DONE, ERROR = 1, 2, 4
FIXED_SOURCE, FIXED_DESTINATION, POLL = 1 << 27, 1 << 28, 1 << 29

WAIT_DMA = "9: csrr a0, DMA_STATUS; andi t0, a0, BUSY_BIT; bnez t0, 9b\n"
WAIT_MATRIX = "9: csrr a0, MATRIX_STATUS; andi t0, a0, BUSY_BIT; bnez t0, 9b\n"

timings = st.fixed_dictionaries(
    {
        "dram.latency": st.integers(1, 40),
        "dram.jitter": st.integers(0, 9),
        "dma.jitter": st.integers(0, 9),
        "jitter.seed": st.integers(0, 99),
        "dma.burst_bytes": st.sampled_from([16, 48, 256]),
        "dma.bytes_per_cycle": st.sampled_from([4, 16]),
        "dma.queue_depth": st.integers(0, 2),
        "dtcm.banks": st.sampled_from([1, 4, 8]),
        "dtcm.interleave": st.sampled_from([0, 16, 64]),
        "matrix.block_cycles": st.integers(16, 20),
        "matrix.start_cycles": st.integers(0, 5),
        "whatif.free_transfers": st.booleans(),
        "whatif.free_matrix": st.booleans(),
    }
)


@cache
def _program(source, preset):
    return assemble(source, Config(preset)).program


def machine_with(source, settings=None, preset="coralnpu", **options):
    machine = Machine(preset, settings, **options)
    machine.load(_program(source, preset))
    return machine


def descriptor(source, destination, length, following=0, *, beat=0, flags=0, poll=(0, 0, 0)):
    return struct.pack("<8I", source, destination, length | beat << 24 | flags, following, *poll, 0)


def start_dma(address=DESCRIPTORS):
    return f"li t0, {address}; csrw DMA_DESC_ADDR, t0; csrwi DMA_CTRL, START\n"


def set_matrix(machine, a, b, o, m=16, n=16, k=16, strides=(0, 0, 0)):
    names = ("ADDR_A", "ADDR_B", "ADDR_O", "M", "N", "K", "STRIDE_A", "STRIDE_B", "STRIDE_O")
    for name, value in zip(names, (a, b, o, m, n, k, *strides), strict=True):
        machine.registers[f"KSCM_{name}"] = value
