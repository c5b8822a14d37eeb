"""The page to send to a colleague: one file, with no script."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log10

from coralsim.charts import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, TEAL, Axis, Chart
from coralsim.compiler import Code
from coralsim.compiler.sizes import ROW_BYTES
from coralsim.profile.views.page import document, element, table_html
from coralsim.profile.views.tables import Table, figure, percent
from coralsim.reporting.layers import LayerResult, fullest, layer_table, memory_table, operator_table

_RANKED = 15
_WIDTH, _PIXELS_PER_BAR = 940, 21
_COLORS = {
    "multipliers": BLUE,
    "loads": TEAL,
    "requantising": PURPLE,
    "arithmetic": GREEN,
    "outer memory": ORANGE,
    "overhead": GREY,
}


@dataclass(frozen=True)
class Page:
    """`facts` are named, and each piece of `advice` has its evidence. `comparison` sets another run beside this."""

    title: str
    verdict: str
    is_good: bool
    facts: Sequence[tuple[str, str]]
    code: Code
    layers: Sequence[LayerResult]
    advice: Sequence[tuple[str, str]] | None = None
    comparison: Table | None = None

    def html(self) -> str:
        layers = self.layers
        ranked = sorted((at for at, each in enumerate(layers) if each.cycles), key=lambda at: -layers[at].cycles)
        facts = "".join(element("dt", name) + element("dd", text) for name, text in self.facts)
        names = [(str(at), each.name, each.symbol, each.kernel) for at, each in enumerate(layers)]
        parts = [
            element("h1", self.title),
            element("p", self.verdict, f"verdict {'good' if self.is_good else 'bad'}"),
            f'<dl class="facts">{facts}</dl>',
            *(["<h2>Side by side</h2>", table_html(self.comparison, "narrow")] if self.comparison else []),
            "<h2>The costliest layers</h2>",
            self._ranking(ranked[:_RANKED]).svg(),
            table_html(operator_table(layers)),
            *self._roofline(),
            "<h2>Memory</h2>",
            self._memory().svg(),
            element("p", f"Of all layers, {fullest(layers)}.", "note"),
            table_html(memory_table(self.code.footprint)),
            self._advice(),
            f"<details><summary>All {len(layers):,} layers</summary>{table_html(layer_table(layers))}</details>",
            "<details><summary>Names and kernels</summary>",
            table_html(Table(("layer", "name", "symbol", "kernel"), "<<<<", names), "wrapped"),
            "</details>",
        ]
        return document(self.title, parts)

    def _advice(self) -> str:
        if self.advice is None:
            return ""
        items = "".join(f"<li>{element('b', a)}<br>{element('span', b, 'note')}</li>" for a, b in self.advice)
        return "<h2>What to change</h2>" + (
            f"<ol>{items}</ol>" if items else "<p>No change that was tried gains much.</p>"
        )

    def _name(self, index: int) -> str:
        return f"{index} {self.layers[index].operator[:32]}"

    def _legend(self, indices: Sequence[int]) -> list[tuple[str, str]]:
        bounds = {self.layers[index].bound or "overhead" for index in indices}
        return [(f"bound by {bound}", color) for bound, color in _COLORS.items() if bound in bounds]

    def _ranking(self, ranked: Sequence[int]) -> Chart:
        whole = sum(each.cycles for each in self.layers)
        chart = Chart(
            Axis.fitting("cycles", [1.3 * self.layers[index].cycles for index in ranked]),
            Axis.categories(list(map(self._name, ranked)), downwards=True),
            legend=self._legend(ranked),
            width=_WIDTH,
            height=60 + _PIXELS_PER_BAR * len(ranked),
        )
        for row, layer in enumerate(self.layers[index] for index in ranked):
            rate = f", at {percent(layer.rate / layer.peak)} of peak" if layer.macs and layer.peak else ""
            chart.bar((0, layer.cycles), (row - 0.38, row + 0.38), _color(layer), f"{layer.name}: {layer.kernel}")
            chart.label(layer.cycles, row, f"{percent(layer.cycles / whole)}{rate}", offset=(6, 0))
        return chart

    def _roofline(self) -> list[str]:
        points = {at: each for at, each in enumerate(self.layers) if each.macs and each.cycles and each.bytes_touched}
        if not points:
            return []
        target, peaks = self.code.target, sorted({each.peak or 1 for each in points.values()})
        used = self.code.footprint.by_region()
        regions = [each for each in target.config.regions[1:] if each.name in used]
        intensities = [each.macs / each.bytes_touched for each in points.values()]
        across = Axis.fitting("MACs for each byte read or written", [*intensities, peaks[0] / ROW_BYTES / 2], log=True)
        up = Axis.fitting("MACs a cycle", [*(each.rate for each in points.values()), 1.2 * peaks[-1]], log=True)
        chart = Chart(across, up, legend=self._legend([*points]), width=_WIDTH, height=340)
        for peak in peaks:
            chart.line([(max(across.low, peak / ROW_BYTES), peak), (across.high, peak)], INK)
            chart.label(across.high, peak, f"peak: {figure(peak)}", anchor="end", offset=(0, -10))
        for region in regions:
            speed = ROW_BYTES / target.core.row_cycles(region)
            first, last = max(across.low, up.low / speed), min(across.high, peaks[-1] / speed)
            if first < last:
                chart.line([(first, first * speed), (last, last * speed)], INK, dashed=True)
                middle = 10 ** (0.85 * log10(first) + 0.15 * log10(last))
                chart.label(middle, middle * speed, f"{region.name}: {figure(speed)} bytes a cycle", offset=(10, 8))
        most = max(each.cycles for each in points.values())
        for (index, layer), intensity in zip(points.items(), intensities, strict=True):
            tooltip = f"{self._name(index)}: {layer.cycles:,} cycles, {figure(layer.rate)} MACs a cycle"
            chart.point(intensity, layer.rate, _color(layer), tooltip, round(3 + 6 * (layer.cycles / most) ** 0.5, 1))
        note = "Each dot is a layer that multiplies, sized by its cycles. The dashed lines are what the core can load."
        return ["<h2>Roofline</h2>", chart.svg(), element("p", note, "note")]

    def _memory(self) -> Chart:
        sizes, dtcm = [each.bytes_in_use for each in self.layers], self.code.config.dtcm.size
        step = max(1, 10 ** int(log10(len(sizes))) // (2 if str(len(sizes))[0] < "4" else 1))
        ticks = [(at, str(at)) for at in range(0, len(sizes), step)]
        chart = Chart(
            Axis("layer", -0.5, len(sizes) - 0.5, ticks=ticks, grid=False),
            Axis.fitting("bytes of tensors", sizes),
            width=_WIDTH,
            legend=[("the most", RED), *[("the size of the DTCM", INK)] * (dtcm < max(sizes))],
            height=220,
        )
        most = max(sizes)
        for index, size in enumerate(sizes):
            color = RED if size == most else BLUE
            chart.bar((index - 0.45, index + 0.45), (0, size), color, f"{self._name(index)}: {size:,} bytes")
        if dtcm < most:
            chart.line([(-0.5, dtcm), (len(sizes), dtcm)], INK, dashed=True)
        return chart


def _color(layer: LayerResult) -> str:
    return _COLORS[layer.bound or "overhead"]
