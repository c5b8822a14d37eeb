"""Running, forward and backward."""

from collections.abc import Callable

from coralsim.debug.commands.examining import show_displays
from coralsim.debug.commands.table import COMMANDS, required, takes_nothing
from coralsim.debug.control import stepping
from coralsim.debug.control.debugger import Stop
from coralsim.debug.control.frames import Frame, frames_at
from coralsim.debug.control.points import Breakpoint
from coralsim.debug.control.storage import Register
from coralsim.debug.prompt.locations import find_addresses
from coralsim.debug.prompt.reports import report_stop
from coralsim.debug.prompt.session import Session
from coralsim.debug.replay.checkpoints import Moment
from coralsim.debug.replay.timeline import START
from coralsim.debug.values import Constant, Value
from coralsim.errors import CoralsimError
from coralsim.machine.loader import HardFloatProgram

# A stop, and perhaps the count of inlined calls there that have not been entered.
Outcome = Stop | tuple[Stop, int]


def move(session: Session, go: Callable[[], Outcome], times: int = 1, by_instruction: bool = False) -> Stop:
    """Go up to `times` times, and say where that ended."""
    debugger, before = session.debugger, session.frame
    known = len(session.machine.inspect.findings)
    debugger.on_replayed_edit = lambda edit: session.say(
        f"Replayed your change to {edit.description} in cycle {edit.moment.cycle:,}."
    )
    for _ in range(times):
        outcome = go()
        stop, unentered = outcome if isinstance(outcome, tuple) else (outcome, 0)
        session.arrive(unentered or _inlined_past_breakpoint(session, stop))
        if stop.reason != "arrived":
            break
    for diagnostic in session.machine.inspect.findings[known:]:
        if diagnostic not in stop.findings:
            session.say(str(diagnostic))
    commands = [line for hit in stop.hits for line in hit.point.commands]
    session.triggered = [line for line in commands if line != "silent"]
    if "silent" not in commands:
        after = session.frame
        report_stop(session, stop, (before.depth, before.name) != (after.depth, after.name), by_instruction)
        show_displays(session)
    return stop


def _inlined_past_breakpoint(session: Session, stop: Stop) -> int:
    """A line or a function can begin with an inlined call. The frame to show is the one that the user named."""
    breakpoints = [hit.point for hit in stop.hits if isinstance(hit.point, Breakpoint)]
    frames = frames_at(session.debugger, session.machine.pc, len(session.debugger.timeline.calls))
    named = (
        level
        for level, frame in enumerate(frames)
        if any(frame.name == point.text or (point.line and frame.line == point.line) for point in breakpoints)
    )
    return next(named, 0)


def _restart(session: Session, arguments: str) -> None:
    """A run that has not begun keeps what the user has set."""
    if arguments:
        raise CoralsimError("the program takes no arguments; give it data with --load, --stdin or set")
    if session.debugger.timeline.now != START:
        session.debugger.restart()
    session.arrive()
    for point in session.debugger.points.by_number.values():
        point.hit_count = 0


def _run_from_start(session: Session) -> Stop:
    points = session.debugger.points
    points.arm()
    hits = points.count(points.hits([], has_arrived=True))
    return Stop("hit", hits) if hits else session.debugger.forward()


@COMMANDS.add("run", "r")
def run(session: Session, arguments: str) -> None:
    """run

    Run the program from its beginning. Breakpoints stay, and your changes to registers and memory do not."""
    _restart(session, arguments)
    move(session, lambda: _run_from_start(session))


@COMMANDS.add("start")
def start(session: Session, arguments: str) -> None:
    """start

    Run from the beginning to main, if there is one."""
    _restart(session, arguments)
    addresses = find_addresses(session, "main" if session.machine.program.find_symbol("main") else "")
    session.debugger.points.add(Breakpoint(addresses=set(addresses), text="main", temporary=True))
    move(session, lambda: _run_from_start(session))


@COMMANDS.add("restart", "starti")
def restart(session: Session, arguments: str) -> None:
    """restart

    Begin again, and stop before the first instruction."""
    takes_nothing(arguments)
    session.debugger.restart()
    _restart(session, "")
    move(session, lambda: Stop("hit"))


@COMMANDS.add("continue", "c", "cont", "fg", repeats=True)
def continue_(session: Session, arguments: str) -> None:
    """continue [N]

    Run to the next stop. With N, pass the breakpoint here N - 1 more times."""
    pass_breakpoint(session, arguments)
    move(session, session.debugger.forward)


