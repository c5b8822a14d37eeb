"""Printing and setting values."""

import re
from contextlib import suppress

from coralsim.debug.commands.table import COMMANDS, INFO, numbers_in, takes_nothing
from coralsim.debug.expressions.evaluation import frozen
from coralsim.debug.expressions.formats import FORMAT_LETTERS, Formatter
from coralsim.debug.expressions.syntax import parse_list, parse_type
from coralsim.debug.prompt.reports import instruction_line
from coralsim.debug.prompt.session import Session
from coralsim.debug.values import Type, Unavailable, integer
from coralsim.errors import CoralsimError

_SIZES = {"b": 1, "h": 2, "w": 4, "g": 8}
_MOST_EXAMINED = 1 << 16
_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{1,3})?)[hlz]*(.?)")
_ESCAPES = {"n": "\n", "t": "\t"}
# GDB scripts often begin with these, which mean nothing here.
_GDB_SETTINGS = re.compile(r"(pagination|confirm|height|width|print|verbose|architecture|disassemble-next-line)\s+\w.*")


def split_format(arguments: str, letters: str) -> tuple[int | None, str, str, str]:
    """The count, the format letter and the size letter of `/8xw`, and what follows it."""
    match = re.fullmatch(r"(?:/\s*(-?\d{1,9})?([a-zA-Z]*))?(.*)", arguments, re.DOTALL)
    assert match is not None
    given = match[2] or ""
    for letter in given:
        if letter not in letters:
            raise CoralsimError(f"there is no format letter '{letter}' here; there are {' '.join(letters)}")
    formats, sizes = [each for each in given if each not in _SIZES], [each for each in given if each in _SIZES]
    return int(match[1]) if match[1] else None, "".join(formats[-1:]), "".join(sizes[-1:]), match[3].strip()


def _printed(session: Session, arguments: str, remember: bool) -> str:
    count, letter, _, text = split_format(arguments, FORMAT_LETTERS)
    if count is not None:
        raise CoralsimError(f"print takes no count; use x{arguments.split()[0]}, or VALUE@{count}")
    value = session.evaluate(text or "$")
    shown = session.show(value, "" if letter == "f" and value.type.kind == "int" else letter)
    if not remember:
        return shown
    try:
        session.names.history.append(frozen(value))
    except Unavailable:
        session.names.history.append(value)
    return f"${len(session.names.history)} = {shown}"


@COMMANDS.add("print", "p", "inspect", repeats=True)
def print_(session: Session, arguments: str) -> None:
    """print[/FORMAT] EXPRESSION

    Show a value; see help expressions.
    Formats: x hex, z padded hex, d signed, u unsigned, o octal, t binary, c character, a address, f float."""
    session.say(_printed(session, arguments, remember=True))


@COMMANDS.add("output")
def output(session: Session, arguments: str) -> None:
    """output[/FORMAT] EXPRESSION

    As print, with nothing but the value."""
    session.say(_printed(session, arguments, remember=False))


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text)


@COMMANDS.add("echo")
def echo(session: Session, arguments: str) -> None:
    """echo TEXT

    Show a line of text."""
    session.say(_unescaped(arguments).removesuffix("\n"))


@COMMANDS.add("printf")
def printf(session: Session, arguments: str) -> None:
    """printf "FORMAT", EXPRESSION...

    Show a line, as C's printf would."""
    match = re.fullmatch(r'"((?:\\.|[^"\\])*)"\s*(?:,(.*))?', arguments)
    if match is None:
        raise CoralsimError('printf needs a format in quotes, as in: printf "%d\\n", $a0')
    values = [session.evaluate(node) for node in parse_list(match[2], session.find_type)] if match[2] else []

    def convert(conversion: re.Match[str]) -> str:
        flags, letter = conversion.groups()
        if letter == "%":
            return "%"
        if not letter or letter not in "diuxXocspfeg" or not values:
            raise CoralsimError(f"printf has no value for {conversion[0]}, or does not know it")
        value = values.pop(0)
        if letter == "s":
            return f"%{flags}s" % _unescaped(Formatter(session.names).string_at(value.whole)[0][1:-1])
        if letter in "feg":
            return f"%{flags}{letter}" % value.number
        number = (
            value.whole
            if letter in "di"
            else value.whole % (1 << (8 if letter == "c" else 64 if value.type.size == 8 else 32))
        )
        return ("%#x" if letter == "p" else f"%{flags}{letter}") % number

    text = _CONVERSION.sub(convert, _unescaped(match[1]))
    if values:
        raise CoralsimError(f"printf has {len(values)} more values than its format takes")
    session.say(text.removesuffix("\n"))


@COMMANDS.add("x", repeats=True)
def examine(session: Session, arguments: str) -> None:
    """x[/COUNT FORMAT SIZE] [ADDRESS]

    Show memory, as in x/8xw buffer. With no address, go on from the last.
    Formats are those of print, s for strings and i for instructions. Sizes are b, h, w and g: 1, 2, 4 and 8 bytes."""
    count, letter, size, text = split_format(arguments, f"{FORMAT_LETTERS}i{''.join(_SIZES)}")
    count, letter = 1 if count is None else count, letter or session.examine_letter
    size = size or {"c": "b", "a": "w", "f": "w"}.get(letter, session.examine_size)
    if abs(count) > _MOST_EXAMINED:
        raise CoralsimError(f"x shows at most {_MOST_EXAMINED:,} items; save more with --dump")
    address = session.evaluate(text).whole if text else session.examine_at
    if address is None:
        raise CoralsimError("x needs an address, as in x/4xw $sp")
    address = address + min(count, 0) * (4 if letter == "i" else _SIZES[size]) & 0xFFFFFFFF
    session.examine_at = _dump(session, address, abs(count), letter, _SIZES[size])
    session.examine_letter, session.examine_size = letter, size
    session.repeat = session.repeat and f"x/{abs(count)}"


