"""Where everything lies: each thing in the nearest memory that has room for it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal, NamedTuple

from coralsim.compiler.graph import Graph, Storage
from coralsim.compiler.graph.expression import UINT8
from coralsim.compiler.jobs import MOST_RECORD_BYTES, SLACK, Address
from coralsim.compiler.memory.arena import Arena, Group, Member
from coralsim.compiler.memory.lifetimes import Lifetimes, lifetimes, overwritten
from coralsim.compiler.sizes import round_up
from coralsim.compiler.steps import Overlap, Step
from coralsim.config import Config, Region
from coralsim.engines.arbiter import stripe_of

Kind = Literal["arena", "data", "constants"]

ALIGNMENT = 32
"""As descriptors need."""
USUAL_NEAR_SHARE = 5 / 8
_MOST_SCRATCH, _LEAST_SCRATCH = 64 << 10, 4 << 10
# An input, an output or state keeps its place for good, so only a small one is worth that of the DTCM.
_DATA_SHARE = 16
# Other constants leave this much of a memory for the table of jobs, which is made last.
_TABLE_SHARE = 16
# Routines that outgrow a small ITCM lie in EXTMEM, and are known only once all else is placed.
_MOST_OVERLAID = 64 << 10


class OutOfMemory(Exception):
    """No memory of the machine has room for something."""


def padded(size: int) -> int:
    return round_up(size + SLACK, ALIGNMENT)


@dataclass(eq=False)
class Pool:
    """What lies under one symbol. An arena holds nothing between calls, and "data" is inputs, outputs and state."""

    kind: Kind
    region: Region
    size: int = 0
    offsets: dict[Storage, int] = field(default_factory=dict)


class Limits(NamedTuple):
    dtcm: int
    """The bytes of the DTCM that it may take."""
    dtcm_arena: int
    """The most of those that the arena may take."""
    dtcm_rest: int
    """And the most for all else."""
    written: int | None = None
    """A cap on the arenas and the data together."""
    shares_ends: bool = False
    """Whether inputs and outputs lie in the arena, where a call overwrites its inputs."""
    owns_dtcm: bool = False
    """Whether nothing else lies in the DTCM, so that it knows the banks."""
    has_far_ends: bool = False


def lifetimes_in(graph: Graph, steps: Sequence[Step], limits: Limits) -> Lifetimes:
    """The lifetimes of all that lies in an arena."""
    inputs, outputs = ([end.tensor.storage for end in ends] for ends in (graph.inputs, graph.outputs))
    lives = lifetimes(steps, inputs, outputs)
    apart = set() if limits.shares_ends else {*inputs, *outputs}
    return {each: life for each, life in lives.items() if each not in apart}


def _groups(steps: Sequence[Step], lives: Lifetimes) -> list[Group]:
    """An output that overwrites an input is in that input's group."""
    places = {each: Overlap(each) for each in lives}
    for output, (source, offset) in overwritten(steps, lives).items():
        places[output] = Overlap(places[source].input, places[source].offset + offset)
    starts: dict[Storage, dict[Storage, int]] = {}
    for storage, (first, offset) in places.items():
        starts.setdefault(first, {})[storage] = offset

    def member(storage: Storage, start: int) -> Member:
        return Member(storage, start, start + padded(storage.nbytes), [at for span in lives[storage] for at in span])

    def group(offsets: dict[Storage, int]) -> Group:
        lowest = min(offsets.values())
        return Group([member(storage, offset - lowest) for storage, offset in offsets.items()])

    return list(map(group, starts.values()))


