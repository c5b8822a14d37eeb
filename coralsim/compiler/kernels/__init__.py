"""The ways to compute a layer. A kernel offers a stage for each way that it has, and the planner takes the quickest."""

from collections.abc import Callable, Iterable

from coralsim.compiler.graph import Layer
from coralsim.compiler.kernels import engine, external, gather, general, panels
from coralsim.compiler.kernels.products import vector
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target

Offer = Callable[[Layer, Target], Iterable[Stage]]

KERNELS: tuple[Offer, ...] = (panels.offer, engine.offer, general.offer, gather.offer, external.offer, vector.offer)


def stages_of(layer: Layer, target: Target) -> list[Stage]:
    return [stage for offer in KERNELS for stage in offer(layer, target)]
