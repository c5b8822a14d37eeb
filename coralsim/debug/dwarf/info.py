"""A program's functions, blocks and variables, as far as its DWARF tells them."""

import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from coralsim.debug.dwarf.lines import Lines
from coralsim.debug.dwarf.locations import Context, locate
from coralsim.debug.dwarf.types import (
    CONTAINERS,
    TAG_WORDS,
    Types,
    attribute,
    name_of,
    qualified_name_of,
    ranges_of,
    spans,
)
from coralsim.debug.values import Constant, Type, Value, constant
from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.isa import kinds
from coralsim.isa.table import find_row
from coralsim.program import Program, SourceLine, Symbol
from coralsim.program.names import decoded_name, parse_name

_KINDS: dict[str, Literal["function", "inline", "block"]] = {
    "DW_TAG_subprogram": "function",
    "DW_TAG_inlined_subroutine": "inline",
    "DW_TAG_lexical_block": "block",
}
# Where linkers put a variable that they drop.
_DROPPED = (0, 0xFFFFFFFF)
# DWARF's codes for the editions of C++.
_CXX = (0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B, 0x3A)


@dataclass(eq=False)
class Scope:
    """A function, an inlined call of one, or a block. Variables are DWARF entries, by name."""

    kind: Literal["function", "inline", "block"]
    name: str
    ranges: list[range]
    entry: Any
    call_site: SourceLine | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    children: list["Scope"] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.ranges[0].start

    def holds(self, address: int) -> bool:
        return any(address in each for each in self.ranges)


@contextmanager
def _reading_dwarf() -> Iterator[None]:
    try:
        yield
    except CoralsimError:
        raise
    except Exception as error:  # pyelftools raises all kinds
        raise CoralsimError(f"cannot read the program's DWARF: {type(error).__name__}: {error}") from None


