"""Breakpoints, watchpoints and catchpoints."""

import re
from collections.abc import Callable
from contextlib import suppress

from coralsim.debug.commands.table import COMMANDS
from coralsim.debug.control.frames import Frame, backtrace, frames_at
from coralsim.debug.control.points import Breakpoint, Catchpoint, Point, Watchpoint
from coralsim.debug.control.probe import FINISH, READ, START, TRAP, WRITE
from coralsim.debug.expressions.syntax import Node
from coralsim.debug.prompt.locations import find_addresses, parse_line
from coralsim.debug.prompt.reports import title
from coralsim.debug.prompt.session import Session
from coralsim.debug.values import INT, Value, array_of, integer
from coralsim.errors import CoralsimError, suggest
from coralsim.events import DMA, FIRST_DEVICE, MATRIX
from coralsim.hardware.additions import MOST_DEVICES

_DEVICES = tuple(range(FIRST_DEVICE, FIRST_DEVICE + MOST_DEVICES))
_ENGINES = {"dma": (DMA,), "matrix": (MATRIX,), "device": _DEVICES, "engine": (DMA, MATRIX, *_DEVICES)}
_MOMENTS = {"": (START, FINISH), " start": (START,), " finish": (FINISH,), " done": (FINISH,)}
CATCHABLE = {
    **{
        engine + moment: {(kind, agent) for kind in kinds for agent in agents}
        for engine, agents in _ENGINES.items()
        for moment, kinds in _MOMENTS.items()
    },
    "trap": {(TRAP, 0)},
}


def _split_condition(arguments: str) -> tuple[str, str]:
    subject, *condition = re.split(r"(?:^|\s)if\b", arguments, maxsplit=1)
    if condition and not condition[0].strip():
        raise CoralsimError("a condition is needed after if")
    return subject.strip(), "".join(condition).strip()


def _without_effect(session: Session, text: str) -> Node:
    node = session.parse(text)
    if node.assigns:
        raise CoralsimError(f"'{text}' would change the program; to compare, write ==")
    return node


def set_condition(session: Session, point: Point, text: str) -> None:
    """Its names are looked up at once, so that a mistyped one is found now."""
    debugger = session.debugger
    condition: Callable[[], bool] | None = None
    if text:
        node = _without_effect(session, text)
        places = point.addresses if isinstance(point, Breakpoint) else {session.machine.pc}
        frames = [frame for pc in places for frame in frames_at(debugger, pc, len(debugger.timeline.calls))]
        for part in node.walk():
            if part.operator in ("name", "dollar"):
                _frame_knowing(session, part, frames)

        def condition() -> bool:
            here = list(frames_at(debugger, debugger.machine.pc, len(debugger.timeline.calls)))
            return bool(session.evaluate(node, _frame_knowing(session, node, here) if here[1:] else here[0]).number)

    point.condition, point.condition_text = condition, text


def _frame_knowing(session: Session, node: Node, frames: list[Frame]) -> Frame:
    """The first in which the expression has a meaning. A line can begin inside code that was inlined into it."""
    for frame in frames[:-1]:
        with suppress(CoralsimError):
            session.evaluate(node, frame)
            return frame
    session.evaluate(node, frames[-1])
    return frames[-1]


def _add(session: Session, point: Point, condition: str) -> None:
    set_condition(session, point, condition)
    session.debugger.points.add(point)


def _break(session: Session, arguments: str, temporary: bool) -> None:
    location, condition = _split_condition(arguments)
    addresses = find_addresses(session, location)
    point = Breakpoint(addresses=set(addresses), line=parse_line(session, location), text=location, temporary=temporary)
    _add(session, point, condition)
    more = f", and {len(addresses) - 1} more places" if len(addresses) > 1 else ""
    session.say(f"{title(point)} at {session.code_place(addresses[0])}{more}")
    section = session.machine.program.section_at(addresses[0])
    if section is not None and not section.executable:
        session.say(f"That is in {section.name}, which is not code. To stop when data changes, use watch.")


@COMMANDS.add("break", "b", "br", "hbreak")
def break_(session: Session, arguments: str) -> None:
    """break [LOCATION] [if CONDITION]

    Stop before an instruction.
    A location is a function or label, LINE, FILE:LINE, +N, LABEL+BYTES or *ADDRESS; with none, the pc."""
    _break(session, arguments, temporary=False)


@COMMANDS.add("tbreak", "tb")
def temporary_break(session: Session, arguments: str) -> None:
    """tbreak [LOCATION] [if CONDITION]

    As break, but only once."""
    _break(session, arguments, temporary=True)


