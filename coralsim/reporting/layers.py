"""Figures by layer, and the tables that show them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from coralsim.compiler import Code, Footprint, Spent
from coralsim.compiler.graph import Origin, Shape
from coralsim.profile.causes import main_stall
from coralsim.profile.views.tables import Table, figure, percent


@dataclass(frozen=True)
class LayerResult:
    """`name` is from the file, and `symbol` is the layer's function. `main_stall` is a cause as `profile` names it.

    A layer with no code of its own has the `kernel` "view", or "fused" and the number of the layer that it is in.
    """

    operator: str
    name: str
    symbol: str
    shape: tuple[int, ...]
    cycles: int
    macs: int
    bytes_moved: int
    main_stall: str
    kernel: str
    ok: bool
    fused_into: int | None
    bound: str | None
    """What takes most of its time, by the compiler's estimate."""
    peak: float | None
    """The most MACs that the machine can make in a cycle, of its type."""
    bytes_touched: int
    """Each element that it reads or writes, once."""
    bytes_in_use: int
    """Of activations, inputs, outputs and state, while it runs."""
    stripes: int

    @property
    def rate(self) -> float:
        return self.macs / (self.cycles or 1)

    @property
    def remark(self) -> str:
        if not self.ok:
            return "DIFFERS"
        if self.fused_into is not None:
            return f"(fused into {self.fused_into})"
        if not self.cycles:
            return "(a view)" if self.kernel == "view" else "(not reached)"
        return (self.bound or "overhead") + f", in {self.stripes} stripes" * (self.stripes > 1)


def layer_results(code: Code, spent: Sequence[Spent], shapes: Mapping[Origin, Shape]) -> tuple[LayerResult, ...]:
    """`spent` has each origin of the graph, in order."""
    numbers = {origin: index for index, origin in enumerate(code.graph.origins)}
    return tuple(
        LayerResult(
            operator=part.origin.operator,
            name=part.origin.name,
            symbol=part.symbol,
            shape=shapes.get(part.origin, part.origin.shape),
            cycles=each.cycles,
            macs=each.macs,
            bytes_moved=part.moved_bytes,
            main_stall=main_stall(each.stalls),
            kernel=part.kernel,
            ok=not each.difference,
            fused_into=numbers[part.fused_into] if part.fused_into else None,
            bound=part.bound,
            peak=part.peak,
            bytes_touched=part.touched_bytes * each.runs // max(1, part.steps),
            bytes_in_use=code.footprint.in_use.get(part.origin, 0),
            stripes=part.stripes,
        )
        for part, each in zip(code.parts, spent, strict=False)
    )


def _figures(layers: Sequence[LayerResult], whole: int) -> list[str]:
    """The cells for some layers together: their cycles, their share, and their rate, alone and against the peak."""
    cycles, macs = sum(each.cycles for each in layers), sum(each.macs for each in layers)
    at_peak = sum(each.macs / each.peak for each in layers if each.peak)
    rates = [figure(macs / cycles), percent(at_peak / cycles)] if macs and cycles else ["", ""]
    return [f"{cycles:,}", percent(cycles / whole) if cycles else "", *rates]


_HEADINGS = "cycles", "share", "MACs a cycle", "of peak"


def layer_table(layers: Sequence[LayerResult], numbers: Iterable[int] | None = None) -> Table:
    whole = sum(each.cycles for each in layers)
    rows = [
        [f"{index} {layer.operator}", "x".join(map(str, layer.shape)), *_figures([layer], whole), layer.remark]
        for index in (range(len(layers)) if numbers is None else numbers)
        for layer in [layers[index]]
    ]
    return Table(("layer", "output", *_HEADINGS, "bound by"), "<<>>>><", rows)


def by_operator(layers: Iterable[LayerResult]) -> dict[str, list[LayerResult]]:
    """The costliest first, and none that takes no time."""
    groups = defaultdict(list)
    for layer in layers:
        if layer.cycles:
            groups[layer.operator].append(layer)
    return dict(sorted(groups.items(), key=lambda group: -sum(each.cycles for each in group[1])))


def operator_table(layers: Sequence[LayerResult]) -> Table:
    whole = sum(each.cycles for each in layers)
    rows = [[name, f"{len(some):,}", *_figures(some, whole)] for name, some in by_operator(layers).items()]
    return Table(("operator", "layers", *_HEADINGS), "<>>>>>", rows)


def memory_table(footprint: Footprint) -> Table:
    regions, totals = footprint.by_region(), footprint.totals()
    rows = [
        [kind, *(f"{sizes[each]:,}" if each in sizes else "" for each in regions), f"{totals[kind]:,}"]
        for kind in totals
        for sizes in [getattr(footprint, kind)]
    ]
    rows.append(["in all", *(f"{each:,}" for each in (*regions.values(), sum(totals.values())))])
    return Table(("bytes", *regions, "in all"), "<" + ">" * (len(regions) + 1), rows)


def fullest(layers: Sequence[LayerResult]) -> str:
    """The layer that sets the peak of memory, in words."""
    index = max(range(len(layers)), key=lambda index: layers[index].bytes_in_use)
    return f"layer {index} ({layers[index].operator}) needs most, with {layers[index].bytes_in_use:,} bytes of tensors"
