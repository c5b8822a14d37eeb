"""Chooses each layer's kernel and tiles by measuring.

A layer's cycles hardly depend on the others' choices. So run number n tries the n-th choice of every layer at once.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.network.codegen import Code, generate
from coralsim.network.graph import Graph
from coralsim.network.inference import infer
from coralsim.network.inputs import random_inputs
from coralsim.program.elf_writer import write_elf
from coralsim.tuning.results import Parameters, Point, measured
from coralsim.tuning.runner import Runner, open_grid


@dataclass(frozen=True)
class _Trial:
    parameters: Parameters
    choices: Mapping[int, str]


@dataclass(frozen=True)
class _Measure:
    graph: Graph
    config: Config
    dma: bool

    def __call__(self, trial: _Trial) -> Point:
        """The point's `output` lists the cycles of the layers."""
        inputs = random_inputs(self.graph)
        code = generate(self.graph, self.config, dma=self.dma, inputs=inputs, choices=trial.choices)
        inference = infer(self.graph, code, inputs)
        point = measured(trial.parameters, inference.result, 0)
        if inference.difference:
            return replace(point, status="wrong", message=inference.difference)
        return replace(point, mac_utilisation=None, output=json.dumps([layer.cycles for layer in inference.layers]))


def fastest_choices(graph: Graph, code: Code, dma: bool, runner: Runner | None) -> Mapping[int, str]:
    options = {index: layer.choices for index, layer in enumerate(code.layers) if layer.choices}
    trials = [
        _Trial({"choice": turn}, {index: each[min(turn, len(each) - 1)] for index, each in options.items()})
        for turn in range(max(map(len, options.values()), default=1))
    ]
    measure = _Measure(graph, code.config, dma)
    network = hashlib.sha256(write_elf(code.program, {})).hexdigest()
    with open_grid(runner) as grid:
        grid.begin({"command": "model", "network": network, "machine": code.config.to_toml()}, len(trials) + 1)
        cycles = [json.loads(point.output) for point in map(_sound, grid.run(measure, trials))]
        best = {index: each[min(range(len(each)), key=lambda n: cycles[n][index])] for index, each in options.items()}
        trials.append(_Trial({"choice": "best"}, best))
        points = list(map(_sound, grid.run(measure, trials)))
        fastest = grid.finish(points).best
    return next(trial.choices for trial, point in zip(trials, points, strict=True) if point is fastest)


def _sound(point: Point) -> Point:
    if not point.ok:
        raise CoralsimError(f"a run of the search ended as '{point.status}': {point.message}")
    return point
