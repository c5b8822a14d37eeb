"""The ways to compute a layer. A kernel offers a stage for each way that it has, and the planner takes the quickest."""

from collections.abc import Callable, Iterable

from coralsim.compiler.graph import Layer
from coralsim.compiler.kernels import engine, external, gather, general, panels, plugged
from coralsim.compiler.kernels.products import vector
from coralsim.compiler.kernels.products.dots import dot_products
from coralsim.compiler.kernels.zvt import offers as zvt
from coralsim.compiler.sizes import ROOMY_ITCM
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target

__all__ = ["KERNELS", "dot_products", "stages_of"]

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

# The general kernel never makes this many MACs a cycle. But its routines are small, so a small ITCM keeps it.
_BEYOND_GENERAL = 2.5


def stages_of(layer: Layer, target: Target) -> list[Stage]:
    stages: list[Stage] = []
    for offer in KERNELS:
        is_needless = offer is general.offer and target.config.itcm.size >= ROOMY_ITCM
        if not (is_needless and any(_outdoes_general(each, layer) for each in stages)):
            stages += offer(layer, target)
    return stages


def _outdoes_general(stage: Stage, layer: Layer) -> bool:
    """Even where the DTCM has no room to spare."""
    needs_room = any(each.near or each.use == "scratch" for each in stage.operands)
    return not needs_room and _BEYOND_GENERAL * stage.cycles(stage.extents) < layer.macs
