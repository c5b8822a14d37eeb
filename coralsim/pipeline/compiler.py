"""The four passes, in order."""

import os
from collections.abc import Mapping
from functools import cached_property

from coralsim.config import Config, load_config
from coralsim.pipeline.code.emit import Emitter
from coralsim.pipeline.cost.estimate import Estimate
from coralsim.pipeline.cost.work import lower_bound, work_of
from coralsim.pipeline.language.loop import Loop
from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.storage import tensor_sections
from coralsim.pipeline.placing.plan import Plan, fit, plan_addresses
from coralsim.pipeline.placing.slots import DEFAULT_SLOTS, SlotRequest, assign_slots, unusable_slots
from coralsim.pipeline.scheduling.schedule import Schedule, schedule_loop
from coralsim.pipeline.targets import target_of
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
        self._nest = Nest(loop)
        self.slots = assign_slots(self._nest, slots, self._target)
        self._unusable = unusable_slots(slots, self._target)
        self._fit = fit(self._nest, self.slots.counts, self._target, placement, chains, strict)
        self._work = {each: work_of(each, self._nest, self._target) for each in self._nest.statements}
        self._model = Estimate(self._nest, self._work, self._fit.counts, self._fit.ring, preload, self._target)
        self.preload = self._model.preload

    @cached_property
    def plan(self) -> Plan:
        return plan_addresses(self._nest, self._fit, self._model, self._target, self._placement)

    @cached_property
    def schedule(self) -> Schedule:
        return schedule_loop(self._nest, self._fit.counts, self.preload, self._target.has_engines)

    @cached_property
    def assembly(self) -> str:
        emitter = Emitter(self._nest, self._fit.counts, self.plan, self.schedule, self._target)
        return spell_for_clang(emitter.assembly(), self.config)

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
        return sum(work.macs for work in self._work.values())

    @property
    def lower_bound(self) -> int:
        """The roofline: no run on this machine takes fewer cycles, whatever the slots, placement or schedule."""
        return lower_bound(self._work, self._target)

    @cached_property
    def estimate(self) -> float:
        """The cost model's guess at the cycles without bank conflicts. It is quick, and good only for ranking."""
        return self._model.cycles()
