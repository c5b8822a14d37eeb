"""Draw operands, values and vector state for any row of the table, from its operands' types alone."""

import numpy as np

from coralsim.isa import csrs, kinds
from coralsim.isa.operands import ROUNDING_MODES, Syntax, Width
from coralsim.isa.table import BY_MNEMONIC
from coralsim.isa.vtype import ELEN, SEWS, VLEN, VTYPE_WORDS
from tests.core.qemu_harness import FREE_REGISTERS, POOLS, WINDOW, WINDOW_SIZE, Step

_LMULS = {"mf4": 0.25, "mf2": 0.5, "m1": 1, "m2": 2, "m4": 4, "m8": 8}
VECTOR_TYPES = [(sew, name) for sew in SEWS for name, lmul in _LMULS.items() if sew <= lmul * ELEN]
_RELATIVE_WIDTHS = {Width.SINGLE: 1, Width.WIDE: 2, Width.HALF: 0.5, Width.QUARTER: 0.25, Width.EIGHTH: 0.125}
_STORES = (kinds.STORE, kinds.FLOAT_STORE, kinds.VECTOR_STORE)
# QEMU 7.2 leaves vstart set after these, and for vmvr copies past the register.
_QEMU_MISHANDLES_VSTART = (
    "load_whole",
    "store_whole",
    "vmvr",
    "vslideup",
    "vfmv.f.s",
    "vfmv.s.f",
    "vmv.x.s",
    "vmv.s.x",
)
_MIDDLE = WINDOW + WINDOW_SIZE // 2
_POOL_BYTES = 8192

# fmt: off
_EDGE_FLOATS = [
    0, 1, 2, 0x003F_FFFF, 0x0040_0000, 0x007F_FFFF, 0x0080_0000, 0x0080_0001, 0x0100_0000, 0x3380_0000, 0x3F00_0000,
    0x3F7F_FFFF, 0x3F80_0000, 0x3F80_0001, 0x3FC0_0000, 0x4020_0000, 0x46FF_FF00, 0x4700_0000, 0x477F_FF80, 0x4B00_0000,
    0x4EFF_FFFF, 0x4F00_0000, 0x4F7F_FFFF, 0x4F80_0000, 0x7E80_0000, 0x7F00_0000, 0x7F7F_FFFF, 0x7F80_0000, 0x7F80_0001,
    0x7FC0_0000, 0x7FFF_FFFF,
]
# fmt: on


def _index_bias(bits):
    """Wide indices have their top bit set, to show a wrong sign extension or a missing wrap."""
    return 0 if bits == 8 else 1 << bits - 1


