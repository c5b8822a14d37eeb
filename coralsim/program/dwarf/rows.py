"""A line table's rows, and the codes that its reader and its writer share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from coralsim.program.model import LineRange, SourceLine

EXTENDED, COPY, ADVANCE_PC, ADVANCE_LINE, SET_FILE, SET_COLUMN, NEGATE_STATEMENT = range(7)
ADD_CONSTANT, ADVANCE_FIXED, PROLOGUE_END = 8, 9, 10
# These follow EXTENDED and a length.
END_SEQUENCE, SET_ADDRESS = 1, 2
ASSEMBLY_LANGUAGE = 0x8001


class LineRow(NamedTuple):
    address: int
    file: str
    line: int
    column: int = 0
    is_statement: bool = True
    ends_prologue: bool = False


class LineSequence(NamedTuple):
    """The rows of one unbroken stretch of code, by address."""

    rows: Sequence[LineRow]
    end: int


def line_ranges(sequences: Iterable[LineSequence]) -> Iterator[LineRange]:
    for rows, last in sequences:
        for row, end in zip(rows, [*(row.address for row in rows[1:]), last], strict=True):
            if row.line and end > row.address:
                yield LineRange(row.address, end, SourceLine(row.file, row.line))
