"""DWARF's entries: their attributes, their address ranges, and the C types that they describe."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from coralsim.core.bits import signed
from coralsim.debug.dwarf.locations import compute_constant
from coralsim.debug.values import FUNCTION, VOID, Kind, Member, Type, array_of, pointer_to, unreadable
from coralsim.program.names import decoded_name

TAG_WORDS = {
    "DW_TAG_structure_type": "struct",
    "DW_TAG_class_type": "class",
    "DW_TAG_union_type": "union",
    "DW_TAG_enumeration_type": "enum",
}
CONTAINERS = ("DW_TAG_namespace", "DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")

_BOOLEAN, _COMPLEX, _FLOAT, _SIGNED, _SIGNED_CHAR, _UNSIGNED, _UNSIGNED_CHAR, _UNICODE = 2, 3, 4, 5, 6, 7, 8, 16
_BASE_KINDS: dict[int, Kind] = {
    _BOOLEAN: "bool",
    _FLOAT: "float",
    **dict.fromkeys((_SIGNED, _SIGNED_CHAR, _UNSIGNED, _UNSIGNED_CHAR, _UNICODE), "int"),
}
_PUSH_ZERO = 0x30
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_QUALIFIERS = ("DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type", "DW_TAG_atomic_type")


def attribute(entry: Any, name: str, default: Any = None) -> Any:
    holder = entry.holder_of(name)
    return default if holder is None else holder.value(name)


def name_of(entry: Any) -> str:
    return decoded_name(attribute(entry, "DW_AT_name", b""))


def qualified_name_of(entry: Any) -> str:
    """The entry's name. In C++, its namespaces and classes go before it."""
    holder = entry.holder_of("DW_AT_name")
    if holder is None:
        return ""
    # A definition may have a name of its own, but only its declaration stands in its class.
    while (outer := holder.holder_of("DW_AT_specification")) is not None:
        holder = outer.follow("DW_AT_specification")
    names = [name_of(entry)]
    while (holder := holder.parent) is not None and holder.tag in CONTAINERS:
        names.append(name_of(holder))
    return "::".join(name for name in reversed(names) if name)


def spans(entry: Any, items: list[Any]) -> Iterator[tuple[range, Any]]:
    """The addresses of each item in a list of ranges or locations."""
    base = attribute(entry.unit.top, "DW_AT_low_pc", 0)
    for item in items:
        if hasattr(item, "base_address"):
            base = item.base_address
        elif hasattr(item, "begin_offset"):
            offset = 0 if item.is_absolute else base
            yield range(offset + item.begin_offset, offset + item.end_offset), item


def ranges_of(entry: Any) -> list[range]:
    attributes = entry.attributes
    if "DW_AT_ranges" in attributes:
        items = entry.unit.header.dwarfinfo.range_lists().get_range_list_at_offset(
            entry.value("DW_AT_ranges"), entry.unit.header
        )
        return [span for span, _ in spans(entry, items) if span]
    if "DW_AT_high_pc" not in attributes:
        return []
    low, high = entry.value("DW_AT_low_pc"), entry.value("DW_AT_high_pc")
    return [range(low, high if "addr" in entry.forms["DW_AT_high_pc"] else low + high)]


