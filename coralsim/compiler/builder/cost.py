"""About how long a routine takes, from a sketch of the core. It ranks kernels, and is never reported as cycles.

The sketch goes once through the routine, and round each innermost loop until that has its pace. An instruction costs
the time from the retirement of the one before to its own.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from math import ceil
from typing import Any

from coralsim.compiler.builder.values import Float, Group, Instruction, Region, Scalar, Vector
from coralsim.isa import kinds

# An instruction keeps its place among these until it has finished, a vector instruction too. So does a micro-op.
_IN_FLIGHT = 16
_LANES, _LSU_QUEUE, _LOADED_AHEAD, _STATION, _READ_PORTS, _UOPS_A_CYCLE = 4, 4, 4, 8, 6, 3
_TO_VECTOR_UNIT, _TAKEN_BRANCH, _MISPREDICTION = 4, 2, 4
# For each kind of vector instruction: its unit, the cycles for which a micro-op holds that, and those to its result.
_UNITS = {
    kinds.VECTOR_MULTIPLY: ("multipliers", 0.5, 3),
    kinds.VECTOR_FLOAT_ARITHMETIC: ("multipliers", 0.5, 5),
    kinds.VECTOR_COMPARE: ("arithmetic", 1, 3),
    kinds.VECTOR_DIVIDE: ("divider", 8, 10),
    kinds.VECTOR_FLOAT_DIVIDE: ("divider", 13, 15),
    kinds.VECTOR_REDUCE: ("serial", 2, 5),
    kinds.VECTOR_PERMUTE: ("serial", 3, 6),
    kinds.VECTOR_FLOAT_REDUCE: ("serial", 12, 14),
    kinds.TILE_MULTIPLY: ("multipliers", 1, 3),
    kinds.TILE_READ: ("tiles", 1, 3),
    kinds.TILE_ZERO: ("tiles", 4, 6),
}
# A unit is the bound only if it is this busy.
_BUSY = 0.55


class Cost:
    def __init__(self, root: Region) -> None:
        self._root = root

    def __call__(self, fields: Mapping[str, Any]) -> Counter[str]:
        """The estimated cycles of a job with these fields, split by what bounds them."""
        cycles: dict[str, float] = defaultdict(float)

        def add(region: Region, times: float) -> None:
            times *= region.trips(fields)
            shares, inner = self._turns[region]
            for bound, each in shares.items():
                cycles[bound] += each * times
            for child in inner:
                add(child, times)

        add(self._root, 1)
        return Counter(cycles)

    @cached_property
    def _turns(self) -> dict[Region, tuple[dict[str, float], list[Region]]]:
        """For each region, the cycles of a turn outside the regions in it, and those regions."""
        core, turns = _Core(), {}

        def run(region: Region) -> None:
            shares: dict[str, float] = defaultdict(float)
            busy: dict[str, float] = defaultdict(float)
            for item in region.items:
                began = core.retired[-1]
                if isinstance(item, Region):
                    run(item)
                    if item.is_loop and not any(isinstance(each, Region) and each.is_loop for each in item.items):
                        first = core.retired[-1] - began
                        for _ in range(ceil(_IN_FLIGHT / len(item.instructions()))):
                            began = core.retired[-1]
                            run(item)
                        shares[""] += first - (core.retired[-1] - began)
                        core.stall(_MISPREDICTION - _TAKEN_BRANCH)
                elif not item.label:
                    unit, time = core.run(item, ends_loop=region.is_loop and item is region.items[-1])
                    busy[unit] += time
                    shares[item.section] += core.retired[-1] - began
            unit = max(busy, key=busy.__getitem__, default="")
            is_busy = busy[unit] > _BUSY * sum(shares.values())
            bound = "overhead" if not is_busy else unit if unit in ("multipliers", "loads") else "arithmetic"
            unnamed = shares.pop("", 0)
            shares[bound] += unnamed
            turns[region] = shares, [each for each in region.items if isinstance(each, Region)]

        run(self._root)
        return turns


class _Core:
    """The times at which things come free."""

    def __init__(self) -> None:
        self.retired = [0.0] * _IN_FLIGHT
        self._cycle = self._lanes = 0
        self._vector_cycles: set[int] = set()
        self._configured = -1
        self._ready: dict[Scalar | tuple[Group, int], float] = defaultdict(float)
        self._dispatched, self._uops_retired = 0.0, [0.0] * _IN_FLIGHT
        self._begun: dict[str, list[float]] = defaultdict(lambda: [0.0] * _STATION)
        self._free: dict[str, float] = defaultdict(float)
        self._loaded = [0.0] * _LOADED_AHEAD

    def stall(self, cycles: int) -> None:
        self._cycle, self._lanes = self._cycle + cycles, 0

    def run(self, each: Instruction, ends_loop: bool) -> tuple[str, float]:
        """Return its unit, and for how long it holds that."""
        sources = [value for value in each.reads if isinstance(value, Vector)]
        results = [value for value in each.writes if isinstance(value, Vector)]
        uops = max([sum(value.registers for value in results), *(value.registers for value in sources)])
        kind = each.row.kind if each.row else 0
        uops = 4 if kind == kinds.TILE_MULTIPLY else uops
        cycle = self._issue(each, kind, uops)
        unit, pace, latency = _UNITS.get(kind, ("arithmetic", 0.5, 3))
        if own := each.row and each.row.own_unit:
            unit, pace, latency = f"plug-in's unit {own.unit}", own.interval, own.latency - 1
        done = start = cycle + 1.0
        if each.transactions:
            unit, start = "loads", max(start, self._free["loads"])
            self._begun[unit].append(start)
            pace = max(each.transactions / max(uops, 1), 1)
            self._free[unit] = start + 2 + pace * (not uops)
            done = self._free[unit] + 1
        written = [(value.group, value.first + index) for value in results for index in range(value.registers)]
        gap = max(1 / _UOPS_A_CYCLE, len(sources) / _READ_PORTS)
        for index in range(uops):
            at = max(cycle + _TO_VECTOR_UNIT, self._dispatched + gap, self._uops_retired[-_IN_FLIGHT] + 1)
            for value in sources:
                at = max(at, self._ready[value.group, value.first + index * value.registers // uops])
            if each.transactions:
                free = max(self._free[unit], at + 3 if sources else self._loaded[-_LOADED_AHEAD] + 1)
                self._free[unit], ready = free + pace, max(free + pace + 2, at + 2)
                self._loaded.append(at)
            else:
                at = max(at, self._begun[unit][-_STATION])
                self._begun[unit].append(start := max(at + 1, self._free[unit]))
                self._free[unit], ready = start + pace, start + latency
            if written:
                self._ready[written[index * len(written) // uops]] = ready
            self._dispatched, done = at, max(ready, self._uops_retired[-1] + 0.25)
            self._uops_retired.append(done)
        for scalar in each.writes:
            if isinstance(scalar, Scalar):
                self._ready[scalar] = done
        self.retired.append(max(self.retired[-1], done + 1))
        if each.target:
            self.stall(_TAKEN_BRANCH if ends_loop or not each.falls_through else 1)
        return unit, pace * uops + (2 + (not uops) if each.transactions else 0)

    def _issue(self, each: Instruction, kind: int, uops: int) -> int:
        scalars = [value for value in each.reads if isinstance(value, Scalar)]
        is_alone = any(isinstance(value, Float) for value in (*scalars, *each.writes))
        earliest = max(
            self._cycle + (self._lanes >= (1 if is_alone else _LANES)),
            self.retired[-_IN_FLIGHT],
            self._begun["loads"][-_LSU_QUEUE] + 1,
            # An address is not forwarded.
            *(self._ready[value] + bool(each.transactions) for value in scalars),
        )
        cycle = ceil(earliest)
        # A vector access waits for a cycle that follows no vector instruction.
        while uops and each.transactions and (cycle - 1 in self._vector_cycles or cycle == self._configured):
            cycle += 1
        self._cycle, self._lanes = cycle, _LANES if is_alone else self._lanes * (cycle == self._cycle) + 1
        if uops or kind == kinds.VECTOR_CONFIGURE:
            self._vector_cycles.add(cycle)
            self._configured = self._configured if uops else cycle
        return cycle
