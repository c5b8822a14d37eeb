"""A matrix step: on the matrix engine, which runs beside the core, or else by the compiler's kernels."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import product
from math import prod

import numpy as np

from coralsim.compiler.graph import Origin, Reduce, Shape, Storage, Tensor, load, total
from coralsim.compiler.jobs import Address, Routine
from coralsim.compiler.kernels import stages_of
from coralsim.compiler.planning import Plan, Planner
from coralsim.compiler.planning.estimate import FIXED_SHARE
from coralsim.compiler.planning.nest import Work
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target
from coralsim.compiler.targets.engine import ACCUMULATE, UNSIGNED_A, UNSIGNED_B, product_cost
from coralsim.pipeline.code.calls import Calls
from coralsim.pipeline.code.cursors import Cursor, register_of
from coralsim.pipeline.code.statement import CYCLES_PER_CALL, Cost, StatementCode
from coralsim.pipeline.language.spans import Axis
from coralsim.pipeline.language.statements import Matmul
from coralsim.pipeline.listing import Listing

_CYCLES_TO_CALL_KERNELS = 200
# The kernels may take this part of the ITCM.
_CODE_SHARE = 0.6


class _Product(StatementCode[Matmul]):
    resource = "multiplier"

    def _shape(self, shortfalls: Mapping[Axis, int]) -> Shape:
        return tuple(run.size_in(shortfalls) for run in self.statement.shape)

    def _shapes(self) -> list[tuple[int, Shape]]:
        return [(times, self._shape(shortfalls)) for times, shortfalls in self.steps.tile_kinds(self.statement)]

    @property
    def _accumulating(self) -> float:
        """The part of the products that add to their sums."""
        return 1 - self.steps.times(self.statement.output.storage) / self.steps.times(self.statement)

    def _emit_operands(self, cursor: Cursor, out: Listing) -> None:
        """The addresses go to a0-a2, and t1 is 1 if it adds to the sums."""
        summed = self.steps.summed_axes(self.statement)
        cursor.load_axes([*cursor.axes_of(self.statement.windows), *summed])
        for index, window in enumerate(self.statement.windows):
            cursor.address(f"a{index}", window)
        if summed:
            out(f"mv t1, {register_of(summed[0])}", "accumulate, except in the first step of a sum")
            out("; ".join([*(f"or t1, t1, {register_of(axis)}" for axis in summed[1:]), "snez t1, t1"]))


class EngineProduct(_Product):
    unit = "engine"

    def cost(self) -> Cost:
        shapes, turns = self._shapes(), self.steps.times(self.statement)
        costs = [
            np.multiply(times, product_cost(self.target.config, shape, self._accumulating)) for times, shape in shapes
        ]
        cycles, least, accesses = np.sum(costs, 0).tolist()
        work = Work(cycles / turns, CYCLES_PER_CALL, reading=least / turns, accesses=accesses / turns)
        return Cost(work, int(least), sum(times * prod(shape) for times, shape in shapes))

    def begin(self, out: Listing) -> None:
        if len(self.steps.matmuls) == 1:
            self._emit_constants(out)

    def _emit_constants(self, out: Listing) -> None:
        """The operands that are the same in every step."""
        matmul = self.statement
        fixed = {f"STRIDE_{name}": window.rows.strides[0] for name, window in zip("ABO", matmul.windows, strict=True)}
        fixed |= {name: run.size for name, run in zip("MNK", matmul.shape, strict=True) if run.is_fixed}
        for name, value in fixed.items():
            out(f"li t0, {value}; csrw KSCM_{name}, t0")

    def emit(self, cursor: Cursor, calls: Calls, out: Listing) -> None:
        matmul = self.statement
        out.label(f"{matmul.name}.set_up")
        if len(self.steps.matmuls) > 1:
            self._emit_constants(out)
        self._emit_operands(cursor, out)
        out("csrw KSCM_ADDR_A, a0; csrw KSCM_ADDR_B, a1; csrw KSCM_ADDR_O, a2")
        for name, run in zip("MNK", matmul.shape, strict=True):
            if not run.is_fixed:
                cursor.size("a0", run)
                out(f"csrw KSCM_{name}, a0")
        bits = zip((UNSIGNED_A, UNSIGNED_B), matmul.inputs, strict=True)
        signs = sum(bit for bit, window in bits if window.storage.dtype == "uint8")
        if self._accumulating:
            out.scale("t1", "t1", ACCUMULATE)
            out.add("t1", "t1", signs)
        out("csrw KISA, t1" if self._accumulating else f"csrwi KISA, {signs}", "without a start")
        out("ret")
        out.label(matmul.name)
        out("csrsi KISA, START")


class KernelProduct(_Product):
    """Each shape of tile is a layer, as a network's product would be, and has a table of jobs."""

    unit = "core"

    def cost(self) -> Cost:
        """A search asks for hundreds, so it plans only a full tile."""
        full, macs = self._shape({}), sum(times * prod(shape) for times, shape in self._shapes())
        cycles = min(plan.cycles for plan in self._plans(full, self._accumulating > 0)[1])
        filled = macs / prod(full) / self.steps.times(self.statement)
        work = Work(cycles * (FIXED_SHARE + (1 - FIXED_SHARE) * filled), _CYCLES_TO_CALL_KERNELS)
        return Cost(work, int(macs / self.target.most_macs), macs)

    def _plans(self, shape: Shape, adds: int) -> tuple[list[Storage], Iterator[Plan]]:
        windows = self.statement.windows
        dtypes, strides = (each.storage.dtype for each in windows), (each.rows.strides[0] for each in windows)
        storages, stages = _stages(self.target, shape, tuple(dtypes), tuple(strides), bool(adds))
        return storages, _planned(self.target, stages, storages, self.room)

    @cached_property
    def _ragged(self) -> list[Axis]:
        return sorted({axis for run in self.statement.shape for axis in run.span.ragged})

    @cached_property
    def _chosen(self) -> list[tuple[list[Storage], Plan]]:
        """By whether it adds, and then by whether each ragged axis is at its last tile."""
        chosen, known = [], set[Routine]()
        room = _CODE_SHARE * self.target.config.itcm.size / len(self.steps.matmuls)
        shortfalls = ((0, axis.tile - axis.last_size) for axis in self._ragged)
        for adds, *short in product(range(1 + bool(self._accumulating)), *shortfalls):
            storages, plans = self._plans(self._shape(dict(zip(self._ragged, short, strict=True))), adds)
            # The first sums must leave room for the kernel that adds.
            share = room / (2 if self._accumulating and not adds else 1)
            plan = min(
                plans, key=lambda each: (max(sum(r.nbytes for r in {*known, *each.routines}), share), each.cycles)
            )
            known.update(plan.routines)
            chosen.append((storages, plan))
        return chosen

    @property
    def scratch_bytes(self) -> int:
        return max(plan.scratch_bytes for _, plan in self._chosen)

    def begin(self, out: Listing) -> None:
        out("; ".join(self.target.switch_on))

    def emit(self, cursor: Cursor, calls: Calls, out: Listing) -> None:
        name, scratch = self.statement.name, Storage("scratch", np.dtype(np.uint8), self.scratch_bytes)
        for index, (storages, plan) in enumerate(self._chosen):
            calls.tables.comment(str(plan))
            calls.add_table(f"{name}.jobs{index}", plan.jobs(Address(scratch)), storages, scratch)
        calls.tables.label(f"{name}.tables")
        calls.add_words([f"{name}.jobs{index}" for index in range(len(self._chosen))])
        out.label(name)
        self._emit_operands(cursor, out)
        if not self._accumulating:
            out("li t1, 0")
        for axis in self._ragged:
            out(f"li t0, {axis.extent - axis.last_size}", f"the last tile of {axis.name} has jobs of its own")
            out(f"sltu t0, {register_of(axis)}, t0; xori t0, t0, 1; slli t1, t1, 1; or t1, t1, t0")
        with calls.frame():
            out(f"la t0, {name}.tables; slli t1, t1, 2; add t0, t0, t1; lw s11, 0(t0); call call.jobs")


@lru_cache(4096)
def _stages(
    target: Target, shape: Shape, dtypes: tuple[str, ...], row_bytes: Shape, adds: bool
) -> tuple[list[Storage], list[Stage]]:
    """What stands for the two factors and the sums, and the ways to compute their product."""
    m, n, _ = shape
    storages = [
        Storage(name, np.dtype(dtype), target.config.dtcm.size) for name, dtype in zip("abo", dtypes, strict=True)
    ]
    left, right = Tensor(storages[0], shape, (row_bytes[0], 0, 1)), Tensor(storages[1], shape, (0, 1, row_bytes[1]))
    sums = Tensor(storages[2], (m, n), (row_bytes[2] // 4, 1))
    result = total(np.int32) + load(sums) if adds else total(np.int32)
    term = load(left).cast(np.int32) * load(right).cast(np.int32)
    return storages, stages_of(Reduce(Origin("matmul"), sums, result, "add", term), target)


def _planned(target: Target, stages: list[Stage], near: list[Storage], room: int) -> Iterator[Plan]:
    planner, config = Planner(target, dma=False), target.config
    for stage in stages:
        regions = [config.dtcm if each.tensor.storage in near else config.extmem for each in stage.operands]
        yield from planner.plans(stage, regions, room)[:1]
