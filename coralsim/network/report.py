"""Inferences as text and as a page: one, or two on different machines side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coralsim.charts import PALETTE, Axis, Chart
from coralsim.network.compiled import End
from coralsim.network.graph import Array
from coralsim.network.inference import Inference, LayerResult
from coralsim.profile.causes import WORDS
from coralsim.profile.views import page, terminal
from coralsim.profile.views.tables import Table, figure, percent

_TOP_OUTPUTS = 5
_PIXELS_PER_BAR = 14
# In a network's code, only a wait for an engine reads a CSR, and DRAM stands for all that lies beyond the TCMs.
_STALLS = WORDS | {"csr": "waiting for an engine", "dram": "outer memory", "dispatch": "none"}


@dataclass(frozen=True)
class Report:
    """`runs` are by the name of their machine, and `remarks` go below the totals."""

    title: str
    runs: Mapping[str, Inference]
    outputs: Sequence[End]
    megahertz: float | None
    remarks: Mapping[str, str]

    def text(self) -> str:
        totals = [f"{name:12}{text}" for name, text in self._totals()]
        return terminal.joined([[self.title], terminal.table_lines(self._layers()), totals])

    def html(self) -> str:
        first = next(iter(self.runs.values()))
        names = [(str(index), layer.name, layer.symbol, layer.kernel) for index, layer in enumerate(first.layers)]
        totals = "".join(f"<div>{page.element('dt', a)}{page.element('dd', b)}</div>" for a, b in self._totals())
        parts = [
            page.element("h1", self.title),
            f'<dl class="verdicts">{totals}</dl><h2>Cycles by layer</h2>',
            self._chart().svg(),
            page.table_html(self._layers(), "narrow"),
            "<h2>Names and kernels</h2>",
            page.table_html(Table(("layer", "name", "symbol", "kernel"), "<<<<", names), "wrapped"),
        ]
        return page.document(self.title, parts)

    def _rows(self) -> list[tuple[LayerResult, ...]]:
        return list(zip(*(run.layers for run in self.runs.values()), strict=False))

    def _layers(self) -> Table:
        runs = list(self.runs.values())
        rows = []
        for index, layers in enumerate(self._rows()):
            row = [f"{index} {layers[0].operator}", "x".join(map(str, layers[0].shape))]
            for layer, run in zip(layers, runs, strict=True):
                rate = f"{layer.macs / layer.cycles:.1f}" if layer.macs else ""
                stall = _STALLS[layer.main_stall] if layer.ok else "DIFFERS"
                own = percent(layer.cycles / run.cycles), rate, f"{layer.bytes_moved:,}", stall
                row += [f"{layer.cycles:,}", *(own if len(runs) == 1 else (rate, stall))]
            rows.append(row + [f"{layers[1].cycles / layers[0].cycles:.2f}" for _ in layers[1:]])
        if len(runs) == 1:
            headings = "layer", "output", "cycles", "share", "MACs a cycle", "bytes moved", "main stall"
            return Table(headings, "<<>>>><", rows)
        columns = [text for name in self.runs for text in (name, "MACs a cycle", "main stall")]
        return Table(("layer", "output", *columns, "ratio"), "<<>><>><>", rows)

    def _totals(self) -> list[tuple[str, str]]:
        totals = []
        for name, run in self.runs.items():
            time = f", {run.cycles / self.megahertz / 1000:,.3f} ms at {self.megahertz:g} MHz" if self.megahertz else ""
            whole = run.result.status == "halted"
            verdict = "every layer equals the reference" if whole else f"the run failed: {run.result.reason}"
            totals += [
                ("machine", name),
                ("cycles", f"{run.cycles:,}{time}; {run.macs:,} MACs, {figure(run.macs / (run.cycles or 1))} a cycle"),
                ("memory", ", ".join(f"{region} {size:,} bytes" for region, size in run.memory.items() if size)),
                ("result", run.difference or verdict),
            ]
            if run.result.assumptions:
                totals.append(("assumed", f"the timing of: {', '.join(run.result.assumptions)}"))
            totals += [("note", note) for note in run.result.notes]
        first = next(iter(self.runs.values()))
        if first.result.status == "halted":
            totals += [(end.symbol, _top(end, values)) for end, values in zip(self.outputs, first.outputs, strict=True)]
        return [*totals, *self.remarks.items()]

    def _chart(self) -> Chart:
        rows = self._rows()
        chart = Chart(
            Axis.fitting("cycles", [layer.cycles for layers in rows for layer in layers]),
            Axis.categories([f"{index} {layers[0].operator}" for index, layers in enumerate(rows)], downwards=True),
            legend=list(zip(self.runs, PALETTE, strict=False)),
            width=940,
            height=60 + len(rows) * (_PIXELS_PER_BAR + 4 * len(self.runs)),
        )
        height = 0.8 / len(self.runs)
        for index, layers in enumerate(rows):
            for position, layer in enumerate(layers):
                top = index - 0.4 + position * height
                chart.bar(
                    (0, layer.cycles), (top, top + height), PALETTE[position], f"{layer.cycles:,}: {layer.kernel}"
                )
        return chart


def _top(end: End, values: Array) -> str:
    """By their index in the flattened output, with the real number that each stands for."""
    real = values.ravel().astype(np.float64)
    if end.dtype.kind != "f":
        real = (real - end.zero_point) * end.scale
    order = np.argsort(-real, kind="stable")[:_TOP_OUTPUTS]
    return "largest: " + ", ".join(f"[{index}] {real[index]:.3g}" for index in order)
