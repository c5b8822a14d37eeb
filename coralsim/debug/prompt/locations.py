"""Places in the code, as `break` and `list` take them: FUNCTION, LINE, FILE:LINE, +N, *ADDRESS and the like."""

import os
import re
from pathlib import PurePath
from typing import TYPE_CHECKING

from coralsim.debug.dwarf.info import DebugInfo
from coralsim.errors import CoralsimError, suggest
from coralsim.program import SourceLine

if TYPE_CHECKING:
    from coralsim.debug.prompt.session import Session

_LINE = re.compile(r"(?:(.+):\s*)?(\d{1,9})|([-+]\d{1,9})")
_NAME = re.compile(r"(?:.+:\s*)?([A-Za-z_.][\w.$]*)")


def source_files(info: DebugInfo) -> list[str]:
    return sorted({line.file for line in info.lines.addresses})


def parse_line(session: "Session", text: str) -> SourceLine | None:
    """The line that LINE, FILE:LINE or +N names. None if `text` has another form."""
    match = _LINE.fullmatch(text)
    if match is None:
        return None
    files = source_files(session.debugger.info)
    if not files:
        raise CoralsimError("the program has no source lines; build it with -g, or give a symbol or *ADDRESS")
    here = session.frame.line
    if match[3]:
        if here is None:
            raise CoralsimError(f"there is no current line to count {text} from")
        return SourceLine(here.file, max(here.line + int(match[3]), 1))
    if match[1] is None:
        return SourceLine(session.default_line().file, int(match[2]))
    tail = PurePath(match[1].strip("'\"")).parts
    for file in files:
        if PurePath(os.path.abspath(file)).parts[-len(tail) :] == tail:  # noqa: PTH100 (links must stay as written)
            return SourceLine(file, int(match[2]))
    names = [PurePath(file).name for file in files]
    hint = suggest(match[1], names) or f"; its files are {', '.join(names[:10])}"
    raise CoralsimError(f"the program has no code from a file {match[1]}{hint}")


def find_addresses(session: "Session", text: str) -> list[int]:
    """There are several where a function was inlined, or a line was expanded more than once."""
    info, machine = session.debugger.info, session.debugger.machine
    if not text:
        addresses = [session.frame.pc]
    elif (line := parse_line(session, text)) is not None:
        addresses = _addresses_of_line(info, line)
    elif name := _NAME.fullmatch(text):
        addresses = sorted({info.body_of(routine) for routine in info.routines() if routine.name == name[1]})
        addresses = addresses or [machine.program.symbol(name[1]).address]
    else:
        addresses = [session.evaluate(text.removeprefix("*")).whole & 0xFFFFFFFF]
    for address in addresses:
        if address % 4 or machine.config.region_at(address) is None:
            raise CoralsimError(f"there can be no instruction at {address:#x}")
    return addresses


def _addresses_of_line(info: DebugInfo, wanted: SourceLine) -> list[int]:
    """A line without code stands for the next that has some. A function, or an inlined call, has one place for it."""
    line = min((each for each in info.lines.addresses if each.file == wanted.file and each >= wanted), default=None)
    if line is None:
        raise CoralsimError(f"{PurePath(wanted.file).name} has no code at line {wanted.line} or after it")
    places: dict[object, int] = {}
    for address in sorted(info.lines.addresses[line]):
        routines = info.routines_at(address)
        if routines:
            is_opening = address == routines[0].start and len(routines) == 1
            places.setdefault(routines[-1], info.body_of(routines[0]) if is_opening else address)
        else:
            places.setdefault(info.lines.span_at(address).start, address)
    return list(places.values())
