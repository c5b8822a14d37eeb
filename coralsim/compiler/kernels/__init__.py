"""The ways to compute a layer. A kernel offers a stage for each way that it has, and the planner takes the quickest."""

from collections.abc import Callable, Iterable

from coralsim.compiler.graph import Layer
from coralsim.compiler.kernels import engine, external, gather, general, panels, plugged
from coralsim.compiler.kernels.products import vector
from coralsim.compiler.kernels.products.dots import dot_products
from coralsim.compiler.kernels.zvt import offers as zvt
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target

__all__ = ["KERNELS", "dot_products", "outdoes_general", "stages_of"]

Offer = Callable[[Layer, Target], Iterable[Stage]]

KERNELS: tuple[Offer, ...] = (
    panels.offer,
    engine.offer,
    gather.offer,
    external.offer,
    vector.offer,
    zvt.offer,
    plugged.offer,
    general.offer,
)

# The general kernel never makes this many MACs a cycle.
_BEYOND_GENERAL = 2.5


def stages_of(layer: Layer, target: Target) -> list[Stage]:
    """The general kernel is slow to build, so it is not asked where another is sure to be quicker."""
    stages: list[Stage] = []
    for offer in KERNELS:
        if offer is not general.offer or not any(outdoes_general(each.cycles(each.extents), layer) for each in stages):
            stages += offer(layer, target)
    return stages


def outdoes_general(cycles: float, layer: Layer) -> bool:
    return _BEYOND_GENERAL * cycles < layer.macs
