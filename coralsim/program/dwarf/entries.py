"""DWARF in: the tree of entries of each unit."""

import struct
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from io import BytesIO
from typing import Any

from elftools.elf.elffile import ELFFile

# It takes the section and a place in it, and returns a value and the place after that.
Reader = Callable[[bytes, int], tuple[Any, int]]


def unsigned(data: bytes, at: int) -> tuple[int, int]:
    """An LEB128 number."""
    value, shift = data[at], 7
    if value < 128:
        return value, at + 1
    value &= 127
    while data[at] > 127:
        if shift > 128:
            raise ValueError("a number has no end")
        at += 1
        value |= (data[at] & 127) << shift
        shift += 7
    return value, at + 1


def signed(data: bytes, at: int) -> tuple[int, int]:
    value, end = unsigned(data, at)
    return (value - (1 << 7 * (end - at)) if data[end - 1] & 64 else value), end


def _byte(data: bytes, at: int) -> tuple[int, int]:
    return data[at], at + 1


def _fixed(size: int) -> Reader:
    return _byte if size == 1 else lambda data, at: (int.from_bytes(data[at : at + size], "little"), at + size)


def _string(data: bytes, at: int) -> tuple[bytes, int]:
    end = data.index(0, at)
    return data[at:end], end + 1


def _block(length: Reader, data: bytes, at: int) -> tuple[list[int], int]:
    size, at = length(data, at)
    return list(data[at : at + size]), at + size


def _constant(value: int) -> Reader:
    return lambda data, at: (value, at)


# Addresses and offsets have four bytes on RV32.
_SIZES = {
    1: "data1 flag ref1 strx1 addrx1",
    2: "data2 ref2 strx2 addrx2",
    3: "strx3 addrx3",
    4: "data4 ref4 strx4 addrx4 addr strp line_strp sec_offset ref_addr",
    8: "data8 ref8 ref_sig8",
}
_READERS: dict[str, Reader] = {
    **{form: _fixed(size) for size, forms in _SIZES.items() for form in forms.split()},
    **dict.fromkeys(("udata", "ref_udata", "strx", "addrx", "loclistx", "rnglistx"), unsigned),
    **dict.fromkeys(("block", "exprloc"), partial(_block, unsigned)),
    **{f"block{size}": partial(_block, _fixed(size)) for size in (1, 2, 4)},
    "data16": partial(_block, _constant(16)),
    "sdata": signed,
    "string": _string,
    "flag_present": _constant(True),
}


class Entry:
    """`attributes` has the values as they are stored, and `value` what they stand for."""

    __slots__ = ("unit", "offset", "tag", "forms", "attributes", "parent", "children")

    def __init__(
        self, unit: "DwarfUnit", offset: int, tag: str, forms: dict[str, str], attributes: dict[str, Any], parent: Any
    ) -> None:
        self.unit, self.offset, self.tag, self.forms, self.attributes = unit, offset, tag, forms, attributes
        self.parent: Entry | None = parent
        self.children: list[Entry] = []

    def value(self, name: str) -> Any:
        look_up = _LOOK_UPS.get(self.forms[name])
        return look_up(self.unit, self.attributes[name]) if look_up else self.attributes[name]

    def follow(self, name: str) -> "Entry":
        """The entry to which an attribute refers. A stub that stands for a type unit's type gives way to that type."""
        offset, unit = self.attributes[name], self.unit
        if self.forms[name] == "ref_sig8":
            unit = unit.file.type_units[offset]
            offset = unit.header.cu_offset + unit.header["type_offset"]
        elif self.forms[name] == "ref_addr":
            unit = unit.file.unit_of(unit.header.dwarfinfo.get_CU_containing(offset))
        else:
            offset += unit.header.cu_offset
        unit.read()
        entry = unit.entries[offset]
        return entry.follow("DW_AT_signature") if "DW_AT_signature" in entry.attributes else entry

    def holder_of(self, name: str) -> "Entry | None":
        """The entry that has an attribute: this one, or the one of which it is an instance, a definition or a stub."""
        if name in self.attributes:
            return self
        for link in ("DW_AT_abstract_origin", "DW_AT_specification", "DW_AT_signature"):
            if link in self.attributes:
                return self.follow(link).holder_of(name)
        return None


