"""Findings that the user does not want to hear of: `KIND`, `KIND@PLACE` or `@PLACE`."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

from coralsim.check.live.findings import KIND_NAMES
from coralsim.errors import CoralsimError, suggest
from coralsim.program import Program

_LINE = re.compile(r"(.+):(\d{1,9})")
_ADDRESS = re.compile(r"0x[0-9a-f]{1,8}", re.IGNORECASE)


class Silence(NamedTuple):
    """An empty field stands for any."""

    kind: str
    place: str


def parse_silences(texts: Iterable[str]) -> list[Silence]:
    """Several kinds may share one text, with commas between them."""
    silences = []
    for text in texts:
        kinds, at, place = (part.strip() for part in text.partition("@"))
        if not (place if at else kinds):
            raise CoralsimError(f"cannot silence '{text}': give KIND, KIND@PLACE or @PLACE")
        for kind in map(str.strip, kinds.split(",")):
            if kinds and kind not in KIND_NAMES:
                hint = suggest(kind, KIND_NAMES) or f"; the kinds are {', '.join(KIND_NAMES)}, and a place follows @"
                raise CoralsimError(f"cannot silence '{kind}', which is no kind of finding{hint}")
            silences.append(Silence(kind, place))
    return silences


class Silenced:
    """What some silences cover in one program."""

    def __init__(self, silences: Iterable[Silence], program: Program) -> None:
        loaded = silences if program.segments else ()
        self._ranges = [(each.kind, span) for each in loaded for span in _spans(each.place, program)]

    def covers(self, kind: str, *addresses: int) -> bool:
        return any(silent in ("", kind) and each in span for silent, span in self._ranges for each in addresses)


def _spans(place: str, program: Program) -> list[range]:
    if not place:
        return [range(1 << 32)]
    if _ADDRESS.fullmatch(place):
        return [range(int(place, 16), int(place, 16) + 1)]
    line = _LINE.fullmatch(place)
    tail = PurePath(line[1] if line else place).parts
    spans = [
        range(each.start, each.end)
        for each in program.lines
        if PurePath(each.source.file).parts[-len(tail) :] == tail and (not line or each.source.line == int(line[2]))
    ]
    if line and not spans:
        raise CoralsimError(f"cannot silence {place}: {program.name} has no code from that line")
    return spans or _symbol_spans(place, program)


def _symbol_spans(name: str, program: Program) -> list[range]:
    """A label with no size reaches to the next symbol."""
    spans = []
    for symbol in program.symbols_named(name) or [program.symbol(name)]:
        end = symbol.address + max(symbol.size, 1)
        while not symbol.size and (found := program.symbol_at(end)) and found[0].address == symbol.address:
            end += 1
        spans.append(range(symbol.address, end))
    return spans