def _watch(session: Session, arguments: str, accesses: int) -> None:
    text, condition = _split_condition(re.sub(r"^-l(ocation)?\s", "", arguments))
    sized = re.fullmatch(r"([^?]*[\w)\]])(?:\s*[:,]\s*|\s+)(\d\w*)", text)
    node = _without_effect(session, f"{{i8}} ({sized[1]}) @ {sized[2]}" if sized else text)
    frame = session.frame
    value = _watched_value(session, node)
    if not value.in_memory and accesses != WRITE:
        raise CoralsimError(f"{text} is not in memory, so its reads cannot be watched")
    is_local = any(frame.find_variable(part.name) is not None for part in node.walk() if part.operator == "name")
    is_local = is_local and (not value.in_memory or node.operator == "name")

    def read() -> bytes | None:
        """A local variable has a value only during the call that it belongs to."""
        try:
            own = _same_frame(session, frame) if is_local else next(backtrace(session.debugger))
            return None if own is None else value.read() if value.in_memory else session.evaluate(node, own).read()
        except CoralsimError:
            return None

    span = range(value.offset, value.offset + value.type.size) if value.in_memory else None
    if span is not None:
        value.read()
    point = Watchpoint(text=text, read=read, span=span, accesses=accesses, type=value.type)
    _add(session, point, condition)
    how = f"{len(span):,} bytes at {span.start:#x}" if span else "not in memory, so the run goes step by step, slowly"
    session.say(f"{title(point)}: {text} ({how})")


def _watched_value(session: Session, node: Node) -> Value:
    """A number or a label stands for the memory there."""
    value = session.evaluate(node)
    if value.type.kind == "label":
        size = value.type.size
        return value.part(INT if size == 4 else integer(size, True) if size < 3 else array_of(integer(1, True), size))
    is_fixed = all(part.operator not in ("name", "dollar") for part in node.walk())
    is_address = value.type.kind == "function" or (value.type.kind == "pointer" and node.operator in ("+", "-", "u&"))
    if is_address or (is_fixed and not value.in_memory):
        return session.evaluate(Node("u*", (Node("+", (node, session.parse("0"))),)))
    return value


def _same_frame(session: Session, frame: Frame) -> Frame | None:
    debugger = session.debugger
    calls = debugger.timeline.calls
    if frame.caller is not None:
        if len(calls) < frame.depth or calls[frame.depth - 1].instructions != frame.caller.instructions:
            return None
    site = calls[frame.depth].site if len(calls) > frame.depth else debugger.machine.pc
    return next((each for each in frames_at(debugger, site, frame.depth) if each.routine is frame.routine), None)


@COMMANDS.add("watch", "wa")
def watch(session: Session, arguments: str) -> None:
    """watch EXPRESSION [if CONDITION]

    Stop when the core changes a value, or an engine writes to it, and say who did.
    watch buffer          a variable, or all of a label's data
    watch *0x10000        a word
    watch $a0 256         256 bytes, at the address that a0 holds now
    watch $a0 > 9         anything else is compared after every instruction, which is slow"""
    _watch(session, arguments, WRITE)


@COMMANDS.add("rwatch")
def read_watch(session: Session, arguments: str) -> None:
    """rwatch EXPRESSION [if CONDITION]

    Stop when the core or an engine reads memory."""
    _watch(session, arguments, READ)


@COMMANDS.add("awatch")
def access_watch(session: Session, arguments: str) -> None:
    """awatch EXPRESSION [if CONDITION]

    Stop at every read and write of memory."""
    _watch(session, arguments, READ | WRITE)


def _catch(session: Session, arguments: str, temporary: bool) -> None:
    text, condition = _split_condition(arguments)
    text = " ".join(text.lower().replace("-", " ").split())
    if text not in CATCHABLE:
        hint = suggest(text, CATCHABLE) or "; there are dma, matrix and engine, each with start or finish, and trap"
        raise CoralsimError(f"cannot catch '{text}'{hint}")
    point = Catchpoint(text=text, events=CATCHABLE[text], temporary=temporary)
    _add(session, point, condition)
    session.say(f"{title(point)}: {text}")


@COMMANDS.add("catch")
def catch(session: Session, arguments: str) -> None:
    """catch dma|matrix|device|engine [start|finish] [if CONDITION]

    Stop when an engine is started or finishes. catch trap stops at the handler of each trap and interrupt."""
    _catch(session, arguments, temporary=False)


@COMMANDS.add("tcatch")
def temporary_catch(session: Session, arguments: str) -> None:
    """tcatch EVENT [if CONDITION]

    As catch, but only once."""
    _catch(session, arguments, temporary=True)