def pass_breakpoint(session: Session, count: str) -> None:
    if count:
        points = session.debugger.points.by_number.values()
        here = [point for point in points if isinstance(point, Breakpoint) and session.machine.pc in point.addresses]
        if not here:
            raise CoralsimError("a count needs a breakpoint at the pc; for any other point, use ignore")
        for point in here:
            point.ignores_left = session.count(count) - 1


@COMMANDS.add("step", "s", repeats=True)
def step(session: Session, arguments: str) -> None:
    """step [N]

    Run to the next source line, into calls."""

    def go() -> Outcome:
        if session.unentered:
            return Stop("arrived"), session.unentered - 1
        return stepping.step_line(session.debugger, next(session.frames()), over_calls=False)

    move(session, go, session.count(arguments))


@COMMANDS.add("next", "n", repeats=True)
def next_(session: Session, arguments: str) -> None:
    """next [N]

    Run to the next source line, over calls."""
    move(session, lambda: stepping.step_line(session.debugger, session.frame, True), session.count(arguments))


@COMMANDS.add("stepi", "si", repeats=True)
def step_instruction(session: Session, arguments: str) -> None:
    """stepi [N]

    Execute one instruction."""
    goal = Moment(session.machine.instructions + session.count(arguments))
    move(session, lambda: session.debugger.forward(goal), by_instruction=True)


@COMMANDS.add("nexti", "ni", repeats=True)
def next_instruction(session: Session, arguments: str) -> None:
    """nexti [N]

    Execute one instruction, or a whole call."""
    move(session, lambda: stepping.step_instruction(session.debugger, True), session.count(arguments), True)


@COMMANDS.add("cycle", "sc", "stepc", "step-cycle", repeats=True)
def cycle(session: Session, arguments: str) -> None:
    """cycle [N]

    Run to the start of the next cycle, which takes from none to four instructions."""
    until = session.debugger.timeline.now.cycle + session.count(arguments)
    move_by_cycles(session, lambda: session.debugger.forward(until=until))


def move_by_cycles(session: Session, go: Callable[[], Stop]) -> None:
    def announce() -> Stop:
        stop = go()
        if stop.reason == "arrived":
            now = session.debugger.timeline.now
            session.say(f"Cycle {now.cycle:,}, after {now.instructions:,} instructions.")
        return stop

    move(session, announce, by_instruction=True)


@COMMANDS.add("finish", "fin", repeats=True)
def finish(session: Session, arguments: str) -> None:
    """finish

    Run until the selected frame returns."""
    takes_nothing(arguments)
    frame = session.frame
    stop = move(session, lambda: stepping.finish(session.debugger, frame))
    if stop.reason == "arrived" and (value := _returned_by(session, frame)) is not None:
        session.names.history.append(value)
        session.say(f"Value returned is ${len(session.names.history)} = {session.show(value)}")


def _returned_by(session: Session, frame: Frame) -> Value | None:
    if frame.routine is None or frame.routine.kind == "inline":
        return None
    type = session.debugger.info.type_of(frame.routine.entry)
    is_hard_float = isinstance(session.machine.program, HardFloatProgram)
    if not 0 < type.size <= 8 or type.has_elements or (is_hard_float and type.kind == "struct"):
        return None
    names = ["fa0"] if is_hard_float and type.kind == "float" and type.size <= 4 else ["a0", "a1"]
    return Value(type, Constant(b"".join(Register(session.debugger, name).read(0, 4) for name in names)))


@COMMANDS.add("until", "u", repeats=True)
def until(session: Session, arguments: str) -> None:
    """until [LOCATION]

    Run to a location, or until the frame returns. With none, as next, but on to the end of a loop."""
    debugger, frame = session.debugger, session.frame
    if arguments:
        addresses = set(find_addresses(session, arguments))
        move(session, lambda: stepping.run_until(debugger, frame, addresses, in_any_frame=False))
    else:
        move(session, lambda: stepping.step_line(debugger, frame, over_calls=True, only_onward=True))


@COMMANDS.add("advance", repeats=True)
def advance(session: Session, arguments: str) -> None:
    """advance LOCATION

    As until, but it also stops in a recursive call."""
    addresses = set(find_addresses(session, required(arguments, "a location")))
    move(session, lambda: stepping.run_until(session.debugger, session.frame, addresses, in_any_frame=True))


@COMMANDS.add("jump", "j")
def jump(session: Session, arguments: str) -> None:
    """jump LOCATION

    Set the pc, and continue."""
    session.debugger.set_register("pc", find_addresses(session, required(arguments, "a location"))[0])
    move(session, lambda: _run_from_start(session))
