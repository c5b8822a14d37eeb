"""Changing and listing the breakpoints, watchpoints and catchpoints that there are."""

from coralsim.debug.commands.breaking import set_condition
from coralsim.debug.commands.examining import undisplay
from coralsim.debug.commands.table import COMMANDS, INFO, numbers_in
from coralsim.debug.control.points import Breakpoint, Point, Watchpoint
from coralsim.debug.prompt.locations import find_addresses
from coralsim.debug.prompt.reports import title
from coralsim.debug.prompt.session import Session
from coralsim.errors import CoralsimError


def _chosen(session: Session, arguments: str) -> list[Point]:
    points = session.debugger.points.by_number
    return [points[number] for number in numbers_in(arguments.removeprefix("breakpoints"), points, "breakpoint")]


def _one_and_rest(session: Session, arguments: str) -> tuple[Point, str]:
    number, _, rest = arguments.partition(" ")
    if not number.isdecimal():
        raise CoralsimError("this command needs a breakpoint's number first; see info breakpoints")
    return _chosen(session, number)[0], rest.strip()


@COMMANDS.add("delete", "d", "del")
def delete(session: Session, arguments: str) -> None:
    """delete [N...]

    Delete breakpoints, watchpoints and catchpoints: those numbered, as in 2 4-6, or all."""
    if arguments.startswith("display"):
        undisplay(session, arguments.removeprefix("display"))
        return
    for point in _chosen(session, arguments):
        session.debugger.points.remove(point)


@COMMANDS.add("clear")
def clear(session: Session, arguments: str) -> None:
    """clear [LOCATION]

    Delete the breakpoints at a location."""
    addresses, points = find_addresses(session, arguments), session.debugger.points
    there = [
        each for each in points.by_number.values() if isinstance(each, Breakpoint) and each.addresses & {*addresses}
    ]
    if not there:
        raise CoralsimError(f"there is no breakpoint at {session.code_place(addresses[0])}")
    for point in there:
        points.remove(point)
        session.say(f"Deleted {title(point).lower()}")


@COMMANDS.add("disable", "dis")
def disable(session: Session, arguments: str) -> None:
    """disable [N...]

    Keep breakpoints, but do not stop at them."""
    for point in _chosen(session, arguments):
        point.enabled = False


@COMMANDS.add("enable", "en")
def enable(session: Session, arguments: str) -> None:
    """enable [N...]

    Undo disable."""
    for point in _chosen(session, arguments):
        point.enabled = True


@COMMANDS.add("condition")
def condition(session: Session, arguments: str) -> None:
    """condition N [CONDITION]

    Give a breakpoint a condition, or take it away."""
    set_condition(session, *_one_and_rest(session, arguments))


@COMMANDS.add("ignore")
def ignore(session: Session, arguments: str) -> None:
    """ignore N COUNT

    Pass a breakpoint the next COUNT times."""
    point, count = _one_and_rest(session, arguments)
    point.ignores_left = max(session.evaluate(count).whole, 0)
    session.say(f"Will ignore the next {point.ignores_left:,} hits of {title(point).lower()}.")


@COMMANDS.add("commands")
def commands(session: Session, arguments: str) -> None:
    """commands [N]

    Take the following lines, up to end, as commands to run at a breakpoint, by default the newest.
    The line silent hides the stop's own report."""
    # If the number is wrong, the lines must still not run now.
    session.block = []
    point, _ = _one_and_rest(session, arguments or str(session.debugger.points.last_number))
    point.commands = session.block


@INFO.add("breakpoints", "b", "watchpoints")
def info_breakpoints(session: Session, arguments: str) -> None:
    """info breakpoints [N...]

    The breakpoints, watchpoints and catchpoints."""
    points = _chosen(session, arguments)
    session.say("Num  Type               Disp Enb What" if points else "No breakpoints or watchpoints.")
    for point in points:
        what = point.text
        if isinstance(point, Breakpoint):
            what = ", ".join(map(session.code_place, sorted(point.addresses)))
        elif isinstance(point, Watchpoint) and point.span:
            what += f" ({len(point.span):,} bytes at {point.span.start:#x})"
        kind = title(point).lower().removeprefix("temporary ").rpartition(" ")[0]
        session.say(f"{point.number:<5}{kind:19}{'del' if point.temporary else 'keep':5}{'ny'[point.enabled]:4}{what}")
        notes = [
            point.condition_text and f"stop only if {point.condition_text}",
            point.hit_count and f"already hit {point.hit_count:,} time{'s' * (point.hit_count > 1)}",
            point.ignores_left and f"will ignore the next {point.ignores_left:,} hits",
            *point.commands,
        ]
        for note in filter(None, notes):
            session.say(f"     {note}")