class DebugInfo:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.functions: list[Scope] = []
        # Several files may each have a static variable of one name.
        self.globals: dict[str, list[Any]] = {}
        self._type_entries: dict[str, Any] = {}
        self._enumerators: dict[str, Any] = {}
        self._declarations: dict[SourceLine, str] = {}
        self._definitions: dict[str, Any] = {}
        self._types = Types(self._definitions)
        self._scopes_at: dict[int, tuple[Scope, ...]] = {}
        self._bodies: dict[Scope, int] = {}
        try:
            with _reading_dwarf():
                self._read_units()
        except CoralsimError as error:
            warnings.warn(f"{error}; some names will be missing", CoralsimWarning, stacklevel=1)

    @cached_property
    def lines(self) -> Lines:
        declared = sorted(self._declarations)
        inlined = {routine.name for routine in self.routines() if routine.kind == "inline"}

        def is_stray(address: int, line: SourceLine) -> bool:
            index = bisect_right(declared, line)
            if not index or declared[index - 1].file != line.file:
                return False
            owner = self._declarations[declared[index - 1]]
            return owner in inlined and all(routine.name != owner for routine in self.routines_at(address))

        return Lines(self.program, is_stray)

    def _read_units(self) -> None:
        if not self.program.image:
            return
        from coralsim.program.dwarf.entries import DwarfFile
        from coralsim.program.dwarf.lines import unit_files

        file = DwarfFile(self.program.image)
        for unit in file.compilation_units():
            self._read_children(unit.read(), None, unit_files(unit) if "DW_AT_stmt_list" in unit.top.attributes else {})
        for unit in file.type_units.values():
            self._read_children(unit.read(), None, {})

    def _read_children(self, parent: Any, scope: Scope | None, files: dict[int, str]) -> None:
        for entry in parent.children:
            tag = entry.tag
            if tag in _KINDS:
                self._read_scope(entry, qualified_name_of(entry), scope, files)
            elif "DW_AT_declaration" in entry.attributes and "DW_AT_const_value" not in entry.attributes:
                continue
            elif tag == "DW_TAG_namespace":
                self._read_children(entry, None, files)
            elif tag in ("DW_TAG_variable", "DW_TAG_formal_parameter") and (name := name_of(entry)):
                if scope is None:
                    self.globals.setdefault(qualified_name_of(entry), []).append(entry)
                else:
                    (scope.variables if tag == "DW_TAG_variable" else scope.parameters)[name] = entry
            elif tag in TAG_WORDS or tag == "DW_TAG_typedef":
                self._read_type(entry, name_of(entry), files)

    def _read_type(self, entry: Any, name: str, files: dict[int, str]) -> None:
        if name and entry.tag in TAG_WORDS and "DW_AT_declaration" not in entry.attributes:
            self._definitions.setdefault(qualified_name_of(entry), entry)
        self._type_entries[f"{TAG_WORDS.get(entry.tag, '')} {name}".strip()] = entry
        if attribute(entry.unit.top, "DW_AT_language") in _CXX and name:
            self._type_entries.setdefault(name, entry)
            self._type_entries[qualified_name_of(entry)] = entry
        if entry.tag == "DW_TAG_enumeration_type":
            self._enumerators |= {name_of(each): each for each in entry.children}
        elif entry.tag in CONTAINERS:
            self._read_children(entry, None, files)

    def _read_scope(self, entry: Any, name: str, parent: Scope | None, files: dict[int, str]) -> None:
        scope = Scope(_KINDS[entry.tag], name, ranges_of(entry), entry)
        if entry.tag == "DW_TAG_subprogram" and "DW_AT_declaration" not in entry.attributes:
            file = files.get(attribute(entry, "DW_AT_decl_file"), "")
            self._declarations[SourceLine(file, attribute(entry, "DW_AT_decl_line", 0))] = name
        if not scope.ranges:
            return
        if scope.kind == "function" and scope.start == 0:
            # That is also where a linker puts the functions that it drops.
            symbol = self.program.find_symbol(decoded_name(attribute(entry, "DW_AT_linkage_name", b"")) or name)
            if symbol is None or symbol.address:
                return
        if scope.kind == "inline":
            file = files.get(attribute(entry, "DW_AT_call_file"), "")
            scope.call_site = SourceLine(file, attribute(entry, "DW_AT_call_line", 0))
        (self.functions if parent is None else parent.children).append(scope)
        self._read_children(entry, scope, files)

    def scopes_at(self, address: int) -> tuple[Scope, ...]:
        """The scopes that hold an address, from the function inward."""
        if address not in self._scopes_at:
            found: list[Scope] = []
            candidates = self.functions
            while scope := next((each for each in candidates if each.holds(address)), None):
                found.append(scope)
                candidates = scope.children
            self._scopes_at[address] = tuple(found)
        return self._scopes_at[address]

    def routines_at(self, address: int) -> tuple[Scope, ...]:
        """The function, and the inlined calls in it."""
        return tuple(scope for scope in self.scopes_at(address) if scope.kind != "block")

    def routines(self) -> Iterator[Scope]:
        waiting = list(self.functions)
        while waiting:
            scope = waiting.pop()
            waiting += scope.children
            if scope.kind != "block":
                yield scope

    def body_of(self, routine: Scope) -> int:
        """The address after the prologue, unless a branch could go round it."""
        if routine not in self._bodies:
            end = self.lines.prologue_end(routine.ranges[0]) if routine.kind == "function" else routine.start
            rows = (find_row(int.from_bytes(self.program.read(at, 4), "little")) for at in range(routine.start, end, 4))
            is_straight = not any(row is not None and row.kind == kinds.BRANCH for row in rows)
            self._bodies[routine] = end if is_straight else routine.start
        return self._bodies[routine]

    def globals_named(self, name: str, within: str) -> list[Any]:
        """Look up a global as C++ would from the function `within`, or else in the one namespace that has it."""
        scopes = () if name.startswith("::") else parse_name(within).scopes[:-1] if within else ()
        for depth in range(len(scopes), -1, -1):
            if entries := self.globals.get("::".join((*scopes[:depth], name.removeprefix("::")))):
                return entries
        matches = sorted(each for each in self.globals if each.endswith(f"::{name}"))
        if len(matches) > 1:
            raise CoralsimError(f"'{name}' could be any of: {', '.join(matches[:10])}")
        return self.globals[matches[0]] if matches else []

    def type_named(self, name: str) -> Type | None:
        with _reading_dwarf():
            return self._types.described_by(self._type_entries[name]) if name in self._type_entries else None

    def type_of(self, entry: Any) -> Type:
        with _reading_dwarf():
            return self._types.of(entry)

    def enumerator(self, name: str) -> Value | None:
        entry = self._enumerators.get(name.rpartition("::")[2])
        if entry is None:
            return None
        with _reading_dwarf():
            return constant(self._types.described_by(entry.parent), attribute(entry, "DW_AT_const_value"))

    def variable(self, entry: Any, pc: int, context: Context) -> Value:
        type = self.type_of(entry)
        with _reading_dwarf():
            known = attribute(entry, "DW_AT_const_value")
            if isinstance(known, int):
                return Value(type, Constant((known % (1 << 64)).to_bytes(8, "little")))
            if known is not None:
                return Value(type, Constant(bytes(known)))
            symbol_name = decoded_name(attribute(entry, "DW_AT_linkage_name", b"")) or name_of(entry)
        value = self.located(entry, "DW_AT_location", type, pc, context)
        symbol = self.program.find_symbol(symbol_name)
        if value.in_memory and value.offset in _DROPPED and (symbol is None or symbol.address != value.offset):
            return Value(type, Constant(None))
        # Compilers give a thread-local no location, or one that needs a thread library.
        if value.storage == Constant(None) and symbol and self._is_only_variable(entry, symbol, type):
            return context.memory(type, symbol.address)
        return value

    def _is_only_variable(self, entry: Any, symbol: Symbol, type: Type) -> bool:
        """Whether the entry is a global that the symbol alone can stand for."""
        is_alone = self.globals.get(qualified_name_of(entry)) == [entry]
        is_alone = is_alone or bool(attribute(entry, "DW_AT_external")) and symbol.is_global
        return is_alone and symbol.kind == "object" and symbol.size == type.size

    def located(self, entry: Any, name: str, type: Type, pc: int, context: Context) -> Value:
        """The value that the attribute of that name leads to, at `pc`."""
        with _reading_dwarf():
            code = attribute(entry, name, [])
            if isinstance(code, int):
                header = entry.unit.header
                items = header.dwarfinfo.location_lists().get_location_list_at_offset(code, header.get_top_DIE())
                code = next((item.loc_expr for span, item in spans(entry, items) if pc in span), [])
            return locate(entry, code, type, context)