class Layout:
    """`near_share` is the part of the DTCM that activations may take."""

    def __init__(self, graph: Graph, steps: Sequence[Step], config: Config, limits: Limits, near_share: float) -> None:
        self._config, self._limits = config, limits
        self._for_code = min(_MOST_OVERLAID, config.extmem.size // 4) if config.itcm.size < _MOST_OVERLAID else 0
        self._free = {
            config.dtcm: limits.dtcm,
            config.extmem: config.extmem.size - self._for_code,
            config.ddr: config.ddr.size,
        }
        self.is_banked: bool = limits.owns_dtcm and config["dtcm.banks"] > 1
        """If so the arena comes first in the DTCM."""
        self._free_rest = limits.dtcm_rest
        self._pools: dict[tuple[Kind, Region], Pool] = {}
        self._homes: dict[Storage, Pool] = {}
        self._arenas: dict[Region, Arena] = {}
        lives = lifetimes_in(graph, steps, limits)
        used = [end.tensor.storage for end in (*graph.inputs, *graph.outputs)]
        used += [each for step in steps for each in step.storages]
        for storage in sorted(dict.fromkeys(each for each in used if each not in lives), key=lambda each: each.nbytes):
            is_small = storage.nbytes <= limits.dtcm // _DATA_SHARE and self._free[config.dtcm] > limits.dtcm * 3 // 4
            self._add(storage, "data", self.region_for(storage.nbytes, is_far=limits.has_far_ends or not is_small))
        room = min(self._free[config.dtcm], limits.dtcm_arena) - padded(MOST_RECORD_BYTES) & -ALIGNMENT
        self._place_activations(steps, lives, max(int(room * near_share), room - _MOST_SCRATCH) if near_share else 0)
        written = sum(pool.size for pool in self._pools.values())
        self._scratch = self._pool("arena", config.dtcm)
        constants = {each.storage for step in steps for each in step.layer.reads if each.storage.is_constant}
        spare = room - self._scratch.size
        # A small DTCM serves better as room for tiles than as a home for some of the weights.
        beside_all = spare - sum(padded(each.nbytes) for each in constants) * 5 // 4 - limits.dtcm // _TABLE_SHARE
        scratch = beside_all if beside_all >= _LEAST_SCRATCH else min(spare, _MOST_SCRATCH)
        if limits.written is not None:
            scratch = max(0, min(scratch, limits.written - written - padded(MOST_RECORD_BYTES)))
        self.least_written = written
        """With no scratch at all."""
        self._scratch_end = self._scratch.size + scratch & -ALIGNMENT
        self._free[config.dtcm] -= scratch + padded(MOST_RECORD_BYTES)

    def _place_activations(self, steps: Sequence[Step], lives: Lifetimes, near_bytes: int) -> None:
        groups = _groups(steps, lives)
        for region, limit in (self._free | {self._config.dtcm: near_bytes}).items():
            arena = self._arenas[region] = Arena.packed(groups, len(steps), limit)
            pool, groups = self._pool("arena", region), arena.left_out
            pool.offsets = {e.storage: at + e.start for group, at in arena.offsets.items() for e in group.members}
            pool.size = arena.peak
            self._homes |= dict.fromkeys(pool.offsets, pool)
            self._free[region] -= arena.peak
        if groups:
            raise OutOfMemory

    @property
    def pools(self) -> list[Pool]:
        pools = [pool for pool in self._pools.values() if pool.size]
        return sorted(pools, key=lambda pool: not self.is_first(pool))

    def is_first(self, pool: Pool) -> bool:
        return self.is_banked and pool is self._scratch

    def gap_before(self, pool: Pool) -> int:
        """Where there is room, weights start a bank of their own: the matrix engine reads them beside activations."""
        dtcm = self._config.dtcm
        gap = -sum(each.size for each in self.pools if each.region == dtcm and each is not pool) % stripe_of(
            self._config
        )
        return (
            gap if self.is_banked and (pool.kind, pool.region) == ("constants", dtcm) and gap <= self._free[dtcm] else 0
        )

    def offset_of(self, storage: Storage) -> int | None:
        """Its offset in the DTCM's arena, if it lies there."""
        return self._scratch.offsets.get(storage)

    def free_span(self, step: int, nbytes: int) -> range:
        """Over which so much scratch may be spread. It leaves room for the table of jobs, if it can."""
        start, _ = self._arenas[self._config.dtcm].largest_gap(step, self._scratch_end)
        return range(start, max(start + nbytes, min(start + self.room(step), self._limits.dtcm * 3 // 4)))

    def in_use(self, step: int) -> int:
        """The bytes of activations during that step."""
        return sum(arena.in_use(step) for arena in self._arenas.values())

    def room(self, step: int) -> int:
        """The bytes of the DTCM that are free during that step."""
        return max(0, self._arenas[self._config.dtcm].largest_gap(step, self._scratch_end)[1] - SLACK)

    def scratch(self, step: int, nbytes: int) -> Address:
        return self._in_scratch(self.free_span(step, nbytes).start, nbytes)

    def record_buffer(self) -> Address | None:
        """A place in the DTCM for the present job, if the cap leaves room. No scratch may be asked for after it."""
        written = sum(pool.size for pool in self._pools.values() if pool.kind != "constants")
        if self._limits.written is not None and written + padded(MOST_RECORD_BYTES) > self._limits.written:
            return None
        return self._in_scratch(self._scratch.size, MOST_RECORD_BYTES)

    def _in_scratch(self, start: int, nbytes: int) -> Address:
        pool, storage = self._scratch, Storage("scratch", UINT8, nbytes)
        self._homes[storage], pool.offsets[storage] = pool, start
        pool.size = max(pool.size, start + padded(nbytes) * (nbytes > 0))
        return Address(storage)

    def reserve_for_code(self, nbytes: int) -> None:
        """Reserve SRAM for the routines that lie there, in place of what was kept for them."""
        self._free[self._config.extmem] += self._for_code - nbytes
        if self._free[self._config.extmem] < 0:
            raise OutOfMemory

    def bring_near(self, rows: Mapping[Storage, float], job_bytes: int, descriptor_bytes: int) -> None:
        """Constants move to the DTCM that no step has used, those first of which most `rows` are read for their size.

        Jobs and descriptors gain still more, so they keep their room. No scratch for a step may be asked for after it.
        """
        dtcm = self._config.dtcm
        self._free[dtcm] += self._scratch_end - self._scratch.size
        self._scratch_end = self._scratch.size
        room = min(self._free[dtcm], self._free_rest)
        room -= job_bytes * (job_bytes <= room) + 2 * descriptor_bytes
        for storage in sorted(rows, key=lambda each: -rows[each] / padded(each.nbytes)):
            if rows[storage] > 0 and (home := self._homes[storage]).region != dtcm and padded(storage.nbytes) <= room:
                del home.offsets[storage]
                room -= padded(storage.nbytes)
                self._add(storage, "constants", dtcm)
        for pool in self._pools.values():
            if pool.kind == "constants":
                *starts, size = accumulate((padded(each.nbytes) for each in pool.offsets), initial=0)
                self._free[pool.region] += pool.size - size
                pool.offsets, pool.size = dict(zip(pool.offsets, starts, strict=True)), size

    def regions_of(self, storages: Sequence[Storage]) -> list[Region]:
        """Where they are, or where they would go."""
        regions, taken = {}, Counter[Region]()
        for storage in dict.fromkeys(storages):
            home = self._homes.get(storage)
            regions[storage] = home.region if home else self.region_for(storage.nbytes, taken=taken)
            taken[regions[storage]] += 0 if home else padded(storage.nbytes)
        return [regions[each] for each in storages]

    def locate(self, storage: Storage, is_last: bool = False) -> tuple[Pool, int]:
        """A constant is placed when it is first asked for."""
        if storage not in self._homes:
            self._add(storage, "constants", self.region_for(storage.nbytes, is_last=is_last))
        return self._homes[storage], self._homes[storage].offsets[storage]

    def region_for(
        self, size: int, *, is_far: bool = False, is_last: bool = False, taken: Counter[Region] | None = None
    ) -> Region:
        for region, free in list(self._free.items())[is_far:]:
            free = min(free, self._free_rest) if region == self._config.dtcm else free
            free -= taken[region] if taken else 0
            kept = 0 if is_last or region == self._config.ddr else min(region.size // _TABLE_SHARE, free // 2)
            if padded(size) <= free - kept:
                return region
        raise OutOfMemory

    def _pool(self, kind: Kind, region: Region) -> Pool:
        return self._pools.setdefault((kind, region), Pool(kind, region))

    def _add(self, storage: Storage, kind: Kind, region: Region) -> None:
        pool, size = self._pool(kind, region), padded(storage.nbytes)
        self._homes[storage], pool.offsets[storage] = pool, pool.size
        pool.size += size
        self._free[region] -= size
        self._free_rest -= size * (region == self._config.dtcm)
