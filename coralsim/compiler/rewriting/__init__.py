"""From the layers that a front end wrote to fewer and cheaper ones with the same results."""

from collections.abc import Sequence

from coralsim.compiler.graph import Graph, Layer, Map
from coralsim.compiler.rewriting.flow import Cycles, Flow
from coralsim.compiler.rewriting.fusion import fuse
from coralsim.compiler.rewriting.views import merge_fills, remove_copies
from coralsim.compiler.steps import Step


def improved(graph: Graph, layers: Sequence[Layer], cycles: Cycles, fuses: bool, has_views: bool) -> list[Step]:
    """`layers` are those of the graph, in line."""
    flow = Flow(graph, layers)
    for step in reversed(flow.steps):
        outputs = step.layer.writes
        is_unread = all(flow.is_private(each.storage) and not flow.readers[each.storage] for each in outputs)
        if outputs and (is_unread or not all(each.size for each in outputs)):
            flow.remove(step)
    merge_fills(flow)
    if fuses:
        fuse(flow, cycles)
    for step in flow.steps:
        if isinstance(step.layer, Map):
            flow.change(step, flow.simplified(step.layer))
    if has_views:
        remove_copies(flow, cycles)
    return flow.steps
