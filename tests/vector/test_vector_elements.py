"""Which elements an instruction touches: vstart, masks, tails, and the agnostic fill."""

import json
import random

import numpy as np
import pytest

from coralsim.core.vector.state import VectorState
from tests.vector.programs import DTCM, elements, mask, prepare, run

ONES = {"vector.agnostic_ones": True}
OLD, FILL = 0x55, 0xFF


def bytes_after(source, settings=None):
    """The first eight bytes of v4, having checked that the rest are like the last of those."""
    machine = run(
        source,
        settings,
        a0=DTCM,
        a1=9,
        v0=mask(1, 0, 1, 1, 0, 1),
        v2=np.arange(1, 17, dtype=np.uint8),
        v4=np.full(32, OLD, np.uint8),
    )
    result = elements(machine, 4, np.uint8)
    assert result[8:] == result[7:8] * 8
    assert elements(machine, 5, np.uint8) == [OLD] * 16
    assert machine.registers["vstart"] == 0
    return result[:8]


# In each result, M is a masked-off element and T one of the tail.
M, T = "masked off", "tail"
CASES = [
    ("vadd.vi v4, v2, 1, v0.t", [2, M, 4, 5, M, T, T, T]),
    ("vsaddu.vx v4, v2, a1, v0.t", [10, M, 12, 13, M, T, T, T]),
    ("vmerge.vim v4, v2, 0, v0", [0, 2, 0, 0, 5, T, T, T]),
    ("vle8.v v4, (a0), v0.t", [0, M, 0, 0, M, T, T, T]),
    ("vlse8.v v4, (a0), a1, v0.t", [0, M, 0, 0, M, T, T, T]),
    ("vslideup.vi v4, v2, 2, v0.t", [OLD, OLD, 1, 2, M, T, T, T]),
    ("vslidedown.vi v4, v2, 5, v0.t", [6, M, 8, 0, M, T, T, T]),
    ("vslide1down.vx v4, v2, a1", [2, 3, 4, 5, 9, T, T, T]),
    ("viota.m v4, v0, v0.t", [0, M, 1, 2, M, T, T, T]),
    ("vcompress.vm v4, v2, v0", [1, 3, 4, T, T, T, T, T]),
    ("vredsum.vs v4, v2, v2, v0.t", [9, T, T, T, T, T, T, T]),
    ("vmv.s.x v4, a1", [9, T, T, T, T, T, T, T]),
]


@pytest.mark.parametrize(("instruction", "pattern"), CASES)
@pytest.mark.parametrize(
    ("settings", "policy", "tail", "masked_off"),
    [(None, "ta, ma", OLD, OLD), (ONES, "ta, mu", FILL, OLD), (ONES, "tu, ma", OLD, FILL)],
)
def test_only_the_setting_fills_agnostic_elements(instruction, pattern, settings, policy, tail, masked_off):
    expected = [{T: tail, M: masked_off}.get(each, each) for each in pattern]
    assert bytes_after(f"vsetivli x0, 5, e8, mf2, {policy}; {instruction}", settings) == expected


@pytest.mark.parametrize(("instruction", "first"), [("vmsne.vi v4, v2, 2", 0xFD), ("vlm.v v4, (a0)", 0)])
def test_the_tail_of_a_mask_is_always_agnostic(instruction, first):
    assert bytes_after(f"vsetivli x0, 5, e8, m1, tu, mu; {instruction}", ONES) == [first] + [FILL] * 7


def test_the_tail_of_a_mask_is_undisturbed_by_default():
    assert bytes_after("vsetivli x0, 5, e8, m1, ta, ma; vmsne.vi v4, v2, 2") == [OLD & 0xE0 | 0x1D] + [OLD] * 7


@pytest.mark.parametrize("start", ["vsetivli x0, 0, e8, m1, ta, ma", "vsetivli x0, 4, e8, m1, ta, ma; csrwi vstart, 4"])
@pytest.mark.parametrize("instruction", ["vadd.vi v4, v2, 1", "vle8.v v4, (a0)", "vmv.s.x v4, a1"])
def test_with_no_body_not_even_the_tail_changes(start, instruction):
    assert bytes_after(f"{start}; {instruction}", ONES) == [OLD] * 8


