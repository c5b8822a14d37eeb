"""The kernels that plug-ins offer. A failure in one is shown as that plug-in's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from coralsim.compiler.graph import Layer
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target
from coralsim.hardware.plugin import failure


def offer(layer: Layer, target: Target) -> Iterator[Stage]:
    additions = target.config.additions
    for each in additions.kernels if additions else ():
        what = f"the kernel {each.name} of a plug-in failed for {layer.origin.operator}"
        for stage in _guarded(what, _stages, each.function, layer, target):
            cycles, jobs = partial(_guarded, what, stage.cycles), partial(_guarded, what, _listed, stage.jobs)
            yield replace(stage, cycles=cycles, jobs=jobs)


def _guarded(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise failure(what, error) from error


def _listed(function: Callable[..., Iterable[Any] | None], *arguments: Any) -> list[Any]:
    return list(function(*arguments) or ())


def _stages(function: Callable[..., Any], layer: Layer, target: Target) -> list[Stage]:
    stages = _listed(function, layer, target)
    if not all(isinstance(each, Stage) for each in stages):
        raise TypeError(f"it must give stages, and gave {stages!r}")
    return stages
