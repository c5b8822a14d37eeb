"""For each step, the kernel and the plan that are likely to be quickest."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import inf
from typing import NamedTuple

from coralsim.compiler.graph import Layer
from coralsim.compiler.jobs import Job, Routine
from coralsim.compiler.kernels import stages_of
from coralsim.compiler.memory import Layout
from coralsim.compiler.planning import Plan, Planner
from coralsim.compiler.stages import Stage
from coralsim.compiler.steps import Step
from coralsim.compiler.targets import Target
from coralsim.config import Region
from coralsim.errors import CoralsimError

_MOST_CHOICES = 8
# Estimates are not exact, so a plan within this ratio of the best is kept for tuning.
_WORTH_A_LOOK = 1.3


class Selected(NamedTuple):
    """A jump and a mark have no plan."""

    step: Step
    plan: Plan | None = None
    jobs: Sequence[Job] = ()
    choices: tuple[str, ...] = ()
    """The plans that are worth measuring, with the best estimate first."""


class Selector:
    def __init__(self, target: Target, dma: bool) -> None:
        self.target, self.planner = target, Planner(target, dma)
        self._stages, self._plans = cache(self._offered), cache(self._planned)

    def _offered(self, layer: Layer) -> list[tuple[float, Stage]]:
        stages = [(stage.cycles(stage.extents), stage) for stage in stages_of(layer, self.target)]
        return sorted(stages, key=lambda each: each[0])

    def _planned(self, layer: Layer, index: int, regions: tuple[Region, ...], room: int, within: float) -> list[Plan]:
        return self.planner.plans(self._stages(layer)[index][1], regions, room, within)

    def cycles(self, layer: Layer) -> float:
        """With all its operands in the DTCM."""
        return next((cycles for cycles, _ in self._stages(layer)), inf)

    def select(
        self, steps: Sequence[Step], layout: Layout, wanted: Mapping[int, str], cycles_per_byte: float
    ) -> list[Selected]:
        """A routine that no earlier step uses costs `cycles_per_byte`."""
        known: set[Routine] = set()

        def cost(plan: Plan) -> float:
            return plan.cycles + cycles_per_byte * sum(each.nbytes for each in {*plan.routines} - known)

        selected = []
        for index, step in enumerate(steps):
            if not step.layer.writes:
                selected.append(Selected(step))
                continue
            plans = sorted(self._candidates(step.layer, layout, layout.room(index), cycles_per_byte), key=cost)
            plan = next((each for each in plans if str(each) == wanted.get(step.position)), plans[0])
            plan = (
                plan.in_banks(layout.free_span(index, plan.scratch_bytes), layout.offset_of)
                if layout.is_banked
                else plan
            )
            jobs = plan.jobs(layout.scratch(index, plan.scratch_bytes))
            # In the order in which the planner was told where they would go.
            for operand in plan.stage.operands:
                if operand.use != "scratch":
                    layout.locate(operand.tensor.storage)
            known.update(job.routine for job in jobs)
            choices = dict.fromkeys(str(each) for each in plans if each.cycles < 2 * plan.cycles)
            selected.append(Selected(step, plan, jobs, tuple(choices)[:_MOST_CHOICES]))
        return selected

    def _candidates(self, layer: Layer, layout: Layout, room: int, cycles_per_byte: float) -> list[Plan]:
        plans: list[Plan] = []
        for index, (cycles, stage) in enumerate(self._stages(layer)):
            best = min((each.cycles for each in plans), default=inf)
            within = _WORTH_A_LOOK * best + cycles_per_byte * sum(each.nbytes for p in plans[:1] for each in p.routines)
            if cycles < within:
                regions = layout.regions_of([each.tensor.storage for each in stage.operands if each.use != "scratch"])
                places = [self.target.config.dtcm if e.use == "scratch" else regions.pop(0) for e in stage.operands]
                plans += self._plans(layer, index, tuple(places), room, within)[:3]
        if not plans:
            raise CoralsimError(f"no kernel can compute {layer.origin.operator} {layer.origin.name!r} on this machine")
        return plans
