"""Chooses fusion, layout, and each layer's kernel and tiles, by measuring.

A layer's cycles hardly depend on the others' kernels. So run number n tries the n-th choice of every layer at once.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from coralsim.compiler import Code, Options, Session, compile_graph
from coralsim.compiler.graph import Array, Graph
from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.program.elf_writer import write_elf
from coralsim.tuning.results import Parameters, Point, measured
from coralsim.tuning.runner import Runner, open_grid

_SHAPINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "no fusion": {"fuses": False},
    "no views": {"has_views": False},
    "neither": {"fuses": False, "has_views": False},
}


@dataclass(frozen=True)
class _Trial:
    parameters: Parameters
    options: Options


@dataclass(frozen=True)
class _Measure:
    graph: Graph
    config: Config
    inputs: Sequence[Array]

    def __call__(self, trial: _Trial) -> Point:
        """The point's `output` lists the cycles of the layers."""
        try:
            call = Session(compile_graph(self.graph, self.config, trial.options)).call(self.inputs)
        except CoralsimError as error:
            return Point(trial.parameters, "skipped", message=str(error))
        point = measured(trial.parameters, call.result, 0)
        if call.difference:
            return replace(point, status="wrong", message=call.difference)
        return replace(point, mac_utilisation=None, output=json.dumps([each.cycles for each in call.spent]))


def fastest_options(code: Code, inputs: Sequence[Array], runner: Runner | None) -> Options:
    graph, numbers = code.graph, {origin: index for index, origin in enumerate(code.graph.origins)}
    measure = _Measure(graph, code.config, inputs)
    network = hashlib.sha256(write_elf(code.program(inputs), {})).hexdigest()
    trials = [_Trial({"choice": name}, replace(code.options, **changes)) for name, changes in _SHAPINGS.items()]

    def trial(name: int | str, turns: Sequence[int]) -> _Trial:
        pairs = ((each, turns[numbers[each.step.layer.origin]]) for each in steps)
        choices = {each.step.position: each.choices[min(turn, len(each.choices) - 1)] for each, turn in pairs}
        return _Trial({"choice": name}, replace(shaped, choices=choices))

    def fastest() -> Options:
        runs = [(point.cycles or 0, at) for at, point in enumerate(grid.run(measure, trials)) if _is_sound(point)]
        return trials[min(runs)[1]].options

    with open_grid(runner) as grid:
        grid.begin({"command": "model", "network": network, "machine": code.config.to_toml()}, 0)
        shaped = fastest()
        steps = [each for each in compile_graph(graph, code.config, shaped).selected if each.choices]
        turns = [trial(turn, [turn] * len(numbers)) for turn in range(max((len(e.choices) for e in steps), default=1))]
        points = grid.run(measure, turns)
        cycles = [json.loads(each.output) if _is_sound(each) else [inf] * len(numbers) for each in points]
        trials += [*turns, trial("best", [each.index(min(each)) for each in zip(*cycles, strict=True)])]
        best = fastest()
        grid.finish(grid.run(measure, trials))
    return best


def _is_sound(point: Point) -> bool:
    """A choice may not fit in memory, but none may go wrong."""
    if point.failed:
        raise CoralsimError(f"a run of the search ended as '{point.status}': {point.message}")
    return point.ok
