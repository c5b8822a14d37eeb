"""The ways to compute a layer. A kernel offers a stage for each way that it has, and the planner takes the quickest."""

from collections.abc import Callable, Iterable

from coralsim.compiler.graph import Layer
from coralsim.compiler.kernels import engine, external, gather, general, panels, plugged
from coralsim.compiler.kernels.products import vector
from coralsim.compiler.kernels.products.dots import dot_products
from coralsim.compiler.kernels.zvt import offers as zvt
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target

__all__ = ["KERNELS", "dot_products", "stages_of"]

Offer = Callable[[Layer, Target], Iterable[Stage]]

KERNELS: tuple[Offer, ...] = (
    panels.offer,
    engine.offer,
    general.offer,
    gather.offer,
    external.offer,
    vector.offer,
    zvt.offer,
    plugged.offer,
)


def stages_of(layer: Layer, target: Target) -> list[Stage]:
    return [stage for offer in KERNELS for stage in offer(layer, target)]