class DwarfUnit:
    """A compilation unit or a type unit. `header` is pyelftools' object for it, and `home` names its section."""

    def __init__(self, header: Any, file: "DwarfFile", home: str) -> None:
        if (header.structs.dwarf_format, header["address_size"]) != (32, 4):
            raise ValueError("only 32-bit DWARF is read")
        self.header, self.file, self.section, self._home = header, file, file.section, home
        self.entries: dict[int, Entry] = {}
        self._layouts: dict[int, tuple[str, bool, dict[str, str], list[tuple[str, Reader]]]] = {}
        self.top, _, self._next = self._read_entry(self.section(home), header.cu_die_offset, None)

    def read(self) -> Entry:
        """The top entry, with all below it."""
        data, end = self.section(self._home), self.header.cu_offset + self.header.size
        at, self._next = self._next, end
        parent: Entry | None = self.top
        while parent is not None and at < end:
            if data[at] == 0:
                parent, at = parent.parent, at + 1
            else:
                entry, has_children, at = self._read_entry(data, at, parent)
                parent.children.append(entry)
                if has_children:
                    parent = entry
        return self.top

    def _read_entry(self, data: bytes, offset: int, parent: Entry | None) -> tuple[Entry, bool, int]:
        code, at = unsigned(data, offset)
        tag, has_children, forms, readers = self._layouts.get(code) or self._layout(code)
        attributes = {}
        for name, read in readers:
            attributes[name], at = read(data, at)
        entry = self.entries[offset] = Entry(self, offset, tag, forms, attributes, parent)
        return entry, has_children, at

    def _layout(self, code: int) -> tuple[str, bool, dict[str, str], list[tuple[str, Reader]]]:
        declared = self.header.get_abbrev_table().get_abbrev(code)
        forms = {each.name: each.form.removeprefix("DW_FORM_") for each in declared["attr_spec"]}
        readers = [
            (each.name, _constant(each.value) if forms[each.name] == "implicit_const" else _READERS[forms[each.name]])
            for each in declared["attr_spec"]
        ]
        self._layouts[code] = declared["tag"], declared.has_children(), forms, readers
        return self._layouts[code]

    def address(self, index: int) -> int:
        return self.indexed("addr", "DW_AT_addr_base", index)

    def indexed(self, section: str, base: str, index: int) -> int:
        at = self.top.attributes[base] + 4 * index
        return int(struct.unpack_from("<I", self.section(section), at)[0])


def _text(section: str, unit: DwarfUnit, offset: int) -> bytes:
    return _string(unit.section(section), offset)[0]


def _indexed_text(unit: DwarfUnit, index: int) -> bytes:
    return _text("str", unit, unit.indexed("str_offsets", "DW_AT_str_offsets_base", index))


def _list_offset(section: str, unit: DwarfUnit, index: int) -> int:
    base = f"DW_AT_{section}_base"
    return int(unit.top.attributes[base]) + unit.indexed(section, base, index)


_LOOK_UPS: dict[str, Callable[[DwarfUnit, int], Any]] = {
    **{f"strx{size}": _indexed_text for size in ("", *"1234")},
    **{f"addrx{size}": DwarfUnit.address for size in ("", *"1234")},
    "strp": partial(_text, "str"),
    "line_strp": partial(_text, "line_str"),
    "loclistx": partial(_list_offset, "loclists"),
    "rnglistx": partial(_list_offset, "rnglists"),
}


class DwarfFile:
    """Damaged DWARF raises all kinds of errors, here and in whatever is done with a unit."""

    def __init__(self, image: bytes) -> None:
        self._dwarf = ELFFile(BytesIO(image)).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        self.section = cache(self._section)
        self.unit_of = cache(partial(DwarfUnit, file=self, home="info"))

    def _section(self, name: str) -> bytes:
        return bytes(getattr(self._dwarf, f"debug_{name}_sec").stream.getvalue())

    def compilation_units(self) -> Iterator[DwarfUnit]:
        return (self.unit_of(header) for header in self._dwarf.iter_CUs() if "type_signature" not in header.header)

    @cached_property
    def type_units(self) -> dict[int, DwarfUnit]:
        """The type units, by signature. DWARF 4 gives them a section, and DWARF 5 puts them among the other units."""
        older = {header["signature"]: DwarfUnit(header, self, "types") for header in self._dwarf.iter_TUs()}
        newer = (header for header in self._dwarf.iter_CUs() if "type_signature" in header.header)
        return older | {header["type_signature"]: self.unit_of(header) for header in newer}


def read_units(image: bytes) -> Iterator[DwarfUnit]:
    return DwarfFile(image).compilation_units()
