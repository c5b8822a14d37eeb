"""The calls of a run: one by one, and added up as a tree."""

from collections.abc import Iterable
from dataclasses import dataclass

from coralsim.profile.recording.sites import Function
from coralsim.profile.recording.visits import Path


@dataclass(frozen=True)
class Call:
    """`cycles` run from the call to its return. Names are symbols, as in `FunctionCost`."""

    function: str
    caller: str
    first_cycle: int
    cycles: int


@dataclass(frozen=True)
class CallPath:
    """A function as reached through one chain of callers. It follows its caller in the list, one `depth` further in."""

    function: str
    depth: int
    calls: int
    cycles: int


def calls_of(functions: Iterable[Function]) -> list[Call]:
    """The calls of these functions, in the order in which they began."""
    calls = [
        Call(each.name, caller.name, begin, cycles)
        for each in functions
        for caller, begin, cycles in zip(each.callers, each.call_begins, each.call_cycles, strict=True)
    ]
    return sorted(calls, key=lambda call: (call.first_cycle, -call.cycles))


def tree_of(root: Path) -> list[CallPath]:
    """Callees are in the order in which they were first called."""
    rows, waiting = [], [root]
    while waiting:
        path = waiting.pop()
        if path is not root:
            rows.append(CallPath(path.function.name, path.depth - 1, path.calls, path.cycles))
        waiting += [callee for callee in reversed(path.callees.values()) if callee.cycles]
    return rows
