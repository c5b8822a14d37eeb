"""About how long a routine takes, from a sketch of the core. It ranks kernels, and is never reported as cycles."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from coralsim.compiler.builder.values import Instruction, Region, Scalar, Value, Vector
from coralsim.isa import kinds

# An instruction keeps its place among these until it has finished, a vector instruction too.
_IN_FLIGHT = 16
_ISSUE, _TAKEN_BRANCH, _TO_VECTOR_UNIT, _UOP, _LATENCY = 0.4, 1, 3, 0.35, 3.5
_SCALAR_ACCESS, _VECTOR_ACCESS = 3, 2
# For each kind of vector instruction: its unit, and the cycles for which a micro-op holds that.
_UNITS = {
    kinds.VECTOR_MULTIPLY: ("multipliers", 0.5),
    kinds.VECTOR_FLOAT_ARITHMETIC: ("multipliers", 0.5),
    kinds.VECTOR_COMPARE: ("arithmetic", 1),
    kinds.VECTOR_DIVIDE: ("divider", 8),
    kinds.VECTOR_FLOAT_DIVIDE: ("divider", 13),
    kinds.VECTOR_REDUCE: ("serial", 2),
    kinds.VECTOR_PERMUTE: ("serial", 3),
    kinds.VECTOR_FLOAT_REDUCE: ("serial", 12),
    kinds.TILE_MULTIPLY: ("multipliers", 1),
    kinds.TILE_READ: ("tiles", 1),
    kinds.TILE_ZERO: ("tiles", 4),
}
# A unit is the bound only if it is this busy.
_BUSY = 0.55


class Cost:
    """Of a region, by what bounds it."""

    def __init__(self, region: Region) -> None:
        self._trips = region.trips
        self._inner = [Cost(item) for item in region.items if isinstance(item, Region)]
        self._turn = _steady(region.instructions())

    def __call__(self, fields: Mapping[str, Any]) -> Counter[str]:
        return self._over(fields, self._trips(fields))

    def _over(self, fields: Mapping[str, Any], times: float, counted: float = 0) -> Counter[str]:
        """The turn of the region around this one has `counted` of its turns in it already."""
        cycles: Counter[str] = Counter({bound: each * (times - counted) for bound, each in self._turn.items()})
        for inner in self._inner:
            cycles.update(inner._over(fields, times * inner._trips(fields), times))
        return cycles


def _uops(each: Instruction) -> int:
    if each.row and each.row.kind == kinds.TILE_MULTIPLY:
        return 4
    return max((value.registers for value in (*each.reads, *each.writes) if isinstance(value, Vector)), default=0)


def _key(value: Value) -> object:
    return value.group if isinstance(value, Vector) else value


def _steady(code: Sequence[Instruction]) -> dict[str, float]:
    """The cycles of the second of two turns."""
    code = [each for each in code if not each.label]
    ready: dict[object, float] = {}
    free: dict[str, float] = {}
    demand: dict[str, float] = {}
    retired = [0.0] * _IN_FLIGHT
    issued = dispatched = 0.0
    for each in (*code, *code):
        scalars = (ready.get(value, 0) for value in each.reads if isinstance(value, Scalar))
        issued = max(issued + (_TAKEN_BRANCH if each.target else _ISSUE), retired[-_IN_FLIGHT], *scalars)
        uops, start = _uops(each), issued
        if uops or each.transactions:
            sources = (ready.get(value.group, 0) for value in each.reads if isinstance(value, Vector))
            start = max(issued + _TO_VECTOR_UNIT, dispatched, *sources, 0) if uops else issued
        if each.transactions:
            unit, time = "loads", max(each.transactions, uops) + (_VECTOR_ACCESS if uops else _SCALAR_ACCESS - 1)
            begun = max(free.get(unit, 0), start + 1 if any(isinstance(v, Vector) for v in each.reads) else issued + 1)
            first, done = max(begun + time - uops / 2, start + 1), max(begun + time + 1, start + 2)
        elif uops:
            unit, pace = _UNITS.get(each.row.kind if each.row else 0, ("arithmetic", 0.5))
            time, begun = uops * pace, max(start, free.get(unit, 0))
            first, done = begun + _LATENCY + max(0, time - uops / 2), begun + time + _LATENCY
        else:
            unit, time, begun, first, done = "overhead", 0, 0, issued + 1, issued + 1
        if uops:
            dispatched = max(start + uops * _UOP, begun + time - 4)
        free[unit], demand[unit] = begun + time, demand.get(unit, 0) + time / 2
        ready.update({_key(value): first if isinstance(value, Vector) else done for value in each.writes})
        retired.append(max(retired[-1], done + 1))
    cycles = retired[-1] - retired[-1 - len(code)]
    busiest = max(demand, key=lambda unit: demand[unit], default="overhead")
    bound = busiest if busiest in ("multipliers", "loads") else "arithmetic"
    bound = bound if demand.get(busiest, 0) >= _BUSY * cycles / 2 else "overhead"
    shares: dict[str, float] = {}
    weights = [_uops(each) + 1 for each in code]
    for each, weight in zip(code, weights, strict=True):
        shares[each.section or bound] = shares.get(each.section or bound, 0) + cycles * weight / sum(weights)
    return shares