class Pools:
    """Runs of interesting values in guest memory, from which registers are loaded."""

    def __init__(self, seed):
        generator = np.random.default_rng(seed)

        def draw(limit, low=0):
            return generator.integers(low, limit, _POOL_BYTES)

        def mix(*choices):
            return np.choose(draw(len(choices)), choices)

        arrays = {("random", 8): draw(256), ("sparse", 8): mix(1 << draw(8), *[draw(1)] * 4)}
        arrays["dense", 8] = ~arrays["sparse", 8]
        for bits in SEWS:
            near_edge = mix(draw(1), draw(1) + (1 << bits - 1), 1 << draw(bits)) + draw(3, -2)
            arrays["edge", bits] = mix(near_edge, near_edge, draw(1 << bits), draw(1 << bits) >> draw(bits))
            arrays["small", bits] = draw(160) >> draw(6)
            arrays["index", bits] = draw(256) + _index_bias(bits)
        # Short fractions make exact results, ties and cancellations common.
        fraction = mix(draw(1 << 23), draw(8) << 20, draw(8) << 20 | draw(3), (1 << 23) - draw(4, 1))
        ordinary = draw(131, 123) << 23 | fraction
        exponent = mix(draw(255), draw(4), draw(255, 251), draw(161, 120), draw(66, 60), draw(194, 188))
        edge = generator.choice(_EDGE_FLOATS, _POOL_BYTES)
        arrays["float", 32] = mix(edge, ordinary, exponent << 23 | fraction) | draw(2) << 31
        arrays["ordinary", 32] = ordinary | draw(2) << 31

        self._values = {
            key: array.astype(f"<u{key[1] // 8}")[: _POOL_BYTES * 8 // key[1]] for key, array in arrays.items()
        }
        self._addresses = {key: POOLS + _POOL_BYTES * index for index, key in enumerate(arrays)}
        self.content = b"".join(array.tobytes() for array in self._values.values())

    def address(self, random, key):
        return self._addresses[key] + 4 * random.randrange((_POOL_BYTES - 128) // 4)

    def value(self, random, key):
        return int(random.choice(self._values[key]))


def _group_size(row, operand, sew, lmul):
    if operand.width is Width.WHOLE:
        return row.fields
    ratio = row.element_bits / sew if operand.width is Width.ENCODED else _RELATIVE_WIDTHS.get(operand.width, 0)
    return max(1, int(ratio * _LMULS[lmul]))


def vector_types_of(row):
    """The pairs of SEW and LMUL at whose SEW the row exists. A scalar row has one: None."""
    if not row.timing_class.is_vector:
        return [None]
    return [(sew, lmul) for sew, lmul in VECTOR_TYPES if row.sews is None or sew in row.sews]


def can_be_legal(row, vector_type):
    """Whether every operand fits in eight registers, so that some choice of registers is legal."""
    return all(
        _group_size(row, operand, *vector_type) * (row.fields if operand.name == "rd" else 1) <= 8
        for operand in row.operands
        if operand.syntax is Syntax.V and operand.width is not Width.WHOLE
    )


def _draw_vtype(random):
    return sum(random.choice(list(words.values())) for words in VTYPE_WORDS)


def _draw_operand(random, row, operand, vector_type):
    if operand.syntax is Syntax.X:
        return random.randrange(operand.is_base, FREE_REGISTERS)
    if operand.syntax is Syntax.V:
        # Now and then a misaligned group. Overlaps, legal and not, come by chance.
        return random.randrange(0, 32, _group_size(row, operand, *vector_type) if random.random() < 0.97 else 1)
    if operand.syntax is Syntax.TARGET:
        return 8
    if operand.syntax is Syntax.CSR:
        return random.choice((csrs.FFLAGS, csrs.FRM, csrs.FCSR))
    if operand.syntax is Syntax.VTYPE and random.random() < 0.9:
        return _draw_vtype(random)
    values = operand.values
    return random.choice((values[0], values[-1], 0, *(random.choice(values) for _ in range(4))))


def _draw_x(random, pools, row, operand, named, sew, length):
    if operand.is_base:
        if row.kind == kinds.JALR:
            return 8 - named["imm"] + random.randrange(2)
        if row.operation.endswith("indexed"):
            return WINDOW + random.randrange(256) - _index_bias(row.element_bits)
        return _MIDDLE + random.randrange(-32, 32) - named.get("imm", 0)
    if row.operation.endswith("strided"):
        reach = (WINDOW_SIZE // 2 - 64) // max(length, 4)
        return random.randint(-reach, reach)
    if row.operation == "vsetvl" and operand.name == "rs2" and random.random() < 0.8:
        return _draw_vtype(random)
    return pools.value(random, random.choice((("edge", 32), ("edge", 32), ("edge", sew), ("small", 32))))


def _draw_sources(random, pools, row, named, sew):
    """Where each eight vector registers come from."""
    if row.extension == "Zve32f":
        keys = [("float", 32), ("float", 32), ("ordinary", 32), ("edge", sew)]
    else:
        keys = [("edge", sew), ("edge", sew), ("edge", min(2 * sew, ELEN)), ("small", sew), ("random", 8)]
    sources = [random.choice(keys) for _ in range(4)]
    if random.random() < 0.2:
        sources[0] = random.choice((("sparse", 8), ("dense", 8)))
    for operand in row.operands:
        if operand.syntax is Syntax.V and operand.reads:
            block = named[operand.name] // 8
            if operand.width is Width.ENCODED and operand.name != "rd":
                sources[block] = ("index" if row.operation.endswith("indexed") else "small", row.element_bits)
            elif operand.width is Width.MASK and random.random() < 0.5:
                sources[block] = ("sparse", 8)
    return [pools.address(random, key) for key in sources]


def draw_step(random, pools, row, vector_type):
    values = [_draw_operand(random, row, operand, vector_type) for operand in row.operands]
    named = {operand.name: value for operand, value in zip(row.operands, values, strict=True)}
    if row.operation.endswith("strided") and named["rs1"] == named["rs2"]:
        return draw_step(random, pools, row, vector_type)
    description = f"{row.mnemonic} {named}"

    sew, length, vector = 32, 0, None
    if vector_type:
        sew, lmul = vector_type
        limit = int(VLEN * _LMULS[lmul]) // sew
        length = random.choice((limit, limit, random.randint(0, limit), random.randint(1, limit)))
        start = (
            random.randrange(length)
            if length and row.operation not in _QEMU_MISHANDLES_VSTART and random.random() < 0.1
            else 0
        )
        vtype = VTYPE_WORDS[0][f"e{sew}"] | VTYPE_WORDS[1][lmul] | random.randrange(4) << 6
        vector = (vtype, length, start, random.randrange(4), *_draw_sources(random, pools, row, named, sew))
        description += f" at e{sew}, {lmul}, vtype {vtype:#x}, vl {length}, vstart {start}, vxrm {vector[3]}"

    x, f = {}, {}
    for operand, register in zip(row.operands, values, strict=True):
        if operand.reads and operand.syntax is Syntax.X and (register not in x or operand.is_base):
            x[register] = _draw_x(random, pools, row, operand, named, sew, length)
        elif operand.reads and operand.syntax is Syntax.F:
            f[register] = pools.value(random, random.choice((("float", 32), ("float", 32), ("ordinary", 32))))
    if row.kind == kinds.BRANCH and random.random() < 0.2:
        x = dict.fromkeys(x, next(iter(x.values())))
    # QEMU 7.2 aborts on a truncating vector conversion unless the dynamic rounding mode is already in force.
    primer = BY_MNEMONIC["fcvt.s.w"].encode((31, 0, ROUNDING_MODES["dyn"])) if ".rtz." in row.mnemonic else None
    rounding = random.randrange(5) if primer or random.random() < 0.97 else random.randrange(5, 8)
    fcsr = rounding << 5 | (random.randrange(32) if random.random() < 0.1 else 0)
    description += f", fcsr {fcsr:#x}" + "".join(
        f", {prefix}{number} {value & 0xFFFF_FFFF:#x}"
        for prefix, file in (("x", x), ("f", f))
        for number, value in file.items()
    )
    return Step(
        description, row.encode(values), x, f, fcsr, vector, row.kind in _STORES, row.kind == kinds.JALR, primer
    )
