"""What the compiler made of a graph, for reports."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from coralsim.compiler.graph import Graph, Origin, Reduce
from coralsim.compiler.graph.expression import tensors_of
from coralsim.compiler.planning import Plan
from coralsim.compiler.selection import Selected
from coralsim.compiler.stages import Bound
from coralsim.compiler.targets import Target


@dataclass(frozen=True)
class Footprint:
    """Bytes, by the name of each region. `arena` is all that a call writes."""

    code: Mapping[str, int]
    constants: Mapping[str, int]
    arena: Mapping[str, int]
    in_use: Mapping[Origin, int]
    """The most bytes of activations, inputs, outputs and state that are needed while each runs."""

    def totals(self) -> dict[str, int]:
        return {name: sum(getattr(self, name).values()) for name in ("code", "constants", "arena")}

    def by_region(self) -> dict[str, int]:
        sizes = Counter(self.code) + Counter(self.constants) + Counter(self.arena)
        return {name: sizes[name] for name in ("ITCM", "DTCM", "EXTMEM", "DDR") if name in sizes}


@dataclass(frozen=True)
class Part:
    """The code of one origin. It has none if it is only a view, or was fused into another's."""

    origin: Origin
    symbol: str
    """Its function; empty if it has none of its own."""
    kernel: str
    """The plan that takes most of its time."""
    bound: Bound | None
    moved_bytes: int
    fused_into: Origin | None
    stripes: int
    steps: int
    touched_bytes: int
    """Each element that its steps read or write, once for each step."""
    peak: float | None
    """The most MACs in a cycle, of its type."""


def parts_of(graph: Graph, selected: Sequence[Selected], symbols: Mapping[Origin, str], target: Target) -> list[Part]:
    plans: defaultdict[Origin, list[Plan]] = defaultdict(list)
    hosts: dict[Origin, Origin] = {}
    runs: defaultdict[Origin, Counter[int]] = defaultdict(Counter)
    touched, peaks = Counter[Origin](), dict[Origin, float]()
    for step, plan, *_ in selected:
        hosts.update(dict.fromkeys(step.absorbed, step.layer.origin))
        if plan:
            plans[step.layer.origin].append(plan)
            tensors = [each.distinct() for each in (*step.layer.reads, *step.layer.writes)]
            touched[step.layer.origin] += sum(min(e.size, len(e.extent)) * e.dtype.itemsize for e in tensors)
            if isinstance(layer := step.layer, Reduce) and layer.macs:
                peaks[layer.origin] = target.peak([each.dtype for each in tensors_of(layer.term)][:2])
            runs[step.layer.origin][step.position] += bool(step.meaning and step.layer.reads)

    def part(origin: Origin) -> Part:
        kernels, bounds = Counter[str](), Counter[Bound]()
        for plan in plans[origin]:
            kernels[str(plan)] += int(plan.cycles)
            bounds.update({plan.stage.bound: int(plan.cycles - plan.outer_cycles)})
            bounds["outer memory"] += int(plan.outer_cycles)
        host = None if kernels else hosts.get(origin)
        kernel = max(kernels, key=kernels.__getitem__, default="fused" if host else "view")
        bound, moved = (
            max(bounds, key=bounds.__getitem__, default=None),
            sum(each.moved_bytes for each in plans[origin]),
        )
        return Part(
            origin,
            symbols.get(origin, ""),
            kernel,
            bound,
            moved,
            host,
            max(runs[origin].values(), default=0),
            len(plans[origin]),
            touched[origin],
            peaks.get(origin),
        )

    return [part(origin) for origin in graph.origins]
