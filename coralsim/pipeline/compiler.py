"""A loop, handed to the planner as a nest of tasks, and the passes that come of it."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property

from coralsim.compiler.planning.estimate import Estimate
from coralsim.compiler.planning.nest import Buffer, Nest, Task
from coralsim.compiler.planning.schedule import Schedule
from coralsim.compiler.targets import target_of
from coralsim.config import Config, load_config
from coralsim.pipeline.code.copies import CoreCopy, DmaCopy
from coralsim.pipeline.code.emit import Emitter
from coralsim.pipeline.code.products import EngineProduct, KernelProduct
from coralsim.pipeline.code.statement import StatementCode
from coralsim.pipeline.code.vector import VectorCode
from coralsim.pipeline.language.loop import Loop
from coralsim.pipeline.language.statements import Copy, Kernel, Matmul, Statement
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import tensor_sections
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
        tensor_sections(loop.tensors, self.config)
        steps = self._steps = Steps(loop)
        self.slots = assign_slots(steps, slots, self._target)
        self._unusable = unusable_slots(slots, self._target)
        self._fit = fit(steps, self.slots.counts, self._target, placement, chains, strict)
        self._buffers = {each: Buffer(each.name, each.size, steps.depth[each]) for each in steps.buffers}
        self._costs = {code: code.cost() for code in map(self._code_for, steps.statements)}
        self._codes = {self._task_for(code): code for code in self._costs}
        nest = Nest([axis.tiles for axis in steps.axes], list(self._codes))
        counts = {self._buffers[each]: count for each, count in self._fit.counts.items()}
        self._model = Estimate(nest, counts, self._fit.ring, preload)
        self.preload = self._model.preload

    def _code_for(self, statement: Statement) -> StatementCode[Statement]:
        kinds: dict[type, Callable[..., StatementCode[Statement]]] = {
            Copy: DmaCopy if self._target.dma.counts_starts else CoreCopy,
            Matmul: EngineProduct if "matrix engine" in self._target.multipliers else KernelProduct,
            Kernel: VectorCode,
        }
        return kinds[type(statement)](statement, self._steps, self._target, self._fit.room)

    def _task_for(self, code: StatementCode[Statement]) -> Task:
        statement, steps = code.statement, self._steps
        buffers, reads = tuple(self._buffers[each] for each in statement.buffers), len(statement.reads)
        task = Task(
            str(statement), code.unit, steps.depth[statement], buffers[:reads], buffers[reads:], self._costs[code].work
        )
        task.is_late = statement in steps.late
        if isinstance(statement, Copy):
            task.is_copy, task.fills = True, statement.is_padded
        return task

    @cached_property
    def plan(self) -> Plan:
        scratch_bytes = max(code.scratch_bytes for code in self._costs)
        return plan_addresses(self._fit, self._model, scratch_bytes, self._target, self._placement)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self._model.nest, self._model.slots, self.preload)

    @cached_property
    def assembly(self) -> str:
        emitter = Emitter(self._steps, self._codes, self._fit.counts, self.plan, self.schedule)
        return spell_for_clang(emitter.assembly(), self.config)

    @property
    def dtcm_bytes(self) -> int:
        return sum(self.plan.sizes.values())

    @property
    def placed_estimate(self) -> float:
        """As `estimate`, with the conflicts of its placement."""
        return self.plan.estimate

    @property
    def slot_counts(self) -> dict[str, int]:
        """By buffer, after any overflow."""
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
        for code, cost in self._costs.items():
            busy[code.resource] += cost.least
        return max(busy.values())

    @cached_property
    def estimate(self) -> float:
        """The cost model's guess at the cycles without bank conflicts. It is quick, and good only for ranking."""
        return self._model.cycles()
