"""For each step, the kernel and the plan that are likely to be quickest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from math import inf
from typing import NamedTuple

from coralsim.compiler.graph import Gather, Layer, Storage
from coralsim.compiler.graph.expression import UINT8
from coralsim.compiler.jobs import Address, Job, Routine, Table
from coralsim.compiler.kernels import general, outdoes_general, stages_of
from coralsim.compiler.memory import Layout, padded
from coralsim.compiler.planning import Plan, Planner
from coralsim.compiler.repeats import Repeats, Substitutes, relocated
from coralsim.compiler.sizes import ROOMY_ITCM, ROW_BYTES
from coralsim.compiler.stages import Stage
from coralsim.compiler.steps import Step
from coralsim.compiler.targets import Target
from coralsim.config import Region
from coralsim.errors import CoralsimError

_MOST_CHOICES = 8
_BYTES_PER_STEP = 12
# Estimates are not exact, so a plan within this ratio of the best is kept for tuning.
_WORTH_A_LOOK = 1.3
_LITTLE_ROOM = 4096
_SCRATCH = Storage("scratch", UINT8, 0)


class Selected(NamedTuple):
    """A jump and a mark have no plan. A repeated layer has that of the first, whose storages the plan names."""

    step: Step
    plan: Plan | None = None
    jobs: Sequence[Job] = ()
    choices: tuple[str, ...] = ()
    """The plans that are worth measuring, with the best estimate first."""
    ddr_bytes: int = 0
    """The least that it reads from DDR: each operand that lies there, once."""


class Selector:
    def __init__(self, target: Target, dma: bool) -> None:
        self.target, self.planner = target, Planner(target, dma)
        self._stages, self._plans = cache(self._offered), cache(self._planned)
        self._repeats, self._jobs = Repeats(), cache(lambda plan: plan.jobs(Address(_SCRATCH)))
        self._rows_awaited = cache(_rows_awaited)

    def _offered(self, layer: Layer, is_spare: bool) -> list[tuple[float, Stage]]:
        """The stages on offer, with their estimates. The spare ones are the general kernel's."""
        stages = general.offer(layer, self.target) if is_spare else stages_of(layer, self.target)
        return sorted(((stage.cycles(stage.extents), stage) for stage in stages), key=lambda each: each[0])

    def _planned(
        self, layer: Layer, is_spare: bool, index: int, regions: tuple[Region, ...], room: int, within: float
    ) -> list[Plan]:
        return self.planner.plans(self._stages(layer, is_spare)[index][1], regions, room, within)

    def cycles(self, layer: Layer) -> float:
        """The layer's estimated cycles, if all its operands were in the DTCM."""
        return next((cycles for cycles, _ in self._stages(self._repeats.first_like(layer)[0], False)), inf)

    def select(
        self, steps: Sequence[Step], layout: Layout, wanted: Mapping[int, str], cycles_per_byte: float
    ) -> list[Selected]:
        """A routine that no earlier step uses costs `cycles_per_byte`."""
        known: set[Routine] = set()

        def cost(plan: Plan) -> float:
            return plan.cycles + cycles_per_byte * sum(each.nbytes for each in {*plan.routines} - known)

        selected, reads, awaited = [], {}, defaultdict[Storage, float](float)
        for index, step in enumerate(steps):
            if not step.layer.writes:
                selected.append(Selected(step))
                continue
            layer, own = self._repeats.first_like(step.layer)
            plans = sorted(self._candidates(layer, own, layout, layout.room(index), cycles_per_byte), key=cost)
            plan = next((each for each in plans if str(each) == wanted.get(step.position)), plans[0])
            if layout.is_banked:
                offsets = {e.tensor.storage: layout.offset_of(own[e.tensor.storage]) for e in plan.stage.operands}
                plan = plan.in_banks(layout.free_span(index, plan.scratch_bytes), offsets.get)
            scratch = layout.scratch(index, plan.scratch_bytes).storage
            jobs = relocated(self._jobs(plan), Substitutes({**own, _SCRATCH: scratch}))
            # In the order in which the planner was told where they would go.
            for operand in plan.stage.operands:
                if operand.use != "scratch":
                    layout.locate(own[operand.tensor.storage])
            known.update(job.routine for job in jobs)
            choices = dict.fromkeys(str(each) for each in plans if each.cycles < 2 * plan.cycles)
            reads[step] = [(own[each], size) for each, size in _reads(layer, plan)]
            for storage, rows in self._rows_awaited(plan):
                awaited[own[storage]] += rows
            selected.append(Selected(step, plan, jobs, tuple(choices)[:_MOST_CHOICES]))
        layout.bring_near(awaited, *_table_bytes(selected))

        def ddr_bytes(step: Step) -> int:
            return sum(size for each, size in reads[step] if layout.locate(each)[0].region == self.target.config.ddr)

        return [each._replace(ddr_bytes=ddr_bytes(each.step)) if each.plan else each for each in selected]

    def _candidates(
        self, layer: Layer, own: Substitutes, layout: Layout, room: int, cycles_per_byte: float
    ) -> list[Plan]:
        plans: list[Plan] = []

        def within() -> float:
            best = min((each.cycles for each in plans), default=inf)
            return _WORTH_A_LOOK * best + cycles_per_byte * sum(each.nbytes for p in plans[:1] for each in p.routines)

        def look(is_spare: bool) -> None:
            for index, (cycles, stage) in enumerate(self._stages(layer, is_spare)):
                if cycles < within():
                    regions = layout.regions_of([own[e.tensor.storage] for e in stage.operands if e.use != "scratch"])
                    places = [self.target.config.dtcm if e.use == "scratch" else regions.pop(0) for e in stage.operands]
                    plans.extend(self._plans(layer, is_spare, index, tuple(places), room, within())[:3])

        look(False)
        # The general kernel needs no scratch and little code, which can make up for its pace.
        is_tight = not plans or room < _LITTLE_ROOM or self.target.config.itcm.size < ROOMY_ITCM
        if is_tight and outdoes_general(self.cycles(layer), layer) and not outdoes_general(within(), layer):
            look(True)
        if not plans:
            raise CoralsimError(f"no kernel can compute {layer.origin.operator} {layer.origin.name!r} on this machine")
        return plans