def test_the_fill_covers_every_field_of_a_segment():
    machine = run("vsetivli x0, 1, e32, m1, ta, ma; vlseg2e32.v v4, (a0)", ONES, a0=DTCM)
    assert elements(machine, 4, np.int32, 3) == [0, -1, -1, -1] * 2 + [0] * 4


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("vadd.vi v4, v2, 1", [OLD, OLD, OLD, 5, 6, 7, OLD, OLD]),
        ("vadd.vi v4, v2, 1, v0.t", [OLD, OLD, OLD, 5, OLD, 7, OLD, OLD]),
        ("vslide1up.vx v4, v2, a1", [OLD, OLD, OLD, 3, 4, 5, OLD, OLD]),
        ("vle8.v v4, (a0)", [OLD, OLD, OLD, 0, 0, 0, OLD, OLD]),
        ("vl1re16.v v4, (a0)", [OLD] * 6 + [0, 0]),
        ("vmv1r.v v4, v9", [OLD] * 3 + [0] * 5),
    ],
)
def test_elements_before_vstart_are_undisturbed(instruction, expected):
    assert bytes_after(f"vsetivli x0, 6, e8, m1, ta, ma; csrwi vstart, 3; {instruction}") == expected


def test_masked_off_elements_raise_no_flags():
    source = "vsetivli x0, 2, e32, m1, ta, ma; vfdiv.vv v4, v2, v2, v0.t; vssubu.vv v5, v2, v3, v0.t"
    operands = {"v2": np.array([1, 0], np.float32), "v3": np.array([1, 1], np.uint32)}
    for second, expected in ((0, (0, 0)), (1, (16, 1))):
        registers = run(source, v0=mask(1, second), **operands).registers
        assert (registers["fflags"], registers["vxsat"]) == expected


def test_registers_keep_their_bytes_as_element_widths_alternate():
    generator = random.Random(0)
    start = np.random.default_rng(0).integers(0, 256, 8 * 16, np.uint8)
    model, lines = start.copy(), []
    for _ in range(300):
        size, lmul = generator.choice((1, 2, 4)), generator.choice((1, 2, 4))
        length = generator.choice((16 * lmul // size, generator.randint(1, 16 * lmul // size)))
        target, source = (generator.randrange(0, 8, lmul) for _ in range(2))
        into, out_of = (model[16 * first : 16 * (first + lmul)] for first in (target, source))
        lines.append(f"li t0, {length}; vsetvli x0, t0, e{8 * size}, m{lmul}, tu, mu")
        choice = generator.randrange(3)
        if choice == 0:
            lines.append(f"vadd.vi v{target}, v{source}, 11")
            into.view(f"u{size}")[:length] = out_of.view(f"u{size}")[:length] + 11
        elif choice == 1:
            lines.append(f"vmv{lmul}r.v v{target}, v{source}")
            into[:] = out_of
        else:
            lines.append(f"vmnand.mm v{target}, v{source}, v{source}")
            bits = np.unpackbits(into, bitorder="little")
            bits[:length] = 1 - np.unpackbits(out_of, bitorder="little")[:length]
            into[:] = np.packbits(bits, bitorder="little")
    assert elements(run("\n".join(lines), v0=start), 0, np.uint8, 8) == model.tolist()


def test_saved_state_is_plain_data_and_restores():
    source = "vsetivli x0, 7, e16, m2, ta, mu; vid.v v30; vmseq.vi v0, v30, 3; csrwi vxrm, 2; csrwi vxsat, 1"
    original = run(source + "; csrwi vstart, 5").hart.vector
    copy = VectorState()
    copy.restore(json.loads(json.dumps(original.save())))
    assert (copy.vl, copy.vtype, copy.vstart, copy.vxrm, copy.vxsat) == (7, 0x49, 5, 2, 1)
    assert copy.read_register(30) == np.array([0, 1, 2, 3, 4, 5, 6, 0], np.uint16).tobytes()
    assert [copy.mask_bit(index) for index in range(5)] == [False, False, False, True, False]


@pytest.mark.parametrize(
    ("instruction", "written", "elements"),
    [
        ("vwmacc.vv v4, v2, v3", [4, 5], 6),
        ("vmacc.vx v4, a0, v3, v0.t", [4], 2),
        ("vmseq.vi v0, v2, 1, v0.t", [0], 2),
        ("vlseg3e8.v v4, (a0)", [4, 5, 6], 6),
        ("vse8.v v4, (a0), v0.t", [], 2),
        ("vmv2r.v v2, v4", [2, 3], 32),
        ("vcpop.m a1, v2", [], 6),
    ],
)
def test_an_executed_instruction_tells_what_it_did(instruction, written, elements):
    machine = prepare(f"vsetivli x0, 6, e8, m1, ta, ma; {instruction}", a0=DTCM, v0=mask(1, 0, 0, 1, 0, 0, 1))
    machine.step(2)
    executed, state = machine.inspect.instruction_at(4), machine.hart.vector
    assert executed.written_registers() == written
    assert state.active_elements == elements
