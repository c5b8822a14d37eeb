"""Rows of the vector configuration and arithmetic instructions.

An operation is the mnemonic without the suffix that names the operands: vadd.vv and vadd.vi are both `vadd`, vwadd.wv
is `vwadd`, and vfcvt.x.f.v is `vfcvt.x.f`. The moves are `vmv.v`, `vfmv.v`, `vmvr`, and otherwise their mnemonic.
"""

from collections.abc import Iterator
from typing import NamedTuple

from coralsim.isa import kinds
from coralsim.isa.operands import (
    ACCUMULATOR,
    FD,
    FS1,
    RD,
    RS1,
    RS2,
    SIGNED_5,
    UNSIGNED_5,
    V0,
    VD,
    VM,
    VS1,
    VS2,
    VTYPE_10,
    VTYPE_11,
    Operand,
    Width,
)
from coralsim.isa.row import Row
from coralsim.isa.scalar import OP_V
from coralsim.isa.traits import ORDINARY, Permutation, Traits
from coralsim.isa.vtype import SEWS

# The three opcode spaces: for each letter that names the first source, its funct3 and its operand.
Space = dict[str, tuple[int, Operand]]
OPI: Space = {"v": (0, VS1), "x": (4, RS1), "i": (3, SIGNED_5)}
OPI_UNSIGNED: Space = {**OPI, "i": (3, UNSIGNED_5)}
OPM: Space = {"v": (2, VS1), "x": (6, RS1)}
OPF: Space = {"v": (1, VS1), "f": (5, FS1)}

# Stands in a shape for the first source, which each form of an instruction fills in.
SOURCE = Operand("source", VS1.syntax, ())
WIDE_VD, WIDE_VS2, MASK_VD, MASK_VS2 = (
    VD.sized(Width.WIDE), VS2.sized(Width.WIDE), VD.sized(Width.MASK), VS2.sized(Width.MASK),
)  # fmt: skip
ELEMENT_VD, ELEMENT_VS2 = VD.sized(Width.ELEMENT), VS2.sized(Width.ELEMENT)
NARROW_SEWS, FLOAT_SEWS, HALF_SEWS = (8, 16), (32,), (16,)
# These instructions assemble, but need 64-bit elements or half-precision arithmetic at every SEW.
NO_SEWS = ()
ADDS, FUSED = Traits(uses_adder=True), Traits(fused=True)


class Shape(NamedTuple):
    # The end of the mnemonic, in which {} is the letter of the first source.
    suffix: str
    operands: tuple[Operand, ...]


PLAIN = Shape(".v{}", (VD, VS2, SOURCE, VM))
WIDENING = Shape(".v{}", (WIDE_VD, VS2, SOURCE, VM))
WIDE = Shape(".w{}", (WIDE_VD, WIDE_VS2, SOURCE, VM))
NARROWING = Shape(".w{}", (VD, WIDE_VS2, SOURCE, VM))
MULTIPLY_ADD = Shape(".v{}", (ACCUMULATOR, SOURCE, VS2, VM))
WIDENING_MULTIPLY_ADD = Shape(".v{}", (ACCUMULATOR.sized(Width.WIDE), SOURCE, VS2, VM))
COMPARE = Shape(".v{}", (MASK_VD, VS2, SOURCE, VM))
WITH_V0 = Shape(".v{}m", (VD, VS2, SOURCE, V0))
CARRY_OUT = Shape(".v{}", (MASK_VD, VS2, SOURCE))
CARRY_IN_AND_OUT = Shape(".v{}m", (MASK_VD, VS2, SOURCE, V0))
MOVE = Shape(".{}", (VD, SOURCE))
REDUCTION = Shape(".vs", (ELEMENT_VD, VS2, VS1.sized(Width.ELEMENT), VM))
WIDENING_REDUCTION = Shape(".vs", (VD.sized(Width.WIDE_ELEMENT), VS2, VS1.sized(Width.WIDE_ELEMENT), VM))
MASK_LOGIC = Shape(".mm", (MASK_VD, MASK_VS2, VS1.sized(Width.MASK)))
UNARY = Shape(".v", (VD, VS2, VM))
WIDENING_UNARY = Shape(".v", (WIDE_VD, VS2, VM))
NARROWING_UNARY = Shape(".w", (VD, WIDE_VS2, VM))


