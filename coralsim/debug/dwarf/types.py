"""DWARF's entries: their attributes, their address ranges, and the C types that they describe."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from coralsim.debug.dwarf.locations import compute_constant
from coralsim.debug.values import FUNCTION, VOID, Kind, Member, Type, array_of, pointer_to
from coralsim.program.elf_reader import decoded_name

TAG_WORDS = {
    "DW_TAG_structure_type": "struct",
    "DW_TAG_class_type": "class",
    "DW_TAG_union_type": "union",
    "DW_TAG_enumeration_type": "enum",
}
CONTAINERS = ("DW_TAG_namespace", "DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")

_BOOLEAN, _FLOAT, _SIGNED, _SIGNED_CHAR = 2, 4, 5, 6


def holder_of(entry: Any, name: str) -> Any:
    """The entry that has an attribute: this one, or the one of which it is an instance or a definition."""
    if name in entry.attributes:
        return entry
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in entry.attributes:
            return holder_of(entry.follow(link), name)
    return None


def attribute(entry: Any, name: str, default: Any = None) -> Any:
    holder = holder_of(entry, name)
    return default if holder is None else holder.value(name)


def name_of(entry: Any) -> str:
    return decoded_name(attribute(entry, "DW_AT_name", b""))


def qualified_name_of(entry: Any) -> str:
    """With its namespaces and classes, in C++."""
    holder = holder_of(entry, "DW_AT_name")
    if holder is None:
        return ""
    # A definition may have a name of its own, but only its declaration stands in its class.
    while (outer := holder_of(holder, "DW_AT_specification")) is not None:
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
    def __init__(self) -> None:
        self._by_offset: dict[int, Type] = {}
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
        holder = holder_of(entry, "DW_AT_type")
        return VOID if holder is None else self._type(holder.follow("DW_AT_type"))

    def _type(self, entry: Any) -> Type:
        if entry.offset not in self._by_offset:
            self._by_offset[entry.offset] = self._build(entry)
        return self._by_offset[entry.offset]

    def _build(self, entry: Any) -> Type:
        tag, name, size = entry.tag, name_of(entry), attribute(entry, "DW_AT_byte_size", 0)
        if tag == "DW_TAG_base_type":
            encoding = attribute(entry, "DW_AT_encoding")
            kind: Kind = "float" if encoding == _FLOAT else "bool" if encoding == _BOOLEAN else "int"
            return Type("char" if name == "char" else kind, name, size, encoding in (_SIGNED, _SIGNED_CHAR))
        if tag == "DW_TAG_enumeration_type":
            names = {attribute(each, "DW_AT_const_value"): name_of(each) for each in entry.children}
            return Type("enum", f"enum {name}".strip(), size, min(names, default=0) < 0, enumerators=names)
        if tag in TAG_WORDS:
            structure = Type("struct", f"{TAG_WORDS[tag]} {name}".strip(), size)
            self._unfilled.append((entry, structure))
            return structure
        if tag == "DW_TAG_subroutine_type":
            return FUNCTION
        type = self._type_of(entry)
        if tag in ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type"):
            return pointer_to(type)
        if tag == "DW_TAG_array_type":
            for dimension in reversed(entry.children):
                type = array_of(type, _count(dimension))
        return replace(type, name=name) if tag == "DW_TAG_typedef" else type

    def _member(self, entry: Any) -> Member:
        type, bits = self._type_of(entry), attribute(entry, "DW_AT_bit_size", 0)
        first_bit = attribute(entry, "DW_AT_data_bit_offset", 8 * attribute(entry, "DW_AT_data_member_location", 0))
        if "DW_AT_bit_offset" in entry.attributes:  # before DWARF 5, counted from the top of its word
            first_bit += 8 * type.size - attribute(entry, "DW_AT_bit_offset") - bits
        return Member(name_of(entry), type, first_bit, bits)


def _is_stored_within(entry: Any) -> bool:
    """A base class is a member without a name. A static member is elsewhere, and a virtual base has no fixed place."""
    is_elsewhere = "DW_AT_declaration" in entry.attributes or "DW_AT_virtuality" in entry.attributes
    return entry.tag in ("DW_TAG_member", "DW_TAG_inheritance") and not is_elsewhere


def _count(dimension: Any) -> int:
    """An RVV type's length is an expression in vlenb. A variable-length array counts as empty."""
    for name, extra in (("DW_AT_count", 0), ("DW_AT_upper_bound", 1)):
        if name in dimension.attributes and "ref" not in dimension.forms[name]:
            bound = dimension.value(name)
            number = bound if isinstance(bound, int) else compute_constant(dimension, bound)
            return 0 if number is None else number + extra
    return 0
