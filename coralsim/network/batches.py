"""Calls that do not depend on each other, spread over cores or a cluster. Only their outputs are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from coralsim.compiler import Session
from coralsim.compiler.comparison import difference
from coralsim.compiler.graph import Array, Graph, reference
from coralsim.compiler.session import Guest, Image
from coralsim.errors import CoralsimError

if TYPE_CHECKING:
    from coralsim.tuning import Runner

# About half a second of the host's time.
_CYCLES_PER_BATCH = 20_000_000


class Outcome(NamedTuple):
    cycles: int
    outputs: Sequence[Array]


Batch = dict[int, Sequence[Array]]
"""The inputs of some calls, by their number."""


@dataclass(frozen=True)
class _Caller:
    image: Image
    graph: Graph
    max_cycles: int | None

    def __call__(self, batch: Batch) -> dict[int, Outcome]:
        guest, outcomes = Guest(self.image, self.max_cycles), {}
        for number, arrays in batch.items():
            if not (call := guest.run(arrays)).ok:
                break
            if not any(map(difference, call.outputs, reference.call(self.graph, arrays))):
                outcomes[number] = Outcome(call.cycles, call.outputs)
        return outcomes


def sound_outcomes(
    session: Session, calls: Batch, cycles_each: int, runner: "Runner | None", progress: Callable[[int], None]
) -> dict[int, Outcome]:
    """The outcomes of the calls that end well and equal the reference. With no `runner`, this process makes them."""
    caller, numbered = _Caller(session.image, session.code.graph, session.max_cycles), list(calls.items())
    size = max(1, _CYCLES_PER_BATCH // (cycles_each + 20_000))
    batches = [dict(numbered[start : start + size]) for start in range(0, len(calls), size)]
    done: dict[int, Outcome] = {}

    def tick() -> None:
        progress(len(done))

    if runner is None or (runner.scheduler is None and (len(batches) < 3 or runner.jobs == 1)):
        for batch in batches:
            done |= caller(batch)
            tick()
    else:
        from coralsim.tuning.runner import open_grid
        from coralsim.tuning.workers import Crash

        with open_grid(runner) as grid:
            for _, outcomes in grid.spread(caller, batches, tick):
                if isinstance(outcomes, Crash):
                    raise CoralsimError(f"a worker failed: {outcomes.message}")
                done |= outcomes
    return done
