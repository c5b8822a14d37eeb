"""DWARF in: the type of number that each global variable is made of."""

from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from coralsim.program.dwarf.entries import Entry, read_units, unsigned
from coralsim.program.names import decoded_name

_ADDRESS, _PLUS, _INDEXED_ADDRESS = 0x03, 0x23, 0xA1
_KINDS: dict[int, Literal["float", "signed", "unsigned"]] = {
    4: "float",
    **dict.fromkeys((5, 6), "signed"),
    **dict.fromkeys((2, 7, 8), "unsigned"),
}
_WRAPPERS = {
    f"DW_TAG_{each}"
    for each in ("typedef", "array_type", "const_type", "volatile_type", "atomic_type", "enumeration_type")
}
_STRUCTURES = ("DW_TAG_structure_type", "DW_TAG_class_type")
_MOST_NESTING = 100


class Element(NamedTuple):
    """`name` is as the program spells it, such as int8_t, and `base_name` is the built-in type behind that."""

    name: str
    base_name: str
    kind: Literal["float", "signed", "unsigned"]
    size: int


def element_at(image: bytes, address: int) -> Element | None:
    """The type of number that the variable which starts there is made of, if the ELF file's DWARF tells."""
    variable = _variables(image).get(address)
    return None if variable is None else _element_of(variable)


@lru_cache(maxsize=4)
def _variables(image: bytes) -> dict[int, Entry]:
    """The variables that have a fixed address, by that. Damaged DWARF gives those before the damage."""
    found = {}
    with suppress(Exception):
        for unit in read_units(image):
            unit.read()
            for entry in unit.entries.values():
                if entry.tag == "DW_TAG_variable" and (address := _fixed_address(entry)):
                    found[address] = entry
    return found


def _fixed_address(variable: Entry) -> int | None:
    match variable.attributes.get("DW_AT_location"):
        case [opcode, *operand] if opcode == _ADDRESS and len(operand) >= 4:
            address, end = int.from_bytes(operand[:4], "little"), 4
        case [opcode, *operand] if opcode == _INDEXED_ADDRESS:
            index, end = unsigned(bytes(operand), 0)
            address = variable.unit.address(index)
        case _:
            return None
    # A recent clang merges a file's globals, and gives each an offset from the first.
    if operand[end : end + 1] == [_PLUS]:
        offset, end = unsigned(bytes(operand), end + 1)
        address += offset
    return address if end == len(operand) else None


def _element_of(variable: Entry) -> Element | None:
    """The type of number in a scalar, an array, or a structure such as std::array that holds only that."""
    with suppress(Exception):
        entry, name = _type_of(variable), ""
        for _ in range(_MOST_NESTING):
            own_name = decoded_name(entry.value("DW_AT_name")) if "DW_AT_name" in entry.attributes else ""
            if entry.tag == "DW_TAG_base_type":
                kind = _KINDS[entry.value("DW_AT_encoding")]
                return Element(name or own_name, own_name, kind, entry.value("DW_AT_byte_size"))
            if entry.tag in _STRUCTURES:
                (member,) = (each for each in entry.children if each.tag in ("DW_TAG_member", "DW_TAG_inheritance"))
                entry, name = _type_of(member), ""
            elif entry.tag in _WRAPPERS:
                entry, name = _type_of(entry), "" if entry.tag == "DW_TAG_array_type" else name or own_name
            else:
                break
    return None


def _type_of(entry: Entry) -> Entry:
    holder = entry.holder_of("DW_AT_type")
    if holder is None:
        raise LookupError("it has no type")
    return holder.follow("DW_AT_type")
