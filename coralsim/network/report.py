"""Inferences as text and as a page: one, or two on different machines side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coralsim.charts import PALETTE, Axis, Chart
from coralsim.compiler.graph import Array
from coralsim.network.ends import End
from coralsim.network.inference import Inference, LayerResult
from coralsim.profile.causes import WORDS
from coralsim.profile.views import page, terminal
from coralsim.profile.views.tables import Table, figure, percent
from coralsim.text import printable, shortened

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
                rate = f"{layer.macs / layer.cycles:.1f}" if layer.macs and layer.cycles else ""
                stall = _remark(layer)
                own = percent(layer.cycles / (run.cycles or 1)), rate, f"{layer.bytes_moved:,}", stall
                row += [f"{layer.cycles:,}", *(own if len(runs) == 1 else (rate, stall))]
            rows.append(
                row + [f"{layers[1].cycles / layers[0].cycles:.2f}" if layers[0].cycles else "" for _ in layers[1:]]
            )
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
            rate = f"{run.macs:,} MACs, {figure(run.macs / (run.cycles or 1))} a cycle"
            totals += [("machine", name), ("cycles", f"{'PARTIAL: ' * run.partial}{run.cycles:,}{time}; {rate}")]
            if len(run.calls) > 1:
                text = "{count:,}; cycles of the first {first:,}, mean {mean:,.0f}, worst {worst:,}"
                totals.append(("calls", "PARTIAL: " * run.partial + text.format(**run.call_cycles)))
            totals += [
                ("memory", ", ".join(f"{region} {size:,} bytes" for region, size in run.memory.items() if size)),
                ("footprint", ", ".join(f"{part} {size:,} bytes" for part, size in run.footprint.items())),
                ("result", run.difference or verdict),
            ]
            if run.result.assumptions:
                totals.append(("assumed", f"the timing of: {', '.join(run.result.assumptions)}"))
            totals += [("note", note) for note in run.result.notes]
        first = next(iter(self.runs.values()))
        totals += [("left out", cause) for cause in first.left_out]
        if first.result.status == "halted" and not first.partial:
            totals += [(end.symbol, _top(end, values)) for end, values in zip(self.outputs, first.outputs, strict=True)]
        return [*totals, *self.remarks.items()]

    def _chart(self) -> Chart:
        rows = self._rows()
        chart = Chart(
            Axis.fitting("cycles", [0, *(layer.cycles for layers in rows for layer in layers)]),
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


def _remark(layer: LayerResult) -> str:
    if not layer.ok:
        return "DIFFERS"
    if layer.fused_into is not None:
        return f"(fused into {layer.fused_into})"
    return _STALLS[layer.main_stall] if layer.cycles else "(a view)" if layer.kernel == "view" else "(not reached)"


def _top(end: End, values: Array) -> str:
    """Of the last call, by their index in the flattened output, with the real number that each stands for."""
    is_stream, digits = values.ndim > len(end.shape), 3 if end.scale or end.dtype.kind == "f" else 19
    real = (values[-1] if is_stream else values).ravel().astype(np.float64)
    if end.scale:
        real = (real - end.zero_point) * end.scale
    order = np.argsort(-real, kind="stable")[:_TOP_OUTPUTS]
    largest = ", ".join(f"[{index}] {real[index]:.{digits}g}" for index in order)
    return f"{shortened(printable(end.name), 40)}, largest{' in the last call' * is_stream}: {largest}"
