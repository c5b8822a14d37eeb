"""The search for an operator's fastest form.

Each wave of runs has two halves: the tilings that the cost model likes best of those not yet tried, and the neighbours
of the fastest candidates so far. A tiling whose roofline is no better than the fastest run is dropped. The waves depend
only on measured cycles, so the search is the same on any workers, and a larger budget only continues it.
"""

import heapq
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from coralsim.config import load_config
from coralsim.errors import CoralsimError
from coralsim.pipeline import Operator
from coralsim.pipeline.compiler import MachineName
from coralsim.tuning.identity import machine_identity, package_digest
from coralsim.tuning.results import Point, Results, measured
from coralsim.tuning.runner import Grid, Progress, Runner, open_grid
from coralsim.tuning.space import Candidate, Space, choices_at

DEFAULT_BUDGET = 100
_SMALLEST_WAVE = 16


@dataclass(frozen=True)
class Tuning:
    """`operator` is built with the choices of `best`. `default` is what the same request gives with no search.

    `complete` is false if the budget ended the search while a candidate might still have been faster.
    """

    results: Results
    default: Point
    best: Point
    operator: Operator
    complete: bool

    @property
    def gain(self) -> float:
        """The part of the default's cycles that the best saves."""
        return 1 - (self.best.cycles or 0) / (self.default.cycles or 1)


@dataclass(frozen=True)
class _Trial:
    space: Space

    def __call__(self, candidate: Candidate) -> Point:
        try:
            report = self.space.operator(**candidate.choices).run()
        except CoralsimError as error:
            return Point(candidate.parameters, "error", bound_cycles=candidate.tiling.bound, message=str(error))
        point = measured(candidate.parameters, report.result, report.mac_utilisation)
        if point.ok and report.mismatches:
            point = replace(point, status="wrong", message=f"{report.mismatches:,} elements differ from NumPy")
        return replace(point, bound_cycles=report.lower_bound)


class _Search:
    def __init__(self, space: Space, ranked: list[Candidate], prunes: bool) -> None:
        self._space = space
        self._prunes = prunes
        self._untried = iter(ranked)
        self._taken: set[Candidate] = set()
        self._to_refine: list[tuple[float, int, Candidate]] = []
        self._fastest = math.inf
        self._runs = 0

    def note(self, candidate: Candidate, point: Point) -> None:
        cycles = point.cycles if point.ok and point.cycles else math.inf
        self._runs += 1
        self._taken.add(candidate)
        self._fastest = min(self._fastest, cycles)
        heapq.heappush(self._to_refine, (cycles, self._runs, candidate))

    def run(self, simulate: Callable[[list[Candidate]], list[Point]], budget: int | None) -> bool:
        """Return whether the budget was enough."""
        while wave := self._next_wave():
            allowed = wave[: None if budget is None else budget - self._runs]
            for candidate, point in zip(allowed, simulate(allowed), strict=True):
                self.note(candidate, point)
            if len(allowed) < len(wave):
                return False
        return True

    def _next_wave(self) -> list[Candidate]:
        """Waves grow, so that a long search keeps a cluster busy."""
        size = max(_SMALLEST_WAVE, self._runs // 4)
        wave = list(islice(self._refinements(), size // 2))
        wave += islice(self._new_tilings(), size - len(wave))
        return [*wave, *islice(self._refinements(), size - len(wave))]

    def _new_tilings(self) -> Iterator[Candidate]:
        for first in self._untried:
            if self._may_win(first) and self._take(candidate := self._space.likeliest(first)):
                yield candidate

    def _refinements(self) -> Iterator[Candidate]:
        while self._to_refine:
            candidate = self._to_refine[0][-1]
            if self._may_win(candidate):
                yield from filter(self._take, self._space.neighbours(candidate))
            heapq.heappop(self._to_refine)

    def _may_win(self, candidate: Candidate) -> bool:
        return not self._prunes or candidate.tiling.bound < self._fastest

    def _take(self, candidate: Candidate) -> bool:
        is_new = candidate not in self._taken
        self._taken.add(candidate)
        return is_new


def tune(
    name: str,
    shape: Sequence[int],
    machine: MachineName = None,
    settings: Mapping[str, object] | None = None,
    *,
    budget: int | None = DEFAULT_BUDGET,
    prune: bool = True,
    runner: Runner | None = None,
    **options: Any,
) -> Tuning:
    """Find the fastest tile, order, slots, placement and preloading, in at most `budget` runs, each checked by NumPy.

    `options` go to `Operator`, and a choice among them is not searched. With `budget=None`, no candidate is faster than
    the best. With `prune=False` as well, every one is run.
    """
    if budget is not None and budget < 1:
        raise CoralsimError(f"the budget cannot be {budget}: the search needs at least one run")
    fixed = {key: value for key, value in options.items() if value is not None}
    config = load_config(machine, settings)
    untuned = Operator(name, shape, config, **fixed)
    space, default = Space(name, untuned.shape, config, fixed), Candidate.of(untuned)
    setup = {
        "command": "tune",
        "operator": untuned.title,
        "machine": machine_identity(config),
        "options": json.loads(json.dumps(fixed, default=int)),
        "generator": package_digest(),
        "default": default.parameters,
    }
    with open_grid(runner) as grid:
        grid.begin(setup, budget or 0)
        trial = _Trial(space)
        [untuned_point] = grid.run(trial, [default])
        if not untuned_point.ok:
            raise CoralsimError(f"cannot tune {untuned.title}: {untuned_point.message}")
        ranked = _ranked_tilings(space, grid)
        search = _Search(space, ranked, prune)
        search.note(default, untuned_point)
        complete = search.run(lambda wave: grid.run(trial, wave), budget)
        results = grid.finish(_in_order(grid.points, untuned_point, ranked))
    best = results.points[0]
    return Tuning(results, untuned_point, best, space.operator(**choices_at(best.parameters)), complete)


def _ranked_tilings(space: Space, grid: Grid) -> list[Candidate]:
    tiles, looks = space.tiles(), []
    for done, tile in enumerate(tiles):
        grid.report(Progress("ranking", done, len(tiles)))
        looks += space.first_looks(tile)
    return [candidate for _, candidate in sorted(looks)]


def _in_order(points: list[Point], default: Point, ranked: list[Candidate]) -> list[Point]:
    """The runs, fastest first and the default before its equals, then a row for each tiling that had none."""
    runs = sorted(points, key=lambda each: (not each.ok, each.cycles or 0, each != default, str(each.parameters)))
    tried = {(point.parameters["tile"], point.parameters["order"]) for point in runs}
    tilings = [(each.tiling.parameters, each.tiling.bound) for each in ranked]
    return runs + [
        Point(parameters, "skipped" if bound < (runs[0].cycles or 0) else "pruned", bound_cycles=bound)
        for parameters, bound in tilings
        if (parameters["tile"], parameters["order"]) not in tried
    ]
