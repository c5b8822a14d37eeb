"""Places in the code, as `break` and `list` take them: FUNCTION, LINE, FILE:LINE, +N, *ADDRESS and the like."""

import os
import re
from pathlib import PurePath
from typing import TYPE_CHECKING

from coralsim.debug.dwarf.info import DebugInfo
from coralsim.errors import CoralsimError, suggest
from coralsim.program import SourceLine
from coralsim.program.names import is_mangled, parse_name

if TYPE_CHECKING:
    from coralsim.debug.prompt.session import Session

_MOST_LISTED = 20
_LINE = re.compile(r"(?:(.+):\s*)?(\d{1,9})|([-+]\d{1,9})")
_NAME = re.compile(r"(?:.*[^:]:\s*(?!:))??((?:::)?[A-Za-z_.][\w.$]*(?:(?:::|<|\().*)?)")


def source_files(info: DebugInfo) -> list[str]:
    return sorted({line.file for line in info.lines.addresses})


def _files_named(info: DebugInfo, name: str) -> list[str]:
    tail = PurePath(name.strip("'\"")).parts
    # Links must stay as written.
    return [file for file in source_files(info) if PurePath(os.path.abspath(file)).parts[-len(tail) :] == tail]  # noqa: PTH100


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
    for file in _files_named(session.debugger.info, match[1]):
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
        named = text.rpartition(":")[0].strip()
        addresses = _addresses_of_line(info, _files_named(info, named) if named else [line.file], line.line)
    elif name := _NAME.fullmatch(text.strip("'")):
        addresses = _addresses_of_function(session, name[1])
    else:
        addresses = [session.evaluate(text.removeprefix("*")).whole & 0xFFFFFFFF]
    for address in addresses:
        if address % 4 or machine.config.region_at(address) is None:
            raise CoralsimError(f"there can be no instruction at {address:#x}")
    return addresses


def _addresses_of_function(session: "Session", name: str) -> list[int]:
    """As in GDB, a C++ name stands for every function that it fits."""
    info, program, typed = session.debugger.info, session.debugger.machine.program, parse_name(name)
    symbols = program.symbols_named(name)
    starts = {symbol.address for symbol in symbols if symbol.kind == "function"}
    routines = [
        routine
        for routine in info.routines()
        if (routine.kind == "function" and routine.start in starts)
        or (typed.plain[-1] in routine.name and parse_name(routine.name).answers_to(typed))
    ]
    names = {routine.start: routine.name for routine in routines}
    addresses = {info.body_of(routine) for routine in routines} | (starts - names.keys())
    names |= {symbol.address: program.spell_out(symbol) for symbol in symbols if is_mangled(symbol.name)}
    if len(addresses) > 1 and len(listed := sorted(set(names.values()))) > 1:
        session.say("\n  ".join([f"'{name}' fits {len(listed):,} functions:", *listed[:_MOST_LISTED]]))
    return sorted(addresses) or [program.symbol(name).address]


def _addresses_of_line(info: DebugInfo, files: list[str], number: int) -> list[int]:
    """A line without code stands for the next that has some. A function, or an inlined call, has one place for it."""
    lines = [each for each in info.lines.addresses if each.file in files and each.line >= number]
    if not lines:
        raise CoralsimError(f"{PurePath(files[0]).name} has no code at line {number} or after it")
    nearest = min(each.line for each in lines)
    places: dict[object, int] = {}
    for address in sorted(at for line in lines if line.line == nearest for at in info.lines.addresses[line]):
        routines = info.routines_at(address)
        if routines:
            is_opening = address == routines[0].start and len(routines) == 1
            places.setdefault(routines[-1], info.body_of(routines[0]) if is_opening else address)
        else:
            places.setdefault(info.lines.span_at(address).start, address)
    return list(places.values())
