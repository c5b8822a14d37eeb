"""Source, disassembly, frames and symbols."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from coralsim.debug.commands.table import COMMANDS, INFO, takes_nothing
from coralsim.debug.control.frames import Frame
from coralsim.debug.prompt.locations import find_addresses, parse_line, source_files
from coralsim.debug.prompt.reports import frame_line, instruction_line, show_source_line
from coralsim.debug.prompt.session import Session, short
from coralsim.errors import CoralsimError
from coralsim.program import SourceLine

_LISTED = 10
_AROUND_PC = 8
_MOST_DISASSEMBLED = 1 << 16
_MOST_FRAMES = 200


def _line_named(session: Session, text: str) -> SourceLine:
    line = parse_line(session, text) or session.debugger.info.lines.at(find_addresses(session, text)[0])
    if line is None:
        raise CoralsimError(f"{text} has no source line; use disassemble")
    return line


@COMMANDS.add("list", "l", repeats=True)
def list_(session: Session, arguments: str) -> None:
    """list [LOCATION | FIRST,LAST | -]

    Show source: around the present line or a location, and then onward. With -, the lines before."""
    first, comma, last = (part.strip() for part in arguments.partition(","))
    if session.listed is not None and arguments in ("", "+", "-"):
        file, shown = session.listed
        start = shown.start - _LISTED if arguments == "-" else shown.stop
        numbers = range(start, start + _LISTED)
    elif comma and first:
        file, start = _line_named(session, first)
        numbers = range(start, _line_named(session, last).line + 1 if last else start + _LISTED)
    else:
        named = last or first.strip("+-.") and first
        file, middle = _line_named(session, named) if named else session.default_line()
        start = max(middle - (_LISTED - 1 if comma else _LISTED // 2), 1)
        numbers = range(start, start + _LISTED)
    text = session.source(file)
    if not text:
        raise CoralsimError(f"cannot read the source file {file}; use disassemble")
    numbers = range(max(numbers.start, 1), min(numbers.stop, len(text) + 1))
    if not numbers:
        raise CoralsimError(f"there are no such lines: {file} has lines 1 to {len(text):,}")
    here = session.frame.line
    for number in numbers:
        session.say(f"{number}{' =>' if here == (file, number) else ''}\t{text[number - 1]}")
    session.listed, session.repeat = (file, numbers), "list -" if arguments == "-" else "list"


@COMMANDS.add("disassemble", "disas", "disass")
def disassemble(session: Session, arguments: str) -> None:
    """disassemble [/s] [/r] [ADDRESS | START,END | START,+BYTES]

    Show instructions: the function at the pc or at an address, or else the code around it.
    /s adds the source lines, and /r the instruction words."""
    flags = ""
    while arguments.startswith("/"):
        flag, _, arguments = arguments.partition(" ")
        flags, arguments = flags + flag[1:], arguments.strip()
    if set(flags) - set("msr"):
        raise CoralsimError(f"disassemble has the flags /s and /r, not /{flags}")
    addresses = _code_range(session, arguments)
    if not 0 < len(addresses) <= _MOST_DISASSEMBLED:
        raise CoralsimError(f"disassemble shows 1 to {_MOST_DISASSEMBLED:,} instructions, not {len(addresses):,}")
    previous = None
    for address in addresses:
        word = int.from_bytes(session.names.memory.read(address, 4), "little")
        line = session.debugger.info.lines.at(address)
        if set(flags) & set("ms") and line is not None and line != previous:
            session.say(f"{short(line)}\t{''.join(session.source(line.file)[line.line - 1 : line.line])}")
        previous = line
        session.say(instruction_line(session, address).replace("\t", f"\t{word:08x}  " if "r" in flags else "\t", 1))


def _code_range(session: Session, arguments: str) -> range:
    first, comma, last = (part.strip() for part in arguments.partition(","))
    start = (session.evaluate(first).whole if first else session.frame.site) & 0xFFFFFFFC
    if comma:
        return range(start, session.evaluate(last).whole + start * last.startswith("+"), 4)
    program = session.machine.program
    for symbol in program.symbols:
        if symbol.kind == "function" and 0 <= start - symbol.address < symbol.size:
            return range(symbol.address, symbol.address + symbol.size, 4)
    if first and program.find_symbol(first):
        return range(start, start + max(session.names.reach(start), 4), 4)
    section = program.section_at(start)
    low, high = (section.address, section.address + section.size) if section else (start, 1 << 32)
    return range(max(start - 4 * _AROUND_PC, low), min(start + 4 * _AROUND_PC + 4, high), 4)


@COMMANDS.add("backtrace", "bt", "where")
@INFO.add("stack", "s")
def backtrace(session: Session, arguments: str) -> None:
    """backtrace [full] [N]

    Show the calls in progress: all, the innermost N, or with -N the outermost. full adds local variables."""
    is_full, count = "full" in arguments.split(), arguments.replace("full", "").strip()
    limit = session.evaluate(count).whole if count else _MOST_FRAMES
    frames = list(enumerate(session.frames()))
    for level, frame in frames[limit:] if limit < 0 else frames[:limit]:
        if frame.pending is not None and frame.pending.is_trap and frames[level - 1][1].depth != frame.depth:
            session.say("    <trap>")
        session.say(f"#{level:<3}{frame_line(session, frame)}")
        if is_full:
            _show_variables(session, frame, frame.locals(), indent=" " * 8)
    if 0 <= limit < len(frames):
        session.say(f"({len(frames) - limit:,} more frames follow)")


def _select(session: Session, level: int) -> None:
    if level < 0 or next(islice(session.frames(), level, None), None) is None:
        raise CoralsimError(f"there is no frame {level}: they go from 0 to {len(list(session.frames())) - 1}")
    session.level, session.listed = level, None
    session.say(f"#{level:<3}{frame_line(session, session.frame)}")
    show_source_line(session, session.frame)


@COMMANDS.add("frame", "f")
@INFO.add("frame", "f")
def frame(session: Session, arguments: str) -> None:
    """frame [N]

    Select a frame of the backtrace, or show the selected one."""
    _select(session, session.evaluate(arguments).whole if arguments else session.level)


@COMMANDS.add("up", repeats=True)
def up(session: Session, arguments: str) -> None:
    """up [N]

    Select the caller's frame."""
    outermost = len(list(session.frames())) - 1
    _select(session, max(min(session.level + session.count(arguments), outermost), session.level + 1))


