"""A matrix step: on the matrix engine, which runs beside the core, or else by the compiler's kernels."""

from collections.abc import Mapping
from functools import cached_property, lru_cache, partial, reduce
from itertools import product
from math import inf, prod

import numpy as np

from coralsim.compiler.builder import Scalar
from coralsim.compiler.graph import Origin, Reduce, Shape, Storage, Tensor, load, total
from coralsim.compiler.jobs import Address, Routine, address_of
from coralsim.compiler.kernels import stages_of
from coralsim.compiler.planning import Plan, Planner
from coralsim.compiler.planning.estimate import FIXED_SHARE
from coralsim.compiler.planning.nest import Work
from coralsim.compiler.sizes import ROW_BYTES
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target
from coralsim.compiler.targets.engine import ACCUMULATE, product_cost, signs_of, write_csrs
from coralsim.pipeline.code.cursors import Cursor
from coralsim.pipeline.code.statement import CYCLES_PER_CALL, Cost, StatementCode
from coralsim.pipeline.code.tables import change_and_run, changes_for, table_of
from coralsim.pipeline.code.writer import Writer
from coralsim.pipeline.language.spans import Axis
from coralsim.pipeline.language.statements import Matmul

SCRATCH_LABEL = "jobs.scratch"

_CYCLES_TO_CALL_KERNELS = 200
# The kernels may take this part of the ITCM.
_CODE_SHARE = 0.6


class _Product(StatementCode[Matmul]):
    def _shape(self, shortfalls: Mapping[Axis, int]) -> Shape:
        return tuple(run.size_in(shortfalls) for run in self.statement.shape)

    def _shapes(self) -> list[tuple[int, Shape]]:
        return [(times, self._shape(short)) for times, short in self.context.steps.tile_kinds(self.statement)]

    @property
    def _accumulating(self) -> float:
        """The part of the products that add to their sums."""
        steps = self.context.steps
        return 1 - steps.times(self.statement.output.storage) / steps.times(self.statement)

    def _adds(self, build: Writer, cursor: Cursor) -> list[Scalar]:
        """If some products add to their sums, a value that is 1 for those."""
        positions = list(map(cursor.position, self.context.steps.summed_axes(self.statement)))
        return [build.scalar("sltu", 0, reduce(partial(build.scalar, "or"), positions))] if positions else []


class EngineProduct(_Product):
    """The loop itself starts the engine, between `set_up` and the routine."""

    def cost(self) -> Cost:
        config, shapes, turns = self.context.target.config, self._shapes(), self.context.steps.times(self.statement)
        costs = [np.multiply(times, product_cost(config, shape, self._accumulating)) for times, shape in shapes]
        cycles, least, reading, accesses = np.sum(costs, 0).tolist()
        # The sums are written in bursts, which merge as they fill the time.
        steadiness = (accesses / cycles) ** 2 if cycles else 0
        work = Work(
            cycles / turns, CYCLES_PER_CALL, reading=reading / turns, accesses=accesses / turns, steadiness=steadiness
        )
        return Cost("engine", work, "multiplier", int(least), sum(times * prod(shape) for times, shape in shapes))

    @property
    def _constants(self) -> dict[str, int]:
        """The operands that are the same in every step."""
        strides = {f"KSCM_STRIDE_{name}": e.rows.strides[0] for name, e in zip("ABO", self.windows, strict=True)}
        sizes = zip("MNK", self.statement.shape, strict=True)
        return strides | {f"KSCM_{name}": run.size for name, run in sizes if run.is_fixed}

    def begin(self, build: Writer) -> None:
        if len(self.context.steps.matmuls) == 1:
            write_csrs(build, **self._constants)

    def set_up(self, build: Writer, cursor: Cursor) -> None:
        operands: dict[str, Scalar | int] = {**self._constants} if len(self.context.steps.matmuls) > 1 else {}
        operands |= {f"KSCM_ADDR_{name}": cursor.address(e) for name, e in zip("ABO", self.windows, strict=True)}
        sizes = zip("MNK", self.statement.shape, strict=True)
        operands |= {f"KSCM_{name}": cursor.size(run) for name, run in sizes if not run.is_fixed}
        signs = signs_of(*(window.storage.dtype for window in self.statement.inputs))
        write_csrs(build, **operands, KISA=build.total([(e, ACCUMULATE) for e in self._adds(build, cursor)], signs))

    def emit(self, build: Writer, cursor: Cursor) -> None:
        cursor.advance()


