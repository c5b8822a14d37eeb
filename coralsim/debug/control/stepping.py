"""Steps by source line, over calls and out of them. Where there is no source line, a step is one instruction."""

from collections.abc import Callable, Set

from coralsim.core.calls import Call
from coralsim.debug.control.debugger import Debugger, Stop
from coralsim.debug.control.frames import Frame
from coralsim.debug.dwarf.info import DebugInfo, Scope
from coralsim.debug.replay.checkpoints import Moment
from coralsim.errors import CoralsimError
from coralsim.program import SourceLine


def line_seen_from(info: DebugInfo, address: int, routines: tuple[Scope, ...]) -> tuple[SourceLine | None, int]:
    """Code that was inlined into `routines` counts as the line of its call. Return also how deeply it is inlined."""
    here = info.routines_at(address)
    inlined = [scope for scope in here[1:] if scope not in routines]
    return (inlined[0].call_site, len(inlined)) if inlined else (info.lines.at(address), 0)


def routines_of(frame: Frame) -> tuple[Scope, ...]:
    return tuple(scope for scope in frame.scopes if scope.kind != "block")


def run_to(debugger: Debugger, addresses: Set[int], is_there: Callable[[], bool]) -> Stop:
    while True:
        stop = debugger.forward(addresses=addresses)
        if stop.reason != "arrived" or is_there():
            return stop


def shared_depth(calls: list[Call], earlier: list[Call]) -> int:
    """How many of the calls that were in progress earlier still are."""
    depth = min(len(calls), len(earlier))
    while depth and calls[depth - 1].instructions != earlier[depth - 1].instructions:
        depth -= 1
    return depth


def return_to_depth(debugger: Debugger, depth: int, also: Set[int] = frozenset()) -> Stop:
    """Run until only `depth` calls are in progress, or until the call after those reaches one of `also`."""
    timeline = debugger.timeline
    call = timeline.calls[depth]
    # A trap handler goes back to the instruction, or past it.
    returns = {call.site, call.site + 4} if call.is_trap else {call.site + 4}

    def is_there() -> bool:
        return len(timeline.calls) <= depth or debugger.machine.pc in also

    return run_to(debugger, returns | also, is_there)


def step_instruction(debugger: Debugger, over_calls: bool = False) -> Stop:
    timeline = debugger.timeline
    depth = len(timeline.calls)
    stop = debugger.forward(Moment(timeline.now.instructions + 1))
    if over_calls and stop.reason == "arrived" and len(timeline.calls) > depth:
        return return_to_depth(debugger, depth)
    return stop


def step_line(debugger: Debugger, frame: Frame, over_calls: bool, only_onward: bool = False) -> tuple[Stop, int]:
    """Return also how many inlined calls at the new pc have yet to be entered.

    With `only_onward`, a jump back within the frame does not end the step.
    """
    info, timeline, machine = debugger.info, debugger.timeline, debugger.machine
    if frame.pending is not None:
        stop = return_to_depth(debugger, frame.depth)
        if stop.reason != "arrived" or _begins_line(info, machine.pc, frame):
            return stop, 0
    if frame.line is None:
        return step_instruction(debugger, over_calls), 0
    line: SourceLine | None = frame.line
    routines, calls = routines_of(frame), list(timeline.calls)
    bodies = {info.body_of(function) for function in info.functions} if not over_calls else set()
    while True:
        own = info.lines.addresses.get(line, []) if line else []
        addresses = (info.lines.statements.keys() - own) | bodies
        addresses.update(address for address in own if info.lines.statements.get(address, line) != line)
        addresses.update(call.site + 4 for call in calls[-1:])
        stop = debugger.forward(addresses=addresses)
        depth = shared_depth(timeline.calls, calls)
        while stop.reason == "arrived" and len(timeline.calls) > depth:
            if not over_calls and machine.pc in info.lines.statements:
                return _past_prologue(debugger)
            stop = return_to_depth(debugger, depth)
        if stop.reason != "arrived":
            return stop, 0
        if depth < len(calls):
            # It has returned, usually to the middle of the caller's line.
            site, calls, only_onward = calls[depth].site, calls[:depth], False
            line, routines = info.lines.at(site), info.routines_at(site)
            if line is None:
                return stop, 0
        here, inlined = line_seen_from(info, machine.pc, routines)
        if machine.pc in info.lines.statements and not (only_onward and machine.pc <= frame.site):
            if here != line:
                return stop, inlined
            if inlined and not over_calls:
                return stop, inlined - 1


def _begins_line(info: DebugInfo, address: int, frame: Frame) -> bool:
    return frame.line is None or info.lines.statements.get(address, frame.line) != frame.line


def _past_prologue(debugger: Debugger) -> tuple[Stop, int]:
    info, machine = debugger.info, debugger.machine
    stop = Stop("arrived")
    for function in info.routines_at(machine.pc)[:1]:
        if function.start <= machine.pc < info.body_of(function):
            stop = debugger.forward(addresses={info.body_of(function)})
    return stop, len(info.routines_at(machine.pc)[1:]) if stop.reason == "arrived" else 0


def finish(debugger: Debugger, frame: Frame) -> Stop:
    routine, timeline = frame.routine, debugger.timeline
    if routine is None or routine.kind != "inline":
        if frame.caller is None:
            raise CoralsimError("this is the outermost frame, so there is no call to finish")
        return return_to_depth(debugger, frame.depth - 1)
    statements = debugger.info.lines.statements
    outside = {address for address in statements if frame.scopes[0].holds(address) and not routine.holds(address)}
    if frame.caller is not None:
        outside.add(frame.caller.site + 4)
    return run_to(debugger, outside, lambda: len(timeline.calls) <= frame.depth)


def run_until(debugger: Debugger, frame: Frame, addresses: Set[int], in_any_frame: bool) -> Stop:
    """It also stops when the frame returns."""
    timeline = debugger.timeline
    returns = set() if frame.caller is None else {frame.caller.site + 4}

    def is_there() -> bool:
        depth = len(timeline.calls)
        is_recursion = (
            depth > frame.depth and debugger.info.routines_at(debugger.machine.pc)[:1] == frame.scopes[:1] != ()
        )
        return depth < frame.depth or (debugger.machine.pc in addresses and (in_any_frame or not is_recursion))

    return run_to(debugger, returns | addresses, is_there)