def _family(
    kind: int,
    space: Space,
    shape: Shape,
    letters: str,
    codes: dict[str, int],
    sews: tuple[int, ...] | None = None,
    *,
    unary: int | None = None,
    extension: str | None = None,
    element_bits: int = 0,
    disjoint: bool = False,
    from_start: bool = False,
    traits: Traits = ORDINARY,
) -> Iterator[Row]:
    """A row for each operation and letter. A code is funct6, or the vs1 field when `unary` gives the funct6."""
    is_float = space is OPF
    if sews is None:
        sews = FLOAT_SEWS if is_float else SEWS
    extension = extension or ("Zve32f" if is_float else "Zve32x")
    if from_start and not (shape is WIDENING_REDUCTION and space is OPI):
        traits = traits._replace(checks_vstart=True)
    unmasked = VM not in shape.operands and V0 not in shape.operands
    for letter in letters:
        funct3, source = space[letter]
        operands = tuple(source if operand is SOURCE else operand for operand in shape.operands)
        suffix = shape.suffix.format(letter)
        for operation, code in codes.items():
            match = OP_V | funct3 << 12 | unmasked << 25 | (code << 26 if unary is None else unary << 26 | code << 15)
            yield Row(
                operation + suffix, match, operands, kind, extension, operation, element_bits, 1, sews, disjoint,
                from_start, traits,
            )  # fmt: skip


# fmt: off
def _configuration() -> Iterator[Row]:
    for mnemonic, top, operands in (
        ("vsetvli", 0, (RD, RS1, VTYPE_11)), ("vsetivli", 3, (RD, UNSIGNED_5, VTYPE_10)), ("vsetvl", 2, (RD, RS1, RS2)),
    ):
        yield Row(mnemonic, OP_V | 7 << 12 | top << 30, operands, kinds.VECTOR_CONFIGURE, "Zve32x", mnemonic)


def _integer_arithmetic() -> Iterator[Row]:
    kind = kinds.VECTOR_ALU
    yield from _family(kind, OPI, PLAIN, "vxi", {"vadd": 0x00}, traits=ADDS)
    yield from _family(kind, OPI, PLAIN, "vxi", {"vand": 0x09, "vor": 0x0A, "vxor": 0x0B})
    yield from _family(kind, OPI, PLAIN, "vx", {"vsub": 0x02, "vminu": 0x04, "vmin": 0x05, "vmaxu": 0x06, "vmax": 0x07},
                       traits=ADDS)
    yield from _family(kind, OPI, PLAIN, "xi", {"vrsub": 0x03}, traits=ADDS)
    yield from _family(kind, OPI_UNSIGNED, PLAIN, "vxi", {"vsll": 0x25, "vsrl": 0x28, "vsra": 0x29})
    yield from _family(kind, OPI_UNSIGNED, NARROWING, "vxi", {"vnsrl": 0x2C, "vnsra": 0x2D}, NARROW_SEWS)
    # The dispatch stage takes these two for the widening sums, whose function codes they share, and misses the sums.
    for letter, traits in (("v", ADDS._replace(checks_vstart=True)), ("x", ADDS)):
        yield from _family(kind, OPM, WIDENING, letter, {"vwaddu": 0x30, "vwadd": 0x31}, NARROW_SEWS, traits=traits)
    yield from _family(kind, OPM, WIDENING, "vx", {"vwsubu": 0x32, "vwsub": 0x33}, NARROW_SEWS, traits=ADDS)
    yield from _family(kind, OPM, WIDE, "vx",
                       {"vwaddu": 0x34, "vwadd": 0x35, "vwsubu": 0x36, "vwsub": 0x37}, NARROW_SEWS, traits=ADDS)
    for suffix, width, code, sews in (
        (".vf2", Width.HALF, 6, (16, 32)), (".vf4", Width.QUARTER, 4, (32,)), (".vf8", Width.EIGHTH, 2, NO_SEWS),
    ):
        yield from _family(kind, OPM, Shape(suffix, (VD, VS2.sized(width), VM)), "v",
                           {"vzext": code, "vsext": code + 1}, sews, unary=0x12)
    yield from _family(kind, OPI, WITH_V0, "vxi", {"vadc": 0x10}, traits=ADDS)
    yield from _family(kind, OPI, WITH_V0, "vx", {"vsbc": 0x12}, traits=ADDS)

    kind = kinds.VECTOR_COMPARE
    for shape in (CARRY_OUT, CARRY_IN_AND_OUT):
        yield from _family(kind, OPI, shape, "vxi", {"vmadc": 0x11})
        yield from _family(kind, OPI, shape, "vx", {"vmsbc": 0x13})
    yield from _family(kind, OPI, COMPARE, "vxi", {"vmseq": 0x18, "vmsne": 0x19, "vmsleu": 0x1C, "vmsle": 0x1D})
    yield from _family(kind, OPI, COMPARE, "vx", {"vmsltu": 0x1A, "vmslt": 0x1B})
    yield from _family(kind, OPI, COMPARE, "xi", {"vmsgtu": 0x1E, "vmsgt": 0x1F})

    kind = kinds.VECTOR_MULTIPLY
    yield from _family(kind, OPM, PLAIN, "vx", {"vmulhu": 0x24, "vmul": 0x25, "vmulhsu": 0x26, "vmulh": 0x27})
    yield from _family(kind, OPM, WIDENING, "vx", {"vwmulu": 0x38, "vwmulsu": 0x3A, "vwmul": 0x3B}, NARROW_SEWS)
    yield from _family(kind, OPM, MULTIPLY_ADD, "vx", {"vmadd": 0x29, "vnmsub": 0x2B, "vmacc": 0x2D, "vnmsac": 0x2F},
                       traits=FUSED)
    yield from _family(kind, OPM, WIDENING_MULTIPLY_ADD, "vx",
                       {"vwmaccu": 0x3C, "vwmacc": 0x3D, "vwmaccsu": 0x3F}, NARROW_SEWS, traits=FUSED)
    yield from _family(kind, OPM, WIDENING_MULTIPLY_ADD, "x", {"vwmaccus": 0x3E}, NARROW_SEWS, traits=FUSED)
    yield from _family(kinds.VECTOR_DIVIDE, OPM, PLAIN, "vx", {"vdivu": 0x20, "vremu": 0x22})
    yield from _family(kinds.VECTOR_DIVIDE, OPM, PLAIN, "vx", {"vdiv": 0x21, "vrem": 0x23}, traits=Traits(signed=True))