def _dump(session: Session, address: int, count: int, letter: str, size: int) -> int:
    """Return the address after the last item."""
    memory = session.names.memory
    a_line = 1 if letter in "is" else 8 if size < 4 or letter == "c" else 16 // size
    for first in range(0, count, a_line):
        if letter == "i":
            memory.read(address, 4)
            line, taken = instruction_line(session, address), 4
        elif letter == "s":
            text, taken = Formatter(session.names).string_at(address)
            line = f"{session.address(address)}:\t{text}"
        else:
            taken = min(a_line, count - first) * size
            values = (memory.at(integer(size, True), at) for at in range(address, address + taken, size))
            texts = (session.show(value, "z" if letter == "x" else letter) for value in values)
            line = "\t".join((f"{session.address(address)}:", *texts))
        session.say(line)
        address += taken
    return address


@COMMANDS.add("set")
def set_(session: Session, arguments: str) -> None:
    """set [var] PLACE = VALUE

    Change a variable, a register or memory. Going back undoes the change, and going forward makes it again.
    set $a0 = 5       set $v1 = {1, 2, 3, 4}       set {short} 0x10000 = -1       set var table[2] += 1
    set max-cycles N              the cycle at which a run gives up
    set stop-on-check on|off      whether the errors that --check finds stop the run"""
    debugger = session.debugger
    name, _, rest = arguments.partition(" ")
    if name == "max-cycles":
        limit = session.evaluate(rest.replace(",", "")).number
        if not debugger.timeline.now.cycle < limit < 1 << 55:
            raise CoralsimError(f"the limit must be after the present cycle, {debugger.timeline.now.cycle:,}")
        debugger.max_cycles = int(limit)
    elif name == "stop-on-check":
        if debugger.checker is None or rest not in ("on", "off"):
            raise CoralsimError("stop-on-check takes on or off, and needs coralsim debug --check")
        debugger.checker.stop_on_error = rest == "on"
    elif not _GDB_SETTINGS.fullmatch(arguments):
        node = session.parse(re.sub(r"^var(iable)?\s+(?![-+*/=])", "", arguments))
        if not node.assigns:
            raise CoralsimError("set needs an assignment, as in set $a0 = 5")
        session.evaluate(node)


@COMMANDS.add("display", "disp")
def display(session: Session, arguments: str) -> None:
    """display[/FORMAT] [EXPRESSION]

    Show a value at every stop. With a count, a size, i or s, show memory as x does: display/i $pc."""
    if not arguments:
        show_displays(session)
        return
    if session.parse(split_format(arguments, f"{FORMAT_LETTERS}i{''.join(_SIZES)}")[3]).assigns:
        raise CoralsimError("a display must not change the program; to compare, write ==")
    _display(session, session.last_display + 1, arguments)
    session.last_display += 1
    session.displays[session.last_display] = arguments


def _display(session: Session, number: int, arguments: str) -> None:
    count, letter, size, text = split_format(arguments, f"{FORMAT_LETTERS}i{''.join(_SIZES)}")
    value = session.evaluate(text)
    if count or size or letter in ("i", "s"):
        address = value.whole & 0xFFFFFFFF
        session.say(f"{number}: x{arguments}")
        _dump(session, address, min(count or 1, _MOST_EXAMINED), letter or "x", _SIZES[size or "w"])
    else:
        session.say(f"{number}: {arguments} = {session.show(value, letter)}")


def show_displays(session: Session) -> None:
    for number, arguments in session.displays.items():
        # A local variable is shown only where it is in scope.
        with suppress(CoralsimError):
            _display(session, number, arguments)


@COMMANDS.add("undisplay")
def undisplay(session: Session, arguments: str) -> None:
    """undisplay [N...]

    Delete displays: those numbered, or all."""
    for number in numbers_in(arguments, session.displays, "display"):
        session.displays.pop(number, None)


@INFO.add("display")
def info_display(session: Session, arguments: str) -> None:
    """info display

    What is shown at every stop."""
    takes_nothing(arguments)
    session.say("\n".join(f"{number}: {text}" for number, text in session.displays.items()) or "No displays.")


@COMMANDS.add("ptype", "whatis")
def print_type(session: Session, arguments: str) -> None:
    """ptype EXPRESSION|TYPE

    Show a type, with a structure's members."""
    type = parse_type(arguments, session.find_type) or session.evaluate(arguments).type
    session.say(f"type = {type.name}{_contents(type)}")


def _contents(type: Type) -> str:
    if type.kind == "enum":
        return f" {{{', '.join(type.enumerators.values())}}}"
    members = (f"    {each.type.name} {each.name}{f' : {each.bits}' if each.bits else ''};\n" for each in type.members)
    return f" {{\n{''.join(members)}}}" if type.members else ""
