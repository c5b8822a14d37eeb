"""From the schedule of a tiling to its jobs."""

from collections.abc import Collection, Mapping
from functools import cache

from coralsim.compiler.graph import Shape, Storage, Tensor
from coralsim.compiler.jobs import Address, Job
from coralsim.compiler.planning.actions import Issue
from coralsim.compiler.planning.rivalries import Item
from coralsim.compiler.planning.tiling import Route, Tiling
from coralsim.compiler.sizes import ROW_BYTES
from coralsim.compiler.stages import Preparation
from coralsim.compiler.targets.movers import Move


class Unroller:
    """Transfers gather in a batch, which starts when a kernel does, or when one of them is needed."""

    def __init__(self, tiling: Tiling, slots: Mapping[Item, Address]) -> None:
        self._tiling, self._slots, self._nest, self._target = tiling, slots, tiling.nest, tiling.target
        self._routes = {route.parts: route for route in tiling.routes}
        # Like tiles have like jobs, so the kernel is asked only once for each kind, with these in place of memory.
        self._stand_ins = [Storage(each.operand.name, each.tensor.dtype, 0) for each in tiling.parts]
        self._kernel_jobs = cache(self._ask_kernel)
        self._last_start: Shape | None = None
        # A number stands for the start of that batch.
        self._items: list[Job | int] = []
        self._batches: list[list[Move]] = []
        self._gathered: dict[Address, tuple[Move, Route]] = {}
        self._running: set[Address] = set()

    def jobs(self) -> list[Job]:
        routes, turns = {route.task: route for route in self._tiling.routes}, dict.fromkeys(self._nest.tasks, 0)
        # A batch ends later than its single transfers would, so the waits are found here.
        for action in self._tiling.schedule:
            if isinstance(action, Issue):
                step = turns[action.task] * self._nest.period(action.task)
                turns[action.task] += 1
                self._copy(routes[action.task], step) if action.task.is_copy else self._compute(step)
        self._await([*self._gathered, *self._running])
        starts = self._target.dma.starts(self._batches)
        return [job for item in self._items for job in (starts[item] if isinstance(item, int) else [item])]

    def _load(self, route: Route, part: Tensor, step: int) -> Move:
        slot = self._slots[route.buffer, step // self._nest.period(route.buffer) % route.slots]
        load = route.parts.layout(self._tiling.tile).load(part, slot)
        return route.parts.for_dma(load) if route.by_dma else load

    def _copy(self, route: Route, step: int) -> None:
        load = self._load(route, route.parts.at_home(*self._tiling.tile_at(step)), step)
        move = load if route.parts.operand.use == "read" else load.reversed()
        if route.by_dma and self._target.dma.takes(move):
            self._gathered[load.destination] = move, route
        else:
            self._await([load.destination])
            self._items += self._target.core.jobs(move)

    def _compute(self, step: int) -> None:
        tiling, (start, shape) = self._tiling, self._tiling.tile_at(step)
        tensors, places, slots, late = [], dict[Storage, Address](), [], dict[Storage, Address]()
        for parts, stand_in in zip(tiling.parts, self._stand_ins, strict=True):
            part = parts.at_home(start, shape)
            if route := self._routes.get(parts):
                load = self._load(route, part, step)
                tensors.append(parts.layout(tiling.tile).copy_of(part, load, stand_in))
                places[stand_in] = load.destination
                if parts.operand.is_late:
                    late[stand_in] = load.destination
                else:
                    slots.append(load.destination)
            else:
                early = part.offset % (ROW_BYTES // part.dtype.itemsize)
                tensors.append(Tensor(stand_in, part.shape, part.strides, early))
                places[stand_in] = Address.of(part).plus(-early * part.dtype.itemsize)
        self._await(slots)
        # Transfers for later tiles would hold up the late operands, and so start only when those have arrived.
        self._start(late.values() or self._gathered)
        for routine, values in self._kernel_jobs(shape, tuple(tensors), self._ends(start, shape), self._due(start)):
            if late and any(isinstance(word, Address) and word.storage in late for word in values):
                self._await(late.values())
                self._start(self._gathered)
                late = {}
            words = [
                places[word.storage].plus(word.offset) if isinstance(word, Address) and word.storage in places else word
                for word in values
            ]
            self._items.append(Job(routine, tuple(words)))
        self._last_start = start

    def _ends(self, start: Shape, shape: Shape) -> tuple[bool, bool]:
        """Whether the tile is the first and the last of its sum."""
        stage = self._tiling.stage
        return (not start[-1], start[-1] + shape[-1] == stage.extents[-1]) if stage.partial_jobs else (True, True)

    def _due(self, start: Shape) -> tuple[Preparation, ...]:
        last, preparations = self._last_start, self._tiling.stage.preparations
        return tuple(each for each in preparations if not last or any(start[axis] != last[axis] for axis in each.axes))

    def _ask_kernel(
        self, shape: Shape, tensors: tuple[Tensor, ...], ends: tuple[bool, bool], due: tuple[Preparation, ...]
    ) -> list[Job]:
        stage, preparing = self._tiling.stage, [job for each in due for job in each.jobs(shape, tensors, ends[0])]
        if stage.partial_jobs and not all(ends):
            return [*preparing, *stage.partial_jobs(shape, tensors, *ends)]
        return [*preparing, *stage.jobs(shape, tensors)]

    def _await(self, slots: Collection[Address]) -> None:
        """Until no transfer is left for any of these."""
        must_wait = not self._running.isdisjoint(slots)
        for slot in slots:
            if slot in self._gathered and self._gathered[slot][1].core_is_sooner:
                self._items += self._target.core.jobs(self._gathered.pop(slot)[0])
        if not self._gathered.keys().isdisjoint(slots):
            self._start(slots)
            must_wait = True
        if must_wait:
            self._items.append(self._target.dma.wait)
            self._running = set()

    def _start(self, slots: Collection[Address]) -> None:
        """The transfers that have gathered for these."""
        if due := [slot for slot in self._gathered if slot in slots]:
            self._items.append(len(self._batches))
            self._batches.append([self._gathered.pop(slot)[0] for slot in due])
            self._running = set(due)