def _fixed_point() -> Iterator[Row]:
    kind = kinds.VECTOR_ALU
    yield from _family(kind, OPI, PLAIN, "vxi", {"vsaddu": 0x20, "vsadd": 0x21}, traits=ADDS)
    yield from _family(kind, OPI, PLAIN, "vx", {"vssubu": 0x22, "vssub": 0x23}, traits=ADDS)
    yield from _family(kind, OPM, PLAIN, "vx", {"vaaddu": 0x08, "vaadd": 0x09, "vasubu": 0x0A, "vasub": 0x0B},
                       traits=ADDS)
    yield from _family(kind, OPI_UNSIGNED, PLAIN, "vxi", {"vssrl": 0x2A, "vssra": 0x2B})
    yield from _family(kind, OPI_UNSIGNED, NARROWING, "vxi", {"vnclipu": 0x2E, "vnclip": 0x2F}, NARROW_SEWS)
    yield from _family(kinds.VECTOR_MULTIPLY, OPI, PLAIN, "vx", {"vsmul": 0x27})


def _masks() -> Iterator[Row]:
    kind = kinds.VECTOR_MASK
    yield from _family(kind, OPM, MASK_LOGIC, "v", {
        "vmandn": 0x18, "vmand": 0x19, "vmor": 0x1A, "vmxor": 0x1B,
        "vmorn": 0x1C, "vmnand": 0x1D, "vmnor": 0x1E, "vmxnor": 0x1F,
    })
    to_scalar = Shape(".m", (RD, MASK_VS2, VM))
    yield from _family(kind, OPM, to_scalar, "v", {"vcpop": 0x10}, unary=0x10, from_start=True,
                       traits=Traits(counts_mask_bits=True, scans_mask=True))
    yield from _family(kind, OPM, to_scalar, "v", {"vfirst": 0x11}, unary=0x10, from_start=True)
    yield from _family(kind, OPM, Shape(".m", (MASK_VD, MASK_VS2, VM)), "v", {"vmsbf": 1, "vmsof": 2, "vmsif": 3},
                       unary=0x14, disjoint=True, from_start=True, traits=Traits(merges_when_masked=True))
    yield from _family(kind, OPM, Shape(".m", (VD, MASK_VS2, VM)), "v", {"viota": 0x10},
                       unary=0x14, disjoint=True, from_start=True, traits=Traits(counts_mask_bits=True))
    yield from _family(kind, OPM, Shape(".v", (VD, VM)), "v", {"vid": 0x11}, unary=0x14)


