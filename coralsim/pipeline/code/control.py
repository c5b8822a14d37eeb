"""The schedule as code. It is a real loop, so its size does not depend on the shape."""

from collections.abc import Mapping
from contextlib import nullcontext
from itertools import groupby

from coralsim.compiler.builder import Label
from coralsim.compiler.jobs import Routine
from coralsim.compiler.planning.actions import Action, DmaWait, EngineWait, SetUp
from coralsim.compiler.planning.nest import Task
from coralsim.compiler.planning.schedule import Schedule, lead_of, with_step
from coralsim.compiler.targets.engine import start_engine, wait_while_busy
from coralsim.pipeline.code.cursors import TICKET, Cursor
from coralsim.pipeline.code.products import EngineProduct
from coralsim.pipeline.code.statement import Context, StatementCode
from coralsim.pipeline.code.writer import STATE, STATE_LABEL, Shared, Writer
from coralsim.pipeline.language.statements import Statement
from coralsim.pipeline.placing.slots import Counts

Codes = Mapping[Task, StatementCode[Statement]]


class Control:
    def __init__(self, context: Context, codes: Codes, counts: Counts, shared: Shared) -> None:
        self._context, self._codes, self._counts, self._shared = context, codes, counts, shared
        self._build = Writer("_start", "The loop.", shared)

    def routines(self, schedule: Schedule) -> list[Routine]:
        """The loop, and then those of its statements."""
        routines = [self._loop(schedule)]
        for task, code in self._codes.items():
            name = code.statement.name
            parts = {f"{name}.set_up": code.set_up} if isinstance(code, EngineProduct) else {}
            for label, emit in {**parts, name: code.emit}.items():
                emit(build := Writer(label, task.name, self._shared), self._cursor(build, task))
                routines.append(build.finish().routine)
        return routines

    def _cursor(self, build: Writer, task: Task) -> Cursor:
        return Cursor(build, self._codes[task].statement, self._context.steps, self._counts)

    def _loop(self, schedule: Schedule) -> Routine:
        build, dma = self._build, self._context.dma
        build.address(STATE_LABEL, into=STATE)
        if dma:
            dma.emit_set_up(build)
        for code in self._codes.values():
            code.begin(build)
        build.mark("loop.prologue")
        for action in schedule.prologue:
            self._action(action, str(action))
        if schedule.steady:
            self._steady_state(schedule)
        build.mark("loop.drain")
        for action in schedule.drain:
            self._action(action, str(action))
        if dma:
            dma.emit_await(build, dma.starts_so_far)
        build.text("mpause")
        return build.finish().routine

    def _steady_state(self, schedule: Schedule) -> None:
        build, steps = self._build, schedule.steps

        def counter(period: int) -> str:
            return "t" if period == steps else f"t % {period}"

        build.mark("loop.steady")
        build.place(again := Label("steady"))
        for (period, phase), actions in groupby(schedule.steady, lambda action: (action.period, action.phase)):
            with build.unless("bne", build.recall(counter(period), "1"), phase) if period > 1 else nullcontext():
                for action in actions:
                    lead = lead_of(action)
                    with build.unless("bgeu", build.recall("t", "1"), steps - lead) if lead else nullcontext():
                        self._action(action, with_step(action))
        periods = sorted({action.period for action in schedule.steady} - {1, steps})
        trip, *counts = [build.recall(counter(period), "1") for period in (steps, *periods)]
        for count in trip, *counts:
            build.advance(count, 1)
        counts = [
            build.scalar("mul", e, build.scalar("sltu", e, period)) for e, period in zip(counts, periods, strict=True)
        ]
        for count, period in zip((trip, *counts), (steps, *periods), strict=True):
            build.keep(counter(period), count)
        build.branch("bne", trip, steps, again)

    def _action(self, action: Action, comment: str) -> None:
        build, dma, statement = self._build, self._context.dma, self._codes[action.task].statement
        build.text(f"# {comment}")
        if isinstance(action, DmaWait):
            assert dma
            buffer = next(each for each in statement.buffers if each.name == action.buffer.name)
            dma.emit_await(build, build.load_scalar("lw", self._cursor(build, action.task).record(buffer), TICKET))
        elif isinstance(action, EngineWait):
            wait_while_busy(build, "MATRIX_STATUS")
        elif isinstance(action, SetUp):
            build.text(f"jal     {statement.name}.set_up")
        else:
            if action.task.unit == "engine":
                start_engine(build)
            build.text(f"jal     {statement.name}")
