"""One way to run a stage: what it costs, where its slots lie, and its jobs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, product
from math import prod

from coralsim.compiler.graph import Storage
from coralsim.compiler.jobs import Address, Job, Routine
from coralsim.compiler.planning.banks import Arranger, Banks
from coralsim.compiler.planning.estimate import Estimate
from coralsim.compiler.planning.nest import Buffer, Nest, Task, Work
from coralsim.compiler.planning.rivalries import Item
from coralsim.compiler.planning.tiling import Route, Tiling
from coralsim.compiler.planning.unrolling import Unroller
from coralsim.compiler.sizes import ROW_BYTES
from coralsim.compiler.targets.movers import Move

# For each layer of a model, which keeps the search for banks to a few milliseconds.
_COMPARISONS = 2500


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Tiling):
    cycles: float
    outer_cycles: float
    """The part of `cycles` that it would not take with all operands in the DTCM."""
    arranged: Mapping[Item, int] | None = None
    """The offset of each slot in the scratch, unless they follow each other."""

    def __str__(self) -> str:
        """It names the choice in reports and tuning results."""
        words = [self.stage.kernel]
        if self.order:
            order = "" if list(self.order) == sorted(self.order) else f" in the order {''.join(map(str, self.order))}"
            words.append(f"tiles of {'x'.join(map(str, self.tile))}{order}")
        words += [f"by {self.target.dma.name}"] * bool(self.uses_dma and self.target.dma.name)
        words += [f"{each.buffer.name} {each.way}" for each in self.routes if each.task]
        return ", ".join(words)

    @property
    def uses_dma(self) -> bool:
        return bool(self.nest.transfers)

    @property
    def scratch_bytes(self) -> int:
        return max((offset + self._sizes[item] for item, offset in self._offsets.items()), default=0)

    @property
    def moved_bytes(self) -> int:
        return sum(times * load.nbytes for _, times, load in self._loads())

    @cached_property
    def routines(self) -> tuple[Routine, ...]:
        """All that its jobs may name."""
        found, core, dma = list(self.stage.routines), self.target.core, self.target.dma
        for route, _, load in self._loads():
            load = route.parts.for_dma(load) if route.by_dma else load
            found += dma.routines(load) if route.by_dma else ()
            found += core.routines(load) if route.core_is_sooner or not (route.by_dma and dma.takes(load)) else ()
        return tuple(dict.fromkeys(found))

    def jobs(self, scratch: Address) -> list[Job]:
        """It has `scratch_bytes` from there on. When the jobs end, all transfers have."""
        if not self.routes:
            return list(self.stage.jobs(self.stage.extents, [each.tensor for each in self.stage.operands]))
        return Unroller(self, {item: scratch.plus(offset) for item, offset in self._offsets.items()}).jobs()

    def in_banks(self, scratch: range, offset_of: Callable[[Storage], int | None]) -> "Plan":
        """This plan with its slots placed for the matrix engine, given the free and the known offsets in the DTCM."""
        if not (use := self.stage.engine):
            return self
        slots, buffers, fixed = dict(self.slots), {each.name: each for each in self.slots}, dict[Item, range]()
        for name, tensor, *_ in self.stage.operands:
            if name in (use.a, use.b, use.sums) and name not in buffers:
                slots[buffers.setdefault(name, Buffer(name, tensor.nbytes, 0))] = 1
                if (offset := offset_of(tensor.storage)) is not None:
                    fixed[buffers[name], 0] = range(offset + tensor.extent.start, offset + tensor.extent.stop)

        def on_engine(task: Task) -> Task:
            cycles, reads, writes = (
                task.work.cycles,
                (buffers[use.a], buffers[use.b]),
                (buffers[use.sums], *task.writes),
            )
            work = Work(cycles, reading=use.reading * cycles, accesses=use.writing * cycles)
            return Task(task.name, "engine", task.depth, reads, writes, work)

        nest = Nest(self.nest.tiles, [each if each.is_copy else on_engine(each) for each in self.nest.tasks])
        within = range(scratch.start, scratch.stop, ROW_BYTES)
        arranger = Arranger(self._sizes, within, Banks(self.target.config), Estimate(nest, slots), fixed)
        offsets = arranger.banked(_COMPARISONS)[0]
        return replace(self, arranged={item: offset - scratch.start for item, offset in offsets.items()})

    @cached_property
    def _sizes(self) -> dict[Item, int]:
        return {(each.buffer, slot): each.buffer.nbytes for each in self.routes for slot in range(each.slots)}

    @property
    def _offsets(self) -> Mapping[Item, int]:
        return self.arranged or dict(zip(self._sizes, accumulate(self._sizes.values(), initial=0), strict=False))

    def _loads(self) -> Iterator[tuple[Route, int, Move]]:
        """For each operand that is moved, and each shape of tile: how often, and its load."""
        extents = self.stage.extents
        for route in (each for each in self.routes if each.task):
            cut = self.order[: route.buffer.depth]
            sizes = [
                [(size, extent // size), (extent % size, 1)] if axis in cut else [(size, 1)]
                for axis, (extent, size) in enumerate(zip(extents, self.tile, strict=True))
            ]
            for shape, times in (zip(*kind, strict=True) for kind in product(*sizes)):
                if all(shape):
                    yield route, prod(times), route.parts.typical_load(self.tile, extents, shape)
