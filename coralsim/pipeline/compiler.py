"""A loop, handed to the planner as a nest of tasks, and the passes that come of it."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from coralsim.compiler.jobs import SLACK
from coralsim.compiler.planning.estimate import Estimate
from coralsim.compiler.planning.nest import Buffer, Nest, Task
from coralsim.compiler.planning.schedule import Schedule
from coralsim.compiler.targets import target_of
from coralsim.compiler.targets.dma import RingDma
from coralsim.config import Config, load_config
from coralsim.errors import CoralsimError
from coralsim.pipeline.code.control import Control
from coralsim.pipeline.code.copies import CopyCode
from coralsim.pipeline.code.products import EngineProduct, KernelProduct
from coralsim.pipeline.code.source import source
from coralsim.pipeline.code.statement import Context, StatementCode
from coralsim.pipeline.code.vector import VectorCode
from coralsim.pipeline.code.writer import SPARE, STATE, Shared
from coralsim.pipeline.language.loop import Loop
from coralsim.pipeline.language.statements import Copy, Kernel, Matmul, Statement
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import tensor_regions
from coralsim.pipeline.placing.in_place import needless_copies
from coralsim.pipeline.placing.plan import Plan, fit, plan_addresses
from coralsim.pipeline.placing.slots import DEFAULT_SLOTS, SlotRequest, assign_slots, unusable_slots
from coralsim.program.portable import spell_for_clang

MachineName = str | os.PathLike[str] | Config | None


class Pipeline:
    """A loop, compiled for a machine. `slots`, `plan`, `schedule` and `assembly` are the passes, and each prints.

    Whether it fits is settled at once, and the rest is worked out when it is first asked for.
    """

    def __init__(
        self,
        loop: Loop,
        machine: MachineName = None,
        settings: Mapping[str, object] | None = None,
        *,
        slots: SlotRequest = DEFAULT_SLOTS,
        placement: str = "banked",
        preload: bool | None = None,
        chains: bool = True,
        strict: bool = False,
    ) -> None:
        self.loop = loop
        self.config = load_config(machine, settings)
        self._target = target_of(self.config)
        self._placement = placement
        regions, steps = tensor_regions(loop.tensors, self.config), Steps(loop)
        self.slots = assign_slots(steps, slots, self._target)
        self._unusable = unusable_slots(slots, self._target)
        self._fit = fit(steps, self.slots.counts, self._target, placement, chains, strict)
        dma = RingDma(self.config, self._fit.ring, STATE, SPARE) if self._target.dma.counts_starts else None
        context = Context(steps, self._target, regions, dma, self._fit.room)
        self._left_out = [] if dma else _copies_to_leave_out(context)
        in_place = {copy.in_dtcm.storage: copy.in_dram.storage for copy in self._left_out}
        self._context = context._replace(in_place=in_place, room=context.room + sum(each.size for each in in_place))
        self._buffers = {e: Buffer(e.name, e.size, steps.depth[e]) for e in steps.buffers if e not in in_place}
        codes = [self._code_for(each) for each in steps.statements if each not in self._left_out]
        self._costs = {code: code.cost() for code in codes}
        self._codes = {self._task_for(code): code for code in codes}
        nest = Nest([axis.tiles for axis in steps.axes], list(self._codes))
        counts = {buffer: self._fit.counts[each] for each, buffer in self._buffers.items()}
        self._model = Estimate(nest, counts, self._fit.ring, preload)
        self.preload = self._model.preload

    def _code_for(self, statement: Statement) -> StatementCode[Statement]:
        kinds: dict[type, Callable[..., StatementCode[Statement]]] = {
            Copy: CopyCode,
            Matmul: EngineProduct if "matrix engine" in self._target.multipliers else KernelProduct,
            Kernel: VectorCode,
        }
        return kinds[type(statement)](statement, self._context)

    def _task_for(self, code: StatementCode[Statement]) -> Task:
        statement, steps, cost = code.statement, self._context.steps, self._costs[code]
        reads, writes = (
            tuple(self._buffers[each] for each in storages if each in self._buffers)
            for storages in (statement.reads, [statement.output.storage])
        )
        task = Task(str(statement), cost.unit, steps.depth[statement], reads, writes, cost.work)
        task.is_late = statement in steps.late
        if isinstance(statement, Copy):
            task.is_copy, task.fills = True, statement.is_padded
        return task

    @cached_property
    def plan(self) -> Plan:
        scratch_bytes = max(code.scratch_bytes for code in self._costs)
        plan = plan_addresses(self._fit, self._model, scratch_bytes, self._target, self._placement)
        left_out = [f"{copy.in_dtcm} needs no slot: {copy.in_dram} is used in its place" for copy in self._left_out]
        return replace(plan, remarks=plan.remarks + left_out)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self._model.nest, self._model.slots, self.preload)

    @cached_property
    def assembly(self) -> str:
        shared = Shared()
        routines = Control(self._context, self._codes, self._fit.counts, shared).routines(self.schedule)
        return spell_for_clang(source(self._context, self.plan, routines, shared), self.config)

    @property
    def dtcm_bytes(self) -> int:
        return sum(self.plan.sizes.values())

    @property
    def placed_estimate(self) -> float:
        """As `estimate`, with the conflicts of its placement."""
        return self.plan.estimate

    @property
    def slot_counts(self) -> dict[str, int]:
        """The slots of each buffer, after any were given up for lack of room."""
        return {buffer.name: count for buffer, count in self._fit.counts.items()}

    @property
    def notes(self) -> list[str]:
        """What was asked for and given up."""
        return self._fit.notes + self._unusable

    @property
    def macs(self) -> int:
        return sum(cost.macs for cost in self._costs.values())

    @property
    def lower_bound(self) -> int:
        """The roofline: no run on this machine takes fewer cycles, whatever the slots, placement or schedule."""
        busy = Counter[str]()
        for cost in self._costs.values():
            busy[cost.resource] += cost.least
        return max(busy.values())

    @cached_property
    def estimate(self) -> float:
        """The cost model's guess at the cycles without bank conflicts. It is quick, and good only for ranking."""
        return self._model.cycles()


def _copies_to_leave_out(context: Context) -> list[Copy]:
    """A product's plan copies what pays, by any mover. A vector statement gains only from a DMA's copy.

    Kernels load past their operands, so there are none if the tensors would have to move to make room for that.
    """
    target = context.target
    with suppress(CoralsimError):
        if tensor_regions(context.steps.loop.tensors, target.config, SLACK) == context.regions:
            pairs = needless_copies(context.steps)
            return [e for e, user in pairs if isinstance(user, Matmul) or CopyCode(e, context).mover is target.core]
    return []
