"""The way from the functional units to the reorder buffer: a small queue behind each, and four write ports."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.timing.state import EMPTY
from coralsim.timing.tape import TAG_MASK, Queue, Tape

_RESULT_ENTRIES: Final = 2


@final
class Results:
    """The tags of a unit's results that wait for a write port."""

    def __init__(self) -> None:
        self.tags: Final = Queue(_RESULT_ENTRIES)
        # Whether it takes a result in this cycle: a port granted now frees an entry only for the next.
        self.has_room = True

    def request(self) -> i64:
        """Begin a cycle. Return 1 if a result waits, and otherwise 0."""
        self.has_room = self.tags.count < _RESULT_ENTRIES
        return 1 if self.tags.count > 0 else 0

    def push(self, uop: i64) -> None:
        self.tags.push(uop & TAG_MASK)


@final
class RoundRobin:
    def __init__(self, size: i64) -> None:
        self._size: Final = size
        self._first: i64 = 0

    def grant(self, requests: i64) -> i64:
        """The winner among a mask of requests, which is then the last in line; EMPTY if there is none."""
        if requests == 0:
            return EMPTY
        winner = self._first
        while not requests >> winner & 1:
            winner = i64(0) if winner + 1 == self._size else winner + 1
        self._first = i64(0) if winner + 1 == self._size else winner + 1
        return winner

    def record(self, tape: Tape) -> None:
        self._first = tape.number(self._first)


@final
class PortPair:
    """Two write ports. The LSU may claim one and a serial unit the other; an ALU, a multiplier and a float unit take
    turns at what is left."""

    def __init__(self) -> None:
        self.alu: Final = Results()
        self.multiplier: Final = Results()
        self.float_unit: Final = Results()
        self.serial: Final = Results()
        self._all: Final = vec[Results]([self.alu, self.multiplier, self.float_unit, self.serial])
        self._turns: Final = RoundRobin(3)
        self.is_used = False  # in this cycle

    def step(self, lsu_writes: bool) -> i64:
        """Return a mask of the tags written."""
        requests = self.alu.request() | self.multiplier.request() << 1 | self.float_unit.request() << 2
        ports: i64 = 1 if lsu_writes else 2
        written: i64 = 0
        if self.serial.request():
            written = 1 << self.serial.tags.pop()
            ports -= 1
        self.is_used = requests | written != 0
        while ports > 0 and requests:
            winner = self._turns.grant(requests)
            written |= 1 << self._all[winner].tags.pop()
            requests &= ~(1 << winner)
            ports -= 1
        return written

    def record(self, tape: Tape) -> None:
        for results in self._all:
            results.tags.record(tape, True)
        self._turns.record(tape)