class KernelProduct(_Product):
    """Each shape of tile is a layer, as a network's product would be, and has a table of jobs."""

    def cost(self) -> Cost:
        """A search asks for hundreds, so it plans only a full tile, and that roughly."""
        full, macs = self._shape({}), sum(times * prod(shape) for times, shape in self._shapes())
        cycles = min(plan.cycles for plan in self._plans(full, self._accumulating > 0, True)[1])
        filled = macs / prod(full) / self.context.steps.times(self.statement)
        work = Work(cycles * (FIXED_SHARE + (1 - FIXED_SHARE) * filled), _CYCLES_TO_CALL_KERNELS)
        return Cost("core", work, "multiplier", int(macs / self.context.target.most_macs), macs)

    def _plans(self, shape: Shape, adds: int, is_rough: bool = False) -> tuple[list[Storage], list[Plan]]:
        """What stands for the two factors and the sums, and the best plan for each stage.

        A rough look has no DMA, and skips a stage that cannot beat those before it.
        """
        context, target, windows = self.context, self.context.target, self.windows
        dtypes, strides = (each.storage.dtype for each in windows), (each.rows.strides[0] for each in windows)
        storages, stages = _stages(target, shape, tuple(dtypes), tuple(strides), bool(adds))
        regions = dict(zip(storages, map(context.region_of, windows), strict=True))
        # A plan takes each operand to start a row, and a DMA relies on that.
        far = [each.alignment for each in windows if each.storage in context.regions]
        planner, plans = Planner(target, dma=set(far) == {ROW_BYTES} and not is_rough), list[Plan]()
        for stage in stages:
            places = [regions.get(each.tensor.storage, target.config.extmem) for each in stage.operands]
            within = min((each.cycles for each in plans if is_rough), default=inf)
            plans += planner.plans(stage, places, context.room, within)[:1]
        return storages, plans

    @cached_property
    def _ragged(self) -> list[Axis]:
        return sorted({axis for run in self.statement.shape for axis in run.span.ragged})

    @cached_property
    def _chosen(self) -> list[tuple[list[Storage], Plan]]:
        """By whether it adds, and then by whether each ragged axis is at its last tile."""
        chosen, known = [], set[Routine]()
        room = _CODE_SHARE * self.context.target.config.itcm.size / len(self.context.steps.matmuls)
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

    def begin(self, build: Writer) -> None:
        for line in self.context.target.switch_on:
            build.text(line)

    def emit(self, build: Writer, cursor: Cursor) -> None:
        shared, words, tables = build.shared, [f"operand.{name}" for name in "abo"], []
        for word, window in zip(words, self.windows, strict=True):
            build.keep(word, cursor.address(window))
        for storages, plan in self._chosen:
            build.text(f"# {plan}")
            operands = dict(zip(storages, map(shared.word, words), strict=True))
            tables.append(Address(changes_for(plan.jobs(address_of(SCRATCH_LABEL)), operands, shared)))
        flags = self._adds(build, cursor)
        flags += [build.scalar("sltu", e.extent - e.last_size - 1, cursor.position(e)) for e in self._ragged]
        terms = [(flag, 4 << place) for place, flag in enumerate(reversed(flags))]
        changes = build.load_scalar("lw", build.total([(build.address(shared.label(table_of(tables))), 1), *terms]))
        cursor.advance()
        change_and_run(build, changes)


@lru_cache(4096)
def _stages(
    target: Target, shape: Shape, dtypes: tuple[str, ...], row_bytes: Shape, adds: bool
) -> tuple[list[Storage], list[Stage]]:
    """What stands for the two factors and the sums, and the ways to compute their product, the likeliest first."""
    m, n, k = shape
    storages = [
        Storage(name, np.dtype(dtype), rows * apart + k)
        for name, dtype, rows, apart in zip("abo", dtypes, (m, k, m), row_bytes, strict=True)
    ]
    left, right = Tensor(storages[0], shape, (row_bytes[0], 0, 1)), Tensor(storages[1], shape, (0, 1, row_bytes[1]))
    sums = Tensor(storages[2], (m, n), (row_bytes[2] // 4, 1))
    result = total(np.int32) + load(sums) if adds else total(np.int32)
    term = load(left).cast(np.int32) * load(right).cast(np.int32)
    stages = stages_of(Reduce(Origin("matmul"), sums, result, "add", term), target)
    return storages, sorted(stages, key=lambda stage: stage.cycles(stage.extents))
