"""A plug-in's instruction takes the cycles that it declares."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim import Machine
from coralsim.hardware import instruction
from tests.hardware import samples
from tests.support import CORPUS
from tests.timing.programs import dispatch_trace

_MUL_MASK, _MUL, _CUSTOM = 0xFE00707F, 0x02000033, 0x0200000B


@instruction("times rd, rs1, rs2", "0000001 rs2 rs1 000 rd 0001011", like="mul")
def times(rs1, rs2):
    return rs1 * rs2


def test_a_copy_of_mul_gives_the_traces_of_the_rtl():
    compared = 0
    for row in json.loads((CORPUS / "index.json").read_text()):
        machine = Machine(settings={"dram.latency": row["dram_latency"]}, plugins=[times])
        machine.load(CORPUS / f"{row['name']}.elf")
        words = machine.read(0, np.uint32, machine.config.itcm.size // 4)
        if not (words & _MUL_MASK == _MUL).any():
            continue
        machine.write(0, np.where(words & _MUL_MASK == _MUL, words ^ np.uint32(_MUL ^ _CUSTOM), words))
        expected = gzip.decompress((CORPUS / f"{row['name']}.dispatch.gz").read_bytes()).decode().splitlines()
        assert [line.split()[:2] for line in dispatch_trace(machine)] == [line.split()[:2] for line in expected]
        compared += "plug-in times" in machine.result.assumptions
    assert compared >= 10


def loaded(source, settings=None):
    machine = Machine(settings=settings, plugins=[samples])
    machine.load(source)
    return machine


def cycles_each(line, setup="", settings=None):
    def cycles(count):
        return loaded(f"{setup}\n .rept {count}\n {line}\n .endr\n mpause\n", settings).run().cycles

    return (cycles(72) - cycles(24)) / 48


VECTORS = "vsetvli t0, zero, e32, m{}, ta, ma"


@pytest.mark.parametrize(
    ("line", "setup", "settings", "cycles"),
    [
        ("absdiff a0, a0, a1", "", {}, 2),
        ("gather a0, a0", "", {}, 1),
        ("slow a0, a0", "", {}, 5),
        ("slow a0, a0", "", {"slow.latency": 40}, 40),
        ("slow a0, a0; addi a0, a0, 1", "", {}, 6),
        ("slow a0, a3; slow a1, a3; slow a2, a3", "", {}, 9),
        ("fhalf f1, f1", "", {}, 3),
        ("vabsdiff.vv v2, v2, v4", VECTORS.format(1), {}, 4),
        ("vabsdiff.vv v8, v0, v4; vabsdiff.vv v12, v0, v4", VECTORS.format(4), {}, 16),
    ],
)
def test_latency_and_interval(line, setup, settings, cycles):
    assert cycles_each(line, setup, settings) == cycles


def test_its_accesses_wait_for_the_memory():
    far = [cycles_each("swap a1, 0(a0)", "li a0, 0x80000000", {"dram.latency": each}) for each in (10, 30)]
    assert far[1] - far[0] == 2 * 20


STEPS = [
    "absdiff a1, a1, a0",
    "slow a2, a1",
    "slow zero, a2",
    "addk a3, a1, 1",
    "fhalf f1, f1; fadd.s f2, f1, f1",
    "andi t0, a0, 60; add t0, t0, s0; swap a1, 1(t0)",
    "swap a4, 0(s1)",
    "lw a2, 0(s1)",
    "andi t0, a0, 4; beqz t0, 2f; gather a1, a0; 2:",
    "andi t0, a0, 15; addi t0, t0, 1; vsetvli zero, t0, e32, m4, ta, ma",
    "vabsdiff.vv v8, v8, v12",
    "vadd.vx v12, v8, a1",
    "vsum a1, v8",
    "vpick v12, (s1)",
    "vse32.v v8, (s0)",
    "andi t0, a0, 1; addi t0, t0, 1; invert a5, t0",
]
PROGRAM = """
    la t0, handler; csrw mtvec, t0; li s0, 0x10000; li s1, 0x20000000; li s2, 12; li a0, 12345
    vsetivli zero, 16, e32, m4, ta, ma
1:  li t0, 1664525; mul a0, a0, t0; srli t0, a0, 13; xor a0, a0, t0
    {}
    addi s2, s2, -1; bnez s2, 1b
    mpause
handler: csrr t5, mepc; addi t5, t5, 4; csrw mepc, t5; mret
"""


@settings(max_examples=40)
@given(st.lists(st.sampled_from(STEPS), min_size=2, max_size=7), st.integers(20, 150))
def test_neither_the_memo_nor_a_snapshot_moves_a_cycle(steps, pause):
    source = PROGRAM.format("\n".join(steps))
    plain, unobserved, paused = (loaded(source) for _ in range(3))
    plain.pipeline.bypass_memo()
    paused.step(pause)
    resumed = Machine.from_snapshot(paused.snapshot())
    assert dispatch_trace(plain) == dispatch_trace(loaded(source))
    assert unobserved.run() == resumed.run() == plain.result
    assert dict(resumed.registers) == dict(plain.registers)
