"""Steps backward. Each finds the moment to go to, and lets the debugger stop at whatever it meets on the way."""

from collections.abc import Iterator
from typing import NamedTuple

from coralsim.core.causes import INTERRUPT_BIT
from coralsim.debug.control.debugger import Debugger, Stop
from coralsim.debug.control.frames import Frame
from coralsim.debug.control.stepping import line_seen_from, routines_of
from coralsim.debug.replay.checkpoints import Moment
from coralsim.debug.replay.timeline import BEFORE_START, Timeline
from coralsim.errors import CoralsimError
from coralsim.events import Observer
from coralsim.program import SourceLine

_FIRST_WINDOW = 64
_LONGEST_WINDOW = 1 << 15


class _Place(NamedTuple):
    """An instruction that was executed after `instructions` others. `calls_from` is where its deeper calls began."""

    instructions: int
    pc: int
    depth: int
    calls_from: int


class _Recorder(Observer):
    def __init__(self, timeline: Timeline, deepest: int) -> None:
        super().__init__()
        self.places: list[_Place] = []
        self._timeline = timeline
        self._deepest = deepest
        self._look()

    def _look(self) -> None:
        calls = self._timeline.calls
        self._depth = len(calls)
        self._calls_from = calls[self._deepest].instructions if len(calls) > self._deepest else -1

    def on_trap(self, cycle: int, pc: int, cause: int) -> None:
        if cause & INTERRUPT_BIT:  # the next instruction is already the handler's
            self._look()

    def on_instruction(self, cycle: int, pc: int, word: int, kind: int) -> None:
        self.places.append(_Place(self._timeline.machine.instructions - 1, pc, self._depth, self._calls_from))
        self._look()


def _past(debugger: Debugger, deepest: int | None) -> Iterator[_Place]:
    """The instructions so far, latest first, without those deeper in calls than `deepest`, or than a later one.

    It moves the machine.
    """
    timeline, window = debugger.timeline, _FIRST_WINDOW
    end = timeline.now.instructions
    while end > 0:
        start = max(end - window, 0)
        timeline.seek(Moment(start))
        recorder = _Recorder(timeline, len(timeline.calls) + window * 2 if deepest is None else deepest)
        with timeline.observed_by(recorder):
            timeline.replay(Moment(end))
        end, window = start, min(2 * window, _LONGEST_WINDOW)
        for place in reversed(recorder.places):
            if deepest is None or place.depth <= deepest:
                deepest = None if deepest is None else place.depth
                yield place
            elif 0 <= place.calls_from < end:
                end = place.calls_from + 1
        if debugger.is_interrupted():
            return


def step_back_instruction(debugger: Debugger, over_calls: bool = False) -> Stop:
    timeline = debugger.timeline
    goal = Moment(timeline.now.instructions - 1)
    if over_calls:
        with timeline.excursion():
            goal = next((Moment(place.instructions) for place in _past(debugger, len(timeline.calls))), BEFORE_START)
    return debugger.backward(goal)


def step_back_line(debugger: Debugger, frame: Frame, over_calls: bool) -> tuple[Stop, int]:
    """Go back to the start of the last line that ran. Also return how many inlined calls there it stays outside."""
    if frame.line is None:
        return step_back_instruction(debugger, over_calls), 0
    with debugger.timeline.excursion():
        goal, inlined = _start_of_line(debugger, frame, over_calls)
    stop = debugger.backward(goal)
    return stop, inlined if stop.reason == "arrived" else 0


def _start_of_line(debugger: Debugger, frame: Frame, over_calls: bool) -> tuple[Moment, int]:
    info = debugger.info
    routines, depth = routines_of(frame), frame.depth
    found: tuple[Moment, int] | None = None
    # The line that `found` begins, unless an earlier statement has it too.
    wanted: tuple[SourceLine | None, int] | None = None
    last_pc = frame.site
    for place in _past(debugger, depth if over_calls else None):
        if place.depth < depth:
            routines, depth = info.routines_at(place.pc), place.depth
        if wanted is not None and place.depth != wanted[1]:
            # A line that goes on after a call did not begin there.
            if place.depth < wanted[1] or info.lines.at(last_pc - 4) != wanted[0]:
                break
            found = wanted = None
        last_pc = place.pc
        if place.pc not in info.lines.statements or _is_in_prologue(debugger, place.pc):
            continue
        line, inlined = line_seen_from(info, place.pc, routines if over_calls else info.routines_at(place.pc))
        if wanted is not None and line != wanted[0]:
            break
        found, wanted = (Moment(place.instructions), inlined), (line, place.depth)
    return found or (BEFORE_START, 0)


def _is_in_prologue(debugger: Debugger, pc: int) -> bool:
    return any(function.start <= pc < debugger.info.body_of(function) for function in debugger.info.routines_at(pc)[:1])


def back_to_call(debugger: Debugger, frame: Frame) -> Stop:
    routine = frame.routine
    if routine is None or routine.kind != "inline":
        if frame.caller is None:
            raise CoralsimError("this is the outermost frame, so there is no call to go back to")
        return debugger.backward(Moment(frame.caller.instructions))
    with debugger.timeline.excursion():
        outside = (place for place in _past(debugger, frame.depth) if not routine.holds(place.pc))
        goal = next((Moment(place.instructions) for place in outside), BEFORE_START)
    return debugger.backward(goal)
