"""Chooses each layer's kernel and tiles by measuring.

A layer's cycles hardly depend on the others' choices. So run number n tries the n-th choice of every layer at once.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from coralsim.compiler import Code, Options, Session, compile_graph
from coralsim.compiler.graph import Array, Graph
from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.program.elf_writer import write_elf
from coralsim.tuning.results import Parameters, Point, measured
from coralsim.tuning.runner import Runner, open_grid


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
        call = Session(compile_graph(self.graph, self.config, trial.options)).call(self.inputs)
        point = measured(trial.parameters, call.result, 0)
        if call.difference:
            return replace(point, status="wrong", message=call.difference)
        return replace(point, mac_utilisation=None, output=json.dumps([each.cycles for each in call.spent]))


def fastest_options(code: Code, inputs: Sequence[Array], runner: Runner | None) -> Options:
    numbers = {origin: index for index, origin in enumerate(code.graph.origins)}
    steps = [each for each in code.selected if each.choices]

    def trial(name: int | str, turns: Sequence[int]) -> _Trial:
        pairs = ((each, turns[numbers[each.step.layer.origin]]) for each in steps)
        choices = {each.step.position: each.choices[min(turn, len(each.choices) - 1)] for each, turn in pairs}
        return _Trial({"choice": name}, replace(code.options, choices=choices))

    trials = [trial(turn, [turn] * len(numbers)) for turn in range(max((len(e.choices) for e in steps), default=1))]
    measure = _Measure(code.graph, code.config, inputs)
    network = hashlib.sha256(write_elf(code.program(inputs), {})).hexdigest()
    with open_grid(runner) as grid:
        grid.begin({"command": "model", "network": network, "machine": code.config.to_toml()}, len(trials) + 1)
        cycles = [json.loads(point.output) for point in map(_sound, grid.run(measure, trials))]
        trials.append(trial("best", [turns.index(min(turns)) for turns in zip(*cycles, strict=True)]))
        points = list(map(_sound, grid.run(measure, trials)))
        fastest = grid.finish(points).best
    return next(trial.options for trial, point in zip(trials, points, strict=True) if point is fastest)


def _sound(point: Point) -> Point:
    if not point.ok:
        raise CoralsimError(f"a run of the search ended as '{point.status}': {point.message}")
    return point
