"""The line table as a debugger needs it: with the places where statements begin and prologues end."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable

from coralsim.program import Program, SourceLine
from coralsim.program.dwarf import LineRow, LineSequence


class Lines:
    """`is_stray` tells a statement of an inlined function that the compiler has left outside that function's code."""

    def __init__(self, program: Program, is_stray: Callable[[int, SourceLine], bool]) -> None:
        # Each address at which a statement begins, and the other way round. Several can begin at one address.
        self.statements: dict[int, SourceLine] = {}
        self.addresses: dict[SourceLine, list[int]] = defaultdict(list)
        self._body_starts: set[int] = set()
        self._shared: set[int] = set()
        changes: dict[int, SourceLine | None] = {}
        for rows, end in line_sequences(program):
            for row in rows:
                # Line 0 marks code that the compiler made up, which counts with the line before it.
                if row.line and row.address < end:
                    line = changes[row.address] = SourceLine(row.file, row.line)
                    if row.is_statement:
                        # GCC marks no prologues, but optimized code begins its body where its function begins.
                        if row.address in self.statements:
                            self._shared.add(row.address)
                        if not is_stray(row.address, line):
                            self.statements[row.address] = line
                        self.addresses[line].append(row.address)
                if row.ends_prologue:
                    self._body_starts.add(row.address)
            changes.setdefault(end, None)
        self._lines = changes | self.statements
        self._starts = sorted(self._lines)

    def at(self, address: int) -> SourceLine | None:
        index = bisect_right(self._starts, address)
        return self._lines[self._starts[index - 1]] if index else None

    def span_at(self, address: int) -> range:
        """The unbroken run of code around an address that has its line."""
        line, starts = self.at(address), self._starts
        first = last = bisect_right(starts, address) - 1
        while first > 0 and self._lines[starts[first - 1]] == line:
            first -= 1
        while last + 1 < len(starts) and self._lines[starts[last]] == line:
            last += 1
        return range(starts[first], starts[last])

    def prologue_end(self, code: range) -> int:
        """As the compiler marks it, or else the function's second statement."""
        if code.start in self._shared:
            return code.start
        starts = self._starts[bisect_left(self._starts, code.start) : bisect_left(self._starts, code.stop)]
        marked = (address for address in starts if address in self._body_starts)
        return next(marked, next((address for address in starts[1:] if address in self.statements), code.start))


def line_sequences(program: Program) -> list[LineSequence]:
    if program.image:
        from coralsim.program.dwarf_reader import read_line_sequences

        return read_line_sequences(program.image, program.symbols)
    rows: list[list[LineRow]] = []
    ends: list[int] = []
    for start, end, source in program.lines:
        if ends[-1:] != [start]:
            rows.append([])
            ends.append(end)
        rows[-1].append(LineRow(start, *source))
        ends[-1] = end
    return list(map(LineSequence, rows, ends))
