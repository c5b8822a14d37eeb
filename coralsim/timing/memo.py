"""What the model has worked out so far: a graph whose nodes are its states, each waiting to dispatch an operation.

An edge stands for: that operation dispatches with some key, a run of instructions follows, and the model waits for
the next. It holds the node that this leads to, and the interval.

If the model asked `Deferred` anything on the way, the step has legs in place of an edge. A leg forks at each question,
by its answer. After a few questions it ends at a node midway through the step, where legs that took different forks
to the same state meet again. Otherwise they would multiply with every answer.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.timing.deferred import Deferred
from coralsim.timing.model import Interval
from coralsim.timing.operation import Operation
from coralsim.timing.run import Run
from coralsim.timing.state import EMPTY
from coralsim.timing.table import ENTRY_BYTES, Table

_COUNT_BITS: Final = 10
_HAS_NOTES: Final = 1 << 9  # above any count
_ACCESSES_ROWS: Final = 1 << 37  # above any cycles
_NODE_BITS: Final = 26
# Above any key. Such an edge leads to the place where the first leg of its step begins.
_IN_LEGS: Final = 1 << 61
# A place is a node, or has a number from here on.
_FIRST_FORK: Final = 1 << 25
NO_NODE: Final = (1 << _NODE_BITS) - 1  # no edge or leg starts here
_MIDWAY: Final = 1 << _NODE_BITS
_IS_FORK: Final = 2 << _NODE_BITS
_NODE_BYTES: Final = 200
_INTERVAL_BYTES: Final = 250


def edge_start(node: i64, count: i64, version: i64) -> i64:
    return (version << _NODE_BITS | node) << _COUNT_BITS | count


@final
class Memo:
    def __init__(self) -> None:
        # An edge's value is the place of its notes in the pool above its node, and then its interval's number above the
        # interval's cycles.
        self.edges: Final = Table()
        self._pool = vec[i64]()
        # From a place and an answer, which is 0 where a leg begins, to a fork and its question. At the end of the leg,
        # to its node and its interval as an edge has it.
        self.forks: Final = Table()
        self._next_fork: i64 = _FIRST_FORK
        self.states: Final[list[bytes]] = []
        self.operations = vec[Operation]()
        self.float_unit_is_busy: Final[list[bool]] = []
        self.intervals = vec[Interval]()
        self._nodes: Final[dict[bytes, int]] = {}
        self.size: i64 = 0  # about the bytes of all that

    def node_of(self, state: bytes, operation: Operation, float_unit_is_busy: bool) -> i64:
        """The state tells the other two."""
        node: i64 = self._nodes.setdefault(state, len(self.states))
        if node == len(self.states):
            self.states.append(state)
            self.float_unit_is_busy.append(float_unit_is_busy)
            self.operations = append(self.operations, operation)
            self.size += _NODE_BYTES + len(state)
        return node

    def find(self, start: i64, key: i64, run: Run) -> i64:
        """Where the edge's value is among the cells of `edges`, or EMPTY."""
        if run.count == 0:
            return self.edges.find(start, key)
        index = self.edges.find(start | _HAS_NOTES, key ^ run.digest)
        is_same = index >= 0 and run.is_at(self._pool, self.edges.cell(index) >> _NODE_BITS, key)
        return index if is_same else i64(EMPTY)

    def add_edge(self, start: i64, key: i64, run: Run, node: i64, interval: Interval) -> None:
        self._add_edge(start, key, run, node, self._keep(interval))

    def _add_edge(self, start: i64, key: i64, run: Run, place: i64, value: i64) -> None:
        if run.count == 0:
            self.edges.add(start, key, place, value)
        elif self.edges.find(start | _HAS_NOTES, key ^ run.digest) < 0:
            self.edges.add(start | _HAS_NOTES, key ^ run.digest, i64(len(self._pool)) << _NODE_BITS | place, value)
            self._pool = run.appended_to(self._pool, key)
        self.size += 6 * ENTRY_BYTES + 8 * run.count

    def _keep(self, interval: Interval) -> i64:
        number: i64 = len(self.intervals)
        self.intervals = append(self.intervals, interval)
        self.size += _INTERVAL_BYTES * (1 + len(interval.steps))
        self.size += 8 * (len(interval.stalls) + len(interval.row_accesses))
        return number << 38 | interval.cycles | (_ACCESSES_ROWS if len(interval.row_accesses) else 0)

    def first_place(self, start: i64, key: i64, run: Run) -> i64:
        """Of a step that has legs, or else NO_NODE."""
        index = self.find(start, key | _IN_LEGS, run)
        return i64(NO_NODE) if index < 0 else node_in(self.edges.cell(index))

    def add_first_place(self, start: i64, key: i64, run: Run) -> i64:
        place = self._new_place()
        self._add_edge(start, key | _IN_LEGS, run, place, 0)
        return place

    def _new_place(self) -> i64:
        self._next_fork += 1
        return self._next_fork

    def follow(self, place: i64, deferred: Deferred) -> i64:
        """Ask the questions of the leg that begins there. Return where its end is in `forks`, or EMPTY if unknown."""
        forks = self.forks
        index = forks.find(place, 0)
        while index >= 0 and forks.cell(index) & _IS_FORK:
            index = forks.find(node_in(forks.cell(index)), deferred.ask_anew(forks.cell(index + 1)))
        return index

    def add_leg(self, place: i64, deferred: Deferred, node: i64, is_midway: bool, interval: Interval) -> None:
        """The one that `deferred` has just seen."""
        forks = self.forks
        answer: i64 = 0
        for number in range(deferred.logged):
            if forks.find(place, answer) < 0:
                self._add_fork(place, answer, self._new_place() | _IS_FORK, deferred.question_at(number))
            place, answer = node_in(forks.cell(forks.find(place, answer))), deferred.answer_at(number)
        self._add_fork(place, answer, node | (_MIDWAY if is_midway else 0), self._keep(interval))

    def _add_fork(self, place: i64, answer: i64, onward: i64, more: i64) -> None:
        self.forks.add(place, answer, onward, more)
        self.size += 6 * ENTRY_BYTES

    def clear(self) -> None:
        self.edges.clear()
        self.forks.clear()
        self._next_fork = _FIRST_FORK
        self._pool = vec[i64]()
        self.states.clear()
        self.float_unit_is_busy.clear()
        self.operations = vec[Operation]()
        self.intervals = vec[Interval]()
        self._nodes.clear()
        self.size = 0


def node_in(value: i64) -> i64:
    return value & (1 << _NODE_BITS) - 1


def is_midway(value: i64) -> bool:
    return value & _MIDWAY != 0


def cycles_in(value: i64) -> i64:
    return value & _ACCESSES_ROWS - 1


def accesses_rows(value: i64) -> bool:
    return value & _ACCESSES_ROWS != 0


def interval_in(value: i64) -> i64:
    return value >> 38
