"""Calls that do not depend on each other, spread over cores or a cluster. Nothing in them is compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from coralsim.compiler import Code
from coralsim.compiler.graph import Array, Shape
from coralsim.compiler.graph.tensor import DType
from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.machine import Machine
from coralsim.program import Program

if TYPE_CHECKING:
    from coralsim.tuning import Runner

# About half a second of the host's time.
_CYCLES_PER_BATCH = 20_000_000


class Outcome(NamedTuple):
    cycles: int
    outputs: Sequence[Array]


@dataclass(frozen=True)
class _Caller:
    config: Config
    program: Program
    inputs: Sequence[str]
    outputs: Sequence[tuple[str, DType, Shape]]
    max_cycles: int | None

    def __call__(self, batch: tuple[int, Sequence[Sequence[Array]]]) -> list[Outcome]:
        """It ends before a call that fails."""
        machine, outcomes = Machine(self.config), []
        machine.load(self.program)
        for arrays in batch[1]:
            machine.restart()
            for symbol, array in zip(self.inputs, arrays, strict=True):
                machine.write(symbol, array)
            if not (result := machine.run(self.max_cycles)).ok:
                break
            outcomes.append(Outcome(result.cycles or 0, [machine.read(*each) for each in self.outputs]))
        return outcomes


def outcomes_of(
    code: Code,
    calls: Sequence[Sequence[Array]],
    cycles_each: int,
    max_cycles: int | None,
    runner: "Runner | None",
    progress: Callable[[int], None],
) -> list[Outcome]:
    """In order, up to the first call that fails. With no `runner` they are made in this process."""
    outputs = [(symbol, end.tensor.dtype, end.tensor.shape) for symbol, end in code.outputs.items()]
    caller = _Caller(code.config, code.program(), list(code.inputs), outputs, max_cycles)
    size = max(1, _CYCLES_PER_BATCH // (cycles_each + 20_000))
    batches = [(start, calls[start : start + size]) for start in range(0, len(calls), size)]
    done: dict[int, list[Outcome]] = {}

    def tick() -> None:
        progress(sum(map(len, done.values())))

    if runner is None or (runner.scheduler is None and (len(batches) < 3 or runner.jobs == 1)):
        for batch in batches:
            done[batch[0]] = caller(batch)
            tick()
    else:
        from coralsim.tuning.runner import open_grid
        from coralsim.tuning.workers import Crash

        with open_grid(runner) as grid:
            for (start, _), outcomes in grid.spread(caller, batches, tick):
                if isinstance(outcomes, Crash):
                    raise CoralsimError(f"a worker failed: {outcomes.message}")
                done[start] = outcomes
    found: list[Outcome] = []
    for start, _ in batches:
        found += done[start] if len(found) == start else []
    return found
