"""One way to run a stage, and its jobs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, product
from math import prod
from typing import NamedTuple

from coralsim.compiler.graph import Shape, Storage, Tensor
from coralsim.compiler.jobs import Address, Job, Routine
from coralsim.compiler.planning.actions import Issue
from coralsim.compiler.planning.banks import Arranger, Banks
from coralsim.compiler.planning.estimate import Estimate
from coralsim.compiler.planning.nest import Buffer, Nest, Task, Work
from coralsim.compiler.planning.parts import Parts
from coralsim.compiler.planning.rivalries import Item
from coralsim.compiler.planning.schedule import Schedule
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Move, Target
from coralsim.compiler.targets.movers import ROW_BYTES

# For each layer of a model, which keeps the search for banks to a few milliseconds.
_COMPARISONS = 2500


class Route(NamedTuple):
    """How an operand passes through the DTCM. Scratch has no `task`."""

    buffer: Buffer
    slots: int
    task: Task | None
    core_is_sooner: bool = False
    """Whether the core moves a tile that would otherwise be waited for."""

    @property
    def by_dma(self) -> bool:
        return self.task is not None and self.task.unit == "dma"


@dataclass(frozen=True, eq=False)
class Plan:
    stage: Stage
    cycles: float
    outer_cycles: float
    """The part of `cycles` that it would not take with all operands in the DTCM."""
    target: Target = field(repr=False)
    tile: Shape
    order: Shape
    """The axes that are cut, outermost first."""
    nest: Nest = field(repr=False)
    parts: Sequence[Parts] = field(repr=False)
    routes: Sequence[Route | None] = field(repr=False)
    """None for an operand that is used where it lies."""
    arranged: Mapping[Item, int] | None = field(default=None, repr=False)
    """The offset of each slot in the scratch, unless they follow each other."""

    def __str__(self) -> str:
        """It names the choice in reports and tuning results."""
        words = [self.stage.kernel]
        if self.order:
            order = "" if list(self.order) == sorted(self.order) else f" in the order {''.join(map(str, self.order))}"
            words.append(f"tiles of {'x'.join(map(str, self.tile))}{order}")
        words += [f"by {self.target.dma.name}"] * bool(self.uses_dma and self.target.dma.name)
        moved = [route for route in self.routes if route and route.task]
        return ", ".join(
            words + [f"{each.buffer.name} {'overlapped' if each.slots > 1 else 'copied'}" for each in moved]
        )

    @property
    def uses_dma(self) -> bool:
        return any(route and route.by_dma for route in self.routes)

    @property
    def scratch_bytes(self) -> int:
        return max((offset + item[0].nbytes for item, offset in self.offsets.items() if item), default=0)

    @property
    def offsets(self) -> Mapping[Item, int]:
        return self.arranged or dict(zip(self._sizes, accumulate(self._sizes.values(), initial=0), strict=False))

    @property
    def _sizes(self) -> dict[Item, int]:
        return {(each.buffer, slot): each.buffer.nbytes for each in self.routes if each for slot in range(each.slots)}

    def in_banks(self, scratch: range, offset_of: Callable[[Storage], int | None]) -> "Plan":
        """The same with its slots placed for the matrix engine, given the free and the known offsets in the DTCM."""
        if not (use := self.stage.engine):
            return self
        slots = {route.buffer: route.slots for route in self.routes if route}
        buffers, fixed = {each.name: each for each in slots}, dict[Item, range]()
        for name, tensor, *_ in self.stage.operands:
            if name in (use.a, use.b) and name not in buffers:
                slots[buffers.setdefault(name, Buffer(name, tensor.nbytes, 0))] = 1
                if (offset := offset_of(tensor.storage)) is not None:
                    fixed[buffers[name], 0] = range(offset + tensor.extent.start, offset + tensor.extent.stop)

        def on_engine(task: Task) -> Task:
            cycles = task.work.cycles
            work = Work(cycles, reading=use.reading * cycles, accesses=use.writing * cycles)
            return Task(
                task.name,
                "engine",
                task.depth,
                (buffers[use.a], buffers[use.b]),
                (buffers[use.sums], *task.writes),
                work,
            )

        nest = Nest(self.nest.tiles, [each if each.is_copy else on_engine(each) for each in self.nest.tasks])
        within = range(scratch.start, scratch.stop, ROW_BYTES)
        arranger = Arranger(self._sizes, within, Banks(self.target.config), Estimate(nest, slots), fixed)
        offsets = arranger.banked(_COMPARISONS)[0]
        return replace(self, arranged={item: offset - scratch.start for item, offset in offsets.items()})

    @property
    def moved_bytes(self) -> int:
        return sum(times * load.nbytes for _, times, load, _ in self._loads)

    @cached_property
    def routines(self) -> tuple[Routine, ...]:
        """All that its jobs may name."""
        found, core, dma = list(self.stage.routines), self.target.core, self.target.dma
        for route, _, load, widened in self._loads:
            by_dma = route.by_dma and dma.takes(widened)
            found += dma.routines(widened) if route.by_dma else ()
            found += core.routines(widened if route.by_dma else load) if route.core_is_sooner or not by_dma else ()
        return tuple(dict.fromkeys(found))

    @cached_property
    def _loads(self) -> list[tuple[Route, int, Move, Move]]:
        """For each operand that is moved and each shape of tile: how often, and its load by the core and by a DMA."""
        found = []
        for parts, route in zip(self.parts, self.routes, strict=True):
            if route and route.task:
                sizes = [
                    [(size, extent // size), (extent % size, 1)]
                    if axis in self.order[: route.buffer.depth]
                    else [(size, 1)]
                    for axis, (extent, size) in enumerate(zip(self.stage.extents, self.tile, strict=True))
                ]
                for kind in product(*sizes):
                    shape, times = zip(*kind, strict=True)
                    if all(shape):
                        found.append((route, prod(times), *parts.typical_loads(self.tile, self.stage.extents, shape)))
        return found

    def jobs(self, scratch: Address) -> list[Job]:
        """It has `scratch_bytes` from there on. When the jobs end, all transfers have."""
        if not any(self.routes):
            return list(self.stage.jobs(self.stage.extents, [each.tensor for each in self.stage.operands]))
        return _Unroller(self, scratch).jobs()


class _Unroller:
    """It follows the schedule. Transfers gather in a batch, which starts when a kernel does or when one is needed."""

    def __init__(self, plan: Plan, scratch: Address) -> None:
        self._plan, self._nest, self._target = plan, plan.nest, plan.target
        self._routes = [(parts, route) for parts, route in zip(plan.parts, plan.routes, strict=True) if route]
        self._slots = {item: scratch.plus(offset) for item, offset in plan.offsets.items()}
        self._turns = dict.fromkeys(self._nest.tasks, 0)
        # A number stands for the start of that batch.
        self._items: list[Job | int] = []
        self._batches: list[list[Move]] = []
        self._gathered: dict[Address, tuple[Move, Route]] = {}
        self._running: set[Address] = set()

    def jobs(self) -> list[Job]:
        routes = {route.task: (parts, route) for parts, route in self._routes}
        for action in Schedule.of(self._nest, {route.buffer: route.slots for _, route in self._routes}):
            # Batches end later than single transfers would, so it finds its own waits.
            if not isinstance(action, Issue):
                continue
            step = self._turns[action.task] * self._nest.period(action.task)
            self._turns[action.task] += 1
            if action.task.is_copy:
                self._copy(*routes[action.task], step)
            else:
                self._compute(step)
        self._await([*self._gathered, *self._running])
        starts = self._target.dma.starts(self._batches)
        return [job for item in self._items for job in (starts[item] if isinstance(item, int) else [item])]

    def _tile_at(self, step: int) -> tuple[Shape, Shape]:
        """Where it starts, and its shape."""
        plan = self._plan
        start = [0] * len(plan.tile)
        for axis, tiles in zip(reversed(plan.order), reversed(self._nest.tiles), strict=True):
            step, index = divmod(step, tiles)
            start[axis] = index * plan.tile[axis]
        return tuple(start), tuple(map(min, plan.tile, map(int.__sub__, plan.stage.extents, start)))

    def _load(self, parts: Parts, route: Route, step: int) -> tuple[Tensor, Move]:
        part = parts.at_home(*self._tile_at(step))
        slot = self._slots[route.buffer, step // self._nest.period(route.buffer) % route.slots]
        load = parts.layout(self._plan.tile).load(part, slot)
        return part, parts.for_dma(load) if route.by_dma else load

    def _copy(self, parts: Parts, route: Route, step: int) -> None:
        assert route.task
        load = self._load(parts, route, step)[1]
        move = load if route.task.is_load else load.reversed()
        if route.by_dma and self._target.dma.takes(move):
            self._gathered[load.destination] = move, route
        else:
            self._await([load.destination])
            self._items += self._target.core.jobs(move)

    def _compute(self, step: int) -> None:
        plan, (start, shape) = self._plan, self._tile_at(step)
        tensors, places = [], {}
        for parts, route in zip(plan.parts, plan.routes, strict=True):
            if route:
                part, load = self._load(parts, route, step)
                # The kernel is given a storage of the right type, which stands for the slot.
                places[slot := Storage("slot", part.dtype, route.buffer.nbytes)] = load.destination
                tensors.append(parts.layout(plan.tile).copy_of(part, load, slot))
            else:
                tensors.append(parts.at_home(start, shape))
        self._await(places.values())
        self._start()
        stage = plan.stage
        if stage.partial_jobs and shape[-1] < stage.extents[-1]:
            jobs = stage.partial_jobs(shape, tensors, not start[-1], start[-1] + shape[-1] == stage.extents[-1])
        else:
            jobs = stage.jobs(shape, tensors)
        for routine, values in jobs:
            words = [
                places[word.storage].plus(word.offset) if isinstance(word, Address) and word.storage in places else word
                for word in values
            ]
            self._items.append(Job(routine, tuple(words)))

    def _await(self, slots: Iterable[Address]) -> None:
        """Until no transfer is left for any of these."""
        slots = list(slots)
        must_wait = not self._running.isdisjoint(slots)
        for slot in slots:
            if slot in self._gathered and self._gathered[slot][1].core_is_sooner:
                self._items += self._target.core.jobs(self._gathered.pop(slot)[0])
        if not self._gathered.keys().isdisjoint(slots):
            later = {slot: self._gathered.pop(slot) for slot in list(self._gathered) if slot not in slots}
            self._start()
            self._gathered, must_wait = later, True
        if must_wait:
            self._items += self._target.dma.wait
            self._running = set()

    def _start(self) -> None:
        if self._gathered:
            self._items.append(len(self._batches))
            self._batches.append([move for move, _ in self._gathered.values()])
            self._running, self._gathered = set(self._gathered), {}
