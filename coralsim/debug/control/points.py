"""Breakpoints, watchpoints and catchpoints, and which of them a stretch of the run has hit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from coralsim.debug.control.probe import READ, WRITE, Event, MemoryProbe, Probe
from coralsim.debug.values import Type
from coralsim.errors import CoralsimError
from coralsim.events import CORE
from coralsim.machine import Machine
from coralsim.program import SourceLine


@dataclass(eq=False, kw_only=True)
class Point:
    text: str = ""
    number: int = 0
    enabled: bool = True
    temporary: bool = False
    condition: Callable[[], bool] | None = None
    condition_text: str = ""
    ignores_left: int = 0
    hit_count: int = 0
    commands: list[str] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Breakpoint(Point):
    addresses: set[int]
    line: SourceLine | None = None


@dataclass(eq=False, kw_only=True)
class Watchpoint(Point):
    """With no `span` of memory, it is compared after every instruction. `read` gives None while it has no value."""

    read: Callable[[], bytes | None]
    span: range | None
    accesses: int = WRITE
    type: Type | None = None
    # Otherwise a store by the core must change the value, as in GDB. An engine's write always counts.
    at_every_write: bool = False
    seen: bytes | None = None

    def is_touched_by(self, event: Event) -> bool:
        span = self.span
        if span is None or event.kind > WRITE or not event.kind & self.accesses:
            return False
        return event.address < span.stop and span.start < event.address + event.size


@dataclass(eq=False, kw_only=True)
class Catchpoint(Point):
    """`events` are pairs of a probe's kind and an agent."""

    events: set[tuple[int, int]]


class Hit(NamedTuple):
    """`problem` says why the point's condition could not be tested."""

    point: Point
    event: Event | None = None
    old: bytes | None = None
    new: bytes | None = None
    problem: str = ""


class Points:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.by_number: dict[int, Point] = {}
        self.last_number = 0
        self.addresses: set[int] = set()
        self.probe: Probe | None = None
        self.watchpoints: list[Watchpoint] = []
        self._enabled: list[Point] = []

    def add(self, point: Point) -> None:
        self.last_number = point.number = self.last_number + 1
        self.by_number[point.number] = point

    def remove(self, point: Point) -> None:
        self.by_number.pop(point.number, None)

    def __bool__(self) -> bool:
        return any(point.enabled for point in self.by_number.values())

    @property
    def needs_single_steps(self) -> bool:
        return any(point.span is None for point in self.watchpoints)

    def arm(self) -> None:
        """Prepare to run from the machine's present state."""
        points = self._enabled = [point for point in self.by_number.values() if point.enabled]
        self.addresses = {address for point in points if isinstance(point, Breakpoint) for address in point.addresses}
        self.watchpoints = [point for point in points if isinstance(point, Watchpoint)]
        ranges: list[int] = []
        for point in self.watchpoints:
            point.seen = point.read()
            if point.span is not None:
                ranges += (point.span.start, point.span.stop, point.accesses)
        wanted = {event for point in points if isinstance(point, Catchpoint) for event in point.events}
        hart, engines = self._machine.hart, self._machine.engines
        if ranges:
            self.probe = MemoryProbe(hart, engines, wanted, ranges)
        else:
            self.probe = Probe(hart, engines, wanted) if wanted else None

    def hits(self, events: list[Event], has_arrived: bool) -> list[Hit]:
        """The points that this moment's events set off, and the breakpoints at the pc if the run has just arrived."""
        found = []
        for hit in self._candidates(events, has_arrived):
            try:
                if hit.point.condition is None or hit.point.condition():
                    found.append(hit)
            except CoralsimError as error:
                found.append(hit._replace(problem=str(error)))
        return found

    def _candidates(self, events: list[Event], has_arrived: bool) -> Iterator[Hit]:
        for point in self._enabled:
            if isinstance(point, Breakpoint):
                if has_arrived and self._machine.pc in point.addresses:
                    yield Hit(point)
            elif isinstance(point, Catchpoint):
                yield from (Hit(point, event) for event in events if (event.kind, event.agent) in point.events)
            elif isinstance(point, Watchpoint):
                yield from _watch(point, [event for event in events if point.is_touched_by(event)])

    def count(self, hits: list[Hit]) -> list[Hit]:
        """Return those that are not to be ignored."""
        stopping = []
        for hit in hits:
            hit.point.hit_count += 1
            if hit.point.ignores_left:
                hit.point.ignores_left -= 1
                continue
            stopping.append(hit)
            if hit.point.temporary:
                self.remove(hit.point)
        return stopping


def _watch(point: Watchpoint, events: list[Event]) -> Iterator[Hit]:
    if not events and point.span is not None:
        return
    old, new = point.seen, point.read()
    point.seen = new
    if new is None:
        return
    event = max(events, key=lambda each: each.kind == WRITE, default=None)
    always = event is not None and (point.at_every_write or point.accesses & READ or event.agent != CORE)
    if always or new != old:
        yield Hit(point, event, old, new)
