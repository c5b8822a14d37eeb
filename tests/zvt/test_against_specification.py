"""Every instruction of Zvt, in random sequences and at ragged sizes, against the model of the specification."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim import Machine
from coralsim.assembler import assemble
from coralsim.core import softfloat
from coralsim.core.decoder import decode
from coralsim.core.zvt import bfloat16
from coralsim.isa.zvt import ZVT_ROWS
from tests.assembler.reference import code
from tests.vector import exact
from tests.zvt import specification
from tests.zvt.specification import ALTFMT, DIRTY, INITIAL, OFF, Illegal, Specification

MEMORY, MEMORY_BYTES = 0x100000 + 960, 192  # across a page's end


def random_floats(generator, count):
    choices = (exact.EDGES, *([exact.random_finite(generator)] for _ in range(5)))
    return [
        generator.choice(generator.choice(choices)) if generator.random() < 0.2 else exact.random_finite(generator)
        for _ in range(count)
    ]


class Pair:
    """The simulator and the model, side by side."""

    def __init__(self, version, seed, draw=random_floats):
        self.machine = machine = Machine("chip-vme", {"zvt.version": version}, functional=True)
        machine.load(assemble("nop", machine.config).program)
        generator = random.Random(seed)
        tiles, vectors = (np.array(draw(generator, count), "<u4").view(np.uint8) for count in (1024, 128))
        self.model = model = Specification(
            version, tiles, vectors, np.frombuffer(generator.randbytes(MEMORY_BYTES), np.uint8).copy()
        )
        machine.write(MEMORY, model.memory)
        for number in range(32):
            machine.registers[f"v{number}"] = vectors[16 * number : 16 * number + 16]
        for tile in range(0, 16, 4):
            machine.registers[f"mt{tile}"] = model.matrix(tile, 32)
        self.decoded = {}
        self.legal = set()

    def step(self, line, meaning, a1=0, a2=0):
        """`meaning` does to the model what `line` does, which reads a1 and a2 and may write a0."""
        machine, model, registers = self.machine, self.model, self.machine.registers
        if line not in self.decoded:
            self.decoded[line] = decode(0, code(assemble(line, machine.config))[0], machine.config.extension_names)
        registers["a0"], registers["a1"], registers["a2"] = 77, a1, a2
        machine.hart.execute(self.decoded[line])
        try:
            result = meaning()
        except Illegal:
            assert machine.hart.trapped and registers["mcause"] == 2, line
            assert registers["a0"] == 77
        else:
            assert not machine.hart.trapped, machine.hart.trap_message
            assert registers["a0"] == (77 if result is None else result), line
            self.legal.add(line.split()[0])
        names = ("vtype", "vl", "vstart", "mtype", "fflags")
        assert [registers[name] for name in names] == [getattr(model, name) for name in names], line
        assert registers["mstatus"] >> 29 & 3 == model.ms, line
        assert list(machine.hart.tiles.words) == [*np.ravel([model.matrix(tile, 32) for tile in range(0, 16, 4)])], line

    def check_registers_and_memory(self):
        assert b"".join(self.machine.registers[f"v{number}"] for number in range(32)) == self.model.vectors.tobytes()
        assert self.machine.read_bytes(MEMORY, MEMORY_BYTES) == self.model.memory.tobytes()

    def set(self, name, value):
        self.machine.registers[name] = value << 29 if name == "mstatus" else value
        setattr(self.model, "ms" if name == "mstatus" else name, value)

    def configure(self, vtype, mtwiden, tm, tn, tk):
        mtype = tm << 10 | tk << 5 | mtwiden
        self.step("msetmtype a1, a2", lambda: self.model.msetmtype(mtype, vtype), mtype, vtype)
        self.step("msettn a0, a1", lambda: self.model.msettn(tn), tn)

    def multiply(self, mnemonic, tile, a, b):
        line, model = f"{mnemonic} mt{tile}, v{a}, v{b}", self.model
        if mnemonic.startswith("vtfmm"):
            self.step(line, lambda: model.vtfmm(tile, a, b))
        else:
            self.step(line, lambda: model.vtmm(tile, a, b, mnemonic == "vtmms.tvv"))

    def any_step(self, mnemonic, generator):
        """Mostly with operands that are legal."""
        model, choice = self.model, generator.choice
        size = choice([generator.randrange(18), 16, generator.getrandbits(32)])
        tss = generator.getrandbits(32) & choice([0x7900000F, -1])
        register, other = (choice([0, 8, 16, 24] * 3 + [generator.randrange(32)] * 2) for _ in range(2))
        tile = choice([0, 4, 8, 12] * 2 + [generator.randrange(16)])
        vtype = generator.randrange(3) << 3 | choice(
            [0, ALTFMT, generator.getrandbits(9), generator.getrandbits(8), VILL]
        )
        if mnemonic == "msetmtype":
            mtype = generator.getrandbits(32) & choice([0x3C63, 0x7CE3, 0x3, 0xFFFCE3, -1])
            self.step("msetmtype a1, a2", lambda: model.msetmtype(mtype, vtype), mtype, vtype)
        elif mnemonic == "msetmtypei":
            vsew, alt, mtwiden = generator.randrange(4), not model.is_old and choice([0, 1]), generator.randrange(4)
            line = f"msetmtypei e{8 << vsew}{'alt' * alt}, w{1 << mtwiden >> 1}"
            self.step(line, lambda: model.msetmtype(mtwiden, vsew << 3 | alt * ALTFMT))
        elif mnemonic == "vsetvl":
            self.step("vsetvl a0, a1, a2", lambda: model.vsetvl(size, vtype), size, vtype)
        elif mnemonic.startswith("mset"):
            self.step(f"{mnemonic} a0, a1", lambda: getattr(model, mnemonic)(size), size)
        elif mnemonic.startswith(("vtle", "vtse")):
            offset = generator.randrange(0, MEMORY_BYTES - 64, int(mnemonic[4:]) // 8)
            move = getattr(model, mnemonic[:4])
            self.step(f"{mnemonic} a2, (a1)", lambda: move(int(mnemonic[4:]), tss, offset), MEMORY + offset, tss)
        elif mnemonic == "vtmv.v.t":
            self.step(f"vtmv.v.t v{register}, a1", lambda: model.vtmv_v_t(register, tss), tss)
        elif mnemonic == "vtmv.t.v":
            self.step(f"vtmv.t.v a1, v{register}", lambda: model.vtmv_t_v(tss, register), tss)
        elif mnemonic == "vtzero":
            self.step(f"vtzero mt{tile}", lambda: model.vtzero(tile))
        elif mnemonic == "vtdiscard":
            self.step("vtdiscard", model.vtdiscard)
        else:
            self.multiply(mnemonic, tile & 14, register, other)


VILL = specification.VILL
MNEMONICS = [row.mnemonic for row in ZVT_ROWS]
# Every vtype and mtwiden that gives a supported element width.
SETTINGS = [(vsew << 3 | alt, mtwiden) for vsew in range(3) for mtwiden in range(1, 4 - vsew) for alt in (0, ALTFMT)][
    :-1
]
versions, seeds, edges = st.sampled_from([0.4, 0.3]), st.integers(0, 2**32), st.integers(0, 16)


@pytest.mark.slow
@pytest.mark.parametrize("mnemonic", MNEMONICS)
def test_each_instruction_under_any_configuration_and_among_the_others(mnemonic):
    ran = set()

    @settings(max_examples=5)
    @given(versions, seeds, st.lists(st.tuples(edges, edges, st.integers(0, 4)), min_size=11, max_size=11))
    def check(version, seed, sizes):
        pair, generator = Pair(version, seed), random.Random(seed)
        for setting, (tm, tn, tk) in zip(SETTINGS, sizes, strict=True):
            pair.configure(*setting, min(tm, 5) if "vtfmm" in mnemonic else tm, tn, tk)
            pair.any_step(mnemonic, generator)
            pair.any_step(generator.choice([*MNEMONICS, "vsetvl", "vsetvl"]), generator)
            name, values = generator.choice([("vstart", range(18)), ("mstatus", range(4)), ("frm", range(8))])
            pair.set(name, generator.choice(values))
            pair.any_step(mnemonic, generator)
            pair.check_registers_and_memory()
            if pair.model.ms in (OFF, DIRTY):
                pair.set("mstatus", INITIAL)
        ran.update(pair.legal)

    check()
    assert mnemonic in ran


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mnemonic", "vtype", "mtwiden"),
    [
        *(
            (name, vsew << 3 | alt, 3 - vsew)
            for name in ("vtmmu.tvv", "vtmms.tvv")
            for vsew in (0, 1)
            for alt in (0, ALTFMT)
        ),
        ("vtfmm.alt.tvv", 8 | ALTFMT, 2),
        ("vtfmm.tvv", 16, 1),
    ],
)
@settings(max_examples=10)
@given(versions, seeds, edges, edges, st.integers(1, 4), st.integers(0, 4))
def test_multiplies_at_ragged_sizes(mnemonic, vtype, mtwiden, version, seed, tm, tn, tk, frm):
    pair, generator = Pair(version, seed), random.Random(seed)
    pair.set("frm", frm)
    pair.configure(vtype, mtwiden, 16 - tm, 16 - tn, 5 - tk)
    a, b = (8 * generator.randrange(4) + generator.choice([0, pair.model.sew // 8]) for _ in range(2))
    pair.multiply(mnemonic, 4 * generator.randrange(4), a, b)
    assert mnemonic in pair.legal


@pytest.mark.parametrize(("tm", "tn"), [(16, 16), (3, 11)])
def test_a_multiply_of_moderate_floats(tm, tn):
    """The host's arithmetic takes a row only if nothing in it is extreme."""
    pair = Pair(0.4, tn, lambda generator, count: [exact.random_moderate(generator) for _ in range(count)])
    pair.configure(16, 1, tm, tn, 1)
    pair.multiply("vtfmm.tvv", 4, 8, 16)
    assert "vtfmm.tvv" in pair.legal


