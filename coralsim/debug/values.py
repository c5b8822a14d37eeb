"""C's types, and values that know where they are stored."""

import math
import struct
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from coralsim.errors import CoralsimError

LARGEST_VALUE = 16 << 20

# A label is a symbol without a type. As in assembly it stands for its address; `size` is how far its data reaches.
# A vector is a vector register, which can be seen as lanes of any type.
# A type is unreadable if the DWARF does not describe it, or describes it in a way that this reader does not follow.
Kind = Literal[
    "int", "char", "bool", "enum", "float", "pointer", "array", "vector", "struct", "function", "label", "void",
    "unreadable",
]  # fmt: skip


class Member(NamedTuple):
    name: str
    type: "Type"
    first_bit: int
    bits: int = 0  # of a bit field


@dataclass(eq=False)
class Type:
    kind: Kind
    name: str
    size: int
    is_signed: bool = False
    target: "Type | None" = None
    members: list[Member] = field(default_factory=list)
    enumerators: dict[int, str] = field(default_factory=dict)
    is_ieee_half: bool = False  # any other float of two bytes is a bfloat16

    @property
    def element(self) -> "Type":
        return self.target or VOID

    @property
    def count(self) -> int:
        return self.size // max(self.element.size, 1)

    @property
    def has_elements(self) -> bool:
        return self.kind in ("array", "vector")


VOID = Type("void", "void", 0)
CHAR = Type("char", "char", 1)
FLOAT = Type("float", "float", 4)
DOUBLE = Type("float", "double", 8)
BFLOAT = Type("float", "bfloat16", 2)
FUNCTION = Type("function", "code", 0)
_INTEGERS = {
    (size, is_signed): Type("int", f"{'' if is_signed else 'u'}int{8 * size}_t", size, is_signed)
    for size in (1, 2, 4, 8)
    for is_signed in (False, True)
}


def integer(size: int, is_signed: bool) -> Type:
    return _INTEGERS[size, is_signed]


INT, UNSIGNED, LONG = integer(4, True), integer(4, False), integer(8, True)

# The names of element types, as in C, NumPy and Rust.
ELEMENT_TYPES = {
    **{
        spelling.format(bits=8 * size, u="" if is_signed else "u", letter="i" if is_signed else "u"): each
        for (size, is_signed), each in _INTEGERS.items()
        for spelling in ("{letter}{bits}", "{u}int{bits}", "{u}int{bits}_t")
    },
    **dict.fromkeys(("f32", "float32", "float"), FLOAT),
    **dict.fromkeys(("bf16", "bfloat16"), BFLOAT),
}


def unreadable(name: str, size: int) -> Type:
    return Type("unreadable", name, size)


def pointer_to(target: Type) -> Type:
    return Type("pointer", f"{target.name}{'' if target.name.endswith('*') else ' '}*", 4, target=target)


def array_of(element: Type, count: int) -> Type:
    stem, bracket, inner = element.name.partition(" [")
    return Type("array", f"{stem} [{count}]{bracket.strip()}{inner}", element.size * count, target=element)


class Unavailable(CoralsimError):
    """The compiler kept no such value here."""


class Storage(Protocol):
    def read(self, offset: int, size: int) -> bytes: ...

    def write(self, offset: int, data: bytes) -> None: ...


class Constant(NamedTuple):
    data: bytes | None

    def read(self, offset: int, size: int) -> bytes:
        if self.data is None or offset + size > len(self.data):
            raise Unavailable("the value has been optimized out")
        return self.data[offset : offset + size]

    def write(self, offset: int, data: bytes) -> None:
        raise CoralsimError("this value is not in memory or in a register of the innermost frame, so it cannot be set")


class Value(NamedTuple):
    """In memory, the offset is the address."""

    type: Type
    storage: Storage
    offset: int = 0
    in_memory: bool = False

    def read(self) -> bytes:
        if self.type.size > LARGEST_VALUE:
            raise CoralsimError(f"the value has {self.type.size:,} bytes, and the limit is {LARGEST_VALUE:,}")
        return self.storage.read(self.offset, self.type.size)

    def write(self, data: bytes) -> None:
        self.storage.write(self.offset, data)

    def part(self, type: Type, offset: int = 0) -> "Value":
        return self._replace(type=type, offset=self.offset + offset)

    def element(self, index: int) -> "Value":
        return self.part(self.type.element, index * self.type.element.size)

    def member(self, member: Member) -> "Value":
        if member.bits:
            return Value(member.type, _BitField(self, member))
        return self.part(member.type, member.first_bit // 8)

    def members(self) -> dict[str, "Value"]:
        """The members by name, with those of base classes and of anonymous structures and unions."""
        members: dict[str, Value] = {}
        for member in self.type.members:
            members |= {member.name: self.member(member)} if member.name else self.member(member).members()
        return members

    @property
    def number(self) -> int | float:
        """As in C, an array or a function stands for its address."""
        type = self.type
        if type.kind in ("array", "function", "label") and self.in_memory:
            return self.offset
        if type.kind == "unreadable":
            raise CoralsimError(f"cannot read a value of type {type.name}")
        if type.is_ieee_half:
            return float(struct.unpack("<e", self.read())[0])
        if type.kind == "float" and type.size <= DOUBLE.size:
            data = self.read().rjust(4, b"\0")
            return float(struct.unpack("<f" if len(data) == 4 else "<d", data)[0])
        if type.kind in ("int", "char", "bool", "enum", "pointer"):
            return int.from_bytes(self.read(), "little", signed=type.is_signed)
        raise CoralsimError(f"a value of type {type.name} is not a number; pick an element or a member of it")

    @property
    def whole(self) -> int:
        number = self.number
        if isinstance(number, float):
            raise CoralsimError(f"an integer is needed here, not {number}")
        return number


class _BitField(NamedTuple):
    owner: Value
    member: Member

    def _holder(self) -> Value:
        size = (self.member.first_bit % 8 + self.member.bits + 7) // 8
        return self.owner.part(Type("int", "", size), self.member.first_bit // 8)

    def read(self, offset: int, size: int) -> bytes:
        sign = self.member.type.is_signed << self.member.bits - 1
        bits = self._holder().whole >> self.member.first_bit % 8 & (1 << self.member.bits) - 1
        return encode(self.member.type, (bits ^ sign) - sign)

    def write(self, offset: int, data: bytes) -> None:
        holder, shift = self._holder(), self.member.first_bit % 8
        mask = (1 << self.member.bits) - 1 << shift
        holder.write(encode(holder.type, holder.whole & ~mask | int.from_bytes(data, "little") << shift & mask))


def encode(type: Type, number: int | float) -> bytes:
    """Convert as C does: an integer wraps, and a float is cut toward zero."""
    if type.kind != "float":
        if not math.isfinite(number):
            raise CoralsimError(f"{number} cannot be converted to {type.name}")
        return (int(bool(number) if type.kind == "bool" else number) % (1 << 8 * type.size)).to_bytes(
            type.size, "little"
        )
    if type.size >= DOUBLE.size:
        return struct.pack("<d", number)
    try:
        data = struct.pack("<e" if type.is_ieee_half else "<f", number)
    except OverflowError:
        raise CoralsimError(f"{number} is too large for {type.name}") from None
    if type.size == len(data):
        return data
    bits = int.from_bytes(data, "little")
    return (bits + 0x7FFF + (bits >> 16 & 1) >> 16 & 0xFFFF).to_bytes(2, "little")


def constant(type: Type, number: int | float) -> Value:
    return Value(type, Constant(encode(type, number)))
