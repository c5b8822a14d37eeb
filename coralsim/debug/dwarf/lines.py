"""The line table as a debugger needs it: with the places where statements begin and prologues end."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import chain
from operator import attrgetter

from coralsim.program import Program, SourceLine
from coralsim.program.dwarf.rows import LineRow, LineSequence


class Lines:
    """`is_stray` tells a statement of an inlined function that the compiler has left outside that function's code."""

    def __init__(self, program: Program, is_stray: Callable[[int, SourceLine], bool]) -> None:
        sequences = line_sequences(program)
        self._is_stray = is_stray
        self._body_starts = {row.address for rows, _ in sequences for row in rows if row.ends_prologue}
        # Line 0 marks code that the compiler made up, which counts with the line before it. Here it marks an end.
        self._rows = [LineRow(end, "", 0, 0, False) for _, end in sequences]
        self._rows += [row for rows, end in sequences for row in rows if row.line and row.address < end]
        self._rows.sort(key=attrgetter("address"))
        self._starts = [row.address for row in self._rows]

    @cached_property
    def addresses(self) -> dict[SourceLine, list[int]]:
        """The addresses at which each line's statements begin."""
        found = defaultdict(list)
        for row in self._rows:
            if row.is_statement:
                found[SourceLine(row.file, row.line)].append(row.address)
        return dict(found)

    @cached_property
    def statements(self) -> dict[int, SourceLine]:
        """`statement_at`, wherever there is one."""
        lines = ((row.address, SourceLine(row.file, row.line)) for row in self._rows if row.is_statement)
        return {address: line for address, line in lines if not self._is_stray(address, line)}

    def statement_at(self, address: int) -> SourceLine | None:
        """The last of those that begin there."""
        lines = reversed(self._statements_at(address))
        return next((line for line in lines if not self._is_stray(address, line)), None)

    def _statements_at(self, address: int) -> list[SourceLine]:
        rows = self._rows[bisect_left(self._starts, address) : bisect_right(self._starts, address)]
        return [SourceLine(row.file, row.line) for row in rows if row.is_statement]

    def at(self, address: int) -> SourceLine | None:
        index = bisect_right(self._starts, address)
        if not index or not (row := self._rows[index - 1]).line:
            return None
        return self.statement_at(row.address) or SourceLine(row.file, row.line)

    def span_at(self, address: int) -> range:
        """The unbroken run of code around an address that has its line."""
        line, starts = self.at(address), self._starts
        first = last = bisect_right(starts, address) - 1
        while first > 0 and self.at(starts[first - 1]) == line:
            first -= 1
        while last + 1 < len(starts) and self.at(starts[last]) == line:
            last += 1
        return range(starts[first], starts[last])

    def prologue_end(self, code: range) -> int:
        """Where the compiler marks the prologue's end, or else the function's second statement."""
        # GCC marks no prologues, but optimized code begins its body where its function begins.
        if any(not self._is_stray(code.start, line) for line in self._statements_at(code.start)[:-1]):
            return code.start
        starts = self._starts[bisect_left(self._starts, code.start) : bisect_left(self._starts, code.stop)]
        marked = (address for address in starts if address in self._body_starts)
        later = (address for address in starts if address > starts[0] and self.statement_at(address))
        return next(chain(marked, later), code.start)


def line_sequences(program: Program) -> list[LineSequence]:
    if program.image:
        from coralsim.program.dwarf.lines import read_line_sequences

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