def flags_apart(result):
    return result & 0xFFFFFFFF, result >> softfloat.FLAGS_SHIFT & (exact.INVALID | exact.OVERFLOW)


@pytest.mark.slow
def test_bf16_sums_round_as_exact_arithmetic_says():
    generator = random.Random(0)
    for _ in range(4000):
        a0, b0, a1, b1, sums = random_floats(generator, 5)
        if generator.random() < 0.4:  # near cancellation, or a product that is only just pushed out
            a1, b1 = a0 ^ exact.SIGN ^ generator.getrandbits(2) << 16, b0 ^ generator.getrandbits(5) << 23
        a0, b0, a1, b1 = (each & 0xFFFF0000 for each in (a0, b0, a1, b1))
        term = specification.bulk_normalized([(a0, b0), (a1, b1)])
        assert flags_apart(bfloat16.dot_product(a0 >> 16, b0 >> 16, a1 >> 16, b1 >> 16)) == term
        assert flags_apart(bfloat16.add_to_odd(sums, term[0])) == specification.add_to_odd(sums, term[0])


@pytest.mark.parametrize(
    ("factors", "result"),
    [
        ((0x3F80, 0x3F80, 0x3080, 0x3F80), 0x3F800001),  # 1 + 2**-30 goes to the odd neighbour
        ((0x3F80, 0x3F80, 0xB080, 0x3F80), 0x3F7FFFFF),
        ((0x3F80, 0x3F80, 0xBF80, 0x3F80), 0),
        ((0x8000, 0x3F80, 0x8000, 0x3F80), 0),  # even a sum of negative zeros is positive
        ((0x7F00, 0x4000, 0xFF00, 0x3F80), 0x7F000000),  # a product may exceed the range if the sum does not
        ((0x7F00, 0x4000, 0, 0), 0x7F800000),
        ((0x0001, 0x8001, 0, 0), 0x80000001),
    ],
)
def test_bf16_sums_at_the_edges(factors, result):
    assert bfloat16.dot_product(*factors) & 0xFFFFFFFF == result
