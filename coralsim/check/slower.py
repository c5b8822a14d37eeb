"""Whether a test of an engine's progress is a wait: a copy of the machine goes on as if the engine had been slower."""

from collections import Counter

from coralsim.check.live.claims import Claim
from coralsim.check.live.findings import Findings
from coralsim.check.live.initialized import EVERYTHING, Initialized
from coralsim.check.live.monitor import Monitor
from coralsim.core.hart import RUNNING
from coralsim.events import Job
from coralsim.machine.execution import FOREVER, Execution

_MOST_INSTRUCTIONS = 100_000
_FIRST_STRIDE = 64
_MOST_READINGS = 32


class _Witness(Findings):
    """Hears whether the copy uses what one of the jobs in question still has."""

    def __init__(self, engine: int, jobs: range) -> None:
        super().__init__()
        self._engine, self._jobs = engine, jobs
        self.saw_race = False

    def race(self, kind: int, use: Claim, owner: Claim) -> None:
        self.early_start(use.job, owner.job)

    def early_start(self, job: Job, earlier: Job) -> None:
        self.saw_race |= earlier.engine == self._engine and earlier.number in self._jobs


class SlowerEngine:
    """Runs the copies. Each is costly, so a test that recurs gets one only the 1st, 2nd, 4th, 8th... time."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self.tests: Counter[tuple[int, int]] = Counter()

    def jobs_awaited(self, monitor: Monitor, pc: int, engine: int, finished: int) -> int:
        """The instruction at `pc` needed `finished` jobs to do what it did. How many of them does it wait for?"""
        test = (monitor.knowledge.reading_pc, pc)
        self.tests[test] += 1
        if self.tests[test].bit_count() > 1:
            return finished
        doubts = sorted({monitor.knowledge.seen(engine), finished - 1})
        return next((each for each in doubts if self._races(monitor, pc, engine, each, finished)), finished)

    def _races(self, original: Monitor, pc: int, engine: int, stalled_after: int, finished: int) -> bool:
        runner = self._execution.fork().runner
        witness, initialized = _Witness(engine, range(stalled_after + 1, finished + 1)), Initialized()
        initialized.loaded = [EVERYTHING]
        monitor = Monitor(runner.hart, runner.decoder, runner.engines, runner.pipeline.addresses, initialized, witness)
        monitor.restore(original.save())
        monitor.next_search = FOREVER
        runner.hart.stop(pc, RUNNING)
        knowledge = monitor.knowledge
        knowledge.stall(engine, stalled_after)
        runner.observe([monitor], True, False)
        stride = _FIRST_STRIDE
        while stride < _MOST_INSTRUCTIONS and knowledge.stalled_readings < _MOST_READINGS and not witness.saw_race:
            before = runner.hart.instructions
            runner.run(stride, FOREVER)
            if runner.hart.instructions < before + stride:
                break
            stride *= 2
        return witness.saw_race
