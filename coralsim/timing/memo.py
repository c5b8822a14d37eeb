"""What the model has worked out so far: a graph whose nodes are its states, each waiting to dispatch an operation.

An edge stands for: that operation dispatches with some key, a run of instructions follows, and the model waits for
the next. It holds the node that this leads to, and the interval.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.timing.model import Interval
from coralsim.timing.operation import Operation
from coralsim.timing.run import Run
from coralsim.timing.state import EMPTY
from coralsim.timing.table import ENTRY_BYTES, Table

_COUNT_BITS: Final = 10
_HAS_NOTES: Final = 1 << 9  # above any count
_ACCESSES_ROWS: Final = 1 << 37  # above any cycles
_NODE_BITS: Final = 26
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
        value: i64 = (
            i64(len(self.intervals)) << 38 | interval.cycles | (_ACCESSES_ROWS if len(interval.row_accesses) else 0)
        )
        if run.count == 0:
            self.edges.add(start, key, node, value)
        elif self.edges.find(start | _HAS_NOTES, key ^ run.digest) < 0:
            self.edges.add(start | _HAS_NOTES, key ^ run.digest, i64(len(self._pool)) << _NODE_BITS | node, value)
            self._pool = run.appended_to(self._pool, key)
        self.intervals = append(self.intervals, interval)
        self.size += _INTERVAL_BYTES * len(interval.steps)
        self.size += (
            _INTERVAL_BYTES + 6 * ENTRY_BYTES + 8 * (run.count + len(interval.stalls) + len(interval.row_accesses))
        )

    def clear(self) -> None:
        self.edges.clear()
        self._pool = vec[i64]()
        self.states.clear()
        self.float_unit_is_busy.clear()
        self.operations = vec[Operation]()
        self.intervals = vec[Interval]()
        self._nodes.clear()
        self.size = 0


def node_in(value: i64) -> i64:
    return value & (1 << _NODE_BITS) - 1


def cycles_in(value: i64) -> i64:
    return value & _ACCESSES_ROWS - 1


def accesses_rows(value: i64) -> bool:
    return value & _ACCESSES_ROWS != 0


def interval_in(value: i64) -> i64:
    return value >> 38