def _reductions() -> Iterator[Row]:
    kind = kinds.VECTOR_REDUCE
    yield from _family(kind, OPM, REDUCTION, "v", {
        "vredsum": 0, "vredand": 1, "vredor": 2, "vredxor": 3, "vredminu": 4, "vredmin": 5, "vredmaxu": 6, "vredmax": 7,
    }, from_start=True)
    yield from _family(kind, OPI, WIDENING_REDUCTION, "v", {"vwredsumu": 0x30, "vwredsum": 0x31}, NARROW_SEWS,
                       from_start=True, traits=Traits(issue_cycles=2))
    kind = kinds.VECTOR_FLOAT_REDUCE
    yield from _family(kind, OPF, REDUCTION, "v", {"vfredusum": 1, "vfredosum": 3, "vfredmin": 5, "vfredmax": 7},
                       from_start=True)
    yield from _family(kind, OPF, WIDENING_REDUCTION, "v", {"vfwredusum": 0x31, "vfwredosum": 0x33}, NO_SEWS,
                       from_start=True)


def _moves() -> Iterator[Row]:
    kind = kinds.VECTOR_ALU
    yield from _family(kind, OPI, WITH_V0, "vxi", {"vmerge": 0x17})
    yield from _family(kind, OPF, WITH_V0, "f", {"vfmerge": 0x17})
    yield from _family(kind, OPI, MOVE, "vxi", {"vmv.v": 0x17})
    yield from _family(kind, OPF, MOVE, "f", {"vfmv.v": 0x17})
    yield from _family(kind, OPM, Shape("", (RD, ELEMENT_VS2)), "v", {"vmv.x.s": 0x10})
    yield from _family(kind, OPF, Shape("", (FD, ELEMENT_VS2)), "v", {"vfmv.f.s": 0x10})
    yield from _family(kind, OPM, Shape("", (ELEMENT_VD, SOURCE)), "x", {"vmv.s.x": 0x10},
                       traits=Traits(awaits_v0=True))
    yield from _family(kind, OPF, Shape("", (ELEMENT_VD, SOURCE)), "f", {"vfmv.s.f": 0x10},
                       traits=Traits(awaits_v0=True))
    whole = Shape("", (VD.sized(Width.WHOLE), VS2.sized(Width.WHOLE)))
    for count in (1, 2, 4, 8):
        for row in _family(kind, OPI, whole, "i", {f"vmv{count}r.v": count - 1}, unary=0x27):
            yield row._replace(operation="vmvr", fields=count)


def _permutations() -> Iterator[Row]:
    kind = kinds.VECTOR_PERMUTE
    up, down = Traits(permutation=Permutation.SLIDE_UP), Traits(permutation=Permutation.SLIDE_DOWN)
    one_up, one_down = up._replace(by_one=True), down._replace(by_one=True)
    gather = Traits(permutation=Permutation.GATHER)
    yield from _family(kind, OPI_UNSIGNED, PLAIN, "xi", {"vslideup": 0x0E}, disjoint=True, traits=up)
    yield from _family(kind, OPI_UNSIGNED, PLAIN, "xi", {"vslidedown": 0x0F}, traits=down)
    yield from _family(kind, OPM, PLAIN, "x", {"vslide1up": 0x0E}, disjoint=True, traits=one_up)
    yield from _family(kind, OPM, PLAIN, "x", {"vslide1down": 0x0F}, traits=one_down)
    yield from _family(kind, OPF, PLAIN, "f", {"vfslide1up": 0x0E}, disjoint=True, traits=one_up)
    yield from _family(kind, OPF, PLAIN, "f", {"vfslide1down": 0x0F}, traits=one_down)
    yield from _family(kind, OPI_UNSIGNED, PLAIN, "vxi", {"vrgather": 0x0C}, disjoint=True, traits=gather)
    yield from _family(kind, OPI, Shape(".vv", (VD, VS2, VS1.sized(Width.ENCODED), VM)), "v", {"vrgatherei16": 0x0E},
                       element_bits=16, disjoint=True, traits=gather)
    yield from _family(kind, OPM, Shape(".vm", (VD, VS2, VS1.sized(Width.MASK))), "v", {"vcompress": 0x17},
                       disjoint=True, from_start=True, traits=Traits(permutation=Permutation.COMPRESS))


