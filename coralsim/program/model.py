"""A program ready to load, whether it came from an ELF file or from the assembler."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from coralsim.errors import CoralsimError, suggest
from coralsim.files import note_input
from coralsim.program.names import demangled, is_mangled, parse_name, short_name
from coralsim.text import decoded

MAX_FILE_BYTES = 1 << 30
_LONGEST_LABEL = 80
_MOST_LISTED = 20

SymbolKind = Literal["function", "object", "label", "constant"]


class Segment(NamedTuple):
    """`size` bytes of memory at `address`: first `data`, then zeros."""

    address: int
    data: bytes
    size: int
    executable: bool = False


class Section(NamedTuple):
    name: str
    address: int
    size: int
    executable: bool = False
    writable: bool = False
    zero_filled: bool = False
    alignment: int = 1


class Symbol(NamedTuple):
    """A name. `size` is 0 where the program states none; a constant's value is in `address`."""

    name: str
    address: int
    size: int = 0
    kind: SymbolKind = "label"
    is_global: bool = False

    @property
    def label(self) -> str:
        """The name as it stands in a message: of C++, demangled and without parameters."""
        return short_name(self.name, _LONGEST_LABEL)


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class LineRange(NamedTuple):
    """The code from `start` up to `end` came from `source`."""

    start: int
    end: int
    source: SourceLine


@dataclass(frozen=True)
class Program:
    entry: int
    segments: tuple[Segment, ...] = field(repr=False)
    sections: tuple[Section, ...] = field(default=(), repr=False)
    symbols: tuple[Symbol, ...] = field(default=(), repr=False)
    name: str = "<program>"
    # Called once, on first use: most runs never need a source line, and DWARF is slow to parse.
    read_lines: Callable[[], Iterable[LineRange]] = field(default=tuple, repr=False, compare=False)
    sources: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    # The ELF file that it came from, if any, for its DWARF.
    image: bytes = field(default=b"", repr=False, compare=False)
    # Of the machine that the compiler made it for. Any other would give other cycles than were reported.
    machine_file: bytes = field(default=b"", repr=False, compare=False)
    # What the user should know of how it was built. Each result repeats them.
    notes: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def find_symbol(self, name: str) -> Symbol | None:
        """The symbol of that name; a global one wins over local ones."""
        return self._symbols_by_name.get(name)

    def symbol(self, name: str) -> Symbol:
        """As `find_symbol`, but it takes a C++ name too, and one that fits no symbol or several is an error."""
        return self.find_symbol(name) or self.only_one(name, self.symbols_named(name))

    def symbols_named(self, name: str) -> list[Symbol]:
        """The symbols of that name. In C++ a short name fits too, so `Invoke` finds `ns::Model::Invoke()`.

        They are in the order of their addresses, with one for each.
        """
        typed = parse_name(name)
        # A mangled name has each identifier as it is, so few need demangling. An operator has a code instead.
        word = re.match(r"(?!operator\b)~?(\w+)|", typed.plain[-1])
        clue = word and word[1] or ""
        found = {
            symbol.address: symbol
            for symbol in self.symbols
            if clue in symbol.name
            if symbol.name in (name, name.removeprefix("::"))
            or (is_mangled(symbol.name) and parse_name(demangled(symbol.name)).answers_to(typed))
        }
        return [found[address] for address in sorted(found)]

    def only_one(self, name: str, matches: list[Symbol]) -> Symbol:
        if not matches:
            known = {parse_name(symbol.label).plain[-1] for symbol in self.symbols}
            raise CoralsimError(f"{self.name} has no symbol '{name}'{suggest(parse_name(name).plain[-1], known)}")
        if len(matches) > 1:
            listed = [f"{symbol.address:#010x}  {self.spell_out(symbol)}" for symbol in matches[:_MOST_LISTED]]
            listed += [f"and {len(matches) - _MOST_LISTED:,} more"] * (len(matches) > _MOST_LISTED)
            advice = "give more of the name, or the address"
            raise CoralsimError("\n  ".join([f"'{name}' could be any of {len(matches):,}; {advice}:", *listed]))
        return matches[0]

    def spell_out(self, symbol: Symbol) -> str:
        """Its whole name and its source line, which tell it from its namesakes."""
        line = self.line_at(symbol.address) if symbol.kind == "function" else None
        return demangled(symbol.name) + (f" at {line}" if line else "")

    def section_at(self, address: int) -> Section | None:
        return next((section for section in self.sections if 0 <= address - section.address < section.size), None)

    def symbol_at(self, address: int) -> tuple[Symbol, int] | None:
        """The nearest symbol at or before `address` in the same section, and the offset from it."""
        index = bisect_right(self._landmarks, address, key=lambda symbol: symbol.address)
        if index == 0:
            return None
        symbol = self._landmarks[index - 1]
        offset = address - symbol.address
        section = self.section_at(address)
        if offset < max(symbol.size, 1) or (section is not None and symbol.address >= section.address):
            return symbol, offset
        return None

    def describe(self, address: int, *, mangled: bool = False) -> str:
        """`kernel+0x1c`, or the address in hex where no symbol covers it."""
        found = self.symbol_at(address)
        if found is None:
            return f"{address:#x}"
        symbol, offset = found
        name = symbol.name if mangled else symbol.label
        return f"{name}+{offset:#x}" if offset else name

    def read(self, address: int, size: int) -> bytes:
        """What loading the program puts at `address`; zeros where it puts nothing."""
        result = bytearray(size)
        for segment in self.segments:
            start, end = max(address, segment.address), min(address + size, segment.address + len(segment.data))
            if start < end:
                result[start - address : end - address] = segment.data[start - segment.address : end - segment.address]
        return bytes(result)

    @cached_property
    def lines(self) -> tuple[LineRange, ...]:
        """The line table, by address."""
        return tuple(sorted(self.read_lines()))

    def line_at(self, address: int) -> SourceLine | None:
        index = bisect_right(self.lines, address, key=lambda entry: entry.start)
        return self.lines[index - 1].source if index and address < self.lines[index - 1].end else None

    def source_lines(self, file: str) -> list[str]:
        """The text of a file that the line table names; empty if it cannot be read."""
        if file in self.sources:
            return self.sources[file].split("\n")
        try:
            return decoded(read_program_file(file)).split("\n")
        except CoralsimError:
            return []

    @cached_property
    def _symbols_by_name(self) -> dict[str, Symbol]:
        return {symbol.name: symbol for symbol in sorted(self.symbols, key=lambda symbol: symbol.is_global)}

    @cached_property
    def _landmarks(self) -> list[Symbol]:
        """Symbols worth showing for an address, sorted so that the best one at each address comes last."""
        return sorted(
            (symbol for symbol in self.symbols if symbol.kind != "constant" and not symbol.name.startswith(".L")),
            key=lambda symbol: (symbol.address, symbol.size > 0, not symbol.name.startswith("__"), symbol.is_global),
        )


def read_program_file(path: str | os.PathLike[str]) -> bytes:
    """The bytes of a source or ELF file. Devices and folders are refused, since reading one may never end."""
    file = Path(path)
    try:
        size = file.stat().st_size
        if not file.is_file():
            raise CoralsimError(f"cannot read {file}: it is {'a folder' if file.is_dir() else 'not a regular file'}")
        if size > MAX_FILE_BYTES:
            raise CoralsimError(f"cannot read {file}: it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")
        note_input(path)
        return file.read_bytes()
    except (OSError, ValueError) as error:
        raise CoralsimError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from None
