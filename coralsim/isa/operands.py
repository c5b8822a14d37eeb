"""Typed operands: where each sits in the word, how it is written, and what the instruction does with it."""

from collections.abc import Mapping
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from coralsim.isa.mtype import TILES
from coralsim.isa.registers import F_NUMBERS, V_NUMBERS, X_NUMBERS


class Syntax(Enum):
    """How an operand is written in assembly."""

    X = auto()
    F = auto()
    V = auto()
    IMMEDIATE = auto()
    OFFSET = auto()  # the 8 of `8(a0)`; the base register is the next operand
    TARGET = auto()  # a label; the value is its distance from the pc
    CSR = auto()
    ROUNDING = auto()  # a name in ROUNDING_MODES
    FENCE_SET = auto()  # letters of "iorw"
    VTYPE = auto()  # `e8, m1, ta, ma`
    MASK = auto()  # `v0.t`, whose value is 0; left out, it is 1
    V0 = auto()  # the literal `v0` of vmerge and vadc, which has no bits
    TILE = auto()  # `mt4`
    FORMAT = auto()  # the `e8alt` of msetmtypei
    WIDENING = auto()  # its `w4`


class Width(Enum):
    """The elements of a vector operand, relative to SEW, and so the size of its register group."""

    SINGLE = auto()
    WIDE = auto()
    HALF = auto()
    QUARTER = auto()
    EIGHTH = auto()
    ENCODED = auto()  # `Row.element_bits` wide, whatever SEW is
    MASK = auto()  # one bit an element, in one register
    ELEMENT = auto()  # element 0 of one register
    WIDE_ELEMENT = auto()
    WHOLE = auto()  # `Row.fields` whole registers, whatever LMUL is


@cache
def bits_of(slices: tuple[tuple[int, int, int], ...]) -> int:
    return sum(((1 << length) - 1) << position for position, length, _ in slices)


class Operand(NamedTuple):
    name: str
    syntax: Syntax
    # Runs of bits, each as (lowest bit in the word, length, lowest bit in the value).
    slices: tuple[tuple[int, int, int], ...]
    signed: bool = False
    reads: bool = False
    writes: bool = False
    # A base register, written in parentheses.
    is_base: bool = False
    # The value of an optional operand that is left out.
    default: int | None = None
    width: Width | None = None

    @property
    def bits(self) -> int:
        """The bits of the word that hold this operand."""
        return bits_of(self.slices)

    @property
    def values(self) -> range:
        """Every value that has an encoding."""
        step = 1 << min((low for _, _, low in self.slices), default=0)
        limit = 1 << max((low + length for _, length, low in self.slices), default=0)
        return range(-limit // 2, limit // 2, step) if self.signed else range(0, limit, step)

    def encode(self, value: int) -> int:
        """The bits for a value, which the caller has checked against `values`."""
        word = 0
        for position, length, low in self.slices:
            word |= (value >> low & (1 << length) - 1) << position
        return word

    def decode(self, word: int) -> int:
        value = top = 0
        for position, length, low in self.slices:
            value |= (word >> position & (1 << length) - 1) << low
            top = max(top, low + length)
        return value - (1 << top) if self.signed and value >> top - 1 else value

    def sized(self, width: Width) -> "Operand":
        return self._replace(width=width)


ROUNDING_MODES = {"rne": 0, "rtz": 1, "rdn": 2, "rup": 3, "rmm": 4, "dyn": 7}
FENCE_BITS = {"i": 8, "o": 4, "r": 2, "w": 1}
# The value of each word that may stand for an operand.
WORDS: dict[Syntax, Mapping[str, int]] = {
    Syntax.X: X_NUMBERS,
    Syntax.F: F_NUMBERS,
    Syntax.V: V_NUMBERS,
    Syntax.ROUNDING: ROUNDING_MODES,
    Syntax.MASK: {"v0.t": 0},
    Syntax.V0: {"v0": 0},
    Syntax.TILE: {f"mt{number}": number for number in range(TILES)},
    Syntax.FORMAT: {f"e{8 << code % 4}{'alt' * (code // 4)}": code for code in range(8)},
    Syntax.WIDENING: {"w0": 0, "w1": 1, "w2": 2, "w4": 3},
}

_DESTINATION, _FIRST, _SECOND, _THIRD = (((position, 5, 0),) for position in (7, 15, 20, 27))

# An operand's name is that of its field, so rd, rs1, rs2 and rs3 name float and vector registers too.
RD = Operand("rd", Syntax.X, _DESTINATION, writes=True)
RS1 = Operand("rs1", Syntax.X, _FIRST, reads=True)
RS2 = Operand("rs2", Syntax.X, _SECOND, reads=True)
BASE = RS1._replace(is_base=True)

FD = RD._replace(syntax=Syntax.F)
FS1 = RS1._replace(syntax=Syntax.F)
FS2 = RS2._replace(syntax=Syntax.F)
FS3 = Operand("rs3", Syntax.F, _THIRD, reads=True)
ROUNDING = Operand("rm", Syntax.ROUNDING, ((12, 3, 0),), default=ROUNDING_MODES["dyn"])

IMMEDIATE = Operand("imm", Syntax.IMMEDIATE, ((20, 12, 0),), signed=True)
UPPER_IMMEDIATE = Operand("imm", Syntax.IMMEDIATE, ((12, 20, 0),))
SHIFT_AMOUNT = Operand("imm", Syntax.IMMEDIATE, _SECOND)
LOAD_OFFSET = IMMEDIATE._replace(syntax=Syntax.OFFSET)
STORE_OFFSET = Operand("imm", Syntax.OFFSET, ((7, 5, 0), (25, 7, 5)), signed=True)
BRANCH_TARGET = Operand("imm", Syntax.TARGET, ((8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12)), signed=True)
JUMP_TARGET = Operand("imm", Syntax.TARGET, ((21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20)), signed=True)
SIGNED_5 = Operand("imm", Syntax.IMMEDIATE, _FIRST, signed=True)
UNSIGNED_5 = Operand("imm", Syntax.IMMEDIATE, _FIRST)
CSR = Operand("csr", Syntax.CSR, ((20, 12, 0),))
PREDECESSORS = Operand("pred", Syntax.FENCE_SET, ((24, 4, 0),), default=15)
SUCCESSORS = Operand("succ", Syntax.FENCE_SET, ((20, 4, 0),), default=15)

VD = Operand("rd", Syntax.V, _DESTINATION, writes=True, width=Width.SINGLE)
VS1 = Operand("rs1", Syntax.V, _FIRST, reads=True, width=Width.SINGLE)
VS2 = Operand("rs2", Syntax.V, _SECOND, reads=True, width=Width.SINGLE)
# A store's data sits in the destination's field.
VS3 = VD._replace(reads=True, writes=False)
ACCUMULATOR = VD._replace(reads=True)
VM = Operand("vm", Syntax.MASK, ((25, 1, 0),), default=1)
V0 = Operand("v0", Syntax.V0, (), reads=True, width=Width.MASK)
VTYPE_11 = Operand("vtype", Syntax.VTYPE, ((20, 11, 0),))
VTYPE_10 = Operand("vtype", Syntax.VTYPE, ((20, 10, 0),))