@COMMANDS.add("down", repeats=True)
def down(session: Session, arguments: str) -> None:
    """down [N]

    Select the callee's frame."""
    _select(session, min(max(session.level - session.count(arguments), 0), session.level - 1))


def _show_variables(session: Session, frame: Frame, variables: Iterable[tuple[str, Any]], indent: str = "") -> None:
    lines = []
    for name, entry in variables:
        try:
            lines.append(f"{indent}{name} = {session.show(frame.value(entry))}")
        except CoralsimError as error:
            lines.append(f"{indent}{name} = <{error}>")
    session.say("\n".join(lines) or indent + ("None." if frame.routine else "No debug information for this code."))


@INFO.add("locals", "lo")
def info_locals(session: Session, arguments: str) -> None:
    """info locals

    The selected frame's local variables."""
    takes_nothing(arguments)
    _show_variables(session, session.frame, session.frame.locals())


@INFO.add("args")
def info_arguments(session: Session, arguments: str) -> None:
    """info args

    The selected frame's parameters."""
    takes_nothing(arguments)
    _show_variables(session, session.frame, session.frame.parameters().items())


@INFO.add("line")
def info_line(session: Session, arguments: str) -> None:
    """info line [LOCATION]

    The addresses and the source line of a location."""
    for address in find_addresses(session, arguments):
        session.say(session.code_place(address))


@INFO.add("sources", "source")
def info_sources(session: Session, arguments: str) -> None:
    """info sources

    The program's source files."""
    takes_nothing(arguments)
    session.say("\n".join(source_files(session.debugger.info)) or "The program has no source lines.")


@INFO.add("symbol", "address")
def info_symbol(session: Session, arguments: str) -> None:
    """info symbol ADDRESS|NAME

    The symbol, section and memory of an address."""
    machine = session.machine
    named = machine.program.find_symbol(arguments)
    address = named.address if named else session.evaluate(arguments).whole & 0xFFFFFFFF
    places = (machine.program.section_at(address), machine.config.region_at(address))
    names = [place.name for place in places if place is not None] or ["no memory"]
    if machine.config.dtcm.holds(address):
        names.append(f"bank {machine.inspect.bank_of(address)}")
    session.say(f"{session.address(address)} is in {', '.join(names)}")


@INFO.add("symbols", "functions", "variables")
def info_symbols(session: Session, arguments: str) -> None:
    """info symbols [TEXT]

    The symbols, or those with TEXT in their name, each with its address and any size."""
    symbols = [each for each in session.machine.program.symbols if arguments in each.name and each.name[:2] != ".L"]
    for symbol in sorted(symbols, key=lambda each: (each.kind == "constant", each.address)):
        session.say(f"{symbol.address:#010x} {symbol.size or '':>8} {symbol.kind:9}{symbol.name}")
    if not symbols:
        session.say("No such symbols.")