def _float_arithmetic() -> Iterator[Row]:
    kind = kinds.VECTOR_FLOAT_ARITHMETIC
    yield from _family(kind, OPF, PLAIN, "vf", {"vfadd": 0x00, "vfsub": 0x02, "vfmul": 0x24})
    yield from _family(kind, OPF, PLAIN, "f", {"vfrsub": 0x27})
    yield from _family(kind, OPF, MULTIPLY_ADD, "vf", {
        "vfmadd": 0x28, "vfnmadd": 0x29, "vfmsub": 0x2A, "vfnmsub": 0x2B,
        "vfmacc": 0x2C, "vfnmacc": 0x2D, "vfmsac": 0x2E, "vfnmsac": 0x2F,
    }, traits=FUSED)
    yield from _family(kind, OPF, WIDENING_MULTIPLY_ADD, "vf", {"vfwmaccbf16": 0x3B}, HALF_SEWS, extension="Zvfbfwma",
                       traits=FUSED)
    yield from _family(kind, OPF, WIDENING, "vf", {"vfwadd": 0x30, "vfwsub": 0x32, "vfwmul": 0x38}, NO_SEWS)
    yield from _family(kind, OPF, WIDE, "vf", {"vfwadd": 0x34, "vfwsub": 0x36}, NO_SEWS)
    yield from _family(kind, OPF, WIDENING_MULTIPLY_ADD, "vf",
                       {"vfwmacc": 0x3C, "vfwnmacc": 0x3D, "vfwmsac": 0x3E, "vfwnmsac": 0x3F}, NO_SEWS, traits=FUSED)

    yield from _family(kinds.VECTOR_FLOAT_DIVIDE, OPF, PLAIN, "vf", {"vfdiv": 0x20})
    yield from _family(kinds.VECTOR_FLOAT_DIVIDE, OPF, PLAIN, "f", {"vfrdiv": 0x21}, traits=Traits(reversed=True))
    yield from _family(kinds.VECTOR_FLOAT_DIVIDE, OPF, UNARY, "v", {"vfsqrt": 0}, unary=0x13, traits=Traits(root=True))
    yield from _family(kinds.VECTOR_FLOAT_ESTIMATE, OPF, UNARY, "v", {"vfrsqrt7": 4, "vfrec7": 5}, unary=0x13)
    yield from _family(kinds.VECTOR_FLOAT_SELECT, OPF, UNARY, "v", {"vfclass": 0x10}, unary=0x13)
    yield from _family(kinds.VECTOR_FLOAT_SELECT, OPF, PLAIN, "vf",
                       {"vfmin": 0x04, "vfmax": 0x06, "vfsgnj": 0x08, "vfsgnjn": 0x09, "vfsgnjx": 0x0A})
    yield from _family(kinds.VECTOR_FLOAT_COMPARE, OPF, COMPARE, "vf",
                       {"vmfeq": 0x18, "vmfle": 0x19, "vmflt": 0x1B, "vmfne": 0x1C})
    yield from _family(kinds.VECTOR_FLOAT_COMPARE, OPF, COMPARE, "f", {"vmfgt": 0x1D, "vmfge": 0x1F})


def _float_conversions() -> Iterator[Row]:
    for extension, shape, sews, codes in (
        ("Zve32f", UNARY, FLOAT_SEWS, {
            "vfcvt.xu.f": 0x00, "vfcvt.x.f": 0x01, "vfcvt.f.xu": 0x02, "vfcvt.f.x": 0x03,
            "vfcvt.rtz.xu.f": 0x06, "vfcvt.rtz.x.f": 0x07,
        }),
        ("Zve32f", WIDENING_UNARY, HALF_SEWS, {"vfwcvt.f.xu": 0x0A, "vfwcvt.f.x": 0x0B}),
        ("Zve32f", WIDENING_UNARY, NO_SEWS, {
            "vfwcvt.xu.f": 0x08, "vfwcvt.x.f": 0x09, "vfwcvt.f.f": 0x0C,
            "vfwcvt.rtz.xu.f": 0x0E, "vfwcvt.rtz.x.f": 0x0F,
        }),
        ("Zve32f", NARROWING_UNARY, HALF_SEWS, {
            "vfncvt.xu.f": 0x10, "vfncvt.x.f": 0x11, "vfncvt.rtz.xu.f": 0x16, "vfncvt.rtz.x.f": 0x17,
        }),
        ("Zve32f", NARROWING_UNARY, NO_SEWS, {
            "vfncvt.f.xu": 0x12, "vfncvt.f.x": 0x13, "vfncvt.f.f": 0x14, "vfncvt.rod.f.f": 0x15,
        }),
        ("Zvfbfmin", WIDENING_UNARY, HALF_SEWS, {"vfwcvtbf16.f.f": 0x0D}),
        ("Zvfbfmin", NARROWING_UNARY, HALF_SEWS, {"vfncvtbf16.f.f": 0x1D}),
    ):
        yield from _family(kinds.VECTOR_FLOAT_CONVERT, OPF, shape, "v", codes, sews, unary=0x12, extension=extension)


VECTOR_ROWS = (
    *_configuration(), *_integer_arithmetic(), *_fixed_point(), *_masks(), *_reductions(), *_moves(), *_permutations(),
    *_float_arithmetic(), *_float_conversions(),
)
# fmt: on
