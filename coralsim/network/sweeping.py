"""One network over a grid of settings and arenas, compiled anew at each point."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from coralsim.compiler.graph import Array
from coralsim.config import Config, load_config
from coralsim.config.config import with_plugins
from coralsim.errors import CoralsimError
from coralsim.hardware.plugin import Source as PluginSource
from coralsim.network.compiled import DEFAULT_MACHINE, arena_cap, compile_model
from coralsim.network.reading import read
from coralsim.tuning.identity import digest, machine_identity
from coralsim.tuning.results import LONGEST_TEXT, Parameters, Point, Results, measured
from coralsim.tuning.runner import Runner, open_grid
from coralsim.tuning.sweeping import axes_of, listed_values, places_of

ARENA = "arena"


class _Job(NamedTuple):
    parameters: Parameters


@dataclass(frozen=True)
class _Simulator:
    model: bytes
    config: Config
    inputs: Mapping[str, Array]
    max_cycles: int | None
    checked: bool

    def __call__(self, job: _Job) -> Point:
        """The point's `output` has the footprint, as JSON."""
        settings = dict(job.parameters)
        arena = settings.pop(ARENA, None)
        try:
            network = compile_model(self.model, self.config, settings, arena=None if arena is None else str(arena))
            inference = network.run(self.inputs or None, check=self.checked, max_cycles=self.max_cycles)
        except CoralsimError as error:
            return Point(job.parameters, "error", message=str(error)[:LONGEST_TEXT])
        point = measured(job.parameters, inference.result, 0)
        point = replace(point, mac_utilisation=None, output=json.dumps(dict(inference.footprint)))
        return replace(point, status="wrong", message=inference.difference) if inference.difference else point


def sweep_model(
    model: str | os.PathLike[str] | bytes,
    *,
    settings: Mapping[str, object] | None = None,
    arena: object = None,
    machine: str | os.PathLike[str] | Config | None = None,
    plugins: Collection[PluginSource] = (),
    inputs: Mapping[str, Array] | None = None,
    max_cycles: int | None = None,
    check: bool = False,
    runner: Runner | None = None,
) -> Results:
    """Compile and run a model for every combination of `settings` and `arena`, each a value or a list of values."""
    config = load_config(DEFAULT_MACHINE if machine is None else machine, with_plugins({}, plugins))
    content, axes = read(model).content, axes_of(settings or {}, {}, config.table)
    if arena is not None:
        axes[ARENA] = list(dict.fromkeys(arena_cap(str(each)) or "min" for each in listed_values(ARENA, arena)))
    places = places_of(axes)
    setup = {
        "command": "sweep",
        "network": digest(content),
        "machine": machine_identity(config),
        "data": [[name, digest(array.tobytes())] for name, array in (inputs or {}).items()],
        "max_cycles": max_cycles,
        "check": check,
    }
    with open_grid(runner) as grid:
        grid.begin(setup, len(places))
        return grid.finish(
            grid.run(_Simulator(content, config, inputs or {}, max_cycles, check), list(map(_Job, places)))
        )