class Types:
    """`definitions` has the structures and enumerations of all units, by their qualified names."""

    def __init__(self, definitions: Mapping[str, Any]) -> None:
        self._definitions = definitions
        self._by_entry: dict[Any, Type] = {}
        # Members are filled in last, as they may lead back to their own structure.
        self._unfilled: list[tuple[Any, Type]] = []

    def of(self, entry: Any) -> Type:
        """The type of a variable, or the one that a function returns."""
        return self._finished(self._type_of(entry))

    def described_by(self, entry: Any) -> Type:
        return self._finished(self._type(entry))

    def _finished(self, type: Type) -> Type:
        while self._unfilled:
            entry, structure = self._unfilled.pop()
            structure.members += [self._member(each) for each in entry.children if _is_stored_within(each)]
        return type

    def _type_of(self, entry: Any) -> Type:
        holder = entry.holder_of("DW_AT_type")
        return VOID if holder is None else self._type(holder.follow("DW_AT_type"))

    def _type(self, entry: Any) -> Type:
        if entry not in self._by_entry:
            self._by_entry[entry] = self._build(entry)
        return self._by_entry[entry]

    def _build(self, entry: Any) -> Type:
        tag, name, size = entry.tag, name_of(entry), attribute(entry, "DW_AT_byte_size", 0)
        if tag == "DW_TAG_base_type":
            return _base_type(name, size, attribute(entry, "DW_AT_encoding"))
        if tag in TAG_WORDS:
            return self._tagged_type(entry, f"{TAG_WORDS[tag]} {name}".strip(), size)
        if tag == "DW_TAG_subroutine_type":
            return FUNCTION
        if tag == "DW_TAG_unspecified_type" and "nullptr" in name:
            return replace(pointer_to(VOID), name=name)
        type = self._type_of(entry)
        if tag in _POINTERS:
            return pointer_to(type)
        if tag == "DW_TAG_array_type":
            for dimension in reversed(entry.children):
                type = array_of(type, _count(dimension))
            return type
        if tag == "DW_TAG_typedef":
            return replace(type, name=name)
        return type if tag in _QUALIFIERS else unreadable(name or tag.removeprefix("DW_TAG_"), size)

    def _tagged_type(self, entry: Any, name: str, size: int) -> Type:
        if "DW_AT_signature" in entry.attributes:
            return self._type(entry.follow("DW_AT_signature"))
        if "DW_AT_declaration" in entry.attributes:
            # A compiler may describe a type in one unit alone.
            definition = self._definitions.get(qualified_name_of(entry))
            return unreadable(name, size) if definition is None else self._type(definition)
        if entry.tag == "DW_TAG_enumeration_type":
            names = {attribute(each, "DW_AT_const_value"): name_of(each) for each in entry.children}
            is_signed = self._type_of(entry).is_signed or min(names, default=0) < 0
            return Type("enum", name, size, is_signed, enumerators=names) if size else unreadable(name, 0)
        structure = Type("struct", name, size)
        self._unfilled.append((entry, structure))
        return structure

    def _member(self, entry: Any) -> Member:
        try:
            type, bits = self._type_of(entry), attribute(entry, "DW_AT_bit_size", 0)
            return Member(name_of(entry), type, _first_bit(entry, type, bits), bits)
        except (LookupError, TypeError, ValueError):
            return Member(name_of(entry), unreadable("member", 0), 0)


def _base_type(name: str, size: int, encoding: int) -> Type:
    if encoding == _COMPLEX and size in (8, 16):
        part = _base_type("float" if size == 8 else "double", size // 2, _FLOAT)
        return Type("struct", name, size, members=[Member("real", part, 0), Member("imag", part, 4 * size)])
    kind = _BASE_KINDS.get(encoding)
    if kind is None or size == 0 or (kind == "float" and size > 8) or "BitInt" in name:
        return unreadable(name, size)
    is_signed, is_half = encoding in (_SIGNED, _SIGNED_CHAR), kind == "float" and size == 2 and "bf16" not in name
    return Type("char" if name == "char" else kind, name, size, is_signed, is_ieee_half=is_half)


def _first_bit(member: Any, type: Type, bits: int) -> int:
    place = attribute(member, "DW_AT_data_member_location", 0)
    if not isinstance(place, int):
        # DWARF 2 gives an expression that adds to the structure's address. A virtual base's needs the object.
        place = compute_constant(member, [_PUSH_ZERO, *place])
        if place is None:
            raise ValueError("the member has no fixed place")
    if "DW_AT_bit_offset" not in member.attributes:
        return int(attribute(member, "DW_AT_data_bit_offset", 8 * place))
    # Before DWARF 5 it counts from the top of the field's word. In a packed structure it may be negative.
    from_top, word_bytes = attribute(member, "DW_AT_bit_offset"), attribute(member, "DW_AT_byte_size", type.size)
    return int(8 * (place + word_bytes) - signed(from_top & 0xFFFFFFFF) - bits)


def _is_stored_within(entry: Any) -> bool:
    """A base class is a member without a name. A static member is elsewhere."""
    return entry.tag in ("DW_TAG_member", "DW_TAG_inheritance") and "DW_AT_declaration" not in entry.attributes


def _count(dimension: Any) -> int:
    """An RVV type's length is an expression in vlenb. A variable-length array counts as empty."""
    for name, extra in (("DW_AT_count", 0), ("DW_AT_upper_bound", 1)):
        if name in dimension.attributes and "ref" not in dimension.forms[name]:
            bound = dimension.value(name)
            number = bound if isinstance(bound, int) else compute_constant(dimension, bound)
            # An array of no elements has the upper bound -1.
            return 0 if number is None else (number + extra) % (1 << 32)
    return 0