def _rows_awaited(plan: Plan) -> list[tuple[Storage, float]]:
    """How many rows the core itself reads of each constant. A DMA reads the DTCM no sooner than other memory."""
    routes, found = {each.parts.operand.name: each for each in plan.routes}, []
    for name, tensor, rows, *_ in plan.stage.operands:
        if route := routes.get(name):
            rows = -inf if route.by_dma else plan.nest.times(route.buffer) * route.buffer.nbytes / ROW_BYTES
        found += [(tensor.storage, rows)] * tensor.storage.is_constant
    return found


def _table_bytes(selected: Sequence[Selected]) -> tuple[int, int]:
    """The bytes of the jobs, and those of the descriptors that they point to."""
    jobs = [job for each in selected for job in each.jobs]
    storages = {word.storage for job in jobs for word in job.values if isinstance(word, Address)}
    tables = sum(padded(each.nbytes) for each in storages if isinstance(each, Table))
    return padded(sum(job.nbytes for job in jobs) + _BYTES_PER_STEP * len(selected)), tables


def _reads(layer: Layer, plan: Plan) -> list[tuple[Storage, int]]:
    """The storages that the layer reads, with the bytes that it reads of each."""
    if isinstance(layer, Gather):
        return [(layer.reads[0].storage, layer.rows.nbytes)]
    tensors = [each.tensor for each in plan.stage.operands if each.use == "read"]
    return [(each.storage, min(each.distinct().nbytes, each.storage.nbytes)) for each in tensors]
