"""The ways to write an instruction: a list of operand slots, and the words for their values."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from coralsim.isa.operands import WORDS, Operand, Syntax
from coralsim.isa.row import Row
from coralsim.isa.table import BY_MNEMONIC

ANY_WORD = range(-(1 << 31), 1 << 31)


class Reach(Enum):
    """What a TARGET slot measures its distance to."""

    # A label. A bare number is the distance itself, as in clang.
    LABEL = auto()
    ADDRESS = auto()
    GOT_ENTRY = auto()
    THREAD_GOT_ENTRY = auto()


class Slot(NamedTuple):
    name: str
    syntax: Syntax
    values: range
    # The words that may stand here, such as registers.
    words: Mapping[str, int] = {}
    default: int | None = None
    is_base: bool = False
    reach: Reach = Reach.LABEL
    must_be_known: bool = False


Encoder = Callable[..., list[int]]


class Form(NamedTuple):
    slots: tuple[Slot, ...]
    # Takes one value for each slot.
    encode: Encoder
    # The number of words depends on the values.
    is_flexible: bool = False
    # For a branch: the inverted branch over a jump.
    encode_far: Encoder | None = None
    # Given when there is more than one word.
    warning: str = ""


_NAMES = {
    Syntax.OFFSET: "offset",
    Syntax.TARGET: "label",
    Syntax.MASK: "v0.t",
    Syntax.VTYPE: "e32, m1, ta, ma",
    Syntax.FORMAT: "e8",
    Syntax.WIDENING: "w4",
}
_REGISTER_PREFIXES = {Syntax.F: "f", Syntax.V: "v"}


def slot_of(operand: Operand) -> Slot:
    name = _NAMES.get(operand.syntax, operand.name)
    if operand.syntax in _REGISTER_PREFIXES:
        name = _REGISTER_PREFIXES[operand.syntax] + name[1:]
    return Slot(name, operand.syntax, operand.values, WORDS.get(operand.syntax, {}), operand.default, operand.is_base)


def form_of(row: Row) -> Form:
    return Form(tuple(slot_of(operand) for operand in row.operands), lambda *values: [row.encode(values)])


def word(mnemonic: str, *values: int) -> int:
    return BY_MNEMONIC[mnemonic].encode(values)


def spell(mnemonic: str, form: Form) -> str:
    """The form as a manual would give it: `lw rd, offset(rs1)`."""
    text = ""
    follows_offset = False
    for slot in form.slots:
        part = f"({slot.name})" if slot.is_base else slot.name
        part = part if follows_offset or not text else f", {part}"
        text += part if slot.default is None else f"[{part}]"
        follows_offset = slot.syntax is Syntax.OFFSET
    return f"{mnemonic} {text.replace('][', '')}".rstrip()
