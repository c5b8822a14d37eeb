"""Sections under construction: runs of bytes, broken wherever a size is not yet known."""

from collections.abc import Callable
from typing import NamedTuple

from coralsim.assembler.diagnostics import Diagnostic, Line, Problem, diagnose
from coralsim.program.dwarf.rows import LineRow

MAX_WARNINGS = 100
# Longer fills stay a count until the program is known to fit.
_SHORT_FILL = 64


class Tail(NamedTuple):
    """The end of a fragment, whose bytes wait for the layout. Both functions take its address and present size."""

    render: Callable[[int, int], bytes]
    measure: Callable[[int, int], int] | None
    # Padding depends only on what precedes it, so it is measured while addresses are handed out.
    is_padding: bool
    is_zero: bool
    line: Line
    statement: str


class Fixup(NamedTuple):
    """Bytes of a known size, whose value waits for the layout. `render` takes their address."""

    fragment: "Fragment"
    offset: int
    render: Callable[[int], bytes]
    line: Line
    statement: str


class Fragment:
    __slots__ = ("address", "anchor", "anchor_offset", "data", "section", "tail", "tail_size")

    def __init__(self, section: "InputSection") -> None:
        self.section = section
        self.data = bytearray()
        self.tail: Tail | None = None
        self.tail_size = 0
        self.address = 0
        # The earliest fragment at a known distance, and that distance.
        self.anchor = self
        self.anchor_offset = 0

    @property
    def end(self) -> int:
        return self.address + len(self.data) + self.tail_size


class Location(NamedTuple):
    fragment: Fragment
    offset: int

    @property
    def address(self) -> int:
        return self.fragment.address + self.offset

    def anchored(self) -> "Location":
        return Location(self.fragment.anchor, self.fragment.anchor_offset + self.offset)


class InputSection:
    def __init__(self, name: str, flags: str | None, zero_filled: bool, line: Line) -> None:
        self.name = name
        # None until the linker decides, for a section that was named without flags.
        self.flags = flags
        self.zero_filled = zero_filled
        self.line = line
        self.alignment = 1
        self.has_instructions = False
        self.fragments = [Fragment(self)]
        # Each row's address is still an offset into its fragment.
        self.rows: list[tuple[Fragment, LineRow]] = []
        self.has_compiler_lines = False

    @property
    def is_code(self) -> bool:
        return self.has_instructions or "x" in (self.flags or "")

    @property
    def is_loaded(self) -> bool:
        return self.flags is None or "a" in self.flags or self.is_code

    @property
    def is_empty(self) -> bool:
        return len(self.fragments) == 1 and not self.fragments[0].data


class Layout(InputSection):
    """What `.struct` opens. It is in no program, and its labels are numbers: their offsets in it."""

    def __init__(self, line: Line) -> None:
        super().__init__("a .struct", "", True, line)


class Output:
    """Where statements put their bytes."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.statement = ""
        self.sections: dict[tuple[str, int], InputSection] = {}
        self.fixups: list[Fixup] = []
        self.warnings: list[Diagnostic] = []
        self.section = self.previous = self.open(".text", "ax")

    def open(self, name: str, flags: str | None, zero_filled: bool = False, subsection: int = 0) -> InputSection:
        if (name, subsection) not in self.sections:
            self.sections[name, subsection] = InputSection(name, flags, zero_filled, self.line)
        return self.sections[name, subsection]

    def switch(self, section: InputSection) -> None:
        self.previous, self.section = self.section, section

    def here(self) -> Location:
        fragment = self.section.fragments[-1]
        return Location(fragment, len(fragment.data))

    def known_offset(self) -> int | None:
        anchor, offset = self.here().anchored()
        return offset if anchor is self.section.fragments[0] else None

    def warn(self, problem: Problem) -> None:
        if len(self.warnings) < MAX_WARNINGS:
            warning = diagnose("warning", problem, self.line, self.statement)
            if all(warning[:-1] != earlier[:-1] for earlier in self.warnings):
                self.warnings.append(warning)

    def mark_line(self) -> None:
        """Attribute the next bytes to the current line, or to the line that called its macro."""
        section = self.section
        if not section.has_compiler_lines:
            line = self.line.outermost_call() if self.line.macro else self.line
            fragment = section.fragments[-1]
            if section.rows and section.rows[-1][1][1:3] == line[:2]:
                return
            section.rows.append((fragment, LineRow(len(fragment.data), line.file, line.number)))

    def emit(self, data: bytes) -> None:
        if self.section.zero_filled and any(data):
            raise self._not_zero()
        self.section.fragments[-1].data += data

    def emit_later(self, placeholder: bytes, render: Callable[[int], bytes]) -> None:
        if self.section.zero_filled:
            raise self._not_zero()
        self.fixups.append(Fixup(*self.here(), render, self.line, self.statement))
        self.emit(placeholder)

    def fill(self, pattern: bytes, count: int) -> None:
        size = len(pattern) * count
        if size <= _SHORT_FILL:
            self.emit(pattern * count if size else b"")
        else:
            self.emit_tail(size, lambda *_: pattern * count, is_zero=not any(pattern))

    def emit_tail(
        self,
        size: int,
        render: Callable[[int, int], bytes],
        measure: Callable[[int, int], int] | None = None,
        *,
        is_padding: bool = False,
        is_zero: bool = False,
    ) -> None:
        """End the fragment with `size` bytes; with `measure`, that is only a first guess."""
        if self.section.zero_filled and not is_zero:
            raise self._not_zero()
        fragment, following = self.section.fragments[-1], Fragment(self.section)
        fragment.tail = Tail(render, measure, is_padding, is_zero, self.line, self.statement)
        fragment.tail_size = size
        if measure is None:
            following.anchor = fragment.anchor
            following.anchor_offset = fragment.anchor_offset + len(fragment.data) + size
        self.section.fragments.append(following)

    def _not_zero(self) -> Problem:
        return Problem(f"{self.section.name} can hold only zeros; put this in a section such as .text or .data")
